"""Finds the width of every part of a spec's expressions, and turns them into the formulas that the stages compute.

Every name is a definition, which is a list of parts: the parsed text of an expression, or a few parts that the compiler
has written for a source or a built-in value.
"""

import graphlib
import heapq
from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from envspec.expressions.formulas import Formulas, Operation
from envspec.expressions.operators import CONSTANT, INPUT, MEASURED, PREVIOUS
from envspec.expressions.orders import Order, orders_of
from envspec.expressions.positions import Doubt, goes_by_position
from envspec.expressions.syntax import NAME, Part
from envspec.expressions.widths import ever_wider, likely_width, previous_step, step_of
from envspec.limits import MAX_EXPRESSION_WIDTH
from envspec.spec.diagnostics import Findings
from envspec.spec.nodes import KeyPath
from envspec.spec.written_orders import Misordered

MEMORY_PREFIX = "previous "
"""Begins the name of the channel that holds what one `previous` gives."""
_Key = tuple[str, int]
"""A part, by the name of its definition and its position there."""


class Definition(NamedTuple):
    """What one name stands for: parts, of which the last is the whole, and where the spec gives them."""

    parts: tuple[Part, ...]
    origin: KeyPath = ()


class Definitions:
    """The names that expressions can use. Add a value from outside to `inputs` before a definition uses it.

    `doubts` has the inputs whose values a reader of the spec would expect in another order.
    """

    def __init__(self) -> None:
        self.inputs: dict[str, Operation] = {}
        self.doubts: dict[str, Doubt] = {}
        self._orders: dict[_Key, Order | None] = {}  # what each part has of those doubts
        self._definitions: dict[str, Definition] = {}
        self._steps: dict[_Key, Operation] = {}  # of the parts without a mistake, in order, and without their operands
        self._ranks: dict[_Key, int] = {}  # each step's place in that order
        self._measured: list[_Key] = []  # the parts that are measurements

    def define(self, new: Mapping[str, Definition], findings: Findings) -> None:
        """Add some names, which may use the earlier ones, and each other in no cycle but through `previous`.

        A name that uses a faulty or a missing one is left out, without another mistake.
        """
        self._definitions |= new
        keys = [(name, position) for name, definition in new.items() for position in range(len(definition.parts))]
        needs_now = {key: [] if self._part(key).kind == PREVIOUS else self._operands(key) for key in keys}
        order = [key for key in graphlib.TopologicalSorter(needs_now).static_order() if key in needs_now]
        widths = self._widths_of_memory(order)

        for key in order:
            with findings.at(*new[key[0]].origin):
                if self._part(key).kind == PREVIOUS:
                    self._steps[key] = previous_step(self._part(key), widths[key], self._widest_memory())
                elif all(operand in self._steps for operand in self._operands(key)):
                    self._steps[key] = step_of(self._part(key), self._known_operands(key), self.inputs)
        self._ranks = {key: rank for rank, key in enumerate(self._steps)}
        self._measured = [key for key in self._steps if self._part(key).kind == MEASURED]

        for key, width in widths.items():
            if key in self._steps and any(step.width != width for step in self._known_operands(key)):
                findings.add(ever_wider(self._part(key)), new[key[0]].origin)
        if self.doubts:
            self._check_positions(new, findings)

    def clear(self) -> None:
        """Forget all the definitions, and keep the inputs."""
        self._definitions = {}
        self._steps = {}
        self._measured = []

    def doubt(self, name: str) -> Doubt | None:
        """Say so if a reader of the spec would expect the values of a name in another order."""
        order = self._orders.get(self._whole(name))
        return Doubt(order, self._cause_of_doubt(self._whole(name))) if order else None

    def width(self, name: str) -> int | None:
        """Find how many numbers a name stands for. None if it has a mistake."""
        step = self._steps.get(self._whole(name))
        return step.width if step else None

    def formulas(self, outputs: Mapping[str, str], through_measurements: bool = False) -> Formulas | None:
        """Make the formulas for some names, given by what their results are to be called. None if one has a mistake.

        A measurement is an input of them. `through_measurements` computes it from its true value instead.
        """
        results = {output: self._whole(name) for output, name in outputs.items()}
        if not self._needed_for(results.values()) <= self._steps.keys():
            return None
        return self._lowered(results, self._steps if through_measurements else self._up_to_measurements())

    def formulas_on_memory(self, outputs: Mapping[str, str], remembering: Iterable[str] = ()) -> Formulas:
        """Do as `formulas` does, for names without a mistake, but make each `previous` an input.

        For each `previous` in the names of `remembering`, what it is to give next is a result too, named as its input.
        """
        steps = dict(self._up_to_measurements())
        results = {output: self._whole(name) for output, name in outputs.items()}
        kept = self._needed_for(map(self._whole, remembering))
        for key, step in self._steps.items():
            if step.kind == PREVIOUS:
                channel = _memory_channel(key)
                steps[key] = Operation(INPUT, step.width, name=channel)
                if key in kept:
                    (results[channel],) = self._operands(key)
        return self._lowered(results, steps)

    def memory_channels(self, names: Iterable[str]) -> list[str]:
        """List the channels of each `previous` that some names need, in the order of their steps."""
        needed = self._needed_for(map(self._whole, names))
        return [_memory_channel(key) for key, step in self._steps.items() if step.kind == PREVIOUS and key in needed]

    def uses(self, name: str, other: str) -> bool:
        """Find out whether one name needs another, however indirectly."""
        return self._whole(other) in self._needed_for([self._whole(name)])

    def _up_to_measurements(self) -> Mapping[_Key, Operation]:
        """The steps, with an input in the place of each measurement."""
        return ChainMap({key: self.inputs[self._part(key).name] for key in self._measured}, self._steps)

    def _lowered(self, results: Mapping[str, _Key], parts: Mapping[_Key, Operation]) -> Formulas:
        """Put the steps of the parts that some results need into one list, without names and without repeats."""
        needed = self._needed_for(results.values())
        positions: dict[_Key, int] = {}
        distinct: dict[object, int] = {}
        steps: list[Operation] = []
        keys = sorted(needed, key=self._ranks.__getitem__)
        for key in keys:
            step = parts[key]
            operands: tuple[int, ...] = ()
            if step.kind not in (INPUT, CONSTANT, PREVIOUS):
                operands = tuple(positions[operand] for operand in self._operands(key))
            if step.kind == NAME:
                positions[key] = operands[0]
                continue
            if step.kind == "square":
                operands = operands[:1]  # it may have been written as x ** 2
            step = replace(step, operands=operands)
            identity = key if step.kind == PREVIOUS else step  # a `previous` has no operand yet to tell it by
            positions[key] = distinct.setdefault(identity, len(steps))
            if positions[key] == len(steps):
                steps.append(step)

        # The operand of a `previous` may come after it.
        for key in keys:
            if parts[key].kind == PREVIOUS:
                steps[positions[key]] = replace(parts[key], operands=(positions[self._operands(key)[0]],))
        outputs = tuple((name, positions[key]) for name, key in results.items())
        return Formulas(tuple(steps), outputs).only(results)

    def _check_positions(self, new: Mapping[str, Definition], findings: Findings) -> None:
        """Refuse each of the new parts that goes by position in a vector whose order is in doubt."""
        positions = {key: position for position, key in enumerate(self._steps)}
        steps = []
        for key, step in self._steps.items():
            operands = [] if step.kind == CONSTANT else self._operands(key)
            steps.append(replace(step, operands=tuple(positions[each] for each in operands if each in positions)))
        of_inputs = {at: self.doubts[step.name].order for at, step in enumerate(steps) if step.name in self.doubts}
        orders = orders_of(steps, of_inputs)
        self._orders = dict(zip(self._steps, orders, strict=True))

        for key, position in positions.items():
            span = self._part(key).span  # the compiler's own parts have none. They go by name, or have been checked
            if key[0] in new and span and goes_by_position(position, steps, orders):
                findings.add(self._cause_of_doubt(key).refusal("this", span), new[key[0]].origin)

    def _cause_of_doubt(self, key: _Key) -> Misordered:
        """Follow the operands that are in doubt back to an input."""
        reached = [key]
        for each in reached:
            if self._steps[each].name in self.doubts:
                break
            reached += [other for other in self._operands(each) if self._orders.get(other) and other not in reached]
        return self.doubts[self._steps[each].name].cause

    def _widest_memory(self) -> int:
        return max(MAX_EXPRESSION_WIDTH, *(step.width for step in self.inputs.values()))

    def _part(self, key: _Key) -> Part:
        return self._definitions[key[0]].parts[key[1]]

    def _whole(self, name: str) -> _Key:
        if name not in self._definitions:
            return name, 0
        return name, len(self._definitions[name].parts) - 1

    def _operands(self, key: _Key) -> list[_Key]:
        part = self._part(key)
        if part.kind == NAME:
            return [self._whole(part.name)]
        return [(key[0], operand) for operand in part.operands]

    def _known_operands(self, key: _Key) -> list[Operation]:
        return [self._steps[operand] for operand in self._operands(key) if operand in self._steps]

    def _needed_for(self, keys: Iterable[_Key]) -> set[_Key]:
        needed = set[_Key]()
        pending = list(keys)
        while pending:
            key = pending.pop()
            if key not in needed:
                needed.add(key)
                pending += self._operands(key) if key in self._steps else []
        return needed

    def _widths_of_memory(self, order: list[_Key]) -> dict[_Key, int]:
        """A `previous` is as wide as its operand, which may depend on it. So each grows from 1 until it fits."""
        memory = {key: 1 for key in order if self._part(key).kind == PREVIOUS}
        if not memory:
            return memory
        operands = {key: self._operands(key) for key in order}
        readers: dict[_Key, list[int]] = {}
        for position, key in enumerate(order):
            for operand in operands[key] if key not in memory else ():
                readers.setdefault(operand, []).append(position)

        widths = {key: step.width for key, step in self._steps.items()}
        remembering = [(position, key) for position, key in enumerate(order) if key in memory]
        too_wide = self._widest_memory() + 1
        stale = list(range(len(order)))  # a heap, so that each round visits only what has changed, in order
        for _ in range(2 * len(memory)):
            while stale:
                key = order[heapq.heappop(stale)]
                known = [widths.get(operand, 1) for operand in operands[key]]
                width = memory.get(key) or min(likely_width(self._part(key), known, self.inputs), too_wide)
                if width != widths.get(key):
                    widths[key] = width
                    for reader in readers.get(key, ()):
                        heapq.heappush(stale, reader)
            for position, key in remembering:
                if widths.get(operands[key][0], 1) > memory[key]:
                    memory[key] = widths[operands[key][0]]
                    stale.append(position)
            if not stale:
                break
        return memory


def _memory_channel(key: _Key) -> str:
    return f"{MEMORY_PREFIX}{key[0]}#{key[1]}"
