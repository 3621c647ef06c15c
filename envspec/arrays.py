"""Helpers for arrays and for trees of arrays, which work alike on NumPy and on JAX without importing JAX.

`xp` is the array library: `numpy` or `jax.numpy`. A tree is an array, None, or a dict or a tuple of trees. Unless a
function says otherwise, the lanes are the first axis, and `lanes` has a flag for each. Nothing is changed in place.

A queue keeps each lane's latest entries on its second axis, oldest first.
"""

import itertools
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from envspec.tracing.tracer import Tracer, untraced
from envspec.types import Array, DiscreteValues, Namespace

LANES_AT_ONCE = 512


class Random(NamedTuple):
    """A counter-based random generator for one array library.

    Attributes:
        fold: Derives a new key for each lane from its key and a number.
        uniform: Gives a number in (0, 1) for each lane's key and each column's salt.
        normal_quantile: The inverse CDF of the standard normal distribution.
    """

    xp: Namespace
    fold: Callable[[Array, Array | int], Array]
    uniform: Callable[[Array, np.ndarray], Array]
    normal_quantile: Callable[[Array], Array]


Tree = TypeVar("Tree")

_FEW_LANES = 64  # up to here, a call of NumPy costs more than a copy of its arguments


def tree_map(function: Callable[..., object], tree: Any, *others: Any) -> Any:
    """Apply a function to the matching leaves of some trees. The result's dicts have sorted keys, and None stays."""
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
    """List the leaves of a tree, in the order in which `tree_map` visits them."""
    found: list[object] = []
    tree_map(found.append, tree)
    return found


def unstack(tree: Any, lanes: int) -> list[Any]:
    """Split a batch into one tree for each lane, of views. It needs their number, which an empty tree cannot tell."""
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
    """Follow keys and indices into a tree. A part that is not there raises a `LookupError`."""
    for key in path:
        tree = tree[key]
    return tree


def where(xp: Namespace, lanes: Array, chosen: Array | float, other: Array) -> Array:
    """Take `chosen` in the flagged lanes, and `other` in the rest. The result has the shape of `other`."""
    return xp.where(lanes.reshape(-1, *[1] * (other.ndim - 1)), chosen, other)


def select(xp: Namespace, lanes: Array, chosen: Tree, other: Tree) -> Tree:
    """Do as `where` does, with two trees."""
    if type(lanes) is np.ndarray and known_all_false(xp, lanes):  # a trace should hold whichever flags are set
        return other
    return tree_map(lambda first, second: where(xp, lanes, first, second), chosen, other)


def replace_lanes(xp: Namespace, lanes: Array, new: Tree, old: Tree) -> Tree:
    """Replace some lanes of a tree.

    With NumPy, `lanes` has their indices and `new` only their rows. Under `jit` shapes must be fixed, so there `lanes`
    has a flag and `new` a row for every lane.
    """
    if xp is not np:
        return select(xp, lanes, new, old)
    return tree_map(lambda everyone, some: _with_rows(everyone, lanes, some), old, new)


@untraced
def _with_rows(everyone: Array, rows: Array, some: Array) -> Array:
    result = np.array(everyone)
    result[rows] = some
    return result


def rows_of(xp: Namespace, lanes: Array | None, values: Array) -> Array:
    """Take the rows that `replace_lanes` would replace, or all if `lanes` is None."""
    return values[lanes] if xp is np and lanes is not None else values


def in_lanes(xp: Namespace, lanes: Array, function: Callable[..., Tree], *arguments: Any) -> Tree:
    """Call a function that treats each lane by itself, where only the flagged lanes' results matter.

    NumPy leaves the others out, and gives zeros for them. At least one must be flagged.
    """
    if xp is not np:
        return function(*arguments)
    rows = np.flatnonzero(lanes)
    results = function(*tree_map(lambda values: values[rows], arguments))
    return tree_map(lambda some: _with_rows(np.zeros((len(lanes), *some.shape[1:]), some.dtype), rows, some), results)


def in_parts(xp: Namespace, lanes: int, function: Callable[[Tree], Array], tree: Tree) -> Array:
    """Call a function that treats each lane by itself. NumPy takes a part at a time, which keeps its arrays small."""
    if xp is not np:
        return function(tree)
    parts = [slice(first, first + LANES_AT_ONCE) for first in range(0, lanes, LANES_AT_ONCE)]
    return np.concatenate([function(tree_map(itemgetter(part), tree)) for part in parts])


def repeat_while(xp: Namespace, goes_on: Callable[[Tree], object], step: Callable[[Tree], Tree], state: Tree) -> Tree:
    """Run a loop whose end depends on the values, which under `jit` only JAX's own loop can."""
    if xp is not np:  # so the caller has imported JAX, which this module must not
        return sys.modules["jax"].lax.while_loop(goes_on, step, state)
    while goes_on(state):
        state = step(state)
    return state


def known_all_false(xp: Namespace, lanes: Array) -> bool:
    """Whether no flag is set, so that some work can be skipped. JAX cannot know that while it traces."""
    return xp is np and _is_all_false(lanes)


@untraced
def _is_all_false(lanes: Array) -> bool:
    return not np.count_nonzero(lanes)


@untraced
def all_within(values: Array, limit: float) -> bool:
    """Whether no value of a NumPy array is a NaN, or larger in size than a limit.

    `argmax` stops at a NaN, and is the quickest of NumPy's reductions on small arrays. A dot product is as quick, but
    on large ones it wakes BLAS's threads, which then spin on the cores that the physics needs.
    """
    if not values.size:
        return True
    values = cast("np.ndarray", values).ravel("K")
    return values.item(values.argmax()) <= limit and values.item(values.argmin()) >= -limit


@untraced
def each_within(arrays: list[Array], limit: float) -> bool:
    """Do as `all_within` does, with several NumPy arrays of (lanes, width)."""
    if len(arrays) > 2 and len(arrays[0]) <= _FEW_LANES:
        return all_within(np.concatenate(arrays, axis=1), limit)
    return all(all_within(values, limit) for values in arrays)


def as_array(xp: Namespace, values: Array, dtype: type | None = None) -> Array:
    """Do as `xp.asarray` does, which NumPy does not pass on to a tracer."""
    if isinstance(values, Tracer):
        return values.astype(dtype or values.dtype, copy=False)
    return xp.asarray(values, dtype)


def any_in_lane(flags: Array) -> Array:
    """Reduce flags of (lanes, width) to one for each lane."""
    return cast(Array, flags.any(axis=1))


def join(xp: Namespace, parts: list[Array]) -> Array:
    """Put arrays of (lanes, width) side by side. A single one is returned itself, and not copied."""
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)


def by_column(xp: Namespace, values: Array) -> Array:
    """Copy a NumPy array with its lanes side by side, so that inner loops run over them and not over a few values."""
    return cast("np.ndarray", values).copy("F") if xp is np else values


def as_index(positions: np.ndarray) -> slice | np.ndarray:
    """Turn positions that rise evenly into a slice, which needs no copy."""
    steps = set(np.diff(positions).tolist()) or {1}
    if len(steps) > 1 or min(steps) < 1 or not len(positions):
        return positions
    return slice(int(positions[0]), int(positions[-1]) + 1, steps.pop())


def flat(values: Array) -> Array:
    """Reshape an array to (lanes, width)."""
    return values if values.ndim == 2 else values.reshape(len(values), -1)


def clip(xp: Namespace, values: Array | float, low: Array | float, high: Array | float) -> Array:
    """Do as `np.clip` does, without the microseconds that it spends on checks."""
    return xp.minimum(xp.maximum(values, low), high)


def spread(xp: Namespace, values: Array, cells: np.ndarray, other: Array) -> Array:
    """Return `other` with `values` in some `cells` of its last axis. A single column goes to all the cells."""
    column = np.full(other.shape[-1], -1)
    column[cells] = np.arange(len(cells)) % values.shape[-1]
    return xp.where(column >= 0, values[..., column.clip(0)], other)


def repeated(xp: Namespace, values: Array, times: int) -> Array:
    """Start a queue that holds `times` copies of one entry."""
    return as_array(xp, values)[:, None].repeat(times, axis=1)


def enqueue(xp: Namespace, queue: Array, values: Array) -> Array:
    """Add an entry to a queue, and drop its oldest."""
    if queue.shape[1] == 1:
        return values[:, None]
    return xp.concatenate([queue[:, 1:], values[:, None]], axis=1)


def lagged(xp: Namespace, queue: Array, steps: Array) -> Array:
    """Read the entry that is `steps` older than a queue's newest. `steps` has the shape (lanes, 1)."""
    return queue[xp.arange(len(queue)), queue.shape[1] - 1 - steps[:, 0].astype(np.int32, copy=False)]


def one_hot(xp: Namespace, values: Array, discrete: DiscreteValues) -> Array:
    """Encode the discrete columns of (lanes, width) as one-hot vectors, and keep the others. All become float32."""
    columns, hot_value, is_discrete = _one_hot_table(discrete)
    values = values[:, columns]
    return xp.where(is_discrete, values == hot_value, values).astype(np.float32)


def has_unknown_value(values: Array, discrete: DiscreteValues) -> bool:
    """Whether a NumPy array has a discrete value that `one_hot` would encode as all zeros."""
    first, size = constant(discrete, "int64").T
    return bool(np.count_nonzero((size > 0) & ((values < first) | (values >= first + size))))


@cache
def _one_hot_table(discrete: DiscreteValues) -> tuple[np.ndarray, ...]:
    """For each encoded column: the column that it reads, the value that makes it 1, and whether it is discrete."""
    rows = []
    for column, (first, size) in enumerate(discrete):
        rows += [(column, first + index, size > 0) for index in range(size or 1)]
    return tuple(np.array(part) for part in zip(*rows, strict=True))


@cache
def constant(values: tuple[object, ...], dtype: str = "float32") -> np.ndarray:
    """Convert one of the layout's tuples to an array, only once. All callers share it, so none may change it."""
    return np.array(values, dtype)
