"""Holds the infos of many lanes by key, which is how they travel from a worker and how a vector env hands them out.

So a step with workers builds no dict for a lane, unless somebody asks for it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envspec.kinds.packing import pack, unpack, unpack_one
from envspec.kinds.simulation import Info

PLAIN_NUMBERS = {float, int, bool, np.float64, np.float32, np.int64, np.bool_}


class InfoGroup(NamedTuple):
    """Some lanes whose infos have the same keys. Each key has a column: its values, or what `pack` made of them."""

    rows: np.ndarray
    columns: dict[str, Any]

    def packed(self) -> "InfoGroup":
        return InfoGroup(self.rows, {key: pack(column) for key, column in self.columns.items()})


def grouped(infos: Sequence[Info], rows: np.ndarray) -> list[InfoGroup]:
    """Sort the infos of the lanes `rows` by their keys. An env mostly has one set for a step, and one for a reset."""
    forms = list(map(tuple, infos))
    if forms and forms.count(forms[0]) == len(forms):
        return [_group(infos, rows)]

    by_form: dict[tuple[str, ...], list[int]] = {}
    for index, form in enumerate(forms):
        by_form.setdefault(form, []).append(index)
    return [_group([infos[index] for index in indices], rows[indices]) for indices in by_form.values()]


def _group(infos: Sequence[Info], rows: np.ndarray) -> InfoGroup:
    columns = zip(*[info.values() for info in infos], strict=True)
    return InfoGroup(rows, dict(zip(infos[0], columns, strict=True)))


class InfoTable(Sequence[Info]):
    """Each lane's info. Where a lane is in several groups, the last one holds."""

    def __init__(self, groups: Iterable[InfoGroup], count: int) -> None:
        given = list(groups)
        owners = np.zeros(count, int)
        for number, group in enumerate(given):
            owners[group.rows] = number
        # The groups that still hold for a lane, in the order of their first lanes.
        numbers = list(dict.fromkeys(owners.tolist()))
        self._groups = {number: given[number] for number in sorted(numbers)}
        self._owners = owners
        self.all_keys = list(dict.fromkeys(key for number in numbers for key in given[number].columns))

    @classmethod
    def of(cls, infos: Sequence[Info]) -> "InfoTable":
        if type(infos) is InfoTable:
            return infos
        return cls(grouped(infos, np.arange(len(infos))), len(infos))

    def updated(self, groups: Iterable[InfoGroup]) -> "InfoTable":
        """Return a table in which some lanes have new infos."""
        return InfoTable([*self._groups.values(), *groups], len(self))

    def numbers(self, key: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Stack a key's values, with zero where a lane has none, and flag those that have one.

        Returns None unless they are all plain numbers.
        """
        parts = {}
        for number, group in self._groups.items():
            if key in group.columns:
                part = _as_numbers(group.columns[key])
                if part is None:
                    return None
                parts[number] = part

        if len(parts) == 1 == len(self._groups):
            return parts.popitem()[1], np.ones(len(self), bool)
        values = np.zeros(len(self), np.result_type(*parts.values()))
        is_given = np.zeros(len(self), bool)
        for number, group in self._groups.items():
            values[group.rows] = parts.get(number, 0)
            is_given[group.rows] = number in parts
        return values, is_given

    def __len__(self) -> int:
        return len(self._owners)

    def __getitem__(self, row: Any) -> Any:
        group = self._groups[self._owners[row]]
        index = int(group.rows.searchsorted(row))
        return {key: unpack_one(column, index) for key, column in group.columns.items()}

    def __iter__(self) -> Iterator[Info]:
        infos: list[Info] = [{}] * len(self)
        for rows, columns in self._groups.values():
            for row, *values in zip(rows.tolist(), *map(unpack, columns.values()), strict=True):
                infos[row] = dict(zip(columns, values, strict=True))
        return iter(infos)


def are_empty(infos: Sequence[Info]) -> bool:
    """Whether no lane's info has a key."""
    return not (infos.all_keys if type(infos) is InfoTable else any(infos))


def _as_numbers(column: Any) -> np.ndarray | None:
    """Make a new array of a column of plain numbers."""
    if type(column) is np.ndarray:
        are_plain = column.ndim == 1 and column.dtype.type in PLAIN_NUMBERS
    else:
        are_plain = type(column) in (tuple, list) and PLAIN_NUMBERS.issuperset(map(type, column))
    return np.array(column) if are_plain else None
