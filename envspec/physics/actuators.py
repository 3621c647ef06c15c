"""What an actuator is, which controls hold a pose, and how strong it can get.

MuJoCo compiles every actuator to one general form: its force is gain * control + bias, and the bias is usually
bias[0] + bias[1] * length + bias[2] * speed. So its kind has to be read back from those types and parameters.
"""

from enum import Enum

import mujoco
import numpy as np

from envspec.physics.elements import HINGE, SLIDE, driven_joint

_BIAS = mujoco.mjtBias
_GAIN = mujoco.mjtGain
_ROUNDED_LIMIT = 0.01  # of a joint's range: a keyframe often has a limit with fewer digits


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
OTHER_LIMITS = (
    *("actuator.kp", "actuator.gear", "actuator_gainprm", "actuator_biasprm", "actuator_gear", "actuator_ctrlrange"),
    *("jnt_actfrcrange", "tendon_actfrcrange"),
)
"""The fields on which `saturating_limits` depends."""


def kind_of(model: mujoco.MjModel, index: int) -> Kind:
    """Find the kind that an actuator behaves as, whichever XML element defined it."""
    gain_type = _GAIN(model.actuator_gaintype[index])
    bias_type = _BIAS(model.actuator_biastype[index])
    gain = model.actuator_gainprm[index]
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
        only_brakes = not gain[:2].any() and bias_type == _BIAS.mjBIAS_NONE
        return Kind.DAMPER if only_brakes else Kind.VARIABLE_GAIN
    if gain_type != _GAIN.mjGAIN_FIXED:
        return {_GAIN.mjGAIN_PID: Kind.PID, _GAIN.mjGAIN_SO3: Kind.ORIENTATION}.get(gain_type, Kind.CUSTOM)
    if "pressure" in inputs:
        return Kind.CYLINDER
    if bias_type == _BIAS.mjBIAS_NONE:
        return Kind.MOTOR

    # The gain is a constant, so the bias tells what is fed back.
    by_length, by_speed = model.actuator_biasprm[index, 1:3]
    if by_length and not gain[0]:
        return Kind.SPRING
    if not by_length and "pos" not in inputs and by_speed == -gain[0]:
        return Kind.VELOCITY
    if not by_length and gain[0]:
        return Kind.MOTOR
    return Kind.INTEGRATED_VELOCITY if integrates(model, index) else Kind.POSITION


def integrates(model: mujoco.MjModel, index: int) -> bool:
    """Say whether an actuator adds its control up over time. The control is then a rate, and no set point."""
    return model.actuator_dyntype[index] == mujoco.mjtDyn.mjDYN_INTEGRATOR.value


def input_names(model: mujoco.MjModel, index: int) -> list[str]:
    """Return MuJoCo's name for each control of an actuator, such as "pos" or "vel", or "" where it has none."""
    return [mujoco.mj_actuatorInputName(model, index, k) or "" for k in range(model.actuator_ctrlnum[index])]


def tracks_a_position(model: mujoco.MjModel, index: int) -> bool:
    """Say whether an actuator pulls its length, which is gear times the joint's position, towards a set point."""
    return kind_of(model, index) in SETS_A_POSITION or "pos" in input_names(model, index)


def holding_controls(model: mujoco.MjModel, key: int) -> np.ndarray:
    """Return the controls that hold a keyframe: its own, if it has any. A `key` of -1 is the model's own pose.

    Otherwise they are each servo's set point for that pose, and zero for what commands a speed or an activation. A
    motor away from zero gets NaN, as no control of a motor means a pose.
    """
    data = mujoco.MjData(model)
    controls = data.ctrl.copy()  # neutral: zeros, but for an orientation servo's unit quaternion
    if key >= 0:
        if not np.array_equal(model.key_ctrl[key], controls) and model.key_ctrl[key].any():
            return model.key_ctrl[key].copy()
        mujoco.mj_resetDataKeyframe(model, data, key)

    mujoco.mj_fwdPosition(model, data)
    for index in range(model.nactuator):
        first = model.actuator_ctrladr[index]
        output = model.actuator_outadr[index]
        length = data.actuator_length[output : output + model.actuator_outnum[index]]
        controls[first : first + model.actuator_ctrlnum[index]] = holding_length(model, index, length)
    return controls


def aims_beyond_limits(model: mujoco.MjModel, index: int, controls: np.ndarray) -> bool:
    """Say whether the model's `controls` give a position servo a target outside the range of its hinge or slide."""
    joint = driven_joint(model, index)
    if joint is None or not model.jnt_limited[joint] or model.jnt_type[joint] not in (HINGE, SLIDE):
        return False
    if not tracks_a_position(model, index) or integrates(model, index):
        return False
    first = model.actuator_ctrladr[index]  # of several controls, that of the position comes first
    target = controls[first]
    if model.actuator_ctrllimited[first]:
        target = np.clip(target, *model.actuator_ctrlrange[first])
    lengths = model.actuator_gear[model.actuator_outadr[index], 0] * model.jnt_range[joint]
    low, high = sorted(np.ravel(holding_length(model, index, length))[0] for length in lengths[:, None])
    slack = _ROUNDED_LIMIT * (high - low)
    return bool(target < low - slack or target > high + slack)


def holding_length(model: mujoco.MjModel, index: int, length: np.ndarray) -> np.ndarray | float:
    """Return the controls that keep one actuator at `length`, or NaN if no control does."""
    kind = kind_of(model, index)
    inputs = input_names(model, index)
    gain = model.actuator_gainprm[index, 0]
    bias = model.actuator_biasprm[index]
    if integrates(model, index):
        return 0.0
    if kind is Kind.ORIENTATION and len(inputs) == 4:  # its length is a rotation vector, and its control a quaternion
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


def saturating_limits(model: mujoco.MjModel) -> np.ndarray:
    """Find for each actuator the upper force limit beyond which it gets no stronger, as something else limits it first.

    It may be infinite. A `held_out` claim on `actuator.force_limit` is proved on the limits as they act.
    """
    limits = np.full(model.nactuator, np.inf)
    for index in range(model.nactuator):
        low, high = model.actuator_forcerange[index]
        if not low <= 0 < high:
            continue
        pull, push = np.minimum(_reach_of_controls(model, index), _reach_of_transmission(model, index))
        # The lower limit keeps its ratio to the upper one, and must be out of reach too.
        limits[index] = max(push, pull * high / -low) if low else push
    return limits


def strongest_torques(model: mujoco.MjModel) -> np.ndarray:
    """Find for each joint the largest torque that the model lets actuators apply both ways. It may be infinite."""
    reach = np.zeros((model.njnt, 2))
    for index in range(model.nactuator):
        joint = driven_joint(model, index)
        gear = model.actuator_gear[model.actuator_outadr[index], 0]
        if joint is None or not gear:
            continue
        own = _reach_of_controls(model, index)
        if model.actuator_forcelimited[index]:
            own = np.minimum(own, _reach(model.actuator_forcerange[index]))
        reach[joint] += abs(gear) * (own if gear > 0 else own[::-1])

    reach[~reach.all(axis=1)] = np.inf  # without an actuator, or with one that only pulls, the joint's limit counts
    for limited in np.flatnonzero(model.jnt_actfrclimited):
        reach[limited] = np.minimum(reach[limited], _reach(model.jnt_actfrcrange[limited]))
    return reach.min(axis=1)


def _reach_of_controls(model: mujoco.MjModel, index: int) -> np.ndarray:
    """The largest negative and positive force that a motor's controls can ask for. A servo's error has no bound."""
    control = model.actuator_ctrladr[index]
    is_direct = model.actuator_dyntype[index] == mujoco.mjtDyn.mjDYN_NONE.value
    is_plain_motor = kind_of(model, index) is Kind.MOTOR and is_direct and not model.actuator_biasprm[index].any()
    is_clamped = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value
    if not (is_plain_motor and is_clamped and model.actuator_ctrllimited[control]):
        return np.full(2, np.inf)
    return _reach(model.actuator_ctrlrange[control] * model.actuator_gainprm[index, 0])


def _reach_of_transmission(model: mujoco.MjModel, index: int) -> np.ndarray:
    """The same for what its joint or tendon lets through. Another actuator there could cancel some of the force."""
    target = model.actuator_trnid[index, 0]
    is_on_target = (model.actuator_trnid[:, 0] == target) & (model.actuator_trntype == model.actuator_trntype[index])
    if is_on_target.sum() > 1:
        return np.full(2, np.inf)
    joint = driven_joint(model, index)
    gear = model.actuator_gear[model.actuator_outadr[index], 0]
    if joint is not None and gear and model.jnt_actfrclimited[joint] and model.jnt_type[joint] in (HINGE, SLIDE):
        return _reach(model.jnt_actfrcrange[joint] / gear)
    if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_TENDON.value and model.tendon_actfrclimited[target]:
        return _reach(model.tendon_actfrcrange[target])
    return np.full(2, np.inf)


def _reach(ends: np.ndarray) -> np.ndarray:
    """How far a range goes below zero, and above it."""
    return np.maximum([-ends.min(), ends.max()], 0)
