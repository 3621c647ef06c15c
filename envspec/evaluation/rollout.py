"""A policy playing lockstep episodes, on either engine."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.engines.common import ENDLESS, Runner, endless_episode
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.policy import Policy
from envspec.stages import draws, observations, statistics
from envspec.stages.arrays import tree_map
from envspec.stages.episodes import Ending, Episode
from envspec.stages.host_random import HOST, fold
from envspec.stages.statistics import Stats
from envspec.stages.user_trees import keep_carry


class Player:
    """A policy with its statistics and its carry."""

    def __init__(self, policy: Policy, stats: Stats, lanes: int) -> None:
        self._policy, self._stats, self._carry = policy, statistics.on_host(stats), policy.initial_carry(lanes)

    def play(self, runner: Runner, plan: Plan) -> Iterator[tuple[np.ndarray, Ending]]:
        """Step until every lane's episode has ended. Yields the lanes that took each step, and its result."""
        while (running := runner.running).any():
            episode, xp = runner.episode, runner.xp
            if plan.values.length == NO_LIMIT and episode.age.max() >= ENDLESS:
                raise endless_episode()
            groups = statistics.normalize(np, self._stats, observations.stacked(np, plan.layout.groups, episode.memory))
            obs, mask = tree_map(xp.array, (observations.assemble(plan.layout, groups), episode.mask))
            action, carry = self._policy.act(obs, mask, policy_keys(episode), self._carry)
            # Within a trial the carry lives on, so a lane that has ended must keep its own.
            self._carry = carry if plan.trial == 1 else keep_carry(xp, ~running, self._carry, carry)
            yield running, runner.step(action)


def policy_keys(episode: Episode) -> np.ndarray:
    keys = np.ascontiguousarray(episode.start.key).view(np.uint64).reshape(-1)
    return fold(fold(keys, draws.POLICY_SALT), episode.age).view(np.uint32).reshape(-1, 2)


def random_policy(space: spaces.Space[Any]) -> Policy:
    """Uniform over the legal actions, or within a Box's bounds; standard normal where it has none."""

    def act(obs: Any, mask: Any, key: np.ndarray, carry: None) -> tuple[Any, None]:
        return _random_action(space, np.ascontiguousarray(key).view(np.uint64).reshape(-1), mask), None

    return Policy(act)


def _random_action(space: Any, keys: np.ndarray, mask: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {
            name: _random_action(space[name], fold(keys, index), None)
            for index, name in enumerate(sorted(space.spaces))
        }
    if isinstance(space, spaces.Tuple):
        return tuple(_random_action(part, fold(keys, index), None) for index, part in enumerate(space))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        scores = HOST.uniform(keys, np.arange(sizes.sum())) + (0 if mask is None else np.asarray(mask))
        choices = np.stack([head.argmax(axis=1) for head in np.split(scores, sizes.cumsum()[:-1], axis=1)], axis=1)
        return (choices.reshape(len(keys), *np.shape(space.start)) + space.start).astype(space.dtype)
    uniform = HOST.uniform(keys, np.arange(np.prod(space.shape, dtype=int))).reshape(len(keys), *space.shape)
    if isinstance(space, spaces.MultiBinary):
        return (uniform < 0.5).astype(space.dtype)
    bounded = space.bounded_below & space.bounded_above
    low, high = (np.where(bounded, end, 0).astype(float) for end in (space.low, space.high))
    inside = low + uniform * (high - low) if space.dtype.kind == "f" else np.floor(low + uniform * (high - low + 1))
    return np.where(bounded, inside, HOST.normal_quantile(uniform).clip(space.low, space.high)).astype(space.dtype)
