"""The axes of randomize terms and of pushes: their names, and the mapping that gives each a distribution of its own."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from pydantic import ValidatorFunctionWrapHandler, WrapValidator

from envspec.errors import listing
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.families import FAMILIES

XYZ = ("x", "y", "z")
SPATIAL_AXES = (*XYZ, "roll", "pitch", "yaw")
"""The three linear and the three angular axes, in the order of a MuJoCo wrench."""

_AXIS_KEYS = (*SPATIAL_AXES, *map(str, range(11)))  # the widest rows of a MuJoCo model have 11 columns

DrawsByAxis = dict[str, Distribution | None]
"""A distribution for each of some axes, in the order of the axes. In a variant, None turns one off."""


def is_axis_key(key: object) -> bool:
    """Whether a key is the name of an axis or a column number, as in a mapping from axes to distributions."""
    return key in _AXIS_KEYS


def axis_of(key: str) -> str | int:
    """Convert a key of such a mapping, which is always text, to the axis as `axes` would list it."""
    return int(key) if key.isdigit() else key


def in_axis_order(keys: Iterable[str]) -> tuple[str, ...]:
    """Sort the keys of such a mapping as its draws are sorted."""
    return tuple(sorted(keys, key=_AXIS_KEYS.index))


def _one_or_by_axis(value: object, validate: ValidatorFunctionWrapHandler) -> Distribution | DrawsByAxis:
    if not isinstance(value, dict) or value.keys() & FAMILIES or not any(map(is_axis_key, value)):
        return validate(value)

    for key in value:
        if not is_axis_key(key):
            hint = f"use {listing(SPATIAL_AXES)}, or column numbers"
            raise Mistake(Code.UNKNOWN_NAME, f"there is no axis {key!r}", hint, (key,), on_key=True)
    if len({key.isdigit() for key in value}) > 1:
        raise Mistake(Code.CONFLICT, "these axes go partly by name and partly by number", "write them all in one way")
    return {key: None if value[key] is None else validate(value[key], key) for key in in_axis_order(value)}


if TYPE_CHECKING:
    _AsWritten = object
else:
    _AsWritten = float | Distribution | dict[Literal[*_AXIS_KEYS], float | Distribution | None]

OrByAxis = WrapValidator(_one_or_by_axis, json_schema_input_type=_AsWritten)
"""Lets a key that takes a distribution take `DrawsByAxis` too. Read it through `DrawnTerm`, which knows both forms."""
