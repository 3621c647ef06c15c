"""The pure, batched, self-resetting env."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from envspec.engines import common
from envspec.engines.actions import ActionRanges, as_action
from envspec.engines.jax import lanes, learning, serialization
from envspec.engines.jax.lanes import Play, Spare
from envspec.engines.jax.random import lane_keys, raw_key
from envspec.engines.jax.rendering import render_frames
from envspec.engines.jax.state import Lanes, Origin, State, packed, unpacked
from envspec.errors import EnvspecError
from envspec.kinds.jax_env.simulation import Simulation
from envspec.kinds.jax_env.source import JaxSource
from envspec.plan.plan import NO_LIMIT, Array, Plan
from envspec.stages import draws, episodes, observations, statistics
from envspec.stages.arrays import select, tree_map, where
from envspec.stages.episodes import Ending
from envspec.stages.faults import fault_names
from envspec.stages.probation import Probation, Suspects
from envspec.stages.statistics import Stats

serialization.register()


class JaxEnv:
    """`num_envs` lanes that start a fresh episode whenever one ends. `reset` and `step` are pure, and jitted.

    With `mesh`, the lanes are sharded over all of its devices. With `axis_name`, call the env inside `pmap` or
    `shard_map`, with the same key on every device. Either way `num_envs` counts the lanes of all devices together.
    """

    def __init__(
        self,
        plan: Plan,
        source: JaxSource,
        num_envs: int,
        stats: Stats | None = None,
        first_lane: int = 0,
        *,
        mesh: Mesh | None = None,
        axis_name: str | None = None,
    ) -> None:
        common.require_lanes(num_envs, first_lane)
        if mesh is not None and axis_name:
            raise EnvspecError("give `mesh` or `axis_name`, not both: with a mesh the env shards itself")
        self.num_envs, self.layout = num_envs, plan.layout
        self.single_observation_space = plan.wiring.observation_space
        self.single_action_space = plan.wiring.action_space
        self.action_size = len(plan.layout.actions.slots)
        self.episode_length = None if plan.values.length == NO_LIMIT else int(plan.values.length)
        self._plan, self._source, self._first_lane, self._mesh = plan, source, first_lane, mesh
        self._stats = stats and statistics.starting_stats(plan, stats)
        self._axis = axis_name if mesh is None else mesh.axis_names
        self._simulation = Simulation(plan, source)
        self._origin, self._ranges = Origin.of(plan, source.recipe), ActionRanges(plan)
        if mesh is not None:
            self._lanes_on_each(mesh.size)
        self._reset = jax.jit(self._sharded(self._reset_lanes, ("same", "same", "split")))
        self._step = jax.jit(self._sharded(self._step_lanes, ("state", "split")))

    def reset(self, key: jax.Array, *, stats: Stats | None = None, tasks: Any = None) -> State:
        """Start every lane's first episode. `stats` are frozen in an eval env; `tasks` pins each lane's task."""
        plan = self._plan
        stats = statistics.starting_stats(plan, stats or self._stats)
        if tasks is not None:
            tasks = common.task_ids(jnp if common.is_traced(tasks) else np, plan, tasks, self._lanes_here())
        return self._reset(raw_key(key), lanes.on_device(stats), tasks)

    def step(self, state: State, action: Any) -> State:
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
        self._require_own(state)
        if np.shape(state.reward) != (count := self._lanes_here(),):
            raise EnvspecError(
                f"this state has lanes of shape {np.shape(state.reward)}, and this env steps {count} lanes; "
                "use a state from this env's own reset, or jax.vmap for a stack of them"
            )
        action = as_action(jnp, self._plan, action, count)
        if self._ranges.is_discrete and not common.is_traced(action) and _is_addressable(action):
            self._ranges.require(action, None, lambda row: f"lane {self._first_lane + row}")
        return self._step(state, action)

    def qpos(self, state: State) -> jax.Array:
        """Each lane's joint positions, in the episode that `state.obs` belongs to."""
        return self._physics(state, "qpos")

    def qvel(self, state: State) -> jax.Array:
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
        """RGB frames of one lane, with its drawn model: from a list of states, or from the stack that `scan` gives."""
        if not isinstance(states, State):
            states = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
        self._require_own(states)
        play = unpacked(states._lanes).play
        pose = {name: self._simulation.physics(play.world, name) for name in ("mocap_pos", "mocap_quat")}
        arrays = pose | {"qpos": self.qpos(states), "draws": play.episode.start.draws}
        frames = {
            name: np.asarray(a[:, lane] if states.reward.ndim == 2 else a[None, lane])
            for name, a in arrays.items()
            if a is not None
        }
        fields = self._simulation.fields(self._plan, frames.pop("draws"))
        return render_frames(self._source.require_simulator("rendering").model, fields, frames, height, width, camera)

    def __reduce__(self) -> tuple[Any, ...]:
        """Jitted functions cannot be pickled, so a copy makes its own."""
        make = partial(JaxEnv, mesh=self._mesh, axis_name=self._axis if self._mesh is None else None)  # type: ignore[arg-type]
        return make, (self._plan, self._source, self.num_envs, self._stats, self._first_lane)

    def _reset_lanes(self, key: Array, stats: Stats, tasks: Array | None) -> State:
        plan, count = self._plan, self._local_count()
        first = self._first_lane + (jax.lax.axis_index(self._axis) * count if self._axis else 0)
        keys = lane_keys(key, draws.stream_of(plan), first + jnp.arange(count))
        zero, no = jnp.zeros(count, np.int32), jnp.zeros(count, bool)
        errors, pinned = dict.fromkeys(fault_names(plan), zero), None
        if self._ranges.is_discrete:
            errors["illegal_action"] = zero
        if plan.tasks:
            # Traced ids cannot be refused. One from the other split is counted, and its lane draws its own task.
            foreign = no if tasks is None else common.outside_split(plan, tasks)
            pinned = jnp.where(foreign, draws.UNPINNED, common.task_ids(jnp, plan, tasks, count))
            errors["foreign_task"] = foreign.astype(np.int32)
        spare = lanes.draw_spare(plan, self._simulation, keys, zero, pinned)
        play = lanes.begin(plan, spare, {})
        # The first ending fills the spares, so that the env's reset is compiled only once here.
        state = Lanes(keys, pinned, zero, play, spare, ~no)
        nothing = Ending(jnp.zeros(count), no, no, no, {})
        learned = learning.start_learning(plan, stats, self._groups(play), count, self._total)
        return self._present(state, play, nothing, self._simulation.blank_metrics(count), *learned, errors)

    def _step_lanes(self, state: State, action: Any) -> State:
        plan, old = self._plan, unpacked(state._lanes)
        ended, ending, extras = lanes.advance(plan, self._simulation, old.play, action)
        done, number = ending.terminated | ending.truncated, old.number + 1
        spare, spent = self._refill(old, done)
        fresh = lanes.begin(plan, spare, episodes.inherited(jnp, plan, ended.episode, number))
        new = Lanes(old.key, old.pinned, old.number + done, select(jnp, done, fresh, ended), spare, spent | done)

        samples = self._groups(new.play), ended.episode.discounted
        stats, probation = learning.learn(state.stats, state._probation, *samples, ending.faults["nan"], self._total)
        reward = statistics.shape_reward(jnp, plan.rewards, stats, ending.reward)
        errors = {name: count + ending.faults.get(name, 0) for name, count in state.errors.items()}
        metrics = jax.tree.map(lambda values: where(jnp, ending.void, 0, values), extras.metrics)
        return self._present(new, ended, ending._replace(reward=reward), metrics, stats, probation, errors)

    def _refill(self, old: Lanes, done: Array) -> tuple[Spare, Array]:
        """Draw every lane's next start, but only when a lane that ends has none."""

        def refill() -> tuple[Spare, Array]:
            spare = lanes.draw_spare(self._plan, self._simulation, old.key, old.number + 1, old.pinned)
            return spare, jnp.zeros_like(done)

        return jax.lax.cond(_any_lane(done & old.spent), refill, lambda: (old.spare, old.spent))

    def _present(
        self,
        new: Lanes,
        ended: Play,
        ending: Ending,
        metrics: Any,
        stats: Stats,
        probation: dict[str, Probation],
        errors: dict[str, Array],
    ) -> State:
        plan, episode = self._plan, new.play.episode
        groups, final = (statistics.normalize(jnp, stats, self._groups(play)) for play in (new.play, ended))
        return State(
            obs=observations.assemble(plan.layout, groups),
            reward=ending.reward,
            terminated=ending.terminated,
            truncated=ending.truncated,
            final_obs=observations.assemble(plan.layout, final),
            params=episodes.params(plan, episode.start.draws),
            action_mask=episode.mask,
            task=episode.start.task,
            metrics=metrics | {name: tally.value for name, tally in ended.episode.tallies.items()},
            episode_return=ended.episode.total,
            episode_length=ended.episode.age,
            stats=stats,
            errors=errors,
            _lanes=packed(new),
            _probation=probation,
            _origin=self._origin,
        )

    def _groups(self, play: Play) -> dict[str, Array]:
        return observations.stacked(jnp, self._plan.layout.groups, play.episode.memory)

    def _require_own(self, state: State) -> None:
        if not isinstance(state, State):
            raise EnvspecError(f"the state must be an envspec.State from this env's reset; got {type(state).__name__}")
        self._origin.require(state._origin)

    def _physics(self, state: State, name: str) -> Array:
        self._require_own(state)
        if (values := self._simulation.physics(unpacked(state._lanes).play.world, name)) is None:
            raise EnvspecError(f"this env's state has no {name}")
        return values

    def _total(self, values: Array) -> Array:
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

    def _sharded(self, function: Any, roles: tuple[str, ...]) -> Any:
        """Run a function on each device's own lanes. Only the statistics cross between devices."""
        if (mesh := self._mesh) is None:
            return function
        split, same = PartitionSpec(mesh.axis_names), PartitionSpec()
        probation = Probation(Suspects._make([split] * len(Suspects._fields)), *[same] * (len(Probation._fields) - 1))  # type: ignore[arg-type]
        shared = {"stats": same, "_probation": dict.fromkeys(learning.keys_of(self._plan), probation)}
        fields: dict[str, Any] = {field.name: split for field in dataclasses.fields(State)}
        fields |= shared | {"_origin": self._origin}
        state = State(**fields)
        specs = tuple({"split": split, "same": same, "state": state}[role] for role in roles)
        mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=state, check_vma=False)
        if not mesh.explicit_axes:
            return mapped

        def with_last_split(*arguments: Any) -> Any:
            last = tree_map(lambda values: jax.sharding.reshard(values, NamedSharding(mesh, split)), arguments[-1])
            return mapped(*arguments[:-1], last)

        return with_last_split


def _is_addressable(tree: Any) -> bool:
    """Whether this process holds all the values. With several processes it may hold only its own lanes."""
    return all(leaf.is_fully_addressable for leaf in jax.tree.leaves(tree))


@jax.custom_batching.custom_vmap
def _any_lane(flags: Array) -> Array:
    return flags.any()


@_any_lane.def_vmap
def _any_lane_of_any_batch(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    """One answer for a whole outer `vmap`, or a `cond` would run both branches. An early refill does no harm."""
    return _any_lane(flags), False
