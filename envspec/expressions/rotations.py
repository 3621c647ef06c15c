"""The functions of expressions on quaternions, which agree with MuJoCo's `mju_` functions. `physics` uses them too.

Quaternions are in MuJoCo's order (w, x, y, z). Any axes before the last one are a batch, and they broadcast.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envspec.types import Array, Namespace


def multiply(xp: Namespace, first: Array, second: Array) -> Array:
    """Compose two rotations: `second` is given within the frame of `first`, as a child's is in its parent's."""
    w = first[..., :1]
    v = first[..., 1:]
    other_w = second[..., :1]
    other_v = second[..., 1:]
    real = w * other_w - (v * other_v).sum(axis=-1, keepdims=True)
    return xp.concatenate([real, w * other_v + other_w * v + xp.cross(v, other_v)], axis=-1)


def rotate(xp: Namespace, quaternion: Array, vector: Array) -> Array:
    """Rotate a vector of (..., 3) by a unit quaternion."""
    w = quaternion[..., :1]
    v = quaternion[..., 1:]
    return vector + 2 * xp.cross(v, xp.cross(v, vector) + w * vector)


def conjugate(xp: Namespace, quaternion: Array) -> Array:
    """Find the opposite rotation."""
    return xp.concatenate([quaternion[..., :1], -quaternion[..., 1:]], axis=-1)


def angle_between(xp: Namespace, first: Array, second: Array) -> Array:
    """Find the angle of the shortest turn from one rotation to the other. An arc cosine would lose a small one."""
    turn = multiply(xp, conjugate(xp, first), second)
    sine = xp.sqrt(xp.square(turn[..., 1:]).sum(axis=-1, keepdims=True))
    return 2 * xp.atan2(sine, xp.abs(turn[..., :1]))


def matrix(xp: Namespace, quaternion: Array) -> Array:
    """Convert to the nine numbers of the rotation matrix, by rows. As in MuJoCo, it grows with the squared length."""
    w, x, y, z = (quaternion[..., index] for index in range(4))
    first_row = [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)]
    second_row = [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)]
    third_row = [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z]
    return xp.stack(first_row + second_row + third_row, axis=-1)
