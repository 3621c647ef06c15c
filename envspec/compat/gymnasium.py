"""Holds every use of Gymnasium's private names, so that a new version can break only this module."""

from types import CodeType
from typing import Any

from gymnasium.vector import VectorEnv, async_vector_env
from gymnasium.wrappers import TimeLimit

from envspec.compat.private import private

ASYNC_WORKER_CODE: CodeType | None = getattr(getattr(async_vector_env, "_async_worker", None), "__code__", None)
"""The code of the loop in which an `AsyncVectorEnv` steps an env in another process."""


def limit_of(wrapper: TimeLimit[object, object]) -> int:
    """Read the number of steps after which a wrapper truncates an episode."""
    return private(wrapper, "_max_episode_steps", "gymnasium")


def set_limit(wrapper: TimeLimit[object, object], steps: int) -> None:
    """Change the number of steps after which a wrapper truncates an episode."""
    wrapper._max_episode_steps = steps


def pickled_arguments(env: object) -> list[object]:
    """List what an `EzPickle` stores by itself: its constructor's arguments, and the two containers of them."""
    positional = private(env, "_ezpickle_args", "gymnasium")
    by_name = private(env, "_ezpickle_kwargs", "gymnasium")
    return [positional, by_name, *positional, *by_name.values()]


def statistics_key(wrapper: object) -> str:
    """Find the key of the info under which a `RecordEpisodeStatistics` writes its record."""
    return getattr(wrapper, "_stats_key", "episode")


def add_lane_info(env: VectorEnv[Any, Any, Any], stacked: dict[str, Any], info: dict[str, Any], lane: int) -> None:
    """Add one lane's info to a vector env's `stacked` one, in place, as Gymnasium's own vector envs do."""
    private(env, "_add_info", "gymnasium")(stacked, info, lane)
