"""The state of a JAX env."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

from envspec.engines.jax.lanes import Play, Spare
from envspec.plan.plan import Array
from envspec.stages.statistics import Stats


class Lanes(NamedTuple):
    key: Array
    pinned: Array | None
    number: Array  # of the episode under way
    play: Play
    spare: Spare
    spent: Array  # the spare is not the next episode's


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """A pytree whose arrays have the lanes first, except in `stats`.

    Where a lane is `done`, it has already started again: `obs`, `params`, `action_mask` and `task` belong to the new
    episode, and the other fields to the one that ended.
    """

    obs: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    final_obs: Any
    """Where done, the ended episode's last observation; elsewhere `obs`."""
    params: dict[str, jax.Array]
    action_mask: jax.Array | None
    task: jax.Array | None
    metrics: dict[str, Any]
    """The spec's metrics over the episode so far, and the env's own for this step."""
    episode_return: jax.Array
    """The raw rewards of the episode so far."""
    episode_length: jax.Array
    stats: Stats
    errors: dict[str, jax.Array]
    """For each lane, how often each fault has come since `reset`."""
    _lanes: Lanes = field(repr=False)

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)
