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
_FEWEST_EPISODES = 3
_MOST_EPISODES = 16
_BLOCK_BALANCE = 65536  # the numbers that cost as much as one call that draws them, times a short episode's steps
_NUMBERS_FOR_A_LANE = 8192
_NUMBERS_IN_ALL = 2**22

Rows = np.ndarray | Sequence[int]


class UpcomingEpisodes:
    """The stream of episodes of each lane.

    Attributes:
        number: The number of each lane's present episode. The engine raises it, and only `seed` may lower it.
        block_length: How many steps' draws are made at a time.
    """

    def __init__(self, plan: Plan, simulation: HostSimulation[object], lanes: int) -> None:
        """The streams must then be seeded."""
        self.plan = plan
        self._values = plan.values
        self._simulation = simulation
        self.number = np.zeros(lanes, int)

        # A longer block saves calls, but an episode's end wastes the rest of its lane's. The root balances the two.
        columns = plan.step_draws.width
        length = np.sqrt(_BLOCK_BALANCE / max(1, lanes * columns))
        self.block_length = int(np.clip(length, 1, _MOST_STEPS))
        size = max(1, self.block_length * columns + sum(values.size for values in plan.nominal.values()))
        self._depth = max(1, min(_MOST_EPISODES, _NUMBERS_FOR_A_LANE // size, _NUMBERS_IN_ALL // (lanes * size)))

        self._keys = np.zeros(lanes, np.uint64)
        self._pinned = np.full(lanes, UNPINNED, np.int32)
        # Each lane has a ring of `_depth` places, each for an episode and its first block of step draws.
        self._ready: tuple[PreparedEpisodes[object], np.ndarray] | None = None
        self._reach = _FEWEST_EPISODES  # how many episodes of each lane are to be ready
        self._numbers_at_change = self.number.copy()  # when the values were last set

    @property
    def values(self) -> DrawParameters:
        """The distributions that the coming episodes and steps are drawn from."""
        return self._values

    @values.setter
    def values(self, values: DrawParameters) -> None:
        self._values = values
        self._ready = None
        # A curriculum is likely to change them again after as many episodes, and any more would be thrown away.
        self._reach = max(_FEWEST_EPISODES, int((self.number - self._numbers_at_change).max()) + 1)
        self._numbers_at_change = self.number.copy()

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
        number = self.number[rows]
        places = rows * self._depth + number % self._depth
        if self._ready is None or self._ready[0].number[places].tolist() != number.tolist():
            self._ready = self._prepare(rows)
        (_, (key, task, columns), start), block = self._ready
        # Spelt out, because this runs in nearly every step.
        draws = EpisodeDraws(key[places], None if task is None else task[places], columns.take(places, 0))
        return PreparedEpisodes(number, draws, tree_map(itemgetter(places), start)), block.take(places, 0)

    def step_block(self, keys: Array, first_step: Array) -> np.ndarray:
        """Draw `block_length` steps of some episodes, each from its `first_step` on: (episodes, steps, columns)."""
        length = self.block_length
        steps = (first_step[:, None] + np.arange(length)).ravel()
        draws = draw_step(HOST, self.plan, self._values, keys.repeat(length), steps)
        return np.reshape(draws, (len(keys), length, draws.shape[1]))

    def _prepare(self, starting: np.ndarray) -> tuple[PreparedEpisodes[object], np.ndarray]:
        """Fill every lane's ring with the coming episodes that it lacks. Only the `starting` need their present one."""
        depth = self._depth
        if self._ready:
            self._reach += 1  # it has not sufficed
        reach = min(depth, self._reach)
        first = self.number + 1
        first[starting] -= 1
        numbers = (first[:, None] + np.arange(reach)).ravel()
        rows = np.arange(len(first)).repeat(reach)
        places = rows * depth + numbers % depth
        if self._ready:
            is_missing = self._ready[0].number[places] != numbers
            rows = rows[is_missing]
            numbers = numbers[is_missing]
            places = places[is_missing]

        keys = self._keys[rows]
        prepared = prepare_episodes(HOST, self.plan, self._values, self._simulation, keys, numbers, self._pinned[rows])
        new = prepared, self.step_block(prepared.draws.key, np.zeros_like(numbers))

        ready = self._ready
        if ready is None:
            ready = tree_map(lambda part: np.empty((len(first) * depth, *part.shape[1:]), part.dtype), new)
            ready[0].number[:] = -1
        self._ready = None  # an interrupt must not leave a number beside another episode's draws
        tree_map(lambda ring, part: ring.__setitem__(places, part), ready, new)
        return ready
