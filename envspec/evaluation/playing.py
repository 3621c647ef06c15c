"""What an evaluation plays with, and what it gets back: the policy, the sizes of its batches, and the episodes.

Episode `i` is the first of lane `i`. With trials, lane `i` plays the trial `i`, and the episodes are counted through.
A lane's number fixes its draws, in whichever row of a batch it runs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.engines.random_policy import random_policy, zero_policy
from envspec.errors import EnvspecError, listing
from envspec.evaluation.evaluated import trial_length
from envspec.evaluation.results import Episodes
from envspec.evaluation.time_limits import Course
from envspec.limits import MAX_EPISODES, require_count
from envspec.pipeline import Pipeline, compiled_spec, program_of
from envspec.policy import AnyPolicy, Policy, as_policy
from envspec.stats.statistics import Stats, fresh_stats, frozen_stats

_PERIOD_IF_UNKNOWN = 0.05
BASELINES = {"random": random_policy, "zero": zero_policy}
"""The policies that go by a name, each as a function of the action space."""
GivenPolicy = AnyPolicy | str
"""A policy as a user gives it: a function, a `Policy`, or the name of a baseline."""


class Player(NamedTuple):
    """A policy that is ready to be evaluated, with the statistics that normalize its observations."""

    policy: Policy
    stats: Stats


def player_of(pipeline: Pipeline, policy: GivenPolicy, stats: Stats | None) -> Player:
    """Accept a policy in any form, with the statistics that it was trained with, or None if it needs none."""
    if not isinstance(policy, str):
        return Player(as_policy(policy), frozen_stats(pipeline.layout, stats))
    if policy not in BASELINES:
        hint = "for a checkpoint, pass what its adapter's `load` returns"
        raise EnvspecError(f"the policies that go by a name are {listing(BASELINES)}, and not {policy!r}; {hint}")
    program = program_of(pipeline)
    space = program.binding(program.training).wiring.action_space
    # It looks at no observation, so any statistics will do.
    return Player(BASELINES[policy](space), frozen_stats(pipeline.layout, stats or fresh_stats(pipeline.layout)))


class Batches(NamedTuple):
    """How an evaluation plays each variant: its episodes need `trials` lanes in all.

    Attributes:
        lanes: The size of a batch for one variant alone, as a replay has it.
        most_lanes: The size to which a batch may grow when several variants or values share it.
    """

    seed: int
    episodes: int
    trials: int
    lanes: int
    most_lanes: int

    @classmethod
    def of(cls, pipeline: Pipeline, seed: int, episodes: int, num_envs: int | None) -> "Batches":
        """Check the user's numbers, and divide the episodes into batches of at most `num_envs`, if given."""
        engine = compiled_spec(pipeline).engine
        program = program_of(pipeline)
        require_count("episodes", episodes, MAX_EPISODES)
        if num_envs is not None:
            require_count("num_envs", num_envs, engine.max_lanes)
        trials = math.ceil(episodes / trial_length(program))
        lanes = min(trials, num_envs or engine.eval_lanes)
        return cls(seed, episodes, trials, lanes, num_envs or program.kind.shared_lanes or lanes)

    def shared_by(self, count: int, unit: int = 1) -> int:
        """Size a batch for `count` times a variant's trials, in whole `unit`s, so that all its rounds are as full."""
        units = math.ceil(count * self.trials / unit)
        rounds = math.ceil(units / (self.most_lanes // unit))
        return max(self.lanes, unit * math.ceil(units / rounds))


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


def shown_period(period_us: int | None) -> float:
    """Give the seconds for which a step is shown. An env may not tell its period."""
    return period_us / 1e6 if period_us else _PERIOD_IF_UNKNOWN
