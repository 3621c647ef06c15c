"""The loop in which a policy plays lockstep episodes, which the checks and the task collector run.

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
    """How far a rollout has come: the lanes, those whose episode goes on, and the policy's recurrent state or None."""

    lanes: RunnerState
    running: Array
    carry: object


class Transition(NamedTuple):
    """One step of a rollout, with the episodes before and after it. It holds only for the `running` lanes."""

    running: Array
    before: EpisodeState
    action: ArrayTree
    outcome: StepRecord
    after: EpisodeState


def rollout_step(xp: Namespace, plan: Plan, step: Stepper, actor: Actor, old: Rollout) -> tuple[Rollout, Transition]:
    """Let the policy act, and step the lanes. `xp` is the array library of the policy's carry."""
    action, carry = actor(old.lanes.episode, old.carry)
    if plan.trial > 1:  # the carry lives on into the trial's next episode, so a lane that has ended must keep its own
        carry = keep_carry(xp, ~old.running, old.carry, carry)
    lanes, outcome = step(old.lanes, old.running, action)
    running = old.running & ~outcome.done
    return Rollout(lanes, running, carry), Transition(old.running, old.lanes.episode, action, outcome, lanes.episode)


def play(
    runner: Runner, plan: Plan, actor: Actor, lanes: RunnerState, carry: object = None, running: Array | None = None
) -> Iterator[tuple[Rollout, Transition]]:
    """Step the `running` lanes, by default all, until every episode has ended or the caller stops asking."""
    if running is None:
        running = np.ones(len(lanes.episode.step_count), bool)
    rollout = Rollout(lanes, running, carry)
    while rollout.running.any():
        require_episodes_to_end(plan, rollout.lanes.episode)
        rollout, transition = rollout_step(runner.policy_xp, plan, runner.step, actor, rollout)
        yield rollout, transition


def observation_of(xp: Namespace, plan: Plan, stats: Stats, episode: EpisodeState) -> ArrayTree:
    """Make the batch of observations that a policy gets, in the form of the observation space."""
    return assemble(plan.layout, normalize(xp, stats, stacked(xp, plan.layout.groups, episode.observations)))


def policy_keys(episode: EpisodeState) -> np.ndarray:
    """Derive the random keys that a policy gets from a runner: two uint32 for each lane, new at each step."""
    keys = np.ascontiguousarray(episode.draws.key).view(np.uint64).reshape(-1)
    return fold(fold(keys, POLICY_SALT), episode.step_count).view(np.uint32).reshape(-1, 2)
