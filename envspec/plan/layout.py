"""What a policy sees and does: the contract between training, evaluation and deployment."""

from __future__ import annotations

import graphlib
import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from envspec.errors import EnvspecError, suggest

FINGERPRINT_VERSION = 1
ACTION_CONTRACT = ("kind", "slots", "levels", "masked", "offset", "scale", "clip")
TERM_CONTRACT = ("source", "width", "choices", "offset", "scale", "clip")
_LARGE_OFFSET = 8  # from here on, float32 numbers are a millionth apart

Levels = tuple[tuple[int, int], ...]
"""For each value, its first level and how many there are, if it is discrete; else (0, 0)."""


def as_float32(value: float) -> float:
    """The shortest decimal that rounds to the same float32, and 0.0 for -0.0."""
    return float(str(np.float32(value))) + 0.0


def encoded_width(count: int, levels: Levels | None) -> int:
    return sum(size or 1 for _, size in levels) if levels else count


@dataclass(frozen=True)
class TermLayout:
    name: str
    reads: str
    shape: tuple[int, ...]  # of the raw values
    index: tuple[int, int] | None = None
    labels: tuple[str, ...] | None = None
    levels: Levels | None = None
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    clip: tuple[float, float] | None = None
    choices: Levels | None = None  # the levels of discrete values that stay numbers

    @property
    def source(self) -> str:
        selection = f"({', '.join(self.labels)})" if self.labels else ""
        return self.reads + selection + ("[{}:{}]".format(*self.index) if self.index else "")

    @cached_property
    def width(self) -> int:
        return encoded_width(math.prod(self.shape), self.levels)

    @cached_property
    def has_large_offset(self) -> bool:
        """Whether rounding the raw values to float32 would show in what the offset leaves of them."""
        return bool(self.offset and np.abs(np.multiply(self.offset, self.scale or 1)).max() > _LARGE_OFFSET)

    @cached_property
    def frame_of(self) -> str | None:
        """The group whose frame this term repeats."""
        return self.reads.removeprefix("group.") if self.reads.startswith("group.") and ":" not in self.reads else None

    def slots(self) -> list[str]:
        labels = self.labels[slice(*self.index or (None,))] if self.labels else range(self.width)
        if self.levels:
            hot = enumerate(self.levels)
            return [
                f"{self.name}[{i}]" + f"={first + k}" * (size > 0) for i, (first, size) in hot for k in range(size or 1)
            ]
        return [f"{self.name}[{label}]" for label in labels]


@dataclass(frozen=True)
class GroupLayout:
    name: str
    terms: tuple[TermLayout, ...]
    dtype: str = "float32"
    flatten: bool = True
    history: int = 1
    order: Literal["frame", "term"] = "frame"
    axis: int | None = None
    normalize: tuple[float, float] | None = None  # clip, epsilon

    @cached_property
    def width(self) -> int:
        """Of one frame."""
        return sum(term.width for term in self.terms)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.flatten:
            return (self.history * self.width,)
        frame = self.terms[0].shape
        if self.axis is None:
            return frame if self.history == 1 else (self.history, *frame)
        return tuple(size * self.history if axis == self.axis else size for axis, size in enumerate(frame))

    @cached_property
    def positions(self) -> tuple[int, ...] | None:
        """For each output column, its place among the frames laid end to end. None if that is the order."""
        if self.history == 1 or (self.order == "frame" and not self.axis):
            return None
        runs = [term.width for term in self.terms]
        if self.axis:
            run = math.prod(self.terms[0].shape[self.axis :])
            runs = [run] * (self.width // run)
        start, positions = 0, []
        for run in runs:
            positions += [frame * self.width + start + i for frame in range(self.history) for i in range(run)]
            start += run
        return tuple(positions)

    def slots(self) -> list[str]:
        frame = [slot for term in self.terms for slot in term.slots()]
        ages = [""] if self.history == 1 else [f"@t-{age}" if age else "@t" for age in reversed(range(self.history))]
        slots = [slot + age for age in ages for slot in frame]
        return [slots[position] for position in self.positions] if self.positions else slots


@dataclass(frozen=True)
class ActionLayout:
    kind: Literal["box", "discrete", "multi_discrete", "multi_binary", "nested"]
    slots: tuple[str, ...]  # in the policy's order
    shape: tuple[int, ...]
    dtype: str = "float32"
    levels: Levels | None = None
    masked: bool = False
    to_env: tuple[int, ...] | None = None  # for each of the env's slots, the policy's
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    clip: tuple[float, float] | None = None

    @cached_property
    def width(self) -> int:
        """As the `action` source gives it, with discrete values one-hot."""
        return encoded_width(len(self.slots), self.levels)


@dataclass(frozen=True)
class Layout:
    """What a policy sees and does. Training, every variant and the runtime have the same."""

    groups: tuple[GroupLayout, ...]  # sorted by name
    structure: Any  # the observation, with a group's name in the place of each array
    actions: ActionLayout
    period_us: int | None

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def group(self, name: str) -> GroupLayout:
        for group in self.groups:
            if group.name == name:
                return group
        raise EnvspecError(f"there is no group {name!r}; {suggest(name, [g.name for g in self.groups], 'groups')}")

    def slots(self, group: str) -> tuple[str, ...]:
        """One name for each number of a group, in order."""
        parts = [g for g in self.groups if g.name == group] or [
            g for g in self.groups if g.name.startswith(f"{group}.")
        ]
        return tuple(slot for part in parts or [self.group(group)] for slot in part.slots())

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two pipelines when a policy of one can run on the other."""
        groups = {group.name: contract_of(group) for group in self.groups}
        actions = {key: getattr(self.actions, key) for key in ACTION_CONTRACT}
        text = json.dumps({"groups": groups, "actions": actions, "period_us": self.period_us}, sort_keys=True)
        return f"v{FINGERPRINT_VERSION}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def contract_of(group: GroupLayout) -> dict[str, Any]:
    """What a policy relies on in a group."""
    terms = [{key: getattr(term, key) for key in TERM_CONTRACT} for term in group.terms]
    for term in terms:  # a large offset keeps more digits than the fingerprint covers
        term["offset"] = term["offset"] and tuple(map(as_float32, term["offset"]))
    history = [group.history, group.order if group.positions and group.flatten else "frame", group.axis]
    return {"terms": terms, "shape": group.shape, "history": history, "normalize": group.normalize}


def in_reading_order(layout: Layout) -> tuple[GroupLayout, ...]:
    """The groups, each after those whose frames it repeats."""
    needs = {group.name: [term.frame_of for term in group.terms if term.frame_of] for group in layout.groups}
    return tuple(map(layout.group, graphlib.TopologicalSorter(needs).static_order()))
