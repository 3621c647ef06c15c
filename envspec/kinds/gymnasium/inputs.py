"""Gives a Gymnasium env the draws that are not written into it: the arguments of functions, and its reset's options."""

import numpy as np

from envspec.errors import EnvspecError
from envspec.kinds.layers import GymEnv
from envspec.kinds.recipe import Recipe
from envspec.kinds.simulation import Info
from envspec.spec.target_storage import storage_of


def call_functions(env: GymEnv, recipe: Recipe, inputs: dict[str, np.ndarray]) -> None:
    """Call each function target with its value, in the order of their names.

    Args:
        env: The env in its wrappers. The functions get the env without them.
        recipe: Finds the functions.
        inputs: One episode's values of the write-only targets.
    """
    for field in sorted(inputs):
        if storage_of(field) == "function":
            recipe.find(field)(env.unwrapped, _for_user(inputs[field]))


def reset_options(inputs: dict[str, np.ndarray], given: Info | None) -> Info | None:
    """Join the drawn options of a reset with the caller's own.

    Args:
        inputs: One episode's values of the write-only targets. A dotted key goes into nested dicts.
        given: The options that the caller of `reset` gave, which are not changed.

    Returns:
        The options for the env.

    Raises:
        EnvspecError: If both have the same key.
    """
    for field in sorted(inputs):
        if storage_of(field) == "options":
            given = _with_option(given or {}, field.split(".")[1:], _for_user(inputs[field]), field)
    return given


def _with_option(options: object, keys: list[str], value: object, field: str) -> Info:
    if not isinstance(options, dict) or (len(keys) == 1 and keys[0] in options):
        raise EnvspecError(
            f"{field} is drawn by the spec, and reset's options or another term give it too; "
            "leave it out there, or use a variant that sets the term"
        )
    return options | {keys[0]: _with_option(options.get(keys[0], {}), keys[1:], value, field) if keys[1:] else value}


def _for_user(values: np.ndarray) -> object:
    """A Python number, or an array that the user may keep and change."""
    return values.copy() if values.ndim else values.item()
