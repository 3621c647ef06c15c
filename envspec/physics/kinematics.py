"""Finds where bodies and geoms are in a pose, for NumPy and JAX alike. It equals `mj_kinematics`.

Starts are prepared ahead of time and many at once, when no simulation holds their drawn models yet.
"""

from typing import NamedTuple

import numpy as np

from envspec.physics import quaternions
from envspec.physics.elements import BALL, FREE, HINGE, SLIDE
from envspec.physics.geometry import DrawnModel
from envspec.types import Array, Namespace


class Frames(NamedTuple):
    """Positions of (lanes, elements, 3), and orientations of (lanes, elements, 4)."""

    position: Array
    rotation: Array

    def of(self, elements: np.ndarray) -> "Frames":
        """Pick some of the elements."""
        return Frames(self.position[:, elements], self.rotation[:, elements])

    def compose(self, xp: Namespace, inner: "Frames") -> "Frames":
        """Place frames that are given within these."""
        position = self.position + quaternions.rotate(xp, self.rotation, inner.position)
        return Frames(position, quaternions.multiply(xp, self.rotation, inner.rotation))

    def replaced(self, xp: Namespace, elements: np.ndarray, others: "Frames") -> "Frames":
        """Take the flagged elements from other frames."""
        return Frames(*(xp.where(elements[:, None], new, old) for new, old in zip(others, self, strict=True)))


def body_frames(drawn: DrawnModel, keyframe: int, qpos: Array) -> Frames:
    """Find each body's frame in the world, for each lane's `qpos`. The keyframe, unless -1, places the mocap bodies."""
    xp = drawn.xp
    model = drawn.model
    frames = Frames(drawn["body_pos"], drawn["body_quat"])
    if model.nmocap and keyframe >= 0:
        position = drawn["key_mpos"][:, keyframe].reshape(-1, model.nmocap, 3)
        rotation = _unit(xp, drawn["key_mquat"][:, keyframe].reshape(-1, model.nmocap, 4))
        frames = frames.replaced(xp, model.body_mocapid >= 0, Frames(position, rotation).of(model.body_mocapid))

    # A free joint gives its body's frame itself. The others move it within its parent's, one after another.
    motions = _joint_motions(drawn, qpos)
    for place in range(model.body_jntnum.max()):
        has_joint = model.body_jntnum > place
        joints = np.where(has_joint, model.body_jntadr + place, 0)
        motion = motions.of(joints)
        moved = frames.compose(xp, motion).replaced(xp, model.jnt_type[joints] == FREE, motion)
        frames = frames.replaced(xp, has_joint, moved)

    # Each pass puts a frame into that of an ancestor twice as far up, so a deep tree takes few passes.
    ancestors = model.body_parentid
    while ancestors.any():
        frames = frames.of(ancestors).compose(xp, frames)
        ancestors = ancestors[ancestors]
    return frames


def _joint_motions(drawn: DrawnModel, qpos: Array) -> Frames:
    """What each joint does to its body's frame."""
    xp = drawn.xp
    model = drawn.model
    kind = model.jnt_type[:, None]
    first = model.jnt_qposadr[:, None]

    def numbers(start: np.ndarray, count: int) -> Array:
        """Every joint is read as if it were of each type, so some reach past the end. Those are not used."""
        return qpos[:, np.minimum(start + np.arange(count), model.nq - 1)]

    travel = numbers(first, 1) - drawn["qpos0"][:, first]
    half_angle = xp.where(kind == HINGE, travel / 2, 0)
    along_axis = drawn["jnt_axis"] * xp.sin(half_angle)
    about_axis = xp.concatenate([xp.broadcast_to(xp.cos(half_angle), along_axis[..., :1].shape), along_axis], axis=-1)
    quaternion = numbers(first + 3 * (kind == FREE), 4)
    rotation = _unit(xp, xp.where((kind == FREE) | (kind == BALL), quaternion, about_axis))

    # A joint turns its body about its anchor, which so stays where it is.
    about_anchor = drawn["jnt_pos"] - quaternions.rotate(xp, rotation, drawn["jnt_pos"])
    position = xp.where(kind == SLIDE, drawn["jnt_axis"] * travel, about_anchor)
    return Frames(xp.where(kind == FREE, numbers(first, 3), position), rotation)


def _unit(xp: Namespace, quaternion: Array) -> Array:
    """MuJoCo takes a quaternion of any length, and one of zeros for no rotation."""
    length = xp.linalg.norm(quaternion, axis=-1, keepdims=True)
    return xp.where(length > 0, quaternion / xp.where(length > 0, length, 1), np.arange(4) == 0)
