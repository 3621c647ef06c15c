"""Quaternion arithmetic for `geometry`, `constants` and `kicks`, written once for NumPy and JAX.

Quaternions are in MuJoCo's order (w, x, y, z). Any axes before the last one are a batch, and they broadcast.
"""

import numpy as np

from envspec.types import Array, Namespace

IDENTITY = np.array([1.0, 0, 0, 0])


def inverse(quaternion: Array) -> Array:
    """Invert a rotation.

    Args:
        quaternion: A unit quaternion, of shape (..., 4).

    Returns:
        The opposite rotation, in the same shape.
    """
    return quaternion * np.array([1, -1, -1, -1])


def multiply(xp: Namespace, first: Array, second: Array) -> Array:
    """Compose two rotations.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        first: The outer rotation, such as a parent body's orientation, of shape (..., 4).
        second: A rotation within the frame that `first` leads to, of shape (..., 4).

    Returns:
        The product `first * second`, of shape (..., 4).
    """
    w, v, other_w, other_v = first[..., :1], first[..., 1:], second[..., :1], second[..., 1:]
    real = w * other_w - (v * other_v).sum(axis=-1, keepdims=True)
    return xp.concatenate([real, w * other_v + other_w * v + xp.cross(v, other_v)], axis=-1)


def rotate(xp: Namespace, quaternion: Array, vector: Array) -> Array:
    """Rotate a vector.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        quaternion: A unit quaternion, of shape (..., 4).
        vector: The vector, of shape (..., 3).

    Returns:
        The rotated vector, of shape (..., 3).
    """
    w, v = quaternion[..., :1], quaternion[..., 1:]
    return vector + 2 * xp.cross(v, xp.cross(v, vector) + w * vector)
