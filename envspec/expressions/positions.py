"""Refuses to go by position in a vector whose values a reader of the spec would expect in another order.

`spec.written_orders` finds such vectors. They may still be observed whole, read by name, and reduced to one number.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from envspec.expressions.formulas import Operation
from envspec.expressions.operators import CONSTANT, INDEX, JOIN
from envspec.expressions.orders import Order, joined_order, order_between, working_order
from envspec.spec.written_orders import Misordered


class Doubt(NamedTuple):
    """A vector that comes from a misordered mapping: for each position that a reader would expect, the real one."""

    order: Order
    cause: Misordered

    @classmethod
    def about(cls, mapping: Misordered, width: int) -> Self:
        """Describe a mapping's own vector, which has the axes once for each selected element."""
        order = order_between(mapping.written, mapping.real) or ()
        return cls(tuple(start + each for start in range(0, width, len(order)) for each in order), mapping)

    def require_unmoved(self, columns: Sequence[int]) -> None:
        """Refuse an index, unless it takes the same values in both orders."""
        if _moves(self.order, columns):
            raise self.cause.refusal("this index")

    def require_alike(self, numbers: np.ndarray, key: str) -> None:
        """Refuse a `scale` or an `offset` that goes by position, unless each value gets one number in both orders."""
        if not _is_alike(self.order, numbers.tolist()):
            raise self.cause.refusal(f"this {key}").at(key)


def joined_doubt(parts: Sequence[tuple[Doubt | None, int]]) -> Doubt | None:
    """Find the doubt about a group's frame, from the doubt and the width of each of its terms."""
    order = joined_order([(doubt.order if doubt else None, width) for doubt, width in parts])
    if order is None:
        return None
    return Doubt(order, next(doubt.cause for doubt, _ in parts if doubt))


def goes_by_position(position: int, steps: Sequence[Operation], orders: Sequence[Order | None]) -> bool:
    """Find out whether one step of an expression would take or pair other values in the order that a reader expects."""
    step = steps[position]
    operands = [operand for operand in step.operands if steps[operand].width > 1]
    if step.kind == JOIN or not any(orders[operand] for operand in operands):
        return False
    if step.kind == INDEX:
        return _moves(orders[operands[0]] or (), [int(column) for column in step.numbers])
    order = working_order(step, orders)
    if order is None:  # its rule is positional
        return True
    for operand in operands:
        is_neutral = steps[operand].kind == CONSTANT and _is_alike(order, steps[operand].numbers)
        if orders[operand] != order and not is_neutral:
            return True
    return False


def _moves(order: Order, columns: Sequence[int]) -> bool:
    return any(order[column] != column for column in columns)


def _is_alike(order: Order, numbers: Sequence[float]) -> bool:
    return all(numbers[real] == numbers[expected] for expected, real in enumerate(order))
