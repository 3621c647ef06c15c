"""Finds where a return falls below a bar, along one line, with few episodes. It knows nothing of envs.

A grid with a point at every 2% of the range would play 51 values. This plays the episodes of 10. Bisection takes eight
or nine of those, for both sides of nominal together. But it would step over a dip in the return, so the rest go into a
scan of all the points with a few episodes each, and a dip that the scan sees is tried first.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_BUDGET, _MOST_FOR_THE_SCAN = 10, 2
_WIDEST_CELL = 0.0399  # of the searched range. The middle of the cell is then within 2% of the break.

Play = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes a value and the number of a start for each of some episodes, and gives their returns."""


class Bar(NamedTuple):
    """What a value must reach to hold.

    Attributes:
        least: The lowest mean return.
        starts: The number of episodes in that mean. They have the same starts at every value.
        spread: The standard deviation of their returns at nominal.
    """

    least: float
    starts: int
    spread: float


def find_breaks(
    play: Play, bar: Bar, nominal: float, searched: tuple[float, float], is_whole: bool = False, holds: bool = True
) -> tuple[float | None, float | None]:
    """Search on both sides of a value.

    Args:
        play: Plays episodes, at most `bar.starts` in a call.
        bar: What a value must reach.
        nominal: The value from which the search goes outwards.
        searched: The lowest and the highest value to try.
        is_whole: Whether only whole numbers can be tried.
        holds: Whether that value is known to hold. If not, it is played first.

    Returns:
        The break that is nearest to nominal below it, and the one above it. Each is None if there is none. If
        nominal fails, it is both.
    """
    if not holds and not _holds(play, bar, nominal):
        return nominal, nominal
    sides = [_points(nominal, end, searched[1] - searched[0], is_whole) for end in searched]
    spare = min(_MOST_FOR_THE_SCAN, _BUDGET - (not holds) - sum(len(points).bit_length() for points in sides))
    low, high = (
        _bisect(play, bar, nominal, points, dip, is_whole)
        for points, dip in zip(sides, _scan(play, bar, sides, spare * bar.starts), strict=True)
    )
    return low, high


def _holds(play: Play, bar: Bar, value: float) -> bool:
    return bool(play(np.full(bar.starts, value), np.arange(bar.starts)).mean() >= bar.least)


def _points(nominal: float, end: float, width: float, is_whole: bool) -> np.ndarray:
    """The values to try on one side, from nominal outwards: as many as the bisection that it needs can tell apart."""
    cells = math.ceil(abs(end - nominal) / (_WIDEST_CELL * width))
    points = np.linspace(nominal, end, 2 ** cells.bit_length())
    return np.array(list(dict.fromkeys((points.round() if is_whole else points).tolist()))[1:])


def _scan(play: Play, bar: Bar, sides: Sequence[np.ndarray], episodes: int) -> list[int | None]:
    """For each side, the first point that clearly fails although a later one holds."""
    everywhere = [(side, index) for side, points in enumerate(sides) if len(points) > 2 for index in range(len(points))]
    if (count := min(episodes, len(everywhere))) <= 0:
        return [None] * len(sides)
    places = [everywhere[int((number + 0.5) * len(everywhere) / count)] for number in range(count)]
    repeats = min(episodes // count, bar.starts)
    values = np.repeat([sides[side][index] for side, index in places], repeats)
    starts = np.tile(np.arange(repeats), count)
    calls = [slice(first, first + bar.starts) for first in range(0, len(values), bar.starts)]
    means = np.concatenate([play(values[own], starts[own]) for own in calls]).reshape(count, repeats).mean(axis=1)
    # This is two standard errors of the difference between the mean of a few starts and the mean of all.
    clearly = bar.least - 2 * bar.spread * math.sqrt(1 / repeats - 1 / bar.starts)

    def first_dip(side: int) -> int | None:
        own = [(index, mean) for (place, index), mean in zip(places, means, strict=True) if place == side]
        last_holding = max((index for index, mean in own if mean >= bar.least), default=-1)
        return next((index for index, mean in own if mean < clearly and index < last_holding), None)

    return [first_dip(side) for side in range(len(sides))]


def _bisect(play: Play, bar: Bar, nominal: float, points: np.ndarray, dip: int | None, is_whole: bool) -> float | None:
    holds, fails = -1, len(points)  # these two stand for nominal, and for no break at all
    while fails - holds > 1:
        middle = (holds + fails) // 2
        tried = dip if dip is not None and holds < dip < middle else middle
        if _holds(play, bar, points[tried]):
            holds = tried
        else:
            fails = tried
    if fails == len(points):
        return None
    inner, outer = nominal if holds < 0 else float(points[holds]), float(points[fails])
    return outer - math.trunc((outer - inner) / 2) if is_whole else (inner + outer) / 2
