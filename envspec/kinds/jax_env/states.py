"""The form of a pure JAX env and of its state, and where MuJoCo's arrays are in that.

Brax keeps the simulator's state in `pipeline_state`, with second copies of some arrays. Playground keeps it in `data`.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol, Self

import jax
import numpy as np
from mujoco import mjx

from envspec.compat.mjx import internal_array
from envspec.errors import EnvspecError
from envspec.types import Array, ArrayTree

RAW_KEY = jax.ShapeDtypeStruct((2,), np.uint32)
"""Stands for a random key where an env is only traced."""
_BRAX_NAMES = {"qpos": "q", "qvel": "qd"}


class EnvState(Protocol):
    """What the states of Brax's and Playground's envs have in common. Most also have `info` and `metrics`."""

    obs: ArrayTree
    reward: Array
    done: Array

    def replace(self, **changes: object) -> Self:
        """Return a copy in which some attributes have new values."""


class PureEnv(Protocol):
    """One unbatched env with pure functions, as Brax and Playground define it."""

    action_size: int  # an env with an `action_space` need not have it

    def reset(self, key: Array, /) -> EnvState:
        """Start an episode from a JAX random key."""

    def step(self, state: EnvState, action: ArrayTree, /) -> EnvState:
        """Take one step."""

    def set_task(self, task: object, /) -> None:
        """Take one of the objects that the function of `tasks.from` returns. No other spec needs this method."""


def info_of(state: EnvState) -> Mapping[str, ArrayTree]:
    """Join a state's metrics and its info, both of which a spec reads as `info`."""
    return {**getattr(state, "metrics", {}), **getattr(state, "info", {})}


def data_of(state: EnvState) -> mjx.Data:
    """Get the simulator's state, or None if the env has none."""
    return getattr(state, _data_slot(state), None)


def with_data(state: EnvState, data: mjx.Data) -> EnvState:
    """Replace the simulator's state."""
    return state.replace(**{_data_slot(state): data})


def physics(state: EnvState, name: str) -> Array | None:
    """Read an array of the simulator by MuJoCo's name. It is None if the env or its backend has no such array."""
    data = data_of(state)
    if isinstance(data, mjx.Data) and name not in vars(data):
        with suppress(EnvspecError):  # not every implementation of MJX keeps every array
            return internal_array(data, name)
    if not hasattr(data, name):
        name = _BRAX_NAMES.get(name, name)
    return getattr(data, name, None)


def with_physics(state: EnvState, **arrays: Array) -> EnvState:
    """Replace arrays of the simulator by MuJoCo's names, along with Brax's copies of them."""
    data = data_of(state)
    copies = {own: arrays[name] for name, own in _BRAX_NAMES.items() if name in arrays and hasattr(data, own)}
    return with_data(state, data.replace(**arrays, **copies))


def _data_slot(state: EnvState) -> str:
    if hasattr(state, "pipeline_state"):
        return "pipeline_state"
    return "data"


def array_of(data: object, name: str) -> Array:
    """Read an array of an `mjx.Data` by MuJoCo's name, also one that MJX keeps to itself."""
    return vars(data)[name] if name in vars(data) else internal_array(data, name)
