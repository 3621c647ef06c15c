"""Looks through the wrappers around an env, on any kind. The env itself and each of its wrappers is one layer."""

from typing import Any

import gymnasium

GymEnv = gymnasium.Env[object, object]


def layers(env: Any) -> list[Any]:
    """Take an env apart. Wrappers forward unknown attributes, so only `vars` tells which layer has one.

    Args:
        env: The env, with or without wrappers.

    Returns:
        Its layers, outermost first.
    """
    found = [env]
    while hasattr(inner := vars(found[-1]).get("env"), "step"):
        found.append(inner)
    return found


def public_names(env: Any) -> list[str]:
    """List an env's attributes and methods, for a hint.

    Args:
        env: The env, with or without wrappers.

    Returns:
        The public names of all its layers, sorted.
    """
    return sorted({name for layer in layers(env) for name in dir(layer) if not name.startswith("_")})
