"""Small array and tree helpers that work without JAX."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from envspec.plan.layout import Levels
from envspec.plan.plan import Array

Namespace = Any


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Map over nested dicts and tuples. Dict keys come out sorted, and None stays None."""
    # The host engine maps small trees at every step, so the usual cases come first and skip a call.
    if (kind := type(tree)) is np.ndarray:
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


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    tree_map(found.append, tree)
    return found


def unstack(tree: Any, lanes: int) -> list[Any]:
    """A batch as one tree for each lane."""
    if not isinstance(tree, (dict, tuple)):
        return list(itertools.islice(tree, lanes))  # an array's iterator ends on an IndexError, which is slow
    if isinstance(tree, tuple):
        return list(zip(*[unstack(part, lanes) for part in tree], strict=True)) or [()] * lanes
    rows: list[dict[Any, Any]] = [{} for _ in range(lanes)]
    for key, part in tree.items():
        for row, values in zip(rows, unstack(part, lanes), strict=True):
            row[key] = values
    return rows


def dig(tree: Any, path: Iterable[Any]) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def where(xp: Namespace, lanes: Array, chosen: Array, other: Array) -> Array:
    return xp.where(lanes.reshape(-1, *[1] * (other.ndim - 1)), chosen, other)


def select(xp: Namespace, lanes: Array, chosen: Any, other: Any) -> Any:
    """The tree `other`, with `chosen` in the lanes that are true."""
    if never(xp, lanes):
        return other
    return tree_map(lambda a, b: where(xp, lanes, a, b), chosen, other)


def never(xp: Namespace, lanes: Array) -> bool:
    """Whether work for these lanes can be skipped. Only the host can know."""
    return xp is np and not np.count_nonzero(lanes)


def join(xp: Namespace, parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def flat(values: Array) -> Array:
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def clip(xp: Namespace, values: Array, low: Any, high: Any) -> Array:
    return xp.minimum(xp.maximum(values, low), high)  # np.clip spends microseconds on checks


def spread(xp: Namespace, values: Array, cells: np.ndarray, other: Array) -> Array:
    """`other`, with `values` at `cells` of its last axis. A single value goes to all of the cells."""
    column = np.full(other.shape[-1], -1)
    column[cells] = np.arange(len(cells)) % values.shape[-1]
    return xp.where(column >= 0, values[..., column.clip(0)], other)


def repeated(xp: Namespace, values: Array, times: int) -> Array:
    """A queue of `times` copies, on a new second axis."""
    return xp.asarray(values)[:, None].repeat(times, axis=1)


def enqueue(xp: Namespace, queue: Array, values: Array) -> Array:
    return values[:, None] if queue.shape[1] == 1 else xp.concatenate([queue[:, 1:], values[:, None]], axis=1)


def lagged(xp: Namespace, queue: Array, steps: Array) -> Array:
    """For each lane, the entry that is `steps` older than the newest."""
    return queue[xp.arange(len(queue)), queue.shape[1] - 1 - steps[:, 0].astype(np.int32)]


def one_hot(xp: Namespace, values: Array, levels: Levels) -> Array:
    columns, level, is_discrete = _one_hot_table(levels)
    values = values[:, columns]
    return xp.where(is_discrete, values == level, values).astype(np.float32)


def has_unknown_level(values: np.ndarray, levels: Levels) -> bool:
    first, size = constant(levels, "int64").T
    return bool(np.count_nonzero((size > 0) & ((values < first) | (values >= first + size))))


@cache
def _one_hot_table(levels: Levels) -> tuple[np.ndarray, ...]:
    rows = [(column, first + k, size > 0) for column, (first, size) in enumerate(levels) for k in range(size or 1)]
    return tuple(np.array(part) for part in zip(*rows, strict=True))


@cache
def constant(values: tuple[Any, ...], dtype: str = "float32") -> np.ndarray:
    return np.array(values, dtype)
