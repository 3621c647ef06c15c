"""Lays out all that the control loop keeps between two steps as one row of float32, which is zeros at the start."""

import math
from typing import Any

import jax
import jax.numpy as jnp

_PARTS = 3  # so many float32 add up to a float64 exactly


def packed(tree: Any) -> jax.Array:
    """Put one lane's arrays into a row.

    Args:
        tree: The arrays.

    Returns:
        The row, of shape (1, width).
    """
    parts = []
    for leaf in jax.tree.leaves(tree):
        rest = leaf.reshape(1, -1)
        for _ in range(_PARTS - 1 if leaf.dtype == jnp.float64 else 0):
            parts.append(rest.astype(jnp.float32))
            rest = jnp.where(jnp.isfinite(parts[-1]), rest - parts[-1], 0)
        parts.append(rest.astype(jnp.float32))
    return jnp.concatenate(parts, axis=1)


def unpacked(like: Any, row: jax.Array) -> Any:
    """Undo `packed`.

    Args:
        like: The shapes and dtypes of the arrays.
        row: The row.

    Returns:
        The arrays.
    """
    leaves = []
    start = 0
    for leaf in jax.tree.leaves(like):
        size = math.prod(leaf.shape)
        count = _PARTS if leaf.dtype == jnp.float64 else 1
        first, *others = (row[:, start + size * i : start + size * (i + 1)].astype(leaf.dtype) for i in range(count))
        leaves.append(sum(others, first).reshape(leaf.shape))
        start += size * count
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
