"""Judges actions against the action mask. A mask is flat: it has an entry for each choice of each head, in order."""

import numpy as np

from envspec.arrays import flat, one_hot
from envspec.layout.layout import ActionLayout
from envspec.types import Array, Namespace


def empty_heads(xp: Namespace, layout: ActionLayout, mask: Array) -> Array:
    """Find the heads that have no legal choice.

    Args:
        xp: The array library.
        layout: The policy's slots, each of which is one head.
        mask: A batch of masks.

    Returns:
        A flag for each lane and head.
    """
    sizes = [size for _, size in layout.levels or ()]
    return ~xp.stack([head.any(axis=1) for head in xp.split(mask, np.cumsum(sizes)[:-1], axis=1)], axis=1)


def illegal_heads(xp: Namespace, layout: ActionLayout, mask: Array, action: Array) -> Array:
    """Find the heads whose choice the mask forbids. A head without a legal choice forbids nothing.

    Args:
        xp: The array library.
        layout: The policy's slots, each of which is one head.
        mask: A batch of masks.
        action: The actions that meet them.

    Returns:
        A flag for each lane and head.
    """
    legal_and_chosen = mask & (one_hot(xp, flat(action), layout.levels or ()) > 0)
    return empty_heads(xp, layout, legal_and_chosen) & ~empty_heads(xp, layout, mask)
