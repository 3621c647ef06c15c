"""Presents the JAX engine as a Brax env that is already wrapped for training.

Brax's trainers normally add wrappers for batching, time limits and auto-reset. The engine does all of that itself, so
`keep_unwrapped` turns the wrappers off, and `BraxEnv` fills in the `info` and `metrics` that they would have written.
"""

import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from brax import envs

from envspec.arrays import where
from envspec.compat.brax import device_axis
from envspec.engines.jax.env import JaxEnv, step_with_record
from envspec.engines.jax.state import State
from envspec.errors import EnvspecError
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline, program_of
from envspec.spec.variants import Variant
from envspec.stats.statistics import Stats, fresh_stats
from envspec.stats.training_progress import TrainingProgress, log_entries
from envspec.types import Array

RESERVED_METRICS = ("length", "nan_ends", "reward", "sum_reward")
"""The names that Brax's log uses for its own values, which would hide a metric of the spec."""

ObservationSize = int | tuple[int, ...] | dict[str, tuple[int, ...]]


class EnvHooks(Protocol):
    """Callbacks that the training env makes while Brax traces it, which is before the first real step."""

    def before_reset(self, key: Array) -> tuple[Array, Stats | None]:
        """Check the run. Return the key to use, and any progress and moments of the returns to start with."""

    def before_step(self) -> None:
        """Check the run before the env steps."""

    def after_step(self, before: Stats, after: Stats) -> None:
        """Take note of the run's progress and of the moments of its returns, which Brax will not give back."""

    def after_checkpoint(self, path: Path, params: Any) -> None:
        """Write envspec's checkpoint of some params, which Brax has just saved beside that path."""


class _DeviceEnv(JaxEnv):
    """The lanes of one device. Brax gives each device its own key and statistics, and they share only the progress."""

    def _sum_over_run(self, values: Any) -> Any:
        try:
            return jax.lax.psum(values, device_axis())
        except NameError:  # it is stepped outside a trainer
            return values


class BraxEnv(envs.Env):
    """A batched, self-resetting env for Brax's trainers. Its `pipeline_state` is the engine's `State`.

    Its observations are not normalized. Brax's `train` never returns an env's state, so the trainer keeps the
    statistics, and the networks apply them. Only the training env has `hooks`.
    """

    def __init__(self, pipeline: Pipeline, variant: Variant, hooks: EnvHooks | None = None) -> None:
        plan = program_of(pipeline).plan(variant)
        self._opened = program_of(pipeline).opened_env(variant)
        raw_groups = tuple(replace(group, normalize=None) for group in plan.layout.groups)
        layout = replace(plan.layout, groups=raw_groups)
        self._plan = replace(plan, wiring=replace(plan.wiring, layout=layout))
        self.episode_length = int(plan.values.time_limit)
        self.hooks = hooks
        self._engine = cache(lambda lanes: _DeviceEnv(self._plan, self._opened, lanes, resume=plan.updates_stats))

    def reset(self, rng: Array) -> envs.State:
        """Start an episode in every lane. Of the lanes' keys, the first seeds them all; it differs between devices."""
        if rng.ndim == 1 and rng.dtype == np.uint32:
            raise EnvspecError(
                "the env was reset with a single key, as by Brax's or Playground's wrappers, which would batch and "
                "reset it a second time; keep the wrap_env_fn of training.arguments"
            )
        if rng.ndim == 3:  # with use_pmap_on_reset=False, PPO's later resets keep the axis of devices
            return jax.vmap(self.reset)(rng)

        key = rng[0]
        earlier = None
        if self.hooks:
            key, earlier = self.hooks.before_reset(key)
        stats = None
        if self._plan.updates_stats:
            stats = replace(fresh_stats(self._plan.layout), progress=TrainingProgress.after(0))
        if stats and earlier:
            stats = replace(stats, returns=earlier.returns, progress=earlier.progress or stats.progress)
        state = self._engine(len(rng)).reset(jnp.asarray(key), stats=stats)
        nowhere = jnp.zeros(len(rng), bool)
        return self._to_brax(state, None, counts=nowhere, nans=nowhere)

    def step(self, state: envs.State, action: Array) -> envs.State:
        """Step every lane. Where an episode is `done`, the observation is the first of the next one."""
        if self.hooks:
            self.hooks.before_step()
        inner: State = state.pipeline_state
        new, record = step_with_record(self._engine(len(inner.reward)), inner, action)
        if self.hooks:
            self.hooks.after_step(inner.stats, new.stats)
        return self._to_brax(new, state, record.counts, record.faults["nan"])

    @property
    def observation_size(self) -> ObservationSize:
        """The size of one lane's observation, in the form that Brax's network factories take."""
        return observation_size(self._plan.layout)

    @property
    def action_size(self) -> int:
        return len(self._plan.layout.actions.slots)

    @property
    def backend(self) -> str:
        """The name of the physics backend, or "abstract" if the env has no simulator."""
        return self._opened.simulator.backend if self._opened.simulator else "abstract"

    def _to_brax(self, state: State, before: envs.State | None, counts: Array, nans: Array) -> envs.State:
        done = state.done.astype(float)
        truncation = state.truncated.astype(float)
        length = state.episode_length.astype(float)
        per_episode = {name: state.metrics[name] for name in self._plan.wiring.metrics}
        nan_ends = nans.astype(float)

        # Brax's evaluator adds up metrics over an episode, so each of the spec's is given once, at the end.
        at_end = {name: value * done for name, value in per_episode.items()}
        metrics = state.metrics | at_end | {"nan_ends": nan_ends}
        if before:  # the evaluator has added entries of its own
            metrics = before.metrics | metrics

        # The training log shows these totals of each episode that counts.
        totals = {"sum_reward": state.episode_return, "length": length, "nan_ends": nan_ends}
        if self._plan.curriculum:
            totals |= {name: jnp.full_like(length, level) for name, level in log_entries(state.levels).items()}
        info = {
            "steps": length,
            "truncation": truncation,
            "time_out": truncation,
            "episode_done": counts.astype(float),
            "episode_metrics": self._summed_metrics(state, before) | per_episode | totals,
        }
        # The trainers donate the state, which fails if it holds one buffer twice.
        outputs = jax.tree.map(jnp.copy, (state.obs, state.reward, done, metrics, info))
        return envs.State(state, *outputs)

    def _summed_metrics(self, state: State, before: envs.State | None) -> dict[str, Array]:
        """Sum the env's own metrics over the episode so far, as Brax's `EpisodeWrapper` does for the training log."""
        own = {
            name: values
            for name, values in state.metrics.items()
            if name not in self._plan.wiring.metrics and not isinstance(values, dict)
        }
        if before is None:
            return own
        ended = before.done > 0
        sums = before.info["episode_metrics"]
        return {name: where(jnp, ended, 0, sums[name]) + values for name, values in own.items()}


def keep_unwrapped(env: envs.Env, **_: object) -> envs.Env:
    """Serve as a `wrap_env_fn` that adds no wrappers. With a copy, JAX traces `reset` and its hook in each run."""
    return copy.copy(env) if isinstance(env, BraxEnv) else env


def observation_size(layout: Layout) -> ObservationSize:
    """Describe the observation for Brax's factories: a vector's length, another array's shape, or shapes by name."""
    shapes = jax.tree.map(lambda name: layout.group(name).shape, layout.structure)
    is_one_vector = isinstance(layout.structure, str) and len(shapes) == 1
    return shapes[0] if is_one_vector else shapes
