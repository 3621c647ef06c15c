"""Recovers a run's progress and the moments of its returns, although Brax's `train` never returns the env's state.

The steps are the count of Brax's own normalizer, which is among the params. A schedule's levels follow from them.
Adaptive levels are sent to the host whenever one moves, and the moments of the returns from time to time. So the params
of any point of the run find their own.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import jax
import numpy as np

from envspec.adapters.brax.networks import TrainedParams
from envspec.plan.plan import Plan
from envspec.stages.moments import Moments
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import BLOCK, TrainingProgress, starting_progress
from envspec.types import Array

_Noted = TypeVar("_Noted")

_RETURNS_EVERY = 256  # steps of a lane. They are also sent at each power of two, as they move fast at first.


class LevelHistory:
    """The levels and the moments of the returns in one training's runs, by the step from which they held."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_adaptive = bool(plan.curriculum and plan.curriculum.judges)
        self._levels: dict[int, TrainingProgress] = {}
        self._returns: dict[int, Moments] = {}

    def add_checkpoint(self, stats: Stats) -> None:
        """Take in the point of an earlier run at which a checkpoint was saved."""
        if not stats.progress:
            return
        steps = stats.progress.steps
        self._levels[steps] = starting_progress(np, self._plan, stats.progress).on_host()
        if stats.returns and self._plan.rewards.normalize:
            self._returns[steps] = stats.returns

    def begin(self, restored: TrainedParams | None) -> Stats:
        """Begin a run from some params, or anew. Return their progress and their moments of the returns, if known.

        What an earlier run has found beyond that start no longer holds.
        """
        start = steps_of(restored) if restored else 0
        self._returns = {steps: each for steps, each in self._returns.items() if steps <= start}
        hint = "go on with brax.ppo(pipeline, resume=FILE), or with a restore_checkpoint_path that has an envspec.zip"
        if start and self._is_adaptive and not self._levels:
            warnings.warn(f"Brax's own params hold no levels, so the adaptive ones start again; {hint}", stacklevel=1)
        if start and self._plan.rewards.normalize and not self._returns:
            message = "Brax's own params do not hold the statistics of rewards.normalize, so these start again"
            warnings.warn(f"{message}; {hint}", stacklevel=1)
        self._levels = {steps: each for steps, each in self._levels.items() if steps <= start}
        self._levels[start] = self.at(start)
        progress = self._levels[start] if restored else None
        return Stats({}, self.returns_at(start), self._plan.layout, progress)

    def follow(self, before: Stats, after: Stats) -> None:
        """Have a traced step report what has changed."""
        progress = after.progress
        assert before.progress and progress
        if self._plan.curriculum and self._is_adaptive:
            is_judged = np.any([judge.ends for judge in self._plan.curriculum.judges], axis=0)
            has_moved = ((before.progress.levels != progress.levels) & is_judged).any()
            _send_if(has_moved, self._note, progress.blocks, progress.rest, progress.levels)
        if after.returns:
            count = before.progress.episodes  # which grows by one with each step
            is_due = ((count & (count - 1)) == 0) | (count % _RETURNS_EVERY == 0)
            _send_if(is_due, self._note_returns, progress.blocks, progress.rest, after.returns)

    def returns_at(self, steps: int) -> Moments | None:
        """Look up the last moments of the returns that were reported up to some step, by any of the devices."""
        return _latest(self._returns, steps)

    def at(self, steps: int) -> TrainingProgress:
        """Look up the progress at some step of the run. The results that were not yet judged are lost."""
        progress = TrainingProgress.after(steps)
        latest = _latest(self._levels, steps)
        if latest:
            progress = replace(progress, levels=latest.levels, paths=latest.paths)
        return starting_progress(np, self._plan, progress).on_host()

    def _note(self, blocks: Array, rest: Array, levels: Array) -> None:
        steps = int(blocks) * BLOCK + int(rest)
        self._levels[steps] = replace(
            TrainingProgress.after(steps), levels=np.array(levels), paths=self._plan.curriculum_paths
        )

    def _note_returns(self, blocks: Array, rest: Array, moments: Moments) -> None:
        steps = int(blocks) * BLOCK + int(rest)
        self._returns[steps] = Moments.of(moments.mean, moments.variance, moments.count)


def _latest(history: dict[int, _Noted], steps: int) -> _Noted | None:
    jax.effects_barrier()  # the devices may still be sending
    earlier = [each for each in history if each <= steps]
    return history[max(earlier)] if earlier else None


def _send_if(is_due: Array, note: Callable[..., None], *values: object) -> None:
    jax.lax.cond(is_due, lambda: jax.debug.callback(note, *values), lambda: None)


def steps_of(params: TrainedParams) -> int:
    """Count the steps that some params have been trained for, which are the samples in their normalizer."""
    count = params[0].count
    return (int(count.hi) << 32) + int(count.lo)
