"""Translates a JAX function of one lane into ONNX nodes for a batch of any size.

Whatever shape an array has in the trace, in the graph it is some of the columns of a tensor with one row for each lane.
So a reshape or an index only changes which columns are meant, and costs nothing until the values are needed. All that
depends on constants alone is computed here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal
from jax.interpreters.partial_eval import dce_jaxpr
from onnx.helper import np_dtype_to_tensor_dtype

from envspec.errors import EnvspecError
from envspec.export import primitives
from envspec.export.graph import Graph, Shape


@dataclass(frozen=True)
class Traced:
    """An array that depends on the graph's inputs.

    Its values are in a `tensor` of (batch, `width`). `columns` has the shape of the array, and the column of each.
    """

    tensor: str
    width: int
    columns: np.ndarray
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, tensor: str, shape: Shape, dtype: Any = np.float32) -> "Traced":
        """Take a whole tensor of flat rows as an array, with the shape and the dtype that one row has in the trace."""
        return cls(tensor, math.prod(shape), np.arange(math.prod(shape)).reshape(shape), np.dtype(dtype))


Value = Traced | np.ndarray


def translate(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """Add what a JAX function computes to a graph. It is traced with float64 enabled.

    The arguments and the result are trees of `Traced` and of constants. A primitive without a translation is refused.
    """
    values, structure = jax.tree.flatten(arguments)
    with jax.enable_x64(True):
        shapes = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(_shape(each), each.dtype) for each in values])
        trace, result = jax.make_jaxpr(function, return_shape=True)(*shapes)
        needed, _ = dce_jaxpr(trace.jaxpr, [True] * len(trace.jaxpr.outvars), instantiate=True)
        constants = dict(zip(trace.jaxpr.constvars, trace.consts, strict=True))
        trace = ClosedJaxpr(needed, [constants[variable] for variable in needed.constvars])
        return jax.tree.unflatten(jax.tree.structure(result), _run(graph, trace, values))


def tensor_of(graph: Graph, value: Value) -> str:
    """Make an array a tensor of its own, with one flat row for each lane."""
    if not isinstance(value, Traced):
        return graph.for_each_lane(value.astype(_stored_as(value.dtype)).reshape(1, -1))
    columns = value.columns.ravel()
    if not (np.diff(columns) == 1).all():
        return graph.node("Gather", value.tensor, columns.tolist(), axis=1)
    if len(columns) == value.width:
        return value.tensor
    return graph.node("Slice", value.tensor, [columns[0]], [columns[-1] + 1], [1])


def _run(graph: Graph, trace: ClosedJaxpr, arguments: Sequence[Value]) -> list[Value]:
    given = [*map(np.asarray, trace.consts), *arguments]
    known = dict(zip([*trace.jaxpr.constvars, *trace.jaxpr.invars], given, strict=True))

    def read(atom: Any) -> Value:
        if isinstance(atom, Literal):
            return np.asarray(atom.val, cast("jax.core.ShapedArray", atom.aval).dtype)
        return known[atom]

    for equation in trace.jaxpr.eqns:
        results = _apply(graph, equation, [read(atom) for atom in equation.invars])
        known.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in trace.jaxpr.outvars]


def _apply(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    name = equation.primitive.name
    parameters = equation.params
    if name in primitives.CALLS:
        return _run(graph, parameters[primitives.CALLS[name]], operands)
    if not any(isinstance(each, Traced) for each in operands):
        return list(_computed(equation, operands))
    if name in primitives.MOVEMENTS:
        return _moved(graph, equation, operands)
    if name in primitives.REWRITES:
        return [translate(graph, partial(primitives.REWRITES[name], **parameters), *operands)]

    result = cast("jax.core.ShapedArray", equation.outvars[0].aval)
    if name in primitives.REDUCTIONS:
        tensor = _reduced(graph, primitives.REDUCTIONS[name], cast(Traced, operands[0]), parameters["axes"])
    elif name == "dot_general":
        tensor = _matrix_product(graph, parameters["dimension_numbers"], *operands)
    else:
        tensor = _elementwise(graph, name, operands, result.shape, result.dtype)
    return [Traced.of(tensor, result.shape, result.dtype)]


def _computed(equation: JaxprEqn, operands: Sequence[Value]) -> list[np.ndarray]:
    results = equation.primitive.bind(*map(jax.numpy.asarray, operands), **equation.params)
    if not equation.primitive.multiple_results:
        results = [results]
    return [np.asarray(each) for each in results]


def _moved(graph: Graph, equation: JaxprEqn, operands: list[Value]) -> list[Value]:
    """Let JAX move the numbers of the columns, which shows where each value goes."""
    count = 1 if equation.primitive.name in primitives.INDEXED else len(operands)
    parts = operands[:count]
    indices = operands[count:]
    if any(isinstance(each, Traced) for each in indices):
        raise _unsupported("an index that depends on the inputs")

    if count == 1:
        source = cast(Traced, parts[0])
        columns = [source.columns]
    else:
        ends = np.cumsum([math.prod(_shape(part)) for part in parts])
        joined = graph.node("Concat", *[tensor_of(graph, part) for part in parts], axis=1)
        source = Traced.of(joined, (int(ends[-1]),), parts[0].dtype)
        own_columns = np.split(source.columns, ends[:-1])
        columns = [own.reshape(_shape(part)) for own, part in zip(own_columns, parts, strict=True)]
    return [replace(source, columns=each) for each in _computed(equation, [*columns, *indices])]


def _reduced(graph: Graph, operator: str, value: Traced, axes: Sequence[int]) -> str:
    size = math.prod(value.columns.shape[axis] for axis in axes)
    tensor = tensor_of(graph, replace(value, columns=np.moveaxis(value.columns, axes, range(-len(axes), 0))))
    groups = graph.node("Reshape", tensor, [0, -1, size])
    result = graph.node(operator, groups, [2], keepdims=0)
    if operator not in ("ReduceMin", "ReduceMax") or value.dtype.kind != "f":
        return result

    # onnxruntime passes over a NaN here, where NumPy and JAX give one.
    nans = graph.node("Where", graph.node("IsNaN", groups), groups, graph.constant(np.zeros((), value.dtype)))
    return graph.node("Sub", result, graph.node("ReduceSum", nans, [2], keepdims=0))


def _matrix_product(graph: Graph, dimensions: Any, values: Value, weights: Value) -> str:
    is_layer = isinstance(weights, np.ndarray) and weights.ndim == 2 and len(weights) == math.prod(_shape(values))
    if not is_layer or dimensions != (((len(_shape(values)) - 1,), (0,)), ((), ())):
        raise _unsupported("a matrix product other than a dense layer's on a vector")
    return graph.node("MatMul", tensor_of(graph, values), graph.constant(np.asarray(weights, values.dtype)))


def _elementwise(graph: Graph, name: str, operands: list[Value], shape: Shape, dtype: np.dtype[Any]) -> str:
    def spread(value: Value) -> str:
        if isinstance(value, Traced):
            return tensor_of(graph, replace(value, columns=np.broadcast_to(value.columns, shape)))
        row = np.broadcast_to(value, shape).reshape(1, -1).astype(_stored_as(value.dtype))
        return graph.constant(row[:, :1] if (row == row[:, :1]).all() else row)

    tensors = [spread(each) for each in operands]
    if name == "convert_element_type":
        is_same = _stored_as(operands[0].dtype) == _stored_as(dtype)
        return tensors[0] if is_same else _cast(graph, tensors[0], dtype)
    if name == "select_n" and operands[0].dtype.kind == "b":
        condition, other, chosen = tensors
        if chosen == other and isinstance(operands[1], Traced):
            return chosen
        return _where(graph, condition, chosen, other, dtype)
    if name not in primitives.ELEMENTWISE:
        raise _unsupported(f"JAX's operation {name}")
    if name == "rem":
        return graph.node("Mod", *tensors, fmod=1)  # with the sign of the dividend, as JAX's primitive has it
    return graph.node(primitives.ELEMENTWISE[name], *tensors)


def _where(graph: Graph, condition: str, chosen: str, other: str, dtype: np.dtype[Any]) -> str:
    if dtype.kind != "b":
        return graph.node("Where", condition, chosen, other)
    numbers = [_cast(graph, each, np.dtype(int)) for each in (chosen, other)]  # Where takes no truth values
    return _cast(graph, graph.node("Where", condition, *numbers), dtype)


def _cast(graph: Graph, tensor: str, dtype: np.dtype[Any]) -> str:
    return graph.node("Cast", tensor, to=np_dtype_to_tensor_dtype(_stored_as(dtype)))


def _stored_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Most operators exist for only a few of the integer types."""
    return np.dtype(np.int64) if dtype.kind in "iu" else dtype


def _shape(value: Value) -> Shape:
    return value.columns.shape if isinstance(value, Traced) else value.shape


def _unsupported(what: str) -> EnvspecError:
    return EnvspecError(f"{what} cannot be exported; do without it, or use the runtime with the trainer's own policy")
