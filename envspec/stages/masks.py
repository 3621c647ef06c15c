"""Judges actions against the action mask.

Each slot of a discrete action is a "head". A mask is flat: it has an entry for each choice of each head, in order.
"""

import numpy as np

from envspec.arrays import flat, one_hot
from envspec.layout.layout import ActionLayout
from envspec.types import Array, Namespace


def empty_heads(xp: Namespace, layout: ActionLayout, mask: Array) -> Array:
    """Flag the heads that have no legal choice, in an array of (lanes, heads)."""
    sizes = [size for _, size in layout.levels or ()]
    heads = xp.split(mask, np.cumsum(sizes)[:-1], axis=1)
    return ~xp.stack([head.any(axis=1) for head in heads], axis=1)


def illegal_heads(xp: Namespace, layout: ActionLayout, mask: Array, action: Array) -> Array:
    """Flag the heads whose choice the mask forbids. A head without a legal choice forbids nothing."""
    legal_and_chosen = mask & (one_hot(xp, flat(action), layout.levels or ()) > 0)
    return empty_heads(xp, layout, legal_and_chosen) & ~empty_heads(xp, layout, mask)
