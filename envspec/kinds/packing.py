"""Packs what many lanes send through a pipe into a few arrays.

Pickle takes microseconds for each NumPy value, and a MuJoCo env's step gives about ten of them. The lanes nearly always
give values of one form, so each place in that form can travel as one array.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

_DEEPEST = 5  # an info may hold itself


class _Columns(NamedTuple):
    """Dicts with the same keys, or tuples of one type and length, as one packed column for each of their places."""

    container: Any
    keys: tuple[object, ...]
    columns: list[object]


def pack(values: Sequence[Any], depth: int = 0) -> object:
    """Prepare a value of each lane, which may be anything, for pickling."""
    if len(values) < 2 or depth == _DEEPEST or len(set(map(type, values))) > 1:
        return list(values)
    first = values[0]
    kind = type(first)
    if issubclass(kind, np.generic) and first.dtype.kind in "fiub":
        return np.array(values, kind)
    if kind is np.ndarray and first.ndim and first.dtype.kind in "fiub":
        are_alike = len({(each.shape, each.dtype) for each in values}) == 1
        return np.array(values) if are_alike else list(values)

    is_tuple = kind is tuple or (issubclass(kind, tuple) and hasattr(kind, "_make"))
    if kind is dict and first and len(set(map(tuple, values))) == 1:
        rows = [each.values() for each in values]
        keys = tuple(first)
    elif is_tuple and first and len(set(map(len, values))) == 1:
        rows = list(values)
        keys = ()
    else:
        return list(values)
    return _Columns(kind, keys, [pack(column, depth + 1) for column in zip(*rows, strict=True)])


def unpack(packed: Any) -> list[Any]:
    """Undo `pack`. The values get back the types that they had."""
    if not isinstance(packed, _Columns):
        return list(packed)
    return _rebuilt(packed, zip(*map(unpack, packed.columns), strict=True))


def unpack_one(packed: Any, index: int) -> Any:
    """Get one value of what `unpack` would give."""
    if not isinstance(packed, _Columns):
        return packed[index]
    return _rebuilt(packed, [[unpack_one(column, index) for column in packed.columns]])[0]


def _rebuilt(packed: _Columns, rows: Iterable[Sequence[object]]) -> list[Any]:
    if packed.container is dict:
        return [dict(zip(packed.keys, row, strict=True)) for row in rows]
    if packed.container is tuple:
        return list(map(tuple, rows))
    return list(map(packed.container._make, rows))
