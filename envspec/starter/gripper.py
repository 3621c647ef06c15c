"""Finds a gripper, and measures it by moving it from one end of its travel to the other.

Only the driven joints are moved. The others follow in a simulation, whether a mimic, a tendon or a linkage ties them.
"""

import copy
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.elements import owners, subtrees
from envspec.sections.scene.elements import couplings
from envspec.starter.arm import Arm, Tip, arm_to, branches_of, geoms_on, pointing_of, tip_at
from envspec.starter.outlines import outline
from envspec.starter.servos import driven_joints

_MOST_DRIVES = 3
_STOPS = 25  # along the travel
_SETTLING = 0.1  # seconds at each
_NARROWEST = 0.01  # metres between the open jaws
_OFF = mujoco.mjtDisableBit


class Gripper(NamedTuple):
    """Two jaws at stops along their travel, from open to shut. Positions and directions are in the hand's frame."""

    drives: list[int]  # joints
    jaws: list[list[int]]  # the bodies of each
    poses: np.ndarray  # of the arm's `fingers`, at each stop
    travel: np.ndarray  # of each drive
    gaps: np.ndarray  # between the jaws' ends, at each stop
    ends: np.ndarray  # the point between those ends, at each stop
    pointing: np.ndarray
    across: np.ndarray  # from one jaw to the other

    def holding(self, width: float) -> Tip:
        """Where the centre of a cube of some width is, with room on both sides for the jaws to close on it."""
        stop = np.abs(self.gaps - 1.6 * width).argmin()
        return Tip(self.ends[stop] - 0.25 * width * self.pointing, self.pointing)


class NoGripperError(EnvspecError):
    """Says why a hand cannot grasp."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"found no gripper, as {reason}; add one to the model, or use --task reach")


def without_jaw(model: mujoco.MjModel, arm: Arm) -> Arm:
    """A gripper with one moving jaw makes no fork, so its joint looks like the arm's last. Take it for a finger."""
    if arm.fingers:
        return arm
    try:
        shorter = arm_to(model, model.body_parentid[arm.hand])
        measure_gripper(model, shorter)
    except EnvspecError:
        return arm
    return shorter


def tendon_drives(model: mujoco.MjModel) -> dict[int, int]:
    """The actuator of each joint that one pulls through a fixed tendon."""
    found = {}
    for actuator in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_TENDON.value).tolist():
        tendon = model.actuator_trnid[actuator, 0]
        for wrap in model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon]):
            if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT.value:
                found[int(model.wrap_objid[wrap])] = actuator
    return found


def measure_gripper(model: mujoco.MjModel, arm: Arm) -> Gripper:
    """Measure what a hand carries, or raise `NoGripperError`."""
    drives = _drives(model, arm)
    ranges = model.jnt_range[drives]

    # Several drives may close in different directions. The right ones move the jaws' ends the most.
    found = []
    for flips in product((False, True), repeat=len(drives) - 1):
        start, end = np.where(np.c_[[False, *flips]], ranges[:, ::-1], ranges).T
        poses = _travel(model, arm, drives, start, end)
        jaws = _jaws(model, arm, poses)
        spread = np.linalg.norm(jaws[1].end - jaws[0].end, axis=1)
        found.append((spread, poses, jaws))
    spread, poses, jaws = max(found, key=lambda each: np.ptp(each[0]))

    stops = np.linspace(spread.argmax(), spread.argmin(), abs(spread.argmax() - spread.argmin()) + 1).astype(int)
    return _measured(model, arm, drives, poses[stops], [jaw._replace(points=jaw.points[stops]) for jaw in jaws])


class _Jaw(NamedTuple):
    bodies: list[int]
    points: np.ndarray  # its outline at each stop, from the arm's last joint

    @property
    def length(self) -> float:
        return np.linalg.norm(self.points, axis=2).max()

    @property
    def end(self) -> np.ndarray:
        """The middle of the points that get farthest, at each stop."""
        reach = np.linalg.norm(self.points, axis=2)
        stretched = reach[reach.max(axis=1).argmax()]
        return self.points[:, stretched > 0.95 * self.length].mean(axis=1)


def _drives(model: mujoco.MjModel, arm: Arm) -> list[int]:
    """The fingers' joints that have actuators, or else those that should get servos."""
    actuated = driven_joints(model).keys() | tendon_drives(model).keys()
    joints = [joint for joint in arm.fingers if joint in actuated] or arm.fingers
    followers = [model.eq_obj1id[each] for each in couplings(model) if model.eq_obj2id[each] in joints]
    drives = [joint for joint in joints if joint not in followers and model.jnt_limited[joint]]
    if not drives:
        hand = owners(model, "body").label(arm.hand)
        raise NoGripperError(f"the arm ends at {hand}, which has no jaw or finger on a joint with a range")
    if len(drives) > _MOST_DRIVES:
        names = listing(map(owners(model, "jnt").label, drives))
        raise NoGripperError(f"{names} move by themselves, and a gripper has at most {_MOST_DRIVES} such joints")
    return drives


def _travel(model: mujoco.MjModel, arm: Arm, drives: list[int], start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Move the drives from `start` to `end`, and return qpos at each stop."""
    model = copy.copy(model)
    model.opt.disableflags |= _OFF.mjDSBL_CONTACT | _OFF.mjDSBL_GRAVITY | _OFF.mjDSBL_ACTUATION
    is_loose = np.isin(model.dof_jntid, arm.fingers) & ~np.isin(model.dof_jntid, drives)
    model.dof_armature[~is_loose] = 1e6  # so that they stay where they are put
    model.jnt_limited[model.dof_jntid[~is_loose]] = False
    data = mujoco.MjData(model)

    cells = model.jnt_qposadr[drives]
    poses = []
    for position in [*np.linspace(data.qpos[cells], start, _STOPS), *np.linspace(start, end, _STOPS)]:
        data.qpos[cells] = position
        data.qvel = 0
        mujoco.mj_step(model, data, round(_SETTLING / model.opt.timestep))
        poses.append(data.qpos.copy())
    return np.array(poses[_STOPS:])


def _jaws(model: mujoco.MjModel, arm: Arm, poses: np.ndarray) -> list[_Jaw]:
    """The longest finger and the one that opposes it. If only one moves, the hand itself is the other."""
    parts = [subtrees(model)[branch] for branch in branches_of(model, arm.hand)]
    parts = [bodies for bodies in parts if geoms_on(model, bodies)]
    if len(parts) == 1:
        parts.append(model.body_weldid == arm.hand)
    geoms = [geoms_on(model, bodies) for bodies in parts]
    if not geoms or not all(geoms):
        raise NoGripperError("its jaws have no geoms")

    data = mujoco.MjData(model)
    clouds: list[list[np.ndarray]] = [[] for _ in parts]
    for pose in poses:
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        for cloud, own in zip(clouds, geoms, strict=True):
            cloud.append(outline(model, data, own) - data.xanchor[arm.joints[-1]])
    jaws = [
        _Jaw(np.unique(model.geom_bodyid[own]).tolist(), np.array(cloud))
        for own, cloud in zip(geoms, clouds, strict=True)
    ]

    longest, *others = sorted(jaws, key=lambda jaw: -jaw.length)
    others = [jaw for jaw in others if jaw.length > 0.8 * longest.length]
    if not others:
        raise NoGripperError(f"nothing opposes {owners(model, 'body').label(longest.bodies[0])}")
    opposite = max(others, key=lambda jaw: np.linalg.norm(jaw.end - longest.end, axis=1).max())
    return sorted([longest, opposite], key=lambda jaw: jaw.bodies)


def _measured(model: mujoco.MjModel, arm: Arm, drives: list[int], poses: np.ndarray, jaws: list[_Jaw]) -> Gripper:
    """Describe jaws whose stops lead from open to shut."""
    data = mujoco.MjData(model)
    data.qpos = poses[-1]
    mujoco.mj_kinematics(model, data)
    length = max(jaw.length for jaw in jaws)
    pointing = pointing_of(data, arm, (jaws[0].end[-1] + jaws[1].end[-1]) / 2, length)

    # A jaw's pad is the part of it that is in front when it is shut.
    depths = [jaw.points[-1] @ pointing for jaw in jaws]
    pads = [jaw.points[:, depth > depth.max() - 0.05 * length] for jaw, depth in zip(jaws, depths, strict=True)]
    first, second = (pad.mean(axis=1) for pad in pads)
    opening = (second - first)[max(-4, -len(poses))] - (second - first)[-1]
    opening -= (opening @ pointing) * pointing
    across = opening / max(np.linalg.norm(opening), 1e-9)
    faces = np.array([(pads[0] @ across).max(axis=1), (pads[1] @ across).min(axis=1)])
    gaps = faces[1] - faces[0]

    # A jaw on a hinge draws back as it opens, and is of no use once it has turned far.
    fronts = np.array([(pad @ pointing).max(axis=1) for pad in pads])
    is_useful = (fronts[:, -1:] - fronts).max(axis=0) < 0.2 * np.maximum(gaps, _NARROWEST)
    widest = np.where(is_useful, gaps, 0).argmax()
    is_slender = all(
        np.ptp(depth) > 0.5 * np.ptp(jaw.points[-1] @ across) for jaw, depth in zip(jaws, depths, strict=True)
    )
    if gaps[widest] < _NARROWEST or gaps[-1] > 0.3 * gaps[widest] or not is_slender:
        names = [owners(model, "body").label(jaw.bodies[-1]) for jaw in jaws]
        raise NoGripperError(f"{names[0]} and {names[1]} do not open and shut as jaws do")

    ends = (first + second) / 2
    ends += np.outer(faces.mean(axis=0) - ends @ across, across)
    ends += np.outer(fronts.max(axis=0) - ends @ pointing, pointing)
    in_hand = tip_at(data, arm, ends + data.xanchor[arm.joints[-1]], np.array([pointing, across]))
    used = slice(widest, None)
    bodies = [jaw.bodies for jaw in jaws]
    fingers = poses[used, model.jnt_qposadr[arm.fingers]]
    travel = np.ptp(poses[used, model.jnt_qposadr[drives]], axis=0)
    return Gripper(drives, bodies, fingers, travel, gaps[used], in_hand.position[used], *in_hand.pointing)
