"""Joins the many small arrays of a batch of lanes into a few large ones.

On a GPU, each array that passes into or out of a jitted call costs the host some tens of microseconds. A simulator's
state has hundreds, so a trainer that calls step by step would spend more time on that than on the physics.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import jax.numpy as jnp

from envspec.types import Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Bundle:
    """A pytree whose arrays all have the lanes first, held as one array for each dtype. Call its methods under `jit`.

    Attributes:
        arrays: By the dtype's name, the leaves of that dtype side by side, with a row for each lane.
        structure: The tree without its leaves.
        leaves: The dtype's name and the shape of each leaf.
    """

    arrays: dict[str, Array]
    structure: Any = field(metadata={"static": True})
    leaves: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: object) -> Self:
        """Join a tree's arrays."""
        leaves, structure = jax.tree.flatten(tree)
        columns: dict[str, list[Array]] = {}
        for leaf in leaves:
            columns.setdefault(str(leaf.dtype), []).append(leaf.reshape(len(leaf), -1))
        arrays: dict[str, Array] = {dtype: jnp.concatenate(parts, axis=1) for dtype, parts in columns.items()}
        return cls(arrays, structure, tuple((str(leaf.dtype), leaf.shape) for leaf in leaves))

    def opened(self) -> Any:
        """Make the tree again."""
        taken = dict.fromkeys(self.arrays, 0)
        leaves = []
        for dtype, shape in self.leaves:
            first = taken[dtype]
            taken[dtype] += math.prod(shape[1:])
            leaves.append(self.arrays[dtype][:, first : taken[dtype]].reshape(shape))
        return self.structure.unflatten(leaves)
