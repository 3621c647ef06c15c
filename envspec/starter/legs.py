"""Finds a robot's legs from its joints and its shapes. Names play no part, since each maker has their own.

A limb is a chain of hinges that has a twin. The legs are the limbs that can reach lowest, and a foot is the link at the
end of one. All is measured in the model's own pose, in which it must stand upright.
"""

import math
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.elements import HINGE, joint_limits, owners, subtrees
from envspec.starter.outlines import colliding_geoms, outline

_POSES = 300  # that are tried, to see how low a limb can reach
_PARALLEL = np.cos(np.radians(20))
_SOLE = 0.02  # as a share of a leg's length: what is this near to the lowest point is the sole


class Leg(NamedTuple):
    """One leg. The points of its foot are in the foot's own frame."""

    joints: list[int]  # from the hip down
    bending: list[int]  # the knee and the joints that are parallel to it, which make the leg shorter
    knee: int
    foot: int  # the body of the last joint
    points: np.ndarray  # the outline of the foot
    sole: np.ndarray  # the middle of the part that it stands on
    has_ankle: bool  # so the foot stands flat, and not on its tip
    length: float  # from the first bending joint to the ground, when straight


def find_legs(model: mujoco.MjModel, base: int) -> list[Leg]:
    """Find the legs that a free body carries, in the model's order, or refuse a robot that has none."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    limbs = _limbs(model, data, base)
    if not limbs:
        raise _no_legs("no two like chains of hinges end in a geom that collides, such as a URDF's <collision>")

    reaches = _lowest_reaches(model, limbs)
    drop = data.subtree_com[base, 2] - reaches.min()
    lowest_first = [limbs[i] for i in np.argsort(reaches) if reaches[i] < reaches.min() + 0.25 * drop]
    # Toes and the rods of a linkage end chains of their own, from the same hip.
    by_hip = {limb[0]: limb for limb in reversed(lowest_first)}
    legs = [_leg(model, data, by_hip[hip]) for hip in sorted(by_hip)]

    in_legs = subtrees(model)[model.jnt_bodyid[list(by_hip)]].any(axis=0)
    above = [geom for geom in colliding_geoms(model, base) if not in_legs[model.geom_bodyid[geom]]]
    belly = outline(model, data, above)[:, 2].min(initial=data.subtree_com[base, 2])
    if belly - reaches.min() < 0.25 * min(leg.length for leg in legs):
        raise _no_legs("no limb reaches well below its body")
    raised = [limb for limb in limbs if limb[0] not in by_hip and _are_alike(data, limb, legs[0].joints, 0.01)]
    if len(legs) % 2 or raised:
        feet = listing(owners(model, "body").label(leg.foot) for leg in legs)
        raise _no_legs(f"only the limbs that end in {feet} reach down, and others that are like them do not")
    return legs


def own_axes(model: mujoco.MjModel, legs: list[Leg]) -> np.ndarray:
    """The robot's forwards, left and up, as rows in its base's frame. A model from CAD may have them on any axes."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    to_base = data.xmat[model.body_rootid[legs[0].foot]].reshape(3, 3)
    vertical = np.abs(to_base[2]).argmax()
    up = np.sign(to_base[2, vertical]) * np.eye(3)[vertical]
    forwards, other = np.delete(np.eye(3), vertical, axis=0)

    # Knees turn about a line from side to side, unless the legs sprawl along a longer body.
    knees = data.xaxis[[leg.knee for leg in legs]] @ to_base
    spread = np.ptp(data.xanchor[[leg.joints[0] for leg in legs]] @ to_base, axis=0)
    if (np.abs(knees @ forwards) > _PARALLEL).all() and (len(legs) == 2 or spread @ other > spread @ forwards):
        forwards = other
    return np.array([forwards, np.cross(up, forwards), up])


def foot_points(data: mujoco.MjData, leg: Leg, points: np.ndarray) -> np.ndarray:
    """Put points of a foot's frame into the world's."""
    return data.xpos[leg.foot] + points @ data.xmat[leg.foot].reshape(3, 3).T


def travel(model: mujoco.MjModel, joints: list[int]) -> np.ndarray:
    """The lowest and the highest angles of some hinges, of shape (2, joints), within half a turn of their own."""
    low, high = joint_limits(model, joints)
    own = np.clip(model.qpos0[model.jnt_qposadr[joints]], low, high)
    return np.clip([own - np.pi, own + np.pi], low, high)


def _no_legs(reason: str) -> EnvspecError:
    return EnvspecError(
        f"--task walk finds no legs on this model: {reason}. Legs come in pairs, and point down from a body whose z is "
        "up; for any other robot, leave out --task to get a first spec to edit"
    )


def _limbs(model: mujoco.MjModel, data: mujoco.MjData, base: int) -> list[list[int]]:
    """The joints of each limb, without those that it shares with its twin, such as a waist's."""
    links = set(model.body_weldid[model.geom_bodyid[colliding_geoms(model, base)]].tolist())
    within = subtrees(model)
    ends = [link for link in sorted(links) if within[link, list(links)].sum() == 1]
    chains = [np.flatnonzero(within[model.jnt_bodyid, end]).tolist()[1:] for end in ends]  # the first is the free one

    limbs = []
    for chain in chains:
        twins = [other for other in chains if _are_alike(data, other, chain, 0.1)]
        own = max(([joint for joint in chain if joint not in twin] for twin in twins), key=len)
        if len(own) >= 2 and (model.jnt_type[own] == HINGE).all():
            limbs.append(own)
    return limbs


def _are_alike(data: mujoco.MjData, first: list[int], second: list[int], tolerance: float) -> bool:
    return len(first) == len(second) and math.isclose(_span(data, first), _span(data, second), rel_tol=tolerance)


def _span(data: mujoco.MjData, joints: list[int]) -> float:
    """The length of a chain, from its first joint to its last."""
    return float(np.linalg.norm(np.diff(data.xanchor[joints], axis=0), axis=1).sum())


def _lowest_reaches(model: mujoco.MjModel, limbs: list[list[int]]) -> np.ndarray:
    """How low the end of each limb gets, among poses within the limits."""
    data = mujoco.MjData(model)
    joints = sorted({joint for limb in limbs for joint in limb})
    ends = [_geoms_of_link(model, model.jnt_bodyid[limb[-1]]) for limb in limbs]
    low, high = travel(model, joints)
    poses = np.random.default_rng(0).uniform(low, high, (_POSES, len(joints)))
    poses[0] = np.clip(model.qpos0[model.jnt_qposadr[joints]], low, high)

    lowest = np.full(len(limbs), np.inf)
    for pose in poses:
        data.qpos[model.jnt_qposadr[joints]] = pose
        mujoco.mj_kinematics(model, data)
        lowest = np.minimum(lowest, [outline(model, data, geoms)[:, 2].min() for geoms in ends])
    return lowest


def _geoms_of_link(model: mujoco.MjModel, body: int) -> list[int]:
    """The colliding geoms of a body, and of those that are fixed to it."""
    geoms = colliding_geoms(model, model.body_rootid[body])
    return [geom for geom in geoms if model.body_weldid[model.geom_bodyid[geom]] == body]


def _leg(model: mujoco.MjModel, data: mujoco.MjData, joints: list[int]) -> Leg:
    foot = int(model.jnt_bodyid[joints[-1]])
    points = outline(model, data, _geoms_of_link(model, foot))
    distances = np.linalg.norm(points - data.xanchor[joints[-1]], axis=1)
    whole = _span(data, joints) + distances.max()

    # A calf is about half of a leg, and stands on its far end. A foot under an ankle is short, and stands flat.
    has_ankle = len(joints) >= 5 or distances.max() < 0.3 * whole
    if has_ankle:
        bottom = points[points[:, 2] < points[:, 2].min() + _SOLE * whole]
        sole = (bottom.min(axis=0) + bottom.max(axis=0)) / 2
    else:
        sole = points[distances > distances.max() - 4 * _SOLE * whole].mean(axis=0)

    # The knee is the joint that lies farthest from both ends.
    anchors = data.xanchor[joints]
    from_ends = np.minimum(np.linalg.norm(anchors - anchors[0], axis=1), np.linalg.norm(anchors - sole, axis=1))
    levers = np.linalg.norm(np.cross(data.xaxis[joints], sole - anchors), axis=1)  # a joint that twists has none
    knee = joints[np.minimum(from_ends, levers).argmax()]
    bending = [joint for joint in joints if abs(data.xaxis[joint] @ data.xaxis[knee]) > _PARALLEL]

    links = np.diff([*data.xanchor[bending], sole], axis=0)
    length = np.linalg.norm(np.cross(links, data.xaxis[knee]), axis=1).sum()  # what lies along the axis adds no height
    to_foot = data.xmat[foot].reshape(3, 3)
    own_points = (points - data.xpos[foot]) @ to_foot
    own_sole = (sole - data.xpos[foot]) @ to_foot
    return Leg(joints, bending, knee, foot, own_points, own_sole, bool(has_ankle), float(length))
