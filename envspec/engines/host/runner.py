"""Plays lockstep episodes on the host engine, for `engines.rollout`."""

from typing import Any

import numpy as np

from envspec.engines.arguments import task_ids
from envspec.engines.base import Runner, RunnerState
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.upcoming import UpcomingEpisodes
from envspec.episodes.host_random import lane_keys
from envspec.episodes.lanes import LaneState
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.kinds.base import OpenedEnv
from envspec.physics.rendering import Pose
from envspec.plan.plan import Plan
from envspec.types import Array, ArrayTree


class HostRunner(Runner):
    """A runner whose envs hold their own state, so that only the latest `RunnerState` can be stepped."""

    policy_xp = np

    def __init__(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> None:
        self._lanes = HostLanes(plan, opened, lanes, render_mode="rgb_array" if renders else None)

    @property
    def episode(self) -> EpisodeState:
        """The lanes' latest episodes."""
        return self._lanes.episode

    def reset(
        self,
        plan: Plan,
        seed: int,
        lanes: np.ndarray,
        number: int = 0,
        tasks: np.ndarray | None = None,
        previous: RunnerState | None = None,
    ) -> RunnerState:
        own = self._lanes
        own.simulation.lane_ids = lanes
        own.upcoming = UpcomingEpisodes(plan, own.simulation, own.count, ahead=False)
        own.upcoming.seed(own.everyone, lane_keys(seed, plan.stream, lanes), number)
        own.upcoming.pin(own.everyone, task_ids(np, plan, tasks, own.count))
        own.start(own.everyone)
        return LaneState(own.episode, None)

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        idle = None if np.count_nonzero(running) == len(running) else ~running
        record = self._lanes.step(action, idle, keep_idle=True, refuse_illegal=False)
        return LaneState(self._lanes.episode, None), record

    def trace(self) -> np.ndarray:
        return np.asarray(self._lanes.simulation.trace(self._lanes.last_result))

    def picture(self, state: RunnerState, row: int) -> np.ndarray | Pose:
        return self._lanes.simulation.picture(row)

    def close(self) -> None:
        self._lanes.simulation.close()

    def attribute(self, name: str) -> list[Any]:
        """Read an attribute of every lane's env, or of one of its wrappers."""
        return self._lanes.simulation.ask("get", range(self._lanes.count), [(name,)] * self._lanes.count)
