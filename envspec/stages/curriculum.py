"""Moves the curriculum's levels, by a schedule or by results.

Each path has two levels: one for the draws below its centre, and one for those above. At 0 all those draws are the
centre, and at 1 they have the spec's range. The levels are an array of (paths, 2), and an "end" is an index into that
array once it is flattened.

An adaptive entry must know how the policy does at the edge of a range, where few draws fall. So it "pins" a share of
the episodes, each to one end: that path then draws the furthest value that its level allows. `results` sums up those
episodes, and once an end has enough of them, `judged` moves its level and starts its count again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.arrays import clip
from envspec.stages.narrowing import NarrowedColumns
from envspec.types import Array, Namespace

PINNED = ("curriculum", "pinned")
"""The address of two of an episode's draws: the end that it is pinned to, if any, and the level that this end had."""


class Schedule(NamedTuple):
    """One entry's schedule: a flag for each path that follows it, and the steps and levels of its points, in order."""

    paths: np.ndarray
    steps: np.ndarray
    levels: np.ndarray


class Judge(NamedTuple):
    """One adaptive entry's keys, with a flag for each end that it moves. An end at its path's centre cannot move."""

    ends: np.ndarray
    metric: str
    above: float
    below: float
    episodes: int
    step: float


class EndedEpisodes(NamedTuple):
    """What an adaptive curriculum needs to know of some episodes. Each array has a row for each.

    Attributes:
        pinned: Their draws at `PINNED`.
        metrics: The values that are judged.
        is_whole: Whether each has ended, and was not cut short to stagger the lanes.
        has_failed: Whether a NaN has ended it. Whatever its metric, it is then no reason to go further.
    """

    pinned: Array
    metrics: dict[str, Array]
    is_whole: Array
    has_failed: Array


class Results(NamedTuple):
    """The number of episodes at each end since it was last judged, and the sum of their metric, each of (paths, 2).

    If a curriculum has `also_unpinned`, two more columns hold what the episodes that are pinned to no end have given in
    the same time.
    """

    episodes: Array
    total: Array

    @property
    def of_pinned(self) -> "Results":
        """Those of the episodes at each end."""
        return Results(self.episodes[:, :2], self.total[:, :2])

    def only_at(self, xp: Namespace, ends: Array) -> "Results":
        """Keep what belongs to some ends, which are flagged in an array of (paths, 2)."""
        is_kept = xp.tile(ends, (1, self.episodes.shape[1] // 2))
        return Results(xp.where(is_kept, self.episodes, 0), xp.where(is_kept, self.total, 0))


@dataclass(frozen=True, eq=False)
class Curriculum:
    """A spec's curriculum, bound to training's draws.

    Attributes:
        paths: The paths as the spec writes them, sorted.
        first_levels: The levels that a new run starts with, where no schedule gives them.
        chances: For each end, the chance that an episode is pinned to it or to an earlier one.
        episode: What it moves of an episode's draws.
        step: What it moves of a step's.
        spellings: For each path, all the paths that name any of its draws. Stored levels may have any of them.
        also_unpinned: A flag for each end of a path that has several draws in an episode, or None if there is none.
            To hold all those draws at one edge can be easier than to let them differ. So such an end goes by the
            unpinned episodes where they do worse than its own.
    """

    paths: tuple[str, ...]
    first_levels: np.ndarray
    schedules: tuple[Schedule, ...]
    judges: tuple[Judge, ...]
    chances: np.ndarray
    episode: NarrowedColumns
    step: NarrowedColumns
    spellings: tuple[tuple[str, ...], ...] = ()
    also_unpinned: np.ndarray | None = None

    def pinned_end(self, uniform: Array) -> Array:
        """Choose an end for each uniform number of (episodes, 1). One past the last end stands for none."""
        return (uniform >= self.chances).sum(axis=1)

    def scheduled(self, xp: Namespace, levels: Array, steps: Array | int) -> Array:
        """Bring the levels that follow a schedule up to date, after so many training steps."""
        for schedule in self.schedules:
            between = xp.interp(steps, schedule.steps, schedule.levels)
            level = xp.where(steps >= schedule.steps[-1], schedule.levels[-1], between)
            levels = xp.where(schedule.paths[:, None], level, levels)
        return levels

    def results(self, xp: Namespace, levels: Array, episodes: EndedEpisodes) -> Results:
        """Sum up some episodes. One that was drawn for an earlier level of its end does not count."""
        pinned, metrics, is_whole, has_failed = episodes
        is_at_end = pinned[:, :1] == np.arange(levels.size)
        is_at_level = pinned[:, 1:] == levels.ravel()
        counts = (is_at_end & is_at_level & is_whole[:, None]).reshape(-1, *levels.shape)
        if self.also_unpinned is not None:
            is_unpinned = (pinned[:, 0] == levels.size) & is_whole
            counts = xp.concatenate([counts, is_unpinned[:, None, None] & self.also_unpinned], axis=2)

        total = xp.zeros(counts.shape[1:])
        for judge in self.judges:
            # An episode that a NaN has ended gets a result that cannot raise the level.
            at_most = judge.below if np.isfinite(judge.below) else judge.above - abs(judge.above) - 1
            values = xp.where(has_failed, xp.minimum(metrics[judge.metric], at_most), metrics[judge.metric])
            is_own = np.tile(judge.ends, (1, counts.shape[2] // 2))
            total = total + xp.where(counts & is_own, values[:, None, None], 0).sum(axis=0)
        return Results(counts.sum(axis=0), total)

    def no_results(self) -> Results:
        """Return the results that a run begins with."""
        shape = (len(self.paths), 2 if self.also_unpinned is None else 4)
        return Results(np.zeros(shape, int), np.zeros(shape))

    def with_own_columns(self, xp: Namespace, results: Results) -> Results:
        """Fit results that were stored, or are another curriculum's, to the columns that this one keeps."""
        if self.also_unpinned is None:
            return results.of_pinned
        if results.episodes.shape[1] > 2:
            return results
        return Results(*(xp.concatenate([each, xp.zeros_like(each)], axis=1) for each in results))

    def judged(self, xp: Namespace, levels: Array, results: Results) -> tuple[Array, Results]:
        """Move each end that has enough results. Return the new levels, and the results of the other ends."""
        for judge in self.judges:
            means = results.total / xp.maximum(results.episodes, 1)
            mean = means[:, :2]
            is_due = judge.ends & (results.episodes[:, :2] >= judge.episodes)
            if self.also_unpinned is not None:
                mean = xp.where(self.also_unpinned, xp.minimum(mean, means[:, 2:]), mean)
                is_due = is_due & (~self.also_unpinned | (results.episodes[:, 2:] > 0))

            move = xp.where(mean <= judge.below, -judge.step, 0)
            move = xp.where(mean >= judge.above, judge.step, move)
            moved = clip(xp, xp.round((levels + move) * 1e6) / 1e6, 0, 1)  # so that twenty times 0.05 is 1
            levels = xp.where(is_due & (move != 0), moved, levels)
            results = results.only_at(xp, ~is_due)
        return levels, results

    def ranges(self, levels: np.ndarray) -> dict[str, tuple[float, float]]:
        """Work out the lowest and the highest draw at some levels, of each path that has more than one value."""
        paths = np.concatenate([self.episode.path, self.step.path])
        low, high = np.concatenate([each.ends_at(levels) for each in (self.episode, self.step)], axis=1)
        return {
            self.paths[path]: (float(low[paths == path].min()), float(high[paths == path].max()))
            for path in sorted(set(paths))
        }
