"""What a `Scheduler` is asked to play, and how far each such request has come."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from envspec.arrays import tree_map
from envspec.errors import EnvspecError
from envspec.evaluation.playing import Played
from envspec.plan.plan import Plan


@dataclass(frozen=True, eq=False)
class Request:
    """Some episodes to play with the values of one plan.

    Attributes:
        lanes: The numbers of the lanes, in rising order. Each plays its first episode or, with tasks, its first trial.
        episodes: How many episodes are wanted, if that leaves the last trial unfinished.
        tag: Whatever the caller wants to know the request by.
    """

    plan: Plan
    lanes: np.ndarray
    episodes: int | None = None
    tag: Any = None


class Job:
    """A request under way.

    Attributes:
        count: The number of its episodes.
        is_open: For each of its lanes, whether that trial has still to be finished.
        errors: By the episode's number, the error of each fault for which the spec asks for one.
    """

    def __init__(self, request: Request) -> None:
        self.request = request
        self.count = request.episodes or len(request.lanes) * request.plan.trial
        self.is_open = np.ones(len(request.lanes), bool)
        self.errors: dict[int, EnvspecError] = {}
        self._played: Played | None = None

    @cached_property
    def form(self) -> object:
        """Jobs can share a batch if this is equal."""
        return tree_map(np.shape, self.request.plan.values)

    def keep(self, places: np.ndarray, played: Played) -> None:
        """Put finished episodes into their places among the request's."""
        if self._played is None:
            self._played = tree_map(lambda part: np.zeros((self.count, *part.shape[1:]), part.dtype), played)
        tree_map(lambda whole, part: whole.__setitem__(places, part), self._played, played)

    def result(self) -> Played | Exception:
        """Give the episodes, lane after lane, or else the error of the first that has one."""
        if self.errors:
            return self.errors[min(self.errors)]
        assert self._played
        return self._played
