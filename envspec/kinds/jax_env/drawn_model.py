"""Turns drawn fields, which have MuJoCo's names, into the arrays of a JAX env's own model."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from mujoco import mjx

from envspec.physics import backends
from envspec.physics.constants import derived_constants
from envspec.physics.elements import field_of
from envspec.physics.simulator import Simulator
from envspec.plan.edits import in_model
from envspec.plan.plan import Plan
from envspec.stages.simulation import Fields, InitialState
from envspec.types import Array

if TYPE_CHECKING:
    from envspec.kinds.jax_env.opened import OpenedJaxEnv


def completed_fields(simulator: Simulator, live: mjx.Model, fields: Fields) -> Fields:
    """Add to one lane's drawn fields the constants that follow from them, and Brax's copies of both.

    They come back by their paths in the env's `live` model, in its shapes and dtypes. A cell that has its nominal value
    is given as that model has it, under each of its names for it.
    """
    model = simulator.model
    simulated = {}
    if simulator.backend in backends.BRAX_OWN:  # which may simulate other values than those under MuJoCo's names
        simulated = {name: jnp.asarray(field_of(model, name)) for name in backends.BRAX_FIELDS}
    drawn = fields | derived_constants(simulator, live.tree_replace(simulated | fields), fields)
    nominal = {name: field_of(model, name).reshape(np.shape(values)) for name, values in drawn.items()}
    if hasattr(live, "link"):  # a Brax System
        drawn = backends.with_brax_fields(model, drawn)
        nominal = backends.with_brax_fields(model, nominal)

    completed: Fields = {}
    for path, values in drawn.items():
        own = attrgetter(path)(live)
        if np.size(own) == np.size(values):  # Brax leaves out the actuators that are not on a joint
            values = jnp.where(values == nominal[path], jnp.reshape(own, np.shape(values)), values)
            completed[path] = values.reshape(np.shape(own)).astype(jnp.result_type(own))
    return completed


def model_fields(opened: OpenedJaxEnv, plan: Plan, initial: InitialState) -> Fields:
    """Work out all that some episodes change in the env's model, by its paths there, with the lanes first."""
    fields = {name: canonical(values) for name, values in in_model(initial.fields, plan.edits).items()}
    return jax.vmap(opened.completed, axis_size=len(initial.key))(fields)


def canonical(values: Array) -> Array:
    """Give all floats one dtype and all integers another, so that every call of the env finds the same trace."""
    return jax.lax.convert_element_type(values, jnp.result_type(float if values.dtype.kind == "f" else int))
