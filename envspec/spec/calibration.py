"""The types of `scale` and `offset`, which observation terms and actions both have. They give each slot a number."""

from typing import Annotated

from pydantic import PlainValidator

from envspec.spec.fields import Model, doc, each, number


class Keyframe(Model):
    """Values from one of the model's keyframes."""

    keyframe: str = doc("The keyframe's name.", ...)


SlotNumbers = float | tuple[float, ...]
"""One number for all the slots, or a list in the order of the slots."""


def _slot_numbers(value: object) -> SlotNumbers:
    return each(number, value) if isinstance(value, list) else number(value)


def _offset(value: object) -> SlotNumbers | Keyframe:
    return Keyframe.model_validate(value) if isinstance(value, dict) else _slot_numbers(value)


Scale = Annotated[SlotNumbers, PlainValidator(_slot_numbers, json_schema_input_type=float | list[float])]
Offset = Annotated[
    SlotNumbers | Keyframe, PlainValidator(_offset, json_schema_input_type=float | list[float] | Keyframe)
]
