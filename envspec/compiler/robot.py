"""Reads from an env's MuJoCo model what the slots of the layout mean, for `layout.robot`."""

from collections.abc import Mapping
from dataclasses import replace

import mujoco
import numpy as np
from gymnasium import spaces

from envspec.kinds.base import OpenedEnv
from envspec.layout.robot import OWN_VALUES, Actuator, Joint, Numbers, Reading, Robot
from envspec.physics.actuators import Kind, input_names, kind_of
from envspec.physics.backends import BRAX_OWN
from envspec.physics.elements import driven_joint, owners, row_owners
from envspec.physics.simulator import Simulator
from envspec.physics.torque_speed import top_speed
from envspec.spec.diagnostics import Mistake
from envspec.stages.channels import Feed

_OBJECT = mujoco.mjtObj
_TRANSMISSION = mujoco.mjtTrn
_JOINT_TYPES = ("free", "ball", "slide", "hinge")
_DRIVEN = {
    _TRANSMISSION.mjTRN_JOINT.value: _OBJECT.mjOBJ_JOINT,
    _TRANSMISSION.mjTRN_JOINTINPARENT.value: _OBJECT.mjOBJ_JOINT,
    _TRANSMISSION.mjTRN_SO3.value: _OBJECT.mjOBJ_SITE,
    _TRANSMISSION.mjTRN_TENDON.value: _OBJECT.mjOBJ_TENDON,
    _TRANSMISSION.mjTRN_SITE.value: _OBJECT.mjOBJ_SITE,
    _TRANSMISSION.mjTRN_SLIDERCRANK.value: _OBJECT.mjOBJ_SITE,
    _TRANSMISSION.mjTRN_BODY.value: _OBJECT.mjOBJ_BODY,
}
_FROM_CODE = ("obs", "info", "function", "method")
_IN_A_SITES_FRAME = [
    getattr(mujoco.mjtSensor, f"mjSENS_{name}").value
    for name in ("ACCELEROMETER", "VELOCIMETER", "GYRO", "FORCE", "TORQUE", "MAGNETOMETER")
]


def describe_robot(opened: OpenedEnv, origins: Mapping[str, list[Feed]]) -> Robot | None:
    """Describe an env's model, if it has one. `origins` says where each observed source is read."""
    if not opened.simulator:
        return None
    model = opened.simulator.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    joints = _joints(model, data, _start_pose(opened))
    backend = opened.simulator.backend
    return Robot(
        joints=joints,
        actuators=_actuators(opened.simulator, joints),
        readings=_readings(opened, joints, origins),
        acts_on_controls=opened.is_bare_model or _has_the_controls_bounds(opened),
        brax_backend=backend if backend in BRAX_OWN else None,
        tendons=_tendons(model),
        sites=_sites(model, data),
    )


def with_measured_controls(robot: Robot, opened: OpenedEnv) -> Robot:
    """Step the env once, to see whether its action is its controls. Loading only judges that by the action's bounds."""
    limits = replace(robot, acts_on_controls=True).control_limits
    space = opened.action_space
    if opened.is_bare_model or limits is None or not _is_a_vector_of(space, len(robot.actuators)):
        return robot
    assert isinstance(space, spaces.Box)

    # Each slot gets a value of its own, within its range, so that a scale, an offset or another order shows.
    low = np.nan_to_num(np.maximum(limits[0], space.low), neginf=-1)
    high = np.nan_to_num(np.minimum(limits[1], space.high), posinf=1)
    action = (low + (high - low) * np.linspace(0.6, 0.9, len(low))).astype(space.dtype)
    try:
        controls = opened.controls_after(action)
    except Mistake:
        return robot
    if controls is None or not controls.any():  # the backend keeps no controls, or the env has cleared them
        return robot
    return replace(robot, acts_on_controls=bool(np.allclose(controls, action, rtol=1e-4, atol=1e-6)))


def _is_a_vector_of(space: spaces.Space[object], width: int) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f" and space.shape == (width,)


def _has_the_controls_bounds(opened: OpenedEnv) -> bool:
    model = opened.require_simulator("the controls").model
    space = opened.action_space
    if not (isinstance(space, spaces.Box) and _is_a_vector_of(space, model.nu)):
        return False
    return bool(np.allclose(np.stack([space.low, space.high], axis=1), model.actuator_ctrlrange))


def _start_pose(opened: OpenedEnv) -> np.ndarray | None:
    """An env's own code may start its episodes anywhere."""
    if not opened.is_bare_model:
        return None
    model = opened.require_simulator("a pose").model
    keyframe = opened.recipe.env.keyframe
    return model.qpos0 if keyframe is None else model.key(keyframe).qpos


def _joints(model: mujoco.MjModel, data: mujoco.MjData, pose: np.ndarray | None) -> tuple[Joint, ...]:
    joints = []
    for index in range(model.njnt):
        body = model.body(model.jnt_bodyid[index])
        by_body = f"#{index - body.jntadr[0]} of {body.name}" if body.name else f"#{index}"
        name = model.joint(index).name or by_body
        axis = _direction(model.jnt_axis[index])
        type_ = _JOINT_TYPES[model.jnt_type[index]]
        joint = Joint(name, type_, axis, _direction(data.xaxis[index]))
        if type_ in ("slide", "hinge"):
            cell = model.jnt_qposadr[index]
            ends = tuple(map(_rounded, model.jnt_range[index])) if model.jnt_limited[index] else ()
            start = None if pose is None else _rounded(pose[cell])
            joint = replace(joint, ref=_rounded(model.qpos0[cell]), range=ends, pose=start)
        joints.append(joint)
    return tuple(joints)


def _tendons(model: mujoco.MjModel) -> dict[str, Numbers]:
    """The coefficients of each fixed tendon that an actuator pulls."""
    tendons = {}
    for index in model.actuator_trnid[model.actuator_trntype == _TRANSMISSION.mjTRN_TENDON.value, 0].tolist():
        first = model.tendon_adr[index]
        if model.wrap_type[first] == mujoco.mjtWrap.mjWRAP_JOINT.value:
            name = _element(model, (), _OBJECT.mjOBJ_TENDON, index)
            tendons[name] = _trimmed(model.wrap_prm[first : first + model.tendon_num[index]])
    return tendons


def _sites(model: mujoco.MjModel, data: mujoco.MjData) -> dict[str, tuple[Numbers, ...]]:
    """The axes of each site in whose frame a sensor measures: in its body's frame, and then in the world's."""
    sites = {}
    for index in model.sensor_objid[np.isin(model.sensor_type, _IN_A_SITES_FRAME)].tolist():
        local = np.zeros(9)
        mujoco.mju_quat2Mat(local, model.site_quat[index])
        axes = [*local.reshape(3, 3).T, *data.site_xmat[index].reshape(3, 3).T]
        sites[_element(model, (), _OBJECT.mjOBJ_SITE, index)] = tuple(map(_direction, axes))
    return sites


def _actuators(simulator: Simulator, joints: tuple[Joint, ...]) -> tuple[Actuator, ...]:
    model = simulator.model
    elements = owners(model, "actuator_ctrlrange")
    actuators = []
    for index, controls in enumerate(elements.rows):
        kind = (Kind.POSITION if top_speed(model, index) else kind_of(model, index)).name.lower()
        target = _driven_by(model, joints, index)
        gear = _trimmed(model.actuator_gear[model.actuator_outadr[index]])
        gains = _gains(simulator, index)
        for control, own_name in zip(controls, input_names(model, index), strict=True):
            type_ = f"{kind}.{own_name}" if len(controls) > 1 else kind
            limits = _limits(model, index, control)
            actuators.append(Actuator(elements.label(index), type_, target, gear, gains, limits))
    return tuple(actuators)


def _driven_by(model: mujoco.MjModel, joints: tuple[Joint, ...], actuator: int) -> str:
    element, reference = model.actuator_trnid[actuator].tolist()
    transmission = int(model.actuator_trntype[actuator])
    object_type = _DRIVEN.get(transmission)
    if transmission == _TRANSMISSION.mjTRN_SO3.value and reference < 0:  # it turns a ball joint, not a site
        object_type = _OBJECT.mjOBJ_JOINT
    return _element(model, joints, object_type, element) if object_type else f"element #{element}"


def _element(model: mujoco.MjModel, joints: tuple[Joint, ...], object_type: mujoco.mjtObj, index: int) -> str:
    if object_type == _OBJECT.mjOBJ_JOINT:
        return f"joint {joints[index].name}"
    name = mujoco.mj_id2name(model, object_type, index) or f"#{index}"
    return f"{mujoco.mju_type2Str(object_type)} {name}"


def _gains(simulator: Simulator, index: int) -> dict[str, float | Numbers]:
    """The gains by the names of their targets, and under MuJoCo's own names what those leave out."""
    model = simulator.model
    kind = kind_of(model, index)
    gain = model.actuator_gainprm[index]
    bias = model.actuator_biasprm[index]
    gains: dict[str, float | Numbers] = {}
    for key, sign in (("kp", 1), ("kd", -1)):  # the link of kd holds its negative, as a bias does
        link = simulator.link(f"actuator.{key}")
        if kind is not Kind.MOTOR and index not in link.refusals:
            gains[key] = _rounded(sign * link.nominal[index])
    is_plain_servo = top_speed(model, index) or (kind is Kind.POSITION and gain[0] == -bias[1] and not bias[0])
    if not is_plain_servo:
        gains["gainprm"] = _trimmed(gain)
        gains["biasprm"] = _trimmed(bias)
    if model.actuator_dyntype[index] != mujoco.mjtDyn.mjDYN_NONE.value:
        gains["dynprm"] = _trimmed(model.actuator_dynprm[index])
    for key in ("delay", "damping", "armature"):
        gains[key] = _trimmed(getattr(model, f"actuator_{key}")[index])
    return {key: value for key, value in gains.items() if value != ()}


def _limits(model: mujoco.MjModel, index: int, control: int) -> dict[str, Numbers]:
    ranges = {}
    clamps_controls = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value
    if clamps_controls and model.actuator_ctrllimited[control]:
        ranges["ctrlrange"] = model.actuator_ctrlrange[control]
    if model.actuator_forcelimited[index]:
        ranges["forcerange"] = model.actuator_forcerange[index]
    if model.actuator_actlimited[index]:
        ranges["actrange"] = model.actuator_actrange[index]
    speed = top_speed(model, index)
    if speed:
        ranges["speed"] = np.array([-speed, speed])
    joint = driven_joint(model, index)
    if joint is not None and model.jnt_actfrclimited[joint]:
        ranges["actuatorfrcrange"] = model.jnt_actfrcrange[joint]
    return {key: tuple(map(_rounded, ends)) for key, ends in ranges.items()}


def _readings(
    opened: OpenedEnv, joints: tuple[Joint, ...], origins: Mapping[str, list[Feed]]
) -> dict[str, tuple[Reading, ...]]:
    model = opened.require_simulator("the sources").model
    positions = [Reading("position", f"joint {joints[index].name}") for index in row_owners(model, "qpos")]
    velocities = [Reading("velocity", f"joint {joints[index].name}") for index in row_owners(model, "dof")]
    by_origin = {
        "qpos": positions,
        "qvel": velocities,
        "qfrc_actuator": [velocity._replace(quantity="torque") for velocity in velocities],
        "sensordata": [_sensor(model, joints, index) for index in row_owners(model, "sensor_data")],
    }
    if opened.is_bare_model:
        by_origin["obs"] = positions + velocities

    readings = {}
    for source, feeds in sorted(origins.items()):
        if feeds and feeds[0].channel in by_origin:
            every = by_origin[feeds[0].channel]
            readings[source] = tuple(every[column] for column in np.arange(len(every))[feeds[0].columns])
        elif any(feed.channel in _FROM_CODE for feed in feeds):
            readings[OWN_VALUES] = tuple(dict.fromkeys(positions))
    return readings


def _sensor(model: mujoco.MjModel, joints: tuple[Joint, ...], index: int) -> Reading:
    quantity = mujoco.mjtSensor(model.sensor_type[index]).name.removeprefix("mjSENS_").lower()
    if model.sensor_refid[index] >= 0:
        reference = _element(model, joints, _OBJECT(model.sensor_reftype[index]), model.sensor_refid[index])
        quantity += f" relative to {reference}"
    if model.sensor_objid[index] < 0:
        return Reading(quantity, "the model")
    return Reading(quantity, _element(model, joints, _OBJECT(model.sensor_objtype[index]), model.sensor_objid[index]))


def _rounded(number: float) -> float:
    """Another machine may compile the last digits differently, and a generated package must come out the same."""
    return float(f"{min(max(number, -1e30), 1e30):.7g}") + 0.0


def _trimmed(numbers: np.ndarray) -> Numbers:
    values = np.ravel(numbers).tolist()
    while values and values[-1] == 0:
        values.pop()
    return tuple(map(_rounded, values))


def _direction(axis: np.ndarray) -> Numbers:
    return tuple((np.round(axis, 3) + 0.0).tolist())
