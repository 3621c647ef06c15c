"""A spec's `randomize` alone, for a script that keeps Brax's or Playground's own wrappers."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from envspec.engines import common
from envspec.engines.jax.random import JAX, lane_keys, raw_key
from envspec.errors import listing
from envspec.kinds.jax_env.simulation import Simulation
from envspec.pipeline import Pipeline
from envspec.spec.variants import differences
from envspec.stages import draws

_LEFT_OUT = ("wrappers", "episode", "pushes", "observations", "actions", "rewards", "metrics")


def randomization_fn(pipeline: Pipeline, variant: str | None = None) -> Callable[[Any, Any], tuple[Any, Any]]:
    """A `randomization_fn` for Brax's `train`, with training's draws or a variant's.

    The physics is as right as in envspec's own envs. But the stock wrappers draw once for each lane, replay one start,
    and skip the env's inner wrappers; and nothing else in the spec applies.
    """
    pipeline._require_engine("randomization_fn", on_host=False)
    program = pipeline._program
    chosen = program.variant_or_training(variant)
    plan = program.plan(chosen)
    source: Any = program.source(chosen)
    source.require_simulator("randomization_fn")
    ignored = [key for key in _LEFT_OUT if key in program.spec.model_fields_set]
    ignored += ["tasks.from"] if plan.tasks and plan.tasks.objects else []
    ignored += [path for path in differences(program.training, chosen) if not path.startswith(("randomize", *ignored))]
    if ignored:
        warnings.warn(f"randomization_fn applies only `randomize`, and not the spec's {listing(ignored)}", stacklevel=2)

    def randomize(model: Any, rng: Any) -> tuple[Any, Any]:
        lanes = len(rng)
        keys = lane_keys(raw_key(rng[0]), draws.stream_of(plan), jnp.arange(lanes))
        start = draws.draw_start(JAX, plan, keys, jnp.zeros(lanes, int), common.task_ids(jnp, plan, None, lanes))
        fields = jax.vmap(source.completed, axis_size=lanes)(Simulation(plan, source).fields(plan, start.draws))
        in_axes = jax.tree.map(lambda _: None, model).tree_replace(dict.fromkeys(fields, 0))
        return model.tree_replace(fields), in_axes

    return randomize
