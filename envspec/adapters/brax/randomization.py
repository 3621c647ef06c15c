"""Applies only a spec's `randomize` section, for scripts that keep Brax's or Playground's own wrappers."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from mujoco import mjx

from envspec.adapters.refusals import drawn_outside_model
from envspec.engines.arguments import task_ids
from envspec.engines.jax.random import JAX, lane_keys, raw_key
from envspec.episodes.lanes import initial_state
from envspec.episodes.sampling import draw_episodes
from envspec.errors import listing
from envspec.kinds.jax_env.drawn_model import model_fields
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.spec.variants import differences

# The keys that say which env it is, or that apply at least in part. Any other is named as ignored.
_HEEDED_KEYS = ("version", "name", "extends", "env", "randomize", "tasks", "eval")


def randomization_fn(
    pipeline: Pipeline, variant: str | None = None
) -> Callable[[mjx.Model, jax.Array], tuple[mjx.Model, mjx.Model]]:
    """Make a `randomization_fn` for Brax's `train`, which draws as a variant does, or by default as training does.

    The model is edited exactly as in envspec's own envs. But Brax's wrappers draw only once for each lane, replay one
    start, and skip the env's inner wrappers. Nothing else in the spec applies, and a warning lists what is ignored.

    Returns:
        A function of the env's model (MJX's, or Brax's `System`) and a key for each lane. It returns the model with a
        lane axis on the drawn fields, and the `in_axes` for `jax.vmap`.

    Raises:
        EnvspecError: If the pipeline runs on the host, its env has no simulator, or there is no such variant.
    """
    compiled_spec(pipeline).require_engine("jax", "randomization_fn")
    program = program_of(pipeline)
    chosen = program.variant_or_training(variant)
    plan = program.plan(chosen)
    opened: Any = program.opened_env(chosen)
    opened.require_simulator("randomization_fn")

    given = program.spec.model_fields_set
    ignored = [key for key in type(program.spec).model_fields if key in given and key not in _HEEDED_KEYS]
    ignored += drawn_outside_model(plan)
    ignored += [path for path in differences(program.training, chosen) if not path.startswith(("randomize", *ignored))]
    if ignored:
        warnings.warn(
            f"randomization_fn applies only `randomize` on the model, and not the spec's {listing(ignored)}",
            stacklevel=2,
        )

    def randomize(model: mjx.Model, rng: jax.Array) -> tuple[mjx.Model, mjx.Model]:
        lanes = len(rng)
        keys = lane_keys(raw_key(rng[0]), plan.stream, jnp.arange(lanes))
        draws = draw_episodes(JAX, plan, plan.values, keys, jnp.zeros(lanes, int), task_ids(jnp, plan, None, lanes))
        fields = model_fields(opened, plan, initial_state(JAX, plan, plan.values, draws))
        in_axes = jax.tree.map(lambda _: None, model).tree_replace(dict.fromkeys(fields, 0))
        return model.tree_replace(fields), in_axes

    return randomize
