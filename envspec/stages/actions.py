"""Turns the policy's action into the env's, for training and a robot's control loop, and judges it against the mask.

The first takes two calls, `scaled` and then `for_env`, because training puts its noise, bias and delay between them.
Until `for_env`, the slots are in the policy's order. For relative actions, `next_targets` stands in for `scaled`.

Each slot of a discrete action is a "head". A mask is flat: it has an entry for each choice of each head, in order.
"""

from functools import cache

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


def holding_targets(layout: ActionLayout, positions: Array) -> Array:
    """Find the targets at which the servos hold a batch of poses, from the positions of `layout.joints`."""
    constants, columns, factors = _holding_table(layout)
    return constants + (positions[:, columns] * factors).sum(axis=2)


@cache
def _holding_table(layout: ActionLayout) -> tuple[np.ndarray, ...]:
    """A row for each slot. Those with fewer joints than a tendon has are filled up with factors of zero."""
    assert layout.holding
    most = max(len(own) for _, own in layout.holding)
    columns = np.zeros((len(layout.holding), most), np.int32)
    factors = np.zeros(columns.shape)
    for slot, (_, own) in enumerate(layout.holding):
        columns[slot, : len(own)] = [layout.joints.index(joint) for joint, _ in own]
        factors[slot, : len(own)] = [factor for _, factor in own]
    return np.array([at_zero for at_zero, _ in layout.holding]), columns, factors


def next_targets(xp: Namespace, layout: ActionLayout, base: Array, action: Array) -> Array:
    """Add a batch of relative actions to the last targets, or to those that hold the present pose."""
    targets = base + scaled(xp, layout, action)
    if layout.target_ranges:
        targets = clip(xp, targets, *constant(layout.target_ranges, "float64").T)
    return targets


def for_env(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Apply the clip to a batch of actions from `scaled`, add the held slots, and put all in the env's order."""
    if layout.clip:
        action = clip(xp, action, *layout.clip)
    elif layout.clip_ends is not None:
        action = clip(xp, action, *layout.clip_ends.astype(action.dtype).reshape(2, *layout.shape))
    if layout.held:
        held = constant(tuple(value for _, value in layout.held), str(action.dtype))
        action = join(xp, [action, xp.broadcast_to(held, (len(action), len(held)))])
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


def empty_heads(xp: Namespace, layout: ActionLayout, mask: Array) -> Array:
    """Flag the heads that have no legal choice, in an array of (lanes, heads)."""
    sizes = [size for _, size in layout.levels or ()]
    heads = xp.split(mask, np.cumsum(sizes)[:-1], axis=1)
    return ~xp.stack([head.any(axis=1) for head in heads], axis=1)


def illegal_heads(xp: Namespace, layout: ActionLayout, mask: Array, action: Array) -> Array:
    """Flag the heads whose choice the mask forbids. A head without a legal choice forbids nothing."""
    legal_and_chosen = mask & (one_hot(xp, flat(action), layout.levels or ()) > 0)
    return empty_heads(xp, layout, legal_and_chosen) & ~empty_heads(xp, layout, mask)
