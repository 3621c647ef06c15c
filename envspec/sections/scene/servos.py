"""The edit of `servos`. A servo is MuJoCo's <position>, or with `speed` the <dcmotor> of `physics.torque_speed`."""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.mujoco.scene import Scene
from envspec.physics.actuators import strongest_torques
from envspec.physics.elements import ON_A_JOINT, Elements
from envspec.physics.selection import select
from envspec.physics.torque_speed import make_speed_servo
from envspec.resolving.calibration import number_for_each_slot, patterns_by_slot
from envspec.sections.scene.elements import elements_in, mimic_joints, require_new_name, reset
from envspec.sections.scene.keyframes import keeping_keyframes
from envspec.sections.scene.keys import Servo
from envspec.spec.diagnostics import Code, Mistake

_JOINT = mujoco.mjtJoint
_LIMITED = mujoco.mjtLimited
_ACTUATOR = mujoco.mjtObj.mjOBJ_ACTUATOR


class _Drive(NamedTuple):
    """The numbers of one joint's servo, from the entry of `servos` that is named `entry`."""

    entry: str
    kp: float
    kd: float
    effort: float
    speed: float | None
    armature: float | None


def add_servos(scene: Scene, servos: Mapping[str, Servo]) -> None:
    """Give each selected joint a servo. It stands where its actuator stood, or else last, in the joints' order."""
    spec = scene.spec
    joints, named = elements_in(spec, "joint")
    model = scene.compiled()
    named = named._replace(unglobbed=named.unglobbed.union(mimic_joints(model)))  # their leaders' servos drive them
    drives: dict[int, _Drive] = {}
    for entry, servo in sorted(servos.items()):
        try:
            for index, drive in _drives(model, named, entry, servo).items():
                if index in drives:
                    message = f"`{drives[index].entry}` gives {named.label(index)} a servo too"
                    raise Mistake(Code.CONFLICT, message, "`exclude` it from one of them", ("select",))
                drives[index] = drive
        except Mistake as mistake:
            raise mistake.at(entry, *mistake.path) from None

    earlier = {index: _actuators_of(spec, joints[index]) for index in drives}
    with keeping_keyframes(scene, tuple(actuator for own in earlier.values() for actuator in own)):
        for index, drive in sorted(drives.items()):
            actuator = _take_place(spec, joints[index].name, earlier[index], drive)
            _make_servo(actuator, joints[index], drive)


def _drives(model: mujoco.MjModel, named: Elements, entry: str, servo: Servo) -> dict[int, _Drive]:
    chosen = select(named, servo.select, servo.exclude)
    unfit = [named.label(index) for index in chosen if not _takes_a_servo(model, index)]
    if unfit:
        message = f"a servo drives a hinge or a slide that has a name, which {listing(unfit)} is not"
        raise Mistake(Code.UNSUPPORTED, message, "`exclude` it", ("select",))

    names = [(named.names[index],) for index in chosen]
    kp = number_for_each_slot(servo.kp, len(chosen), "kp", lambda: names, "selected joint")
    kd = number_for_each_slot(servo.kd, len(chosen), "kd", lambda: names, "selected joint")
    effort = _where_given(servo.effort, names, "effort")
    speed = _where_given(servo.speed, names, "speed")
    armature = _where_given(servo.armature, names, "armature")
    own_efforts = strongest_torques(model)

    drives = {}
    for slot, index in enumerate(chosen):
        limit = effort.get(slot, own_efforts[index])
        if slot in speed and np.isinf(limit):
            message = f"`speed` lowers the effort, and the model has no limit for that of {named.label(index)}"
            raise Mistake(Code.MISSING_KEY, message, "add `effort`", ("speed",), on_key=True)
        drives[index] = _Drive(entry, kp[slot], kd[slot], limit, speed.get(slot), armature.get(slot))
    return drives


def _takes_a_servo(model: mujoco.MjModel, index: int) -> bool:
    is_scalar = model.jnt_type[index] in (_JOINT.mjJNT_HINGE.value, _JOINT.mjJNT_SLIDE.value)
    return is_scalar and bool(model.joint(index).name)


def _where_given(given: float | dict[str, float] | None, names: list[tuple[str]], key: str) -> dict[int, float]:
    if isinstance(given, dict):
        return {slot: given[name] for slot, name in patterns_by_slot(given, names, key, "selected joint").items()}
    return {} if given is None else dict.fromkeys(range(len(names)), given)


def _actuators_of(spec: mujoco.MjSpec, joint: mujoco.MjsJoint) -> list[mujoco.MjsActuator]:
    return [each for each in spec.actuators if each.trntype.value in ON_A_JOINT and each.target == joint.name]


def _take_place(spec: mujoco.MjSpec, name: str, earlier: list[mujoco.MjsActuator], drive: _Drive) -> mujoco.MjsActuator:
    """Leave one actuator of a joint's `earlier` ones, or add one. It gets the joint's name, and their sensors."""
    old_names = {each.name for each in earlier}
    for sensor in spec.sensors:
        if sensor.objtype == _ACTUATOR and sensor.objname in old_names:
            sensor.objname = name
    for other in earlier[1:]:
        spec.delete(other)

    actuator = earlier[0] if earlier else spec.add_actuator()
    if actuator.name != name:
        try:
            require_new_name(spec, "actuator", name, "it drives something else: rename it, or `exclude` the joint")
        except Mistake as mistake:
            raise mistake.at(drive.entry, "select") from None
        actuator.name = name
    return actuator


def _make_servo(actuator: mujoco.MjsActuator, joint: mujoco.MjsJoint, drive: _Drive) -> None:
    empty = mujoco.MjSpec()
    servo = empty.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    if drive.speed is None:
        servo.set_to_position(drive.kp, drive.kd)
    else:
        make_speed_servo(servo, drive.kp, drive.kd, drive.effort, drive.speed)
    is_limited = np.isfinite(drive.effort)
    if is_limited:
        servo.forcerange = [-drive.effort, drive.effort]
        servo.forcelimited = _LIMITED.mjLIMITED_TRUE
    reset(actuator, servo)
    actuator.plugin.active = False

    # The joint's own limit would hide a greater effort, given or drawn. Gravity compensation has no other.
    joint.actfrcrange = [0, 0]
    joint.actfrclimited = _LIMITED.mjLIMITED_AUTO
    if is_limited and joint.actgravcomp:
        joint.actfrcrange = servo.forcerange
        joint.actfrclimited = _LIMITED.mjLIMITED_TRUE
    if drive.armature is not None:
        joint.armature = drive.armature
