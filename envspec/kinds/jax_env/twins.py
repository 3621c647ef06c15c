"""Makes shallow copies of a JAX env, called twins, so that each lane can have its own model and task.

A Brax or Playground env reads its model from an attribute. To batch over models, `LaneRunner.twin` assigns a traced
model to that attribute inside `jax.vmap`. Doing so on the user's own env would leave a tracer in it.
"""

import functools
import types
from collections.abc import Callable
from typing import TypeVar, cast

from envspec.compat.jax import function_under_jit
from envspec.kinds.layers import layers

_Env = TypeVar("_Env")
_Key = TypeVar("_Key")


def twin_layers(env: _Env) -> list[_Env]:
    """Copy an env and each of its wrappers, join the copies to each other, and return them outermost first.

    Bound methods, partials and jitted functions that refer to a layer are pointed at its copy, also inside plain lists,
    tuples and dicts. Every other object is shared with the original.
    """
    originals = layers(env)
    twins = {id(layer): object.__new__(type(layer)) for layer in originals}

    def rebound(value: object) -> object:
        if isinstance(value, types.MethodType) and id(value.__self__) in twins:
            return types.MethodType(value.__func__, twins[id(value.__self__)])
        if type(value) is functools.partial:
            function = cast(Callable[..., object], rebound(value.func))
            return functools.partial(function, *map(rebound, value.args), **each_rebound(value.keywords))
        wrapped = function_under_jit(value)
        inner = rebound(wrapped) if wrapped else wrapped
        if inner is not wrapped:
            return inner  # everything runs under jit anyway
        if type(value) is dict:
            return each_rebound(value)
        if type(value) is list or type(value) is tuple:
            return type(value)(map(rebound, value))
        return twins.get(id(value), value)

    def each_rebound(values: dict[_Key, object]) -> dict[_Key, object]:
        return {key: rebound(item) for key, item in values.items()}

    for layer in originals:
        vars(twins[id(layer)]).update(each_rebound(vars(layer)))
    return list(twins.values())
