"""Computes the reward and the terminations that the spec defines, once for each policy step."""

from dataclasses import dataclass

import numpy as np

from envspec.stages.channels import BoundFormulas, compute
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


@dataclass(frozen=True, eq=False)
class ObjectiveStage(Stage[None]):
    """Each term becomes a channel, for its metric to read. `weights` and `endings` name values of the `formulas`."""

    formulas: BoundFormulas
    weights: dict[str, float]
    endings: tuple[str, ...]

    def after_step(
        self, xp: Namespace, state: None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[None, StepResult]:
        values = compute(xp, self.formulas, result.output.channels)
        with np.errstate(all="ignore"):  # a reward that is not finite ends its lane
            terms = {name: weight * values[name][:, 0] for name, weight in self.weights.items()}
            reward = sum(terms.values(), xp.zeros_like(result.reward))

        terminated = result.terminated
        is_finite = result.output.is_finite
        for name in self.endings:
            value = values[name][:, 0]
            is_known = xp.isfinite(value)
            terms[name] = is_known & (value != 0)
            terminated = terminated | terms[name]
            is_finite = is_finite & is_known
        output = SimOutput(result.output.channels | terms, is_finite)
        return None, result._replace(output=output, reward=reward, terminated=terminated, objective_terms=terms)
