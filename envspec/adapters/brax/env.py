"""The JAX engine as Brax's trainers expect an env that is already wrapped."""

import copy
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from brax import envs

from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.state import State
from envspec.errors import EnvspecError
from envspec.pipeline import Pipeline
from envspec.plan.layout import Layout
from envspec.plan.plan import Array
from envspec.spec.variants import Variant
from envspec.stages.arrays import where

RESERVED_METRICS = ("length", "nan_ends", "reward", "sum_reward")


class Supervisor(Protocol):
    """Hears of the training env's calls, which Brax traces before it takes its first step."""

    def before_reset(self, key: Array) -> Array:
        """Returns the key to reset with."""

    def before_step(self) -> None: ...


class BraxEnv(envs.Env):
    """Its observations are not normalized: Brax never returns an env's state, so the trainer keeps the statistics."""

    def __init__(self, pipeline: Pipeline, variant: Variant, supervisor: Supervisor | None = None) -> None:
        plan, self._source = pipeline._program.plan(variant), pipeline._program.source(variant)
        layout = replace(plan.layout, groups=tuple(replace(group, normalize=None) for group in plan.layout.groups))
        self._plan = replace(plan, wiring=replace(plan.wiring, layout=layout))
        self.episode_length, self._supervisor = int(plan.values.length), supervisor
        self._engine = cache(lambda lanes: JaxEnv(self._plan, self._source, lanes))  # type: ignore[arg-type]

    def reset(self, rng: Array) -> envs.State:
        """Brax passes a key for each lane. Each device's differ, and the first is enough."""
        if rng.ndim == 1 and rng.dtype == np.uint32:
            raise EnvspecError(
                "the env was reset with a single key, as by Brax's or Playground's wrappers, which would batch and "
                "reset it a second time; keep the wrap_env_fn of training.arguments"
            )
        if rng.ndim == 3:  # with use_pmap_on_reset=False, PPO's later resets keep the axis of devices
            return jax.vmap(self.reset)(rng)
        key = self._supervisor.before_reset(rng[0]) if self._supervisor else rng[0]
        return self._to_brax(self._engine(len(rng)).reset(key), None)

    def step(self, state: envs.State, action: Array) -> envs.State:
        if self._supervisor:
            self._supervisor.before_step()
        inner: State = state.pipeline_state
        return self._to_brax(self._engine(len(inner.reward)).step(inner, action), state)

    @property
    def observation_size(self) -> Any:
        return observation_size(self._plan.layout)

    @property
    def action_size(self) -> int:
        return len(self._plan.layout.actions.slots)

    @property
    def backend(self) -> str:
        return self._source.simulator.backend if self._source.simulator else "abstract"

    def _to_brax(self, state: State, before: envs.State | None) -> envs.State:
        done, truncation, length = (
            values.astype(float) for values in (state.done, state.truncated, state.episode_length)
        )
        per_episode = {name: state.metrics[name] for name in self._plan.wiring.metrics}
        nan_ends = (state.errors["nan"] - (before.pipeline_state if before else state).errors["nan"]).astype(float)
        # Brax's evaluator adds up metrics over an episode, so each of the spec's is given once, at the end.
        at_end = {name: value * done for name, value in per_episode.items()}
        metrics = (before.metrics if before else {}) | state.metrics | at_end | {"nan_ends": nan_ends}
        totals = {"sum_reward": state.episode_return, "length": length, "nan_ends": nan_ends}
        info = {
            "steps": length,
            "truncation": truncation,
            "time_out": truncation,
            "episode_done": done,
            "episode_metrics": self._summed_metrics(state, before) | per_episode | totals,
        }
        # The trainers donate the state, which fails if it holds one buffer twice.
        shown = jax.tree.map(jnp.copy, (state.obs, state.reward, done, metrics, info))
        return envs.State(state, *shown)

    def _summed_metrics(self, state: State, before: envs.State | None) -> dict[str, Array]:
        """The env's own metrics over the episode so far, as Brax's EpisodeWrapper gives them to the training log."""
        own = {
            name: values
            for name, values in state.metrics.items()
            if name not in self._plan.wiring.metrics and not isinstance(values, dict)
        }
        if before is None:
            return own
        ended, sums = before.info["episode_done"] > 0, before.info["episode_metrics"]
        return {name: where(jnp, ended, 0, sums[name]) + values for name, values in own.items()}


def keep_unwrapped(env: envs.Env, **_: object) -> envs.Env:
    """A `wrap_env_fn` that adds nothing. It copies the env, so that JAX traces `reset` again in each run."""
    return copy.copy(env) if isinstance(env, BraxEnv) else env


def observation_size(layout: Layout) -> Any:
    """In Brax's form: a number for one vector, a shape for another array, and shapes by name for several groups."""
    shapes = jax.tree.map(lambda name: layout.group(name).shape, layout.structure)
    return shapes[0] if isinstance(layout.structure, str) and len(shapes) == 1 else shapes
