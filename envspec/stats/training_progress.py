"""How far a training run has come. It travels with the normalization statistics, so that a run can go on from them."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.curriculum import Curriculum, Results
from envspec.types import Array, Namespace

BLOCK = 2**24
"""The steps are counted in two parts, as JAX's integers have only 32 bits."""
_MOST_EPISODES = 2**30

Levels = dict[str, tuple[float, float]]
"""For each of a curriculum's paths, the level of the draws below its centre and of those above."""


@dataclass(frozen=True, eq=False)
class TrainingProgress:
    """The steps, the episodes and the curriculum of a run so far. Under JAX this is a pytree, without a lane axis.

    Attributes:
        blocks: The steps of all lanes together, in whole `BLOCK`s.
        rest: The remaining steps.
        episodes: A number that is above that of every episode which any lane has begun. As an episode takes at least
            one step, it simply grows by one with each, and the lanes and the devices need not be compared.
        levels: The curriculum's levels, or None without one.
        results: What its ends have been given since they were last judged, or None unless it is adaptive.
    """

    blocks: Any
    rest: Any
    episodes: Any
    levels: Any = None
    results: Results | None = None
    paths: tuple[str, ...] = field(default=(), metadata={"static": True})

    @classmethod
    def after(cls, steps: int, episodes: int = 0) -> "TrainingProgress":
        """Describe a run of which nothing else is known, and which has no levels."""
        return cls(*divmod(steps, BLOCK), episodes)

    @property
    def steps(self) -> int:
        """The steps of all lanes together."""
        return int(self.blocks) * BLOCK + int(self.rest)

    def by_path(self) -> Levels:
        """Return the levels as plain numbers."""
        pairs = np.asarray(self.levels, float).round(7).tolist() if self.paths else []
        return {path: (low, high) for path, (low, high) in zip(self.paths, pairs, strict=True)}

    def on_host(self) -> "TrainingProgress":
        """Return the same in Python's integers and NumPy's float64."""
        levels = np.array(list(self.by_path().values())) if self.paths else None
        results = self.results and Results(np.array(self.results.episodes, int), np.array(self.results.total, float))
        return TrainingProgress(int(self.blocks), int(self.rest), int(self.episodes), levels, results, self.paths)


def estimated_progress(samples: int) -> TrainingProgress:
    """Stand in for the progress that the first release's statistics lack, by their samples, and warn of that."""
    warnings.warn(
        f"these statistics do not say how far training had come, so it goes on from their {samples:,} samples; "
        "levels without a schedule start again, and only a new seed is sure to give new episodes",
        stacklevel=2,
    )
    return TrainingProgress.after(samples, min(samples, _MOST_EPISODES))


def starting_progress(xp: Namespace, plan: Plan, earlier: TrainingProgress | None) -> TrainingProgress:
    """Begin a run of training's plan, or go on with an `earlier` one, whose curriculum may have had other paths.

    Those that are new start as in a new run, and a warning names those that are gone.
    """
    earlier = earlier or TrainingProgress.after(0)
    next_trial = -(-earlier.episodes // plan.trial) * plan.trial
    progress = TrainingProgress(earlier.blocks, earlier.rest, next_trial)
    curriculum = plan.curriculum
    sources = _stored_rows(curriculum, earlier.paths) if curriculum else []
    _warn_of_lost_levels(earlier.paths, sources)
    if not curriculum:
        return progress

    def kept(old: Array | None, new: Array) -> Array:
        if old is None:
            return xp.asarray(new)
        # A path that now covers several stored ones goes on from the least of them.
        rows = [old[np.array(own)].min(axis=0) if own else new[row] for row, own in enumerate(sources)]
        return xp.stack(rows)

    levels = kept(earlier.levels, curriculum.first_levels)
    results = None
    if curriculum.judges:
        episodes, total = curriculum.with_own_columns(xp, earlier.results) if earlier.results else (None, None)
        blank = curriculum.no_results()
        results = Results(kept(episodes, blank.episodes), kept(total, blank.total))
        # Results belong to one pair of levels, so those of several paths cannot be joined.
        has_one_source = np.array([[len(own) == 1] for own in sources])
        results = Results(results.episodes * has_one_source, results.total * has_one_source)
    return after_steps(xp, plan, replace(progress, levels=levels, results=results, paths=curriculum.paths), 0, 0)


def stored_levels(curriculum: Curriculum, stored: Levels) -> Levels:
    """Give a run's levels under the paths as this curriculum spells them. A path that it did not have is left out."""
    pairs = np.array(list(stored.values()))
    found = {}
    for path, rows in zip(curriculum.paths, _stored_rows(curriculum, tuple(stored)), strict=True):
        if rows:
            low, high = pairs[rows].min(axis=0).tolist()
            found[path] = (low, high)
    return found


def _stored_rows(curriculum: Curriculum, stored: tuple[str, ...]) -> list[list[int]]:
    """For each of a curriculum's paths, the places of the stored paths that name its draws, in any spelling."""
    spellings = curriculum.spellings or [(path,) for path in curriculum.paths]
    return [[row for row, path in enumerate(stored) if path in own] for own in spellings]


def _warn_of_lost_levels(stored: tuple[str, ...], sources: list[list[int]]) -> None:
    used = {row for rows in sources for row in rows}
    lost = [path for row, path in enumerate(stored) if row not in used]
    if lost:
        warnings.warn(
            f"the run had levels for {listing(lost)}, which this spec's curriculum does not have, so they are dropped; "
            "if a term was renamed, give it its level with `level` or set_levels",
            stacklevel=1,
        )


def values_at(values: DrawParameters, progress: TrainingProgress, first_episode: Any = None) -> DrawParameters:
    """Let training draw at a run's levels. `first_episode` is the `episodes` of a run that has just been resumed."""
    if first_episode is None:
        first_episode = values.first_episode
    return values._replace(levels=progress.levels, first_episode=first_episode)


def after_steps(xp: Namespace, plan: Plan, old: TrainingProgress, steps: Any, episodes: int) -> TrainingProgress:
    """Count more steps of all lanes together, in which a lane can have begun so many episodes; follow the schedules."""
    carried, rest = divmod(old.rest + steps, BLOCK)
    new = replace(old, blocks=old.blocks + carried, rest=rest, episodes=old.episodes + episodes)
    if not (plan.curriculum and plan.curriculum.schedules):
        return new
    return replace(new, levels=plan.curriculum.scheduled(xp, new.levels, new.blocks * float(BLOCK) + new.rest))


def with_results(
    xp: Namespace, plan: Plan, old: TrainingProgress, new: Results, judge: bool = True
) -> TrainingProgress:
    """Add results that were had at the present levels and, with `judge`, move the ends that now have enough."""
    assert plan.curriculum and old.results
    levels = old.levels
    earlier = plan.curriculum.with_own_columns(xp, old.results)  # a restored JAX state may have fewer
    results = Results(earlier.episodes + new.episodes, earlier.total + new.total)
    if judge:
        levels, results = plan.curriculum.judged(xp, levels, results)
    return replace(old, levels=levels, results=results)


def with_levels(
    xp: Namespace, plan: Plan, old: TrainingProgress | None, given: Mapping[str, Any], is_traced: Callable[[Any], bool]
) -> TrainingProgress:
    """Set some levels by hand: for each path, one level or a pair. The ends that move lose their results.

    `old` is None for an eval env, which is refused. A level that `is_traced` cannot be checked.
    """
    if not (plan.curriculum and old):
        cause = "a variant always runs at level 1" if plan.curriculum_paths else "the spec has no `curriculum`"
        raise EnvspecError(f"this env has no levels to set, as {cause}")
    if not isinstance(given, Mapping):
        raise EnvspecError(f"set_levels takes a dict of levels by path, such as {{{old.paths[0]!r}: 0.5}}")

    rows = dict(zip(old.paths, old.levels, strict=True))
    for path, level in given.items():
        if path not in rows:
            raise EnvspecError(f"the curriculum has no path {path!r}; {suggest(str(path), old.paths, 'paths')}")
        if any(schedule.paths[old.paths.index(path)] for schedule in plan.curriculum.schedules):
            raise EnvspecError(f"{path} follows a schedule, which would undo this; give its entry a `level` instead")
        if not (is_traced(level) or _is_level(level)):
            raise EnvspecError(f"the level of {path} must be a number from 0 to 1, or a pair of those; got {level!r}")
        rows[path] = xp.broadcast_to(xp.asarray(level, old.levels.dtype), (2,))

    levels = xp.stack(list(rows.values()))
    results = old.results and old.results.only_at(xp, levels == old.levels)
    return replace(old, levels=levels, results=results)


def _is_level(level: object) -> bool:
    values = np.asarray(level, object)
    return values.shape in ((), (2,)) and all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in values.flat)


def refuse_curriculum(plan: Plan, user: str) -> None:
    """Refuse a plan with a curriculum for a `user`, in words, that would not keep its levels."""
    if plan.curriculum:
        hint = "load the spec with overrides={'curriculum': None}, or use make_train"
        raise EnvspecError(f"{user} keeps no levels between its batches, so it cannot follow a `curriculum`; {hint}")


def log_entries(levels: Mapping[str, tuple[Any, Any]]) -> dict[str, Any]:
    """Name the levels for a trainer's log: "curriculum/PATH/low" and "curriculum/PATH/high"."""
    entries = {}
    for path, (low, high) in levels.items():
        entries[f"curriculum/{path}/low"] = low
        entries[f"curriculum/{path}/high"] = high
    return entries
