"""Compares the robots of two layouts that have the same fingerprint.

A slot that stands for something else breaks a policy: another joint, another type of actuator, another gear. Other
gains and limits are only named, since a policy is often tried, or trained further, with those on purpose.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envspec.layout.layout import Layout
from envspec.layout.robot import OWN_VALUES, Actuator, Numbers, Robot

_SAME_DIRECTION = 0.5  # the cosine of the angle beyond which an axis is another one
_SAME_ZERO = {"hinge": 0.1, "slide": 0.015}  # a smaller shift of `ref` is a calibration


class RobotChanges(NamedTuple):
    """How a robot has changed, with a line for each change."""

    moved: list[str]  # the slots that belong to another element
    redefined: list[str]  # the slots whose element does or measures something else
    retuned: list[str]  # the changes that leave each slot's meaning as it is


def robot_changes(old: Layout, new: Layout) -> RobotChanges:
    """Compare the robots of two layouts. Nothing is found unless both have one, which earlier files do not."""
    changes = RobotChanges([], [], [])
    if old.robot and new.robot:
        _compare_actuators(old, new, changes)
        _compare_readings(old.robot, new.robot, changes)
    return RobotChanges(*(list(dict.fromkeys(lines)) for lines in changes))


def _compare_actuators(old: Layout, new: Layout, changes: RobotChanges) -> None:
    assert old.robot and new.robot
    if not len(old.robot.actuators) == len(new.robot.actuators) == len(old.actions.env_slots):
        # The env's own controller stands between the policy and the actuators, and may make up for any change.
        changes = RobotChanges(changes.retuned, changes.retuned, changes.retuned)
    is_same_backend = old.robot.brax_backend == new.robot.brax_backend
    for before, after in zip(_in_policy_order(old), _in_policy_order(new), strict=False):
        subject = f"actuator {after.name}"
        if _is_another(before.target, after.target, old.robot, new.robot):
            changes.moved.append(f"{subject} drives {after.target}, in the place of {before.target}")
            continue
        changes.redefined.extend(_joint_changes(before.target, after.target, old.robot, new.robot))
        changes.redefined.extend(_tendon_changes(after.target, old.robot, new.robot))
        was_named_by_its_motor = before.type == "dc_servo" and "speed" in after.limits  # by releases up to 0.2
        if before.type != after.type and not was_named_by_its_motor:
            changes.redefined.append(f"{subject}: type was {before.type} and is {after.type}")
            continue
        gear = _differences(subject, {"gear": before.gear}, {"gear": after.gear})
        if is_same_backend:
            changes.redefined.extend(gear)
        else:
            changes.retuned.extend(gear)
        changes.retuned.extend(_differences(subject, before.gains | before.limits, after.gains | after.limits))


def _in_policy_order(layout: Layout) -> list[Actuator]:
    assert layout.robot
    actuators = list(layout.robot.actuators)
    to_env = layout.actions.to_env
    if not to_env or len(to_env) != len(actuators):
        return actuators
    return [actuators[index] for index in np.argsort(to_env)]


def _compare_readings(old: Robot, new: Robot, changes: RobotChanges) -> None:
    for source in sorted(old.readings.keys() & new.readings.keys()):
        was = old.readings[source]
        now = new.readings[source]
        if source == OWN_VALUES:  # an env that comes with other objects finds them by their names
            common = set(was) & set(now)
            was = tuple(reading for reading in was if reading in common)
            now = tuple(reading for reading in now if reading in common)
        for before, after in zip(was, now, strict=False):
            line = f"{source:.60}: {' of '.join(after)} is in the place of {' of '.join(before)}"
            if _is_another(before.target, after.target, old, new):
                changes.moved.append(line)
            elif before.quantity != after.quantity:
                changes.redefined.append(line)
            else:
                changes.redefined.extend(_joint_changes(before.target, after.target, old, new))
                changes.redefined.extend(_site_changes(after.target, old, new))


def _is_another(before: str, after: str, old: Robot, new: Robot) -> bool:
    """Whether two targets are different elements. A joint that only has a new name is the same one."""
    if before == after:
        return False
    old_joints = {f"joint {joint.name}" for joint in old.joints}
    new_joints = {f"joint {joint.name}" for joint in new.joints}
    is_renamed = before in old_joints - new_joints and after in new_joints - old_joints
    return not is_renamed


def _joint_changes(before: str, after: str, old: Robot, new: Robot) -> Iterator[str]:
    """What has become of a target, if it is a joint."""
    was = next((joint for joint in old.joints if f"joint {joint.name}" == before), None)
    now = next((joint for joint in new.joints if f"joint {joint.name}" == after), None)
    if not (was and now):
        return
    if was.type != now.type:
        yield f"{after}: type was {was.type} and is {now.type}"
    # A body in another frame changes the first of these, and a robot that is placed otherwise the second.
    elif _has_turned(was.axis, now.axis) and _has_turned(was.world_axis, now.world_axis):
        yield f"{after}: axis was {_shown(was.axis)} and is {_shown(now.axis)}"
    elif abs(was.ref - now.ref) > _SAME_ZERO.get(now.type, 0):
        yield f"{after}: ref was {was.ref:g} and is {now.ref:g}"


def _tendon_changes(target: str, old: Robot, new: Robot) -> list[str]:
    if target not in old.tendons or target not in new.tendons:
        return []
    return _differences(target, {"coef": old.tendons[target]}, {"coef": new.tendons[target]})


def _site_changes(target: str, old: Robot, new: Robot) -> Iterator[str]:
    if target not in old.sites or target not in new.sites:
        return
    turned = list(map(_has_turned, old.sites[target], new.sites[target]))
    if any(turned[:3]) and any(turned[3:]):
        yield f"{target}: its frame has turned, so its sensors read along other axes"


def _has_turned(before: Numbers, after: Numbers) -> bool:
    return bool(np.multiply(before, after).sum() < _SAME_DIRECTION)


def _differences(subject: str, before: dict[str, float | Numbers], after: dict[str, float | Numbers]) -> list[str]:
    lines = []
    for key in before | after:
        was = before.get(key, ())
        now = after.get(key, ())
        if np.size(was) != np.size(now) or not np.allclose(was, now, rtol=1e-4, atol=1e-9):
            lines.append(f"{subject}: {key} was {_shown(was)} and is {_shown(now)}")
    return lines


def _shown(numbers: float | Numbers) -> str:
    return " ".join(f"{number:g}" for number in np.ravel(numbers)) or "not set"
