"""Checks the arguments that both engines take, so that they refuse the same things in the same words."""

import sys

import numpy as np

from envspec.episodes.life import EpisodeState
from envspec.episodes.sampling import UNPINNED
from envspec.errors import EnvspecError, require_whole
from envspec.limits import MAX_LANES, require_count
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.types import Array, Namespace

_ENDLESS = 30_000  # steps after which an eval episode without a time limit is taken never to end


def require_episodes_to_end(plan: Plan, episode: EpisodeState) -> None:
    """Stop an evaluation that would otherwise hang, as it has no time limit and an episode goes on for very long."""
    if plan.values.time_limit == NO_LIMIT:
        require_an_end(episode.step_count)


def require_an_end(step_count: Array) -> None:
    """Do the same for episodes that are known to have no time limit."""
    if step_count.max() >= _ENDLESS:
        raise EnvspecError(
            f"an episode has not ended after {_ENDLESS:,} steps, and the env has no time limit; set episode.length"
        )


def require_lanes(num_envs: int, first_lane: int, limit: int = MAX_LANES) -> None:
    """Check the size of a batch."""
    require_count("num_envs", num_envs, limit)
    require_whole("first_lane", first_lane, 0)


def task_ids(xp: Namespace, plan: Plan, tasks: object, lanes: int) -> Array:
    """Convert the tasks that a caller pins lanes to, one id or one for each lane, to an int32 for each lane.

    None gives `UNPINNED`. Only with NumPy can the ids be checked against the split.
    """
    if tasks is None:
        return xp.full(lanes, UNPINNED, np.int32)
    if not plan.tasks:
        raise EnvspecError("the spec has no `tasks`, so lanes cannot be pinned to any")
    ids = xp.asarray(tasks)
    if ids.dtype.kind not in "iu" or ids.shape not in ((), (lanes,)):
        raise EnvspecError(
            f"tasks must be one task id, or one for each of the {lanes} lanes; got {ids.dtype}{list(ids.shape)}"
        )
    if xp is np and outside_split(plan, ids).any():
        foreign = ids[outside_split(plan, ids)].flat[0]
        first = plan.values.first_task
        count = plan.values.task_count
        raise EnvspecError(
            f"task {foreign} is not in the split of {plan.name}, which holds the tasks {first} to "
            f"{first + count - 1}; pipeline.tasks(split) lists them"
        )
    return xp.broadcast_to(ids, (lanes,)).astype(np.int32)


def is_traced(values: object) -> bool:
    """Find out whether JAX is tracing a tree's values, which then cannot be looked at, without importing it."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def outside_split(plan: Plan, ids: Array) -> Array:
    """Flag the task ids that a plan must not play."""
    return (ids < plan.values.first_task) | (ids >= plan.values.first_task + plan.values.task_count)


def require_resumable(plan: Plan, resume: bool) -> None:
    """Refuse the option `resume` for an eval env."""
    if resume and not plan.updates_stats:
        raise EnvspecError("only a training env can resume; an eval env always plays the same episodes")
