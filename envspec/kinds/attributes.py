"""Finds what a dotted `attr.NAME` leads to, on any kind of env. Each part is an attribute, or a key of a dict."""

import copy
import dataclasses
from typing import Any

import numpy as np

from envspec.errors import suggest
from envspec.kinds.layers import layers
from envspec.spec.diagnostics import Code, Mistake


def owner_of(env: object, path: str) -> tuple[object, str]:
    """Find the object that holds a dotted attribute, such as "settings.gain", and the last name of that.

    The path starts at the env itself if that has it, and else at the innermost wrapper that does.
    """
    names = path.split(".")
    owner = next((layer for layer in reversed(layers(env)) if hasattr(layer, names[0])), None)
    if owner is None:
        hint = suggest(names[0], numeric_attributes(env), "numbers")
        raise Mistake(Code.UNKNOWN_NAME, f"the env has no attribute {names[0]!r}", hint)
    for depth in range(1, len(names)):
        owner = read(owner, names[depth - 1])
        name = names[depth]
        is_there = name in owner if isinstance(owner, dict) else hasattr(owner, name)
        if not is_there:
            known = owner.keys() if hasattr(owner, "keys") else (key for key in dir(owner) if key[0] != "_")
            message = f"attr.{'.'.join(names[:depth])} has no {name!r}"
            raise Mistake(Code.UNKNOWN_NAME, message, suggest(name, list(map(str, known)), "names"))
    return owner, names[-1]


def value_at(env: object, path: str) -> Any:
    """Read a dotted attribute of an env or of a wrapper."""
    return read(*owner_of(env, path))


def read(owner: object, name: str) -> Any:
    """Read an attribute, or a key of a dict."""
    if isinstance(owner, dict):
        return owner[name]
    return getattr(owner, name)


def write(owner: object, name: str, value: object) -> None:
    """Change an attribute or a key in place. A frozen dataclass is changed too, as configs often are."""
    if isinstance(owner, dict):
        owner[name] = value
        return
    if isinstance(owner, tuple):
        hint = "keep the value in a dataclass or a dict, or use a function as the target"
        raise Mistake(Code.UNSUPPORTED, f"{name} is in a named tuple, which cannot be changed", hint)
    try:
        setattr(owner, name, value)
    except dataclasses.FrozenInstanceError:
        object.__setattr__(owner, name, value)


def write_into_copies(owner: object, names: list[str], value: object) -> None:
    """Change a path from an object in place, but nothing that it shares with others: each later part is copied."""
    write(owner, names[0], _changed(read(owner, names[0]), names[1:], value))


def _changed(old: Any, names: list[str], value: object) -> object:
    if not names:
        return value
    part = _changed(read(old, names[0]), names[1:], value)
    if hasattr(old, "_replace"):  # a named tuple
        return old._replace(**{names[0]: part})
    if hasattr(old, "ignore_type"):  # an ml_collections.ConfigDict, whose copy would share its fields
        return type(old)(dict(old.items()) | {names[0]: part}, type_safe=False)
    new = copy.copy(old)
    write(new, names[0], part)
    return new


def as_numbers(path: str, value: np.ndarray) -> np.ndarray:
    """Give an attribute's value in float64, or refuse one that cannot be drawn."""
    if value.dtype.kind not in "iuf":
        raise Mistake(Code.UNSUPPORTED, f"attr.{path} is not a number or an array of numbers", "draw one that is")
    return value.astype(np.float64)


def numeric_attributes(env: object) -> list[str]:
    """List the public attributes of an env and its wrappers that are plain numbers, for hints and a starter spec."""
    return [
        key
        for layer in layers(env)
        for key, value in _stored_attributes(layer).items()
        if type(value) in (int, float) and key[0] != "_"
    ]


def _stored_attributes(layer: object) -> dict[str, object]:
    """Some envs keep their constants on the class, as Acrobot does. No property is called."""
    stored: dict[str, object] = {}
    for holder in (*reversed(type(layer).__mro__), layer):
        stored.update(vars(holder))
    return stored
