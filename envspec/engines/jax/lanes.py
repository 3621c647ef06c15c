"""Calls `episodes.lanes` under JAX. Its users decide when lanes start: `streams.py`, `runner.py` and the collector."""

from dataclasses import replace
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp

from envspec.arrays import select, tree_map
from envspec.engines.actions import ActionRanges
from envspec.engines.jax.random import JAX
from envspec.episodes.lanes import LaneState, PreparedEpisodes, prepare_episodes, start_episodes, step_lanes
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import draw_step
from envspec.kinds.jax_env.drawn_model import canonical
from envspec.kinds.simulation import JaxSimulation
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.simulation import StepResult
from envspec.stats.statistics import Moments, Stats
from envspec.stats.training_progress import TrainingProgress
from envspec.types import Array, ArrayTree

jax.tree_util.register_dataclass(Stats)
jax.tree_util.register_dataclass(TrainingProgress)

Tree = TypeVar("Tree")


class Spare(NamedTuple):
    """An episode for each lane, with the env's reset already done and the draws for its first observation."""

    prepared: PreparedEpisodes[object]
    step_draws: Array


class JaxLanes(NamedTuple):
    """A plan joined to its simulation. The methods are pure, and take the values to draw from as an argument."""

    plan: Plan
    simulation: JaxSimulation[object, object]

    def prepare(self, values: DrawParameters, lane_keys: Array, number: Array, pinned: Array | None) -> Spare:
        """Get one episode ready for every lane, as `prepare_episodes` does."""
        prepared = prepare_episodes(JAX, self.plan, values, self.simulation, lane_keys, number, pinned)
        return Spare(prepared, draw_step(JAX, self.plan, values, prepared.draws.key, 0))

    def start(
        self, spare: Spare, state: LaneState[object] | None = None, lanes: Array | None = None
    ) -> LaneState[object]:
        """Start prepared episodes in the lanes that are flagged, or in all. `state` is None before the first."""
        new = start_episodes(jnp, self.plan, self.simulation, state, lanes, spare.prepared, spare.step_draws)
        return new._replace(episode=without_weak_types(new.episode))

    def step(
        self, values: DrawParameters, state: LaneState[object], action: ArrayTree, running: Array | None = None
    ) -> tuple[LaneState[object], StepRecord, StepResult]:
        """Take one step, as `step_lanes` does. With `running`, the episodes of the other lanes stand still."""
        plan = self.plan
        old = state.episode
        draws = draw_step(JAX, plan, values, old.draws.key, old.step_count + 1)
        out_of_range = ActionRanges(plan).outside(jnp, action)
        new, record, result = step_lanes(jnp, plan, values, self.simulation, state, action, draws, out_of_range)
        episode = without_weak_types(new.episode)
        if running is not None:
            episode = select(jnp, running, episode, old)
        return new._replace(episode=episode), record, result


def on_device(stats: Stats) -> Stats:
    """Give statistics from either engine, or from a file, the types and shapes that a jitted step gives back."""

    def convert(moments: Moments) -> Moments:
        dtype = jnp.result_type(float)
        mean = jnp.asarray(moments.mean, dtype)
        return Moments(
            mean,
            jnp.asarray(moments.variance, dtype),
            jnp.asarray(moments.blocks, "int32"),
            jnp.asarray(moments.rest, "int32"),
            jnp.broadcast_to(jnp.asarray(moments.mean_residue, dtype), mean.shape),
            jnp.broadcast_to(jnp.asarray(moments.variance_residue, dtype), mean.shape),
        )

    moments = jax.tree.map(convert, replace(stats, progress=None), is_leaf=lambda node: isinstance(node, Moments))
    return replace(moments, progress=in_default_types(stats.progress))


def in_default_types(tree: Tree) -> Tree:
    """Give all floats one dtype and all integers another, so that a step returns the types that it takes."""
    return jax.tree.map(lambda leaf: canonical(jnp.asarray(leaf)), tree)


def without_weak_types(tree: Tree) -> Tree:
    """Drop JAX's weak types, which would make a step compile a second time."""
    return tree_map(lambda leaf: jax.lax.convert_element_type(leaf, jnp.result_type(leaf)), tree)
