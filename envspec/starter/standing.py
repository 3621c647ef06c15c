"""Finds the pose in which a robot stands. A guess has its knees bent, its feet under its hips, and its soles flat."""

from itertools import product

import mujoco
import numpy as np
from scipy.optimize import least_squares

from envspec.physics.elements import HINGE, SLIDE, joint_limits, owners
from envspec.starter.legs import Leg, foot_points, own_axes, travel
from envspec.starter.objective import USUAL_KEYFRAMES
from envspec.starter.stance import measure

_UP = np.array([0.0, 0.0, 1.0])
_ROOM = 0.1  # the share of its travel that a joint keeps from each limit
_AS_GOOD = 0.02  # a pose that misses its aims by this much more than the best one will do as well
_AS_BENT = 0.3  # and so will one that turns a joint by this many radians more


def standing_keyframe(model: mujoco.MjModel, base: int, legs: list[Leg]) -> str | None:
    """Name a keyframe in which the robot stands, with the usual names first. In others it may sit or lie."""
    data = mujoco.MjData(model)
    names = filter(None, owners(model, "key").names)
    for name in sorted(names, key=lambda name: name not in USUAL_KEYFRAMES):
        mujoco.mj_resetDataKeyframe(model, data, model.key(name).id)
        mujoco.mj_kinematics(model, data)
        stance = measure(model, data, base, legs)
        if not stance.fault and stance.hip_height > 0.5 * legs[0].length:
            return name
    return None


def guess_pose(model: mujoco.MjModel, base: int, legs: list[Leg]) -> dict[int, float]:
    """Give a position to each joint of the legs, and to any other whose own is outside its limits."""
    data = mujoco.MjData(model)
    is_own = model.body_rootid[model.jnt_bodyid] == base
    joints = np.flatnonzero(is_own & np.isin(model.jnt_type, (HINGE, SLIDE))).tolist()
    addresses = model.jnt_qposadr[joints]
    data.qpos[addresses] = np.clip(data.qpos[addresses], *joint_limits(model, joints))
    _move(model, data)

    # The shortest leg decides how far down the ground is.
    ground = max(data.xanchor[leg.bending[0], 2] - _extension(legs) * leg.length for leg in legs)
    forwards = data.xmat[base].reshape(3, 3) @ own_axes(model, legs)[0]
    for _ in range(2):  # bent legs move the centre of mass, which two feet must be under
        centre = data.subtree_com[base].copy()
        for leg in legs:
            above = centre if len(legs) == 2 else data.xanchor[leg.bending[0]]
            _bend(model, data, leg, np.array([above[0], above[1], ground]), forwards)

    positions = np.clip(data.qpos[addresses].round(2), *joint_limits(model, joints)).tolist()
    in_legs = {joint for leg in legs for joint in leg.joints}
    pose = zip(joints, positions, model.qpos0[addresses], strict=True)
    return {joint: position for joint, position, own in pose if joint in in_legs or abs(position - own) > 1e-9}


def _extension(legs: list[Leg]) -> float:
    """The share of its length at which a leg stands. Two legs carry more each, and so are straighter."""
    if legs[0].has_ankle:
        return 0.94
    return 0.85 if len(legs) == 2 else 0.75


def _move(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)


def _bend(model: mujoco.MjModel, data: mujoco.MjData, leg: Leg, target: np.ndarray, forwards: np.ndarray) -> None:
    """Bend a leg of `data` so that it stands as near to a point as its limits allow."""
    addresses = model.jnt_qposadr[leg.bending]
    along = np.cross(data.xaxis[leg.knee], _UP)  # the direction in which bending moves the foot
    own = mujoco.MjData(model)
    mujoco.mj_kinematics(model, own)
    sole_up = _UP @ own.xmat[leg.foot].reshape(3, 3)  # a sole is flat in the model's own pose

    def misses(angles: np.ndarray) -> np.ndarray:
        data.qpos[addresses] = angles
        mujoco.mj_kinematics(model, data)
        height = foot_points(data, leg, leg.points)[:, 2].min() - target[2]
        stride = (foot_points(data, leg, leg.sole) - target) @ along
        tilt = data.xmat[leg.foot].reshape(3, 3) @ sole_up - _UP
        can_place = len(leg.bending) > 1  # a single joint can only choose the height
        aims = [3 * height / leg.length, can_place * stride / leg.length, *(3 * leg.has_ankle * tilt)]
        return np.array([*aims, *(0.002 * (angles - model.qpos0[addresses]))])

    def knee_ahead(angles: np.ndarray) -> float:
        misses(angles)
        return float(data.xanchor[leg.knee] @ forwards)

    low, high = travel(model, leg.bending)
    room = _ROOM * np.minimum(high - low, np.pi)
    low = low + room
    high = high - room
    starts = [low + np.array(shares) * (high - low) for shares in product((0.3, 0.7), repeat=len(addresses))]
    fits = [least_squares(misses, start, bounds=(low, high)) for start in starts]
    errors = [float(np.linalg.norm(fit.fun)) for fit in fits]
    good = [fit.x for fit, error in zip(fits, errors, strict=True) if error < min(errors) + _AS_GOOD]

    # The limits may let a knee bend either way. A leg that is built crooked then bends further that way. In a straight
    # one, a knee over an ankle points forwards as ours does, and any other backwards.
    bends = [float(np.abs(angles - model.qpos0[addresses]).max()) for angles in good]
    good = [angles for angles, bend in zip(good, bends, strict=True) if bend < min(bends) + _AS_BENT]
    sign = 1 if leg.has_ankle else -1
    data.qpos[addresses] = max(good, key=lambda angles: sign * knee_ahead(angles))
    _move(model, data)
