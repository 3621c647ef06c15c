"""Lockstep episodes on the host."""

from typing import Any

import numpy as np

from envspec.engines import common
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.starts import Streams
from envspec.plan.plan import Plan
from envspec.sources.base import Source
from envspec.stages import draws
from envspec.stages.arrays import leaves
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
        parts = ([*leaves(obs), motion] for obs, motion in zip(own.observations, physics, strict=True))
        return np.array(
            [np.concatenate([np.ravel(part) for part in lane if not isinstance(part, str)]) for lane in parts], float
        )

    def attribute(self, name: str) -> list[Any]:
        return self._lanes.pool.map("get", range(self._lanes.count), [(name,)] * self._lanes.count)

    def close(self) -> None:
        self._lanes.pool.close()
