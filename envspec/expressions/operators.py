"""The operators and functions of expressions. Each is one row, from which all of envspec and the manual learn of it.

Every value is an array of floats with a row for each lane. A single number has one column, and broadcasts against a
vector. A truth value is 1 or 0, or NaN if it depends on a NaN, which must not vanish on its way to the stage that
counts it. This module imports no array library, so that `validate` can read it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from envspec.expressions import rotations
from envspec.expressions.width_rules import ByElement, Fixed, InGroups, ToOneNumber, WidthRule

if TYPE_CHECKING:
    import numpy as np

    from envspec.types import Array, Namespace

_LONG_ROW = 8


class Operator(NamedTuple):
    """One operator or function.

    Attributes:
        arguments: Their names in the manual, such as "y, x".
        apply: Takes NumPy or `jax.numpy`, the operands and any `sizes` of its rule, and gives the result. A constant
            operand has one row, which must broadcast over the lanes.
        meaning: What the manual says of a function.
        is_commutative: Whether the order of its operands is mere spelling.
    """

    arguments: str
    apply: Callable[..., Array]
    meaning: str = ""
    widths: WidthRule = ByElement()
    is_commutative: bool = False


class Shorthand(NamedTuple):
    """A function that the parser replaces by an expression over its arguments."""

    arguments: str
    expression: str
    meaning: str


def _library(name: str) -> Callable[..., Array]:
    return lambda xp, *operands: getattr(xp, name)(*operands)


def _laid_out(xp: Namespace, values: Array, order: Literal["C", "F"]) -> Array:
    """Put NumPy's values into memory by rows ("C") or by columns ("F"), which it reduces many times as fast."""
    if xp.__name__ != "numpy" or len(values) == 1:
        return values
    return cast("np.ndarray", values).astype(values.dtype, order=order, copy=False)


def _extreme(name: str) -> Callable[..., Array]:
    return lambda xp, values: getattr(_laid_out(xp, values, "F"), name)(axis=1, keepdims=True)


def _sum(xp: Namespace, values: Array) -> Array:
    """NumPy adds a long row in pairs, and columns in turn. A single lane is a row, and must get the bits of many."""
    return _laid_out(xp, values, "C" if values.shape[1] >= _LONG_ROW else "F").sum(axis=1, keepdims=True)


def _mean(xp: Namespace, values: Array) -> Array:
    return _sum(xp, values) / values.shape[1]


def _infix(function: Callable[[Array, Array], Array], is_commutative: bool = False) -> Operator:
    return Operator("a, b", lambda xp, first, second: function(first, second), is_commutative=is_commutative)


def _comparison(function: Callable[[Array, Array], Array], is_commutative: bool = False) -> Operator:
    def compare(xp: Namespace, first: Array, second: Array) -> Array:
        return xp.where(xp.isnan(first) | xp.isnan(second), math.nan, function(first, second))

    return Operator("a, b", compare, is_commutative=is_commutative)


def _and(xp: Namespace, first: Array, second: Array) -> Array:
    """One false side decides, so that `x > 0 and sqrt(x) > 1` guards its root."""
    otherwise = xp.where(xp.isnan(first) | xp.isnan(second), math.nan, 1)
    return xp.where((first == 0) | (second == 0), 0, otherwise)


def _or(xp: Namespace, first: Array, second: Array) -> Array:
    otherwise = xp.where(xp.isnan(first) | xp.isnan(second), math.nan, 0)
    return xp.where((xp.abs(first) > 0) | (xp.abs(second) > 0), 1, otherwise)


def _not(xp: Namespace, values: Array) -> Array:
    return xp.where(xp.isnan(values), math.nan, values == 0)


def _all(xp: Namespace, values: Array) -> Array:
    values = _laid_out(xp, values, "F")
    otherwise = xp.where(xp.isnan(values).any(axis=1, keepdims=True), math.nan, 1)
    return xp.where((values == 0).any(axis=1, keepdims=True), 0, otherwise)


def _any(xp: Namespace, values: Array) -> Array:
    values = _laid_out(xp, values, "F")
    otherwise = xp.where(xp.isnan(values).any(axis=1, keepdims=True), math.nan, 0)
    return xp.where((xp.abs(values) > 0).any(axis=1, keepdims=True), 1, otherwise)


def _where(xp: Namespace, condition: Array, chosen: Array, other: Array) -> Array:
    return xp.where(xp.isnan(condition), math.nan, xp.where(condition != 0, chosen, other))


def _clip(xp: Namespace, values: Array, low: Array, high: Array) -> Array:
    return xp.minimum(xp.maximum(values, low), high)


def _dot(xp: Namespace, first: Array, second: Array) -> Array:
    return _sum(xp, first * second)


def _norm(xp: Namespace, values: Array) -> Array:
    return xp.sqrt(_dot(xp, values, values))


def _norms(xp: Namespace, values: Array, size: int) -> Array:
    return _norm(xp, values.reshape(-1, size)).reshape(len(values), -1)


def _atan2(xp: Namespace, y: Array, x: Array) -> Array:
    """The libraries' own tells -0 from 0, so the angle would jump by pi with how a zero has come about."""
    return xp.atan2(xp.where(y == 0, 0, y), xp.where(x == 0, 0, x))


FUNCTIONS: dict[str, Operator | Shorthand] = {
    "abs": Operator("x", _library("abs"), "the absolute value"),
    "sign": Operator("x", _library("sign"), "-1, 0 or 1"),
    "floor": Operator("x", _library("floor"), "`x` rounded down"),
    "square": Operator("x", _library("square"), "`x * x`"),
    "sqrt": Operator("x", _library("sqrt"), "the square root"),
    "exp": Operator("x", _library("exp"), "e to the power of `x`"),
    "log": Operator("x", _library("log"), "the natural logarithm"),
    "asin": Operator("x", _library("asin"), "the arc sine, in radians"),
    "acos": Operator("x", _library("acos"), "the arc cosine, in radians"),
    "tanh": Operator("x", _library("tanh"), "the hyperbolic tangent"),
    "sin": Operator("x", _library("sin"), "the sine of an angle in radians"),
    "cos": Operator("x", _library("cos"), "the cosine of an angle in radians"),
    "atan2": Operator("y, x", _atan2, "the angle of the point (x, y), from -pi to pi. A negative zero counts as zero"),
    "minimum": Operator("a, b", _library("minimum"), "the smaller of the two", is_commutative=True),
    "maximum": Operator("a, b", _library("maximum"), "the larger of the two", is_commutative=True),
    "clip": Operator("x, low, high", _clip, "`x`, kept between the two"),
    "where": Operator("condition, a, b", _where, "`a` where the condition is true, and else `b`"),
    "sum": Operator("x", _sum, "the sum", ToOneNumber()),
    "mean": Operator("x", _mean, "the mean", ToOneNumber()),
    "min": Operator("x", _extreme("min"), "the smallest value", ToOneNumber()),
    "max": Operator("x", _extreme("max"), "the largest value", ToOneNumber()),
    "any": Operator("x", _any, "whether some value is true", ToOneNumber()),
    "all": Operator("x", _all, "whether every value is true", ToOneNumber()),
    "norm": Operator("x", _norm, "the Euclidean length", ToOneNumber()),
    "norm/2": Operator("x, n", _norms, "the length of each `n` values in turn", InGroups()),
    "dot": Operator("a, b", _dot, "the dot product", ToOneNumber(), is_commutative=True),
    "cross": Operator("a, b", _library("cross"), "the cross product", Fixed(3, 3, gives=3)),
    "quat_mul": Operator("a, b", rotations.multiply, "the rotation `b` within the frame `a`", Fixed(4, 4, gives=4)),
    "quat_inv": Operator("q", rotations.conjugate, "the opposite rotation", Fixed(4, gives=4)),
    "quat_rotate": Operator("q, v", rotations.rotate, "the vector `v`, turned by `q`", Fixed(4, 3, gives=3)),
    "quat_angle": Operator("a, b", rotations.angle_between, "the angle between them, up to pi", Fixed(4, 4, gives=1)),
    "quat_matrix": Operator("q", rotations.matrix, "the rotation's matrix, by rows", Fixed(4, gives=9)),
    "previous/2": Shorthand(
        "x, first", "where(previous(1), previous(x), first)", "`previous(x)`, but `first` at an episode's start"
    ),
}
"""What an expression can call, besides `previous(x)`. A second form of a name has the key "NAME/ARGUMENTS".

Layouts store the keys, and the fingerprint covers them, so a released one never changes.
"""

OPERATORS = {key: row for key, row in FUNCTIONS.items() if isinstance(row, Operator)} | {
    "+": _infix(operator.add, is_commutative=True),
    "-": _infix(operator.sub),
    "*": _infix(operator.mul, is_commutative=True),
    "/": _infix(operator.truediv),
    "**": _infix(operator.pow),
    "%": _infix(operator.mod),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    "==": _comparison(operator.eq, is_commutative=True),
    "!=": _comparison(operator.ne, is_commutative=True),
    "and": Operator("a, b", _and, is_commutative=True),
    "or": Operator("a, b", _or, is_commutative=True),
    "not": Operator("x", _not),
    "negative": Operator("x", _library("negative")),
}
"""All that is computed. `a > b` is stored as `b < a`."""

# The steps of a formula that are no operators.
INPUT = "input"
CONSTANT = "constant"
PREVIOUS = "previous"
INDEX = "index"
JOIN = "join"
MEASURED = "measured"  # only in a definition: formulas have an input in its place, or else its operand
