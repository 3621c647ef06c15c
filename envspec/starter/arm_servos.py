"""Chooses servos that hold an arm against gravity, and that let its gripper squeeze."""

from collections.abc import Collection

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.actuators import holding_length, strongest_torques, tracks_a_position
from envspec.physics.elements import HINGE, owners
from envspec.starter.arm import Arm
from envspec.starter.draft import Draft
from envspec.starter.gripper import Gripper, tendon_drives
from envspec.starter.servos import driven_joints, inertias, lacking_servos, servo_entry, with_given_servos
from envspec.starter.spelling import rounded

_SAG = 0.01  # radians, by which a hinge gives way under its load
_SLIDE_SAG = 0.002  # metres
_PACE = 30  # the natural frequency of a servo with its load, in radians a second
_CLOSING_TIME = 0.5  # seconds
_LAG = 2 / _PACE  # kd / kp, for critical damping


def add_arm_servos(
    draft: Draft, model: mujoco.MjModel, data: mujoco.MjData, arm: Arm, but: Collection[int] = ()
) -> None:
    """Give servos to those of a robot's joints that lack them, `but` for some."""
    in_robot = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == model.body_rootid[arm.hand]).tolist()
    others = [joint for joint in in_robot if joint not in arm.joints and joint not in but]
    if tendon_drives(model).keys() & others:  # then those without an actuator are meant to be passive
        others = [joint for joint in others if joint in driven_joints(model)]
    for name, joints in {"arm": arm.joints, "still": others}.items():
        lacking = _lacking(draft, model, joints)
        if lacking:
            kp = _stiffness(model, data, lacking)
            draft.scene.setdefault("servos", {})[name] = servo_entry(model, lacking, kp, _LAG, {})


def add_gripper_servos(
    draft: Draft, model: mujoco.MjModel, data: mujoco.MjData, gripper: Gripper, force: float
) -> None:
    """Give a gripper servos, if it lacks them, that squeeze with about so many newtons."""
    joints = _lacking(draft, model, [joint for joint in gripper.drives if joint not in tendon_drives(model)])
    if not joints:
        return
    travel = gripper.travel[np.isin(gripper.drives, joints)]
    lever = np.ptp(gripper.gaps) / gripper.travel.sum()
    drag = model.dof_damping[model.jnt_dofadr[joints]] * travel / _CLOSING_TIME
    effort = force * lever + (_loads(model, data, joints) + drag).max()

    # It squeezes with all its effort from a fifth of its travel on.
    entry = servo_entry(model, joints, 5 * effort / travel, _LAG, {})
    if effort < strongest_torques(model)[joints].min():
        entry["effort"] = rounded(effort)
    draft.scene.setdefault("servos", {})["gripper"] = entry


def gripper_steps(model: mujoco.MjModel, arm: Arm, gripper: Gripper) -> dict[int, float]:
    """For each of a gripper's actuators, the change of its control that shuts it by a fifth of the way."""
    driven = tendon_drives(model) | driven_joints(model)
    for joint in gripper.drives:
        if joint not in driven or not tracks_a_position(model, driven[joint]):
            raise EnvspecError(
                f"no position servo drives the gripper's joint {owners(model, 'jnt').label(joint)}; "
                "let `scene.servos` select it, or if a tendon pulls it, make that tendon's actuator a <position>"
            )

    data = mujoco.MjData(model)
    actuators = [driven[joint] for joint in gripper.drives]
    controls = np.zeros((2, len(actuators)))
    for row, pose in zip(controls, gripper.poses[[0, -1]], strict=True):
        data.qpos[model.jnt_qposadr[arm.fingers]] = pose
        mujoco.mj_fwdPosition(model, data)
        row[:] = [holding_length(model, each, data.actuator_length[model.actuator_outadr[each]]) for each in actuators]
    return dict(zip(actuators, np.ptp(controls, axis=0) / 5, strict=True))


def require_strength(model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> None:
    """Refuse an arm that has a joint without a servo, or one too weak for its pose."""
    label = owners(model, "jnt").label
    loose = [label(joint) for joint in arm.joints if joint not in driven_joints(model)]
    if loose:
        raise EnvspecError(f"no servo drives {listing(loose)}; let `scene.servos` select each of the arm's joints")

    mujoco.mj_fwdVelocity(model, data)
    loads = np.abs(data.qfrc_bias - data.qfrc_passive)[model.jnt_dofadr]
    efforts = strongest_torques(model)
    for joint in arm.joints:
        if loads[joint] > efforts[joint]:
            raise EnvspecError(
                f"the arm cannot hold its pose: {label(joint)} bears {loads[joint]:.3g}, and its effort is "
                f"{efforts[joint]:.3g}; mend the model's masses or limits, or --set scene.servos.arm.effort=NUMBER"
            )


def _lacking(draft: Draft, model: mujoco.MjModel, joints: list[int]) -> list[int]:
    if draft.is_given("scene.servos"):
        return []
    return sorted(set(lacking_servos(model, joints)) - with_given_servos(draft, model))


def _stiffness(model: mujoco.MjModel, data: mujoco.MjData, joints: list[int]) -> np.ndarray:
    dofs = model.jnt_dofadr[joints]
    sag = np.where(model.jnt_type[joints] == HINGE, _SAG, _SLIDE_SAG)
    for_load = _loads(model, data, joints) / sag
    return np.max([for_load, inertias(model, data)[dofs] * _PACE**2, model.dof_damping[dofs] / _LAG], axis=0)


def _loads(model: mujoco.MjModel, data: mujoco.MjData, joints: list[int]) -> np.ndarray:
    """What each joint must overcome: its friction, and the weight of all that it carries, were that held out level."""
    bodies = model.jnt_bodyid[joints]
    levers = np.linalg.norm(data.subtree_com[bodies] - data.xanchor[joints], axis=1)
    weights = model.body_subtreemass[bodies] * np.linalg.norm(model.opt.gravity)
    friction = model.dof_frictionloss[model.jnt_dofadr[joints]]
    return friction + weights * np.where(model.jnt_type[joints] == HINGE, levers, 1)
