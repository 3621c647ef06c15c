"""The collector on the host engine."""

import copy
import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from envspec.engines.host.runner import HostRunner
from envspec.evaluation.rollout import policy_keys
from envspec.kinds.base import Source
from envspec.plan.plan import Array, Plan
from envspec.policy import Policy, as_policy
from envspec.stages.arrays import tree_map
from envspec.stages.episodes import Ending, Episode
from envspec.stages.statistics import Stats, on_host
from envspec.stages.user_trees import is_task_axis, map_user_tree, require_first_axis
from envspec.tasks.collector import Batch, PolicyOf, gather, lanes_per_task


def collector(plan: Plan, source: Source, policy: PolicyOf, episodes: int, per_task: bool) -> Callable[..., Batch]:
    width, runners = lanes_per_task(plan, episodes), dict[int, HostRunner]()

    def run(params: Any, tasks: np.ndarray, seed: int, stats: Stats) -> Batch:
        if len(tasks) not in runners:
            runners[len(tasks)] = HostRunner(plan, source, len(tasks) * width)
            weakref.finalize(run, runners[len(tasks)].close)
        policies = [
            as_policy(policy(map_user_tree(itemgetter(i), params, is_leaf=is_task_axis) if per_task else params))
            for i in range(len(tasks))
        ]
        driver = _Driver(runners[len(tasks)], plan, policies, seed, tasks.repeat(width))
        return gather(driver, plan, on_host(stats), len(tasks), episodes)

    return run


class _Driver(NamedTuple):
    runner: HostRunner
    plan: Plan
    policies: list[Policy]
    seed: int
    pinned: np.ndarray

    @property
    def xp(self) -> Any:
        return np

    def begin(self, number: int, previous: Any) -> HostRunner:
        self.runner.begin(self.plan, self.seed, np.arange(len(self.pinned)), number, self.pinned)
        return self.runner

    def step(self, play: HostRunner, running: Array, action: Any) -> tuple[HostRunner, Ending]:
        return play, play.step(action)

    def initial_carry(self) -> Any:
        return self._joined([policy.initial_carry(self._width) for policy in self.policies])

    def act(self, episode: Episode, obs: Any, carry: Any) -> tuple[Any, Any]:
        # Copies, because the batch records these and a policy may write to its inputs.
        inputs = map_user_tree(copy.copy, (obs, episode.mask, policy_keys(episode), carry))
        starts = range(0, len(self.pinned), self._width)
        shares = (map_user_tree(itemgetter(slice(start, start + self._width)), inputs) for start in starts)
        results = [policy.act(*share) for policy, share in zip(self.policies, shares, strict=True)]
        actions, carries = zip(*results, strict=True)
        return tree_map(lambda *values: np.concatenate(values), *actions), self._joined(carries)

    @property
    def _width(self) -> int:
        return len(self.pinned) // len(self.policies)

    def _joined(self, carries: Sequence[Any]) -> Any:
        def join(*parts: Array) -> Array:
            return np.concatenate([require_first_axis(p, self._width, "a policy's carry", "lanes") for p in parts])

        return map_user_tree(join, *carries, is_leaf=is_task_axis)

    def scan(self, body: Callable[[Any], tuple[Any, Any]], state: Any, steps: int) -> tuple[Any, Any]:
        records = []
        while self.runner.running.any():
            state, record = body(state)
            records.append(record)
        records += [tree_map(np.zeros_like, records[0])] * (steps - len(records))
        return state, tree_map(lambda *values: np.stack(values), *records)
