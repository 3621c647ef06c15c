"""Turns a velocity push on a body, given in the world frame, into a change of its own joints' velocities."""

from typing import Any

import mujoco
import numpy as np

from envspec.arrays import spread
from envspec.physics import quaternions
from envspec.physics.elements import BALL, FREE, HINGE, SLIDE
from envspec.types import Array, Namespace

# Axes within about six degrees of each other count as one. Near a gimbal lock, exact joint speeds have no bound.
_LINED_UP = 0.05


def kick(xp: Namespace, model: mujoco.MjModel, body: int, twist: Array, qpos: Any, xaxis: Any) -> Any:
    """Return what qvel gains from a linear and an angular velocity in the world frame. Leading axes are a batch.

    Only the body's own joints gain. Its slides together give the nearest linear velocity that they can, and its hinges
    the nearest angular one. `xaxis` has the joints' axes in the world frame.
    """
    joints = np.flatnonzero(model.jnt_bodyid == body)
    kinds = model.jnt_type[joints]
    slides = joints[kinds == SLIDE]
    hinges = joints[kinds == HINGE]
    turning = joints[(kinds == FREE) | (kinds == BALL)]
    linear = twist[..., :3]
    angular = twist[..., 3:]

    change = xp.zeros(model.nv)
    if len(slides):
        change = spread(xp, _speeds_along(xp, xaxis[..., slides, :], linear), model.jnt_dofadr[slides], change)
    if len(turning):  # a body has at most one such joint, which takes all of the spin, in the body's frame
        spin = quaternions.rotate(xp, quaternions.inverse(_orientation(xp, model, body, qpos)), angular)
        values = xp.concatenate([linear, spin], axis=-1) if FREE in kinds else spin
        change = spread(xp, values, model.jnt_dofadr[turning[0]] + np.arange(values.shape[-1]), change)
    elif len(hinges):
        change = spread(xp, _speeds_along(xp, xaxis[..., hinges, :], angular), model.jnt_dofadr[hinges], change)
    return change


def free_axes(model: mujoco.MjModel, body: int) -> list[int]:
    """Find the world axes that a body's own joints move it on in the reference pose: 0-2 along x, y, z, 3-5 about."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    gains = [kick(np, model, body, twist, data.qpos, data.xaxis) for twist in np.eye(6)]
    return [axis for axis, gain in enumerate(gains) if np.abs(gain).max(initial=0) > 1e-6]


def _speeds_along(xp: Namespace, axes: Array, velocity: Array) -> Array:
    """Find the least speeds along some unit axes, one in each row, whose sum comes nearest to a velocity."""
    if axes.shape[-2] == 1:
        return (axes * velocity[..., None, :]).sum(axis=-1)
    # The decomposition cannot take the NaN of a lane that has blown up.
    inverse = xp.linalg.pinv(xp.nan_to_num(axes), rtol=_LINED_UP)
    return (inverse.mT * velocity[..., None, :]).sum(axis=-1)


def _orientation(xp: Namespace, model: mujoco.MjModel, body: int, qpos: Array) -> Array:
    """Work the body's orientation out from qpos, because MuJoCo's own xquat is one physics step old."""
    orientation = model.body_quat[body]
    for joint in np.flatnonzero(model.jnt_bodyid == body):
        kind = model.jnt_type[joint]
        address = model.jnt_qposadr[joint]
        if kind == FREE:
            return qpos[..., address + 3 : address + 7]
        if kind == BALL:
            orientation = quaternions.multiply(xp, orientation, qpos[..., address : address + 4])
        elif kind == HINGE:
            half = (qpos[..., address : address + 1] - model.qpos0[address]) / 2
            turn = xp.concatenate([xp.cos(half), xp.sin(half) * model.jnt_axis[joint]], axis=-1)
            orientation = quaternions.multiply(xp, orientation, turn)
    parent = model.body_parentid[body]
    if not parent:
        return orientation
    return quaternions.multiply(xp, _orientation(xp, model, parent, qpos), orientation)
