"""Quaternion arithmetic for the rest of `physics`, written once for NumPy and JAX.

Quaternions are in MuJoCo's order (w, x, y, z). Any axes before the last one are a batch, and they broadcast.
"""

import numpy as np

from envspec.expressions.rotations import multiply as multiply
from envspec.expressions.rotations import rotate as rotate
from envspec.types import Array, Namespace

IDENTITY = np.array([1.0, 0, 0, 0])
_VERTICAL = np.pi / 2 - 1e-6


def inverse(quaternion: Array) -> Array:
    """Invert a unit quaternion."""
    return quaternion * np.array([1, -1, -1, -1])


def matrix_of(xp: Namespace, quaternion: Array) -> Array:
    """Convert a unit quaternion to the nine numbers of its rotation matrix, by rows."""
    columns = rotate(xp, quaternion[..., None, :], np.eye(3))
    return xp.swapaxes(columns, -1, -2).reshape(*quaternion.shape[:-1], 9)


def from_angles(xp: Namespace, angles: Array) -> Array:
    """Make a rotation from roll, pitch and yaw in radians: about the fixed x axis, then about y, and then about z."""
    halves = angles[..., None] / 2
    about = xp.concatenate([xp.cos(halves), xp.sin(halves) * np.eye(3)], axis=-1)
    return multiply(xp, about[..., 2, :], multiply(xp, about[..., 1, :], about[..., 0, :]))


def angles_of(xp: Namespace, quaternion: Array) -> Array:
    """Undo `from_angles`, for a quaternion of any length. The result is exact also at a pitch of 90 degrees.

    Roll and yaw are within [-pi, pi], and pitch within [-pi / 2, pi / 2].
    """
    w, x, y, z = (quaternion[..., index] for index in range(4))
    half_sum = xp.arctan2(z + x, w - y)  # of yaw and roll
    half_difference = xp.arctan2(z - x, w + y)
    pitch = 2 * xp.arctan2(xp.hypot(w + y, z - x), xp.hypot(w - y, z + x)) - np.pi / 2
    # Straight up or down, one of the two is mere rounding. The rotation is then described without a roll.
    half_sum = xp.where(pitch > _VERTICAL, half_difference, half_sum)
    half_difference = xp.where(pitch < -_VERTICAL, half_sum, half_difference)
    angles = xp.stack([half_sum - half_difference, pitch, half_sum + half_difference], axis=-1)
    return angles - 2 * np.pi * xp.round(angles / (2 * np.pi))
