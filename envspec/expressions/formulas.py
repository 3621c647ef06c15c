"""Expressions as the compiler leaves them: a list of steps, with every width known and nothing computed twice.

This is plain data, which a stored layout holds for the signals that a policy observes. `evaluation.py` computes it.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from envspec.expressions.operators import CONSTANT, INDEX, INPUT, JOIN, OPERATORS, PREVIOUS
from envspec.expressions.orders import Order, command_order, orders_of, with_sorted_names, working_order


@dataclass(frozen=True)
class Operation:
    """One value that is computed for each lane.

    Attributes:
        kind: A key of `OPERATORS`; or "input", "constant", "index", "join" or "previous".
        operands: The positions of the steps that it works on. They come before it, unless it is a "previous".
        numbers: A constant's numbers, the columns that an index takes, or an operator's sizes.
        name: For an input, what a runtime's caller calls it: "signal.NAME", "command.NAME", "action" or "time".
        source: For an input, where its raw values come from, in full.
        measures: For a measurement of a computed signal, its `from`. Its `source` is then only a hash.
    """

    kind: str
    width: int
    operands: tuple[int, ...] = ()
    numbers: tuple[float, ...] = ()
    name: str = ""
    source: str = ""
    measures: str = ""

    @property
    def origin(self) -> str:
        """What a robot must give for an input, in words for messages."""
        return f"{self.measures}, as measured" if self.measures else self.source


@dataclass(frozen=True)
class Formulas:
    """Expressions that are computed together: the steps in order, and each result's name with its step's position."""

    steps: tuple[Operation, ...]
    outputs: tuple[tuple[str, int], ...]

    @cached_property
    def inputs(self) -> dict[str, Operation]:
        """The steps that are inputs, by their names."""
        return {step.name: step for step in self.steps if step.kind == INPUT}

    @cached_property
    def remembered(self) -> tuple[int, ...]:
        """The positions of the values that are kept for the next policy step, in the order of the memory."""
        return tuple(step.operands[0] for step in self.steps if step.kind == PREVIOUS)

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return dict(self.outputs)

    def only(self, names: Iterable[str]) -> "Formulas":
        """Keep these results, and only the steps that they need."""
        outputs = {name: self._position_of[name] for name in sorted(names)}
        pending = list(outputs.values())
        needed = set[int]()
        while pending:
            position = pending.pop()
            if position not in needed:
                needed.add(position)
                pending += self.steps[position].operands

        moved = {old: new for new, old in enumerate(sorted(needed))}
        steps = []
        for old in moved:
            operands = tuple(moved[operand] for operand in self.steps[old].operands)
            steps.append(replace(self.steps[old], operands=operands))
        return Formulas(tuple(steps), tuple((name, moved[position]) for name, position in outputs.items()))

    def columns_read(self, name: str) -> set[int]:
        """Find the values of an input that some step or result may depend on."""
        columns = set[int]()
        for position, own in enumerate(self.steps):
            if own.name != name:
                continue
            readers = [step for step in self.steps if position in step.operands]
            if position in dict(self.outputs).values() or any(step.kind != INDEX for step in readers):
                return set(range(own.width))
            columns.update(int(column) for step in readers for column in step.numbers)
        return columns

    def meaning(self, name: str) -> str:
        """Hash what one result computes, and from which sources. The fingerprint covers this, so it must never change.

        It does not depend on the signals' names, on how the expression is split into signals, or on a command's `order`
        where the result does not.
        """
        own = _on_sorted_commands(self.only([name]))
        earlier = [""] * len(own.steps)
        count = 0
        # A `previous` may lead back to itself. So each round looks one step further into the past, until that tells no
        # more steps apart. The set of hashes then describes them all.
        while True:
            hashes: list[str] = []
            for step in own.steps:
                known = earlier if step.kind == PREVIOUS else hashes
                hashes.append(_hash_of(step, [known[operand] for operand in step.operands]))
            if len(set(hashes)) == count:
                return _digest([hashes[own.outputs[0][1]], sorted(set(hashes))])
            earlier = hashes
            count = len(set(hashes))


def _on_sorted_commands(formulas: Formulas) -> Formulas:
    """Compute the same results from commands that are sorted by name, and rearrange values as late as possible."""
    of_inputs = {position: command_order(step.source) for position, step in enumerate(formulas.steps)}
    if not any(of_inputs.values()):
        return formulas
    orders = orders_of(formulas.steps, of_inputs)
    steps: list[Operation] = []
    moved: dict[int, int] = {}  # each old step's values are its new step's, taken in its order

    def add(step: Operation) -> int:
        steps.append(step)
        return len(steps) - 1

    def taken(old: int, columns: Iterable[float]) -> int:
        """Add a step that has some columns of an old one."""
        step = steps[moved[old]]
        order = orders[old] or range(step.width)
        own = tuple(order[int(column)] for column in columns)
        if own == tuple(range(step.width)):
            return moved[old]
        if step.kind == CONSTANT:
            return add(replace(step, numbers=tuple(step.numbers[column] for column in own)))
        return add(Operation(INDEX, len(own), (moved[old],), own))

    def arranged(old: int, order: Order | None) -> int:
        """Add a step that gives an old one's values when it is taken in some order."""
        width = formulas.steps[old].width
        return taken(old, np.argsort(order).tolist() if order and width > 1 else range(width))

    for position, step in enumerate(formulas.steps):
        if step.kind == INDEX:
            moved[position] = taken(step.operands[0], step.numbers)
        elif step.kind == JOIN:
            moved[position] = add(replace(step, operands=tuple(moved[operand] for operand in step.operands)))
        elif step.kind in OPERATORS:
            order = working_order(step, orders)
            moved[position] = add(replace(step, operands=tuple(arranged(operand, order) for operand in step.operands)))
        else:
            moved[position] = add(replace(step, source=with_sorted_names(step.source)))

    # The operand of a `previous` may come after it.
    for position, step in enumerate(formulas.steps):
        if step.kind == PREVIOUS:
            steps[moved[position]] = replace(step, operands=(arranged(step.operands[0], orders[position]),))
    outputs = {name: arranged(position, None) for name, position in formulas.outputs}
    return Formulas(tuple(steps), tuple(outputs.items())).only(outputs)


def _hash_of(step: Operation, operands: list[str]) -> str:
    if step.kind in OPERATORS and OPERATORS[step.kind].is_commutative:
        operands = sorted(operands)
    numbers = list(step.numbers)
    if step.kind == CONSTANT:
        numbers = (np.array(numbers, np.float32) + 0).tolist()  # adding 0 makes 0 of -0
    return _digest([step.kind, step.width, operands, numbers, step.source])


def _digest(data: list[object]) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]
