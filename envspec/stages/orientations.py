"""Draws a rotation that is uniform among those of at most some angle, for commands and for starts.

Its axis is uniform on the sphere. The share of all rotations whose angle is at most a is (a - sin a) / pi, which has no
inverse in closed form. Its cube root is nearly a line, and so a small table inverts it.
"""

import numpy as np

from envspec.spec.distributions import Distribution
from envspec.spec.families import Uniform
from envspec.spec.nodes import Address
from envspec.tracing.tracer import untraced
from envspec.types import Array, Namespace

UNIT_DRAW = Distribution.of(Uniform, (0.0, 1.0))
DRAWS_FOR_A_ROTATION = 3

_ANGLES = np.linspace(0, np.pi, 513)
_ROOTS = np.cbrt(_ANGLES - np.sin(_ANGLES))


def rotation_of(address: Address) -> Address:
    """Name the `UNIT_DRAW`s that choose the rotations. The setting at `address` is only their largest angle."""
    return (*address, "rotation")


def rotations(xp: Namespace, largest: Array, uniform: Array) -> Array:
    """Turn uniform numbers of (..., 3) into quaternions, whose angles are at most `largest`, of (..., 1)."""
    half = _angles(xp, largest, uniform[..., :1]) / 2
    height = 2 * uniform[..., 1:2] - 1
    heading = 2 * np.pi * uniform[..., 2:]
    radius = xp.sqrt(1 - height * height)
    axis = xp.concatenate([radius * xp.cos(heading), radius * xp.sin(heading), height], axis=-1)
    return xp.concatenate([xp.cos(half), xp.sin(half) * axis], axis=-1)


@untraced
def _angles(xp: Namespace, largest: Array, share: Array) -> Array:
    roots = xp.cbrt(share) * xp.interp(largest, _ANGLES, _ROOTS)
    return xp.interp(roots, _ROOTS, _ANGLES).astype(share.dtype)
