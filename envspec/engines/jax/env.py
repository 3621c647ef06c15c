"""The JAX engine's batched, self-resetting env, which is what a pipeline's factories give for a JAX kind.

This module checks the caller's arguments and jits. `streams.py` does the work, and `devices.py` the sharding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from numpy.typing import ArrayLike

from envspec.compat.forks import require_jax_threads
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.arguments import is_traced, require_lanes, require_resumable, task_ids
from envspec.engines.bookkeeping import Bookkeeper
from envspec.engines.jax import serialization
from envspec.engines.jax.devices import SAME, Devices
from envspec.engines.jax.lanes import JaxLanes, on_device
from envspec.engines.jax.random import raw_key
from envspec.engines.jax.state import Origin, State, unpacked, with_progress
from envspec.engines.jax.streams import SelfResetting
from envspec.episodes.lanes import drawn_start
from envspec.episodes.record import StepRecord
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import make_simulation
from envspec.physics.rendering import render_frames
from envspec.plan.edits import in_model
from envspec.plan.plan import NO_LIMIT, Plan, env_repr
from envspec.stats import statistics
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import with_levels
from envspec.types import ArrayTree

serialization.register()


class JaxEnv:
    """`num_envs` lanes that start a fresh episode whenever one ends. `reset` and `step` are pure, and jitted.

    Attributes:
        num_envs: The number of lanes, on all devices together.
        action_size: The number of slots in an action.
        episode_length: The time limit in policy steps, or None if there is none.
    """

    def __init__(
        self,
        plan: Plan,
        opened: OpenedEnv,
        num_envs: int,
        stats: Stats | None = None,
        first_lane: int = 0,
        *,
        resume: bool = False,
        mesh: Mesh | None = None,
        axis_name: str | None = None,
    ) -> None:
        """Nothing is compiled yet. A pipeline's factories call this, and pass on the options.

        Args:
            stats: The statistics that `reset` takes if it is given none.
            first_lane: The number of the first lane, from which the draws follow.
            resume: Whether `reset` goes on from the steps, the levels and the episodes in the statistics.
            mesh: Shards the lanes over all of its devices.
            axis_name: Instead of a mesh: the axis of a `pmap` or `shard_map` inside which the env is called, with the
                same key on every device.

        Raises:
            EnvspecError: If an argument is wrong.
        """
        require_lanes(num_envs, first_lane)
        require_resumable(plan, resume)
        devices = Devices(num_envs, mesh, axis_name)
        self.num_envs = num_envs
        self.layout = plan.layout
        self.single_observation_space = plan.wiring.observation_space
        self.single_action_space = plan.wiring.action_space
        self.action_size = len(plan.layout.actions.slots)
        self.episode_length = None if plan.values.time_limit == NO_LIMIT else int(plan.values.time_limit)

        self._plan = plan
        self._opened = opened
        self._devices = devices
        self._stats = stats and statistics.starting_stats(plan, stats)
        self._ranges = ActionRanges(plan)
        lanes = JaxLanes(plan, make_simulation(plan, opened))
        origin = Origin.of(plan, opened.recipe)
        self._pure = SelfResetting(
            plan, lanes, Bookkeeper(plan), devices, origin, first_lane, resume, self._sum_over_run
        )

        specs = self._pure.state_specs()
        recorded_step = devices.sharded(self._pure.step, (specs,), (specs, devices.split))

        def step(state: State, actions: ArrayTree) -> Any:
            return recorded_step(state, actions)[0]

        self._reset = jax.jit(devices.sharded(self._pure.reset, (SAME, SAME), specs))
        self._step = jax.jit(step)
        self._recorded_step = jax.jit(recorded_step)

    def __repr__(self) -> str:
        return env_repr("JaxEnv", self._plan, self.num_envs)

    def reset(self, key: jax.Array, *, stats: Stats | None = None, tasks: ArrayLike | None = None) -> State:
        """Start every lane's first episode.

        Args:
            key: One random key for all the lanes.
            stats: The statistics that training goes on from, or that an eval env keeps.
            tasks: Pins the lanes to tasks: one id for all, or one for each.

        Raises:
            EnvspecError: If an eval env lacks the statistics that it needs, or the key or the tasks do not fit.
        """
        require_jax_threads()
        plan = self._plan
        stats = stats or self._stats
        if self._pure.resumes:
            stats = statistics.to_resume(stats)
        elif stats is not None and plan.updates_stats:
            stats = replace(statistics.checked(stats), progress=None)
        stats = statistics.starting_stats(plan, stats)
        if tasks is not None:
            tasks = task_ids(jnp if is_traced(tasks) else np, plan, tasks, self._devices.callers_lanes())
        return self._reset(raw_key(key), on_device(stats), tasks)

    def step(self, state: State, action: object) -> State:
        """Step every lane, each with its own action. Neither argument is changed.

        Raises:
            EnvspecError: If the state is of another spec, variant or number of lanes, or the action does not fit the
                action space. Under `jit`, an action out of range terminates its episode and counts as illegal.
        """
        return self._step(state, self._accept(state, action))

    def set_levels(self, state: State, levels: Mapping[str, ArrayLike]) -> State:
        """Set some of the curriculum's levels, for the next step's draws and the next episodes. Nothing compiles again.

        Args:
            levels: For each of some paths, one level for both ends, or a pair. They may be traced.

        Raises:
            EnvspecError: If a path is unknown or follows a schedule, a level is not from 0 to 1, or this is a variant.
        """
        self._require_own(state)
        return with_progress(state, with_levels(jnp, self._plan, state.stats.progress, levels, is_traced))

    def qpos(self, state: State) -> jax.Array:
        """Read MuJoCo's `qpos` from a state or a stack of them, in the episode that `state.obs` belongs to.

        Raises:
            EnvspecError: If the env has none.
        """
        return self._physics(state, "qpos")

    def qvel(self, state: State) -> jax.Array:
        """Read MuJoCo's `qvel` from a state or a stack of them, in the episode that `state.obs` belongs to.

        Raises:
            EnvspecError: If the env has none.
        """
        return self._physics(state, "qvel")

    def render(
        self,
        states: State | Sequence[State],
        lane: int = 0,
        *,
        height: int = 240,
        width: int = 320,
        camera: str | int = -1,
    ) -> list[np.ndarray]:
        """Render an RGB image of one lane for each state, with the model that was drawn for that episode.

        Args:
            states: One state, a list of them, or the stack that `scan` gives.
            camera: The camera's name or index. -1 is the free camera.

        Raises:
            EnvspecError: If the env has no MuJoCo model, or there is no OpenGL.
        """
        if not isinstance(states, State):
            states = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
        self._require_own(states)

        def of_lane(values: Any) -> np.ndarray:
            return np.asarray(values[:, lane] if states.reward.ndim == 2 else values[None, lane])

        current = unpacked(states._lanes).current
        frames = {"qpos": of_lane(self.qpos(states))}
        for name in ("mocap_pos", "mocap_quat"):
            values = self._pure.lanes.simulation.physics(current.simulation, name)
            if values is not None:
                frames[name] = of_lane(values)
        start = drawn_start(jnp, self._plan, of_lane(current.episode.draws.columns))
        model = self._opened.require_simulator("rendering").model
        return render_frames(model, in_model(start.fields, self._plan.edits), frames, height, width, camera)

    def __reduce__(self) -> tuple[object, ...]:
        """Jitted functions cannot be pickled, so a copy makes its own."""
        make = partial(JaxEnv, resume=self._pure.resumes, mesh=self._devices.mesh, axis_name=self._devices.axis_name)
        return make, (self._plan, self._opened, self.num_envs, self._stats, self._pure.first_lane)

    def _sum_over_run(self, values: Any) -> Any:
        """Add up over all the devices that train together. A trainer may have more of them than this env."""
        return self._devices.sum(values)

    def _accept(self, state: State, action: object) -> ArrayTree:
        """Check the arguments of a step. Returns the actions as arrays."""
        require_jax_threads()
        self._require_own(state)
        count = self._devices.callers_lanes()
        if np.shape(state.reward) != (count,):
            raise EnvspecError(
                f"this state has lanes of shape {np.shape(state.reward)}, and this env steps {count} lanes; "
                "use a state from this env's own reset, or jax.vmap for a stack of them"
            )
        actions = as_action(jnp, self._plan, action, count)
        if self._ranges.is_discrete and not is_traced(actions) and _is_addressable(actions):
            self._ranges.require(actions, None, lambda row: f"lane {self._pure.first_lane + row}")
        return actions

    def _require_own(self, state: State) -> None:
        if not isinstance(state, State):
            raise EnvspecError(f"the state must be an envspec.State from this env's reset; got {type(state).__name__}")
        self._pure.origin.require(state._origin)

    def _physics(self, state: State, name: str) -> jax.Array:
        self._require_own(state)
        values = self._pure.lanes.simulation.physics(unpacked(state._lanes).current.simulation, name)
        if values is None:
            raise EnvspecError(f"this env's state has no {name}")
        return jnp.asarray(values)


def step_with_record(env: JaxEnv, state: State, action: object) -> tuple[State, StepRecord]:
    """Take an env's `step`, for an adapter that also needs its record."""
    return env._recorded_step(state, env._accept(state, action))


def without_normalization(env: JaxEnv) -> None:
    """Let a new env give raw observations, for an adapter that applies the statistics itself. It still keeps them."""
    env._pure.bookkeeper.normalizes = False


def _is_addressable(tree: object) -> bool:
    """Whether this process holds all the values. With several processes it may hold only its own lanes."""
    return all(leaf.is_fully_addressable for leaf in jax.tree.leaves(tree))
