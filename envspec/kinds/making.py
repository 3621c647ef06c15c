"""Opens an env of any kind, and makes its batch of simulations. Only that kind's library is imported."""

import os
import pkgutil
from typing import Any

from envspec.compat.forks import require_jax_threads
from envspec.compat.mjx import without_warp_notice
from envspec.kinds.base import OpenedEnv
from envspec.kinds.imports import require_extra
from envspec.kinds.recipe import Recipe
from envspec.kinds.simulation import HostSimulation
from envspec.kinds.table import MODEL_KIND
from envspec.plan.plan import Plan
from envspec.spec.diagnostics import Code, Mistake


def open_env(recipe: Recipe) -> OpenedEnv:
    """Make one env for the compiler to inspect, as its kind describes it."""
    if recipe.scene and recipe.env.kind != MODEL_KIND:
        message = f"only `kind: {MODEL_KIND}` has a model to change here, as {recipe.env.kind} envs bring their own"
        hint = "remove it; an env takes its own settings in `env.kwargs`"
        raise Mistake(Code.UNSUPPORTED, message, hint, recipe.scene[0].origin, on_key=True)

    kind = recipe.env.runs_as
    if kind.engine == "jax":
        require_jax_threads()
        _leave_room_on_gpu()
        from envspec.compat.jax import stop_false_alarms_of_the_cache

        stop_false_alarms_of_the_cache()
    if kind.extra:
        require_extra(*kind.extra, ("env", "backend" if recipe.env.kind == MODEL_KIND else "kind"))
    with without_warp_notice():
        return pkgutil.resolve_name(kind.opener)(recipe)


def make_simulation(plan: Plan, opened: OpenedEnv, **options: object) -> Any:
    """Make the kind's own batch: a `JaxSimulation`, or a `HostSimulation`, which takes `lanes` among its options."""
    kind = opened.recipe.env.runs_as
    if kind.engine == "jax":
        require_jax_threads()
    return pkgutil.resolve_name(kind.simulation)(plan, opened, **options)


def make_host_simulation(plan: Plan, opened: OpenedEnv, lanes: int, **options: Any) -> HostSimulation[Any]:
    """Make a batch for the host engine, of any kind. The options are `render_mode` and the kind's own."""
    if opened.recipe.env.runs_as.engine == "host":
        return make_simulation(plan, opened, lanes=lanes, **options)
    from envspec.kinds.jax_env.on_host import SimulationOnHost

    return SimulationOnHost(make_simulation(plan, opened), plan, opened, lanes, **options)


def _leave_room_on_gpu() -> None:
    """JAX would take three quarters of a GPU when it starts, which Warp and a learner in PyTorch then lack."""
    if not any(name in os.environ for name in ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
