"""Converts observations and actions between a spec's spaces and those that SB3 sees.

SB3 sees one group or all of them, with discrete values counted from 0, because it ignores the `start` of a discrete
space in its actions and in its one-hot observations. The env and the trained policy use the same conversion.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.adapters.groups import select_group
from envspec.arrays import dig
from envspec.kinds.spaces import Space, SpacePath, is_awkward, space_leaves
from envspec.types import ArrayTree

Start = int | list[int] | dict[str, "Start"] | None
"""The first value of a discrete space, by key for a dict of them. None where all is counted from 0."""


class SpaceConverter(NamedTuple):
    """The conversion for one spec: the `group_key`, and the starts of its spaces. A checkpoint stores these fields.

    With `parts`, SB3 sees a dict of the observation's arrays, by their places in that list. Each entry is an array's
    path, and whether it is a number that needs an axis.
    """

    group: str | None
    observation_start: Start = None
    action_start: Start = None
    parts: list[tuple[SpacePath, bool]] | None = None

    @classmethod
    def of(cls, observations: Space, actions: Space, group: str | None, unnests: bool) -> "SpaceConverter":
        """With `unnests`, an observation that SB3's own networks would fail on is taken apart."""
        seen = select_group(observations, group)
        parts = None
        if unnests and (is_awkward(seen) or isinstance(seen, spaces.Tuple)):
            parts = [(path, isinstance(part, spaces.Box) and not part.shape) for path, part in space_leaves(seen)]
        converter = cls(group, None, _start_of(actions), parts)
        return converter._replace(observation_start=_start_of(converter.seen_space(observations)))

    def seen_space(self, observations: Space) -> Space:
        """Give the space of what SB3 sees, with the discrete values as the env counts them."""

        def with_axis(number: spaces.Box) -> spaces.Box:
            return spaces.Box(number.low[None], number.high[None], dtype=number.low.dtype.type)

        seen = select_group(observations, self.group)
        return spaces.Dict(self.taken_apart(seen, with_axis)) if self.parts else seen

    def observation(self, obs: ArrayTree) -> ArrayTree:
        """Pick the group, and count its discrete values from 0. A runtime may give that group by itself."""
        if isinstance(obs, dict):
            obs = select_group(obs, self.group)
        if self.parts:
            obs = self.taken_apart(obs, lambda number: np.asarray(number)[..., None])
        return _shifted(obs, self.observation_start, -1)

    def taken_apart(self, tree: Any, with_axis: Callable[[Any], Any]) -> dict[str, Any]:
        """Make the dict of `parts` from anything that has the observation's structure."""
        found = {}
        for place, (path, is_number) in enumerate(self.parts or ()):
            part = dig(tree, path)
            found[str(place)] = with_axis(part) if is_number else part
        return found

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
