"""Quaternions in MuJoCo's order (w, x, y, z), for NumPy and JAX. Any axes before the last one are a batch."""

import numpy as np

from envspec.plan.plan import Array
from envspec.stages.arrays import Namespace

IDENTITY = np.array([1.0, 0, 0, 0])


def inverse(quaternion: Array) -> Array:
    """Return the opposite rotation of a unit quaternion."""
    return quaternion * np.array([1, -1, -1, -1])


def multiply(xp: Namespace, first: Array, second: Array) -> Array:
    """Return the rotation by `second` within the frame that `first` leads to."""
    w, v, other_w, other_v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    real = w * other_w - (v * other_v).sum(axis=-1, keepdims=True)
    return xp.concatenate([real, w * other_v + other_w * v + xp.cross(v, other_v)], axis=-1)


def rotate(xp: Namespace, quaternion: Array, vector: Array) -> Array:
    """Return `vector`, rotated by a unit quaternion."""
    w, v = quaternion[..., :1], quaternion[..., 1:]
    return vector + 2 * xp.cross(v, xp.cross(v, vector) + w * vector)
