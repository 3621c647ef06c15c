"""Joins the stages to a simulation: this is one reset and one step of a batch of lanes, on either engine.

An episode goes through three calls. `prepare_episodes` makes its draws, ahead of time. `start_episodes` resets the
simulation and makes the first observation. `step_lanes` then takes each step. What an engine adds is the choice of when
a lane starts again, the normalization statistics, and the form in which a trainer gets the results.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from envspec.arrays import Random, replace_lanes
from envspec.episodes import life
from envspec.episodes.faults import OVERLAPS
from envspec.episodes.life import EpisodeState, Outset, Refusals
from envspec.episodes.record import StepRecord
from envspec.episodes.redraws import redrawn
from envspec.episodes.sampling import RESET_SALT, draw_episodes
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.plan.values import DrawParameters
from envspec.stages.draws import EpisodeDraws
from envspec.stages.simulation import Control, InitialState, SimOutput, Simulation, Start, State, StepResult
from envspec.types import Array, ArrayTree, Namespace

Result = TypeVar("Result")


class PreparedEpisodes(NamedTuple, Generic[Start]):
    """Some episodes that are ready to start, each with its number within its lane."""

    number: Array
    draws: EpisodeDraws
    start: Start


class LaneState(NamedTuple, Generic[State]):
    """A batch of lanes with an episode under way: what the stages keep, and what the simulation keeps."""

    episode: EpisodeState
    simulation: State


def drawn_start(xp: Namespace, plan: Plan, columns: Array, initial: InitialState | None = None) -> InitialState:
    """Let the stages turn some episodes' drawn columns into the fields and the joints that they start with.

    Without `initial`, the key, the task and the time limit in the result mean nothing.
    """
    initial = initial or InitialState(columns, None, NO_LIMIT, {}, {})
    draws = plan.draws(columns, columns[:, :0])  # no step has been drawn yet
    for stage in plan.stages.values():
        initial = stage.before_reset(xp, initial, draws)
    return initial


def initial_state(random: Random, plan: Plan, values: DrawParameters, draws: EpisodeDraws) -> InitialState:
    """Work out from some episodes' draws all that the simulation is to start from."""
    nominal = InitialState(random.fold(draws.key, RESET_SALT), draws.task, values.time_limit, {}, {})
    return drawn_start(random.xp, plan, draws.columns, nominal)


def draw_starts(
    random: Random, plan: Plan, values: DrawParameters, lane_keys: Array, number: Array, pinned: Array | None
) -> EpisodeDraws:
    """Do as `draw_episodes` does, and then draw again what a start term with `apart` rejects."""
    draws = draw_episodes(random, plan, values, lane_keys, number, pinned)
    if OVERLAPS not in plan.episode_draws.columns:
        return draws
    return redrawn(random, plan, values, draws, partial(drawn_start, random.xp, plan))


def prepare_episodes(
    random: Random,
    plan: Plan,
    values: DrawParameters,
    simulation: Simulation[Start, State],
    lane_keys: Array,
    number: Array,
    pinned: Array | None,
) -> PreparedEpisodes[Start]:
    """Get some episodes ready, without changing any lane.

    Each has the key of its lane, its number within that lane and, with tasks, the lane's pinned task or `UNPINNED`.
    """
    draws = draw_starts(random, plan, values, lane_keys, number, pinned)
    return PreparedEpisodes(number, draws, simulation.prepare(initial_state(random, plan, values, draws)))


def start_episodes(
    xp: Namespace,
    plan: Plan,
    simulation: Simulation[Start, State],
    state: LaneState[State] | None,
    lanes: Array | None,
    prepared: PreparedEpisodes[Start],
    step_draws: Array,
) -> LaneState[State]:
    """Start prepared episodes in some lanes, and return all the lanes. `state` is None before their first episodes.

    `lanes` is in the form that `arrays.replace_lanes` takes, or None for all.
    """
    physics, output = simulation.reset(state.simulation if state else None, lanes, prepared.start)
    ended = state.episode if state else None
    episode = _run(xp, plan, _after_reset, prepared.number, prepared.draws, step_draws, output, lanes, ended)
    return LaneState(episode, physics)


def step_lanes(
    xp: Namespace,
    plan: Plan,
    values: DrawParameters,
    simulation: Simulation[Start, State],
    state: LaneState[State],
    action: ArrayTree,
    step_draws: Array,
    out_of_range: Array | None,
    idle: Array | None = None,
) -> tuple[LaneState[State], StepRecord, StepResult]:
    """Take one policy step, without changing `state`. No lane starts again here.

    `out_of_range` flags the lanes whose discrete action is none of the choices. `idle` flags those whose episode has
    ended, and what is returned for them means nothing. Each is None if there is no such lane.
    """
    old = state.episode
    outset = life.outset_of(plan, old)
    columns = old.draws.columns
    states, control, refusals = _run(xp, plan, _before_step, outset, columns, action, step_draws, out_of_range, idle)
    physics, result = simulation.step(state.simulation, control)
    limit = values.time_limit
    episode, record = _run(xp, plan, _after_step, limit, old, states, action, step_draws, refusals, result, idle)
    return LaneState(episode, physics), record, result


def _run(xp: Namespace, plan: Plan, function: Callable[..., Result], *arguments: object) -> Result:
    """Call a pure function of `xp`, the plan and more. On NumPy it is traced here, as JAX's engine does for JAX."""
    if xp is np:
        return plan.traces.run(function, xp, plan, *arguments)
    return function(xp, plan, *arguments)


def _after_reset(
    xp: Namespace,
    plan: Plan,
    number: Array,
    draws: EpisodeDraws,
    step_draws: Array,
    output: SimOutput,
    lanes: Array | None,
    ended: EpisodeState | None,
) -> EpisodeState:
    previous = life.carried_over(xp, plan, ended, lanes, number) if ended else {}
    fresh = life.reset(xp, plan, number, draws, step_draws, output, previous)
    if ended is None or lanes is None:
        return fresh
    return replace_lanes(xp, lanes, fresh, ended)


def _before_step(
    xp: Namespace,
    plan: Plan,
    outset: Outset,
    episode_draws: Array,
    action: ArrayTree,
    step_draws: Array,
    out_of_range: Array | None,
    idle: Array | None,
) -> tuple[dict[str, Any], Control, Refusals]:
    draws = plan.draws(episode_draws, step_draws)
    refusals = life.refusals(xp, plan, outset, action, out_of_range)
    states, control = life.before_step(xp, plan, outset, action, draws, refusals, idle)
    return states, control, refusals


def _after_step(
    xp: Namespace,
    plan: Plan,
    time_limit: Array | int,
    episode: EpisodeState,
    new_states: dict[str, Any],
    action: ArrayTree,
    step_draws: Array,
    refusals: Refusals,
    result: StepResult,
    idle: Array | None,
) -> tuple[EpisodeState, StepRecord]:
    draws = plan.draws(episode.draws.columns, step_draws)
    episode = episode._replace(stage_states=episode.stage_states | new_states)
    return life.after_step(xp, plan, time_limit, episode, action, draws, refusals, result, idle)
