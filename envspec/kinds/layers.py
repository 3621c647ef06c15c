"""Looks through the wrappers around an env, on any kind. The env itself and each of its wrappers is one layer."""

from typing import Any

import gymnasium

GymEnv = gymnasium.Env[object, object]


def layers(env: Any) -> list[Any]:
    """List an env's layers, outermost first. Wrappers forward attributes, so only `vars` tells which layer has one."""
    found = [env]
    while hasattr(vars(found[-1]).get("env"), "step"):
        found.append(vars(found[-1])["env"])
    return found


def public_names(env: Any) -> list[str]:
    """List the public attributes and methods of all of an env's layers, for a hint."""
    return sorted({name for layer in layers(env) for name in dir(layer) if not name.startswith("_")})
