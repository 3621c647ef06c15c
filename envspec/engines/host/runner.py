"""Lockstep episodes on the host."""

from typing import Any

import gymnasium
import numpy as np

from envspec.compiler.readings import SIMPLE_SPACES
from envspec.engines import common
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.starts import Streams
from envspec.kinds.base import Source, space_leaves
from envspec.kinds.gymnasium.reports import columns_of, reading_of
from envspec.plan.plan import Plan
from envspec.stages import draws
from envspec.stages.arrays import dig
from envspec.stages.episodes import Ending, Episode
from envspec.stages.host_random import lane_keys


class HostRunner:
    xp = np
    episode: Episode

    def __init__(self, plan: Plan, source: Source, count: int) -> None:
        self._lanes, self._source = HostLanes(plan, source, count), source

    def begin(self, plan: Plan, seed: int, lanes: np.ndarray, number: int = 0, tasks: np.ndarray | None = None) -> None:
        own = self._lanes
        own.streams, own.ids = Streams(plan, self._source, own.count, ahead=False), lanes
        own.streams.seed(own.everyone, lane_keys(seed, draws.stream_of(plan), lanes), number)
        own.streams.pin(own.everyone, common.task_ids(np, plan, tasks, own.count))
        own.begin(own.everyone, {})
        self.episode, self.running = own.episode, np.ones(own.count, bool)

    def step(self, action: Any) -> Ending:
        ending = self._lanes.advance(action, self.running, keep_others=True, raising=False)
        self.episode, self.running = self._lanes.episode, self.running & ~(ending.terminated | ending.truncated)
        return ending

    def trace(self) -> np.ndarray:
        own = self._lanes
        physics = own.pool.map("physics", range(own.count), [()] * own.count)
        space, channels = (
            self._source.observation_space,
            reading_of(own.streams.plan, columns_of(own._reports), own.ids).channels,
        )
        given = zip(own.observations, physics, strict=True)
        shown = [np.concatenate([*map(np.ravel, numbers_in(space, obs)), motion]) for obs, motion in given]
        return np.column_stack([np.array(shown, float), *channels.values()])

    def attribute(self, name: str) -> list[Any]:
        return self._lanes.pool.map("get", range(self._lanes.count), [(name,)] * self._lanes.count)

    def close(self) -> None:
        self._lanes.pool.close()


def numbers_in(space: gymnasium.Space[Any], observation: Any) -> list[Any]:
    """Return the parts of an observation that are arrays of a fixed size. Text, sequences and graphs are left out."""
    return [dig(observation, path) for path, leaf in space_leaves(space) if isinstance(leaf, SIMPLE_SPACES)]
