"""The state of a JAX env: what users read, and what the env keeps for its next step."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from envspec.engines.arguments import is_traced
from envspec.engines.jax.lanes import Spare, in_default_types, on_device, without_weak_types
from envspec.episodes.lanes import LaneState
from envspec.episodes.life import EpisodeState
from envspec.errors import EnvspecError
from envspec.kinds.recipe import Recipe
from envspec.kinds.scene import scene_identity
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stats.probation import Probation
from envspec.stats.statistics import Stats
from envspec.stats.training_progress import TrainingProgress, values_at
from envspec.types import Array


class EpisodeStreams(NamedTuple):
    """Each lane's stream of episodes: the one under way, and the next.

    Attributes:
        pinned: With tasks, the task that it is pinned to, or `UNPINNED`.
        spare: An episode that is ready to start.
        needs_spare: Whether the spare is not the next episode, as it has been used or was drawn from other values.
    """

    key: Array
    pinned: Array | None
    number: Array
    current: LaneState[object]
    spare: Spare
    needs_spare: Array


class Origin(NamedTuple):
    """Identifies the env that a state belongs to. It is static, so a mismatch is found when a step is traced.

    Attributes:
        variant: The name of its variant, or "train".
        digest: A hash of what the fingerprint leaves out: the env, the draws and their ranges.
        old_memory: Only for `serialization.py`, to which Flax shows nothing of the env but a state.
    """

    fingerprint: str
    variant: str
    digest: str
    old_memory: tuple[tuple[str, tuple[int, ...]], ...] = ()

    @classmethod
    def of(cls, plan: Plan, recipe: Recipe) -> "Origin":
        wrappers = [wrapper.model_dump_json() for _, wrapper in recipe.wrappers]
        made: tuple[object, ...] = (recipe.env.identity(), wrappers)
        if recipe.scene:  # only then, as stored states have the digest
            made += (scene_identity(recipe.scene),)
        drawn = [list(table.columns) for table in (plan.episode_draws, plan.step_draws)]
        edits = [(edit.field, edit.operation, edit.cells.tolist()) for edit in plan.edits]
        # In few digits, as another machine may round the last ones differently.
        values = [f"{value:.6g}" for leaf in jax.tree.leaves(plan.values) for value in np.ravel(leaf).tolist()]
        text = repr((made, drawn, edits, values, plan.stream, plan.trial, plan.action_repeat, tuple(plan.rewards)))
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        return cls(plan.layout.fingerprint, plan.name, digest, getattr(plan.stages.get("signals"), "columns_read", ()))

    def require(self, found: "Origin") -> None:
        """Refuse the origin of another env's state, and say what differs."""
        if found.fingerprint != self.fingerprint:
            cause = f"has the fingerprint {found.fingerprint}, and this env has {self.fingerprint}"
        elif found.variant != self.variant:
            cause = f"belongs to {found.variant}, and this env to {self.variant}"
        elif found.digest != self.digest:
            cause = "belongs to a spec with the same fingerprint, but with another env or other settings"
        else:
            return
        raise EnvspecError(f"this state {cause}; use a state from this env's own reset, which can take stats=")


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Empty:
    """Stands for an array without elements, which Orbax refuses to save."""

    shape: tuple[int, ...]  # of one lane
    dtype: str


def packed(lanes: EpisodeStreams) -> EpisodeStreams:
    """Take the arrays of size zero out of the lanes, so that a state can be saved."""
    return jax.tree.map(lambda leaf: leaf if leaf.size else _Empty(leaf.shape[1:], str(leaf.dtype)), lanes)


def unpacked(lanes: EpisodeStreams) -> EpisodeStreams:
    """Undo `packed`, in a state or in a stack of states."""

    def restored(node: object) -> object:
        return jnp.zeros((*lanes.number.shape, *node.shape), node.dtype) if isinstance(node, _Empty) else node

    return jax.tree.map(restored, lanes, is_leaf=lambda node: isinstance(node, _Empty))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class State:
    """What a `JaxEnv` returns: a pytree whose arrays have the lanes first, except in `stats` and in its private parts.

    Where a lane is `done`, it has already started again: `obs`, `params`, `action_mask` and `task` belong to the new
    episode, and the other fields to the one that ended.

    Attributes:
        obs: The observations, as the policy gets them.
        reward: The rewards, shaped for training.
        terminated: The lanes whose episode has ended by itself in this step.
        truncated: The lanes whose episode was cut short.
        final_obs: The last observation of each episode that ended in this step; in the other lanes, `obs`.
        params: What each randomize term has drawn, by its name.
        action_mask: The legal actions, or None if the spec has no mask.
        task: The ids of the lanes' tasks, or None if the spec has none.
        metrics: The spec's metrics over the episode so far, and the env's own for this step.
        episode_return: The sum of the episode's raw rewards so far.
        episode_length: The number of its steps.
        stats: The normalization statistics, with all that a run needs to resume.
        errors: For each fault, how often it has come in each lane since `reset`.
    """

    obs: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    final_obs: Any
    params: dict[str, jax.Array]
    action_mask: jax.Array | None
    task: jax.Array | None
    metrics: dict[str, Any]
    episode_return: jax.Array
    episode_length: jax.Array
    stats: Stats
    errors: dict[str, jax.Array]
    _lanes: EpisodeStreams = field(repr=False)  # as `packed` gives it
    _values: DrawParameters = field(repr=False)  # what the lanes draw from, with the levels of the oldest spare
    _probation: dict[str, Probation] = field(repr=False)  # by the path of the moments in `stats`
    _origin: Origin = field(repr=False, metadata={"static": True})
    _paths: tuple[str, ...] = field(default=(), repr=False, metadata={"static": True})  # of the spec's curriculum

    @property
    def levels(self) -> dict[str, tuple[jax.Array, jax.Array]]:
        """For each path of the curriculum, its levels below and above the centre. In a variant they are all 1."""
        if self._values.levels is None or self.stats.progress is None:
            return dict.fromkeys(self._paths, (jnp.ones(()), jnp.ones(())))
        levels = self.stats.progress.levels
        return {path: (levels[..., row, 0], levels[..., row, 1]) for row, path in enumerate(self._paths)}

    @property
    def done(self) -> jax.Array:
        """The lanes whose episode has ended in this step, for either reason."""
        return self.terminated | self.truncated

    def replace(self, **changes: Any) -> "State":
        """Copy the state, with new values for some fields by their names."""
        return dataclasses.replace(self, **changes)


def episodes_in(state: State) -> EpisodeState:
    """Read what the stages keep of the episodes that `state.obs` belongs to."""
    return unpacked(state._lanes).current.episode


def with_episodes(state: State, episodes: EpisodeState) -> State:
    """Put back what `episodes_in` gave, with other values."""
    lanes = unpacked(state._lanes)
    return state.replace(_lanes=packed(lanes._replace(current=lanes.current._replace(episode=episodes))))


def with_values(state: State, values: DrawParameters) -> State:
    """Let a state draw from other distributions of the same structure, from its next step and its next episodes on."""
    lanes = state._lanes._replace(needs_spare=jnp.ones_like(state._lanes.needs_spare))
    return state.replace(_lanes=lanes, _values=without_weak_types(values))


def with_moments(state: State, stats: Stats) -> State:
    """Replace a state's means and variances. Its progress stays."""
    moments = on_device(Stats(stats.observations, stats.returns, state.stats.layout))
    new = state.replace(stats=dataclasses.replace(moments, progress=state.stats.progress))
    return jax.tree.map(_placed_like, new, state)


def with_progress(state: State, progress: TrainingProgress) -> State:
    """Replace a state's progress. Its lanes draw at these levels from their next step and their next episodes on."""
    progress = in_default_types(progress)
    new = with_values(state, values_at(state._values, progress))
    new = new.replace(stats=dataclasses.replace(state.stats, progress=progress))
    if is_traced((progress, state.reward)):
        return new
    return jax.tree.map(_placed_like, new, state)


def _placed_like(new: jax.Array, old: jax.Array) -> jax.Array:
    """A jitted function compiles again for an argument that is placed in another way."""
    if new is old or not getattr(old, "committed", False):
        return new
    return jax.device_put(new, old.sharding)
