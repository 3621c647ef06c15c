"""Lockstep episodes on JAX. A plan's values are arguments, so a whole family of variants is compiled once."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envspec.engines import common
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.jax import lanes
from envspec.engines.jax.random import lane_keys
from envspec.kinds.jax_env.simulation import Simulation
from envspec.kinds.jax_env.source import JaxSource
from envspec.plan.plan import Array, Plan, Values
from envspec.stages import draws
from envspec.stages.episodes import Ending, Episode


class JaxRunner:
    xp = jnp
    episode: Episode

    def __init__(self, plan: Plan, source: JaxSource) -> None:
        self._plan, self._simulation = plan, Simulation(plan, source)
        self._ranges = ActionRanges(plan)
        self._begin, self._step = jax.jit(self._begin_lanes), jax.jit(self._step_lanes)

    def begin(self, plan: Plan, seed: int, lanes: np.ndarray, number: int = 0, tasks: np.ndarray | None = None) -> None:
        self._values, self._ids = jax.device_put(plan.values), lanes
        carried = self.episode.carried if number % plan.trial else {}
        stream, pinned = draws.stream_of(plan), common.task_ids(np, plan, tasks, len(lanes))
        self._play = self._begin(
            self._values, jax.random.key_data(jax.random.key(seed)), stream, lanes, number, pinned, carried
        )
        self.episode, self.running = _to_numpy(self._play.episode), np.ones(len(lanes), bool)

    def step(self, action: Any) -> Ending:
        action = as_action(np, self._plan, action, len(self.running))
        self._ranges.require(action, self.running, lambda row: f"lane {self._ids[row]}")
        action = jax.tree.map(lambda values, blank: values.astype(blank.dtype), action, self._plan.wiring.blank_action)
        self._play, ending, self._trace = self._step(self._values, self._play, self.running, action)
        self.episode, ending = _to_numpy((self._play.episode, ending))
        self.running = self.running & ~(ending.terminated | ending.truncated)
        return ending

    def trace(self) -> np.ndarray:
        return np.asarray(self._trace)

    def close(self) -> None:
        """There is nothing to release."""

    def _begin_lanes(
        self, values: Values, key: Array, stream: Array, ids: Array, number: Array, pinned: Array, carried: Any
    ) -> Any:
        plan = replace(self._plan, values=values)
        spare = lanes.draw_spare(plan, self._simulation, lane_keys(key, stream, ids), number, pinned)
        return lanes.begin(plan, spare, carried)

    def _step_lanes(self, values: Values, play: lanes.Play, running: Array, action: Any) -> Any:
        play, ending, extras = lanes.advance_running(
            replace(self._plan, values=values), self._simulation, play, running, action
        )
        return play, ending, extras.trace


def _to_numpy(tree: Any) -> Any:
    return jax.tree.map(np.asarray, tree)
