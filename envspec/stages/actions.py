"""The policy's action to the env's, and the mask's verdict on it."""

import math
from typing import Any

import numpy as np

from envspec.plan.layout import ActionLayout, Levels
from envspec.plan.plan import Array
from envspec.stages.arrays import (
    Namespace,
    clip,
    constant,
    enqueue,
    flat,
    join,
    lagged,
    leaves,
    one_hot,
    tree_map,
    where,
)


def scaled(layout: ActionLayout, action: Any, noise: Array | None) -> Any:
    if layout.scale:
        action = action * constant(layout.scale).reshape(layout.shape)
    if layout.offset:  # an env that takes float64 may need it to tell a small action from a large offset
        dtype = "float64" if layout.dtype == "float64" else "float32"
        action = action + constant(layout.offset, dtype).reshape(layout.shape)
    return action if noise is None else action + noise.reshape(action.shape)


def delayed(xp: Namespace, queue: Any, action: Any, steps: Array, is_first: Array) -> tuple[Any, Any]:
    """The action that is due, and the new queue. A queue starts as copies of the episode's first action."""

    def add(old: Array, new: Array) -> Array:
        new = new.astype(old.dtype)
        return where(xp, is_first, new[:, None], enqueue(xp, old, new))

    queue = tree_map(add, queue, action)
    return tree_map(lambda entries: lagged(xp, entries, steps), queue), queue


def for_env(xp: Namespace, layout: ActionLayout, action: Any) -> Any:
    if layout.clip:
        action = clip(xp, action, *layout.clip)
    return action[:, constant(layout.to_env, "int32")] if layout.to_env else action


def encoded(xp: Namespace, layout: ActionLayout, action: Any) -> Array:
    """As the `action` source gives it: flat, with discrete values one-hot."""
    values = join(xp, [flat(leaf) for leaf in leaves(action)])
    return one_hot(xp, values, layout.levels) if layout.levels else values.astype(np.float32)


def has_nan(xp: Namespace, action: Any) -> Array | None:
    """The lanes whose action holds a NaN, or None if it is known that none does."""
    parts = [action] if type(action) is np.ndarray else leaves(action)
    parts = [part for part in parts if part.dtype.kind == "f" and (xp is not np or math.isnan(np.vdot(part, part)))]
    return xp.isnan(join(xp, [flat(part) for part in parts])).any(axis=1) if parts else None


def illegal_heads(xp: Namespace, heads: Levels, mask: Array, action: Array) -> Array:
    """For each lane and head, whether the mask forbids the action. A head without a legal action forbids nothing."""
    return empty_heads(xp, heads, mask & (one_hot(xp, flat(action), heads) > 0)) & ~empty_heads(xp, heads, mask)


def empty_heads(xp: Namespace, heads: Levels, mask: Array) -> Array:
    sizes = [size for _, size in heads]
    return ~xp.stack([part.any(axis=1) for part in xp.split(mask, np.cumsum(sizes)[:-1], axis=1)], axis=1)
