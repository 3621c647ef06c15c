"""A user's "module:function" as a source on a bare model. All that it can do wrong becomes a `Mistake`."""

import copy
import inspect
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import mujoco
import numpy as np

from envspec.errors import closest, describe_failure, suggest
from envspec.physics.backends import C_ENGINE
from envspec.physics.caching import per_model
from envspec.physics.contact_sensors import contact_columns
from envspec.physics.simulator import Simulator
from envspec.sources.base import Source, Trial
from envspec.sources.data_arrays import READABLE, has_array
from envspec.sources.view import MissingArray, MissingField, Physics, TrialArrays, WriteRefused, arrays_of, model_field
from envspec.spec.diagnostics import Code, Mistake
from envspec.tracing.tracer import untraced
from envspec.types import Array, Namespace

_TRIAL_LANES = (3, 2, 1)  # one number could fit a wrong shape by accident, and `squeeze` fails only for a single lane
_ON_JAX = "compute with physics.xp and not with NumPy, choose with xp.where and not with `if`, and assign to no array"
_ON_NUMPY = "it gets `physics`, whose arrays have the lanes first, and must run with NumPy as its `xp` on every backend"
_READ_ALWAYS = "read every array in each call, before any `if`, as only those arrays are fetched"
_READ_ONLY = "compute a new array, as in `x = physics.qpos + 1`; to change the model, use `randomize`"
_CYTHON_REFUSAL = "buffer source array is read-only"  # also from code that only reads, as SciPy's rotations do


class FunctionSource(Source):
    """It gets copies of the model and of the arrays, so nothing that it does can reach the simulation."""

    origin = "function"

    def __init__(self, name: str, find: Callable[[str], Any], simulator: Simulator, over: str) -> None:
        super().__init__(_model_for_functions(simulator.model), over)
        self._name = name
        self._find = find
        self._backend = simulator.backend
        self._width: int | None = None  # that of its first result
        self._gets_writable = False  # whether it has turned out to use a library that refuses read-only arrays
        if not callable(self._function):
            raise Mistake(Code.WRONG_TYPE, f"{name} is not a function", "name one that takes `physics`")

    def read(self, physics: Physics) -> Array:
        return self._read(physics.xp, self._with_own_sensors(arrays_of(physics)), len(physics))

    def _with_own_sensors(self, arrays: Mapping[str, Any]) -> Mapping[str, Any]:
        """Leave out the readings of the sensors that envspec has added."""
        if "sensordata" not in arrays:
            return arrays
        return {**arrays, "sensordata": arrays["sensordata"][..., : contact_columns(self.model).start]}

    @untraced  # it may look at the values
    def _read(self, xp: Namespace, arrays: Mapping[str, Array], lanes: int) -> Array:
        was_writable = self._gets_writable
        try:
            values = self._call(Physics(xp, self.model, self._copies(xp, arrays), lanes))
        except MissingField as error:
            raise self._missing_field(str(error.name)) from error
        except MissingArray as error:
            raise self._missing(str(error.name)) from error
        except Exception as error:
            if _CYTHON_REFUSAL in str(error) and not was_writable:
                self._gets_writable = True
                return self._read(xp, arrays, lanes)
            raise self._failed(error, is_traced=xp is not np) from error
        self._require_numbers(values, lanes)
        return xp.array(values, float)  # a copy, as the function may use its own array again

    def _copies(self, xp: Namespace, arrays: Mapping[str, Array]) -> Mapping[str, Array]:
        if xp is not np:
            return arrays
        if isinstance(arrays, TrialArrays):
            arrays.clear()  # it makes new copies as they are asked for
            return arrays
        return {name: self._copy(values) for name, values in arrays.items()}

    def _copy(self, values: Array) -> np.ndarray:
        """The function may keep it, while the simulation goes on."""
        copied = np.array(values)
        copied.setflags(write=self._gets_writable)
        return copied

    @cached_property
    def trial(self) -> Trial:
        data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, data)
        one_lane = self._with_own_sensors({name: np.array(getattr(data, name)) for name in READABLE})
        before = _contents(self.model)

        read = set[str]()
        for lanes in _TRIAL_LANES:
            arrays = TrialArrays(self.model, one_lane, lanes, self._copy)
            with np.errstate(all="ignore"):
                values = self.read(Physics(np, self.model, arrays, lanes))
            read.update(arrays)
        if self._backend != C_ENGINE:
            read.update(self._read_when_traced(one_lane))
        if _contents(self.model) != before:
            raise Mistake(Code.UNSUPPORTED, f"{self._name} changes physics.model, which is read-only", _READ_ONLY)

        # The trials take one way through its code, and a later call may take another.
        named = READABLE & _names_in(self._function)
        read.update(name for name in named if has_array(self._backend, name))
        return Trial(values.shape[1:], values.dtype, frozenset(read))

    def __getstate__(self) -> dict[str, object]:
        """The function's module may lie beside the spec, where pickle would not find it."""
        return {name: value for name, value in vars(self).items() if name != "_function"}

    @cached_property
    def _function(self) -> Callable[[Physics], Any]:
        return self._find(self._name)

    def _call(self, physics: Physics) -> Any:
        if physics.xp is np:
            return self._function(physics)
        import jax

        with jax.default_matmul_precision("highest"):  # by default a GPU multiplies matrices with three digits
            return self._function(physics)

    def _read_when_traced(self, one_lane: Mapping[str, np.ndarray]) -> set[str]:
        import jax

        read = set[str]()
        lanes = _TRIAL_LANES[0]

        def traced(flag: Array) -> Array:
            arrays = TrialArrays(self.model, one_lane, lanes, lambda values: jax.numpy.where(flag, values, values))
            values = self.read(Physics(jax.numpy, self.model, arrays, lanes))
            read.update(arrays)
            return values

        jax.eval_shape(traced, True)
        return read

    def _require_numbers(self, values: Any, lanes: int) -> None:
        dtype = getattr(values, "dtype", None)
        if getattr(dtype, "kind", "O") not in "fiub":
            found = type(values).__name__ if dtype is None else f"an array of {dtype}"
            hint = "return one array of (lanes, width); physics.xp.concatenate(parts, axis=1) joins several"
            raise Mistake(Code.WRONG_SHAPE, f"{self._name} gives no numbers: it returned {found}", hint)

        shape = values.shape
        if len(shape) == 2 and shape[0] == lanes and shape[1] > 0 and self._width in (None, shape[1]):
            self._width = shape[1]
            return
        hint = "keep the lanes first, as in physics.qpos[:, :3], and give each lane the same number of values"
        if shape == (lanes,):
            hint = "add the last axis, as in values[:, None]"
        elif len(shape) > 2 and shape[0] == lanes:
            hint = "flatten each lane's values, as in values.reshape(len(values), -1)"
        wanted = f"(lanes, {self._width or 'width'})"
        message = f"{self._name} returned the shape {shape} for a batch of {lanes}, and not {wanted}"
        raise Mistake(Code.WRONG_SHAPE, message, hint)

    def _missing(self, name: str) -> Mistake:
        reads = f"{self._name} reads physics.{name}"
        if name in READABLE:
            return Mistake(Code.UNSUPPORTED, f"{reads}, and did not when the spec was loaded", _READ_ALWAYS)
        if hasattr(mujoco.MjData, name):
            hint = "give the model a sensor for it, such as <touch> or <subtreelinvel>, and read physics.sensordata"
            if callable(getattr(mujoco.MjData, name)):
                hint = 'index the arrays, as in physics.xpos[:, physics.model.body("NAME").id]'
            return Mistake(Code.UNSUPPORTED, f"{reads}, which not every step and backend gives alike", hint)
        hint = suggest(name, sorted(READABLE), "arrays")
        if hasattr(self.model, name.partition(".")[0]):
            hint = f'read physics.model.{name}; or for each lane\'s own, physics.drawn("{name}") in every call'
        return Mistake(Code.UNKNOWN_NAME, f"{reads}, which is no array of MuJoCo's data", hint)

    def _missing_field(self, name: str) -> Mistake:
        reads = f'{self._name} reads physics.drawn("{name}")'
        try:
            model_field(self.model, name)
        except KeyError:
            fields = [field for field in dir(self.model) if isinstance(getattr(self.model, field), np.ndarray)]
            fields += [f"opt.{field}" for field in dir(self.model.opt) if not field.startswith("_")]
            guess = closest(name, fields)
            hint = f"did you mean {guess!r}?" if guess else "name an array or a number of MjModel, such as body_mass"
            return Mistake(Code.UNKNOWN_NAME, f"{reads}, which is no field of the model", hint)
        return Mistake(Code.UNSUPPORTED, f"{reads}, and did not when the spec was loaded", _READ_ALWAYS)

    def _failed(self, error: Exception, is_traced: bool) -> Mistake:
        cause = describe_failure(error)
        if isinstance(error, WriteRefused) or "read-only" in str(error):
            return Mistake(Code.UNSUPPORTED, f"{self._name} writes to `physics`: {cause}", _READ_ONLY)
        if is_traced:
            return Mistake(Code.ENV_FAILED, f"JAX cannot trace {self._name}: {cause}", _ON_JAX)
        return Mistake(Code.ENV_FAILED, f"{self._name} failed: {cause}", _ON_NUMPY)


@per_model
def _model_for_functions(model: mujoco.MjModel) -> mujoco.MjModel:
    """One copy serves all functions, as it has all the meshes, and one that changes it is refused."""
    return copy.copy(model)


def _contents(model: mujoco.MjModel) -> list[object]:
    """Sum up all that can be written in a model, without another copy of its meshes."""
    values = [getattr(model, name) for name in dir(model) if not name.startswith("_")]
    sums = [zlib.crc32(value.data) for value in values if isinstance(value, np.ndarray) and value.size]
    flags = [value for value in values if isinstance(value, int)]
    return [sums, flags, *map(copy.copy, (model.opt, model.stat, model.vis))]


def _names_in(function: Any) -> set[str]:
    """Find the attributes that a function's code names, with those of the functions of its module that it names."""
    function = inspect.unwrap(getattr(function, "func", function))  # within a partial or a decorator
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = getattr(function, "__func__", function)  # of a method
    if not inspect.isfunction(function):
        return set()
    names = set[str]()
    pending = [function.__code__]
    while pending:
        code = pending.pop()
        pending += filter(inspect.iscode, code.co_consts)
        for name in set(code.co_names) - names:
            helper = function.__globals__.get(name)
            if inspect.isfunction(helper) and helper.__module__ == function.__module__:
                pending.append(helper.__code__)
        names.update(code.co_names)
    return names
