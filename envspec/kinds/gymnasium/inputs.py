"""Gives a Gymnasium env the draws that are not written into it: the arguments of functions, and its reset's options."""

from collections.abc import Mapping

import numpy as np

from envspec.errors import EnvspecError
from envspec.kinds.layers import GymEnv
from envspec.kinds.recipe import Recipe
from envspec.kinds.simulation import Info
from envspec.plan.edits import ResetOption, Setter, Storage


class Inputs:
    """Knows where each write-only target goes. Its methods take one episode's values of them, by their fields."""

    def __init__(self, recipe: Recipe, storages: Mapping[str, Storage]) -> None:
        self._recipe = recipe
        self._setters = {field: each for field, each in sorted(storages.items()) if isinstance(each, Setter)}
        self._options = {field: each for field, each in sorted(storages.items()) if isinstance(each, ResetOption)}

    def give(self, env: GymEnv, values: dict[str, np.ndarray]) -> None:
        """Run the setters, such as functions, in the order of their names."""
        for field, setter in self._setters.items():
            setter.give(env.unwrapped, _for_user(values[field]), self._recipe.find)

    def reset_options(self, values: dict[str, np.ndarray], given: Info | None) -> Info | None:
        """Join the drawn options with the caller's own, which are not changed. A dotted key goes into nested dicts."""
        for field, option in self._options.items():
            given = _with_option(given or {}, option.path.split("."), _for_user(values[field]), field)
        return given


def _with_option(options: object, keys: list[str], value: object, field: str) -> Info:
    if not isinstance(options, dict) or (len(keys) == 1 and keys[0] in options):
        raise EnvspecError(
            f"{field} is drawn by the spec, and reset's options or another term give it too; "
            "leave it out there, or use a variant that sets the term"
        )
    if keys[1:]:
        value = _with_option(options.get(keys[0], {}), keys[1:], value, field)
    return options | {keys[0]: value}


def _for_user(values: np.ndarray) -> object:
    """A Python number, or an array that the user may keep and change."""
    return values.copy() if values.ndim else values.item()
