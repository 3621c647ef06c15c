"""Moves the curriculum's levels, for NumPy and JAX alike.

Each path has two levels: one for the draws below its centre, and one for those above. They are an array of (paths, 2),
and an "end" is an index into that array once it is flattened.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.sections.curriculum.narrowing import NarrowedColumns
from envspec.stages.arrays import clip
from envspec.types import Array, Namespace

PINNED = ("curriculum", "pinned")
"""The address of two of an episode's draws: the end that it is pinned to, if any, and the level that this end had."""


class Schedule(NamedTuple):
    """One entry's schedule.

    Attributes:
        paths: A flag for each path that follows it.
        steps: The steps of its points, in order.
        levels: Their levels.
    """

    paths: np.ndarray
    steps: np.ndarray
    levels: np.ndarray


class Judge(NamedTuple):
    """One adaptive entry. The attributes without a description are its keys.

    Attributes:
        ends: A flag for each end that it moves. An end that is its path's centre has nowhere to go, and is left out.
    """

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
    """What the episodes at each end have given since it was last judged. Both are arrays of (paths, 2).

    Attributes:
        episodes: Their number.
        total: The sum of their metric.
    """

    episodes: Array
    total: Array


@dataclass(frozen=True, eq=False)
class Curriculum:
    """A spec's curriculum, bound to training's draws.

    Attributes:
        paths: The paths as the spec writes them, sorted.
        first_levels: The levels that a new run starts with, where no schedule gives them.
        schedules: The entries that have a schedule.
        judges: The adaptive entries.
        chances: For each end, the chance that an episode is pinned to it or to an earlier one.
        episode: What it moves of an episode's draws.
        step: What it moves of a step's.
        spellings: For each path, all the paths that name any of its draws. Stored levels may have any of them.
    """

    paths: tuple[str, ...]
    first_levels: np.ndarray
    schedules: tuple[Schedule, ...]
    judges: tuple[Judge, ...]
    chances: np.ndarray
    episode: NarrowedColumns
    step: NarrowedColumns
    spellings: tuple[tuple[str, ...], ...] = ()

    def pinned_end(self, uniform: Array) -> Array:
        """Choose the end that each of some episodes is pinned to.

        Args:
            uniform: A uniform number for each, of shape (episodes, 1).

        Returns:
            The ends. One past the last stands for none.
        """
        return (uniform >= self.chances).sum(axis=1)

    def scheduled(self, xp: Namespace, levels: Array, steps: Array | int) -> Array:
        """Bring the levels that follow a schedule up to date.

        Args:
            xp: The array library.
            levels: The levels so far.
            steps: The training steps so far.

        Returns:
            The levels.
        """
        for schedule in self.schedules:
            level = xp.where(steps >= schedule.steps[-1], schedule.levels[-1], xp.interp(steps, *schedule[1:]))
            levels = xp.where(schedule.paths[:, None], level, levels)
        return levels

    def results(self, xp: Namespace, levels: Array, episodes: EndedEpisodes) -> Results:
        """Sum up some episodes.

        Args:
            xp: The array library.
            levels: The levels as they are now. An episode that was drawn for another level of its end does not count.
            episodes: The episodes.

        Returns:
            Their results.
        """
        pinned, metrics, ended, failed = episodes
        counts = (pinned[:, :1] == np.arange(levels.size)) & (pinned[:, 1:] == levels.ravel()) & ended[:, None]
        total = xp.zeros(levels.size)
        for judge in self.judges:
            at_most = judge.below if np.isfinite(judge.below) else judge.above - abs(judge.above) - 1
            values = xp.where(failed, xp.minimum(metrics[judge.metric], at_most), metrics[judge.metric])
            total = total + xp.where(counts & judge.ends.ravel(), values[:, None], 0).sum(axis=0)
        return Results(counts.sum(axis=0).reshape(-1, 2), total.reshape(-1, 2))

    def judged(self, xp: Namespace, levels: Array, results: Results) -> tuple[Array, Results]:
        """Move each end that has enough results.

        Args:
            xp: The array library.
            levels: The levels so far.
            results: The results so far.

        Returns:
            The new levels, and the results of the other ends.
        """
        for judge in self.judges:
            is_due, mean = (
                judge.ends & (results.episodes >= judge.episodes),
                results.total / xp.maximum(results.episodes, 1),
            )
            move = xp.where(mean >= judge.above, judge.step, xp.where(mean <= judge.below, -judge.step, 0))
            moved = clip(xp, xp.round((levels + move) * 1e6) / 1e6, 0, 1)  # so that twenty times 0.05 is 1
            levels = xp.where(is_due & (move != 0), moved, levels)
            results = Results(xp.where(is_due, 0, results.episodes), xp.where(is_due, 0, results.total))
        return levels, results

    def ranges(self, levels: np.ndarray) -> dict[str, tuple[float, float]]:
        """Work out what training draws from.

        Args:
            levels: The levels.

        Returns:
            The lowest and the highest draw of each path that has more than one value.
        """
        paths = np.concatenate([self.episode.path, self.step.path])
        low, high = np.concatenate([each.ends_at(levels) for each in (self.episode, self.step)], axis=1)
        return {
            self.paths[path]: (float(low[paths == path].min()), float(high[paths == path].max()))
            for path in sorted(set(paths))
        }
