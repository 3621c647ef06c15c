"""The baselines of an evaluation: the policy that acts at random, which also drives the checks, and the idle one."""

from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.episodes.host_random import HOST, fold
from envspec.kinds.spaces import Space
from envspec.policy import Policy
from envspec.types import Array, ArrayTree


def random_policy(space: Space) -> Policy:
    """Act by the given keys alone: uniformly over the legal actions or a Box's bounds, and else standard normally."""

    def act(obs: object, mask: Array | None, key: np.ndarray, carry: None) -> tuple[ArrayTree, None]:
        return _random_action(space, np.ascontiguousarray(key).view(np.uint64).reshape(-1), mask), None

    return Policy(act)


def zero_policy(space: Space) -> Policy:
    """Give zeros, or a Box's nearest bound. Of discrete choices it takes the first that is legal."""

    def act(obs: object, mask: Array | None, key: np.ndarray, carry: None) -> tuple[ArrayTree, None]:
        return _zero_action(space, len(key), mask), None

    return Policy(act)


def _zero_action(space: Any, lanes: int, mask: Array | None) -> ArrayTree:
    if isinstance(space, spaces.Dict):
        return {name: _zero_action(part, lanes, None) for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_zero_action(part, lanes, None) for part in space)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _best_choices(space, np.ones((lanes, _sizes(space).sum())) if mask is None else np.asarray(mask))
    zeros = np.zeros((lanes, *space.shape), space.dtype)
    return zeros.clip(space.low, space.high) if isinstance(space, spaces.Box) else zeros


def _sizes(space: Any) -> np.ndarray:
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def _best_choices(space: Any, scores: Array) -> np.ndarray:
    """Take the first choice with the highest score, in each part of a discrete space."""
    heads = np.split(np.asarray(scores), _sizes(space).cumsum()[:-1], axis=1)
    choices = np.stack([head.argmax(axis=1) for head in heads], axis=1)
    return (choices.reshape(len(scores), *np.shape(space.start)) + space.start).astype(space.dtype)


def _random_action(space: Any, keys: np.ndarray, mask: Array | None) -> ArrayTree:
    if isinstance(space, spaces.Dict):
        return {
            name: _random_action(space[name], fold(keys, index), None)
            for index, name in enumerate(sorted(space.spaces))
        }
    if isinstance(space, spaces.Tuple):
        return tuple(_random_action(part, fold(keys, index), None) for index, part in enumerate(space))

    # A legal choice scores 1 more than its uniform number, and so beats every illegal one.
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        scores = HOST.uniform(keys, np.arange(_sizes(space).sum())) + (0 if mask is None else np.asarray(mask))
        return _best_choices(space, scores)

    uniform = HOST.uniform(keys, np.arange(np.prod(space.shape, dtype=int))).reshape(len(keys), *space.shape)
    if isinstance(space, spaces.MultiBinary):
        return (uniform < 0.5).astype(space.dtype)
    bounded = space.bounded_below & space.bounded_above
    low, high = (np.where(bounded, end, 0).astype(float) for end in (space.low, space.high))
    inside = low + uniform * (high - low) if space.dtype.kind == "f" else np.floor(low + uniform * (high - low + 1))
    return np.where(bounded, inside, HOST.normal_quantile(uniform).clip(space.low, space.high)).astype(space.dtype)
