"""What both engines check and promise in the same way."""

import sys
from typing import Any, Protocol

import numpy as np

from envspec.errors import EnvspecError, require_whole
from envspec.limits import MAX_LANES, require_count
from envspec.plan.plan import Array, Plan
from envspec.stages.arrays import Namespace
from envspec.stages.draws import UNPINNED
from envspec.stages.episodes import Ending, Episode

ENDLESS = 30_000  # steps after which an eval episode without a time limit is taken never to end


def endless_episode() -> EnvspecError:
    return EnvspecError(
        f"an episode has not ended after {ENDLESS:,} steps, and the env has no time limit; set episode.length"
    )


class Runner(Protocol):
    """Episodes in lockstep, for evaluation and checks: all lanes begin together, and one that ends stands still.

    A runner serves one family of variants, and all that it gives is NumPy.
    """

    episode: Episode
    running: np.ndarray

    @property
    def xp(self) -> Namespace:
        """The array library that policies for this engine expect."""

    def begin(self, plan: Plan, seed: int, lanes: np.ndarray, number: int = 0, tasks: np.ndarray | None = None) -> None:
        """Begin episode `number` of these lanes. Within a trial it follows on from the runner's last episode."""

    def step(self, action: Any) -> Ending:
        """The result holds only for the lanes that were running."""

    def trace(self) -> np.ndarray:
        """What the env itself last gave, before any stage: its observation, qpos and qvel, flat."""

    def close(self) -> None: ...


def require_lanes(num_envs: int, first_lane: int, limit: int = MAX_LANES) -> None:
    """Refuse a number of lanes, or a first lane, that is not a whole number within its limits."""
    require_count("num_envs", num_envs, limit)
    require_whole("first_lane", first_lane, 0)


def task_ids(xp: Namespace, plan: Plan, tasks: Any, lanes: int) -> Array:
    """The task that each lane is pinned to."""
    if tasks is None:
        return xp.full(lanes, UNPINNED, np.int32)
    if not plan.tasks:
        raise EnvspecError("the spec has no `tasks`, so lanes cannot be pinned to any")
    ids = xp.asarray(tasks)
    if ids.dtype.kind not in "iu" or ids.shape not in ((), (lanes,)):
        raise EnvspecError(
            f"tasks must be one task id, or one for each of the {lanes} lanes; got {ids.dtype}{list(ids.shape)}"
        )
    if xp is np and (foreign := outside_split(plan, ids)).any():
        first, count = plan.values.first_task, plan.values.task_count
        raise EnvspecError(
            f"task {ids[foreign].flat[0]} is not in the split of {plan.name}, which holds the tasks {first} to "
            f"{first + count - 1}; pipeline.tasks(split) lists them"
        )
    return xp.broadcast_to(ids, (lanes,)).astype(np.int32)


def is_traced(values: Any) -> bool:
    """Whether JAX is tracing these, so that their values cannot be looked at."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def outside_split(plan: Plan, ids: Array) -> Array:
    return (ids < plan.values.first_task) | (ids >= plan.values.first_task + plan.values.task_count)
