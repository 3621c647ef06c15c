"""Distributions to the columns of a `Sampler`."""

import math
from typing import NamedTuple

import numpy as np

from envspec.plan.plan import DrawTable, Sampler
from envspec.spec.distributions import Distribution, Normal
from envspec.spec.nodes import Address
from envspec.stages.draws import salts


class Entry(NamedTuple):
    address: Address
    width: int
    distribution: Distribution | np.ndarray  # an array holds a constant for each column


class _Column(NamedTuple):
    start: float
    span: float
    low: float
    high: float
    kind: str = "uniform"
    mean: float = 0.0
    std: float = 0.0


def draw_table(entries: list[Entry]) -> DrawTable:
    edges = np.cumsum([0, *(entry.width for entry in entries)]).tolist()
    columns = {entry.address: slice(*edges[index : index + 2]) for index, entry in enumerate(entries)}
    return DrawTable(columns, np.concatenate([np.zeros(0, np.uint32), *(salts(e.address, e.width) for e in entries)]))


def sampler(entries: list[Entry], room_for_choices: int | None = None) -> Sampler:
    """With `room_for_choices`, every optional part is present, so that any distributions give the same structure."""
    columns: list[_Column] = []
    choices: list[float] = []
    for _, width, distribution in entries:
        if isinstance(distribution, np.ndarray):
            columns += [_Column(value, 0, value, value) for value in distribution.tolist()]
        else:
            columns += [_column(distribution, choices)] * width
    start, span, low, high, mean, std = (
        np.array([getattr(column, name) for column in columns], float)
        for name in ("start", "span", "low", "high", "mean", "std")
    )

    def of(*kinds: str) -> np.ndarray | None:
        claimed = np.array([column.kind in kinds for column in columns], bool)
        return claimed if claimed.any() or room_for_choices else None

    normal, choice = of("normal"), of("choice")
    table = np.array(choices + [0.0] * ((room_for_choices or 0) - len(choices)))
    return Sampler(
        start,
        span,
        low,
        high,
        normal=None if normal is None else (normal, mean, std),
        log=of("log_uniform"),
        whole=of("integers", "choice"),
        choice=None if choice is None else (choice, table),
    )


def _column(distribution: Distribution, choices: list[float]) -> _Column:
    low, high = distribution.range
    if low == high or distribution.uniform:
        return _Column(low, high - low, low, high)
    if distribution.log_uniform:
        return _Column(math.log(low), math.log(high) - math.log(low), low, high, "log_uniform")
    if distribution.integers:
        return _Column(low, high - low + 1, low, high, "integers")
    if distribution.normal:
        return _normal(distribution.normal)
    assert distribution.choice
    choices += sorted(distribution.choice)
    return _Column(len(choices) - len(distribution.choice), len(distribution.choice), low, high, "choice")


def _normal(normal: Normal) -> _Column:
    mean = normal.mean or 0.0
    # Probabilities are precise near zero and not near one, so an upper tail is drawn as a mirrored lower one.
    std = -normal.std if normal.bounds[0] > mean else normal.std
    first, last = sorted(math.erfc((mean - end) / std / math.sqrt(2)) / 2 for end in normal.bounds)
    return _Column(first, last - first, *normal.bounds, "normal", mean, std)
