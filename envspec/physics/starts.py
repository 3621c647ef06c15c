"""Applies the `start` terms to the pose and the velocity that a reset gives, for NumPy and JAX alike.

Any axes before the last one are a batch. A value that no term changes keeps its bits, even if it is outside its limits.
"""

import mujoco
import numpy as np

from envspec.arrays import clip, known_all_false, spread
from envspec.physics import quaternions
from envspec.physics.caching import per_model
from envspec.physics.elements import BALL, FREE, HINGE
from envspec.physics.geometry import DrawnModel
from envspec.stages.simulation import JointChanges
from envspec.types import Array, Namespace


def position_limits(xp: Namespace, model: mujoco.MjModel, ranges: Array) -> tuple[Array, Array]:
    """Find each dof's lowest and highest start, as (lanes, nv), from the lanes' `jnt_range`.

    For a ball joint they are its largest angle.
    """
    joints = model.dof_jntid
    is_limited = model.jnt_limited[joints] != 0
    low = ranges[:, joints, 0]
    high = ranges[:, joints, 1]
    low = xp.where(model.jnt_type[joints] == BALL, -high, low)
    return xp.where(is_limited, low, -np.inf), xp.where(is_limited, high, np.inf)


def rotational_dofs(model: mujoco.MjModel) -> np.ndarray:
    """Flag the degrees of freedom whose position is an angle."""
    turns, _ = _degrees_of_freedom(model)
    return turns | (model.jnt_type[model.dof_jntid] == HINGE)


def pose_by_dof(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """Describe a pose as the `start` terms do: a number for each dof, with roll, pitch and yaw for a quaternion."""
    turns, addresses = _degrees_of_freedom(model)
    pose = qpos[addresses]
    triples = np.flatnonzero(turns).reshape(-1, 3)
    pose[triples] = quaternions.angles_of(np, qpos[addresses[triples[:, :1]] + np.arange(4)])
    return pose


def changed_state(
    xp: Namespace, model: mujoco.MjModel, changes: JointChanges, qpos: Array, qvel: Array
) -> tuple[Array, Array]:
    """Return the positions and the velocities of a reset, as the terms change them."""
    qpos = _moved(xp, model, changes, qpos)
    qpos = _turned(xp, model, changes, qpos)
    return qpos, qvel * changes.velocity_factor + changes.velocity_shift


def start_pose(drawn: DrawnModel, keyframe: int, changes: JointChanges) -> Array:
    """Find the `qpos` that some episodes start with. `keyframe` is the reset's, or -1."""
    xp = drawn.xp
    own_pose = drawn["qpos0"] if keyframe < 0 else drawn["key_qpos"][:, keyframe]
    own_pose = xp.broadcast_to(xp.asarray(own_pose), (len(changes.low), drawn.model.nq))
    return changed_state(xp, drawn.model, changes, own_pose, xp.zeros(drawn.model.nv))[0]


def turned_further(xp: Namespace, turn: Array, dofs: np.ndarray, rotations: Array) -> Array:
    """Compose the `turn` of `JointChanges` with a quaternion for each three of some dofs, or with one for all."""
    angles = turn[..., dofs.reshape(-1, 3)]
    composed = quaternions.multiply(xp, rotations, quaternions.from_angles(xp, angles))
    is_turned = (rotations[..., 1:] != 0).any(axis=-1, keepdims=True)
    angles = xp.where(is_turned, quaternions.angles_of(xp, composed), angles)
    return spread(xp, angles.reshape(len(angles), -1), dofs, turn)


def quaternion_dofs(model: mujoco.MjModel) -> np.ndarray:
    """Flag the degrees of freedom that turn a free or a ball joint."""
    return _degrees_of_freedom(model)[0]


def _moved(xp: Namespace, model: mujoco.MjModel, changes: JointChanges, qpos: Array) -> Array:
    """Change the positions that are plain numbers."""
    turns, addresses = _degrees_of_freedom(model)
    dofs = np.flatnonzero(~turns)
    if not len(dofs):
        return qpos
    factor = changes.position_factor[..., dofs]
    shift = changes.position_shift[..., dofs]
    old = qpos[..., addresses[dofs]]
    new = clip(xp, old * factor + shift, changes.low[..., dofs], changes.high[..., dofs])
    return spread(xp, xp.where((factor != 1) | (shift != 0), new, old), addresses[dofs], qpos)


def _turned(xp: Namespace, model: mujoco.MjModel, changes: JointChanges, qpos: Array) -> Array:
    """Change the quaternions. A turn is composed with the pose: at a pitch of 90 degrees, roll and yaw are one axis."""
    turns, addresses = _degrees_of_freedom(model)
    triples = np.flatnonzero(turns).reshape(-1, 3)
    if not len(triples):
        return qpos
    factor = changes.position_factor[..., triples]
    shift = changes.position_shift[..., triples]
    turn = changes.turn[..., triples]
    is_changed = ((factor != 1) | (shift != 0) | (turn != 0)).any(axis=-1, keepdims=True)
    if known_all_false(xp, is_changed):
        return qpos

    # `set` and `scale` act on the pose's own angles. What is added then turns it about the fixed axes.
    cells = addresses[triples[:, :1]] + np.arange(4)
    old = qpos[..., cells]
    new = quaternions.from_angles(xp, quaternions.angles_of(xp, old) * factor + shift)
    new = quaternions.multiply(xp, quaternions.from_angles(xp, turn), new)
    new = _within_angle(xp, new, changes.high[..., triples[:, :1]])
    new = xp.where(is_changed, new, old)
    return spread(xp, new.reshape(*new.shape[:-2], -1), cells.ravel(), qpos)


@per_model
def _degrees_of_freedom(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Whether each one turns a quaternion; and its place in qpos, which for the first of those is the quaternion's."""
    joints = model.dof_jntid
    kinds = model.jnt_type[joints]
    within = np.arange(model.nv) - model.jnt_dofadr[joints]
    turns = (kinds == BALL) | ((kinds == FREE) & (within >= 3))
    return turns, model.jnt_qposadr[joints] + within


def _within_angle(xp: Namespace, quaternion: Array, largest: Array) -> Array:
    """Turn less far about the same axis, where a rotation is beyond a ball joint's limit."""
    axis = xp.where(quaternion[..., :1] < 0, -1, 1) * quaternion[..., 1:]  # q and -q are one rotation: take the shorter
    sine = xp.linalg.norm(axis, axis=-1, keepdims=True)
    half = xp.minimum(largest, np.pi) / 2
    limited = xp.concatenate([xp.cos(half), xp.sin(half) * axis / xp.where(sine > 0, sine, 1)], axis=-1)
    return xp.where((largest < np.pi) & (sine > xp.sin(half)), limited, quaternion)
