"""The operators and functions of expressions: how many operands each takes, how wide its result is, and what it does.

Every value is an array of floats with a row for each lane. A single number has one column, and broadcasts against a
vector. A truth value is 1 or 0, or NaN if it depends on a NaN, which must not vanish on its way to the stage that
counts it. This module imports no array library, so that `validate` can read it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from envspec.types import Array, Namespace


class Operator(NamedTuple):
    """One operator or function.

    Attributes:
        arity: The number of its operands.
        apply: Takes the array library and the operands, and gives the result.
        shape: "elementwise" broadcasts the operands. "reduce" makes one number of operands that are equally wide.
            "spatial" takes and gives vectors of three.
        is_commutative: Whether the order of its operands is mere spelling.
    """

    arity: int
    apply: Callable[..., Array]
    shape: Literal["elementwise", "reduce", "spatial"] = "elementwise"
    is_commutative: bool = False


def _library(name: str, arity: int = 1, is_commutative: bool = False) -> Operator:
    return Operator(arity, lambda xp, *operands: getattr(xp, name)(*operands), is_commutative=is_commutative)


def _infix(function: Callable[[Array, Array], Array], is_commutative: bool = False) -> Operator:
    return Operator(2, lambda xp, first, second: function(first, second), is_commutative=is_commutative)


def _comparison(function: Callable[[Array, Array], Array], is_commutative: bool = False) -> Operator:
    def compare(xp: Namespace, first: Array, second: Array) -> Array:
        return xp.where(xp.isnan(first) | xp.isnan(second), math.nan, function(first, second))

    return Operator(2, compare, is_commutative=is_commutative)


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
    otherwise = xp.where(xp.isnan(values).any(axis=1, keepdims=True), math.nan, 1)
    return xp.where((values == 0).any(axis=1, keepdims=True), 0, otherwise)


def _any(xp: Namespace, values: Array) -> Array:
    otherwise = xp.where(xp.isnan(values).any(axis=1, keepdims=True), math.nan, 0)
    return xp.where((xp.abs(values) > 0).any(axis=1, keepdims=True), 1, otherwise)


def _where(xp: Namespace, condition: Array, chosen: Array, other: Array) -> Array:
    return xp.where(xp.isnan(condition), math.nan, xp.where(condition != 0, chosen, other))


def _reduction(name: str) -> Operator:
    return Operator(1, lambda xp, values: getattr(values, name)(axis=1, keepdims=True), "reduce")


def _dot(xp: Namespace, first: Array, second: Array) -> Array:
    return (first * second).sum(axis=1, keepdims=True)


def _atan2(xp: Namespace, y: Array, x: Array) -> Array:
    """The libraries' own tells -0 from 0, so the angle would jump by pi with how a zero has come about."""
    return xp.atan2(xp.where(y == 0, 0, y), xp.where(x == 0, 0, x))


FUNCTIONS = {
    **{name: _library(name) for name in ("abs", "exp", "log", "sqrt", "square", "sin", "cos", "tanh", "sign", "floor")},
    "atan2": Operator(2, _atan2),
    "minimum": _library("minimum", 2, is_commutative=True),
    "maximum": _library("maximum", 2, is_commutative=True),
    "clip": Operator(3, lambda xp, values, low, high: xp.minimum(xp.maximum(values, low), high)),
    "where": Operator(3, _where),
    **{name: _reduction(name) for name in ("sum", "mean", "min", "max")},
    "any": Operator(1, _any, "reduce"),
    "all": Operator(1, _all, "reduce"),
    "norm": Operator(1, lambda xp, values: xp.sqrt(_dot(xp, values, values)), "reduce"),
    "dot": Operator(2, _dot, "reduce", is_commutative=True),
    "cross": Operator(2, lambda xp, first, second: xp.cross(first, second), "spatial"),
}
"""What an expression can call, besides `previous`."""

OPERATORS = FUNCTIONS | {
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
    "and": Operator(2, _and, is_commutative=True),
    "or": Operator(2, _or, is_commutative=True),
    "not": Operator(1, _not),
    "negative": _library("negative"),
}
"""All of them. `a > b` is stored as `b < a`."""

INPUT, CONSTANT, PREVIOUS, INDEX, JOIN = "input", "constant", "previous", "index", "join"
"""The steps of a formula that are no operators."""
