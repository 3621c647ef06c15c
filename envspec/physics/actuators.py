"""Works out what kind of actuator each one in a model is, and which controls hold a pose.

MuJoCo compiles every actuator to one general form, so the kind has to be read back from its types and parameters.

`links` uses the kind to find where an actuator keeps its gains, and the compiler uses the holding controls to centre
actions on a keyframe.
"""

from enum import Enum

import mujoco
import numpy as np

_BIAS = mujoco.mjtBias
_DYNAMICS = mujoco.mjtDyn
_GAIN = mujoco.mjtGain


class Kind(Enum):
    """The kinds of actuator, each with the words that messages use for it."""

    MOTOR = "a motor"
    POSITION = "a position servo"
    VELOCITY = "a velocity servo"
    INTEGRATED_VELOCITY = "an integrated-velocity servo"
    PID = "a PID servo"
    ORIENTATION = "an orientation servo"
    DC_MOTOR = "a DC motor without a controller"
    DC_SERVO = "a DC motor with a controller"
    DAMPER = "a damper"
    CYLINDER = "a cylinder"
    MUSCLE = "a muscle"
    ADHESION = "an adhesion actuator"
    SPRING = "an actuator whose gain is zero"
    VARIABLE_GAIN = "an actuator whose gain depends on its state"
    CUSTOM = "a plugin's or a callback's actuator"


SETS_A_POSITION = (Kind.POSITION, Kind.INTEGRATED_VELOCITY)


def kind_of(model: mujoco.MjModel, index: int) -> Kind:
    """Classify an actuator by its gain, bias, dynamics and transmission.

    Args:
        model: The compiled model.
        index: The index of the actuator.

    Returns:
        The kind that it behaves as, whichever XML element defined it.
    """
    gain_type = _GAIN(model.actuator_gaintype[index])
    bias_type = _BIAS(model.actuator_biastype[index])
    gain = model.actuator_gainprm[index]
    bias = model.actuator_biasprm[index]
    inputs = input_names(model, index)
    if model.actuator_plugin[index] >= 0 or gain_type == _GAIN.mjGAIN_USER or bias_type == _BIAS.mjBIAS_USER:
        return Kind.CUSTOM
    if gain_type == _GAIN.mjGAIN_MUSCLE or bias_type == _BIAS.mjBIAS_MUSCLE:
        return Kind.MUSCLE
    if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_BODY.value:
        return Kind.ADHESION
    if gain_type == _GAIN.mjGAIN_DCMOTOR:
        return Kind.DC_SERVO if {"pos", "vel"} & set(inputs) else Kind.DC_MOTOR
    if gain_type == _GAIN.mjGAIN_AFFINE:
        return Kind.VARIABLE_GAIN if gain[:2].any() or bias_type != _BIAS.mjBIAS_NONE else Kind.DAMPER
    if gain_type != _GAIN.mjGAIN_FIXED:
        return {_GAIN.mjGAIN_PID: Kind.PID, _GAIN.mjGAIN_SO3: Kind.ORIENTATION}.get(gain_type, Kind.CUSTOM)
    if "pressure" in inputs:
        return Kind.CYLINDER
    if bias_type == _BIAS.mjBIAS_NONE:
        return Kind.MOTOR
    if bias[1] and not gain[0]:
        return Kind.SPRING
    if not bias[1] and "pos" not in inputs and bias[2] == -gain[0]:
        return Kind.VELOCITY
    if not bias[1] and gain[0]:
        return Kind.MOTOR
    integrates = model.actuator_dyntype[index] == _DYNAMICS.mjDYN_INTEGRATOR.value
    return Kind.INTEGRATED_VELOCITY if integrates else Kind.POSITION


def input_names(model: mujoco.MjModel, index: int) -> list[str]:
    """Return MuJoCo's names for the controls of an actuator.

    Args:
        model: The compiled model.
        index: The index of the actuator.

    Returns:
        One name for each control, such as "pos" or "vel". A control without a name has the empty string.
    """
    return [mujoco.mj_actuatorInputName(model, index, k) or "" for k in range(model.actuator_ctrlnum[index])]


def tracks_a_position(model: mujoco.MjModel, index: int) -> bool:
    """Say whether an actuator pulls its length, which is gear times the joint's position, towards a set point.

    Args:
        model: The compiled model.
        index: The index of the actuator.

    Returns:
        True for position and integrated-velocity servos, and for any actuator with a control named "pos".
    """
    return kind_of(model, index) in SETS_A_POSITION or "pos" in input_names(model, index)


def holding_controls(model: mujoco.MjModel, key: int) -> np.ndarray:
    """Return the controls that hold a keyframe.

    Args:
        model: The model.
        key: The index of one of its keyframes.

    Returns:
        The keyframe's own controls if it has any. Otherwise each servo's set point for that pose, and zero for what
        commands a speed or an activation. It is NaN for a motor away from zero, as no control of a motor means a pose.
    """
    data = mujoco.MjData(model)
    controls = data.ctrl.copy()  # neutral: zeros, but for an orientation servo's unit quaternion
    if not np.array_equal(model.key_ctrl[key], controls) and model.key_ctrl[key].any():
        return model.key_ctrl[key].copy()
    mujoco.mj_resetDataKeyframe(model, data, key)
    mujoco.mj_fwdPosition(model, data)
    for index in range(model.nactuator):
        first = model.actuator_ctrladr[index]
        output = model.actuator_outadr[index]
        length = data.actuator_length[output : output + model.actuator_outnum[index]]
        controls[first : first + model.actuator_ctrlnum[index]] = _holding(model, index, length)
    return controls


def _holding(model: mujoco.MjModel, index: int, length: np.ndarray) -> np.ndarray | float:
    """Return the controls that keep one actuator at `length`, or NaN if no control does."""
    kind = kind_of(model, index)
    inputs = input_names(model, index)
    gain = model.actuator_gainprm[index, 0]
    bias = model.actuator_biasprm[index]
    if model.actuator_dyntype[index] == _DYNAMICS.mjDYN_INTEGRATOR.value:
        return 0.0
    if kind is Kind.ORIENTATION and len(inputs) == 4:
        quaternion = np.array([1.0, 0, 0, 0])
        mujoco.mju_quatIntegrate(quaternion, length, 1)
        return quaternion
    if kind is Kind.ORIENTATION:
        return length
    if kind in (Kind.PID, Kind.DC_SERVO):
        return length * np.equal(inputs, "pos")
    if kind in (Kind.POSITION, Kind.CYLINDER) and bias[1]:
        return length * (-bias[1] / gain) - bias[0] / gain  # where its force is zero
    if kind is Kind.POSITION:
        return length
    if kind in (Kind.VELOCITY, Kind.DAMPER, Kind.MUSCLE, Kind.ADHESION, Kind.SPRING):
        return 0.0
    return np.nan if length.any() else 0.0
