"""Follows the order of a vector's values through expressions.

A command's values can be listed in two ways: sorted by name, and as the spec gives them. `2 * twist` lists them as
`twist` does, and `norm(twist)` does not list them at all. The compiler uses that to find where a position would be
misread, and the fingerprint to tell whether a command's `order` changes what the policy sees.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from envspec.expressions.operators import INDEX, INPUT, JOIN, OPERATORS, PREVIOUS

if TYPE_CHECKING:
    from envspec.expressions.formulas import Operation

Order = tuple[int, ...]
"""For each position of a vector in one listing, its position in the other. None stands for one that moves nothing."""

_COMMAND = re.compile(r"(command\.[^(]+)\((.*)\)(?:\[(.*)\])?")


def order_between(names: Sequence[str], others: Sequence[str]) -> Order | None:
    """Find each of some names among the same names in another listing."""
    positions = {name: position for position, name in enumerate(others)}
    order = tuple(positions[name] for name in names)
    return None if order == tuple(range(len(order))) else order


def orders_of(steps: Sequence[Operation], of_inputs: Mapping[int, Order | None]) -> list[Order | None]:
    """Find the order that each step has from the inputs, whose own are given by their positions among the steps."""
    orders: list[Order | None] = [of_inputs.get(position) for position in range(len(steps))]
    # The operand of a `previous` may come after it, so each round looks one step further into the past.
    for _ in range(1 + sum(step.kind == PREVIOUS for step in steps)):
        before = list(orders)
        for position, step in enumerate(steps):
            if step.kind == JOIN:
                orders[position] = joined_order([(orders[each], steps[each].width) for each in step.operands])
            elif step.kind != INPUT and step.width > 1:
                orders[position] = working_order(step, orders)
        if orders == before:
            break
    return orders


def working_order(step: Operation, orders: Sequence[Order | None]) -> Order | None:
    """Choose the order in which a step pairs its operands' values. None if it needs them in place, as an index does."""
    if step.kind == INDEX or (step.kind in OPERATORS and OPERATORS[step.kind].widths.is_positional):
        return None
    return min(filter(None, (orders[operand] for operand in step.operands)), default=None)


def command_order(source: str) -> Order | None:
    """Find where each value of a source such as "command.twist(vx, vy, turn)" stands when they are sorted by name."""
    match = _COMMAND.fullmatch(source)
    if not match:
        return None
    names = match[2].split(", ")
    return order_between(names, sorted(names))


def with_sorted_names(source: str) -> str:
    """Spell a whole command with its values sorted by name. Any other source stays as it is."""
    match = _COMMAND.fullmatch(source)
    return f"{match[1]}({', '.join(sorted(match[2].split(', ')))})" if match else source


def in_sorted_order(source: str) -> str:
    """Spell a part of a command as it would be spelt without `order`, if that can give the same slots.

    So "command.twist(vx, vy, turn)[0:2]" becomes "command.twist(turn, vx, vy)[1:3]". Any other source stays as it is.
    """
    match = _COMMAND.fullmatch(source)
    if not match or not command_order(source):
        return source

    names = match[2].split(", ")
    taken = names[slice(*map(int, match[3].split(":")))] if match[3] else names
    names = sorted(names)
    start = names.index(taken[0])
    stop = start + len(taken)
    if names[start:stop] != taken:
        return source
    index = "" if taken == names else f"[{start}:{stop}]"
    return with_sorted_names(source) + index


def why_no_input(command: str, written: Sequence[str]) -> str:
    """Explain why a runtime or a graph cannot take a command that has no `order`, and is not written sorted."""
    return (
        f"the command {command} is written as {', '.join(written)}, but its vector is {', '.join(sorted(written))}, so "
        f"a robot would give its values in the wrong places; add `order: [{', '.join(sorted(written))}]` to "
        f"commands.{command}, which keeps a trained policy, or train with `order: [{', '.join(written)}]`"
    )


def joined_order(parts: Sequence[tuple[Order | None, int]]) -> Order | None:
    """Find the order of some vectors that lie end to end, from the order and the width of each."""
    if not any(order for order, _ in parts):
        return None
    joined: list[int] = []
    for order, width in parts:
        start = len(joined)
        joined += [start + position for position in order or range(width)]
    return tuple(joined)
