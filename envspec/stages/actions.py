"""Turns the policy's action into the env's. Training and a robot's control loop share this.

It takes two calls, `scaled` and then `for_env`, because training puts its noise, bias and delay between them. Until the
second, the slots are in the policy's order.
"""

import numpy as np

from envspec.arrays import clip, constant, flat, join, leaves, one_hot
from envspec.layout.layout import ActionLayout
from envspec.types import Array, ArrayTree, Namespace


def within_range(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Clip a batch of the policy's actions to `actions.range`, if the spec has one."""
    return clip(xp, action, *layout.range) if layout.range else action


def scaled(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Apply the range, the scale and the offset. A nested or a discrete action has none, and comes back as it is."""
    action = within_range(xp, layout, action)
    if layout.scale:
        action = action * constant(layout.scale).reshape(layout.shape)
    if layout.offset:  # an env that takes float64 may need it to tell a small action from a large offset
        dtype = "float64" if layout.dtype == "float64" else "float32"
        action = action + constant(layout.offset, dtype).reshape(layout.shape)
    return action


def for_env(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Apply the clip to a batch of actions from `scaled`, and put the slots in the env's order."""
    if layout.clip:
        action = clip(xp, action, *layout.clip)
    elif layout.clip_ends is not None:
        action = clip(xp, action, *layout.clip_ends.astype(action.dtype).reshape(2, *layout.shape))
    if layout.to_env:
        action = action[:, constant(layout.to_env, "int32")]
    return action


def as_source(xp: Namespace, layout: ActionLayout, action: ArrayTree) -> Array:
    """Encode the policy's action as the source `action` gives it: in rows of float32, with discrete values one-hot."""
    values = join(xp, [flat(leaf) for leaf in leaves(action)])
    values = within_range(xp, layout, values)
    if layout.levels:
        return one_hot(xp, values, layout.levels)
    return values.astype(np.float32)
