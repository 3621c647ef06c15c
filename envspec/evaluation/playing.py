"""Plays one batch of an evaluation's episodes. The variants, the search for margins and replays all go through this.

Episode `i` is the first of lane `i`. With trials, lane `i` plays the trial `i`, and the episodes are counted through.
"""

import math
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.engines.base import Runner, RunnerState
from envspec.engines.random_policy import random_policy
from envspec.engines.rollout import Transition, observation_of, play, policy_keys
from envspec.episodes.faults import fault_names, raise_fatal
from envspec.episodes.life import EpisodeState
from envspec.errors import EnvspecError
from envspec.evaluation.evaluated import trial_length
from envspec.evaluation.results import Episodes, episodes_of
from envspec.evaluation.time_limits import Course
from envspec.limits import MAX_EPISODES, require_count
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.plan.plan import Plan
from envspec.policy import AnyPolicy, Policy, as_policy
from envspec.stats.statistics import Stats, fresh_stats, frozen_stats, on_host
from envspec.stopping import raise_if_stopped
from envspec.types import ArrayTree

RANDOM = "random"
GivenPolicy = AnyPolicy | str
"""A policy as a user gives it: a function, a `Policy`, or `RANDOM`."""


class Player(NamedTuple):
    """A policy that is ready to be evaluated, with the statistics that normalize its observations."""

    policy: Policy
    stats: Stats


def player_of(pipeline: Pipeline, policy: GivenPolicy, stats: Stats | None) -> Player:
    """Accept a policy in any form, with the statistics that it was trained with, or None if it needs none."""
    if not isinstance(policy, str):
        return Player(as_policy(policy), frozen_stats(pipeline.layout, stats))
    if policy != RANDOM:
        hint = "for a checkpoint, pass what its adapter's `load` returns"
        raise EnvspecError(f'the only policy that goes by a name is "{RANDOM}", and not {policy!r}; {hint}')
    program = program_of(pipeline)
    space = program.binding(program.training).wiring.action_space
    # It looks at no observation, so any statistics will do.
    return Player(random_policy(space), frozen_stats(pipeline.layout, stats or fresh_stats(pipeline.layout)))


class Batches(NamedTuple):
    """How an evaluation plays each variant: its episodes need `trials` lanes in all, and a batch has `lanes`."""

    seed: int
    episodes: int
    trials: int
    lanes: int

    @classmethod
    def of(cls, pipeline: Pipeline, seed: int, episodes: int, num_envs: int | None) -> "Batches":
        """Check the user's numbers, and divide the episodes into batches of at most `num_envs`, if given."""
        engine = compiled_spec(pipeline).engine
        require_count("episodes", episodes, MAX_EPISODES)
        if num_envs is not None:
            require_count("num_envs", num_envs, engine.max_lanes)
        trials = math.ceil(episodes / trial_length(program_of(pipeline)))
        return cls(seed, episodes, trials, min(trials, num_envs or engine.eval_lanes))

    @property
    def per_variant(self) -> int:
        return math.ceil(self.trials / self.lanes)


class Played(NamedTuple):
    """Some finished episodes.

    Attributes:
        columns: All that was drawn for each, laid out as `Plan.episode_draws` says.
        first_draws: What each began with, of the things that are drawn again while it runs, by path.
    """

    episodes: Episodes
    columns: np.ndarray
    first_draws: dict[str, np.ndarray]
    course: Course


class Watcher(NamedTuple):
    """Follows the episode `number` of the trial in one `row` of a batch, while the other lanes stand still.

    `see` is called with the lanes after its reset, and with the lanes and the transition after each step.
    """

    row: int
    number: int
    see: Callable[[RunnerState, Transition | None], None]


def play_trials(
    runner: Runner,
    plan: Plan,
    player: Player,
    seed: int,
    lanes: np.ndarray,
    wanted: int,
    watcher: Watcher | None = None,
    marks: Collection[int] = (),
) -> Played:
    """Play one trial in each of the numbered `lanes`, lowest first, and return the episodes lane after lane.

    The episodes from the number `wanted` on only fill the batch. After each of the `marks`, which count steps, each
    return so far is noted. A fault for which the spec asks for an error raises one.
    """
    stats = on_host(player.stats)
    state = None
    carry = player.policy.initial_carry(len(lanes))
    rounds = []

    def actor(episode: EpisodeState, carry: object) -> tuple[ArrayTree, object]:
        obs, mask = tree_map(runner.policy_xp.array, (observation_of(np, plan, stats, episode), episode.action_mask))
        return player.policy.act(obs, mask, policy_keys(episode), carry)

    # Where the last trial is the batch's first, it stops as soon as the wanted episodes are played.
    per_lane = min(plan.trial, wanted - lanes[0] * plan.trial)
    running = None
    if watcher:
        per_lane = watcher.number + 1
        running = np.arange(len(lanes)) == watcher.row

    for number in range(per_lane):
        state = runner.reset(plan, seed, lanes, number, previous=state)
        see = watcher.see if watcher and watcher.number == number else lambda *_: None
        see(state, None)
        first_draws = _first_draws(plan, state.episode)

        ids = lanes * plan.trial + number
        faults = {name: np.zeros(len(lanes), int) for name in fault_names(plan)}
        terminated = np.zeros(len(lanes), bool)
        returns_after = {mark: np.zeros(len(lanes)) for mark in marks}
        for step, (rollout, transition) in enumerate(play(runner, plan, actor, state, carry, running), 1):
            raise_if_stopped()
            terminated |= transition.outcome.terminated & transition.running
            for name, count in faults.items():
                count += transition.outcome.faults[name] & transition.running & (ids < wanted)
            state = rollout.lanes
            carry = rollout.carry
            if step in returns_after:
                returns_after[step][:] = state.episode.episode_return
            see(state, transition)

        # An episode that has ended before a mark has earned all its return by then.
        ended = state.episode
        for mark, returns in returns_after.items():
            np.copyto(returns, ended.episode_return, where=ended.step_count <= mark)
        raise_fatal(plan, faults, ended.action_mask, lambda row: (f"episode {ids[row]}", f"of {plan.name}"))  # noqa: B023
        course = Course(terminated, returns_after)
        rounds.append(Played(episodes_of(plan, ended, faults), np.asarray(ended.draws.columns), first_draws, course))

    played = len(lanes) * len(rounds)
    return tree_map(lambda *parts: np.stack(parts, axis=1).reshape(played, *parts[0].shape[1:]), *rounds)


def _first_draws(plan: Plan, episode: EpisodeState) -> dict[str, np.ndarray]:
    by_stage = [plan.stages[key].first_draws(state) for key, state in episode.stage_states.items()]
    return {path: np.array(values) for drawn in by_stage for path, values in drawn.items()}


def play_variant(
    runner: Runner, plan: Plan, player: Player, batches: Batches, marks: Collection[int], advance: Callable[[], None]
) -> Played:
    """Play all of an evaluation's episodes of one variant, in order. `advance` is called before each batch."""
    played = []
    for first in range(0, batches.trials, batches.lanes):
        advance()
        lanes = first + np.arange(batches.lanes)
        played.append(play_trials(runner, plan, player, batches.seed, lanes, batches.episodes, marks=marks))
    return tree_map(lambda *parts: np.concatenate(parts)[: batches.episodes], *played)


def in_whole_blocks(policy: Policy, size: int = 32) -> Policy:
    """Make a network's actions the same to the bit in every small batch. It must treat each lane by itself.

    Matrix products round differently with the number of rows, so an episode would depend on how many are played. Each
    batch is therefore filled up to a multiple of `size`, with copies of its last lane.
    """

    def act(obs: Any, mask: Any, key: Any, carry: Any) -> tuple[Any, Any]:
        lanes = len(key)
        rows = np.minimum(np.arange(math.ceil(lanes / size) * size), lanes - 1)
        filled = tree_map(lambda values: np.asarray(values)[rows], (obs, mask, key, carry))
        return tree_map(lambda values: np.asarray(values)[:lanes], policy.act(*filled))

    return Policy(act, policy.initial_carry)
