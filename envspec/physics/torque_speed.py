"""A position servo whose torque falls in a line as it speeds up, as MuJoCo's <dcmotor> makes it.

At a motor constant of 1, with a voltage limit of `speed` and a resistance of speed / effort, the torque that is left
in the direction of motion is effort * (1 - v / speed). Braking is limited by `forcerange` alone.
"""

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, input_names, kind_of

RESISTANCE = 0
"""The column of `actuator_gainprm` that has it."""
_MOTOR_CONSTANT = 1
_VOLTAGE_LIMIT = 7


def make_speed_servo(actuator: mujoco.MjsActuator, kp: float, kd: float, effort: float, speed: float) -> None:
    """Turn an actuator of an `MjSpec` into such a servo."""
    actuator.set_to_dcmotor(
        motorconst=[1, 0],
        resistance=speed / effort,
        saturation=[effort, 0, 0],
        controller=[kp, 0, kd, 0, 0, speed],
        ctrlspec=mujoco.mjtCtrlInput.mjINPUT_POS.value,
    )


def top_speed(model: mujoco.MjModel, index: int) -> float | None:
    """Find the speed at which such a servo has no torque left. It is None for any other actuator."""
    if kind_of(model, index) is not Kind.DC_SERVO or input_names(model, index) != ["pos"]:
        return None
    gain = model.actuator_gainprm[index]
    speed = gain[_VOLTAGE_LIMIT]
    has_more = model.actuator_actnum[index] or model.actuator_biasprm[index].any()  # such as heat, or cogging
    if has_more or gain[_MOTOR_CONSTANT] != 1 or not speed:
        return None
    effort = speed / gain[RESISTANCE]
    return float(speed) if np.allclose(model.actuator_forcerange[index], [-effort, effort]) else None
