"""Holds the single envs of a batch in this process. `workers.py` spreads such pools over other processes."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from envspec.kinds.gymnasium.lane import Lane, LanePlan, LaneStart
from envspec.kinds.recipe import Recipe

Output = tuple[Any, ...]
"""A `LaneOutput`, or a plain tuple of its first fields."""
_STEP = operator.attrgetter("step")
Arguments = Iterable[tuple[object, ...]]


class LocalPool:
    """Some lanes, which are called one after another."""

    def __init__(self, recipe: Recipe, config: LanePlan, render_mode: str | None, count: int) -> None:
        self._lanes = [Lane(recipe, config, render_mode) for _ in range(count)]

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        """Call a method of `Lane` on some lanes, each with its own arguments, and return the results in their order."""
        lanes = self._lanes
        return [getattr(lanes[row], method)(*own) for row, own in zip(rows, arguments, strict=True)]

    def restart(self, rows: Sequence[int], starts: Sequence[LaneStart]) -> dict[int, Output]:
        """Reset some lanes, which the next `step` will skip, and return their outputs by lane.

        A pool may leave the resets to that step, which then returns the outputs instead.
        """
        return dict(zip(rows, self.map("reset", rows, zip(starts)), strict=True))

    def step(self, skipped: Sequence[int], outputs: Sequence[Output], *columns: Sequence[object]) -> list[Output]:
        """Step all but the `skipped` lanes, which keep their last `outputs`. A column is an argument of `Lane.step`.

        This is `map` for the one call that is made at every step, with no Python code for each lane.
        """
        steps = list(map(_STEP, self._lanes))
        for row in skipped:
            steps[row] = lambda *_, last=outputs[row]: last
        return list(map(operator.call, steps, *columns))

    def close(self) -> None:
        """Close every env, also if one of them raises. The first such error is raised at the end."""
        failure = None
        for lane in self._lanes:  # an ExitStack cannot be used while the interpreter shuts down
            try:
                lane.env.close()
            except BaseException as error:
                failure = failure or error
        if failure:
            raise failure
