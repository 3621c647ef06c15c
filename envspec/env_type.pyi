"""The type of what a pipeline's factories return. It exists only for type checkers.

The spec's file decides which engine runs it, so a type checker cannot know. A union would make every call an error.
`Env` has the members of both envs instead, and the arguments of a call tell whose method is meant.
"""

from collections.abc import Mapping, Sequence
from typing import Any, overload

import jax
from numpy.typing import ArrayLike, NDArray

from envspec.engines.host.vector import HostEnv
from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.state import State
from envspec.stats.statistics import Stats

_Info = dict[str, Any]

class Env(HostEnv, JaxEnv):
    """A `HostEnv` or a `JaxEnv`. It can be given wherever either is expected."""

    @overload
    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: _Info | None = None
    ) -> tuple[Any, _Info]: ...
    @overload
    def reset(self, key: jax.Array, *, stats: Stats | None = None, tasks: ArrayLike | None = None) -> State: ...
    @overload
    def step(self, actions: object) -> tuple[Any, NDArray[Any], NDArray[Any], NDArray[Any], _Info]: ...
    @overload
    def step(self, state: State, action: object) -> State: ...
    @overload
    def set_levels(self, levels: Mapping[str, float | tuple[float, float]]) -> None: ...
    @overload
    def set_levels(self, state: State, levels: Mapping[str, ArrayLike]) -> State: ...
    def render(self, *args: Any, **kwargs: Any) -> Any: ...
