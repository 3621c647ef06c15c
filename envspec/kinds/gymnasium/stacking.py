"""Stacks what single envs return into the arrays of a batch. It runs where the envs do, so also in a worker.

This runs at every step, so it makes as few Python calls for each lane as it can.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from envspec.arrays import dig
from envspec.errors import EnvspecError
from envspec.kinds.gymnasium.lane import LaneOutput, LanePlan, plain_number
from envspec.kinds.simulation import Info
from envspec.stages.channels import Channel
from envspec.stages.simulation import Samples, SimOutput, StepResult
from envspec.types import Array

Output = tuple[Any, ...]
"""A `LaneOutput`, or a plain tuple of its first fields."""
Columns = list[tuple[Any, ...]]
"""The lanes' outputs, with one tuple for each field of `LaneOutput` that all of them have."""

OBSERVATION, _REWARD, _TERMINATED, _TRUNCATED, INFO, _OTHER_CHANNELS, _SAMPLES = range(len(LaneOutput._fields))


def columns_of(outputs: Sequence[Output]) -> Columns:
    try:
        columns = list(zip(*outputs, strict=False))
    except TypeError:
        columns = []
    if not INFO < len(columns) <= len(LaneOutput._fields):
        raise EnvspecError("the env's step must return observation, reward, terminated, truncated and info")
    return columns


def sim_output(config: LanePlan, columns: Columns, is_finite: Array, lane_ids: Array) -> SimOutput:
    """Stack each channel. `lane_ids` are what an error calls the lanes."""
    return SimOutput(
        {name: _channel(name, each, columns, lane_ids) for name, each in config.channels.items()}, is_finite
    )


def step_result(config: LanePlan, columns: Columns, output: SimOutput) -> StepResult:
    samples = {name: _samples(config, name, columns) for name in config.sampled_channels}
    rewards = _rewards(columns[_REWARD])
    return StepResult(output, rewards, _flags(columns[_TERMINATED]), _flags(columns[_TRUNCATED]), samples, {})


def _channel(name: str, channel: Channel, columns: Columns, lane_ids: Array) -> Array:
    values: Sequence[Any]
    if channel.origin == "obs":
        values = columns[OBSERVATION]
        for key in channel.path:
            values = list(map(itemgetter(key), values))
    elif channel.origin == "info":
        values = [_from_info(info, channel) for info in columns[INFO]]
    else:
        values = [own[name] for own in columns[_OTHER_CHANNELS]]

    # Only observations declare a dtype. An info's value may start as a whole number and go on as a float.
    dtype = channel.dtype if channel.origin == "obs" else float
    try:
        return np.array(values, dtype).reshape(len(values), channel.size)
    except (ValueError, TypeError):
        shapes = (np.asarray(value, object).shape for value in values)
        wrong = next((index for index, shape in enumerate(shapes) if shape != channel.shape), 0)
        message = f"{name} of lane {lane_ids[wrong]} is {values[wrong]!r:.80}, and must have the shape {channel.shape}"
        raise EnvspecError(message) from None


def _samples(config: LanePlan, name: str, columns: Columns) -> Samples:
    repeat = config.action_repeat
    size = 1 if name == "reward" else config.channels[name].size
    none = [None] * repeat  # in a lane that has not stepped since its reset
    samples = [sample for own in columns[_SAMPLES] for sample in (own[name] if own else none)]
    zeros = np.zeros(size)
    values = np.concatenate([zeros if sample is None else sample for sample in samples], dtype=float)
    if len(values) != len(samples) * size:
        raise EnvspecError(f"{name} must have {size} values after each repeat of an action")
    is_given = np.array([sample is not None for sample in samples])
    return Samples(values.reshape(-1, repeat, size), is_given.reshape(-1, repeat))


def _flags(given: tuple[object, ...]) -> np.ndarray:
    """In most steps none is set, and zeros are faster to make."""
    return np.array(given, bool) if any(given) else np.zeros(len(given), bool)


def _rewards(given: tuple[object, ...]) -> np.ndarray:
    try:
        return np.array(given, float).reshape(len(given))
    except ValueError:  # some are arrays of one number, and some are not
        return np.array(list(map(plain_number, given)))


def _from_info(info: Info, channel: Channel) -> object:
    try:
        return dig(info, channel.path)
    except KeyError:  # many envs give some keys only after a step
        return np.zeros(channel.shape)
