"""The state of a JAX env."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.engines.jax.lanes import Play, Spare
from envspec.errors import EnvspecError
from envspec.kinds.base import Recipe
from envspec.plan.plan import Array, Plan
from envspec.stages.probation import Probation
from envspec.stages.statistics import Stats


class Lanes(NamedTuple):
    key: Array
    pinned: Array | None
    number: Array  # of the episode under way
    play: Play
    spare: Spare
    spent: Array  # the spare is not the next episode's


class Origin(NamedTuple):
    """The env that a state belongs to. It is static, so a mismatch is found when a step is traced."""

    fingerprint: str
    variant: str
    digest: str  # of what the fingerprint leaves out: the env, the draws and their ranges

    @classmethod
    def of(cls, plan: Plan, recipe: Recipe) -> "Origin":
        made = recipe.env.model_dump_json(), [wrapper.model_dump_json() for _, wrapper in recipe.wrappers]
        drawn = [list(table.columns) for table in (plan.episode_draws, plan.step_draws)]
        edits = [(edit.field, edit.operation, edit.cells.tolist()) for edit in plan.edits]
        # In few digits, as another machine may round the last ones differently.
        values = [f"{value:.6g}" for leaf in jax.tree.leaves(plan.values) for value in np.ravel(leaf).tolist()]
        text = repr((made, drawn, edits, values, plan.training, plan.trial, plan.action_repeat, tuple(plan.rewards)))
        return cls(plan.layout.fingerprint, plan.name, hashlib.sha256(text.encode()).hexdigest()[:16])

    def require(self, found: "Origin") -> None:
        """Raise an `EnvspecError` unless a state with the origin `found` belongs to this env."""
        if found == self:
            return
        if found.fingerprint != self.fingerprint:
            cause = f"has the fingerprint {found.fingerprint}, and this env has {self.fingerprint}"
        elif found.variant != self.variant:
            cause = f"belongs to {found.variant}, and this env to {self.variant}"
        else:
            cause = "belongs to a spec with the same fingerprint, but with another env or other settings"
        raise EnvspecError(f"this state {cause}; use a state from this env's own reset, which can take stats=")


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Empty:
    """Stands for an array without elements, which Orbax refuses to save."""

    shape: tuple[int, ...]  # of one lane
    dtype: str


def packed(lanes: Lanes) -> Lanes:
    """The lanes as a state holds them: without arrays of size zero."""
    return jax.tree.map(lambda leaf: leaf if leaf.size else _Empty(leaf.shape[1:], str(leaf.dtype)), lanes)


def unpacked(lanes: Lanes) -> Lanes:
    """The reverse of `packed`, also for a stack of states."""
    return jax.tree.map(
        lambda node: jnp.zeros((*lanes.number.shape, *node.shape), node.dtype) if isinstance(node, _Empty) else node,
        lanes,
        is_leaf=lambda node: isinstance(node, _Empty),
    )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """A pytree whose arrays have the lanes first, except in `stats` and what is kept to update them.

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
    _lanes: Lanes = field(repr=False)  # as `packed` gives it
    _probation: dict[str, Probation] = field(repr=False)  # by the path of the moments in `stats`
    _origin: Origin = field(repr=False, metadata={"static": True})

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated

    def replace(self, **changes: Any) -> "State":
        return dataclasses.replace(self, **changes)
