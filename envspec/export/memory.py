"""Lays out all that the control loop keeps between two steps as one row of float32, which is zeros at the start."""

import math
from typing import Any

import jax
import jax.numpy as jnp


def _parts_of(leaf: jax.Array) -> int:
    return 3 if leaf.dtype == jnp.float64 else 1  # three float32 add up to a float64 exactly


def packed(tree: Any) -> jax.Array:
    """Put one lane's arrays into a row of shape (1, width)."""
    parts = []
    for leaf in jax.tree.leaves(tree):
        rest = leaf.reshape(1, -1)
        for _ in range(_parts_of(leaf) - 1):  # each part takes what rounding has left of the one before
            parts.append(rest.astype(jnp.float32))
            rest = jnp.where(jnp.isfinite(parts[-1]), rest - parts[-1], 0)
        parts.append(rest.astype(jnp.float32))
    return jnp.concatenate(parts, axis=1)


def unpacked(like: Any, row: jax.Array) -> Any:
    """Undo `packed`. `like` has the shapes and the dtypes of the arrays."""
    leaves = []
    start = 0
    for leaf in jax.tree.leaves(like):
        size = math.prod(leaf.shape)
        count = _parts_of(leaf)
        first, *others = (row[:, start + size * i : start + size * (i + 1)].astype(leaf.dtype) for i in range(count))
        leaves.append(sum(others, first).reshape(leaf.shape))
        start += size * count
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
