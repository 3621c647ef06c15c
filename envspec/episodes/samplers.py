"""Lays distributions out as the columns of a `Sampler`, so that an engine can draw all of them in a few array calls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from envspec.episodes.sampling import salts
from envspec.plan.values import FamilyColumns, Sampler
from envspec.spec.distributions import Distribution
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import Address
from envspec.stages.draws import DrawTable


class DrawEntry(NamedTuple):
    """Some neighbouring columns that are drawn from one distribution, or have a constant each. `address` seeds them."""

    address: Address
    width: int
    distribution: Distribution | np.ndarray


class SamplerRoom(NamedTuple):
    """The families and the length of table that a sampler keeps room for, so that others have its structure."""

    families: frozenset[str] = frozenset()
    table_size: int = 0

    @classmethod
    def for_any_of(cls, choices: Iterable[Iterable[Distribution]]) -> "SamplerRoom":
        """Find room that is enough for each of several samplers, given by their distributions."""
        families = set()
        table_size = 0
        for distributions in choices:
            table: list[float] = []
            for distribution in distributions:
                if distribution.size > 1:
                    families.add(distribution.family.key)
                    distribution.family.parameters(distribution.value, table)
            table_size = max(table_size, len(table))
        return cls(frozenset(families), table_size)


NO_ROOM = SamplerRoom()


def make_draw_table(entries: Sequence[DrawEntry]) -> DrawTable:
    """Give each of the entries that are drawn at one rate its columns and their salts, in order."""
    edges = np.cumsum([0, *(entry.width for entry in entries)]).tolist()
    columns = {entry.address: slice(*edges[index : index + 2]) for index, entry in enumerate(entries)}
    each = [salts(entry.address, entry.width) for entry in entries]
    return DrawTable(columns, np.concatenate([np.zeros(0, np.uint32), *each]))


def make_sampler(entries: Sequence[DrawEntry], room: SamplerRoom = NO_ROOM) -> Sampler:
    """Work out the parameters of each column of `make_draw_table`."""
    width = sum(entry.width for entry in entries)

    def unused(key: str) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(width, bool), np.zeros((FAMILIES[key].parameter_count, width))

    low, high = np.zeros((2, width))
    families = {key: unused(key) for key in room.families}
    table = list[float]()
    first = 0
    for _, count, distribution in entries:
        columns = slice(first, first + count)
        first = first + count
        if isinstance(distribution, np.ndarray):
            low[columns] = high[columns] = distribution
            continue
        low[columns], high[columns] = distribution.range
        if distribution.size > 1:
            family = distribution.family
            if family.key not in families:
                families[family.key] = unused(family.key)
            is_used, parameters = families[family.key]
            is_used[columns] = True
            parameters[:, columns] = np.array(family.parameters(distribution.value, table))[:, None]

    by_key = {key: FamilyColumns(families[key][0], tuple(families[key][1])) for key in sorted(families)}
    # The table is never empty, because the columns of other families look up an entry too.
    return Sampler(low, high, by_key, np.array(table + [0.0] * (max(room.table_size, 1) - len(table))))
