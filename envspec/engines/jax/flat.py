"""Joins a tree's arrays into one for each dtype, for a caller that steps an env from Python.

A state has some two hundred small arrays. On a GPU, each one that enters or leaves a jitted function costs a buffer and
a copy, and together they take longer than the physics.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar

import jax
import jax.numpy as jnp

from envspec.types import Array

Tree = TypeVar("Tree")

_LARGE = 2**20  # to copy an array of so many numbers costs more than to pass it alone


class _Places:
    """Where each leaf of a tree is. Equal trees share one, so `jit` compares it by identity."""

    def __init__(self, structure: Any, leaves: tuple[tuple[tuple[int, ...], Any], ...], joins: bool) -> None:
        self.structure = structure
        self.shapes = [shape for shape, _ in leaves]
        groups = defaultdict(list)
        for index, (shape, dtype) in enumerate(leaves):
            is_joined = joins and math.prod(shape) < _LARGE and not jnp.issubdtype(dtype, jax.dtypes.extended)
            groups[dtype if is_joined else str(index)].append(index)
        self.groups = list(groups.values())


_places_of = cache(_Places)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Flat(Generic[Tree]):
    """A tree as a few arrays. Within `jit`, going from one form to the other costs next to nothing."""

    arrays: list[Array]
    places: _Places = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: Tree, joins: bool = True) -> "Flat[Tree]":
        """Join a tree's arrays. Those that are sharded over a mesh must stay apart, with `joins=False`."""
        leaves, structure = jax.tree.flatten(tree)
        leaves = [jnp.asarray(leaf) for leaf in leaves]
        places = _places_of(structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves), joins)
        arrays: list[Array] = []
        for group in places.groups:
            parts = [leaves[index] for index in group]
            arrays.append(parts[0] if len(parts) == 1 else jnp.concatenate([part.ravel() for part in parts]))
        return cls(arrays, places)

    def tree(self) -> Tree:
        """Take the arrays apart again. They may have become NumPy's or PyTorch's, and are then not copied."""
        leaves = {}
        for array, group in zip(self.arrays, self.places.groups, strict=True):
            if len(group) == 1:
                leaves[group[0]] = array
                continue
            start = 0
            for index in group:
                shape = self.places.shapes[index]
                leaves[index] = array[start : start + math.prod(shape)].reshape(shape)
                start += math.prod(shape)
        return self.places.structure.unflatten([leaves[index] for index in range(len(leaves))])
