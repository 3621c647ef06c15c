"""The types of `scale` and `offset`, which observation terms and actions both have. They give each slot a number."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainValidator

from envspec.errors import closest
from envspec.spec.diagnostics import Mistake
from envspec.spec.fields import Model, doc, each, number


class Keyframe(Model):
    """Values from one of the model's keyframes."""

    keyframe: str = doc("The keyframe's name.", ...)


SlotNumbers = float | tuple[float, ...] | dict[str, float]
"""One number for all the slots, a list in the order of the slots, or a mapping from names and globs to numbers."""


def names_a_keyframe(mapping: Mapping[str, object]) -> bool:
    """Tell `{keyframe: NAME}`, even misspelt, from numbers by slot, where a slot may well be named `keyframe`."""
    if "keyframe" in mapping:
        return not isinstance(mapping["keyframe"], int | float)
    return any(closest(key, ["keyframe"]) and isinstance(value, str) for key, value in mapping.items())


def slot_numbers(value: object) -> SlotNumbers:
    """Read any of the three forms."""
    if not isinstance(value, dict):
        return each(number, value) if isinstance(value, list) else number(value)
    by_name = {}
    for name, given in value.items():
        try:
            by_name[name] = number(given)
        except Mistake as mistake:
            raise mistake.at(name) from None
    return by_name


def _offset(value: object) -> SlotNumbers | Keyframe:
    if isinstance(value, dict) and names_a_keyframe(value):
        return Keyframe.model_validate(value)
    return slot_numbers(value)


_AS_WRITTEN = float | list[float] | dict[str, float | None]  # null removes an inherited name
Scale = Annotated[SlotNumbers, PlainValidator(slot_numbers, json_schema_input_type=_AS_WRITTEN)]
Offset = Annotated[SlotNumbers | Keyframe, PlainValidator(_offset, json_schema_input_type=_AS_WRITTEN | Keyframe)]
