"""Carries the state of an `EzPickle` env over to its copy.

Most of Gymnasium's MuJoCo and Box2D envs inherit from `EzPickle`, which stores only the constructor's arguments, so a
copy or a pickle of one is a new env. A `Lane` therefore stores `plain_state` and `pack_objects` beside its env, and
restores both once the new env exists. What cannot be pickled, such as a Box2D world, stays as the constructor made it,
and such a copy must be reset before it steps.
"""

import inspect
import io
import pickle
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple, NoReturn

import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from envspec.compat.gymnasium import pickled_arguments
from envspec.errors import EnvspecError, listing
from envspec.kinds.gymnasium.model import bare, model_of, mujoco_of
from envspec.kinds.layers import GymEnv

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.random.Generator, np.random.RandomState)
_IMMUTABLE = (type(None), int, float, complex, str, bytes, tuple, frozenset)
_STANDARD = ("builtins", "collections")
_DEEPEST = 10  # which also ends the search in a container that holds itself
_RENDERING = ("pygame", "glfw", "gymnasium.envs.mujoco.mujoco_rendering", "mujoco.render", "mujoco.viewer")


class PackedObjects(NamedTuple):
    """The attributes of an env that are not plain: those that could be `pickled`, and the names of the `lost`."""

    pickled: bytes
    lost: list[str]


def plain_state(env: GymEnv) -> dict[str, object]:
    """Collect an `EzPickle` env's numbers, text, arrays, random generators and containers of those, by name."""
    if not isinstance(env.unwrapped, EzPickle):
        return {}
    return {name: value for name, value in vars(env.unwrapped).items() if _is_plain(value, _DEEPEST)}


def restore_state(env: GymEnv, state: dict[str, object], model: mujoco.MjModel | None) -> None:
    """Give an env that was made anew its original's `plain_state`, and its `model`, which that may have edited."""
    attributes = vars(env.unwrapped)
    attributes.update({name: _restored(attributes.get(name), value) for name, value in state.items()})

    new_model = model_of(env)
    if not (model and new_model):
        return
    for source, target in ((model, new_model), (model.opt, new_model.opt)):
        for name in dir(source):
            value = None if name.startswith("_") else getattr(source, name)
            if isinstance(value, np.ndarray):
                _restored(getattr(target, name), value)
            elif source is not model and isinstance(value, int | float):  # the model's own numbers are its sizes
                setattr(target, name, value)


def pack_objects(env: GymEnv) -> PackedObjects | None:
    """Pickle the helpers of an `EzPickle` env, such as a filter or a controller. Any other env pickles its own."""
    if not isinstance(env.unwrapped, EzPickle):
        return None
    plain = plain_state(env)
    objects = {name: value for name, value in vars(env.unwrapped).items() if name not in plain}
    objects = {name: value for name, value in objects.items() if not _is_made_again(env, value)}
    own_parts = _own_parts(env, [name for name in vars(env.unwrapped) if name not in objects])

    lost = []
    for name, value in objects.items():
        try:
            _ObjectPickler(own_parts).dumps(value)
        except Exception:  # a class may refuse with any error
            lost.append(name)
    kept = {name: value for name, value in objects.items() if name not in lost}
    return PackedObjects(_ObjectPickler(own_parts).dumps(kept), lost)


def restore_objects(env: GymEnv, packed: PackedObjects) -> None:
    """Give the helpers to an env that was made anew. Where they held parts of the original, they get the new env's."""
    own_parts = _own_parts(env, list(vars(env.unwrapped)))

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return own_parts.get(name)

    vars(env.unwrapped).update(Unpickler(io.BytesIO(packed.pickled)).load())


def refuse_step(lost: Sequence[str], *arguments: object) -> NoReturn:
    """Stand in for the `step` of a copy that lacks some of its original's state."""
    raise EnvspecError(
        f"this env is a copy, and the env's {listing(lost)} cannot be pickled, so it cannot go on with the original's "
        "episode; reset it first"
    )


class _ObjectPickler(pickle.Pickler):
    """Stores the env, its model, its data and its other attributes by name, so that a helper still shares them."""

    def __init__(self, own_parts: dict[str, object]) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._names = {id(part): name for name, part in own_parts.items()}

    def dumps(self, value: object) -> bytes:
        self.dump(value)
        return self._file.getvalue()

    def persistent_id(self, value: object) -> str | None:
        name = self._names.get(id(value))
        if name is None and isinstance(value, np.ndarray) and _is_native_view(value):
            raise pickle.PicklingError("a copy would not be a view of the new env's memory")
        return name


def _own_parts(env: GymEnv, attributes: list[str]) -> dict[str, object]:
    """Name the objects that a helper may share with the env. Equal numbers or texts are often one object by chance."""
    values = {name: vars(env.unwrapped)[name] for name in attributes}
    parts = {name: value for name, value in values.items() if not isinstance(value, _IMMUTABLE)}
    model, data = mujoco_of(env) or (None, None)
    if model:
        parts |= {"the model": model, "the data": data}
    return parts | {"the env": env.unwrapped}


def _is_made_again(env: GymEnv, value: object) -> bool:
    """Say whether an attribute holds no state of the episode, or gets it back in another way."""
    if any(value is stored for stored in pickled_arguments(env.unwrapped)):
        return True
    if inspect.isroutine(value) or inspect.ismodule(value) or isinstance(value, type | partial | EnvSpec):
        return True
    return isinstance(bare(value), mujoco.MjModel | mujoco.MjData) or type(value).__module__.startswith(_RENDERING)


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
