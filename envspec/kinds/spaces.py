"""Helpers for Gymnasium spaces, which describe observations, actions and infos on every kind of env."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from envspec.arrays import dig
from envspec.types import ArrayTree, DiscreteValues

Space = spaces.Space[object]
"""Any space, whatever its values are."""
SimpleSpace = spaces.Box | spaces.Discrete[np.int64] | spaces.MultiDiscrete | spaces.MultiBinary
"""The space of one array with a fixed shape. Only such values can be read by a spec."""
SIMPLE_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
SpacePath = tuple[str | int, ...]
"""The keys and indices that lead into a nested space."""


def space_of(value: Any) -> Space:
    """Describe a value for which the env declares no space, such as its info, by an unbounded space.

    It takes arrays and numbers in dicts and tuples, or just their shapes and dtypes. What is not numbers is left out.
    """
    if hasattr(value, "items"):
        return spaces.Dict({key: space_of(item) for key, item in value.items() if isinstance(key, str)})
    if isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        return spaces.Tuple(map(space_of, value))
    try:
        array = value if hasattr(value, "dtype") else np.asarray(value)
        dtype = np.dtype(array.dtype)
    except (TypeError, ValueError):
        return spaces.Dict()
    if dtype.kind == "f":
        return spaces.Box(-np.inf, np.inf, array.shape, dtype.type)
    if dtype.kind in "iu":
        return spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, array.shape, dtype.type)
    if dtype.kind == "b":
        return spaces.Box(0, 1, array.shape, dtype.type)
    return spaces.Dict()


def space_leaves(space: Space, path: SpacePath = ()) -> Iterator[tuple[SpacePath, Space]]:
    """Yield each part of a nested space that is no dict or tuple, with its path. Keys come sorted."""
    if isinstance(space, spaces.Dict):
        for key in sorted(space.spaces):
            yield from space_leaves(space[key], (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from space_leaves(part, (*path, index))
    else:
        yield path, space


def leaves_under(space: Space, key: str) -> list[tuple[SpacePath, Space]]:
    """Find the parts of a space at or below a dotted key, or all for "". A key of the env's own may hold dots too."""
    return [(path, leaf) for path, leaf in space_leaves(space) if not key or f"{joined(path)}.".startswith(f"{key}.")]


def joined(path: SpacePath) -> str:
    """Spell a path as a spec does, with dots."""
    return ".".join(map(str, path))


def levels_of(parts: Sequence[Space]) -> DiscreteValues | None:
    """Give the start and the size of each value of some simple spaces, laid end to end.

    A continuous value has (0, 0). The result is None if all are continuous.
    """
    if not any(isinstance(space, spaces.Discrete | spaces.MultiDiscrete) for space in parts):
        return None
    levels: list[tuple[int, int]] = []
    for space in parts:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            levels += zip(np.ravel(space.start).tolist(), np.ravel(sizes).tolist(), strict=True)
        else:
            levels += [(0, 0)] * math.prod(space.shape or ())
    return tuple(levels)


def numbers_in(space: Space, observation: object) -> list[ArrayLike]:
    """Pick the arrays of a fixed shape out of one env's observation. Text, sequences and graphs are left out."""
    return [dig(observation, path) for path, leaf in space_leaves(space) if isinstance(leaf, SIMPLE_SPACES)]


def zero_action(space: Space) -> ArrayTree:
    """Make zeros in the form of one action, as an example of its structure, shapes and dtypes."""
    if isinstance(space, spaces.Dict):
        return {key: zero_action(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(zero_action, space))
    return np.zeros(space.shape or (), space.dtype)


def is_awkward(space: Space) -> bool:
    """Say whether an observation has what trainers' stock networks fail on: nested dicts, or a number with no axis."""
    return any(len(path) > 1 or (isinstance(part, spaces.Box) and not part.shape) for path, part in space_leaves(space))
