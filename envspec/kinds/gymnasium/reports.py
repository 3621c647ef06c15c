"""The single envs' reports, stacked into the batches that the stages take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envspec.errors import EnvspecError
from envspec.kinds.gymnasium.lane import Report, plain_number
from envspec.plan.plan import Channel, Plan
from envspec.stages.arrays import dig
from envspec.stages.episodes import Outcome, Reading


def columns_of(reports: Sequence[tuple[Any, ...]]) -> Any:
    """A `Report` of columns. A field that the lanes leave out has its default in place of a column."""
    try:
        return Report(*zip(*reports, strict=False))  # type: ignore[arg-type]
    except TypeError:
        raise EnvspecError("the env's step must return observation, reward, terminated, truncated and info") from None


def reading_of(plan: Plan, columns: Any, lanes: np.ndarray) -> Reading:
    channels = {name: _stacked(name, channel, columns, lanes) for name, channel in plan.wiring.channels.items()}
    return Reading(channels, np.ones(len(lanes), bool) if columns.finite is True else np.array(columns.finite))


def outcome_of(plan: Plan, columns: Any, lanes: np.ndarray) -> Outcome:
    try:
        reward = np.array(columns.reward, float).reshape(len(lanes))
    except ValueError:
        reward = np.array(list(map(plain_number, columns.reward)))
    metrics = {
        name: np.array([own[name] if own else [np.nan] * plan.action_repeat for own in columns.samples])
        for name in plan.wiring.metrics
    }
    terminated, truncated = np.array(columns.terminated, bool), np.array(columns.truncated, bool)
    return Outcome(reading_of(plan, columns, lanes), reward, terminated, truncated, metrics)


def _stacked(name: str, channel: Channel, columns: Any, lanes: np.ndarray) -> np.ndarray:
    if channel.origin == "obs":
        values = [dig(own, channel.path) for own in columns.observation] if channel.path else columns.observation
    elif channel.origin == "info":
        values = [_from_info(info, channel) for info in columns.info]
    else:
        values = [extras[name] for extras in columns.extras]
    try:
        # Only observations declare a dtype. An info's value may start as a whole number and go on as a float.
        return np.array(values, channel.dtype if channel.origin == "obs" else float).reshape(len(values), channel.size)
    except (ValueError, TypeError):
        wrong = next((index for index, value in enumerate(values) if np.shape(value) != channel.shape), 0)
        message = f"{name} of lane {lanes[wrong]} is {values[wrong]!r:.80}, and must have the shape {channel.shape}"
        raise EnvspecError(message) from None


def _from_info(info: Any, channel: Channel) -> Any:
    try:
        return dig(info, channel.path)
    except KeyError:  # many envs give some keys only after a step
        return np.zeros(channel.shape)
