"""One item of the verdict, and the ways to name many things in few words."""

from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from envspec.compiler.program import Program
from envspec.spec.scalars import one_line

MOST_NAMES = 6
_MOST_LETTERS = 64


class Grade(IntEnum):
    """How bad a finding is. The worst comes first."""

    FAULT = auto()
    FAILS = auto()
    CUT_SHORT = auto()
    UNSURE = auto()
    WEAK = auto()
    HOLDS = auto()
    BASELINE = auto()
    NOTE = auto()


class Finding(NamedTuple):
    """A headline that can stand alone, and the evidence for it, if there is any. Neither has a full stop."""

    grade: Grade
    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}." if self.detail else f"{self.headline}."


def some(names: Sequence[str]) -> str:
    """Join names as in "a, b and c". Of many or long ones, the last are only counted."""
    return _joined([(one_line(name), 1) for name in names])


def some_variants(program: Program, names: Sequence[str]) -> str:
    """Join variants' names. If they do not all fit, the points of a sweep are counted under the sweep's name."""
    if _number_that_fit(names) == len(names):
        return some(names)

    sweeps = [program.variant(name).sweep for name in names]
    points = Counter(filter(None, sweeps))
    counts = {}
    for name, sweep in zip(names, sweeps, strict=True):
        if sweep and points[sweep] > 1:
            counts[f"{points[sweep]} points of {one_line(sweep)}"] = points[sweep]
        else:
            counts[one_line(name)] = 1
    return _joined(list(counts.items()))


def _joined(labels: list[tuple[str, int]]) -> str:
    """Each label comes with the number of things that it stands for."""
    shown = [label for label, _ in labels]
    fitting = _number_that_fit(shown)
    if fitting < len(shown):
        others = sum(count for _, count in labels[fitting:])
        shown[fitting:] = [f"{others:,} more"]
    if len(shown) == 1:
        return shown[0]
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def _number_that_fit(names: Sequence[str]) -> int:
    """The first is always named, however long it is."""
    count = min(len(names), MOST_NAMES)
    while count > 1 and sum(map(len, names[:count])) > _MOST_LETTERS:
        count -= 1
    return count
