"""The stages joined to the simulation: how lanes start and step, whoever decides when."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from envspec.engines.actions import ActionRanges
from envspec.engines.jax.random import JAX, fold
from envspec.kinds.jax_env.simulation import Extras, Simulation, World
from envspec.plan.plan import Array, Plan
from envspec.stages import draws, episodes
from envspec.stages.arrays import select, tree_map
from envspec.stages.episodes import Ending, Episode, Reading
from envspec.stages.statistics import Moments, Stats

jax.tree_util.register_dataclass(Stats)


class Spare(NamedTuple):
    """An episode that is ready to begin: its draws and the env's raw state."""

    start: draws.Start
    noise: Array
    reading: Reading
    world: World


class Play(NamedTuple):
    """An episode under way."""

    episode: Episode
    world: World


def draw_spare(plan: Plan, simulation: Simulation, lane_keys: Array, number: Array, pinned: Array | None) -> Spare:
    start = draws.draw_start(JAX, plan, lane_keys, number, pinned)
    world, reading = simulation.reset(plan, fold(start.key, draws.RESET_SALT), start.draws, start.task)
    return Spare(start, draws.draw_step(JAX, plan, start.key, 0), reading, world)


def begin(plan: Plan, spare: Spare, carried: dict[str, Array]) -> Play:
    return Play(strong(episodes.begin(jnp, plan, spare.start, spare.noise, spare.reading, carried)), spare.world)


def advance(plan: Plan, simulation: Simulation, play: Play, action: Any) -> tuple[Play, Ending, Extras]:
    episode = play.episode
    drawn = episodes.draws_now(plan, episode, draws.draw_step(JAX, plan, episode.start.key, episode.age + 1))
    episode, command = episodes.prepare(jnp, plan, episode, action, drawn, ActionRanges(plan).outside(jnp, action))
    world, outcome, extras = simulation.step(play.world, episode.start.task, command)
    episode, ending = episodes.conclude(jnp, plan, episode, action, command, outcome, drawn)
    return Play(strong(episode), world), ending, extras


def advance_running(
    plan: Plan, simulation: Simulation, play: Play, running: Array, action: Any
) -> tuple[Play, Ending, Extras]:
    """Step in lockstep: the episode of a lane that has ended stands still."""
    moved, ending, extras = advance(plan, simulation, play, action)
    return Play(select(jnp, running, moved.episode, play.episode), moved.world), ending, extras


def on_device(stats: Stats) -> Stats:
    """Statistics in the types and shapes that a step gives back."""

    def convert(moments: Moments) -> Moments:
        mean, variance, *residues = (
            jnp.asarray(values, jnp.result_type(float))
            for values in (moments.mean, moments.variance, moments.mean_residue, moments.variance_residue)
        )
        counts = (jnp.asarray(part, "int32") for part in (moments.blocks, moments.rest))
        return Moments(mean, variance, *counts, *(jnp.broadcast_to(residue, mean.shape) for residue in residues))

    return jax.tree.map(convert, stats, is_leaf=lambda node: isinstance(node, Moments))


def strong(tree: Any) -> Any:
    """Without weak types, which would make a step compile a second time."""
    return tree_map(lambda leaf: jax.lax.convert_element_type(leaf, jnp.result_type(leaf)), tree)
