"""Computes formulas on a batch, for NumPy and JAX alike."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from envspec.arrays import as_array, as_index, constant, join
from envspec.expressions.formulas import Formulas, Operation
from envspec.expressions.operators import CONSTANT, INDEX, INPUT, JOIN, OPERATORS, PREVIOUS
from envspec.types import Array, Namespace


def evaluate(
    xp: Namespace, formulas: Formulas, inputs: dict[str, Array], memory: Array | None, lanes: int
) -> tuple[dict[str, Array], Array | None]:
    """Compute some formulas for one policy step, from inputs of shape (lanes, width).

    This gives the results by name, and the `memory` for the next step. That is None at an episode's first observation,
    and always if nothing uses `previous`.
    """
    values: list[Array] = []
    start = 0
    with np.errstate(all="ignore"):  # a `where` may leave a NaN behind, and one that gets through ends its lane
        for step in formulas.steps:
            if step.kind == INPUT:
                value = as_array(xp, inputs[step.name], float)
            elif step.kind == CONSTANT:
                value = constant(step.numbers, "float64")[None]  # an operator spreads it over the lanes
            elif step.kind != PREVIOUS:
                value = apply_step(xp, step, [values[operand] for operand in step.operands])
            elif memory is None:
                value = xp.zeros((lanes, step.width))
            else:
                value = memory[:, start : start + step.width]
                start += step.width
            values.append(value)

    kept = [_for_each_lane(xp, values[position], lanes) for position in formulas.remembered]
    results = {name: _for_each_lane(xp, values[position], lanes) for name, position in formulas.outputs}
    return results, join(xp, kept) if kept else None


def apply_step(xp: Namespace, step: Operation, operands: Sequence[Array]) -> Array:
    """Compute an operator, an index or a join, as floats of shape (lanes, width). A constant has only one row."""
    if step.kind == INDEX:
        return operands[0][:, _index(step.numbers)]
    if step.kind == JOIN:
        lanes = max(map(len, operands))
        return join(xp, [_for_each_lane(xp, values, lanes) for values in operands])
    return as_array(xp, OPERATORS[step.kind].apply(xp, *operands, *step.numbers), float)


@cache
def _index(columns: tuple[float, ...]) -> slice | np.ndarray:
    return as_index(np.array(columns, np.int32))


def _for_each_lane(xp: Namespace, values: Array, lanes: int) -> Array:
    if len(values) == lanes:
        return as_array(xp, values)
    return xp.repeat(as_array(xp, values), lanes, axis=0)
