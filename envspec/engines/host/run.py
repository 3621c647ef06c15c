"""Keeps the progress of a training env on the host, and hands its levels to the lanes."""

from operator import itemgetter

import numpy as np

from envspec.arrays import tree_map
from envspec.engines.bookkeeping import ended_episodes
from envspec.engines.host.lanes import HostLanes
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.plan.plan import Plan
from envspec.stages.curriculum import EndedEpisodes
from envspec.stats.training_progress import (
    TrainingProgress,
    after_steps,
    starting_progress,
    values_at,
    with_results,
)

_MOST_UNREAD = 64
_DRIFT = 0.002  # how far a schedule may be ahead of the draws, which are made again whenever they follow it


class HostRun:
    """One training run. A step only adds to two counters, until a schedule or an adaptive end may be due.

    Attributes:
        is_judge: Whether it moves adaptive levels itself. Where several envs share them, it only collects results.
        is_resumed: Whether its lanes go on from the episodes of an earlier run.
    """

    def __init__(self, plan: Plan, lanes: HostLanes, earlier: TrainingProgress | None) -> None:
        self._plan = plan
        self._lanes = lanes
        self.is_judge = True
        self._progress = starting_progress(np, plan, earlier)
        self._steps = 0
        self._episodes = 0
        self._unread: list[EndedEpisodes] = []  # the steps whose results are not yet in `_progress`
        self._steps_until_due = np.inf
        self._lacking: dict[float, int] = {}  # the episodes that each adaptive end still needs, once that is known
        self.is_resumed = self._progress.episodes > 0
        if self.is_resumed:
            lanes.set_values(values_at(plan.values, self._progress, self._progress.episodes))
        self._apply_levels()

    @property
    def progress(self) -> TrainingProgress:
        """How far the run has come. Setting it leaves the numbers of the lanes' episodes as they are."""
        self._read_results()
        if self._steps or self._episodes:
            self._steps_until_due -= self._steps
            self._progress = after_steps(np, self._plan, self._progress, self._steps, self._episodes)
            self._steps = 0
            self._episodes = 0
        return self._progress

    @progress.setter
    def progress(self, progress: TrainingProgress) -> None:
        self._progress = starting_progress(np, self._plan, progress)
        self._steps = 0
        self._episodes = 0
        self._unread = []
        self._lacking = {}
        self._apply_levels()

    def after_reset(self) -> None:
        """Count a reset, which may skip the rest of a trial."""
        self._episodes += self._plan.trial

    def after_step(self, ended: EpisodeState, record: StepRecord, rows: np.ndarray) -> None:
        """Count a step in which the episodes of some `rows` have ended, before any lane starts again."""
        self._steps += self._lanes.count
        self._episodes += 1
        if len(rows) and self._progress.results:
            episodes = ended_episodes(self._plan, ended, record)
            self._unread.append(episodes._replace(is_whole=np.array(episodes.is_whole)))  # the caller gets these flags
            for end in episodes.pinned[rows, 0].tolist():
                if end in self._lacking:
                    self._lacking[end] -= 1
            if min(self._lacking.values(), default=0) <= 0 or len(self._unread) == _MOST_UNREAD:
                self._read_results()
        if self._steps >= self._steps_until_due:
            self._apply_levels()

    def _read_results(self) -> None:
        """Add up many steps' episodes at once, and find how many more must end before each end can have enough."""
        curriculum = self._plan.curriculum
        if not (self._unread and curriculum):
            return
        old = self._progress
        episodes = tree_map(lambda *steps: np.concatenate(steps), *self._unread)
        results = curriculum.results(np, old.levels, tree_map(itemgetter(episodes.is_whole), episodes))
        new = with_results(np, self._plan, old, results, self.is_judge)
        self._progress = new
        self._unread = []

        assert new.results
        counts = new.results.of_pinned.episodes.ravel().tolist()
        self._lacking = {
            end: judge.episodes - counts[end]
            for judge in curriculum.judges
            for end in np.flatnonzero(judge.ends).tolist()
        }
        if np.count_nonzero(new.levels != old.levels):
            self._steps_until_due = 0

    def _apply_levels(self) -> None:
        """Let the lanes draw at the levels, and find when a schedule will next have moved."""
        if not self._plan.curriculum:
            return
        progress = self.progress
        values = self._lanes.upcoming.values
        if np.any(values.levels != progress.levels):
            self._lanes.set_values(values_at(values, progress))

        waits = [np.inf]
        for _, steps, levels in self._plan.curriculum.schedules:
            knot = np.searchsorted(steps, progress.steps, "right")
            if knot < len(steps):
                waits.append(steps[knot] - progress.steps)
                rise = abs(levels[knot] - levels[knot - 1]) if knot else 0
                if rise:
                    waits.append(_DRIFT / rise * (steps[knot] - steps[knot - 1]))
        self._steps_until_due = min(waits)
