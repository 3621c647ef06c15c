"""The pure reset and step of a `JaxEnv`, on the lanes of one device. Each lane plays one episode after another.

A reset is costly, and under `jit` it cannot be run for only the lanes that need it. So each lane keeps a spare episode
that is ready to start, and all the spares are drawn again together, only when a lane that ends has none.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from envspec.arrays import where
from envspec.engines.actions import ActionRanges
from envspec.engines.arguments import outside_split, task_ids
from envspec.engines.bookkeeping import Bookkeeper, count_faults, count_starts, ended_episodes
from envspec.engines.jax.devices import SAME, Devices
from envspec.engines.jax.lanes import JaxLanes, Spare, in_default_types, without_weak_types
from envspec.engines.jax.random import lane_keys
from envspec.engines.jax.state import EpisodeStreams, Origin, State, packed, unpacked
from envspec.engines.jax.statistics import Sampling, probation_specs
from envspec.episodes.faults import fault_names
from envspec.episodes.life import EpisodeState, record_of
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import UNPINNED
from envspec.plan.plan import Plan, params_of
from envspec.plan.values import DrawParameters
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import TrainingProgress, after_steps, starting_progress, values_at, with_results
from envspec.types import Array, ArrayTree

_DRIFT = 0.049  # once a level has moved this far, no spare from before is used


@dataclass(frozen=True, eq=False)
class SelfResetting:
    """Makes each `State` from the one before.

    Attributes:
        first_lane: The number of the first lane of the first device.
        resumes: Whether a reset goes on from the episodes in the statistics.
        sum_over_run: Adds up over all the devices that train together.
    """

    plan: Plan
    lanes: JaxLanes
    bookkeeper: Bookkeeper
    devices: Devices
    origin: Origin
    first_lane: int
    resumes: bool
    sum_over_run: Callable[[Any], Any]

    def reset(self, key: Array, stats: Stats, tasks: Array | None) -> State:
        """Start every lane's first episode."""
        plan = self.plan
        count = self.devices.own_lanes()
        zero = jnp.zeros(count, np.int32)
        no = jnp.zeros(count, bool)

        values = without_weak_types(plan.values)
        if plan.updates_stats:
            progress = in_default_types(starting_progress(jnp, plan, stats.progress))
            values = values_at(values, progress, progress.episodes if self.resumes else None)
            stats = replace(stats, progress=replace(progress, episodes=progress.episodes + 1))

        errors: dict[str, Array] = dict.fromkeys(fault_names(plan), zero)
        if ActionRanges(plan).is_discrete:
            errors["illegal_action"] = zero
        pinned = None
        if plan.tasks:
            # Traced ids cannot be refused. One from the other split is counted, and its lane draws its own task.
            foreign = no if tasks is None else outside_split(plan, tasks)
            pinned = jnp.where(foreign, UNPINNED, task_ids(jnp, plan, tasks, count))
            errors["foreign_task"] = foreign.astype(np.int32)

        # The first episode to end fills the spares, so that the env's reset is compiled only once here.
        keys = lane_keys(key, plan.stream, self.first_lane + self.devices.earlier_lanes() + jnp.arange(count))
        spare = self.lanes.prepare(values, keys, zero, pinned)
        current = self.lanes.start(spare)
        streams = EpisodeStreams(keys, pinned, zero, current, spare, needs_spare=~no)
        errors = count_starts(plan, errors, current.episode, ~no)

        sampling = Sampling({}, no, self.devices.sum)
        if plan.rewards.normalize and stats.returns:
            sampling.start(None, stats.returns)
        stats, obs = self.bookkeeper.observe(jnp, stats, current.episode, sampling.add_first)

        no_step = record_of(current.episode, jnp.zeros(count), no, no, no, {}, None)
        no_step = no_step._replace(env_metrics=self.lanes.simulation.zero_metrics(count))
        return self._state_of(streams, values, no_step, no_step.reward, obs, obs, stats, sampling, errors)

    def step(self, state: State, action: ArrayTree) -> tuple[State, StepRecord]:
        """Step every lane, and start the next episode in those that end."""
        old = unpacked(state._lanes)
        values = state._values
        progress = state.stats.progress
        ended, record, result = self.lanes.step(self._at_levels(values, progress), old.current, action)
        env_metrics = jax.tree.map(lambda each: where(jnp, record.unpaid, 0, each), result.env_metrics)
        record = record._replace(env_metrics=env_metrics)

        if self.plan.updates_stats and progress:
            progress = self._progress_after(progress, ended.episode, record)
            if values.levels is not None:
                is_stale = jnp.abs(progress.levels - values.levels).max() >= _DRIFT
                values = values._replace(levels=jnp.where(is_stale, progress.levels, values.levels))
                old = old._replace(needs_spare=old.needs_spare | is_stale)

        done = record.done
        spare, needs_spare = self._spares(self._at_levels(values, progress), old, done)
        current = self.lanes.start(spare, ended, done)
        streams = EpisodeStreams(old.key, old.pinned, old.number + done, current, spare, needs_spare | done)

        sampling = Sampling(state._probation, record.faults["nan"], self.devices.sum)
        stats, reward = self.bookkeeper.pay(jnp, replace(state.stats, progress=progress), record, sampling.add)
        stats, obs = self.bookkeeper.observe(jnp, stats, current.episode, sampling.add)
        _, final_obs = self.bookkeeper.observe(jnp, stats, ended.episode)
        errors = count_starts(self.plan, count_faults(state.errors, record), current.episode, done)
        return self._state_of(streams, values, record, reward, obs, final_obs, stats, sampling, errors), record

    def state_specs(self) -> State:
        """Say how each part of a state is sharded over a mesh."""
        specs: dict[str, Any] = {field.name: self.devices.split for field in fields(State)}
        specs |= {"stats": SAME, "_values": SAME, "_probation": probation_specs(self.plan, self.devices.split)}
        specs |= {"_origin": self.origin, "_paths": self.plan.curriculum_paths}
        return State(**specs)

    def _at_levels(self, values: DrawParameters, progress: TrainingProgress | None) -> DrawParameters:
        return values_at(values, progress) if self.plan.curriculum and progress else values

    def _progress_after(self, progress: TrainingProgress, ended: EpisodeState, record: StepRecord) -> TrainingProgress:
        plan = self.plan
        if plan.curriculum and progress.results:
            results = plan.curriculum.results(jnp, progress.levels, ended_episodes(plan, ended, record))
            progress = with_results(jnp, plan, progress, self.sum_over_run(results))
        return in_default_types(after_steps(jnp, plan, progress, self.sum_over_run(len(record.done)), 1))

    def _spares(self, values: DrawParameters, old: EpisodeStreams, done: Array) -> tuple[Spare, Array]:
        """Draw every lane's next episode, but only if a lane that ends has none."""

        def refill() -> tuple[Spare, Array]:
            return self.lanes.prepare(values, old.key, old.number + 1, old.pinned), jnp.zeros_like(done)

        return jax.lax.cond(_any_lane(done & old.needs_spare), refill, lambda: (old.spare, old.needs_spare))

    def _state_of(
        self,
        streams: EpisodeStreams,
        values: DrawParameters,
        record: Any,
        reward: Any,
        obs: ArrayTree,
        final_obs: ArrayTree,
        stats: Stats,
        sampling: Sampling,
        errors: dict[str, Any],
    ) -> State:
        episode: Any = streams.current.episode  # `State` promises JAX's own arrays, and the stages any
        return State(
            obs=obs,
            reward=reward,
            terminated=record.terminated,
            truncated=record.truncated,
            final_obs=final_obs,
            params=params_of(self.plan, episode.draws.columns),  # type: ignore[arg-type]
            action_mask=episode.action_mask,
            task=episode.draws.task,
            metrics=record.env_metrics | record.metrics,
            episode_return=record.episode_return,
            episode_length=record.episode_length,
            stats=stats,
            errors=errors,
            _lanes=packed(streams),
            _values=values,
            _probation=sampling.probation,
            _origin=self.origin,
            _paths=self.plan.curriculum_paths,
        )


@jax.custom_batching.custom_vmap
def _any_lane(flags: Array) -> Array:
    return jnp.any(flags)


@_any_lane.def_vmap
def _any_lane_of_any_batch(size: int, is_batched: list[bool], flags: Array) -> tuple[Array, bool]:
    """One answer for a whole outer `vmap`, or a `cond` would run both branches. An early refill does no harm."""
    return _any_lane(flags), False
