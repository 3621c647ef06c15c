"""Calls `episodes.lanes` under JAX. Its users decide when lanes start: `env.py`, `runner.py` and the task collector."""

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
    """An episode for each lane that is ready to start, with the env's reset already done.

    Attributes:
        prepared: The episodes.
        step_draws: The draws for their first observation.
    """

    prepared: PreparedEpisodes[object]
    step_draws: Array


class JaxLanes(NamedTuple):
    """A plan joined to its simulation. Its methods are pure.

    Attributes:
        plan: The plan. Its values are not used: each method takes them as an argument.
        simulation: The batch of simulations.
    """

    plan: Plan
    simulation: JaxSimulation[object, object]

    def prepare(self, values: DrawParameters, lane_keys: Array, number: Array, pinned: Array | None) -> Spare:
        """Get one episode ready for every lane.

        Args:
            values: The distributions to draw from.
            lane_keys: Each lane's random key.
            number: The episode's number within each lane.
            pinned: With tasks, the task that each lane is pinned to, or `UNPINNED`.

        Returns:
            The episodes.
        """
        prepared = prepare_episodes(JAX, self.plan, values, self.simulation, lane_keys, number, pinned)
        return Spare(prepared, draw_step(JAX, self.plan, values, prepared.draws.key, 0))

    def start(
        self, spare: Spare, state: LaneState[object] | None = None, lanes: Array | None = None
    ) -> LaneState[object]:
        """Start prepared episodes.

        Args:
            spare: The episodes.
            state: The lanes so far, if they have played before.
            lanes: A flag for each lane that is to start, or None for all.

        Returns:
            All the lanes.
        """
        new = start_episodes(jnp, self.plan, self.simulation, state, lanes, spare.prepared, spare.step_draws)
        return new._replace(episode=without_weak_types(new.episode))

    def step(
        self, values: DrawParameters, state: LaneState[object], action: ArrayTree, running: Array | None = None
    ) -> tuple[LaneState[object], StepRecord, StepResult]:
        """Take one step.

        Args:
            values: The distributions to draw from, and the time limit.
            state: The lanes so far.
            action: The policy's actions.
            running: If given, the episodes of the other lanes stand still.

        Returns:
            What `episodes.lanes.step_lanes` gives.
        """
        plan = self.plan
        old = state.episode
        draws = draw_step(JAX, plan, values, old.draws.key, old.step_count + 1)
        out_of_range = ActionRanges(plan).outside(jnp, action)
        new, record, result = step_lanes(jnp, plan, values, self.simulation, state, action, draws, out_of_range)
        episode = without_weak_types(new.episode)
        return new._replace(episode=episode if running is None else select(jnp, running, episode, old)), record, result


def on_device(stats: Stats) -> Stats:
    """Convert statistics for a jitted function.

    Args:
        stats: Statistics from either engine, or from a file.

    Returns:
        The same in the types and shapes that a step gives back.
    """

    def convert(moments: Moments) -> Moments:
        mean, variance, *residues = (
            jnp.asarray(values, jnp.result_type(float))
            for values in (moments.mean, moments.variance, moments.mean_residue, moments.variance_residue)
        )
        counts = (jnp.asarray(part, "int32") for part in (moments.blocks, moments.rest))
        return Moments(mean, variance, *counts, *(jnp.broadcast_to(residue, mean.shape) for residue in residues))

    moments = jax.tree.map(convert, replace(stats, progress=None), is_leaf=lambda node: isinstance(node, Moments))
    return replace(moments, progress=in_default_types(stats.progress))


def in_default_types(tree: Tree) -> Tree:
    """Give all floats one dtype and all integers another, so that a step returns the types that it takes.

    Args:
        tree: Any pytree of arrays and numbers.

    Returns:
        The same values, in JAX's default dtype of their kind.
    """
    return jax.tree.map(lambda leaf: canonical(jnp.asarray(leaf)), tree)


def without_weak_types(tree: Tree) -> Tree:
    """Drop JAX's weak types, which would make a step compile a second time.

    Args:
        tree: Arrays and numbers, in dicts and tuples.

    Returns:
        The same values, as arrays with definite dtypes.
    """
    return tree_map(lambda leaf: jax.lax.convert_element_type(leaf, jnp.result_type(leaf)), tree)
