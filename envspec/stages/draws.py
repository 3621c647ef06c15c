"""Holds the draws of a batch of episodes, and hands each stage its own. `episodes.sampling` makes them.

All that is drawn for an episode is one array of (lanes, columns), and all that is drawn for a step is another. So a
step samples once, however many settings a spec has. A stage asks for its columns by the address of its setting, as in
`draws["actions", "delay"]`, and never needs to know where they are.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.spec.nodes import Address
from envspec.types import Array


@dataclass(frozen=True, eq=False)
class DrawTable:
    """Says which columns of a `Sampler` belong to which setting.

    Each column's salt is a hash of its address, which makes its draws independent of all other columns.
    """

    columns: dict[Address, slice]
    salts: np.ndarray

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.salts)


class EpisodeDraws(NamedTuple):
    """What is drawn once for each of some episodes. `task` is None if the spec has no tasks.

    Attributes:
        key: The episode's random key, from which the draws of its steps come too.
        columns: The draws, laid out as `Plan.episode_draws` says.
    """

    key: Array
    task: Array | None
    columns: Array


class Draws:
    """Gives a stage the draws of its settings. Each comes as an array of (lanes, width)."""

    __slots__ = ("_episode", "_episode_columns", "_step", "_step_columns")

    def __init__(self, episode_table: DrawTable, episode: Array, step_table: DrawTable, step: Array) -> None:
        self._episode = episode
        self._episode_columns = episode_table.columns
        self._step = step
        self._step_columns = step_table.columns

    def __getitem__(self, address: Address) -> Array:
        """Look up a setting that is drawn either for the episode or at each step, but not both."""
        columns = self._step_columns.get(address)
        if columns is not None:
            return self._step[:, columns]
        return self._episode[:, self._episode_columns[address]]

    def __contains__(self, address: Address) -> bool:
        return address in self._episode_columns or address in self._step_columns

    def of_episode(self, address: Address) -> Array:
        return self._episode[:, self._episode_columns[address]]

    def of_step(self, address: Address) -> Array:
        return self._step[:, self._step_columns[address]]


_NO_TABLE = DrawTable({}, np.zeros(0))
NO_DRAWS = Draws(_NO_TABLE, np.zeros((0, 0)), _NO_TABLE, np.zeros((0, 0)))
"""For stages that run where nothing is drawn, as on a robot."""
