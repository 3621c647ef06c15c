"""Turns drawn fields, which have MuJoCo's names, into the arrays of a JAX env's own model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp

from envspec.plan.edits import in_model
from envspec.plan.plan import Plan
from envspec.stages.simulation import Fields, InitialState
from envspec.types import Array

if TYPE_CHECKING:
    from envspec.kinds.jax_env.opened import OpenedJaxEnv


def model_fields(opened: OpenedJaxEnv, plan: Plan, initial: InitialState) -> Fields:
    """Work out all that some episodes change in the env's model, by its paths there, with the lanes first."""
    fields = {name: canonical(values) for name, values in in_model(initial.fields, plan.edits).items()}
    return jax.vmap(opened.completed, axis_size=len(initial.key))(fields)


def canonical(values: Array) -> Array:
    """Give all floats one dtype and all integers another, so that every call of the env finds the same trace."""
    return jax.lax.convert_element_type(values, jnp.result_type(float if values.dtype.kind == "f" else int))
