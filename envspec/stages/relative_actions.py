"""The stage of `actions.relative_to`. It comes before that of `actions`, which adds the errors and the lag."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from envspec.arrays import spread
from envspec.layout.layout import JOINTS, ActionLayout
from envspec.stages.actions import holding_targets, next_targets
from envspec.stages.channels import Feed, gather
from envspec.stages.draws import Draws
from envspec.stages.simulation import Control, SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


@dataclass(frozen=True, eq=False)
class RelativeStage(Stage[Array]):
    """Turns the policy's action into the servos' targets. Its state is what the next action is added to.

    It gives the joints' positions as the channel `JOINTS`, as a robot's control loop takes them.
    """

    layout: ActionLayout
    positions: tuple[Feed, ...]

    def after_reset(self, xp: Namespace, output: SimOutput, number: Array, draws: Draws) -> tuple[Array, SimOutput]:
        channels = {JOINTS: gather(xp, self.positions, output.channels)}
        targets = holding_targets(self.layout, channels[JOINTS])
        if "ctrl" in output.channels:  # the reset has left the keyframe's there, which the start may have moved from
            channels["ctrl"] = spread(xp, targets, np.array(self.layout.places_in_env), output.channels["ctrl"])
        return targets, output.with_channels(channels)

    def before_step(
        self, xp: Namespace, state: Array, control: Control, step_count: Array, draws: Draws
    ) -> tuple[Array, Control]:
        targets = next_targets(xp, self.layout, state, cast(Array, control.action))
        return targets, control._replace(action=targets)

    def after_step(
        self, xp: Namespace, state: Array, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Array, StepResult]:
        positions = gather(xp, self.positions, result.output.channels)
        if self.layout.relative_to == "position":
            state = holding_targets(self.layout, positions)
        return state, result.with_channels({JOINTS: positions})
