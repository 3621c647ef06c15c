"""The task collector on the host engine, where each task's policy is called in turn on its own lanes."""

import copy
import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from envspec.arrays import tree_map
from envspec.engines.base import RunnerState
from envspec.engines.host.runner import HostRunner
from envspec.engines.rollout import Actor, Rollout, play, policy_keys
from envspec.engines.user_trees import is_task_axis, map_user_tree, require_first_axis
from envspec.episodes.life import EpisodeState
from envspec.kinds.base import OpenedEnv
from envspec.plan.plan import Plan
from envspec.policy import Policy, as_policy
from envspec.stats.statistics import Stats, on_host
from envspec.tasks.collector import Batch, KeptStep, PolicyOf, collect_batch, lanes_per_task
from envspec.types import Array, ArrayTree, Namespace


def collector(plan: Plan, opened: OpenedEnv, policy: PolicyOf, episodes: int, per_task: bool) -> Callable[..., Batch]:
    """Make `run(params, tasks, seed, stats)`, which `make_collector` calls once it has checked the arguments."""
    width = lanes_per_task(plan, episodes)
    runners: dict[int, HostRunner] = {}  # by the number of tasks

    def run(params: object, tasks: np.ndarray, seed: int, stats: Stats) -> Batch:
        if len(tasks) not in runners:
            runners[len(tasks)] = HostRunner(plan, opened, len(tasks) * width)
            weakref.finalize(run, runners[len(tasks)].close)
        policies = []
        for index in range(len(tasks)):
            own = map_user_tree(itemgetter(index), params, is_leaf=is_task_axis) if per_task else params
            policies.append(as_policy(policy(own)))
        lanes = _HostTaskLanes(runners[len(tasks)], plan, policies, seed, tasks.repeat(width))
        return collect_batch(lanes, plan, on_host(stats), len(tasks), episodes)

    return run


def stack_params(each: list[object]) -> np.ndarray:
    """Join the parameters of several tasks, as a collector with `per_task` takes them."""
    return np.fromiter(each, object, len(each))  # they may be any objects, such as networks, so they stay whole


class _HostTaskLanes(NamedTuple):
    """A `TaskLanes` on a runner."""

    runner: HostRunner
    plan: Plan
    policies: list[Policy]
    seed: int
    pinned: np.ndarray

    @property
    def xp(self) -> Namespace:
        return np

    def play_episode(
        self, number: int, previous: RunnerState | None, actor: Actor, carry: object
    ) -> tuple[Rollout, KeptStep]:
        lanes = self.runner.reset(self.plan, self.seed, np.arange(len(self.pinned)), number, self.pinned, previous)
        steps = []
        for rollout, transition in play(self.runner, self.plan, actor, lanes, carry):  # noqa: B007 - the last is returned
            steps.append(KeptStep.of(np, self.plan, transition))
        # Every batch has the shape of the time limit, also if all its episodes end early.
        steps += [tree_map(np.zeros_like, steps[0])] * (self.plan.values.time_limit - len(steps))
        return rollout, tree_map(lambda *values: np.stack(values), *steps)

    def initial_carry(self) -> object:
        return self._joined([policy.initial_carry(self._width) for policy in self.policies])

    def act(self, episode: EpisodeState, obs: ArrayTree, carry: object) -> tuple[object, object]:
        # Copies, because the batch steps these and a policy may write to its inputs.
        inputs = map_user_tree(copy.copy, (obs, episode.action_mask, policy_keys(episode), carry))
        starts = range(0, len(self.pinned), self._width)
        shares = (map_user_tree(itemgetter(slice(start, start + self._width)), inputs) for start in starts)
        results = [policy.act(*share) for policy, share in zip(self.policies, shares, strict=True)]
        actions, carries = zip(*results, strict=True)
        return tree_map(lambda *values: np.concatenate(values), *actions), self._joined(carries)

    @property
    def _width(self) -> int:
        return len(self.pinned) // len(self.policies)

    def _joined(self, carries: Sequence[object]) -> object:
        def join(*parts: Array) -> Array:
            return np.concatenate([require_first_axis(p, self._width, "a policy's carry", "lanes") for p in parts])

        return map_user_tree(join, *carries, is_leaf=is_task_axis)
