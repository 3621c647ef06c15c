"""Remembers what was worked out from a model, for as long as something else holds that model.

`lru_cache` would keep the model alive, and with its meshes that can be a hundred megabytes.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

import mujoco

Function = TypeVar("Function", bound=Callable[..., Any])


def per_model(function: Function) -> Function:
    """Cache a function whose first argument is a model. Its result must not refer to the model."""
    known = WeakKeyDictionary[mujoco.MjModel, dict[Hashable, Any]]()

    @wraps(function)
    def cached(model: mujoco.MjModel, *arguments: Hashable) -> Any:
        results = known.setdefault(model, {})
        if arguments not in results:
            results[arguments] = function(model, *arguments)
        return results[arguments]

    return cast(Function, cached)
