"""Finds the width of every part of a spec's expressions, and turns them into the formulas that the stages compute.

Every name is a definition, which is a list of parts: the parsed text of an expression, or a few parts that the compiler
has written for a source or a built-in value. What is constant is worked out here, once.
"""

import graphlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from envspec.limits import MAX_EXPRESSION_WIDTH
from envspec.plan.formulas import Formulas, Step
from envspec.sections.signals.operators import CONSTANT, INDEX, INPUT, JOIN, OPERATORS, PREVIOUS
from envspec.sections.signals.syntax import NAME, Part
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import KeyPath
from envspec.stages.channels import apply_step

_Key = tuple[str, int]
"""A part, by the name of its definition and its position there."""
_LARGEST = float(np.finfo(np.float32).max)


class Definition(NamedTuple):
    """What one name stands for.

    Attributes:
        parts: The parts, of which the last is the whole.
        origin: Where the spec gives it.
    """

    parts: tuple[Part, ...]
    origin: KeyPath = ()


class Definitions:
    """The names that expressions can use.

    Attributes:
        inputs: The values that come from outside, by name. Add one before a definition uses it.
    """

    def __init__(self) -> None:
        """Start without any."""
        self.inputs: dict[str, Step] = {}
        self._definitions: dict[str, Definition] = {}
        self._steps: dict[_Key, Step] = {}  # of the parts without a mistake, in order, and without their operands

    def define(self, new: Mapping[str, Definition], findings: Findings) -> None:
        """Add some names, which may use each other and the earlier ones.

        Args:
            new: The definitions. They form no cycle but through `previous`.
            findings: Collects the mistakes. A name that uses a faulty or a missing one is left out without another.
        """
        self._definitions |= new
        keys = [(name, position) for name, definition in new.items() for position in range(len(definition.parts))]
        needs_now = {key: [] if self._part(key).kind == PREVIOUS else self._operands(key) for key in keys}
        order = [key for key in graphlib.TopologicalSorter(needs_now).static_order() if key in needs_now]
        widths = self._widths_of_memory(order)
        for key in order:
            with findings.at(*new[key[0]].origin):
                if self._part(key).kind == PREVIOUS:
                    self._steps[key] = Step(PREVIOUS, widths[key])
                elif all(operand in self._steps for operand in self._operands(key)):
                    self._steps[key] = _step_of(self._part(key), self._known_operands(key), self.inputs)
        for key, width in widths.items():
            if any(step.width != width for step in self._known_operands(key)):
                message, hint = "this would be wider at every step", "take a fixed part of it, as in previous(x)[:3]"
                findings.add(Mistake(Code.WRONG_SHAPE, message, hint, span=self._part(key).span), new[key[0]].origin)

    def width(self, name: str) -> int | None:
        """Find how many numbers a name stands for.

        Args:
            name: The name.

        Returns:
            The width, or None if the name has a mistake.
        """
        step = self._steps.get(self._whole(name))
        return step.width if step else None

    def formulas(self, outputs: Mapping[str, str]) -> Formulas | None:
        """Make the formulas that compute some of the names.

        Args:
            outputs: The names of the definitions, by what their results are to be called.

        Returns:
            The formulas, or None if they need a name that has a mistake.
        """
        needed = self._needed_for(map(self._whole, outputs.values()))
        if not needed <= self._steps.keys():
            return None
        positions: dict[_Key, int] = {}
        distinct: dict[object, int] = {}
        steps: list[Step] = []
        keys = [key for key in self._steps if key in needed]
        for key in keys:
            step = self._steps[key]
            operands = (
                () if step.kind in (CONSTANT, PREVIOUS) else tuple(map(positions.__getitem__, self._operands(key)))
            )
            if step.kind == NAME:
                positions[key] = operands[0]
                continue
            step = replace(step, operands=operands[:1] if step.kind == "square" else operands)
            positions[key] = distinct.setdefault(key if step.kind == PREVIOUS else step, len(steps))
            if positions[key] == len(steps):
                steps.append(step)
        for key in keys:
            if self._steps[key].kind == PREVIOUS:
                steps[positions[key]] = replace(self._steps[key], operands=(positions[self._operands(key)[0]],))
        results = tuple((output, positions[self._whole(name)]) for output, name in outputs.items())
        return Formulas(tuple(steps), results).only(outputs)

    def _part(self, key: _Key) -> Part:
        return self._definitions[key[0]].parts[key[1]]

    def _whole(self, name: str) -> _Key:
        return name, len(self._definitions[name].parts) - 1 if name in self._definitions else 0

    def _operands(self, key: _Key) -> list[_Key]:
        part = self._part(key)
        return [self._whole(part.name)] if part.kind == NAME else [(key[0], operand) for operand in part.operands]

    def _known_operands(self, key: _Key) -> list[Step]:
        return [self._steps[operand] for operand in self._operands(key) if operand in self._steps]

    def _needed_for(self, keys: Iterable[_Key]) -> set[_Key]:
        needed, pending = set[_Key](), list(keys)
        while pending:
            if (key := pending.pop()) not in needed:
                needed.add(key)
                pending += self._operands(key) if key in self._steps else []
        return needed

    def _widths_of_memory(self, order: list[_Key]) -> dict[_Key, int]:
        """A `previous` is as wide as its operand, which may depend on it. So each grows from 1 until it fits."""
        memory = {key: 1 for key in order if self._part(key).kind == PREVIOUS}
        widths = {key: step.width for key, step in self._steps.items()} if memory else {}
        for _ in range(2 * len(memory)):
            for key in order:
                operands = [widths.get(operand, 1) for operand in self._operands(key)]
                widths[key] = memory.get(key) or _likely_width(self._part(key), operands, self.inputs)
            grown = {key: max(width, widths.get(self._operands(key)[0], 1)) for key, width in memory.items()}
            if grown == memory:
                break
            memory = grown
        return memory


def _likely_width(part: Part, operands: list[int], inputs: Mapping[str, Step]) -> int:
    """The width that a part has if nothing is wrong with it, and its operands are at least as wide as it needs."""
    if part.kind in OPERATORS:
        return {"elementwise": max(operands), "reduce": 1, "spatial": 3}[OPERATORS[part.kind].shape]
    if part.kind == INDEX:
        if isinstance(part.picks, int):
            return 1
        enough = max(operands[0], *(abs(end or 0) for end in (part.picks.start, part.picks.stop)))
        return max(1, len(range(enough)[part.picks]))
    return inputs[part.name].width if part.kind == INPUT else len(part.numbers) or sum(operands)


def _step_of(part: Part, operands: list[Step], inputs: Mapping[str, Step]) -> Step:
    """Check a part's widths, and work it out if it is constant."""
    if part.kind == INPUT:
        return inputs[part.name]
    widths = [operand.width for operand in operands]
    _check_widths(part, widths)
    step = Step(part.kind, _likely_width(part, widths, inputs), numbers=part.numbers)
    if part.kind == INDEX:
        columns = range(widths[0])[part.picks]
        step = replace(step, numbers=(columns,) if isinstance(columns, int) else tuple(columns))
        step = Step(NAME, step.width) if step.numbers == tuple(range(widths[0])) else step
    if not operands or any(operand.kind != CONSTANT for operand in operands):
        is_square = part.kind == "**" and operands[1] == Step(CONSTANT, 1, numbers=(2.0,))
        return replace(step, kind="square") if is_square else step
    if step.kind == NAME:
        return operands[0]
    with np.errstate(all="ignore"):
        values = apply_step(np, step, [np.array([operand.numbers]) for operand in operands])[0]
    if not (abs(values) <= _LARGEST).all():
        hint = "look for a division by zero, a root or a logarithm of too small a number, or too large a power"
        raise Mistake(Code.BAD_VALUE, "this is not a finite number", hint, span=part.span)
    return Step(CONSTANT, step.width, numbers=tuple(values.tolist()))


def _check_widths(part: Part, widths: list[int]) -> None:
    def refuse(message: str, hint: str, code: Code = Code.WRONG_SHAPE) -> Mistake:
        return Mistake(code, message, hint, span=part.span)

    found = " and ".join(map(str, widths))
    if part.kind == JOIN and sum(widths) > MAX_EXPRESSION_WIDTH:
        raise refuse(f"this joins more than {MAX_EXPRESSION_WIDTH:,} numbers", "join fewer", Code.LIMIT)
    if part.kind == INDEX:
        (width,), index = widths, part.picks
        if isinstance(index, int):
            is_beyond = not -width <= index < width
        else:
            is_beyond = any(abs(end or 0) > width for end in (index.start, index.stop))
        if is_beyond or not np.size(range(width)[index]):
            problem = "beyond them" if is_beyond else "empty"
            raise refuse(f"there are {width} values here, and this index is {problem}", f"stay within [0:{width}]")
    if part.kind not in OPERATORS:
        return
    shape = OPERATORS[part.kind].shape
    if shape == "spatial" and set(widths) != {3}:
        raise refuse(f"{part.kind} takes vectors of 3, and these have {found} values", "index them, or join more")
    if len(set(widths) - ({1} if shape == "elementwise" else set())) > 1:
        hint = "index the wider one" + (", or make one of them a single number" if shape == "elementwise" else "")
        raise refuse(f"these have {found} values, which do not fit together", hint)
