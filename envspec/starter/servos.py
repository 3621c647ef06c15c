"""Chooses position servos for the joints that lack them, from the load that they carry and the model's limits."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.actuators import Kind, kind_of, strongest_torques
from envspec.physics.elements import HINGE, SLIDE, driven_joint, owners
from envspec.physics.selection import select
from envspec.sections.scene.elements import mimic_joints
from envspec.sections.scene.keys import Servo
from envspec.spec.diagnostics import Mistake
from envspec.starter.draft import Draft
from envspec.starter.spelling import by_globs, rounded, selectors_of

_LEAST_REACH = 0.3  # radians from its target, at which a servo may run out of torque
_ROTOR = 2.5e-4  # a geared motor's inertia as the joint feels it, for each unit of the stiffness that it can give
_DAMPING_RATIO = 0.4
_LONGEST_LAG = 0.06  # kd / kp, in seconds
_FASTEST_BRAKING = 300  # kd / inertia, for each second


def driven_joints(model: mujoco.MjModel) -> dict[int, int]:
    """The actuator of each joint that has one."""
    joints = [driven_joint(model, actuator) for actuator in range(model.nactuator)]
    return {joint: actuator for actuator, joint in enumerate(joints) if joint is not None}


def lacking_servos(model: mujoco.MjModel, joints: list[int]) -> list[int]:
    """Those of some joints that should have a servo, and have none whose control is their position.

    Where some have actuators, the others are meant to be passive. A mimic joint follows its leader.
    """
    driven = driven_joints(model)
    followers = mimic_joints(model)
    joints = [joint for joint in joints if model.jnt_type[joint] in (HINGE, SLIDE) and joint not in followers]
    if driven.keys().isdisjoint(joints):
        return joints
    return [joint for joint in joints if joint in driven and not _is_plain_servo(model, driven[joint])]


def with_given_servos(draft: Draft, model: mujoco.MjModel) -> set[int]:
    """The joints that the user's own servos select."""
    taken = set()
    given = draft.given_at("scene.servos")
    for keys in given.values() if isinstance(given, dict) else ():
        with suppress(Mistake, ValueError, TypeError):  # reading the whole scene reports these
            servo = Servo.model_validate({"kp": 0} | keys)
            taken.update(select(owners(model, "jnt"), servo.select, servo.exclude))
    return taken


def servo_keys(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    joints: list[int],
    stiffness: float,
    pace: float,
    speeds: Mapping[str, float],
) -> dict[str, Any]:
    """An entry of `scene.servos` for some joints.

    `stiffness` is what their load asks for, `pace` the radians a second of the motion that they must follow, and
    `speeds` the top speeds to give them, by name.
    """
    dofs = model.jnt_dofadr[joints]
    inertia = inertias(model, data)[dofs]
    efforts = strongest_torques(model)[joints]

    # All joints get one stiffness, but for those that are far too weak for it.
    kp = np.full(len(joints), max(stiffness, inertia.max() * pace**2))
    most = efforts / _LEAST_REACH
    kp = np.where(most < 0.7 * kp, most, kp)

    # The slowest joint decides the damping.
    lag = 2 * _DAMPING_RATIO * np.sqrt((inertia + _rotors(model, dofs, kp)) / kp).max()
    return servo_entry(model, joints, kp, lag, speeds)


def servo_entry(
    model: mujoco.MjModel, joints: list[int], kp: np.ndarray, lag: float, speeds: Mapping[str, float]
) -> dict[str, Any]:
    """An entry of `scene.servos` with a stiffness for each joint, and a damping of up to `lag` times that."""
    dofs = model.jnt_dofadr[joints]
    rotors = _rotors(model, dofs, kp)
    # More damping than its inertia can bear would make a servo chatter at its limit.
    kd = np.minimum(min(lag, _LONGEST_LAG) * kp, _FASTEST_BRAKING * (1 / model.dof_invweight0[dofs] + rotors))

    elements = owners(model, "jnt")
    names = [elements.names[joint] for joint in joints]
    if not all(names):
        unnamed = listing(elements.label(joint) for joint in joints if not elements.names[joint])
        raise EnvspecError(f"a servo takes the name of its joint, and the model has none for {unnamed}; name each")

    def by_joint(values: Any, digits: int = 2) -> float | dict[str, float]:
        by_name = {name: rounded(value, digits) for name, value in zip(names, values, strict=True)}
        return by_name[names[0]] if len(set(by_name.values())) == 1 else by_globs(by_name)

    keys = {"select": selectors_of(elements, joints), "kp": by_joint(kp), "kd": by_joint(kd)}
    if rotors.any():
        keys["armature"] = by_joint(rotors + model.dof_armature[dofs])
    if np.isfinite(strongest_torques(model)[joints]).all() and speeds.keys() >= set(names):
        keys["speed"] = by_joint([speeds[name] for name in names], 4)
    return keys


def holding_servos(
    model: mujoco.MjModel, data: mujoco.MjData, joints: list[int], stiffness: float
) -> dict[str, dict[str, Any]]:
    """Entries of `scene.servos` that hold some joints still: one for those of each strength, strongest first."""
    most = np.minimum(strongest_torques(model)[joints] / _LEAST_REACH, stiffness)
    tiers = np.floor(np.emath.logn(4, stiffness / most))
    servos = {}
    for number, tier in enumerate(np.unique(tiers), 1):
        alike = np.array(joints)[tiers == tier].tolist()
        name = "still" if number == 1 else f"still_{number}"
        servos[name] = servo_keys(model, data, alike, most[tiers == tier].min(), 0, {})
    return servos


def inertias(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """What each dof must move in the pose of `data`, while the others are held."""
    masses = np.zeros((model.nv, model.nv))
    mujoco.mj_fullM(model, data, masses)
    return masses.diagonal()


def _rotors(model: mujoco.MjModel, dofs: np.ndarray, kp: np.ndarray) -> np.ndarray:
    return np.where(model.dof_armature[dofs] > 0, 0, _ROTOR * kp)


def _is_plain_servo(model: mujoco.MjModel, actuator: int) -> bool:
    gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
    is_servo = kind_of(model, actuator) in (Kind.POSITION, Kind.DC_SERVO)
    return is_servo and model.actuator_ctrlnum[actuator] == 1 and gear == 1
