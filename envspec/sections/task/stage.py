"""Computes the reward and the terminations of a task that the spec defines, once for each policy step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from envspec.plan.plan import BoundFormulas
from envspec.sections.interface import Stage
from envspec.stages.channels import compute, first_memory
from envspec.stages.simulation import SimOutput, StepResult
from envspec.types import Array, Namespace

if TYPE_CHECKING:
    from envspec.stages.draws import Draws


@dataclass(frozen=True, eq=False)
class TaskStage(Stage[Array | None]):
    """Its state is what the expressions keep for `previous`. Each term becomes a channel, for its metric to read.

    Attributes:
        formulas: Computes the value of each reward term and of each termination.
        weights: The weight of each reward term, by the name of its value.
        endings: The names of the terminations' values.
        action_repeat: The env steps for each policy step. Each of them earns the reward.
    """

    formulas: BoundFormulas
    weights: dict[str, float]
    endings: tuple[str, ...]
    action_repeat: int

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[Array | None, SimOutput]:
        return first_memory(xp, self.formulas, output.channels), output

    def after_step(
        self, xp: Namespace, state: Array | None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Array | None, StepResult]:
        values, memory = compute(xp, self.formulas, result.output.channels, state)
        with np.errstate(all="ignore"):  # a reward that is not finite ends its lane
            paid = {name: weight * values[name][:, 0] for name, weight in self.weights.items()}
            reward = sum(paid.values(), xp.zeros_like(result.reward))
        ended, terminated = {name: values[name][:, 0] != 0 for name in self.endings}, result.terminated
        for flags in ended.values():
            terminated = terminated | flags
        return memory, result.with_channels(paid | ended)._replace(
            reward=reward * self.action_repeat, terminated=terminated, task_terms=paid | ended
        )
