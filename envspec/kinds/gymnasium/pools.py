"""The single envs of a batch, in this process. `workers.py` spreads such pools over other processes."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from envspec.kinds.base import Recipe
from envspec.kinds.gymnasium.lane import Duties, Lane

Arguments = Iterable[tuple[Any, ...]]


class LocalPool:
    def __init__(self, recipe: Recipe, duties: Duties, render_mode: str | None, count: int) -> None:
        self._lanes = [Lane(recipe, duties, render_mode) for _ in range(count)]

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        """Call a method of `Lane` on some of the lanes, each with its own arguments."""
        lanes = self._lanes
        return [getattr(lanes[row], method)(*own) for row, own in zip(rows, arguments, strict=True)]

    def close(self) -> None:
        """Close every env, also if one of them raises."""
        with ExitStack() as closing:
            for lane in reversed(self._lanes):
                closing.callback(lane.env.close)
