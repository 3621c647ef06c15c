"""Holds every use of JAX's private names, so that a new version can break only this module."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax.extend.core import Jaxpr
from jax.interpreters import partial_eval

_FEW_OPERATIONS = 8


def inputs_read(jaxpr: Jaxpr, outputs: list[bool]) -> list[bool]:
    """Mark the inputs on which the marked outputs depend; or all of them, on a version of JAX that cannot tell."""
    eliminate_dead_code = getattr(partial_eval, "dce_jaxpr", None)
    if eliminate_dead_code is None:
        return [True] * len(jaxpr.invars)
    return eliminate_dead_code(jaxpr, outputs)[1]


def compute_alone(function: Callable[[], Any]) -> Any:
    """Run only the operations that a function's result depends on."""
    eliminate_dead_code = getattr(partial_eval, "dce_jaxpr_consts", None)
    if eliminate_dead_code is None:
        return jax.jit(function)()
    traced, result = jax.make_jaxpr(function, return_shape=True)()
    live, is_used, _ = eliminate_dead_code(traced.jaxpr, [True] * len(traced.out_avals))
    constants = list(itertools.compress(traced.consts, is_used))
    run = partial(jax.core.eval_jaxpr, live, constants)
    # `mjx.make_data` is one operation on all its arrays. `jit` would lower them all, though only one may be needed.
    leaves = run() if len(live.eqns) <= _FEW_OPERATIONS else jax.jit(run)()
    return jax.tree.unflatten(jax.tree.structure(result), leaves)


def function_under_jit(value: object) -> Callable[..., object] | None:
    """Return the function that `jax.jit` has wrapped, or None if the object is anything else."""
    if type(value).__name__ != "PjitFunction":
        return None
    return getattr(value, "__wrapped__", None)
