"""The types of the arrays that pass between envspec's packages. Importing this module does not import JAX."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:
    import jax

    Array: TypeAlias = np.ndarray | jax.Array
    """A NumPy or JAX array. Unless its description says otherwise, its first axis is the lanes."""
else:
    Array = np.ndarray

Namespace: TypeAlias = ModuleType
"""The array library, called `xp` as in the array API standard: `numpy` on the host, and `jax.numpy` under `jit`."""

ArrayTree: TypeAlias = Array | dict[str, "ArrayTree"] | tuple["ArrayTree", ...]
"""An observation or an action: one array, or dicts and tuples of them, in the form of its Gymnasium space."""


DiscreteValues = tuple[tuple[int, int], ...]
"""For each of some values, its first level and the number of its levels if it is discrete, and otherwise (0, 0)."""
