"""An env and the wrappers around it."""

import functools
import types
from typing import Any

import gymnasium

GymEnv = gymnasium.Env[object, object]


def layers(env: Any) -> list[Any]:
    """Outermost first. Wrappers forward unknown attributes, so only `vars` tells which layer has one."""
    found = [env]
    while hasattr(inner := vars(found[-1]).get("env"), "step"):
        found.append(inner)
    return found


def twin_layers(env: Any) -> list[Any]:
    """Shallow copies of every layer, joined to each other. Whatever is assigned to them leaves the user's untouched."""
    originals = layers(env)
    twins = {id(layer): object.__new__(type(layer)) for layer in originals}

    def rebound(value: Any) -> Any:
        if isinstance(value, types.MethodType) and id(value.__self__) in twins:
            return types.MethodType(value.__func__, twins[id(value.__self__)])
        if type(value) is functools.partial:
            return functools.partial(rebound(value.func), *rebound(value.args), **rebound(value.keywords))
        if type(value).__name__ == "PjitFunction" and (inner := rebound(value.__wrapped__)) is not value.__wrapped__:
            return inner  # everything runs under jit anyway
        if type(value) is dict:
            return {key: rebound(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(rebound, value))
        return twins.get(id(value), value)

    for layer in originals:
        vars(twins[id(layer)]).update(rebound(vars(layer)))
    return list(twins.values())


def public_names(env: Any) -> list[str]:
    return sorted({name for layer in layers(env) for name in dir(layer) if not name.startswith("_")})
