"""Decides when a function is traced, and runs the trace that fits its arguments."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from envspec.tracing.program import MISMATCH
from envspec.tracing.tracer import Trace

Result = TypeVar("Result")
Traced = Callable[[tuple[Any, ...]], Any]

PATIENCE = 32
"""The calls that fit no trace before a new one is made. Tracing takes about as long as that many calls."""

_USUAL_TRACES = 4
_MOST_TRACES = 16


class Traces:
    """The traces of some functions. A copy or a pickle starts without any."""

    def __init__(self) -> None:
        self._traces: dict[object, tuple[Traced, ...]] = {}  # of each function, with the last one that has fitted first
        self._calls_to_wait: dict[object, float] = {}
        self._made = Counter[object]()

    def __reduce__(self) -> tuple[type["Traces"], tuple[()]]:
        return Traces, ()

    @np.errstate(all="ignore")
    def run(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Give `function(*arguments)`, without NumPy's warnings. The function must be pure.

        Any argument that is no array, tuple, list or dict counts as a constant, and must not change within.
        """
        traces = self._traces.get(function, ())
        for traced in traces:
            result = traced(arguments)
            if result is not MISMATCH:
                if traced is not traces[0]:
                    self._put_first(function, traced)
                return result

        result = function(*arguments)
        self._calls_to_wait[function] = self._calls_to_wait.get(function, PATIENCE) - 1
        if self._calls_to_wait[function] <= 0:
            self._add(function, arguments)
        return result

    def _add(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        try:
            self._put_first(function, Trace().of(function, arguments))
        except Exception:  # it has just run on these very arrays, so only the tracers can be at fault
            self._calls_to_wait[function] = np.inf
            return
        # Arguments that keep changing their form are traced more and more seldom.
        self._made[function] += 1
        self._calls_to_wait[function] = PATIENCE * 2 ** (self._made[function] // _USUAL_TRACES)

    def _put_first(self, function: object, traced: Traced) -> None:
        others = [each for each in self._traces.get(function, ()) if each is not traced]
        self._traces[function] = (traced, *others)[:_MOST_TRACES]
