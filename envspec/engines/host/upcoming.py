"""Prepares each lane's coming episodes, many at a time: NumPy costs much the same for one number as for a thousand.

An episode depends only on its lane's key, its pinned task, its number and the plan's values. So it is the same whenever
it is prepared, and what has been prepared is thrown away when one of those changes.
"""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from envspec.arrays import tree_map
from envspec.episodes.host_random import HOST
from envspec.episodes.lanes import PreparedEpisodes, prepare_episodes
from envspec.episodes.sampling import UNPINNED, draw_step
from envspec.kinds.simulation import HostSimulation
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.draws import EpisodeDraws
from envspec.types import Array

_MOST_STEPS = 64
_MOST_EPISODES = 16
_NUMBERS_IN_A_BLOCK = 2048
_NUMBERS_FOR_A_LANE = 4096

Rows = np.ndarray | Sequence[int]


class UpcomingEpisodes:
    """The stream of episodes of each lane.

    Attributes:
        number: The number of each lane's present episode. The engine raises it, and only `seed` may lower it.
        block_length: How many steps' draws are made at a time.
    """

    def __init__(self, plan: Plan, simulation: HostSimulation[object], lanes: int, ahead: bool) -> None:
        """The streams must then be seeded. `ahead` says whether the lanes will play many episodes each."""
        self.plan = plan
        self._values = plan.values
        self._simulation = simulation
        self.number = np.zeros(lanes, int)

        # An episode's end wastes the rest of its lane's block, so many lanes get short ones.
        columns = plan.step_draws.width
        self.block_length = int(np.clip(_NUMBERS_IN_A_BLOCK // max(1, lanes * columns), 1, _MOST_STEPS))
        size = max(1, self.block_length * columns + sum(plan.nominal[edit.field].size for edit in plan.edits))
        levels_move = plan.curriculum and (plan.curriculum.schedules or plan.curriculum.judges)
        most = _MOST_EPISODES // 2 if levels_move else _MOST_EPISODES  # each move throws them away
        self._depth = max(1, min(most, _NUMBERS_FOR_A_LANE // size)) if ahead else 1

        self._keys = np.zeros(lanes, np.uint64)
        self._pinned = np.full(lanes, UNPINNED, np.int32)
        # `_depth` episodes of each lane, from the number `_first` on, each with its first block of step draws.
        self._ready: tuple[PreparedEpisodes[object], np.ndarray] | None = None
        self._first = self.number.copy()

    @property
    def values(self) -> DrawParameters:
        """The distributions that the coming episodes and steps are drawn from."""
        return self._values

    @values.setter
    def values(self, values: DrawParameters) -> None:
        self._values = values
        self._ready = None

    def seed(self, rows: Rows, keys: np.ndarray, number: int = 0) -> None:
        """Start some lanes' streams over with new keys, from the episode `number` on."""
        self._keys[rows] = keys
        self.number[rows] = number
        self._ready = None

    def pin(self, rows: Rows, tasks: Array) -> None:
        """Fix the task of some lanes' coming episodes: an id for each, or `UNPINNED`."""
        self._pinned[rows] = tasks
        self._ready = None

    def take(self, rows: np.ndarray) -> tuple[PreparedEpisodes[object], np.ndarray]:
        """Get the episodes that have some lanes' present `number`, and the first `step_block` of each."""
        ahead = (self.number - self._first)[rows]
        if self._ready is None or max(ahead.tolist()) >= self._depth:
            self._ready = self._prepare()
            self._first = self.number.copy()
            ahead = np.zeros_like(ahead)
        places = rows * self._depth + ahead
        (number, (key, task, columns), start), block = self._ready
        # Spelt out, because this runs in nearly every step.
        draws = EpisodeDraws(key[places], None if task is None else task[places], columns.take(places, 0))
        return PreparedEpisodes(number[places], draws, tree_map(itemgetter(places), start)), block.take(places, 0)

    def step_block(self, keys: Array, first_step: Array) -> np.ndarray:
        """Draw `block_length` steps of some episodes, each from its `first_step` on: (episodes, steps, columns)."""
        length = self.block_length
        steps = (first_step[:, None] + np.arange(length)).ravel()
        draws = draw_step(HOST, self.plan, self._values, keys.repeat(length), steps)
        return np.reshape(draws, (len(keys), length, draws.shape[1]))

    def _prepare(self) -> tuple[PreparedEpisodes[object], np.ndarray]:
        depth = self._depth
        numbers = (self.number[:, None] + np.arange(depth)).ravel()
        keys = self._keys.repeat(depth)
        pinned = self._pinned.repeat(depth)
        prepared = prepare_episodes(HOST, self.plan, self._values, self._simulation, keys, numbers, pinned)
        block = self.step_block(prepared.draws.key, np.zeros_like(numbers))
        return tree_map(np.ascontiguousarray, (prepared, block))  # `take` would copy any other array whole
