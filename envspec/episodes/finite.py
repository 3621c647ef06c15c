"""Finds the lanes that have met a NaN or an infinity. On NumPy, the usual case needs no look at each lane."""

import math
from collections.abc import Iterable

import numpy as np

from envspec.arrays import all_within, flat, join, leaves
from envspec.stages.simulation import SimOutput
from envspec.types import Array, ArrayTree, Namespace

_LARGEST = 3.4028234e38  # anything larger would be infinite once it is cast to float32


def has_diverged(xp: Namespace, output: SimOutput, observed: Iterable[Array], reward: Array) -> Array:
    """Find the lanes whose physics, reward or observed values are not finite."""
    floats = [values for values in observed if values.dtype.kind == "f"]
    if xp is np:
        for values in (reward, *floats):
            if not all_within(values, _LARGEST):
                break
        else:
            return ~output.is_finite
    values = xp.concatenate([reward[:, None], *floats], axis=1)
    return ~(output.is_finite & (xp.abs(values) <= _LARGEST).all(axis=1))


def has_nan(xp: Namespace, action: ArrayTree) -> Array | None:
    """Find the lanes whose action holds a NaN, or give None if it is known that none does."""
    parts = [action] if type(action) is np.ndarray else leaves(action)
    doubtful = []
    for part in parts:
        if part.dtype.kind == "f" and not (xp is np and all_within(part, math.inf)):
            doubtful.append(flat(part))
    if not doubtful:
        return None
    return xp.isnan(join(xp, doubtful)).any(axis=1)
