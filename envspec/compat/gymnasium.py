"""Gymnasium's private names."""

from types import CodeType
from typing import Any

from gymnasium.vector import VectorEnv, async_vector_env
from gymnasium.wrappers import TimeLimit

from envspec.compat.private import private

ASYNC_WORKER_CODE: CodeType | None = getattr(getattr(async_vector_env, "_async_worker", None), "__code__", None)
"""The code of the loop in which an `AsyncVectorEnv` steps an env in another process."""


def limit_of(wrapper: TimeLimit[object, object]) -> int:
    """Return the number of steps after which a `TimeLimit` wrapper truncates an episode."""
    return private(wrapper, "_max_episode_steps", "gymnasium")


def set_limit(wrapper: TimeLimit[object, object], steps: int) -> None:
    """Make a `TimeLimit` wrapper truncate episodes after another number of steps."""
    wrapper._max_episode_steps = steps


def statistics_key(wrapper: object) -> str:
    """Return the key of the info under which a `RecordEpisodeStatistics` wrapper writes its record."""
    return getattr(wrapper, "_stats_key", "episode")


def add_lane_info(env: VectorEnv[Any, Any, Any], stacked: dict[str, Any], info: dict[str, Any], lane: int) -> None:
    """Add one lane's `info` to the `stacked` info of a vector env, in place, as Gymnasium's own vector envs do."""
    private(env, "_add_info", "gymnasium")(stacked, info, lane)
