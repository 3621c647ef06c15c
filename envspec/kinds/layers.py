"""An env and the wrappers around it."""

from typing import Any

import gymnasium

GymEnv = gymnasium.Env[object, object]


def layers(env: Any) -> list[Any]:
    """Outermost first. Wrappers forward unknown attributes, so only `vars` tells which layer has one."""
    found = [env]
    while hasattr(inner := vars(found[-1]).get("env"), "step"):
        found.append(inner)
    return found


def public_names(env: Any) -> list[str]:
    return sorted({name for layer in layers(env) for name in dir(layer) if not name.startswith("_")})
