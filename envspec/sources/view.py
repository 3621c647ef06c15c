"""`physics`: what a source sees of a batch of simulations. It is the same on every backend."""

from collections.abc import Callable, Mapping
from operator import attrgetter

import mujoco
import numpy as np

from envspec.sources.data_arrays import READABLE
from envspec.types import Array, Namespace


class MissingArray(AttributeError):
    """A source has asked for something that the view does not hold."""


class MissingField(MissingArray):
    """A source has asked `drawn` for a field that the view does not hold."""


class WriteRefused(AttributeError):
    """A source has assigned to an attribute of the view."""


class Physics:
    """A read-only view of some lanes. Its further attributes are MuJoCo's data arrays, in `MjData`'s own shapes.

    Each array has the lanes first. A user's function gets copies, which it may keep. `model` is the nominal
    one, and `xp` is NumPy, or `jax.numpy` where JAX traces the source.
    """

    xp: Namespace
    model: mujoco.MjModel
    _arrays: Mapping[str, Array]
    _lanes: int

    def __init__(self, xp: Namespace, model: mujoco.MjModel, arrays: Mapping[str, Array], lanes: int) -> None:
        vars(self).update(arrays)  # which is faster to read than `__getattr__`
        vars(self).update(xp=xp, model=model, _arrays=arrays, _lanes=lanes)

    def __len__(self) -> int:
        return self._lanes

    def __getattr__(self, name: str) -> Array:
        if name not in READABLE:
            raise MissingArray(f"physics has no array {name!r}", name=name)
        return self._array(name, MissingArray)

    def __setattr__(self, name: str, value: object) -> None:
        raise WriteRefused(f"physics.{name} is read-only", name=name)

    def drawn(self, field: str) -> Array:
        """Read a field of each lane's own model, such as "jnt_range" or "opt.gravity", with its episode's draws."""
        return self._array(field, MissingField)

    def _array(self, name: str, missing: type[MissingArray]) -> Array:
        try:
            return self._arrays[name]
        except KeyError:
            raise missing(f"physics has no array {name!r}", name=name) from None


def arrays_of(physics: Physics) -> Mapping[str, Array]:
    """Get at all the arrays of a view, which has no public names but MuJoCo's and its own few."""
    return physics._arrays


class TrialArrays(dict[str, Array]):
    """The arrays for trying a source out. Each is made when it is first asked for, so the keys say what was read."""

    def __init__(
        self,
        model: mujoco.MjModel,
        data: Mapping[str, np.ndarray],
        lanes: int,
        convert: Callable[[np.ndarray], Array] = np.asarray,
    ) -> None:
        self._model = model
        self._data = data
        self._lanes = lanes
        self._convert = convert

    def __missing__(self, name: str) -> Array:
        values = self._data[name] if name in self._data else model_field(self._model, name)
        self[name] = self._convert(np.broadcast_to(values, (self._lanes, *values.shape)))
        return self[name]


def model_field(model: mujoco.MjModel, field: str) -> np.ndarray:
    """Read an array or a number of a model by its dotted name, or raise a KeyError."""
    try:
        values = attrgetter(field)(model)
    except AttributeError:
        raise KeyError(field) from None
    if not isinstance(values, np.ndarray | float | int):
        raise KeyError(field)
    return np.array(values)
