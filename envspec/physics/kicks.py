"""A change of a body's world velocity, as a change of its own joints' velocities."""

import mujoco
import numpy as np

from envspec.physics.elements import FREE, HINGE, SLIDE
from envspec.plan.plan import Array
from envspec.stages.arrays import Namespace, spread


def kick(xp: Namespace, model: mujoco.MjModel, body: int, twist: Array, qpos: Array, xaxis: Array) -> Array:
    """What one env's qvel gains from `twist`: a linear and an angular velocity."""
    change = xp.zeros(model.nv)
    for joint in np.flatnonzero(model.jnt_bodyid == body):
        kind = model.jnt_type[joint]
        if kind == FREE:
            # A free joint keeps its angular velocity in the body's frame.
            address = model.jnt_qposadr[joint]
            w, vector, spin = qpos[address + 3], -qpos[address + 4 : address + 7], twist[3:]
            values = xp.concatenate([twist[:3], spin + 2 * xp.cross(vector, xp.cross(vector, spin) + w * spin)])
        elif kind in (SLIDE, HINGE):
            values = (xaxis[joint] * (twist[:3] if kind == SLIDE else twist[3:])).sum(keepdims=True)
        else:
            continue
        change = spread(xp, values, model.jnt_dofadr[joint] + np.arange(len(values)), change)
    return change


def free_axes(model: mujoco.MjModel, body: int) -> list[int]:
    """The world axes, of six, along which the body's own joints move it in the reference pose."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    gains = [kick(np, model, body, twist, data.qpos, data.xaxis) for twist in np.eye(6)]
    return [axis for axis, gain in enumerate(gains) if np.abs(gain).max(initial=0) > 1e-6]
