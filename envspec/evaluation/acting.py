"""Calls a policy on the rows of a batch, and keeps its carry while those start their trials at different times."""

import copy
from operator import itemgetter
from typing import Any

import numpy as np

from envspec.arrays import tree_map, where
from envspec.engines.actions import as_action
from envspec.engines.rollout import observation_of, policy_keys
from envspec.engines.user_trees import keep_carry, map_user_tree
from envspec.episodes.life import EpisodeState
from envspec.evaluation.playing import Player
from envspec.plan.plan import Plan
from envspec.policy import Policy
from envspec.stats.statistics import on_host
from envspec.types import ArrayTree, Namespace


class Acting:
    """A policy at work on `lanes` rows. It is called on each `block` of them by itself, with inputs in `xp`."""

    def __init__(self, player: Player, plan: Plan, xp: Namespace, lanes: int, block: int) -> None:
        self._policy = player.policy
        self._stats = on_host(player.stats)
        self._plan = plan
        self._xp = xp
        self._size = block
        self._blocks = [slice(first, first + block) for first in range(0, lanes, block)]
        self._carries: list[object] = [None] * len(self._blocks)

    def act(self, episode: EpisodeState, running: np.ndarray) -> ArrayTree:
        """Get an action for each row. Only those of the `running` rows mean anything."""
        inputs = observation_of(np, self._plan, self._stats, episode), episode.action_mask, policy_keys(episode)
        if len(self._blocks) == 1:
            return self._act_in(0, inputs, running)

        actions = []
        for index, rows in enumerate(self._blocks):
            if running[rows].any():
                action = self._act_in(index, tree_map(itemgetter(rows), inputs), running[rows])
                action = as_action(np, self._plan, action, self._size)
                actions.append(tree_map(np.copy, action))  # the policy may use its array again for the next block
            else:
                actions.append(None)
        stand_in = next(action for action in actions if action is not None)
        filled = [stand_in if action is None else action for action in actions]
        return tree_map(lambda *parts: np.concatenate(parts), *filled)

    def forget_all(self) -> None:
        """Give every row the initial carry."""
        self._carries = [self._policy.initial_carry(self._size) for _ in self._blocks]

    def can_forget_some(self) -> bool:
        """Whether single rows can get the initial carry, and neither they nor the others would notice the rest."""
        if self._carries[0] is None and self._policy.initial_carry is not Policy.initial_carry:
            return False  # it may keep a state of its own, and clear it in `initial_carry`
        initial = self._policy.initial_carry(self._size)
        return all(_is_alike_by_row(initial, carry, self._size) for carry in self._carries)

    def forget(self, starting: np.ndarray) -> None:
        """Give the flagged rows the initial carry, if `can_forget_some`."""
        for index, rows in enumerate(self._blocks):
            initial = self._policy.initial_carry(self._size)
            self._carries[index] = _initial_in(starting[rows], initial, self._carries[index])

    def _act_in(self, index: int, inputs: tuple[Any, Any, np.ndarray], running: np.ndarray) -> ArrayTree:
        obs, mask = tree_map(self._xp.array, inputs[:2])
        old = self._carries[index]
        given = old
        if self._plan.trial > 1 and not running.all():
            given = map_user_tree(copy.copy, old)  # the policy may update it in place
        action, carry = self._policy.act(obs, mask, inputs[2], given)
        if self._plan.trial > 1:  # the carry lives on into the trial's next episode, so a row that waits keeps its own
            carry = keep_carry(self._xp, ~running, old, carry)
        self._carries[index] = carry
        return action


def _initial_in(starting: np.ndarray, initial: object, carry: object) -> object:
    return map_user_tree(lambda first, own: where(own.__array_namespace__(), starting, first, own), initial, carry)


def _is_alike_by_row(initial: object, carry: object, lanes: int) -> bool:
    """Whether two carries hold arrays of NumPy or JAX with the lanes first, and of the same shapes and dtypes."""
    first = _leaves(initial)
    own = _leaves(carry)
    if type(initial) is not type(carry) and not (_is_array(initial) and _is_array(carry)):
        return False
    if not all(_is_array(leaf) and leaf.shape[:1] == (lanes,) for leaf in first + own):
        return False
    return [(leaf.shape, leaf.dtype) for leaf in first] == [(leaf.shape, leaf.dtype) for leaf in own]


def _is_array(value: object) -> bool:
    return hasattr(value, "__array_namespace__")


def _leaves(carry: object) -> list[Any]:
    found: list[Any] = []
    map_user_tree(found.append, carry)
    return found
