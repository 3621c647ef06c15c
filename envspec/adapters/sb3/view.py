"""What SB3 is shown of a spec: one group or all of them, with discrete values counted from 0.

SB3 ignores the `start` of a discrete space, in its actions and in its one-hot observations.
"""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.adapters.groups import pick

Start = int | list[int] | dict[str, "Start"] | None
"""The first value of a discrete space, by key for a dict of them. None where all is counted from 0."""


class View(NamedTuple):
    """It is plain data, which a checkpoint stores."""

    group: str | None
    observation_start: Start = None
    action_start: Start = None

    @classmethod
    def of(cls, observations: spaces.Space[Any], actions: spaces.Space[Any], group: str | None) -> "View":
        return cls(group, _start_of(pick(observations, group)), _start_of(actions))

    def observation(self, obs: Any) -> Any:
        """A batch of the spec's observations, as SB3 takes it. A runtime may give the group by itself."""
        return _shifted(pick(obs, self.group) if isinstance(obs, dict) else obs, self.observation_start, -1)

    def action(self, action: Any) -> Any:
        """A batch of SB3's actions, as the spec's env takes it."""
        return _shifted(action, self.action_start, 1)


def from_zero(space: spaces.Space[Any]) -> spaces.Space[Any]:
    """The space as SB3 is shown it."""
    if _start_of(space) is None:
        return space
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, from_zero(part)) for key, part in space.items()])
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec)
    assert isinstance(space, spaces.Discrete)
    return spaces.Discrete(int(space.n))


def _start_of(space: spaces.Space[Any]) -> Start:
    if isinstance(space, spaces.Dict):
        return {key: start for key, part in space.items() if (start := _start_of(part)) is not None} or None
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and np.any(space.start):
        return np.asarray(space.start).tolist()
    return None


def _shifted(values: Any, start: Start, sign: int) -> Any:
    if isinstance(start, dict):
        return {key: _shifted(part, start.get(key), sign) for key, part in values.items()}
    return values if start is None else np.asarray(values) + sign * np.asarray(start)
