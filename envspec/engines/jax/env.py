"""The JAX engine's batched, self-resetting env, which is what a pipeline's factories give for a JAX kind.

A reset is costly, and under `jit` it cannot be run for only the lanes that need it. So each lane keeps a spare episode
that is ready to start, and all the spares are drawn again together, only when a lane that ends has none.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from envspec.arrays import tree_map, where
from envspec.compat.forks import require_jax_threads
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.arguments import is_traced, outside_split, require_lanes, require_resumable, task_ids
from envspec.engines.jax import serialization
from envspec.engines.jax.lanes import JaxLanes, Spare, in_default_types, on_device, without_weak_types
from envspec.engines.jax.random import JAX, lane_keys, raw_key
from envspec.engines.jax.state import EpisodeStreams, Origin, State, packed, unpacked, with_values
from envspec.engines.jax.statistics import start_updates, update_stats, updated_keys
from envspec.engines.rollout import observation_of
from envspec.episodes.faults import fault_names
from envspec.episodes.lanes import initial_state
from envspec.episodes.life import EpisodeState, StepOutcome
from envspec.episodes.sampling import UNPINNED
from envspec.errors import EnvspecError
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import make_simulation
from envspec.physics.rendering import render_frames
from envspec.plan.plan import NO_LIMIT, Plan, env_repr, params_of
from envspec.plan.values import DrawParameters
from envspec.sections.metrics.stage import metric_values
from envspec.sections.signals.stage import SIGNALS, SignalsStage
from envspec.spec.target_storage import is_in_model
from envspec.stages.moments import Summed
from envspec.stages.observer import assemble, stacked
from envspec.stats import statistics
from envspec.stats.probation import Probation, Suspects
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import (
    TrainingProgress,
    after_steps,
    ended_episodes,
    starting_progress,
    values_at,
    with_levels,
    with_results,
)
from envspec.types import Array, ArrayTree

serialization.register()

_DRIFT = 0.049  # once a level has moved this far, no spare from before is used


class JaxEnv:
    """`num_envs` lanes that start a fresh episode whenever one ends. `reset` and `step` are pure, and jitted.

    Attributes:
        num_envs: The number of lanes, on all devices together.
        layout: What the policy sees and does.
        single_observation_space: The space of one lane's observation.
        single_action_space: The space of one lane's action.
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
            plan: The plan to run.
            opened: The env.
            num_envs: The number of lanes, on all devices together.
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
        if mesh is not None and axis_name:
            raise EnvspecError("give `mesh` or `axis_name`, not both: with a mesh the env shards itself")
        self.num_envs = num_envs
        self.layout = plan.layout
        self.single_observation_space = plan.wiring.observation_space
        self.single_action_space = plan.wiring.action_space
        self.action_size = len(plan.layout.actions.slots)
        self.episode_length = None if plan.values.time_limit == NO_LIMIT else int(plan.values.time_limit)
        self._plan = plan
        self._opened = opened
        self._first_lane = first_lane
        self._mesh = mesh
        self._stats = stats and statistics.starting_stats(plan, stats)
        self._axis = axis_name if mesh is None else mesh.axis_names
        self._resumes = resume
        self._lanes = JaxLanes(plan, make_simulation(plan, opened))
        self._normalizes = True
        self._origin = Origin.of(plan, opened.recipe)
        self._ranges = ActionRanges(plan)
        signals = plan.stages.get(SIGNALS)
        self._columns_read = signals.columns_read if isinstance(signals, SignalsStage) else ()
        if mesh is not None:
            self._lanes_on_each(mesh.size)
        self._reset = jax.jit(self._sharded(self._reset_lanes, ("same", "same", "split")))
        self._step = jax.jit(self._sharded(self._step_lanes, ("state", "split")))

    def __repr__(self) -> str:
        return env_repr("JaxEnv", self._plan, self.num_envs)

    def reset(self, key: jax.Array, *, stats: Stats | None = None, tasks: ArrayLike | None = None) -> State:
        """Start every lane's first episode.

        Args:
            key: One random key for all the lanes.
            stats: The statistics that training goes on from, or that an eval env keeps.
            tasks: Pins the lanes to tasks: one id for all, or one for each.

        Returns:
            The first state.

        Raises:
            EnvspecError: If an eval env lacks the statistics that it needs, or the key or the tasks do not fit.
        """
        require_jax_threads()
        plan = self._plan
        stats = stats or self._stats
        if self._resumes:
            stats = statistics.to_resume(stats)
        elif stats is not None and plan.updates_stats:
            stats = dataclasses.replace(statistics.checked(stats), progress=None)
        stats = statistics.starting_stats(plan, stats)
        if tasks is not None:
            tasks = task_ids(jnp if is_traced(tasks) else np, plan, tasks, self._lanes_here())
        return self._reset(raw_key(key), on_device(stats), tasks)

    def step(self, state: State, action: object) -> State:
        """Step every lane. Neither argument is changed.

        Args:
            state: What this env's `reset` or `step` gave.
            action: One action for each lane.

        Returns:
            The next state.

        Raises:
            EnvspecError: If the state is of another spec, variant or number of lanes, or the action does not fit the
                action space. Under `jit`, an action out of range terminates its episode and counts as illegal.
        """
        require_jax_threads()
        self._require_own(state)
        if np.shape(state.reward) != (count := self._lanes_here(),):
            raise EnvspecError(
                f"this state has lanes of shape {np.shape(state.reward)}, and this env steps {count} lanes; "
                "use a state from this env's own reset, or jax.vmap for a stack of them"
            )
        actions = as_action(jnp, self._plan, action, count)
        if self._ranges.is_discrete and not is_traced(actions) and _is_addressable(actions):
            self._ranges.require(actions, None, lambda row: f"lane {self._first_lane + row}")
        return self._step(state, actions)

    def set_levels(self, state: State, levels: Mapping[str, ArrayLike]) -> State:
        """Set some of the curriculum's levels, for the next step's draws and the next episodes. Nothing compiles again.

        Args:
            state: A state of this env.
            levels: For each of some paths, one level for both ends, or a pair. They may be traced.

        Returns:
            The new state.

        Raises:
            EnvspecError: If a path is unknown or follows a schedule, a level is not from 0 to 1, or this is a variant.
        """
        self._require_own(state)
        return with_progress(state, with_levels(jnp, self._plan, state.stats.progress, levels, is_traced))

    def qpos(self, state: State) -> jax.Array:
        """Read the joint positions, in the episode that `state.obs` belongs to.

        Args:
            state: A state of this env, or a stack of them.

        Returns:
            MuJoCo's `qpos` for each lane.

        Raises:
            EnvspecError: If the env has none.
        """
        return self._physics(state, "qpos")

    def qvel(self, state: State) -> jax.Array:
        """Read the joint velocities, in the episode that `state.obs` belongs to.

        Args:
            state: A state of this env, or a stack of them.

        Returns:
            MuJoCo's `qvel` for each lane.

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
        """Render one lane, with the model that was drawn for each of its episodes.

        Args:
            states: One state, a list of them, or the stack that `scan` gives.
            lane: The lane.
            height: The height of an image, in pixels.
            width: Its width.
            camera: The camera's name or index. -1 is the free camera.

        Returns:
            An RGB image for each state.

        Raises:
            EnvspecError: If the env has no MuJoCo model, or there is no OpenGL.
        """
        if not isinstance(states, State):
            states = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
        self._require_own(states)
        current = unpacked(states._lanes).current
        pose = {name: self._lanes.simulation.physics(current.simulation, name) for name in ("mocap_pos", "mocap_quat")}
        arrays = {name: values for name, values in pose.items() if values is not None} | {"qpos": self.qpos(states)}
        frames, draws = jax.tree.map(
            lambda values: np.asarray(values[:, lane] if states.reward.ndim == 2 else values[None, lane]),
            (arrays, current.episode.draws),
        )
        fields = initial_state(JAX, self._plan, self._plan.values, draws).fields
        of_model = {name: values for name, values in fields.items() if is_in_model(name)}
        return render_frames(self._opened.require_simulator("rendering").model, of_model, frames, height, width, camera)

    def __reduce__(self) -> tuple[object, ...]:
        """Jitted functions cannot be pickled, so a copy makes its own."""
        axis_name: Any = self._axis if self._mesh is None else None
        make = partial(JaxEnv, resume=self._resumes, mesh=self._mesh, axis_name=axis_name)
        return make, (self._plan, self._opened, self.num_envs, self._stats, self._first_lane)

    def _reset_lanes(self, key: Array, stats: Stats, tasks: Array | None) -> State:
        plan = self._plan
        count = self._local_count()
        first = self._first_lane + (jax.lax.axis_index(self._axis) * count if self._axis else 0)
        keys = lane_keys(key, plan.stream, first + jnp.arange(count))
        values = without_weak_types(plan.values)
        if plan.updates_stats:
            progress = in_default_types(starting_progress(jnp, plan, stats.progress))
            values = values_at(values, progress, progress.episodes if self._resumes else None)
            stats = dataclasses.replace(stats, progress=dataclasses.replace(progress, episodes=progress.episodes + 1))
        zero = jnp.zeros(count, np.int32)
        no = jnp.zeros(count, bool)
        errors: dict[str, Array] = dict.fromkeys(fault_names(plan), zero)
        pinned = None
        if self._ranges.is_discrete:
            errors["illegal_action"] = zero
        if plan.tasks:
            # Traced ids cannot be refused. One from the other split is counted, and its lane draws its own task.
            foreign = no if tasks is None else outside_split(plan, tasks)
            pinned = jnp.where(foreign, UNPINNED, task_ids(jnp, plan, tasks, count))
            errors["foreign_task"] = foreign.astype(np.int32)
        spare = self._lanes.prepare(values, keys, zero, pinned)
        current = self._lanes.start(spare)
        # The first episode to end fills the spares, so that the env's reset is compiled only once here.
        streams = EpisodeStreams(keys, pinned, zero, current, spare, needs_spare=~no)
        nothing = StepOutcome(jnp.zeros(count), no, no, no, {})
        stats, probation = start_updates(plan, stats, self._raw_groups(current.episode), count, self._sum_over_devices)
        env_metrics = self._lanes.simulation.zero_metrics(count)
        return self._state_of(streams, values, current.episode, nothing, env_metrics, stats, probation, errors)

    def _step_lanes(self, state: State, action: ArrayTree) -> State:
        old = unpacked(state._lanes)
        values = state._values
        progress = state.stats.progress
        stepped, outcome, result = self._lanes.step(self._at_levels(values, progress), old.current, action)
        done = outcome.terminated | outcome.truncated
        if self._plan.updates_stats and progress:
            progress = self._progress_after(progress, stepped.episode, done, outcome.faults["nan"])
            if values.levels is not None:
                is_stale = jnp.abs(progress.levels - values.levels).max() >= _DRIFT
                values = values._replace(levels=jnp.where(is_stale, progress.levels, values.levels))
                old = old._replace(needs_spare=old.needs_spare | is_stale)
        spare, needs_spare = self._spares(self._at_levels(values, progress), old, done)
        current = self._lanes.start(spare, stepped, done)
        streams = EpisodeStreams(old.key, old.pinned, old.number + done, current, spare, needs_spare | done)

        stats, probation = update_stats(
            dataclasses.replace(state.stats, progress=progress),
            state._probation,
            self._raw_groups(current.episode),
            stepped.episode.discounted_return,
            outcome.faults["nan"],
            self._sum_over_devices,
        )
        outcome = outcome._replace(reward=self._plan.rewards.shaped(jnp, outcome.reward, outcome.unpaid, stats.returns))
        errors = {name: count + outcome.faults.get(name, 0) for name, count in state.errors.items()}
        env_metrics = jax.tree.map(lambda each: where(jnp, outcome.unpaid, 0, each), result.env_metrics)
        return self._state_of(streams, values, stepped.episode, outcome, env_metrics, stats, probation, errors)

    def _at_levels(self, values: DrawParameters, progress: TrainingProgress | None) -> DrawParameters:
        return values_at(values, progress) if self._plan.curriculum and progress else values

    def _progress_after(
        self, progress: TrainingProgress, ended: EpisodeState, done: Array, failed: Array
    ) -> TrainingProgress:
        if self._plan.curriculum and progress.results:
            episodes = ended_episodes(self._plan, ended, done, failed)
            results = self._plan.curriculum.results(jnp, progress.levels, episodes)
            progress = with_results(jnp, self._plan, progress, self._sum_over_run(results))
        return in_default_types(after_steps(jnp, self._plan, progress, self._sum_over_run(len(done)), 1))

    def _sum_over_run(self, values: Any) -> Any:
        """Add up over all the devices that train together."""
        return self._sum_over_devices(values)

    def _spares(self, values: DrawParameters, old: EpisodeStreams, done: Array) -> tuple[Spare, Array]:
        """Draw every lane's next episode, but only if a lane that ends has none."""

        def refill() -> tuple[Spare, Array]:
            return self._lanes.prepare(values, old.key, old.number + 1, old.pinned), jnp.zeros_like(done)

        return jax.lax.cond(_any_lane(done & old.needs_spare), refill, lambda: (old.spare, old.needs_spare))

    def _state_of(
        self,
        streams: EpisodeStreams,
        values: DrawParameters,
        ended: EpisodeState,
        outcome: StepOutcome,
        env_metrics: dict[str, Array],
        stats: Stats,
        probation: dict[str, Probation],
        errors: Mapping[str, Array],
    ) -> State:
        """`ended` is the episodes before any lane has started again."""
        plan = self._plan
        episode = streams.current.episode
        fields: dict[str, Any] = {
            "obs": self._observation(stats, episode),
            "reward": outcome.reward,
            "terminated": outcome.terminated,
            "truncated": outcome.truncated,
            "final_obs": self._observation(stats, ended),
            "params": params_of(plan, episode.draws.columns),
            "action_mask": episode.action_mask,
            "task": episode.draws.task,
            "metrics": env_metrics | metric_values(ended),
            "episode_return": ended.episode_return,
            "episode_length": ended.step_count,
            "errors": errors,
        }
        return State(
            **fields,
            stats=stats,
            _lanes=packed(streams),
            _values=values,
            _probation=probation,
            _origin=self._origin,
            _paths=plan.curriculum_paths,
            _columns_read=self._columns_read,
        )

    def _observation(self, stats: Stats, episode: EpisodeState) -> ArrayTree:
        if self._normalizes:
            return observation_of(jnp, self._plan, stats, episode)
        return assemble(self._plan.layout, self._raw_groups(episode))

    def _raw_groups(self, episode: EpisodeState) -> dict[str, Array]:
        return stacked(jnp, self._plan.layout.groups, episode.observations)

    def _require_own(self, state: State) -> None:
        if not isinstance(state, State):
            raise EnvspecError(f"the state must be an envspec.State from this env's reset; got {type(state).__name__}")
        self._origin.require(state._origin)

    def _physics(self, state: State, name: str) -> jax.Array:
        self._require_own(state)
        values = self._lanes.simulation.physics(unpacked(state._lanes).current.simulation, name)
        if values is None:
            raise EnvspecError(f"this env's state has no {name}")
        return jnp.asarray(values)

    def _sum_over_devices(self, values: Summed) -> Summed:
        return jax.lax.psum(values, self._axis) if self._axis else values

    def _lanes_here(self) -> int:
        """As many lanes as the caller sees: under `pmap`, one device's."""
        return self.num_envs if self._mesh is not None else self._local_count()

    def _local_count(self) -> int:
        try:
            return self._lanes_on_each(jax.lax.axis_size(self._axis) if self._axis else 1)
        except NameError:
            raise EnvspecError(f"this env must be called inside a pmap or shard_map over {self._axis!r}") from None

    def _lanes_on_each(self, devices: int) -> int:
        if self.num_envs % devices:
            nearest = -(-self.num_envs // devices) * devices
            raise EnvspecError(
                f"{self.num_envs} lanes do not split evenly over {devices} devices; use num_envs={nearest}"
            )
        return self.num_envs // devices

    def _sharded(self, function: Callable[..., State], roles: tuple[str, ...]) -> Callable[..., State]:
        """Run a function on each device's own lanes. Only the statistics cross between devices."""
        mesh = self._mesh
        if mesh is None:
            return function
        split = PartitionSpec(mesh.axis_names)
        same = PartitionSpec()
        probation = Probation(Suspects._make([split] * len(Suspects._fields)), *[same] * (len(Probation._fields) - 1))  # type: ignore[arg-type]
        shared = {"stats": same, "_values": same, "_probation": dict.fromkeys(updated_keys(self._plan), probation)}
        fields: dict[str, Any] = {field.name: split for field in dataclasses.fields(State)}
        fields |= shared | {"_origin": self._origin, "_paths": self._plan.curriculum_paths}
        fields["_columns_read"] = self._columns_read
        state = State(**fields)
        specs = tuple({"split": split, "same": same, "state": state}[role] for role in roles)
        mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=state, check_vma=False)
        if not mesh.explicit_axes:
            return mapped

        def with_last_split(*arguments: object) -> State:
            last = tree_map(lambda values: jax.sharding.reshard(values, NamedSharding(mesh, split)), arguments[-1])
            return mapped(*arguments[:-1], last)

        return with_last_split


def without_normalization(env: JaxEnv) -> None:
    """Let a new env give raw observations, for an adapter that applies the statistics itself. It still keeps them."""
    env._normalizes = False


def with_moments(state: State, stats: Stats) -> State:
    """Replace a state's means and variances, for an adapter. Its progress stays."""
    moments = on_device(Stats(stats.observations, stats.returns, state.stats.layout))
    new = state.replace(stats=dataclasses.replace(moments, progress=state.stats.progress))
    return jax.tree.map(_placed_like, new, state)


def with_progress(state: State, progress: TrainingProgress) -> State:
    """Replace a state's progress. Its lanes draw at these levels from their next step and their next episodes on."""
    progress = in_default_types(progress)
    new = with_values(state, values_at(state._values, progress))
    new = new.replace(stats=dataclasses.replace(state.stats, progress=progress))
    if is_traced((progress, state.reward)):
        return new
    return jax.tree.map(_placed_like, new, state)


def _placed_like(new: jax.Array, old: jax.Array) -> jax.Array:
    """A jitted function compiles again for an argument that is placed in another way."""
    return jax.device_put(new, old.sharding) if new is not old and getattr(old, "committed", False) else new


def _is_addressable(tree: object) -> bool:
    """Whether this process holds all the values. With several processes it may hold only its own lanes."""
    return all(leaf.is_fully_addressable for leaf in jax.tree.leaves(tree))


@jax.custom_batching.custom_vmap
def _any_lane(flags: Array) -> Array:
    return jnp.any(flags)


@_any_lane.def_vmap
def _any_lane_of_any_batch(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    """One answer for a whole outer `vmap`, or a `cond` would run both branches. An early refill does no harm."""
    return _any_lane(flags), False
