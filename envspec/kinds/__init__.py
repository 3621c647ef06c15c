"""The kinds of env. Each has an `OpenedEnv` for the compiler to inspect, and a `Simulation` that runs a batch.

The table of kinds is `spec.kinds.KINDS`. Only the library of the kind that a spec uses is ever imported.
"""

import pkgutil
from typing import Any

from envspec.compat.mjx import without_warp_notice
from envspec.kinds.base import OpenedEnv
from envspec.kinds.recipe import Recipe
from envspec.plan.plan import Plan


def open_env(recipe: Recipe) -> OpenedEnv:
    """Make one env, for the compiler to inspect.

    Args:
        recipe: How to make it.

    Returns:
        The env, as its kind describes it.

    Raises:
        Mistake: If it cannot be made.
    """
    with without_warp_notice():
        return pkgutil.resolve_name(recipe.env.runs_as.opener)(recipe)


def make_simulation(plan: Plan, opened: OpenedEnv, **options: object) -> Any:
    """Make a batch of simulations.

    Args:
        plan: Says what it must apply and read.
        opened: The env.
        **options: For a `HostSimulation`, `lanes`, and the options of its kind.

    Returns:
        A `HostSimulation` or a `JaxSimulation`, as the kind's engine needs.
    """
    return pkgutil.resolve_name(opened.recipe.env.runs_as.simulation)(plan, opened, **options)
