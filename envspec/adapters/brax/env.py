"""The JAX engine as Brax's trainers expect an env that is already wrapped."""

from dataclasses import replace
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from brax import envs

from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.state import State
from envspec.pipeline import Pipeline
from envspec.plan.layout import Layout
from envspec.plan.plan import Array
from envspec.spec.variants import Variant


class BraxEnv(envs.Env):
    """Its observations are not normalized: Brax never returns an env's state, so the trainer keeps the statistics."""

    def __init__(self, pipeline: Pipeline, variant: Variant) -> None:
        plan, self._source = pipeline._program.plan(variant), pipeline._program.source(variant)
        layout = replace(plan.layout, groups=tuple(replace(group, normalize=None) for group in plan.layout.groups))
        self._plan = replace(plan, wiring=replace(plan.wiring, layout=layout))
        self.episode_length = int(plan.values.length)
        self._engine = cache(lambda lanes: JaxEnv(self._plan, self._source, lanes))  # type: ignore[arg-type]

    def reset(self, rng: Array) -> envs.State:
        """Brax passes a key for each lane. Each device's differ, and the first is enough."""
        return self._dressed(self._engine(len(rng)).reset(rng[0]), {}, None)

    def step(self, state: envs.State, action: Array) -> envs.State:
        inner: State = state.pipeline_state
        return self._dressed(self._engine(len(inner.reward)).step(inner, action), state.metrics, inner)

    @property
    def observation_size(self) -> Any:
        return observation_size(self._plan.layout)

    @property
    def action_size(self) -> int:
        return len(self._plan.layout.actions.slots)

    @property
    def backend(self) -> str:
        return self._source.simulator.backend if self._source.simulator else "abstract"

    def _dressed(self, state: State, carried: dict[str, Array], before: State | None) -> envs.State:
        done, truncation, length = (
            values.astype(float) for values in (state.done, state.truncated, state.episode_length)
        )
        # Brax's evaluator adds up metrics over an episode, so each of the spec's is given once, at the end.
        per_episode = {name: state.metrics[name] for name in self._plan.wiring.metrics}
        nan_ends = (state.errors["nan"] - (before or state).errors["nan"]).astype(float)
        at_end = {name: value * done for name, value in per_episode.items()}
        metrics = carried | state.metrics | at_end | {"nan_ends": nan_ends}
        info = {
            "steps": length,
            "truncation": truncation,
            "time_out": truncation,
            "episode_done": done,
            "episode_metrics": per_episode | {"sum_reward": state.episode_return, "length": length},
        }
        # The trainers donate the state, which fails if it holds one buffer twice.
        shown = jax.tree.map(jnp.copy, (state.obs, state.reward, done, metrics, info))
        return envs.State(state, *shown)


def observation_size(layout: Layout) -> Any:
    """In Brax's form: a number for one group, and shapes by name for several."""
    shapes = jax.tree.map(lambda name: layout.group(name).shape, layout.structure)
    return shapes if isinstance(shapes, dict) else shapes[-1]


def supply_device_put_replicated() -> None:
    """Brax's trainers call this function, which JAX 0.10 removed."""

    def device_put_replicated(tree: Any, devices: list[Any]) -> Any:
        sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("devices",)), jax.P("devices"))
        return jax.tree.map(lambda leaf: jax.device_put(jnp.stack([leaf] * len(devices)), sharding), tree)

    if tuple(jax.__version_info__[:2]) >= (0, 10):
        vars(jax).setdefault("device_put_replicated", device_put_replicated)
