"""Holds every use of JAX's private names, so that a new version can break only this module."""

import itertools
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
from jax.extend.core import Jaxpr
from jax.interpreters import partial_eval
from jaxlib import utils

from envspec.compat.extending import extend

_FEW_OPERATIONS = 8
_ONLY_FATAL = 3  # a level of XLA's log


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


@cache
def stop_false_alarms_of_the_cache() -> None:
    """Keep XLA from logging errors as it loads sound code from JAX's compilation cache.

    For a CPU with AVX-512, XLA records two hints to its optimizer, `prefer-no-gather` and `prefer-no-scatter`, among
    the features that the code needs. Its loader then reports that the CPU lacks them, and loads the code all the same.
    That check can find nothing true, as the CPU's features are part of the cache's key. A load that fails raises.
    """
    compilation_cache = sys.modules.get("jax._src.compilation_cache")
    if hasattr(compilation_cache, "get_executable_and_time") and hasattr(utils, "absl_set_min_log_level"):
        extend(compilation_cache, "get_executable_and_time", _without_xlas_log, "jax")


def _without_xlas_log(load: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    # XLA does not tell its level. It has read this variable, to which JAX gives a default. One who has set the level
    # in JAX's own config wants to see the log.
    level = os.environ.get("TF_CPP_MIN_LOG_LEVEL", "")
    if not level.isdecimal() or jax.config.values["jax_logging_level"] not in (None, "NOTSET"):
        return load(*args, **kwargs)
    utils.absl_set_min_log_level(_ONLY_FATAL)
    try:
        return load(*args, **kwargs)
    finally:
        utils.absl_set_min_log_level(int(level))
