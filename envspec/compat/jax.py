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
    """Find the inputs of a traced function on which some of its outputs depend.

    Args:
        jaxpr: The traced function.
        outputs: For each output, whether it is wanted.

    Returns:
        For each input, whether a wanted output depends on it. All are true on a version of JAX that cannot tell.
    """
    eliminate_dead_code = getattr(partial_eval, "dce_jaxpr", None)
    return eliminate_dead_code(jaxpr, outputs)[1] if eliminate_dead_code else [True] * len(jaxpr.invars)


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
    """Look inside a jitted function.

    Args:
        value: Any object.

    Returns:
        The function that `jax.jit` has wrapped, or None if the object is anything else.
    """
    return getattr(value, "__wrapped__", None) if type(value).__name__ == "PjitFunction" else None
