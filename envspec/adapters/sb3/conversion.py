"""Converts observations and actions between a spec's spaces and those that SB3 sees.

SB3 sees one group or all of them, with discrete values counted from 0, because it ignores the `start` of a discrete
space in its actions and in its one-hot observations. The env and the trained policy use the same conversion.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.adapters.groups import select_group
from envspec.types import ArrayTree

Start = int | list[int] | dict[str, "Start"] | None
"""The first value of a discrete space, by key for a dict of them. None where all is counted from 0."""


class SpaceConverter(NamedTuple):
    """The conversion for one spec: the `group_key`, and the starts of its spaces. A checkpoint stores these fields."""

    group: str | None
    observation_start: Start = None
    action_start: Start = None

    @classmethod
    def of(
        cls, observations: spaces.Space[object], actions: spaces.Space[object], group: str | None
    ) -> "SpaceConverter":
        return cls(group, _start_of(select_group(observations, group)), _start_of(actions))

    def observation(self, obs: ArrayTree) -> ArrayTree:
        """Pick the group, and count its discrete values from 0. A runtime may give that group by itself."""
        if isinstance(obs, dict):
            obs = select_group(obs, self.group)
        return _shifted(obs, self.observation_start, -1)

    def action(self, action: ArrayTree) -> ArrayTree:
        """Count SB3's discrete actions from the `start` of the spec's space."""
        return _shifted(action, self.action_start, 1)


def zero_based(space: spaces.Space[object]) -> spaces.Space[object]:
    """Make every discrete part of a space start at 0."""
    if _start_of(space) is None:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, zero_based(part)) for key, part in space.items()])
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec)
    assert isinstance(space, spaces.Discrete)
    return spaces.Discrete(int(space.n))


def _start_of(space: spaces.Space[object]) -> Start:
    if isinstance(space, spaces.Dict):
        starts = {key: _start_of(part) for key, part in space.items()}
        return {key: start for key, start in starts.items() if start is not None} or None
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        return np.asarray(space.start).tolist()
    return None


def _shifted(values: ArrayTree, start: Start, sign: int) -> ArrayTree:
    if isinstance(start, dict):
        assert isinstance(values, Mapping)
        return {key: _shifted(part, start.get(key), sign) for key, part in values.items()}
    return values if start is None else np.asarray(values) + sign * np.asarray(start)
