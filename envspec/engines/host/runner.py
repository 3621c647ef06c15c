"""The `Runner` of the host engine."""

from typing import Any

import numpy as np

from envspec.engines.base import Lineup, Runner, RunnerState
from envspec.engines.host.lanes import HostLanes
from envspec.engines.host.upcoming import UpcomingEpisodes
from envspec.episodes.host_random import HOST, lane_keys
from envspec.episodes.lanes import LaneState, PreparedEpisodes, prepare_episodes
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import draw_step
from envspec.kinds.base import OpenedEnv
from envspec.kinds.simulation import HostSimulation
from envspec.physics.rendering import Pose
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.types import Array, ArrayTree


class HostRunner(Runner):
    """A runner whose envs hold their own state, so that only the latest `RunnerState` can be stepped."""

    policy_xp = np
    start_cost = 8

    def __init__(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> None:
        self._lanes = HostLanes(plan, opened, lanes, render_mode="rgb_array" if renders else None)

    @property
    def episode(self) -> EpisodeState:
        """The lanes' latest episodes."""
        return self._lanes.episode

    def start(self, plan: Plan, episodes: Lineup, state: RunnerState | None, starting: np.ndarray) -> RunnerState:
        own = self._lanes
        own.simulation.lane_ids = episodes.lanes
        own.upcoming = _LinedUp(plan, own.simulation, episodes)
        own.start(np.flatnonzero(starting))
        return LaneState(own.episode, None)

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        idle = None if np.count_nonzero(running) == len(running) else ~running
        record = self._lanes.step(action, idle, keep_idle=True, refuse_illegal=False)
        return LaneState(self._lanes.episode, None), record

    def intervene(self, plan: Plan, episodes: Lineup, state: RunnerState, stage_states: dict[str, Any]) -> RunnerState:
        own = self._lanes
        own.upcoming = _LinedUp(plan, own.simulation, episodes)
        own.set_values(episodes.values)  # which drops the steps that were drawn ahead
        own.episode = own.episode._replace(stage_states=own.episode.stage_states | stage_states)
        return LaneState(own.episode, None)

    def trace(self) -> np.ndarray:
        return np.asarray(self._lanes.simulation.trace(self._lanes.last_result))

    def picture(self, state: RunnerState, row: int) -> np.ndarray | Pose:
        return self._lanes.simulation.picture(row)

    def close(self) -> None:
        self._lanes.simulation.close()

    def attribute(self, name: str) -> list[Any]:
        """Read an attribute of every lane's env, or of one of its wrappers."""
        return self._lanes.simulation.ask("get", range(self._lanes.count), [(name,)] * self._lanes.count)


class _LinedUp(UpcomingEpisodes):
    """Stands in for the lanes' streams. No lane knows its next episode, so only those that start are prepared."""

    def __init__(self, plan: Plan, simulation: HostSimulation[object], episodes: Lineup) -> None:
        count = len(episodes.lanes)
        super().__init__(plan, simulation, count)
        self.values = episodes.values
        self._episodes = episodes
        self._values_of_a_block = self._for_each_step(np.arange(count))

    def take(self, rows: np.ndarray) -> tuple[PreparedEpisodes[object], np.ndarray]:
        episodes = self._episodes
        keys = lane_keys(episodes.seed, self.plan.stream, episodes.lanes[rows])
        numbers = episodes.numbers[rows]
        values = self.values.of_lanes(rows)
        prepared = prepare_episodes(HOST, self.plan, values, self._simulation, keys, numbers, episodes.tasks[rows])
        return prepared, self._block(self._for_each_step(rows), prepared.draws.key, np.zeros_like(numbers))

    def step_block(self, keys: Array, first_step: Array) -> np.ndarray:
        return self._block(self._values_of_a_block, keys, first_step)

    def _for_each_step(self, rows: np.ndarray) -> DrawParameters:
        return self.values._replace(episode=None).of_lanes(rows.repeat(self.block_length))

    def _block(self, values: DrawParameters, keys: Array, first_step: Array) -> np.ndarray:
        length = self.block_length
        steps = (first_step[:, None] + np.arange(length)).ravel()
        draws = draw_step(HOST, self.plan, values, keys.repeat(length), steps)
        return np.reshape(draws, (len(keys), length, draws.shape[1]))
