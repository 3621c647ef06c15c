"""What a self-resetting env does with the record of a step. Both engines call this, each with its own `xp`.

They differ only in how samples join the moments, which is their `Add`: the host looks at the values to skip work, and
JAX sums over devices.
"""

from collections.abc import Callable, Mapping

from envspec.episodes.faults import OVERLAP, starts_in_overlap
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.plan.plan import Plan
from envspec.stages.curriculum import PINNED, EndedEpisodes
from envspec.stages.moments import Moments
from envspec.stages.observer import assemble, stacked
from envspec.stats.statistics import Stats, normalize
from envspec.types import Array, ArrayTree, Namespace

Add = Callable[[str | None, Moments, Array], Moments]
"""Adds a sample of each lane to the moments of a group of observations or, under None, of the discounted returns."""


class Bookkeeper:
    """Keeps the statistics, and makes from them what the trainer gets, unless an adapter takes `normalizes` over."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.normalizes = True

    def pay(self, xp: Namespace, stats: Stats, record: StepRecord, add: Add) -> tuple[Stats, Array]:
        """Add a step's returns to the statistics, and shape its rewards with those."""
        if stats.returns and record.discounted_return is not None:
            returns = add(None, stats.returns, record.discounted_return)
            stats = Stats(stats.observations, returns, stats.layout, stats.progress)
        return stats, self._plan.rewards.shaped(xp, record.reward, record.unpaid, stats.returns)

    def observe(
        self, xp: Namespace, stats: Stats, episode: EpisodeState, add: Add | None = None
    ) -> tuple[Stats, ArrayTree]:
        """Make the policy's observations. In training, `add` first puts them into the statistics."""
        layout = self._plan.layout
        groups = stacked(xp, layout.groups, episode.observations)
        if add and stats.observations and self._plan.updates_stats:
            moments = {name: add(name, old, groups[name]) for name, old in stats.observations.items()}
            stats = Stats(moments, stats.returns, stats.layout, stats.progress)
        if self.normalizes:
            groups = normalize(xp, stats, groups)
        return stats, assemble(layout, groups)


def count_faults(errors: Mapping[str, Array], record: StepRecord) -> dict[str, Array]:
    """Add a step's faults to each lane's counts, but for those that `count_starts` has counted."""
    return {name: count if name == OVERLAP else count + record.faults.get(name, 0) for name, count in errors.items()}


def count_starts(plan: Plan, errors: dict[str, Array], episode: EpisodeState, has_started: Array) -> dict[str, Array]:
    """Add to the counts the overlaps of the episodes that have just started."""
    if OVERLAP not in errors:
        return errors
    return errors | {OVERLAP: errors[OVERLAP] + (starts_in_overlap(plan, episode.draws) & has_started)}


def ended_episodes(plan: Plan, ended: EpisodeState, record: StepRecord) -> EndedEpisodes:
    """Pick out what an adaptive curriculum needs of a step, before any lane has started again."""
    assert plan.curriculum
    metrics = {"return": record.episode_return, "length": record.episode_length} | record.metrics
    judged = {judge.metric: metrics[judge.metric] for judge in plan.curriculum.judges}
    pinned = ended.draws.columns[:, plan.episode_draws.columns[PINNED]]
    return EndedEpisodes(pinned, judged, record.counts, record.faults["nan"])
