"""Recovers a run's progress, although Brax's `train` never returns the env's state.

The steps are the count of Brax's own normalizer, which is among the params. A schedule's levels follow from them.
Adaptive levels are sent to the host whenever one moves, so the params of any point of the run find their own.
"""

import warnings
from dataclasses import replace

import jax
import numpy as np

from envspec.adapters.brax.networks import TrainedParams
from envspec.plan.plan import Plan
from envspec.stages.training_progress import BLOCK, TrainingProgress, starting_progress
from envspec.types import Array


class LevelHistory:
    """The levels of one training's runs, by the step from which they held."""

    def __init__(self, plan: Plan, resumed: TrainingProgress | None) -> None:
        """Start the history.

        Args:
            plan: Training's plan.
            resumed: The progress in the checkpoint that training goes on from, if it does.
        """
        self._plan, self._is_adaptive = plan, bool(plan.curriculum and plan.curriculum.judges)
        self._levels: dict[int, TrainingProgress] = {resumed.steps: resumed} if resumed else {}

    def begin(self, restored: TrainedParams | None) -> TrainingProgress | None:
        """Begin a run. What an earlier one has found beyond its start no longer holds.

        Args:
            restored: The params that it goes on from, or None for a new run.

        Returns:
            Their progress, or None for a new run.
        """
        start = steps_of(restored) if restored else 0
        if start and self._is_adaptive and not self._levels:
            hint = "go on with brax.ppo(pipeline, resume=FILE), from a file of training.save"
            warnings.warn(f"Brax's own params hold no levels, so the adaptive ones start again; {hint}", stacklevel=1)
        self._levels = {steps: each for steps, each in self._levels.items() if steps <= start}
        self._levels[start] = self.at(start)
        return self._levels[start] if restored else None

    def follow(self, before: TrainingProgress, after: TrainingProgress) -> None:
        """Have a traced step report the levels if it has moved one.

        Args:
            before: The progress before the step.
            after: The progress after it.
        """
        if self._plan.curriculum and self._is_adaptive:
            is_judged = np.any([judge.ends for judge in self._plan.curriculum.judges], axis=0)
            has_moved = ((before.levels != after.levels) & is_judged).any()
            jax.lax.cond(
                has_moved, lambda: jax.debug.callback(self._note, after.blocks, after.rest, after.levels), lambda: None
            )

    def at(self, steps: int) -> TrainingProgress:
        """Look up a point of the run.

        Args:
            steps: Its steps.

        Returns:
            Its progress. The results that were not yet judged are lost.
        """
        jax.effects_barrier()
        progress = TrainingProgress.after(steps)
        if earlier := [each for each in self._levels if each <= steps]:
            progress = replace(
                progress, levels=self._levels[max(earlier)].levels, paths=self._levels[max(earlier)].paths
            )
        return starting_progress(np, self._plan, progress).on_host()

    def _note(self, blocks: Array, rest: Array, levels: Array) -> None:
        steps = int(blocks) * BLOCK + int(rest)
        self._levels[steps] = replace(
            TrainingProgress.after(steps), levels=np.array(levels), paths=self._plan.curriculum_paths
        )


def steps_of(params: TrainedParams) -> int:
    """Count the steps that some params have been trained for.

    Args:
        params: What `train` returns, or what Brax's `checkpoint.load` reads.

    Returns:
        The number of samples in their normalizer.
    """
    count = params[0].count
    return (int(count.hi) << 32) + int(count.lo)
