"""What the adapters share when a trainer loads one of its own checkpoints into a spec's env."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from envspec.adapters.groups import normalized_groups
from envspec.adapters.trainers import Trainer
from envspec.errors import EnvspecError, listing
from envspec.layout.changes import require_same_layout
from envspec.layout.layout import Layout
from envspec.plan.plan import Plan
from envspec.stages.moments import Moments
from envspec.stats import statistics
from envspec.stats.statistics import Stats


class Given(NamedTuple):
    """The options `stats` and `resume` that the user has given when the env was made, or None for each."""

    stats: Stats | None
    resume: bool | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Given":
        stats = options.get("stats")
        if stats is not None:
            stats = statistics.on_host(statistics.checked(stats))
        return cls(stats, options.get("resume"))

    @property
    def starts_anew(self) -> bool:
        """Whether the user wants no steps and no levels from any checkpoint."""
        return self.resume is False


def require_given_stats(
    trainer: Trainer, path: str, plan: Plan, given: Given, groups: Collection[str], *, resumes: bool
) -> None:
    """Refuse a checkpoint without envspec's record, where the spec needs one and the user has given nothing for it.

    `groups` are those that the loaded networks read, and `resumes` says whether the trainer goes on from its own steps.
    """
    if given.stats:
        return
    lack = f"{path} holds no envspec statistics"
    fix = f"pass {trainer.factory} that run's stats=, as from envspec.load_stats"
    normalized = sorted(normalized_groups(plan.layout, groups))
    if normalized:
        raise EnvspecError(f"{lack}, and its weights need those of the normalized group {listing(normalized)}; {fix}")
    if not resumes or given.starts_anew:
        return
    if plan.curriculum or plan.rewards.normalize:
        part = "the curriculum" if plan.curriculum else "rewards.normalize"
        raise EnvspecError(
            f"{lack}, so {part} would start again; {fix}, with resume=True; or resume=False to accept it"
        )


def moments_for(
    stats: Stats, trained_on: Sequence[str], layout: Layout, groups: Sequence[str], what: str
) -> dict[str, Moments]:
    """Pick out the moments for a stored network that read the groups `trained_on`, and is to read `groups` of a layout.

    Those groups and the actions must be the same, but not the groups' names. The result has the new names.
    """
    known = {group.name for group in stats.layout.groups}
    if len(trained_on) != len(groups) or not known.issuperset(trained_on):
        raise EnvspecError(
            f"{what} was trained on the groups {listing(trained_on)}, and would get {listing(groups)}; "
            "give it groups like those, in the same order"
        )
    names = dict(zip(groups, trained_on, strict=True))
    found = _with_groups(stats.layout, names)
    expected = _with_groups(layout, {name: name for name in groups})
    require_same_layout(what, found, expected)
    return {name: stats.observations[old] for name, old in names.items() if old in stats.observations}


def _with_groups(layout: Layout, names: Mapping[str, str]) -> Layout:
    """A layout with some of the groups. `names` has each one's name in the result, and then its present one."""
    groups = tuple(replace(layout.group(old), name=new) for new, old in sorted(names.items()))
    return replace(layout, groups=groups, structure={name: name for name in names})


def resumed_seed(seed: int | None, steps_taken: int) -> int | None:
    """Give each point at which a run resumes a seed of its own, as the first run's would replay its episodes."""
    if seed is None or not steps_taken:
        return seed
    # It has 32 bits, which any env takes.
    return int(np.random.SeedSequence(int(seed), spawn_key=(int(steps_taken),)).generate_state(1)[0])
