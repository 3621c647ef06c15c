"""The life of an episode in three pure functions: `reset`, and then `before_step` and `after_step` around each step.

Each of them runs the sections' stages, and does what every spec needs: it counts steps and rewards, makes the
observation, and ends an episode at its time limit, on a NaN, or on an action that is refused.
"""

from typing import NamedTuple, cast

import numpy as np

from envspec.arrays import (
    any_in_lane,
    known_all_false,
    rows_of,
    select,
    tree_map,
    where,
)
from envspec.episodes.finite import has_diverged, has_nan
from envspec.plan.plan import Plan
from envspec.plan.values import DrawParameters
from envspec.stages.actions import as_source
from envspec.stages.channels import Channels, gather
from envspec.stages.draws import Draws, EpisodeDraws
from envspec.stages.masks import empty_heads, illegal_heads
from envspec.stages.observer import ObservationState, TermKey
from envspec.stages.simulation import Control, SimOutput, StepResult
from envspec.types import Array, ArrayTree, Namespace

_CARRIED_OVER = ("action", "reward", "done")


class EpisodeState(NamedTuple):
    """What the stages keep of each lane's episode. Every array has the lanes first.

    Attributes:
        draws: What was drawn for the episode.
        step_count: The policy steps that it has taken.
        episode_return: The sum of its raw rewards.
        discounted_return: The return by which rewards are normalized, or None if they are not.
        invalid_start: Whether its reset gave a NaN or an infinity. Its first step then ends it.
        observations: Its latest frames.
        action_mask: The legal actions for its next step, or None if the spec has no mask.
        stage_states: The state of each section's stage that has one, by the section's key.
        previous: In a trial of several episodes, the last action, reward and done, which the next one starts from.
    """

    draws: EpisodeDraws
    step_count: Array
    episode_return: Array
    discounted_return: Array | None
    invalid_start: Array
    observations: ObservationState
    action_mask: Array | None
    stage_states: dict[str, object]
    previous: dict[str, Array]


class Refusals(NamedTuple):
    """The lanes whose episode ends without a step of the env.

    Attributes:
        lanes: All of those lanes.
        not_finite: Those whose start or whose action has a NaN.
        illegal: The lanes whose action is illegal, also if the spec allows that. None if no action can be.
    """

    lanes: Array
    not_finite: Array
    illegal: Array | None


class StepOutcome(NamedTuple):
    """How one step has turned out in each lane.

    Attributes:
        reward: The raw reward.
        terminated: Whether the episode has ended by itself, or by a fault.
        truncated: Whether it was cut short instead, as by its time limit.
        unpaid: The lanes whose step showed nothing, so that its reward is zero: those that were idle, and those with a
            NaN or a refused action, whose episode ends on its last good observation.
        faults: For each of the faults in `faults.py`, the lanes that have had it.
        objective_terms: For a task that the spec defines, the value of each reward term and of each termination.
    """

    reward: Array
    terminated: Array
    truncated: Array
    unpaid: Array
    faults: dict[str, Array]
    objective_terms: dict[str, Array] | None = None


def reset(
    xp: Namespace,
    plan: Plan,
    number: Array,
    episode_draws: EpisodeDraws,
    step_draws: Array,
    output: SimOutput,
    previous: dict[str, Array],
) -> EpisodeState:
    """Begin some episodes whose simulation has just been reset.

    Args:
        xp: The array library.
        plan: The plan.
        number: Each episode's number within its lane.
        episode_draws: What was drawn for the episodes.
        step_draws: The draws for their first observation.
        output: What the simulation shows.
        previous: What `carried_over` gave.

    Returns:
        The episodes, with their first observation.
    """
    count = len(number)
    draws = plan.draws(episode_draws.columns, step_draws)
    zero = xp.zeros(count)
    step_count = xp.zeros(count, np.int32)
    no_action = xp.zeros((count, plan.layout.actions.width), np.float32)
    provided = {"action": no_action, "reward": zero, "done": xp.zeros(count, bool), "time": step_count} | previous
    output = output.with_channels(provided | _params(plan, episode_draws))
    states = {}
    for key, stage in plan.stages.items():
        state, output = stage.after_reset(xp, output, number, draws)
        if state is not None:
            states[key] = state

    inputs, states = _term_inputs(xp, plan, output.channels, states)
    invalid_start = has_diverged(xp, output, _raw_values(xp, plan, output, inputs), zero)
    if not known_all_false(xp, invalid_start):
        inputs = {key: where(xp, invalid_start, 0, values) for key, values in inputs.items()}
    observations = plan.observer.observe(xp, None, inputs, draws)
    if plan.wiring.amplified_groups:
        invalid_start = invalid_start | has_diverged(xp, output, _amplified(plan, observations), zero)
        for name in plan.wiring.amplified_groups:
            observations.frames[name] = where(xp, invalid_start, 0, observations.frames[name])
    return EpisodeState(
        draws=episode_draws,
        step_count=step_count,
        episode_return=zero,
        discounted_return=zero if plan.rewards.normalize else None,
        invalid_start=invalid_start,
        observations=observations,
        action_mask=_action_mask(xp, plan, output),
        stage_states=states,
        previous={name: provided[name] for name in _CARRIED_OVER} if plan.trial > 1 else {},
    )


def carried_over(
    xp: Namespace, plan: Plan, ended: EpisodeState, lanes: Array | None, number: Array
) -> dict[str, Array]:
    """Find what some new episodes take over from the ones before them: nothing, unless both are in one trial.

    Args:
        xp: The array library.
        plan: The plan.
        ended: The last episodes of all the lanes.
        lanes: The lanes that start, in the form that `arrays.replace_lanes` takes; or None for all.
        number: The numbers of the new episodes.

    Returns:
        What the sources `action`, `reward` and `done` read at the first observation. It is empty without trials.
    """
    if plan.trial == 1:
        return {}
    is_first = number % plan.trial == 0
    return {name: where(xp, is_first, 0, rows_of(xp, lanes, values)) for name, values in ended.previous.items()}


def refusals(
    xp: Namespace, plan: Plan, episode: EpisodeState, action: ArrayTree, out_of_range: Array | None
) -> Refusals:
    """Decide which lanes must not take the coming step.

    Args:
        xp: The array library.
        plan: The plan, which says what an illegal action and an empty mask do.
        episode: The episodes so far.
        action: The policy's actions.
        out_of_range: The lanes whose discrete action is none of the choices, or None if there can be none.

    Returns:
        The lanes, with the reasons.
    """
    not_finite = episode.invalid_start
    illegal = None
    nan_action = has_nan(xp, action)  # an env may clip or compare it away, and never show it
    if nan_action is not None:
        not_finite = not_finite | nan_action
    refused = not_finite
    mask = plan.wiring.mask
    if mask and episode.action_mask is not None:
        illegal = any_in_lane(illegal_heads(xp, plan.layout.actions, episode.action_mask, cast(Array, action)))
        if mask.on_illegal != "allow":
            refused = refused | illegal
        if mask.on_empty != "allow":
            refused = refused | _is_stuck(xp, plan, episode.action_mask)
    if out_of_range is not None:
        refused = refused | out_of_range
        illegal = out_of_range if illegal is None else illegal | out_of_range
    return Refusals(refused, not_finite, illegal)


def before_step(
    xp: Namespace,
    plan: Plan,
    episode: EpisodeState,
    action: ArrayTree,
    draws: Draws,
    refused: Refusals,
    idle: Array | None,
) -> tuple[EpisodeState, Control]:
    """Turn the policy's action into what the simulation is to do.

    Args:
        xp: The array library.
        plan: The plan, whose stages each add their part.
        episode: The episodes so far.
        action: The policy's actions.
        draws: The episodes' draws, and this step's.
        refused: What `refusals` gave.
        idle: The lanes whose episode has ended, or None if there are none.

    Returns:
        The episodes with their stages' new states, and the control.
    """
    skipped = idle
    if not known_all_false(xp, refused.lanes):
        skipped = refused.lanes if idle is None else refused.lanes | idle
    control = Control(action, {}, skipped)
    states = {}
    for key, stage in plan.stages.items():
        state, control = stage.before_step(xp, episode.stage_states.get(key), control, episode.step_count, draws)
        if state is not None:
            states[key] = state
    return episode._replace(stage_states=states) if states else episode, control


def after_step(
    xp: Namespace,
    plan: Plan,
    values: DrawParameters,
    old: EpisodeState,
    action: ArrayTree,
    draws: Draws,
    refused: Refusals,
    result: StepResult,
    idle: Array | None,
) -> tuple[EpisodeState, StepOutcome]:
    """Take in a step of the simulation: decide which episodes end, and make the next observation.

    Args:
        xp: The array library.
        plan: The plan, whose stages each add their part.
        values: The distributions' parameters and the time limit, as they are now.
        old: The episodes as `before_step` left them.
        action: The policy's actions.
        draws: The episodes' draws, and this step's.
        refused: What `refusals` gave.
        result: What the simulation has given.
        idle: The lanes that took no step as their episode had ended, or None if there are none.

    Returns:
        The episodes after the step, and its outcome.
    """
    wiring = plan.wiring
    step_count = old.step_count + 1
    states = {}
    provided = {"time": step_count} | _params(plan, old.draws) if wiring.observed_params else {"time": step_count}
    if old.previous or "action" in wiring.observed_channels or "action" in wiring.stage_channels:
        provided["action"] = as_source(xp, plan.layout.actions, action)
    if wiring.stage_channels:
        result = result.with_channels(provided)._replace(truncated=result.truncated | (step_count >= values.time_limit))
    for key, stage in plan.stages.items():
        state, result = stage.after_step(xp, old.stage_states.get(key), result, step_count, draws)
        if state is not None:
            states[key] = state

    reward = result.reward
    terminated = result.terminated
    out_of_time = result.truncated | (step_count >= values.time_limit)
    action_mask = _action_mask(xp, plan, result.output)
    is_stuck = None
    if wiring.mask and action_mask is not None:
        is_stuck = _is_stuck(xp, plan, action_mask) & ~(terminated | out_of_time)
        terminated = terminated if wiring.mask.on_empty == "allow" else terminated | is_stuck

    provided["reward"] = reward
    if old.previous or "done" in wiring.observed_channels or "done" in wiring.stage_channels:
        provided["done"] = terminated | out_of_time
    if result.next_channels:
        provided |= result.next_channels
    inputs, states = _term_inputs(xp, plan, result.output.channels | provided, states)
    observations = plan.observer.observe(xp, old.observations, inputs, draws)
    previous = {name: provided[name] for name in old.previous}

    shown = _raw_values(xp, plan, result.output, inputs) + _amplified(plan, observations)
    diverged = has_diverged(xp, result.output, shown, reward)
    invalid_step = refused.lanes | diverged
    faults = {"nan": invalid_step}
    if not known_all_false(xp, invalid_step):  # such a lane ends on what it last saw, without a reward
        last_good = old.observations, old.action_mask, old.stage_states
        observations, action_mask, states = select(xp, invalid_step, last_good, (observations, action_mask, states))
        reward = xp.where(invalid_step, 0, reward)
        terminated = terminated | invalid_step
        previous = {name: where(xp, invalid_step, name == "done", each) for name, each in previous.items()}
        faults["nan"] = xp.where(refused.lanes, refused.not_finite, diverged)
    if result.overflow is not None:
        faults["overflow"] = result.overflow & ~refused.lanes
    if refused.illegal is not None:
        faults["illegal_action"] = refused.illegal
    if is_stuck is not None and old.action_mask is not None:
        started_stuck = _is_stuck(xp, plan, old.action_mask) & (old.step_count == 0)
        faults["empty_mask"] = (is_stuck & ~invalid_step) | started_stuck

    unpaid = invalid_step if idle is None else invalid_step | idle
    new = EpisodeState(
        draws=old.draws,
        step_count=step_count,
        episode_return=old.episode_return + reward,
        discounted_return=plan.rewards.discounted_return(xp, old.discounted_return, reward, unpaid),
        invalid_start=old.invalid_start,
        observations=observations,
        action_mask=action_mask,
        stage_states=states,
        previous=previous,
    )
    return new, StepOutcome(reward, terminated, out_of_time & ~terminated, unpaid, faults, result.objective_terms)


def zero_actions(xp: Namespace, plan: Plan, lanes: int) -> ArrayTree:
    """Make a batch of actions that are all zeros.

    Args:
        xp: The array library.
        plan: The plan, for the form of an action.
        lanes: The number of lanes.

    Returns:
        The batch.
    """
    return tree_map(lambda zero: xp.broadcast_to(xp.asarray(zero), (lanes, *zero.shape)), plan.wiring.zero_action)


def _params(plan: Plan, draws: EpisodeDraws) -> Channels:
    return {channel: draws.columns[:, plan.params[term]] for channel, term in plan.wiring.observed_params.items()}


def _term_inputs(
    xp: Namespace, plan: Plan, channels: Channels, states: dict[str, object]
) -> tuple[dict[TermKey, Array], dict[str, object]]:
    """The raw values of each observation term, and the stages' states with what `previous` is to give next."""
    states = dict(states)
    for key, stage in plan.stages.items():
        state, channels = stage.before_observation(xp, states.get(key), channels)
        if state is not None:
            states[key] = state
    return {key: gather(xp, feeds, channels) for key, feeds in plan.wiring.feeds.items()}, states


def _amplified(plan: Plan, observations: ObservationState) -> list[Array]:
    return [observations.frames[name][:, -1] for name in plan.wiring.amplified_groups]


def _raw_values(xp: Namespace, plan: Plan, output: SimOutput, inputs: dict[TermKey, Array]) -> list[Array]:
    """All that the policy is to be shown. A NaN in the mask would pass for a legal action."""
    values = list(inputs.values())
    if plan.wiring.mask:
        values.append(gather(xp, plan.wiring.mask.feeds, output.channels))
    return values


def _action_mask(xp: Namespace, plan: Plan, output: SimOutput) -> Array | None:
    return gather(xp, plan.wiring.mask.feeds, output.channels) != 0 if plan.wiring.mask else None


def _is_stuck(xp: Namespace, plan: Plan, action_mask: Array) -> Array:
    """The lanes in which some head has no legal choice."""
    return any_in_lane(empty_heads(xp, plan.layout.actions, action_mask))
