"""Lockstep episodes on the host."""

from typing import Any

import numpy as np

from envspec.engines import common
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.starts import Starts, Streams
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
        own.starts, own.ids = Starts(plan, self._source, ahead=False), lanes
        keys = lane_keys(seed, draws.TRAIN if plan.training else draws.EVAL, lanes)
        own.begin(
            own.everyone, Streams(keys, np.full(own.count, number), common.task_ids(np, plan, tasks, own.count)), {}
        )
        self.episode, self.running = own.episode, np.ones(own.count, bool)

    def step(self, action: Any) -> Ending:
        ending = self._lanes.advance(action, self.running, keep_others=True, raising=False)
        self.episode, self.running = self._lanes.episode, self.running & ~(ending.terminated | ending.truncated)
        return ending

    def trace(self) -> np.ndarray:
        own = self._lanes
        physics = own.pool.map("physics", range(own.count), [()] * own.count)
        parts = ([*leaves(report[0]), motion] for report, motion in zip(own.reports, physics, strict=True))
        return np.array(
            [np.concatenate([np.ravel(part) for part in lane if not isinstance(part, str)]) for lane in parts], float
        )

    def attribute(self, name: str) -> list[Any]:
        return self._lanes.pool.map("get", range(self._lanes.count), [(name,)] * self._lanes.count)

    def close(self) -> None:
        self._lanes.pool.close()
