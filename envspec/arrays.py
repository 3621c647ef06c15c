"""Helpers for arrays and for trees of arrays, which work alike on NumPy and on JAX without importing JAX.

A tree is an array, None, or a dict or a tuple of trees. Unless a function says otherwise, the lanes are the first axis.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from envspec.types import Array, DiscreteValues, Namespace


class Random(NamedTuple):
    """A counter-based random generator for one array library.

    Attributes:
        xp: The array library.
        fold: Derives a new key for each lane from its key and a number.
        uniform: Gives a number in (0, 1) for each lane's key and each column's salt.
        normal_quantile: The inverse CDF of the standard normal distribution.
    """

    xp: Namespace
    fold: Callable[[Array, Array | int], Array]
    uniform: Callable[[Array, np.ndarray], Array]
    normal_quantile: Callable[[Array], Array]


Tree = TypeVar("Tree")


def tree_map(function: Callable[..., object], tree: Any, *others: Any) -> Any:
    """Apply a function to each leaf of a tree.

    Args:
        function: Takes a leaf of `tree`, and the matching leaf of each of `others`.
        tree: The tree.
        *others: More trees of the same structure.

    Returns:
        A tree of the results. Its dicts have sorted keys, and None stays None.
    """
    # The host engine maps small trees at every step, so the usual cases come first and skip a call.
    kind = type(tree)
    if kind is np.ndarray:
        return function(tree, *others)
    if tree is None:
        return None
    if kind is dict and not tree:
        return {}
    if isinstance(tree, tuple):
        items = [
            function(*parts) if type(parts[0]) is np.ndarray else tree_map(function, *parts)
            for parts in zip(tree, *others, strict=True)
        ]
        return tuple.__new__(kind, items) if hasattr(kind, "_fields") else tuple(items)
    if kind is dict or isinstance(tree, Mapping):
        return {key: tree_map(function, tree[key], *[other[key] for other in others]) for key in sorted(tree)}
    return function(tree, *others)


def leaves(tree: object) -> list[Any]:
    """List the leaves of a tree.

    Args:
        tree: The tree.

    Returns:
        Its leaves, in the order in which `tree_map` visits them.
    """
    found: list[object] = []
    tree_map(found.append, tree)
    return found


def unstack(tree: Any, lanes: int) -> list[Any]:
    """Split a batch into its lanes.

    Args:
        tree: A tree of NumPy arrays.
        lanes: The number of lanes, which an empty tree cannot tell.

    Returns:
        One tree for each lane, whose arrays are views of the batch.
    """
    if not isinstance(tree, (dict, tuple)):
        return list(itertools.islice(tree, lanes))  # an array's iterator ends on an IndexError, which is slow
    if isinstance(tree, tuple):
        return list(zip(*[unstack(part, lanes) for part in tree], strict=True)) or [()] * lanes
    rows: list[dict[str, object]] = [{} for _ in range(lanes)]
    for key, part in tree.items():
        for row, values in zip(rows, unstack(part, lanes), strict=True):
            row[key] = values
    return rows


def dig(tree: Any, path: Iterable[str | int]) -> Any:
    """Find a part of a tree.

    Args:
        tree: The tree.
        path: The keys and indices that lead to the part.

    Returns:
        The part.

    Raises:
        LookupError: If it is not there.
    """
    for key in path:
        tree = tree[key]
    return tree


def where(xp: Namespace, lanes: Array, chosen: Array | float, other: Array) -> Array:
    """Choose between two arrays, lane by lane.

    Args:
        xp: The array library.
        lanes: A flag for each lane.
        chosen: The values for the lanes that are true.
        other: The values for the rest, with any number of axes.

    Returns:
        An array in the shape of `other`.
    """
    return xp.where(lanes.reshape(-1, *[1] * (other.ndim - 1)), chosen, other)


def select(xp: Namespace, lanes: Array, chosen: Tree, other: Tree) -> Tree:
    """Choose between two trees, lane by lane.

    Args:
        xp: The array library.
        lanes: A flag for each lane.
        chosen: The tree for the lanes that are true.
        other: The tree for the rest.

    Returns:
        A tree of the same structure.
    """
    if known_all_false(xp, lanes):
        return other
    return tree_map(lambda first, second: where(xp, lanes, first, second), chosen, other)


def replace_lanes(xp: Namespace, lanes: Array, new: Tree, old: Tree) -> Tree:
    """Replace some lanes of a tree. NumPy then works only on those lanes, and under `jit` shapes must be fixed.

    Args:
        xp: The array library.
        lanes: With NumPy, the indices of the lanes. With JAX, a flag for every lane.
        new: A row for each entry of `lanes`.
        old: A row for every lane. It is not changed.

    Returns:
        A row for every lane.
    """
    if xp is not np:
        return select(xp, lanes, new, old)

    def replaced(everyone: np.ndarray, some: np.ndarray) -> np.ndarray:
        result = everyone.copy()
        result[lanes] = some
        return result

    return tree_map(replaced, old, new)


def rows_of(xp: Namespace, lanes: Array | None, values: Array) -> Array:
    """Take the rows that `replace_lanes` would replace.

    Args:
        xp: The array library.
        lanes: As `replace_lanes` takes them, or None for all.
        values: A row for every lane.

    Returns:
        A row for each entry of `lanes`.
    """
    return values[lanes] if xp is np and lanes is not None else values


def known_all_false(xp: Namespace, lanes: Array) -> bool:
    """Find out whether the work for some lanes can be skipped.

    Args:
        xp: The array library.
        lanes: A flag for each lane.

    Returns:
        Whether no flag is set. Under JAX that is not known while tracing, so the answer is False.
    """
    return xp is np and not np.count_nonzero(lanes)


def all_within(values: Array, limit: float) -> bool:
    """Whether no value of a NumPy array is a NaN, or larger in size than a limit.

    `argmax` stops at a NaN, and is the quickest of NumPy's reductions on small arrays. A dot product is as quick, but
    on large ones it wakes BLAS's threads, which then spin on the cores that the physics needs.
    """
    if not values.size:
        return True
    values = cast("np.ndarray", values)
    return values.item(values.argmax()) <= limit and values.item(values.argmin()) >= -limit


def any_in_lane(flags: Array) -> Array:
    """Reduce flags to one for each lane.

    Args:
        flags: An array of (lanes, width).

    Returns:
        Whether each lane has a flag that is set.
    """
    return cast(Array, flags.any(axis=1))


def join(xp: Namespace, parts: list[Array]) -> Array:
    """Put arrays side by side.

    Args:
        xp: The array library.
        parts: Arrays of (lanes, width).

    Returns:
        One such array. A single part is returned itself.
    """
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def flat(values: Array) -> Array:
    """Flatten each lane's values.

    Args:
        values: An array with the lanes first.

    Returns:
        An array of (lanes, width).
    """
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def clip(xp: Namespace, values: Array | float, low: Array | float, high: Array | float) -> Array:
    """Do as `np.clip` does, without the microseconds that it spends on checks.

    Args:
        xp: The array library.
        values: The values.
        low: The lowest result.
        high: The highest.

    Returns:
        The clipped values.
    """
    return xp.minimum(xp.maximum(values, low), high)


def spread(xp: Namespace, values: Array, cells: np.ndarray, other: Array) -> Array:
    """Write values into some cells of an array's last axis, without changing the array.

    Args:
        xp: The array library.
        values: A column for each of the cells, or one column for all of them.
        cells: Indices into the last axis.
        other: The values of all the other cells.

    Returns:
        The new array.
    """
    column = np.full(other.shape[-1], -1)
    column[cells] = np.arange(len(cells)) % values.shape[-1]
    return xp.where(column >= 0, values[..., column.clip(0)], other)


def repeated(xp: Namespace, values: Array, times: int) -> Array:
    """Start a queue that is full of copies of one entry.

    Args:
        xp: The array library.
        values: The entry.
        times: The length of the queue.

    Returns:
        The queue, with its entries on the second axis.
    """
    return xp.asarray(values)[:, None].repeat(times, axis=1)


def enqueue(xp: Namespace, queue: Array, values: Array) -> Array:
    """Add an entry to a queue, and drop its oldest.

    Args:
        xp: The array library.
        queue: The entries on the second axis, oldest first. It is not changed.
        values: The new entry.

    Returns:
        The new queue.
    """
    return values[:, None] if queue.shape[1] == 1 else xp.concatenate([queue[:, 1:], values[:, None]], axis=1)


def lagged(xp: Namespace, queue: Array, steps: Array) -> Array:
    """Read an older entry of a queue.

    Args:
        xp: The array library.
        queue: The entries on the second axis, oldest first.
        steps: How much older than the newest it is, of shape (lanes, 1).

    Returns:
        Each lane's entry.
    """
    return queue[xp.arange(len(queue)), queue.shape[1] - 1 - steps[:, 0].astype(np.int32)]


def one_hot(xp: Namespace, values: Array, levels: DiscreteValues) -> Array:
    """Encode the discrete columns of an array as one-hot vectors.

    Args:
        xp: The array library.
        values: An array of (lanes, width).
        levels: The levels of each column.

    Returns:
        The encoded columns in float32, with the continuous ones as they were.
    """
    columns, level, is_discrete = _one_hot_table(levels)
    values = values[:, columns]
    return xp.where(is_discrete, values == level, values).astype(np.float32)


def has_unknown_level(values: Array, levels: DiscreteValues) -> bool:
    """Look for a discrete value that `one_hot` would encode as all zeros.

    Args:
        values: A NumPy array of (lanes, width).
        levels: The levels of each column.

    Returns:
        Whether there is one.
    """
    first, size = constant(levels, "int64").T
    return bool(np.count_nonzero((size > 0) & ((values < first) | (values >= first + size))))


@cache
def _one_hot_table(levels: DiscreteValues) -> tuple[np.ndarray, ...]:
    rows = [(column, first + k, size > 0) for column, (first, size) in enumerate(levels) for k in range(size or 1)]
    return tuple(np.array(part) for part in zip(*rows, strict=True))


@cache
def constant(values: tuple[object, ...], dtype: str = "float32") -> np.ndarray:
    """Convert one of the layout's tuples to an array, only once.

    Args:
        values: The tuple.
        dtype: The array's dtype.

    Returns:
        The array, which must not be changed.
    """
    return np.array(values, dtype)
