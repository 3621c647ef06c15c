"""Joins the stages to a simulation: this is one reset and one step of a batch of lanes, on either engine.

An episode goes through three calls. `prepare_episodes` makes its draws, ahead of time. `start_episodes` resets the
simulation and makes the first observation. `step_lanes` then takes each step. What an engine adds is the choice of when
a lane starts again, the normalization statistics, and the form in which a trainer gets the results.
"""

from typing import Generic, NamedTuple

from envspec.arrays import Random, replace_lanes
from envspec.episodes import life
from envspec.episodes.life import EpisodeState, StepOutcome
from envspec.episodes.sampling import RESET_SALT, draw_episodes
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.draws import EpisodeDraws
from envspec.stages.simulation import InitialState, Simulation, Start, State, StepResult
from envspec.types import Array, ArrayTree, Namespace


class PreparedEpisodes(NamedTuple, Generic[Start]):
    """Some episodes that are ready to start.

    Attributes:
        number: Each episode's number within its lane.
        draws: What was drawn for it.
        start: What the simulation has prepared for it.
    """

    number: Array
    draws: EpisodeDraws
    start: Start


class LaneState(NamedTuple, Generic[State]):
    """A batch of lanes, each with an episode under way.

    Attributes:
        episode: What the stages keep.
        simulation: What the simulation keeps.
    """

    episode: EpisodeState
    simulation: State


def initial_state(random: Random, plan: Plan, values: DrawParameters, draws: EpisodeDraws) -> InitialState:
    """Work out from some episodes' draws what the simulation is to start from.

    Args:
        random: The engine's generator.
        plan: The plan, whose stages each add their part.
        values: The distributions' parameters and the time limit, as they are now.
        draws: What was drawn for the episodes.

    Returns:
        Their keys, tasks and drawn fields.
    """
    initial = InitialState(random.fold(draws.key, RESET_SALT), draws.task, values.time_limit, {}, {})
    for stage in plan.stages.values():
        initial = stage.before_reset(random.xp, initial, plan.draws(draws.columns, draws.columns[:, :0]))
    return initial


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

    Args:
        random: The engine's generator.
        plan: The plan.
        values: The distributions' parameters and the time limit, as they are now.
        simulation: The batch of simulations.
        lane_keys: For each episode, the random key of its lane.
        number: Its number within that lane.
        pinned: With tasks, the task that the lane is pinned to, or `UNPINNED`.

    Returns:
        The episodes.
    """
    draws = draw_episodes(random, plan, values, lane_keys, number, pinned)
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
    """Start prepared episodes in some lanes.

    Args:
        xp: The array library.
        plan: The plan.
        simulation: The batch of simulations.
        state: All the lanes so far, or None before their first episodes. Its arrays are not changed.
        lanes: The lanes that start, in the form that `arrays.replace_lanes` takes; or None for all.
        prepared: Their episodes.
        step_draws: The draws for their first observations.

    Returns:
        All the lanes.
    """
    physics, output = simulation.reset(state.simulation if state else None, lanes, prepared.start)
    previous = life.carried_over(xp, plan, state.episode, lanes, prepared.number) if state else {}
    fresh = life.reset(xp, plan, prepared.number, prepared.draws, step_draws, output, previous)
    if state is None or lanes is None:
        return LaneState(fresh, physics)
    return LaneState(replace_lanes(xp, lanes, fresh, state.episode), physics)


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
) -> tuple[LaneState[State], StepOutcome, StepResult]:
    """Take one policy step. No lane starts again here.

    Args:
        xp: The array library.
        plan: The plan.
        values: The distributions' parameters and the time limit, as they are now.
        simulation: The batch of simulations.
        state: The lanes so far. Its arrays are not changed.
        action: The policy's action for each lane.
        step_draws: This step's draws.
        out_of_range: The lanes whose discrete action is none of the choices, or None if there can be none.
        idle: The lanes whose episode has ended, or None if there are none. What is returned for them means nothing.

    Returns:
        The lanes after the step, the step's rewards and endings, and the simulation's own result.
    """
    draws = plan.draws(state.episode.draws.columns, step_draws)
    refusals = life.refusals(xp, plan, state.episode, action, out_of_range)
    episode, control = life.before_step(xp, plan, state.episode, action, draws, refusals, idle)
    physics, result = simulation.step(state.simulation, control)
    episode, outcome = life.after_step(xp, plan, values, episode, action, draws, refusals, result, idle)
    return LaneState(episode, physics), outcome, result
