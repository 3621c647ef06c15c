"""Computes the reward and the endings that the spec defines, once for each policy step."""

from dataclasses import dataclass

import numpy as np

from envspec.sections.objective.model import REWARD_PREFIX, weight_address
from envspec.stages.channels import BoundFormulas, compute
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


@dataclass(frozen=True, eq=False)
class ObjectiveStage(Stage[None]):
    """Each term becomes a channel, for its metric to read.

    The other attributes name values of the `formulas`. A truncation may also be a channel that an earlier stage gave.
    """

    formulas: BoundFormulas | None
    weights: dict[str, float]
    terminations: tuple[str, ...]
    truncations: tuple[str, ...]

    def after_step(
        self, xp: Namespace, state: None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[None, StepResult]:
        values = result.output.channels
        if self.formulas:
            values = values | compute(xp, self.formulas, values)
        with np.errstate(all="ignore"):  # a reward that is not finite ends its lane
            terms = {name: self._weighted(xp, name, values[name][:, 0], draws) for name in self.weights}
            reward = sum(terms.values(), xp.zeros_like(result.reward))

        is_finite = result.output.is_finite
        for name in self.terminations + self.truncations:
            value = values[name][:, 0]
            is_known = xp.isfinite(value)
            terms[name] = is_known & (value != 0)
            is_finite = is_finite & is_known

        terminated = result.terminated
        for name in self.terminations:
            terminated = terminated | terms[name]
        truncated = result.truncated
        for name in self.truncations:
            terms[name] = terms[name] & ~terminated  # as at the time limit, a termination goes first
            truncated = truncated | terms[name]

        output = SimOutput(result.output.channels | terms, is_finite)
        return None, result._replace(
            output=output, reward=reward, terminated=terminated, truncated=truncated, objective_terms=terms
        )

    def _weighted(self, xp: Namespace, name: str, value: Array, draws: Draws) -> Array:
        """Under a curriculum, a weight is among a step's draws."""
        weight = self.weights[name]
        address = weight_address(name.removeprefix(REWARD_PREFIX))
        if address not in draws:
            return weight * value
        drawn = draws[address][:, 0]
        return xp.where(drawn == np.float32(weight), weight * value, drawn * value)  # level 1 keeps all its digits
