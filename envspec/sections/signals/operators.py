"""The operators and functions of expressions: how many operands each takes, how wide its result is, and what it does.

Every value is an array of floats with a row for each lane. A single number has one column, and broadcasts against a
vector. A truth value is 1 or 0. This module imports no array library, so that `validate` can read it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from envspec.types import Array, Namespace


class Operator(NamedTuple):
    """One operator or function.

    Attributes:
        arity: The number of its operands.
        apply: Takes the array library and the operands, and gives the result, which may be boolean.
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
    "where": Operator(3, lambda xp, condition, chosen, other: xp.where(condition != 0, chosen, other)),
    **{name: _reduction(name) for name in ("sum", "mean", "min", "max", "any", "all")},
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
    "<": _infix(operator.lt),
    "<=": _infix(operator.le),
    "==": _infix(operator.eq, is_commutative=True),
    "!=": _infix(operator.ne, is_commutative=True),
    "and": _library("logical_and", 2, is_commutative=True),
    "or": _library("logical_or", 2, is_commutative=True),
    "not": _library("logical_not"),
    "negative": _library("negative"),
}
"""All of them. `a > b` is stored as `b < a`."""

INPUT, CONSTANT, PREVIOUS, INDEX, JOIN = "input", "constant", "previous", "index", "join"
"""The steps of a formula that are no operators."""
