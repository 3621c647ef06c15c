"""The draws of coming episodes, made many at a time: NumPy costs much the same for one number as for a thousand."""

from typing import Any, NamedTuple

import numpy as np

from envspec.kinds.base import Source
from envspec.physics.edits import Fields, edited_fields
from envspec.plan.plan import Plan
from envspec.stages import draws, episodes
from envspec.stages.arrays import tree_map
from envspec.stages.host_random import HOST, fold

_MOST_STEPS, _MOST_EPISODES = 64, 16
_NUMBERS_IN_A_BLOCK, _NUMBERS_FOR_A_LANE = 2048, 4096


class Beginning(NamedTuple):
    start: draws.Start
    fields: Fields
    seeds: np.ndarray  # for the env's own reset
    noise: np.ndarray  # a block, from the first observation on


class Streams:
    """Each lane's stream of episodes. A beginning depends on the lane's key, its pin and its `number` alone."""

    def __init__(self, plan: Plan, source: Source, count: int, ahead: bool) -> None:
        fields = sum(source.nominal(edit.field).size for edit in plan.edits)
        columns = len(plan.step_draws.salts)
        # An episode's end wastes the rest of its lane's block, so many lanes get short ones.
        self.block_length = int(np.clip(_NUMBERS_IN_A_BLOCK // max(1, count * columns), 1, _MOST_STEPS))
        size = max(1, self.block_length * columns + fields)
        self.plan, self._source = plan, source
        self.number = np.zeros(count, int)  # of each lane's episode; only `seed` may lower it
        self._keys, self._pinned = np.zeros(count, np.uint64), np.full(count, draws.UNPINNED, np.int32)
        self._depth = max(1, min(_MOST_EPISODES, _NUMBERS_FOR_A_LANE // size)) if ahead else 1
        self._ready: Beginning | None = None  # `_depth` episodes of each lane, from number `_first` on
        self._first = self.number.copy()
        self._set_cells: dict[str, list[np.ndarray]] = {}
        for edit, is_on in zip(plan.edits, plan.values.enabled, strict=True):
            if is_on and edit.operation == "set":
                self._set_cells.setdefault(edit.field, []).append(edit.cells)

    def seed(self, rows: Any, keys: np.ndarray, number: int = 0) -> None:
        self._keys[rows], self.number[rows], self._ready = keys, number, None

    def pin(self, rows: Any, tasks: np.ndarray) -> None:
        self._pinned[rows], self._ready = tasks, None

    def take(self, rows: np.ndarray) -> Beginning:
        ahead = (self.number - self._first)[rows]
        if self._ready is None or max(ahead.tolist()) >= self._depth:
            self._ready, self._first, ahead = self._draw(), self.number.copy(), np.zeros_like(ahead)
        places = rows * self._depth + ahead
        return tree_map(lambda values: values.take(places, 0), self._ready)

    def noise_block(self, keys: np.ndarray, first_step: np.ndarray) -> np.ndarray:
        """The draws of some episodes' next steps: (episodes, steps, columns)."""
        steps = self.block_length
        noise = draws.draw_step(HOST, self.plan, keys.repeat(steps), (first_step[:, None] + np.arange(steps)).ravel())
        return noise.reshape(len(keys), steps, noise.shape[1])

    def _only_changes(self, field: str, values: np.ndarray) -> np.ndarray:
        """Put NaN in the cells that are left to the env: those that stay nominal, unless a term sets them."""
        is_left = values == self._source.nominal(field)
        for cells in self._set_cells.get(field, ()):
            is_left.reshape(len(values), -1)[:, cells] = False
        return np.where(is_left, np.nan, values)

    def _draw(self) -> Beginning:
        plan, depth, source = self.plan, self._depth, self._source
        numbers = (self.number[:, None] + np.arange(depth)).ravel()
        start = draws.draw_start(HOST, plan, self._keys.repeat(depth), numbers, self._pinned.repeat(depth))
        params = episodes.params(plan, start.draws)
        fields = edited_fields(np, plan.edits, params, plan.values.enabled, source.nominal, source.simulator)
        fields = {name: self._only_changes(name, values) for name, values in fields.items()}
        seeds = fold(start.key, draws.RESET_SALT) >> np.uint64(32)
        return Beginning(start, fields, seeds, self.noise_block(start.key, np.zeros_like(numbers)))
