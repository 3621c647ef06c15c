"""The policy that acts at random. It is the baseline of an evaluation, and it drives the checks."""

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
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        scores = HOST.uniform(keys, np.arange(sizes.sum())) + (0 if mask is None else np.asarray(mask))
        heads = np.split(scores, sizes.cumsum()[:-1], axis=1)
        choices = np.stack([head.argmax(axis=1) for head in heads], axis=1)
        return (choices.reshape(len(keys), *np.shape(space.start)) + space.start).astype(space.dtype)

    uniform = HOST.uniform(keys, np.arange(np.prod(space.shape, dtype=int))).reshape(len(keys), *space.shape)
    if isinstance(space, spaces.MultiBinary):
        return (uniform < 0.5).astype(space.dtype)
    bounded = space.bounded_below & space.bounded_above
    low, high = (np.where(bounded, end, 0).astype(float) for end in (space.low, space.high))
    inside = low + uniform * (high - low) if space.dtype.kind == "f" else np.floor(low + uniform * (high - low + 1))
    return np.where(bounded, inside, HOST.normal_quantile(uniform).clip(space.low, space.high)).astype(space.dtype)
