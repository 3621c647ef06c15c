"""Makes up sensor values on which to compare the graph with the runtime.

They must be values that the runtime accepts. They should also be usual ones, or normalization would clip them all, and
hide a difference. So each random sample is moved to where training's statistics say that the observations were.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from envspec.control_loop import ControlLoop, LoopInput
from envspec.errors import EnvspecError
from envspec.runtime import Runtime
from envspec.stats.statistics import Stats

Sensors = dict[str, np.ndarray]
"""One lane's raw values, by the names that `Runtime.observe` takes."""

_MOST_TO_FIT = 1000
_NUDGE = 0.01


def sensor_values(loop: ControlLoop, stats: Stats, rng: np.random.Generator) -> Iterator[Sensors]:
    """Yield usual values and plain ones in turn, without end.

    Half of the plain ones are positive, as a `log` may need. Now and then all are zeros, as at a robot's rest.
    """
    inputs = loop.inputs()
    fit = _Fit(loop, stats)
    while True:
        for least in (0.1, -1):
            sensors = {name: _plain(each, least, rng) for name, each in inputs.items()}
            with suppress(EnvspecError):
                yield fit.made_usual(sensors, rng)
            yield sensors
        yield {name: np.zeros_like(values) for name, values in sensors.items()}


def _plain(given: LoopInput, least: float, rng: np.random.Generator) -> np.ndarray:
    values = rng.uniform(least, 1, math.prod(given.shape))
    for group, term in given.terms[:1]:
        levels = term.levels or term.choices
        if levels:
            first, size = np.array(levels).T
            values = np.where(size > 0, first + rng.integers(np.maximum(size, 1)), values)
        elif np.dtype(group.dtype).kind != "f":
            values = rng.integers(256 if group.dtype == "uint8" else 2, size=len(values)).astype(float)
    return values.astype(np.float32).reshape(given.shape)


class _Fit:
    """Moves the continuous inputs by one step of Gauss and Newton's method. That is exact for offsets and scales."""

    def __init__(self, loop: ControlLoop, stats: Stats) -> None:
        self._groups = {group.name: stats.observations[group.name] for group in loop.shown if group.normalize}
        raw = replace(loop.layout, groups=tuple(replace(group, normalize=None) for group in loop.layout.groups))
        self._shown = [group.name for group in loop.shown]
        self._runtime = Runtime(raw, groups=self._shown)
        self._places: list[tuple[str, tuple[int, ...]]] = []  # of the continuous values
        for name, each in loop.inputs().items():
            if not any(term.levels or np.dtype(group.dtype).kind != "f" for group, term in each.terms):
                self._places += [(name, index) for index in np.ndindex(each.shape)]
        self._inverse: np.ndarray | None = None

    def made_usual(self, sensors: Sensors, rng: np.random.Generator) -> Sensors:
        """Find inputs near the given ones whose normalized observation is a draw from the standard normal.

        This raises an `EnvspecError` if the runtime refuses the given ones.
        """
        if not self._groups or not 0 < len(self._places) <= _MOST_TO_FIT:
            return sensors
        scores = self._scores(sensors)
        if self._inverse is None:
            nudged = [self._scores(self._moved(sensors, step)) for step in _NUDGE * np.eye(len(self._places))]
            self._inverse = np.linalg.pinv((np.array(nudged) - scores).T / _NUDGE)
        return self._moved(sensors, self._inverse @ (rng.normal(size=len(scores)) - scores))

    def _moved(self, sensors: Sensors, steps: np.ndarray) -> Sensors:
        moved = {name: values.copy() for name, values in sensors.items()}
        for (name, index), step in zip(self._places, steps, strict=True):
            moved[name][index] += step
        return moved

    def _scores(self, sensors: Sensors) -> np.ndarray:
        """The first observation of an episode, in standard deviations from the mean."""
        self._runtime.reset()
        obs = self._runtime.observe(sensors)
        groups = obs if len(self._shown) > 1 else {self._shown[0]: obs}
        scores = [(groups[name] - each.mean) / np.sqrt(each.variance + 1e-8) for name, each in self._groups.items()]
        return np.concatenate(scores, axis=None)
