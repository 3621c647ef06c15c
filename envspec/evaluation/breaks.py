"""Finds where a score falls below a bar, along one line, with few episodes. It knows nothing of envs.

A grid with a point at every 2% of the range would play 51 values. This plays the episodes of 10. Bisection takes eight
or nine of those, for both sides of nominal together. But it would step over a dip in the score, so the rest go into a
scan of all the points with a few episodes each, and a dip that the scan sees is tried first. A few more values
are played where the result would otherwise contradict the scan, or leave open whether training's range holds.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

_BUDGET = 10
_MOST_FOR_THE_SCAN = 2
_MOST_SUSPECTS = 3
PRECISION = 0.02
"""The share of the searched range by which a break may be off."""
_WIDEST_CELL = 2 * PRECISION - 1e-4  # the middle of the cell is what is reported

Play = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes a value and the number of a start for each of some episodes, and gives their scores."""


class NotYetPlayed(Exception):
    """A `Play` may raise this, and have the episodes played later. The search is then run again from its beginning."""


class Bar(NamedTuple):
    """A value holds if the mean score of `starts` episodes, which start alike at every value, reaches `least`.

    `spread` is the standard deviation of their scores at nominal.
    """

    least: float
    starts: int
    spread: float


class _Scanned(NamedTuple):
    """The points on one side that clearly fail, going outwards. The first of them is a `dip` if a later point holds."""

    suspects: Sequence[float] = ()
    dip: float | None = None


def find_breaks(
    play: Play,
    bar: Bar,
    nominal: float,
    searched: tuple[float, float],
    is_whole: bool = False,
    holds: bool = True,
    edges: Sequence[float] = (),
    required: Sequence[float] = (),
) -> tuple[float | None, float | None]:
    """Find the nearest break below `nominal` and the nearest above it, or None. If nominal fails, it is both.

    Unless nominal is known to hold, it is played first. The `required` values are played unless a nearer one fails.
    The `edges` are values for which it matters on which side of them a break lies, however close it is. `NotYetPlayed`
    is passed on once both sides have asked for what they need next.
    """
    if not holds and not _holds(play, bar, nominal):
        return nominal, nominal
    sides = [_points(nominal, end, searched[1] - searched[0], is_whole) for end in searched]

    # The scan gets what nominal and the two bisections leave of the budget.
    for_bisection = sum(len(points).bit_length() for points in sides)
    spare = min(_MOST_FOR_THE_SCAN, _BUDGET - (not holds) - for_bisection)
    scans = _scan(play, bar, sides, spare * bar.starts)

    breaks = []
    for points, scanned in zip(sides, scans, strict=True):
        side = _Side(play, bar, nominal, points)
        with suppress(NotYetPlayed):
            side.bisect(scanned.dip)
            side.verify([*scanned.suspects[:_MOST_SUSPECTS], *required])
            side.settle(edges)
            breaks.append(side.found(is_whole))
    if len(breaks) < len(sides):
        raise NotYetPlayed
    return breaks[0], breaks[1]


class _Side:
    """The search on one side of nominal. It closes in on the break from a value that holds and one that fails."""

    def __init__(self, play: Play, bar: Bar, nominal: float, points: np.ndarray) -> None:
        self._play = play
        self._bar = bar
        self._nominal = nominal
        self._points: list[float] = points.tolist()
        self._holding = [nominal]
        self._failing: float | None = None

    def bisect(self, dip: float | None = None) -> None:
        """Halve the open points until none is left. A dip in their nearer half is tried in the middle's place."""
        while True:
            untried = self._between(self._inner(), self._points)
            if not untried:
                return
            middle = (len(untried) - 1) // 2
            if dip is not None and dip in untried[:middle]:
                self._try(dip)
            else:
                self._try(untried[middle])

    def verify(self, values: Sequence[float]) -> None:
        """Play those that lie before the break. If one fails, the break is nearer."""
        for value in self._between(self._nominal, values):
            if value not in self._holding and not self._try(value):
                self.bisect()
                return

    def settle(self, edges: Sequence[float]) -> None:
        """Play the edges that lie in the last open cell, so that the break is on one side of each."""
        for value in self._between(self._inner(), edges):
            if not self._try(value):
                return

    def found(self, is_whole: bool) -> float | None:
        """The middle of the last open cell, or None if nothing has failed."""
        if self._failing is None:
            return None
        half = (self._failing - self._inner()) / 2
        return self._failing - (math.trunc(half) if is_whole else half)

    def _try(self, value: float) -> bool:
        holds = _holds(self._play, self._bar, value)
        if holds:
            self._holding.append(value)
        else:
            self._failing = value
        return holds

    def _inner(self) -> float:
        """The furthest value that has held, before the nearest that has failed."""
        return [self._nominal, *self._between(self._nominal, self._holding)][-1]

    def _between(self, inner: float, values: Sequence[float]) -> list[float]:
        """Those beyond `inner`, within the search and before the nearest value that has failed, going outwards."""
        if not self._points:
            return []
        outer = self._points[-1] if self._failing is None else self._failing
        low, high = sorted((inner, outer))
        inside = {value for value in values if low <= value <= high} - {inner, self._failing}
        return sorted(inside, key=lambda value: abs(value - self._nominal))


def _holds(play: Play, bar: Bar, value: float) -> bool:
    return bool(play(np.full(bar.starts, value), np.arange(bar.starts)).mean() >= bar.least)


def _points(nominal: float, end: float, width: float, is_whole: bool) -> np.ndarray:
    """The values to try on one side, from nominal outwards: as many as the bisection that it needs can tell apart."""
    cells = math.ceil(abs(end - nominal) / (_WIDEST_CELL * width))
    points = np.linspace(nominal, end, 2 ** cells.bit_length())
    if is_whole:
        points = points.round()
    distinct = list(dict.fromkeys(points.tolist()))
    return np.array(distinct[1:])


def _scan(play: Play, bar: Bar, sides: Sequence[np.ndarray], episodes: int) -> list[_Scanned]:
    """Spread some episodes evenly over the points of both sides."""
    everywhere = [(side, index) for side, points in enumerate(sides) if len(points) > 2 for index in range(len(points))]
    count = min(episodes, len(everywhere))
    if count <= 0:
        return [_Scanned()] * len(sides)
    places = [everywhere[int((number + 0.5) * len(everywhere) / count)] for number in range(count)]
    repeats = min(episodes // count, bar.starts)

    values = np.repeat([sides[side][index] for side, index in places], repeats)
    starts = np.tile(np.arange(repeats), count)
    means = play(values, starts).reshape(count, repeats).mean(axis=1)

    # This is two standard errors of the difference between the mean of a few starts and the mean of all.
    clearly = bar.least - 2 * bar.spread * math.sqrt(1 / repeats - 1 / bar.starts)

    def scanned(side: int) -> _Scanned:
        own = [(index, mean) for (place, index), mean in zip(places, means, strict=True) if place == side]
        last_holding = max((index for index, mean in own if mean >= bar.least), default=-1)
        failing = [index for index, mean in own if mean < clearly]
        suspects = sides[side][failing].tolist()
        if failing and failing[0] < last_holding:
            return _Scanned(suspects, dip=suspects[0])
        return _Scanned(suspects)

    return [scanned(side) for side in range(len(sides))]
