"""Checks the width of each part of an expression, and makes a step of it. What is constant is worked out here, once."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from envspec.expressions.evaluation import apply_step
from envspec.expressions.formulas import Operation
from envspec.expressions.operators import CONSTANT, INDEX, INPUT, JOIN, MEASURED, OPERATORS, PREVIOUS
from envspec.expressions.syntax import NAME, Part
from envspec.limits import MAX_EXPRESSION_WIDTH
from envspec.spec.diagnostics import Code, Mistake

_LARGEST = float(np.finfo(np.float32).max)
_TAKE_A_PART = "take a small, fixed part of it, as in previous(x)[:3]"


def previous_step(part: Part, width: int, widest: int) -> Operation:
    """Make the step of a `previous`, unless it would fill the memory."""
    if width > widest:
        message = f"this would be wider at every step, or keep more than {MAX_EXPRESSION_WIDTH:,} numbers"
        raise Mistake(Code.LIMIT, message, _TAKE_A_PART, span=part.span)
    return Operation(PREVIOUS, width)


def ever_wider(part: Part) -> Mistake:
    """Refuse a `previous` that is narrower than its operand, however wide it is made."""
    return Mistake(Code.WRONG_SHAPE, "this would be wider at every step", _TAKE_A_PART, span=part.span)


def likely_width(part: Part, operands: list[int], inputs: Mapping[str, Operation]) -> int:
    """The width that a part has if nothing is wrong with it, and its operands are at least as wide as it needs."""
    if part.kind in OPERATORS:
        return OPERATORS[part.kind].widths.width(operands, *map(int, part.numbers))
    if part.kind == INDEX:
        if isinstance(part.picks, int):
            return 1
        enough = max(operands[0], *(abs(end or 0) for end in (part.picks.start, part.picks.stop)))
        return max(1, len(range(enough)[part.picks]))
    if part.kind == INPUT:
        return inputs[part.name].width
    return len(part.numbers) if part.kind == CONSTANT else sum(operands)


def step_of(part: Part, operands: list[Operation], inputs: Mapping[str, Operation]) -> Operation:
    """Check a part's widths, and work it out if it is constant."""
    if part.kind == INPUT:
        return inputs[part.name]
    if part.kind == MEASURED:  # which is never constant, as it may get noise
        return Operation(NAME, operands[0].width)
    widths = [operand.width for operand in operands]
    try:
        _check_widths(part, widths)
    except Mistake as mistake:
        raise Mistake(mistake.code, mistake.message, mistake.hint, span=part.span) from None

    step = Operation(part.kind, likely_width(part, widths, inputs), numbers=part.numbers)
    if part.kind == INDEX:
        picked = range(widths[0])[part.picks]
        columns = (picked,) if isinstance(picked, int) else tuple(picked)
        takes_all = columns == tuple(range(widths[0]))
        step = Operation(NAME, step.width) if takes_all else replace(step, numbers=columns)

    if operands and all(operand.kind == CONSTANT for operand in operands):
        return _worked_out(part, step, operands)
    if part.kind == "**" and operands[1] == Operation(CONSTANT, 1, numbers=(2.0,)):
        return replace(step, kind="square")
    return step


def _worked_out(part: Part, step: Operation, operands: list[Operation]) -> Operation:
    if step.kind == NAME:
        return operands[0]
    with np.errstate(all="ignore"):
        values = apply_step(np, step, [np.array([operand.numbers]) for operand in operands])[0]
    if not (abs(values) <= _LARGEST).all():
        hint = "look for a division by zero, a root or a logarithm of too small a number, or too large a power"
        raise Mistake(Code.BAD_VALUE, "this is not a finite number", hint, span=part.span)
    return Operation(CONSTANT, step.width, numbers=tuple(values.tolist()))


def _check_widths(part: Part, widths: list[int]) -> None:
    if part.kind in OPERATORS:
        name = part.kind.partition("/")[0]
        OPERATORS[part.kind].widths.check(name, widths, *map(int, part.numbers))
    elif part.kind == INDEX:
        _check_index(part.picks, widths[0])
    elif part.kind == JOIN and sum(widths) > MAX_EXPRESSION_WIDTH:
        raise Mistake(Code.LIMIT, f"this joins more than {MAX_EXPRESSION_WIDTH:,} numbers", "join fewer")


def _check_index(index: int | slice, width: int) -> None:
    if isinstance(index, int):
        is_beyond = not -width <= index < width
    else:
        is_beyond = any(abs(end or 0) > width for end in (index.start, index.stop))
    if is_beyond or not np.size(range(width)[index]):
        message = f"there are {width} values here, and this index is {'beyond them' if is_beyond else 'empty'}"
        raise Mistake(Code.WRONG_SHAPE, message, f"stay within [0:{width}]")
