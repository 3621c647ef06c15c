"""The `Runner` of the JAX engine.

A plan's values are arguments of the jitted functions, so a whole family of variants is compiled once.
"""

from collections.abc import Iterable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from envspec.arrays import select
from envspec.compat.forks import require_jax_threads
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.base import Lineup, Runner, RunnerState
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
    start_cost = 16  # most resets cost a step or two, and some envs settle for a hundred

    def __init__(self, plan: Plan, opened: OpenedEnv, lanes: int, renders: bool = False) -> None:
        """It needs neither `lanes` nor `renders`: each start may have other lanes, and a state holds its pose."""
        simulation = make_simulation(plan, opened)
        simulation.keep_for_checks()
        self._lanes = JaxLanes(plan, simulation)
        self._ranges = ActionRanges(plan)
        self._reset = jax.jit(self._reset_lanes)
        self._step = jax.jit(self._step_lanes)

    def start(self, plan: Plan, episodes: Lineup, state: RunnerState | None, starting: np.ndarray) -> RunnerState:
        """It costs as much for one row as for all. The env's reset is compiled apart from the choice of the rows."""
        require_jax_threads()
        self._values = jax.device_put(episodes.values)
        self._lane_ids = episodes.lanes
        key = jax.random.key_data(jax.random.key(episodes.seed))
        old = state.simulation if state else None
        before = old if np.any(episodes.numbers % plan.trial) else None
        new = self._reset(self._values, key, plan.stream, episodes.lanes, episodes.numbers, episodes.tasks, before)
        if not starting.all():
            new = _select(starting, new, old)
        return LaneState(_to_numpy(new.episode), new)

    def step(self, state: RunnerState, running: Array, action: ArrayTree) -> tuple[RunnerState, StepRecord]:
        plan = self._lanes.plan
        action = as_action(np, plan, action, len(running))
        self._ranges.require(action, ~running, lambda row: f"lane {self._lane_ids[row]}")
        action = jax.tree.map(lambda values, zero: values.astype(zero.dtype), action, plan.wiring.zero_action)
        new, ending, self._trace = self._step(self._values, state.simulation, running, action)
        episode = _to_numpy(new.episode)
        return LaneState(episode, new), record_of(episode, *_to_numpy(ending))

    def intervene(self, plan: Plan, episodes: Lineup, state: RunnerState, stage_states: dict[str, Any]) -> RunnerState:
        self._values = jax.device_put(episodes.values)
        old = cast(RunnerState, state.simulation)
        states = old.episode.stage_states | jax.device_put(stage_states)
        new = old._replace(episode=old.episode._replace(stage_states=states))
        return LaneState(_to_numpy(new.episode), new)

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


@jax.jit
def _select(starting: Array, new: Tree, old: Tree) -> Tree:
    return select(jnp, starting, new, old)


def _to_numpy(tree: Tree) -> Tree:
    return jax.tree.map(np.asarray, tree)
