"""Finds an arm by its shape alone: the chain of joints from the base to the hand, and what the hand carries."""

from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.elements import FREE, HINGE, SLIDE, owners, subtrees
from envspec.physics.geom_flags import can_collide
from envspec.sections.scene.elements import mimic_joints
from envspec.starter.outlines import outline
from envspec.starter.servos import driven_joints
from envspec.starter.world import root_of_robot

NAME_THE_TIP = "--set 'scene.sites.tip={body: NAME, position: [X, Y, Z]}' says where an arm ends"
_LEAST_JOINTS = 2


class Arm(NamedTuple):
    """A chain of joints. The last moves the body `hand`, and the joints in `fingers` are beyond that."""

    joints: list[int]
    hand: int
    fingers: list[int]


class Tip(NamedTuple):
    """The point of a hand that goes to a goal, and the direction in which the hand points, both in its frame."""

    position: np.ndarray
    pointing: np.ndarray


def find_hand(model: mujoco.MjModel, data: mujoco.MjData) -> int:
    """Follow the robot from its base to its last link, or to the one on which it forks into short fingers."""
    within = subtrees(model)
    joint_counts = within @ model.body_jntnum
    body = root_of_robot(model)
    while branches := branches_of(model, body):
        counts = joint_counts[branches]
        if len(branches) > 1 and _are_fingers(model, data, body, branches):
            break
        if (counts == counts.max()).sum() > 1:
            limbs = listing(map(owners(model, "body").label, branches))
            raise EnvspecError(f"the robot forks into {limbs}, so it is not one arm; {NAME_THE_TIP}")
        body = branches[counts.argmax()]
    return body


def arm_to(model: mujoco.MjModel, body: int) -> Arm:
    """The arm that carries a body. One whose joints cannot each be sent to a position is refused."""
    hand = int(model.body_weldid[body])
    joints = _joints_to(model, hand)
    label = owners(model, "jnt").label
    if (model.jnt_type[joints] == FREE).any():
        raise EnvspecError(
            "the robot's base is free, and this task needs an arm on a fixed one; "
            "remove its free joint, or for a robot with legs use --task walk"
        )
    if len(joints) < _LEAST_JOINTS:
        name = owners(model, "body").label(body)
        raise EnvspecError(f"fewer than {_LEAST_JOINTS} joints lead to {name}, so that is no arm; {NAME_THE_TIP}")

    driven = driven_joints(model).keys() & joints
    is_unfit = ~np.isin(model.jnt_type, (HINGE, SLIDE))
    is_unfit[mimic_joints(model)] = True
    unfit = [label(joint) for joint in joints if is_unfit[joint] or (driven and joint not in driven)]
    if unfit:
        raise EnvspecError(
            f"each joint of an arm must be a hinge or a slide with a drive of its own, unlike {listing(unfit)}; "
            "leave out --task to get a first spec to edit"
        )
    carried = np.flatnonzero(subtrees(model)[hand, model.jnt_bodyid]).tolist()
    return Arm(joints, hand, [joint for joint in carried if joint not in joints])


def branches_of(model: mujoco.MjModel, body: int) -> list[int]:
    """The bodies with joints that hang on a body, or on one that is fixed to it."""
    is_attached = model.body_weldid[model.body_parentid] == model.body_weldid[body]
    is_carried = subtrees(model)[body] > 0
    found = np.flatnonzero(is_attached & is_carried & (model.body_jntnum > 0)).tolist()
    return [each for each in found if each != body]


def geoms_on(model: mujoco.MjModel, bodies: np.ndarray) -> list[int]:
    """The geoms of the bodies that are flagged. Those that cannot collide count only if there are no others."""
    is_own = bodies[model.geom_bodyid] > 0
    return np.flatnonzero(is_own & can_collide(model)).tolist() or np.flatnonzero(is_own).tolist()


def far_end(model: mujoco.MjModel, data: mujoco.MjData, arm: Arm) -> Tip:
    """The middle of the far end of all that a hand carries."""
    points = _extent(model, data, arm.hand) - data.xanchor[arm.joints[-1]]
    pointing = pointing_of(data, arm, middle_of(points), np.linalg.norm(points, axis=1).max())
    depths = points @ pointing
    end = middle_of(points[depths >= depths.max() - 0.05 * np.ptp(depths)])
    return tip_at(data, arm, end + data.xanchor[arm.joints[-1]], pointing)


def pointing_of(data: mujoco.MjData, arm: Arm, offset: np.ndarray, size: float) -> np.ndarray:
    """The direction of a hand of some size, whose middle is at `offset` from the last joint, in the world's frame."""
    axis = data.xaxis[arm.joints[-1]]
    if np.linalg.norm(np.cross(axis, offset)) > 0.35 * size:
        return offset / np.linalg.norm(offset)

    # The last joint rolls the hand, whose shapes may lie behind that joint, as a flange's do.
    link = data.model.jnt_bodyid[arm.joints[-2]]
    outwards = data.xanchor[arm.joints[-1]] + offset - data.xipos[link]
    return np.copysign(1, axis @ outwards) * axis


def tip_at(data: mujoco.MjData, arm: Arm, position: np.ndarray, pointing: np.ndarray) -> Tip:
    """Take a point and a direction from the world's frame to the hand's."""
    turn = data.xmat[arm.hand].reshape(3, 3)
    return Tip((position - data.xpos[arm.hand]) @ turn, pointing @ turn)


def _joints_to(model: mujoco.MjModel, body: int) -> list[int]:
    return np.flatnonzero(subtrees(model)[model.jnt_bodyid, body]).tolist()


def _are_fingers(model: mujoco.MjModel, data: mujoco.MjData, body: int, branches: list[int]) -> bool:
    """Fingers are short beside the arm that carries them."""
    joints = _joints_to(model, body)
    if len(joints) < _LEAST_JOINTS:
        return False
    path = np.array([*data.xanchor[joints], data.xpos[branches].mean(axis=0)])
    length = np.linalg.norm(np.diff(path, axis=0), axis=1).sum()
    sizes = [np.ptp(_extent(model, data, branch), axis=0).max() for branch in branches]
    return max(sizes) < max(0.5 * length, 0.15)


def _extent(model: mujoco.MjModel, data: mujoco.MjData, body: int) -> np.ndarray:
    """Points that span a body and all that it carries."""
    is_carried = subtrees(model)[body] > 0
    geoms = geoms_on(model, is_carried)
    return outline(model, data, geoms) if geoms else data.xpos[is_carried]


def middle_of(points: np.ndarray) -> np.ndarray:
    """The centre of the box around some points."""
    return (points.min(axis=0) + points.max(axis=0)) / 2
