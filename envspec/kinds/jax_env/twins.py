"""Shallow copies of an env."""

import functools
import types
from typing import Any

from envspec.compat.jax import function_under_jit
from envspec.kinds.layers import layers


def twin_layers(env: Any) -> list[Any]:
    """Shallow copies of every layer, joined to each other. Whatever is assigned to them leaves the user's untouched."""
    originals = layers(env)
    twins = {id(layer): object.__new__(type(layer)) for layer in originals}

    def rebound(value: Any) -> Any:
        if isinstance(value, types.MethodType) and id(value.__self__) in twins:
            return types.MethodType(value.__func__, twins[id(value.__self__)])
        if type(value) is functools.partial:
            return functools.partial(rebound(value.func), *rebound(value.args), **rebound(value.keywords))
        if (wrapped := function_under_jit(value)) and (inner := rebound(wrapped)) is not wrapped:
            return inner  # everything runs under jit anyway
        if type(value) is dict:
            return {key: rebound(item) for key, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(rebound, value))
        return twins.get(id(value), value)

    for layer in originals:
        vars(twins[id(layer)]).update(rebound(vars(layer)))
    return list(twins.values())
