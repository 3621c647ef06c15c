"""Resolves the `offset` and the `scale` that stand beside a `from`, in an observation term or in a signal."""

from functools import partial

import numpy as np

from envspec.resolving.calibration import keyframe_index, names_of_slot, number_for_each_slot
from envspec.resolving.reader import ResolvedSource
from envspec.sections.actions.binding import BoundActions
from envspec.sections.actions.slots import keyframe_action
from envspec.sections.base.binding import Binding
from envspec.sections.base.source_keys import passed_on_by
from envspec.sources.keys import SourceKeys
from envspec.spec.calibration import Keyframe


def offset_and_scale(
    binding: Binding, source: ResolvedSource, width: int, keys: SourceKeys
) -> tuple[np.ndarray, np.ndarray]:
    """Find the offset and the scale of each of a source's `width` slots, unrounded. The actions must be bound."""
    names = partial(_slot_names, binding, source, width)
    given = _keyframe_values(binding, keys.offset, source) if isinstance(keys.offset, Keyframe) else keys.offset
    offsets = number_for_each_slot(given, width, "offset", names)
    scales = number_for_each_slot(keys.scale, width, "scale", names)

    for key, numbers in (("offset", offsets), ("scale", scales)):
        is_by_name = isinstance(getattr(keys, key), dict) and source.labels
        if source.doubt and not is_by_name:
            source.doubt.require_alike(numbers, key)
    return offsets, scales


def _slot_names(binding: Binding, source: ResolvedSource, width: int) -> list[tuple[str, ...]]:
    """Values that the model has no name for go by their index in the term."""
    if source.labels:
        return list(map(names_of_slot, source.labels[source.taken]))
    actions = binding.section(BoundActions)
    if source.name == "action" and actions.layout.kind == "box" and actions.layout.shape:
        return actions.slot_names()[source.taken]
    return [(str(index),) for index in range(width)]


def _keyframe_values(binding: Binding, keyframe: Keyframe, source: ResolvedSource) -> np.ndarray:
    signal = passed_on_by(binding.spec, source.name)
    if signal:
        return _keyframe_values(binding, keyframe, binding.reader.resolve_keys(signal))[source.taken]

    env = binding.opened_env
    array, columns = binding.reader.at_origin(source.feeds[0])
    if source.name != "action":
        model = env.require_simulator("a keyframe").model
        return getattr(model, f"key_{array}")[keyframe_index(env, keyframe)][columns]

    return keyframe_action(env, keyframe, binding.section(BoundActions).layout.places_in_env)[columns]
