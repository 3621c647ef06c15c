"""The numbers of a plan that are data: the parameters of its distributions, and its limits.

The engines keep them in their state, and pass them to the stages as an argument. Other values of the same structure,
such as another variant's, need no new compilation.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.types import Array


class FamilyColumns(NamedTuple):
    """A flag for each column of a `Sampler` that one family fills, and its inverse CDF's parameters for each column."""

    columns: Array
    parameters: tuple[Array, ...]


class Sampler(NamedTuple):
    """The parameters of any mix of distributions, side by side in columns, so that all are drawn at once.

    Attributes:
        low: For each column, the lowest value that it can give. A constant is only its `low` and its `high`.
        high: The highest.
        families: The columns of each family, by its key. A family that no column uses costs nothing.
        table: The parameters whose number varies, such as the values of a `choice`.
    """

    low: Array
    high: Array
    families: dict[str, FamilyColumns]
    table: Array


class RescaledSampler(NamedTuple):
    """A sampler whose draws are rescaled, so that a search can move a setting without making a new plan.

    In each column a draw becomes `factor * draw + shift`. The result is kept between `low` and `high`, and rounded
    where the column `is_whole`.
    """

    shared: Sampler
    factor: Array
    shift: Array
    low: Array
    high: Array
    is_whole: Array


class DrawParameters(NamedTuple):
    """The numbers of a plan that can change without a new compilation.

    In an env they have no lane axis. For a runner all of them may have one, so that each lane plays values of its own.

    Attributes:
        episode: The distributions of what is drawn once for each episode, or None if nothing is.
        step: The same for what is drawn at each step.
        time_limit: The time limit in policy steps, or `NO_LIMIT`.
        first_task: The id of the first task in the variant's split.
        task_count: The number of tasks in that split.
        levels: The curriculum's levels, or None for the full ranges.
        first_episode: In a run that has been resumed, what is added to each episode's number to make its draws new.
    """

    episode: Sampler | None
    step: Sampler | None
    time_limit: int
    first_task: int
    task_count: int
    levels: Array | None = None
    first_episode: Array | int | None = None

    def of_lanes(self, rows: np.ndarray) -> "DrawParameters":
        """Pick out the values of some lanes. Without a lane axis, they hold for any."""
        if isinstance(self.time_limit, np.ndarray) and self.time_limit.ndim:
            return tree_map(itemgetter(rows), self)
        return self
