"""Adds each step's observations and returns to a JAX env's statistics, through `stats.probation`."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from envspec.engines.jax.lanes import without_weak_types
from envspec.plan.plan import Plan
from envspec.stages.moments import Moments, Total
from envspec.stats.probation import Probation, no_probation, review, update_traced
from envspec.stats.statistics import Stats
from envspec.types import Array

RETURNS = "returns"


def _group_key(group: str) -> str:
    """The name of a group's entry beside `RETURNS`."""
    return f"observations.{group}"


def updated_keys(plan: Plan) -> list[str]:
    """List the statistics that a plan's env updates.

    Args:
        plan: The plan.

    Returns:
        Their keys in `State._probation`.
    """
    groups = [_group_key(group.name) for group in plan.layout.groups if group.normalize and plan.updates_stats]
    return [*groups, RETURNS] if plan.rewards.normalize else groups


def start_updates(
    plan: Plan, stats: Stats, groups: dict[str, Array], lanes: int, total: Total
) -> tuple[Stats, dict[str, Probation]]:
    """Add the observations of a reset.

    Args:
        plan: The env's plan. Only training's adds observations.
        stats: The statistics to go on from.
        groups: The raw observations by group.
        lanes: The number of lanes on this device.
        total: Sums an array over devices.

    Returns:
        The new statistics, and the state that `update_stats` needs.
    """
    moments = dict(stats.observations)
    states = {}
    for name, old in stats.observations.items() if plan.updates_stats else ():
        moments[name], states[_group_key(name)] = without_weak_types(
            review(jnp, old, no_probation(jnp, old, lanes), groups[name], None, None, total)
        )
    if plan.rewards.normalize and stats.returns:
        states[RETURNS] = without_weak_types(no_probation(jnp, stats.returns, lanes))
    return replace(stats, observations=moments), states


def update_stats(
    stats: Stats,
    states: dict[str, Probation],
    groups: dict[str, Array],
    returns: Array | None,
    failed: Array,
    total: Total,
) -> tuple[Stats, dict[str, Probation]]:
    """Add a step to those of the statistics that `start_updates` gave a state.

    Args:
        stats: The statistics so far.
        states: What the last call returned beside them.
        groups: The raw observations by group.
        returns: The discounted returns, if rewards are normalized.
        failed: The lanes that met a NaN in this step.
        total: Sums an array over devices.

    Returns:
        The new statistics and states.
    """
    states = dict(states)

    def added(key: str, old: Moments, samples: Array | None) -> Moments:
        if key in states and samples is not None:
            old, states[key] = update_traced(jnp, old, states[key], samples, failed, total, jax.lax.cond)
        return old

    moments = {name: added(_group_key(name), old, groups[name]) for name, old in stats.observations.items()}
    return replace(
        stats, observations=moments, returns=stats.returns and added(RETURNS, stats.returns, returns)
    ), states
