"""Stand-ins for NumPy arrays, which compute as the arrays would and note each call in a program."""

import inspect
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partialmethod, wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from envspec.tracing.program import Program

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_FUNCTIONS = {
    *(np.all, np.any, np.append, np.broadcast_to, np.clip, np.concatenate, np.cross, np.linalg.norm, np.max, np.mean),
    *(np.min, np.nan_to_num, np.repeat, np.reshape, np.round, np.split, np.stack, np.sum, np.take_along_axis, np.where),
}
"""What a trace may call besides ufuncs. With constant counts, none has a result whose shape depends on values."""

_UNDER_WAY: ContextVar["Trace | None"] = ContextVar("trace", default=None)


class Untraceable(Exception):
    """A function has done something with an array that a trace could not repeat."""


class Tracer(NDArrayOperatorsMixin):
    """An array that differs from run to run. Its shape and its dtype do not, and nothing else of it can be seen."""

    def __init__(self, trace: "Trace", name: str, value: np.ndarray) -> None:
        self._trace = trace
        self._name = name
        self._value = value
        self.shape = value.shape
        self.dtype = value.dtype
        self.ndim = value.ndim
        self.size = value.size

    def __len__(self) -> int:
        return len(self._value)

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise Untraceable("the values of a traced array are not known")

    __bool__ = __array__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "at":
            raise Untraceable("a traced function must not write to an array")
        if method != "__call__":
            return self._trace.call(getattr(ufunc, method), inputs, kwargs)
        return self._trace.call(ufunc, inputs if kwargs else _ready_for(ufunc, inputs), kwargs)

    def __array_function__(self, function: Any, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if function in (np.zeros_like, np.ones_like):
            return function(*_values_of(args), **kwargs)
        if function not in _FUNCTIONS:
            raise Untraceable(f"{function.__name__} is not among the functions that a trace may call")
        if function is np.where:
            dtype = np.where(*_values_of(args)).dtype
            args = (args[0], *(each if isinstance(each, Tracer) else np.asarray(each, dtype) for each in args[1:]))
        return self._trace.call(inspect.unwrap(function), args, kwargs)

    def __pow__(self, exponent: Any) -> Any:
        return self._trace.call(operator.pow, (self, exponent), {})  # which has shortcuts that `np.power` lacks

    def __getitem__(self, index: Any) -> Any:
        if any(part.dtype == bool for part in _tracers_in(index)):
            raise Untraceable("the shape of what flags select depends on their values")
        if _picks_columns(self, index):  # a third of the time, and one row has only one layout
            return self.take(index[1].astype(np.intp), -1)
        return self._trace.call(operator.getitem, (self, index), {})

    def _method(self, name: str, *args: Any, **kwargs: Any) -> Any:
        return self._trace.call(getattr(np.ndarray, name), (self, *args), kwargs)

    def _reduced(self, ufunc: np.ufunc, axis: int | None = None, **kwargs: Any) -> Any:
        """An array's own `sum` and the like only pass through Python to this."""
        return self._trace.call(ufunc.reduce, (self, axis), kwargs)

    argmax = partialmethod(_method, "argmax")
    astype = partialmethod(_method, "astype")
    clip = partialmethod(_method, "clip")
    copy = partialmethod(_method, "copy")
    mean = partialmethod(_method, "mean")
    ravel = partialmethod(_method, "ravel")
    repeat = partialmethod(_method, "repeat")
    reshape = partialmethod(_method, "reshape")
    take = partialmethod(_method, "take")
    all = partialmethod(_reduced, np.logical_and)
    any = partialmethod(_reduced, np.logical_or)
    max = partialmethod(_reduced, np.maximum)
    min = partialmethod(_reduced, np.minimum)
    sum = partialmethod(_reduced, np.add)


class Trace:
    """One run of a function on tracers. It takes and gives arrays and plain values, in tuples, lists and dicts."""

    def __init__(self) -> None:
        self._program = Program()
        self._returned: dict[str, Tracer] = {}

    def of(self, function: Callable[..., object], arguments: tuple[object, ...]) -> Callable[[object], Any]:
        """Make a flat function that takes such a tuple of arguments, and gives the same result or else `MISMATCH`."""
        with _under_way(self):
            result = function(*self._taken_in("arguments", arguments))
        return self._program.function(self._given_out(result))

    def _taken_in(self, name: str, value: Any) -> Any:
        """Replace the arrays in what comes from outside by tracers, and let the program check that it has this form."""
        program = self._program
        kind = type(value)
        if kind is np.ndarray:
            form = map(program.constant, (kind, value.dtype, value.shape))
            program.give_up_if("type({0}) is not {1} or {0}.dtype != {2} or {0}.shape != {3}", [name, *form])
            return Tracer(self, name, value)
        if kind is dict:
            program.give_up_if("type({0}) is not dict or tuple({0}) != {1}", [name, program.constant(tuple(value))])
            return {key: self._part(name, value, key) for key in value}
        if isinstance(value, tuple | list):
            form = map(program.constant, (kind, len(value)))
            program.give_up_if("type({0}) is not {1} or len({0}) != {2}", [name, *form])
            return _like(value, [self._part(name, value, index) for index in range(len(value))])
        if isinstance(value, int | str | np.integer):
            program.give_up_if("type({0}) is not {1} or {0} != {2}", [name, *map(program.constant, (kind, value))])
        else:
            program.give_up_if("{} is not {}", [name, program.constant(value)])
        return value

    def _given_out(self, value: Any) -> str:
        """Name a result. Its arrays are the caller's, so none is the program's own, or shared where it had not been."""
        if isinstance(value, Tracer) and self._returned.setdefault(value._name, value) is value:
            return value._name
        if isinstance(value, Tracer | np.ndarray):
            return self._program.assign("{}.copy()", [self._name_of(value)], is_pure=False)
        return self._built(value, self._given_out, is_pure=False)

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Make and note a pure call, whose results have shapes that follow from those of its arguments."""
        if "out" in kwargs:
            raise Untraceable("a traced function must not write to an array")
        value = function(*_values_of(args), **_values_of(kwargs))
        if isinstance(args[0], Tracer) and "order" not in kwargs and _changes_nothing(function, args, value):
            return args[0]
        return self._results(self._noted(function, args, kwargs, is_pure=True), value)

    def call_untraced(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with _under_way(None):
            value = function(*_values_of(args), **_values_of(kwargs))
        return self._taken_in(self._noted(function, args, kwargs, is_pure=False), value)

    def _part(self, name: str, whole: Any, key: object) -> Any:
        return self._taken_in(self._program.assign("{}[{}]", [name, self._program.constant(key)]), whole[key])

    def _results(self, name: str, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return Tracer(self, name, value)
        if not isinstance(value, tuple | list):
            raise Untraceable(f"a traced call must give arrays, and not {type(value).__name__}")
        names = [self._program.assign(f"{{}}[{index}]", [name]) for index in range(len(value))]
        return _like(value, list(map(self._results, names, value)))

    def _noted(self, function: object, args: tuple[Any, ...], kwargs: dict[str, Any], is_pure: bool) -> str:
        operands = [self._name_of(each) for each in (*args, *kwargs.values())]
        if function is operator.getitem:
            return self._program.assign("{}[{}]", operands)
        slots = ["{}"] * len(args) + [f"{keyword}={{}}" for keyword in kwargs]
        return self._program.assign(f"{{}}({', '.join(slots)})", [self._program.constant(function), *operands], is_pure)

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Tracer):
            return value._name
        if not _tracers_in(value):
            return self._program.constant(value)
        return self._built(value, self._name_of, is_pure=True)

    def _built(self, value: Any, name_of: Callable[[Any], str], is_pure: bool) -> str:
        """Let the program build a container from its parts."""
        program = self._program
        if type(value) is dict:
            operands = [name for key, part in value.items() for name in (program.constant(key), name_of(part))]
            return program.assign("{{" + "{}: {}, " * len(value) + "}}", operands, is_pure)
        if not isinstance(value, tuple | list):
            return program.constant(value)
        slots = "{}, " * len(value)
        parts = [name_of(part) for part in value]
        if hasattr(value, "_fields"):
            maker = map(program.constant, (tuple.__new__, type(value)))
            return program.assign(f"{{}}({{}}, ({slots}))", [*maker, *parts], is_pure)
        return program.assign(f"[{slots}]" if isinstance(value, list) else f"({slots})", parts, is_pure)


def untraced(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Let a function run on the real arrays every time, also within a trace. It may then run more than once a step.

    The arrays that it returns are traced on. With any other result, such as a truth value, the trace holds only for as
    long as that stays the same.
    """

    @wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        trace = _UNDER_WAY.get()
        if trace:
            return trace.call_untraced(function, args, kwargs)
        return function(*args, **kwargs)

    return run


@contextmanager
def _under_way(trace: Trace | None) -> Iterator[None]:
    token = _UNDER_WAY.set(trace)
    try:
        yield
    finally:
        _UNDER_WAY.reset(token)


def _tracers_in(tree: object) -> list[Tracer]:
    found = []
    for part in tree.values() if type(tree) is dict else tree if isinstance(tree, tuple | list) else (tree,):
        if type(part) is Tracer:
            found.append(part)
        elif isinstance(part, (tuple, list, dict)):
            found += _tracers_in(part)
    return found


def _values_of(tree: Any) -> Any:
    if isinstance(tree, Tracer):
        return tree._value
    if type(tree) is dict:
        return {key: _values_of(part) for key, part in tree.items()}
    if isinstance(tree, tuple | list):
        return _like(tree, [_values_of(part) for part in tree])
    return tree


def _like(sequence: Any, parts: list[Any]) -> Any:
    return sequence._make(parts) if hasattr(sequence, "_fields") else type(sequence)(parts)


def _picks_columns(array: Tracer, index: Any) -> bool:
    """Whether an index is an array of integers for the last axis, beside which the array has a single row."""
    if not (isinstance(index, tuple) and len(index) == 2 and isinstance(index[1], np.ndarray)):
        return False
    is_last = index[0] is Ellipsis or (array.ndim == 2 and isinstance(index[0], slice) and index[0] == slice(None))
    return is_last and index[1].dtype.kind == "i" and array.size == array.shape[-1]


def _changes_nothing(function: object, args: tuple[Any, ...], value: Any) -> bool:
    """Whether a call gives its first argument back, whatever that array's layout in memory."""
    given = args[0]._value
    if function is np.ndarray.astype:
        return value is given
    if function is operator.getitem:
        index = args[1] if isinstance(args[1], tuple) else (args[1],)
        goes_forward = all(isinstance(part, slice) and part.step in (None, 1) for part in index)
        return goes_forward and value.shape == given.shape
    return function is np.ndarray.reshape and value.shape == given.shape


def _ready_for(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Convert the constant operands once. A ufunc takes twice as long if it must do that, or broadcast them."""
    if ufunc.signature or not all(type(each) in (Tracer, np.ndarray, int, float) for each in inputs):
        return inputs
    given = tuple(getattr(each, "dtype", type(each)) for each in inputs)
    dtypes = ufunc.resolve_dtypes(given + (None,) * ufunc.nout)
    shapes = [each.shape for each in inputs if isinstance(each, Tracer)]

    ready = []
    for each, dtype in zip(inputs, dtypes, strict=False):
        if not isinstance(each, Tracer):
            each = np.asarray(each, dtype)
            if each.size == 1 and each.ndim <= len(shapes[0]):
                each = each.reshape(())
            elif (1, *each.shape) == shapes[0]:
                each = each[None]
        ready.append(each)
    return tuple(ready)
