"""Says where a drawn value has to go."""

from __future__ import annotations

from typing import Literal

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
