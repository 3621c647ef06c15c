"""The axes of terms, and the mappings that split a term's distribution into parts: by axis, or by element."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from envspec.errors import listing
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import Address

XYZ = ("x", "y", "z")
SPATIAL_AXES = (*XYZ, "roll", "pitch", "yaw")
"""The three linear and the three angular axes, in the order of a MuJoCo wrench."""

_AXIS_KEYS = (*SPATIAL_AXES, *map(str, range(11)))  # the widest rows of a MuJoCo model have 11 columns

EACH = "each"

Parts = dict[Address, Distribution | None]
"""A term's distributions, by the keys that lead to each: (), ("x",), ("each", "knee") or ("x", "each", "trunk").

In a variant, None turns one off.
"""


def is_axis_key(key: object) -> bool:
    """Whether a key is the name of an axis or a column number, as in a mapping from axes to distributions."""
    return key in _AXIS_KEYS


def is_part_key(key: object) -> bool:
    """Whether a key leads from a term's operation to some of its distributions."""
    return key == EACH or is_axis_key(key)


def axis_of(key: str) -> str | int:
    """Convert a key of such a mapping, which is always text, to the axis as `axes` would list it."""
    return int(key) if key.isdigit() else key


def in_axis_order(keys: Iterable[str]) -> tuple[str, ...]:
    """Sort the keys of such a mapping as its draws are sorted."""
    return tuple(sorted(keys, key=_AXIS_KEYS.index))


def parts_of(value: object) -> Parts:
    """Flatten what a term has under its operation."""
    if not isinstance(value, dict):
        return {(): value if isinstance(value, Distribution) else None}
    return {(key, *rest): each for key, inner in value.items() for rest, each in parts_of(inner).items()}


def covers(change: Address, part: Address) -> bool:
    """Whether the keys of a distribution in a variant lead to one part of a term. They may end in a glob."""
    if change[:-1] == part[:-1] and EACH in part[:-1]:
        return fnmatchcase(part[-1], change[-1])
    return part[: len(change)] == change


def _one_or_by_element(value: object, validate: ValidatorFunctionWrapHandler, *path: str) -> object:
    if not (isinstance(value, dict) and EACH in value):
        return validate(value, *path)
    for key in value.keys() - {EACH}:
        hint = f"keep one of the two, and give every element its distribution under `{EACH}`"
        raise Mistake(Code.CONFLICT, f"`{EACH}` and `{key}` exclude each other", hint, (*path, key), on_key=True)
    by_name = value[EACH]
    if not (isinstance(by_name, dict) and by_name) or any(isinstance(by_name.get(key), list) for key in FAMILIES):
        hint = f"write it as in {{{EACH}: {{knee: {{uniform: [0, 1]}}}}}}"
        raise Mistake(Code.WRONG_TYPE, f"`{EACH}` maps names or globs to distributions", hint, (*path, EACH))

    found = dict.fromkeys(sorted(by_name))
    for name in found:
        if by_name[name] is not None:
            found[name] = _validated_at((*path, EACH, name), by_name[name], validate)
    return {EACH: found}


def _validated_at(path: Address, value: object, validate: ValidatorFunctionWrapHandler) -> object:
    """Pydantic's handler places its errors only one key deeper."""
    try:
        return validate(value)
    except ValidationError as error:
        details: list[Any] = [detail | {"loc": (*path, *detail["loc"])} for detail in error.errors()]
        raise ValidationError.from_exception_data(error.title, details) from None


def _one_or_in_parts(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(value, dict) or value.keys() & {*FAMILIES, EACH} or not any(map(is_axis_key, value)):
        return _one_or_by_element(value, validate)

    for key in value:
        if not is_axis_key(key):
            hint = f"use {listing(SPATIAL_AXES)}, or column numbers"
            raise Mistake(Code.UNKNOWN_NAME, f"there is no axis {key!r}", hint, (key,), on_key=True)
    if len({key.isdigit() for key in value}) > 1:
        raise Mistake(Code.CONFLICT, "these axes go partly by name and partly by number", "write them all in one way")
    axes = in_axis_order(value)
    return {key: None if value[key] is None else _one_or_by_element(value[key], validate, key) for key in axes}


if TYPE_CHECKING:
    _AsWritten = object
else:
    _OfOneAxis = float | Distribution | dict[Literal[EACH], dict[str, float | Distribution | None]]
    _AsWritten = _OfOneAxis | dict[Literal[*_AXIS_KEYS], _OfOneAxis | None]

OrByAxis = WrapValidator(_one_or_in_parts, json_schema_input_type=_AsWritten)
"""Lets a key that takes a distribution take one for each axis or element too. `DrawnTerm.parts` reads every form."""
