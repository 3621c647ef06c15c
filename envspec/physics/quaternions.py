"""Quaternion arithmetic for the rest of `physics`, written once for NumPy and JAX.

Quaternions are in MuJoCo's order (w, x, y, z). Any axes before the last one are a batch, and they broadcast.
"""

import numpy as np

from envspec.types import Array, Namespace

IDENTITY = np.array([1.0, 0, 0, 0])
_VERTICAL = np.pi / 2 - 1e-6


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
    w = first[..., :1]
    v = first[..., 1:]
    other_w = second[..., :1]
    other_v = second[..., 1:]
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
    w = quaternion[..., :1]
    v = quaternion[..., 1:]
    return vector + 2 * xp.cross(v, xp.cross(v, vector) + w * vector)


def from_angles(xp: Namespace, angles: Array) -> Array:
    """Make a rotation from roll, pitch and yaw: about the fixed x axis, then about y, and then about z.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        angles: The three angles in radians, of shape (..., 3).

    Returns:
        A unit quaternion, of shape (..., 4).
    """
    halves = angles[..., None] / 2
    about = xp.concatenate([xp.cos(halves), xp.sin(halves) * np.eye(3)], axis=-1)
    return multiply(xp, about[..., 2, :], multiply(xp, about[..., 1, :], about[..., 0, :]))


def angles_of(xp: Namespace, quaternion: Array) -> Array:
    """Undo `from_angles`. The result describes the rotation exactly also at a pitch of 90 degrees.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        quaternion: A quaternion of any length, of shape (..., 4).

    Returns:
        Roll and yaw within [-pi, pi], and pitch within [-pi / 2, pi / 2], of shape (..., 3).
    """
    w, x, y, z = (quaternion[..., index] for index in range(4))
    half_sum = xp.arctan2(z + x, w - y)
    half_difference = xp.arctan2(z - x, w + y)
    pitch = 2 * xp.arctan2(xp.hypot(w + y, z - x), xp.hypot(w - y, z + x)) - np.pi / 2
    # Straight up or down, one of the two is mere rounding. The rotation is then described without a roll.
    half_sum = xp.where(pitch > _VERTICAL, half_difference, half_sum)
    half_difference = xp.where(pitch < -_VERTICAL, half_sum, half_difference)
    angles = xp.stack([half_sum - half_difference, pitch, half_sum + half_difference], axis=-1)
    return angles - 2 * np.pi * xp.round(angles / (2 * np.pi))
