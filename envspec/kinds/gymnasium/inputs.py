"""Gives a Gymnasium env the draws that are not written into it: the arguments of the user's own functions."""

import numpy as np

from envspec.kinds.layers import GymEnv
from envspec.kinds.recipe import Recipe
from envspec.sections.randomize.targets import storage_of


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


def _for_user(values: np.ndarray) -> object:
    """A Python number, or an array that the user may keep and change."""
    return values.copy() if values.ndim else values.item()
