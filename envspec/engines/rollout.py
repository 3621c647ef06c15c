"""The one loop in which a policy plays lockstep episodes. Evaluation, the checks and the task collector all run it.

`rollout_step` is a pure function, so the collector can put it into `jax.lax.scan`. `play` is the same loop in Python.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from envspec.engines.arguments import require_episodes_to_end
from envspec.engines.base import Runner, RunnerState
from envspec.engines.user_trees import keep_carry
from envspec.episodes.host_random import fold
from envspec.episodes.life import EpisodeState
from envspec.episodes.record import StepRecord
from envspec.episodes.sampling import POLICY_SALT
from envspec.plan.plan import Plan
from envspec.stages.observer import assemble, stacked
from envspec.stats.statistics import Stats, normalize
from envspec.types import Array, ArrayTree, Namespace

Actor = Callable[[EpisodeState, object], tuple[ArrayTree, object]]
"""Takes the lanes' episodes and a recurrent policy's carry, and returns the actions and the next carry."""
Stepper = Callable[[RunnerState, Array, ArrayTree], tuple[RunnerState, StepRecord]]
"""A function like `Runner.step`."""


class Rollout(NamedTuple):
    """How far a rollout has come.

    Attributes:
        lanes: The lanes' state.
        running: The lanes whose episode goes on.
        carry: The policy's recurrent state, or None.
    """

    lanes: RunnerState
    running: Array
    carry: object


class Transition(NamedTuple):
    """One step of a rollout. It holds only for the lanes that were running.

    Attributes:
        running: Those lanes.
        before: Their episodes as the policy saw them.
        action: What it did.
        outcome: The rewards, the endings and the faults.
        after: The episodes after the step.
    """

    running: Array
    before: EpisodeState
    action: ArrayTree
    outcome: StepRecord
    after: EpisodeState


def rollout_step(xp: Namespace, plan: Plan, step: Stepper, actor: Actor, old: Rollout) -> tuple[Rollout, Transition]:
    """Let the policy act, and step the lanes.

    Args:
        xp: The array library of the policy's carry.
        plan: The plan that is played.
        step: Steps the lanes.
        actor: Calls the policy.
        old: The rollout so far.

    Returns:
        The rollout after the step, and what happened in it.
    """
    action, carry = actor(old.lanes.episode, old.carry)
    if plan.trial > 1:  # the carry lives on into the trial's next episode, so a lane that has ended must keep its own
        carry = keep_carry(xp, ~old.running, old.carry, carry)
    lanes, outcome = step(old.lanes, old.running, action)
    running = old.running & ~outcome.done
    return Rollout(lanes, running, carry), Transition(old.running, old.lanes.episode, action, outcome, lanes.episode)


def play(
    runner: Runner, plan: Plan, actor: Actor, lanes: RunnerState, carry: object = None, running: Array | None = None
) -> Iterator[tuple[Rollout, Transition]]:
    """Step until every lane's episode has ended, or the caller stops asking.

    Args:
        runner: Has the lanes.
        plan: The plan that is played.
        actor: Calls the policy.
        lanes: What the runner's `reset` gave.
        carry: The policy's recurrent state at the start.
        running: The lanes that play. Default: all.

    Yields:
        What `rollout_step` gives, for each step.

    Raises:
        EnvspecError: If the plan has no time limit, and an episode seems never to end.
    """
    rollout = Rollout(lanes, np.ones(len(lanes.episode.step_count), bool) if running is None else running, carry)
    while rollout.running.any():
        require_episodes_to_end(plan, rollout.lanes.episode)
        rollout, transition = rollout_step(runner.policy_xp, plan, runner.step, actor, rollout)
        yield rollout, transition


def observation_of(xp: Namespace, plan: Plan, stats: Stats, episode: EpisodeState) -> ArrayTree:
    """Make the observation that a policy gets.

    Args:
        xp: The array library.
        plan: The plan that is played.
        stats: The statistics to normalize with.
        episode: The lanes' episodes.

    Returns:
        A batch of observations, in the form of the observation space.
    """
    return assemble(plan.layout, normalize(xp, stats, stacked(xp, plan.layout.groups, episode.observations)))


def policy_keys(episode: EpisodeState) -> np.ndarray:
    """Derive the random keys that a policy gets from a runner.

    Args:
        episode: The lanes' episodes, in NumPy.

    Returns:
        Two uint32 for each lane, which are new at each step.
    """
    keys = np.ascontiguousarray(episode.draws.key).view(np.uint64).reshape(-1)
    return fold(fold(keys, POLICY_SALT), episode.step_count).view(np.uint32).reshape(-1, 2)
