"""Holds every use of Gymnasium's private names, so that a new version can break only this module."""

from types import CodeType
from typing import Any

from gymnasium.vector import VectorEnv, async_vector_env
from gymnasium.wrappers import TimeLimit

from envspec.compat.private import private

ASYNC_WORKER_CODE: CodeType | None = getattr(getattr(async_vector_env, "_async_worker", None), "__code__", None)
"""The code of the loop in which an `AsyncVectorEnv` steps an env in another process."""


def limit_of(wrapper: TimeLimit[object, object]) -> int:
    """Read a time limit.

    Args:
        wrapper: A `TimeLimit` wrapper.

    Returns:
        The number of steps after which it truncates an episode.
    """
    return private(wrapper, "_max_episode_steps", "gymnasium")


def set_limit(wrapper: TimeLimit[object, object], steps: int) -> None:
    """Change a time limit.

    Args:
        wrapper: A `TimeLimit` wrapper.
        steps: The number of steps after which it is to truncate an episode.
    """
    wrapper._max_episode_steps = steps


def pickled_arguments(env: object) -> list[object]:
    """List what an `EzPickle` stores by itself: its constructor's arguments, and the two containers of them."""
    positional = private(env, "_ezpickle_args", "gymnasium")
    by_name = private(env, "_ezpickle_kwargs", "gymnasium")
    return [positional, by_name, *positional, *by_name.values()]


def statistics_key(wrapper: object) -> str:
    """Find where a wrapper writes its record of an episode.

    Args:
        wrapper: A `RecordEpisodeStatistics` wrapper.

    Returns:
        The key in the info.
    """
    return getattr(wrapper, "_stats_key", "episode")


def add_lane_info(env: VectorEnv[Any, Any, Any], stacked: dict[str, Any], info: dict[str, Any], lane: int) -> None:
    """Add one lane's info to that of a vector env, as Gymnasium's own vector envs do.

    Args:
        env: The vector env.
        stacked: Its info so far, which is changed in place.
        info: The lane's info.
        lane: The lane's index.
    """
    private(env, "_add_info", "gymnasium")(stacked, info, lane)
