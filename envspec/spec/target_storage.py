"""Says where a drawn value has to go."""

from __future__ import annotations

import importlib
from types import SimpleNamespace
from typing import Any, Literal

Storage = Literal["model", "attr", "function", "options"]


def storage_of(field: str) -> Storage:
    """Find out where a drawn value has to go, which each kind of env handles in its own way.

    Args:
        field: The `field` of a target.

    Returns:
        "function" for a function's argument, "options" for an option of the env's reset, "attr" for an attribute of
        the env, and "model" for a field of the MuJoCo model or a linked target that stands for cells of several.
    """
    if ":" in field:
        return "function"
    if field.startswith("options."):
        return "options"
    return "attr" if field.startswith("attr.") else "model"


def is_in_model(field: str) -> bool:
    """Tell the fields of the MuJoCo model from all others.

    Args:
        field: The `field` of a target.

    Returns:
        Whether its storage is the model.
    """
    return storage_of(field) == "model"


def is_write_only(field: str) -> bool:
    """Tell the values that envspec can give to an env, but cannot read from it.

    Such a term states its own `nominal`, and the env is given that while the term is off.

    Args:
        field: The `field` of a target, or the target as the spec writes it.

    Returns:
        True if so.
    """
    return storage_of(field) in ("function", "options")


def as_storage(field: str) -> Any:
    """Stopgap, until the callers pass storages."""
    return importlib.import_module("envspec.sections.randomize.targets").named_storage(field)


def as_edits(drawn: list[Any]) -> list[Any]:
    """Stopgap, until the callers pass edits."""
    return [
        SimpleNamespace(field=each, storage=as_storage(each), is_in_model=is_in_model(each))
        if isinstance(each, str)
        else each
        for each in drawn
    ]
