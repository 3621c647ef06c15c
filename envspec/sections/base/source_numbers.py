"""Resolves the `offset` and the `scale` that stand beside a `from`, in an observation term or in a signal."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from envspec.resolving.calibration import keyframe_index, names_of_slot, number_for_each_slot
from envspec.resolving.reader import ResolvedSource
from envspec.sections.actions.binding import BoundActions, keyframe_action
from envspec.spec.calibration import Keyframe, SlotNumbers

if TYPE_CHECKING:
    from envspec.sections.base.binding import Binding


def offset_and_scale(
    binding: Binding, source: ResolvedSource, width: int, offset: SlotNumbers | Keyframe, scale: SlotNumbers
) -> tuple[np.ndarray, np.ndarray]:
    """Find the offset and the scale of each of a source's slots.

    Args:
        binding: The spec with its env, whose actions are bound.
        source: The source.
        width: The number of its slots.
        offset: The value of the `offset`.
        scale: The value of the `scale`.

    Returns:
        The offsets and the scales, unrounded.

    Raises:
        Mistake: If they do not cover each slot once, or go by positions that are in doubt, or the keyframe does not
            exist.
    """
    names = partial(_slot_names, binding, source, width)
    given = _keyframe_values(binding, offset, source) if isinstance(offset, Keyframe) else offset
    offsets = number_for_each_slot(given, width, "offset", names)
    scales = number_for_each_slot(scale, width, "scale", names)
    for key, written, numbers in (("offset", offset, offsets), ("scale", scale, scales)):
        is_by_name = isinstance(written, dict) and source.labels
        if source.doubt and not is_by_name:
            source.doubt.require_alike(numbers, key)
    return offsets, scales


def _slot_names(binding: Binding, source: ResolvedSource, width: int) -> list[tuple[str, ...]]:
    """Values that the model has no name for go by their index in the term."""
    actions = binding.section(BoundActions)
    chosen = slice(*source.span or (None,))
    if source.labels:
        return list(map(names_of_slot, source.labels[chosen]))
    if source.name == "action" and actions.layout.kind == "box" and actions.layout.shape:
        return actions.slot_names()[chosen]
    return [(str(index),) for index in range(width)]


def _keyframe_values(binding: Binding, keyframe: Keyframe, source: ResolvedSource) -> np.ndarray:
    env = binding.opened_env
    if source.name == "action":
        values = keyframe_action(env, keyframe)
        to_env = binding.section(BoundActions).layout.to_env
        values = values[np.argsort(to_env)] if to_env else values
    else:
        model = env.require_simulator("a keyframe").model
        keyframes = {"joint.position": model.key_qpos, "joint.velocity": model.key_qvel}[source.name]
        values = keyframes[keyframe_index(env, keyframe)]
    return values[source.feeds[0].columns]
