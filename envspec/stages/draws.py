"""Holds the draws of a batch of episodes, and hands each stage its own. `sampling.py` makes them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envspec.plan.plan import Plan
from envspec.spec.nodes import Address
from envspec.types import Array


class EpisodeDraws(NamedTuple):
    """What is drawn once for each of some episodes.

    Attributes:
        key: The episode's random key, from which the draws of its steps come too.
        task: The id of its task, or None if the spec has no tasks.
        columns: The draws, laid out as `Plan.episode_draws` says.
    """

    key: Array
    task: Array | None
    columns: Array


class Draws:
    """Gives a stage the draws of its settings. Each comes as an array of (lanes, width)."""

    __slots__ = ("_episode", "_episode_columns", "_step", "_step_columns")

    def __init__(self, plan: Plan | None, episode: Array, step: Array) -> None:
        """Wrap the draws of a batch.

        Args:
            plan: Says which columns belong to which setting. With None there are no draws.
            episode: What was drawn for each lane's episode.
            step: What was drawn for its present step.
        """
        self._episode, self._step = episode, step
        self._episode_columns: Mapping[Address, slice] = plan.episode_draws.columns if plan else {}
        self._step_columns: Mapping[Address, slice] = plan.step_draws.columns if plan else {}

    def __getitem__(self, address: Address) -> Array:
        """Look up a setting that is drawn at only one of the two rates."""
        if (columns := self._step_columns.get(address)) is not None:
            return self._step[:, columns]
        return self._episode[:, self._episode_columns[address]]

    def of_episode(self, address: Address) -> Array:
        """Look up what was drawn for the episode.

        Args:
            address: The setting.

        Returns:
            Its draws.
        """
        return self._episode[:, self._episode_columns[address]]

    def of_step(self, address: Address) -> Array:
        """Look up what was drawn for this step.

        Args:
            address: The setting.

        Returns:
            Its draws.
        """
        return self._step[:, self._step_columns[address]]


NO_DRAWS = Draws(None, np.zeros((0, 0)), np.zeros((0, 0)))
"""For stages that run where nothing is drawn, as on a robot."""


def params_of(plan: Plan, columns: Array) -> dict[str, Array]:
    """Pick out the draws of the randomize terms, as users get them in `params`.

    Args:
        plan: Says which columns belong to which term.
        columns: The draws of some episodes.

    Returns:
        Each term's draws by its name, of shape (lanes, width).
    """
    return {name: columns[:, own] for name, own in plan.params.items()}
