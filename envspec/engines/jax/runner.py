"""Plays lockstep episodes on the JAX engine, for `engines.rollout`.

A plan's values are arguments of the jitted functions, so a whole family of variants is compiled once.
"""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from envspec.compat.forks import require_jax_threads
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.arguments import task_ids
from envspec.engines.base import Runner, RunnerState
from envspec.engines.jax.lanes import JaxLanes
from envspec.engines.jax.random import lane_keys
from envspec.episodes.lanes import LaneState
from envspec.episodes.life import record_of
from envspec.episodes.record import StepRecord
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import make_simulation
from envspec.physics.rendering import POSE, Pose
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.types import Array, ArrayTree

Tree = TypeVar("Tree")


class JaxRunner(Runner):
    """Its states have their episodes in NumPy, for the caller, and keep all that is on the device as `simulation`."""

    policy_xp = jnp

    def __init__(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> None:
        """It needs neither `lanes` nor `renders`: each `reset` may have other lanes, and a state holds its pose."""
        simulation = make_simulation(plan, opened)
        simulation.keep_for_checks()
        self._lanes = JaxLanes(plan, simulation)
        self._ranges = ActionRanges(plan)
        self._reset = jax.jit(self._reset_lanes)
        self._step = jax.jit(self._step_lanes)

    def reset(
        self,
        plan: Plan,
        seed: int,
        lanes: np.ndarray,
        number: int = 0,
        tasks: np.ndarray | None = None,
        previous: RunnerState | None = None,
    ) -> RunnerState:
        require_jax_threads()
        self._values = jax.device_put(plan.values)
        self._lane_ids = lanes
        key = jax.random.key_data(jax.random.key(seed))
        pinned = task_ids(np, plan, tasks, len(lanes))
        before = previous.simulation if previous and number % plan.trial else None
        state = self._reset(self._values, key, plan.stream, lanes, np.full(len(lanes), number), pinned, before)
        return LaneState(_to_numpy(state.episode), state)

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        plan = self._lanes.plan
        action = as_action(np, plan, action, len(running))
        self._ranges.require(action, ~running, lambda row: f"lane {self._lane_ids[row]}")
        action = jax.tree.map(lambda values, zero: values.astype(zero.dtype), action, plan.wiring.zero_action)
        new, ending, self._trace = self._step(self._values, state.simulation, running, action)
        episode = _to_numpy(new.episode)
        return LaneState(episode, new), record_of(episode, *_to_numpy(ending))

    def trace(self) -> np.ndarray:
        return np.asarray(self._trace)

    def picture(self, state: RunnerState, row: int) -> Pose:
        return {name: values[row] for name, values in self.physics(state, POSE).items()}

    def physics(self, state: RunnerState, names: Iterable[str]) -> dict[str, np.ndarray]:
        """Read those of some arrays of the simulator that it has, with the lanes first."""
        on_device = cast(RunnerState, state.simulation).simulation
        found = {name: self._lanes.simulation.physics(on_device, name) for name in names}
        return {name: np.asarray(values) for name, values in found.items() if values is not None}

    def close(self) -> None:
        """There is nothing to release."""

    def _reset_lanes(
        self,
        values: DrawParameters,
        key: Array,
        stream: Array,
        ids: Array,
        number: Array,
        pinned: Array,
        before: RunnerState | None,
    ) -> RunnerState:
        return self._lanes.start(self._lanes.prepare(values, lane_keys(key, stream, ids), number, pinned), before)

    def _step_lanes(
        self, values: DrawParameters, state: RunnerState, running: Array, action: ArrayTree
    ) -> tuple[RunnerState, tuple[Any, ...], Array]:
        """Every array that leaves a jitted function costs a buffer, so this gives only what `record_of` needs."""
        new, record, result = self._lanes.step(values, state, action, running)
        ending = record.reward, record.terminated, record.truncated, record.unpaid, record.faults
        return new, (*ending, record.objective_terms), self._lanes.simulation.trace(result)


def _to_numpy(tree: Tree) -> Tree:
    return jax.tree.map(np.asarray, tree)
