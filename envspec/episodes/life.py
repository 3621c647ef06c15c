"""The life of an episode in three pure functions: `reset`, and then `before_step` and `after_step` around each step.

Each of them runs the sections' stages, and does what every spec needs: it counts steps and rewards, makes the
observation, and ends an episode at its time limit, on a NaN, or on an action that is refused.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from envspec.arrays import any_in_lane, known_all_false, rows_of, select, tree_map, where
from envspec.episodes.faults import OVERLAP, OVERLAPS, has_diverged, has_nan, starts_in_overlap
from envspec.episodes.record import StepRecord
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages.actions import as_source, empty_heads, illegal_heads
from envspec.stages.channels import Channels, gather
from envspec.stages.draws import Draws, EpisodeDraws
from envspec.stages.observer import ObservationState, TermKey
from envspec.stages.simulation import Control, SimOutput, StepResult
from envspec.types import Array, ArrayTree, Namespace

# The keys of the two stages whose state goes into a step's record.
CUTS = "episode"  # the step at which each episode is cut short to stagger the lanes, or NO_LIMIT
METRICS = "metrics"  # for each metric, a tuple with its `value` so far

_CARRIED_OVER = ("action", "reward", "done")


class EpisodeState(NamedTuple):
    """What the stages keep of each lane's episode. Every array has the lanes first.

    Attributes:
        episode_return: The sum of its raw rewards.
        discounted_return: The return by which rewards are normalized, or None if they are not.
        invalid_start: Whether its reset gave a NaN or an infinity. Its first step then ends it.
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
    stage_states: dict[str, Any]
    previous: dict[str, Array]

    @property
    def metrics(self) -> dict[str, Array]:
        """The value of each of the spec's metrics so far. The arrays are the state's own."""
        if METRICS not in self.stage_states:
            return {}
        return {name: state.value for name, state in self.stage_states[METRICS].items()}


class Outset(NamedTuple):
    """The part of an `EpisodeState` that matters before a step, with the states of the stages that act then."""

    step_count: Array
    invalid_start: Array
    action_mask: Array | None
    stage_states: dict[str, Any]


class Refusals(NamedTuple):
    """The lanes whose episode ends without a step of the env, and those of them whose start or action has a NaN.

    `illegal` flags the illegal actions, also if the spec allows them. It is None if no action can be illegal.
    """

    lanes: Array
    not_finite: Array
    illegal: Array | None


def reset(
    xp: Namespace,
    plan: Plan,
    number: Array,
    episode_draws: EpisodeDraws,
    step_draws: Array,
    output: SimOutput,
    previous: dict[str, Array],
) -> EpisodeState:
    """Begin the episodes whose simulation has just been reset. `previous` is what `carried_over` gave."""
    count = len(number)
    zero = xp.zeros(count)
    step_count = xp.zeros(count, np.int32)
    no_action = xp.zeros((count, plan.layout.actions.width), np.float32)
    provided = {"action": no_action, "reward": zero, "done": xp.zeros(count, bool), "time": step_count} | previous
    output = output.with_channels(provided | _params(plan, episode_draws))

    draws = plan.draws(episode_draws.columns, step_draws)
    states = {}
    for key, stage in plan.stages.items():
        state, output = stage.after_reset(xp, output, number, draws)
        if state is not None:
            states[key] = state

    # A start with a NaN shows zeros, so that neither the policy nor the statistics meet it.
    inputs = _term_inputs(xp, plan, output.channels, states, draws)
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
    """Find what `action`, `reward` and `done` read at the start of some lanes' episodes that go on with a trial."""
    if plan.trial == 1:
        return {}
    is_first = number % plan.trial == 0
    return {name: where(xp, is_first, 0, rows_of(xp, lanes, values)) for name, values in ended.previous.items()}


def outset_of(plan: Plan, episode: EpisodeState) -> Outset:
    states = {key: episode.stage_states.get(key) for key in plan.stages_before_step}
    return Outset(episode.step_count, episode.invalid_start, episode.action_mask, states)


def refusals(xp: Namespace, plan: Plan, episode: Outset, action: ArrayTree, out_of_range: Array | None) -> Refusals:
    """Decide which lanes must not take the coming step."""
    not_finite = episode.invalid_start
    nan_action = has_nan(xp, action)  # an env may clip or compare it away, and never show it
    if nan_action is not None:
        not_finite = not_finite | nan_action

    refused = not_finite
    illegal = None
    mask = plan.wiring.mask
    if mask and episode.action_mask is not None:
        illegal = any_in_lane(illegal_heads(xp, plan.layout.actions, episode.action_mask, cast(Array, action)))
        if mask.on_illegal != "allow":
            refused = refused | illegal
        if mask.on_empty != "allow":
            refused = refused | is_stuck(xp, plan, episode.action_mask)
    if out_of_range is not None:
        refused = refused | out_of_range
        illegal = out_of_range if illegal is None else illegal | out_of_range
    return Refusals(refused, not_finite, illegal)


def before_step(
    xp: Namespace,
    plan: Plan,
    episode: Outset,
    action: ArrayTree,
    draws: Draws,
    refused: Refusals,
    idle: Array | None,
) -> tuple[dict[str, Any], Control]:
    """Let the stages turn the policy's action into what the simulation is to do. Returns their new states with it."""
    skipped = idle
    if not known_all_false(xp, refused.lanes):
        skipped = refused.lanes if idle is None else refused.lanes | idle

    control = Control(action, {}, skipped)
    states = {}
    for key, stage in plan.stages_before_step.items():
        state, control = stage.before_step(xp, episode.stage_states[key], control, episode.step_count, draws)
        if state is not None:
            states[key] = state
    return states, control


def after_step(
    xp: Namespace,
    plan: Plan,
    time_limit: Array | int,
    old: EpisodeState,
    action: ArrayTree,
    draws: Draws,
    refused: Refusals,
    result: StepResult,
    idle: Array | None,
) -> tuple[EpisodeState, StepRecord]:
    """Take in a step of the simulation: decide which episodes end, make the next observation, and record the step."""
    step_count = old.step_count + 1
    at_limit = step_count >= time_limit

    # The stages add their rewards, endings and channels to the simulation's.
    provided = _provided_before(xp, plan, old, action, step_count)
    result, states = _run_stages(xp, plan, old, result, provided, step_count, at_limit, draws)
    action_mask = _action_mask(xp, plan, result.output)
    terminated, out_of_time, stuck = _endings(xp, plan, result, at_limit, action_mask)

    # The observation may show the step's reward and ending, so it comes last.
    provided |= _provided_after(plan, old, result, terminated, out_of_time)
    inputs = _term_inputs(xp, plan, result.output.channels | provided, states, draws)
    observations = plan.observer.observe(xp, old.observations, inputs, draws)
    previous = {name: provided[name] for name in old.previous}

    # A lane with a NaN or a refused action ends on what it last saw, without a reward.
    reward = result.reward
    shown = _raw_values(xp, plan, result.output, inputs) + _amplified(plan, observations)
    failed = refused.lanes | has_diverged(xp, result.output, shown, reward)
    nan = failed
    if not known_all_false(xp, failed):
        last_good = old.observations, old.action_mask, old.stage_states
        observations, action_mask, states = select(xp, failed, last_good, (observations, action_mask, states))
        previous = {name: where(xp, failed, name == "done", each) for name, each in previous.items()}
        reward = xp.where(failed, 0, reward)
        terminated = terminated | failed
        nan = xp.where(refused.lanes, refused.not_finite, failed)

    unpaid = failed if idle is None else failed | idle
    new = EpisodeState(
        old.draws,
        step_count,
        old.episode_return + reward,
        plan.rewards.discounted_return(xp, old.discounted_return, reward, unpaid),
        old.invalid_start,
        observations,
        action_mask,
        states,
        previous,
    )
    faults = _faults(xp, plan, old, refused, result, nan, failed, stuck)
    return new, record_of(new, reward, terminated, out_of_time, unpaid, faults, result.objective_terms)


def record_of(
    episode: EpisodeState,
    reward: Array,
    terminated: Array,
    out_of_time: Array,
    unpaid: Array,
    faults: dict[str, Array],
    objective_terms: dict[str, Array] | None,
) -> StepRecord:
    """Record the step that has led to some episodes. One that terminates as its time runs out is not truncated."""
    done = terminated | out_of_time
    counts = done
    if CUTS in episode.stage_states:
        counts = done & (episode.stage_states[CUTS] == NO_LIMIT)
    return StepRecord(
        reward,
        terminated,
        done ^ terminated,
        done,
        counts,
        unpaid,
        faults,
        episode.episode_return,
        episode.step_count,
        episode.discounted_return,
        episode.metrics,
        objective_terms,
    )


def is_stuck(xp: Namespace, plan: Plan, action_mask: Array) -> Array:
    """Find the lanes in which some head has no legal choice."""
    return any_in_lane(empty_heads(xp, plan.layout.actions, action_mask))


def zero_actions(xp: Namespace, plan: Plan, lanes: int) -> ArrayTree:
    """Make a batch of actions that are all zeros."""
    return tree_map(lambda zero: xp.broadcast_to(xp.asarray(zero), (lanes, *zero.shape)), plan.wiring.zero_action)


def _provided_before(xp: Namespace, plan: Plan, old: EpisodeState, action: ArrayTree, step_count: Array) -> Channels:
    """The channels that envspec itself provides, and that are known before the stages run."""
    wiring = plan.wiring
    provided = {"time": step_count}
    if wiring.observed_params:
        provided |= _params(plan, old.draws)
    if old.previous or "action" in wiring.observed_channels or "action" in wiring.stage_channels:
        provided["action"] = as_source(xp, plan.layout.actions, action)
    return provided


def _run_stages(
    xp: Namespace,
    plan: Plan,
    old: EpisodeState,
    result: StepResult,
    provided: Channels,
    step_count: Array,
    at_limit: Array,
    draws: Draws,
) -> tuple[StepResult, dict[str, Any]]:
    if plan.wiring.stage_channels:
        result = result._replace(output=result.output.with_channels(provided), truncated=result.truncated | at_limit)
    states = {}
    for key, stage in plan.stages.items():
        state, result = stage.after_step(xp, old.stage_states.get(key), result, step_count, draws)
        if state is not None:
            states[key] = state
    return result, states


def _endings(
    xp: Namespace, plan: Plan, result: StepResult, at_limit: Array, action_mask: Array | None
) -> tuple[Array, Array, Array | None]:
    """The lanes that terminate, those that are out of time, and those that would go on without a legal action."""
    terminated = result.terminated
    out_of_time = result.truncated | at_limit
    if action_mask is None:
        return terminated, out_of_time, None
    stuck = is_stuck(xp, plan, action_mask) & ~(terminated | out_of_time)
    if plan.wiring.mask and plan.wiring.mask.on_empty != "allow":
        terminated = terminated | stuck
    return terminated, out_of_time, stuck


def _provided_after(
    plan: Plan, old: EpisodeState, result: StepResult, terminated: Array, out_of_time: Array
) -> Channels:
    """The channels that only the observation can read, as they follow from the stages."""
    provided = {"reward": result.reward}
    if old.previous or "done" in plan.wiring.observed_channels or "done" in plan.wiring.stage_channels:
        provided["done"] = terminated | out_of_time
    if result.next_channels:
        provided |= result.next_channels
    return provided


def _faults(
    xp: Namespace,
    plan: Plan,
    old: EpisodeState,
    refused: Refusals,
    result: StepResult,
    nan: Array,
    failed: Array,
    stuck: Array | None,
) -> dict[str, Array]:
    faults = {"nan": nan}
    if result.overflow is not None:
        faults["overflow"] = result.overflow & ~refused.lanes
    if OVERLAPS in plan.episode_draws.columns:
        faults[OVERLAP] = starts_in_overlap(plan, old.draws) & (old.step_count == 0)
    if refused.illegal is not None:
        faults["illegal_action"] = refused.illegal
    if stuck is not None and old.action_mask is not None:
        started_stuck = is_stuck(xp, plan, old.action_mask) & (old.step_count == 0)
        faults["empty_mask"] = (stuck & ~failed) | started_stuck
    return faults


def _params(plan: Plan, draws: EpisodeDraws) -> Channels:
    return {channel: draws.columns[:, plan.params[term]] for channel, term in plan.wiring.observed_params.items()}


def _term_inputs(
    xp: Namespace, plan: Plan, channels: Channels, states: dict[str, Any], draws: Draws
) -> dict[TermKey, Array]:
    """The raw values of each observation term. The stages may remember them, so this changes `states`."""
    for key, stage in plan.stages.items():
        state, channels = stage.before_observation(xp, states.get(key), channels, draws)
        if state is not None:
            states[key] = state
    return {key: gather(xp, feeds, channels) for key, feeds in plan.wiring.feeds.items()}


def _amplified(plan: Plan, observations: ObservationState) -> list[Array]:
    return [observations.frames[name][:, -1] for name in plan.wiring.amplified_groups]


def _raw_values(xp: Namespace, plan: Plan, output: SimOutput, inputs: dict[TermKey, Array]) -> list[Array]:
    """All that the policy is to be shown. A NaN in the mask would pass for a legal action."""
    values = list(inputs.values())
    if plan.wiring.mask:
        values.append(gather(xp, plan.wiring.mask.feeds, output.channels))
    return values


def _action_mask(xp: Namespace, plan: Plan, output: SimOutput) -> Array | None:
    if not plan.wiring.mask:
        return None
    return gather(xp, plan.wiring.mask.feeds, output.channels) != 0
