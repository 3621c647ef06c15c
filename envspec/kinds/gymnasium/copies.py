"""Carries the state of an `EzPickle` env over to its copy.

Most of Gymnasium's MuJoCo and Box2D envs inherit from `EzPickle`, which stores only the constructor's arguments, so a
copy or a pickle of one is a new env. A `Lane` therefore stores `plain_state` beside its env, and gives it to
`restore_state` once the new env exists. Renderers, native worlds and other objects stay as the constructor made them.
"""

from collections import OrderedDict, defaultdict, deque
from types import SimpleNamespace

import mujoco
import numpy as np
from gymnasium.utils import EzPickle

from envspec.kinds.gymnasium.model import mujoco_of
from envspec.kinds.layers import GymEnv

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.random.Generator, np.random.RandomState)
_STANDARD = ("builtins", "collections")
_DEEPEST = 10  # which also ends the search in a container that holds itself


def plain_state(env: GymEnv) -> dict[str, object]:
    """Collect the attributes that a copy of an env would lose.

    Args:
        env: The env, with or without wrappers.

    Returns:
        The attributes of the innermost env that are numbers, text, arrays, random generators, or containers of those.
        It is empty unless that env is an `EzPickle`.
    """
    if not isinstance(env.unwrapped, EzPickle):
        return {}
    return {name: value for name, value in vars(env.unwrapped).items() if _is_plain(value, _DEEPEST)}


def restore_state(env: GymEnv, state: dict[str, object], model: mujoco.MjModel | None) -> None:
    """Give an env that was made anew the state of its original.

    Args:
        env: The new env, with or without wrappers.
        state: What `plain_state` returned for the original.
        model: The original's MuJoCo model, which that env may have edited, or None if it has none.
    """
    attributes = vars(env.unwrapped)
    attributes.update({name: _restored(attributes.get(name), value) for name, value in state.items()})
    if model and (found := mujoco_of(env)):
        for source, target in ((model, found[0]), (model.opt, found[0].opt)):
            for name in dir(source):
                value = None if name.startswith("_") else getattr(source, name)
                if isinstance(value, np.ndarray):
                    _restored(getattr(target, name), value)
                elif source is not model and isinstance(value, int | float):
                    setattr(target, name, value)


def _is_plain(value: object, depth: int) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    if type(value) is SimpleNamespace:
        value = vars(value)
    if isinstance(value, dict) and type(value) in (dict, OrderedDict, defaultdict):
        has_plain_default = getattr(value, "default_factory", None) in (None, int, float, list, dict, set)
        return has_plain_default and _is_plain([*value, *value.values()], depth)
    if isinstance(value, list | tuple | set | frozenset | deque) and type(value).__module__ in _STANDARD:
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    return type(value) in _PLAIN


def _restored(new: object, original: object) -> object:
    """Return the original's value. A view, such as one of `data.qpos`, is filled instead, so that it stays a view."""
    if isinstance(new, dict) and isinstance(original, dict):
        original.update({key: _restored(new[key], original[key]) for key in new.keys() & original.keys()})
    elif isinstance(new, np.ndarray) and isinstance(original, np.ndarray) and _is_native_view(new):
        if new.flags.writeable and new.shape == original.shape:
            new[...] = original
        return new
    return original


def _is_native_view(array: np.ndarray) -> bool:
    """Say whether an array is a view of memory that native code owns."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    return not isinstance(base, bytes | bytearray | memoryview | None)
