"""The single envs' reports, stacked into the batches that the stages take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envspec.errors import EnvspecError
from envspec.plan.plan import Channel, Plan
from envspec.sources.lane import Report, plain_number
from envspec.stages.arrays import dig
from envspec.stages.episodes import Outcome, Reading


def outcome_of(plan: Plan, reports: Sequence[Report], lanes: np.ndarray) -> Outcome:
    observations, infos, rewards, terminated, truncated, finite, extras, samples = zip(*reports, strict=True)
    try:
        reward = np.array(rewards, float).reshape(len(reports))
    except ValueError:
        reward = np.array(list(map(plain_number, rewards)))
    holders: dict[str, Any] = {"obs": observations, "info": infos}
    channels = {
        name: _stacked(name, channel, holders.get(channel.origin) or extras, lanes)
        for name, channel in plan.wiring.channels.items()
    }
    absent = [np.nan] * plan.action_repeat
    metrics = {name: np.array([lane[name] if lane else absent for lane in samples]) for name in plan.wiring.metrics}
    flags = np.array((finite, terminated, truncated), bool)
    return Outcome(Reading(channels, flags[0]), reward, flags[1], flags[2], metrics)


def _stacked(name: str, channel: Channel, holders: Sequence[Any], lanes: np.ndarray) -> np.ndarray:
    if channel.origin == "obs":
        values = [dig(observation, channel.path) for observation in holders] if channel.path else holders
    elif channel.origin == "info":
        values = [_from_info(info, channel) for info in holders]
    else:
        values = [extras[name] for extras in holders]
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
