"""What a policy sees and does: the contract between training, evaluation and deployment."""

from __future__ import annotations

import dataclasses
import graphlib
import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from envspec.errors import EnvspecError, listing, suggest

FORMAT_VERSION = 1
FINGERPRINT_VERSION = 1

Levels = tuple[tuple[int, int], ...]
"""For each value, its first level and how many there are, if it is discrete; else (0, 0)."""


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

    def contract(self) -> dict[str, Any]:
        terms = [
            {key: getattr(t, key) for key in ("source", "width", "choices", "offset", "scale", "clip")}
            for t in self.terms
        ]
        history = [self.history, self.order if self.positions and self.flatten else "frame", self.axis]
        return {"terms": terms, "shape": self.shape, "history": history, "normalize": self.normalize}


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

    def contract(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("kind", "slots", "levels", "masked", "offset", "scale", "clip")}


@dataclass(frozen=True)
class Layout:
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
        text = json.dumps(self._contract(), sort_keys=True)
        return f"v{FINGERPRINT_VERSION}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"

    @cached_property
    def in_reading_order(self) -> tuple[GroupLayout, ...]:
        needs = {group.name: [term.frame_of for term in group.terms if term.frame_of] for group in self.groups}
        return tuple(map(self.group, graphlib.TopologicalSorter(needs).static_order()))

    def _contract(self) -> dict[str, Any]:
        groups = {group.name: group.contract() for group in self.groups}
        return {"groups": groups, "actions": self.actions.contract(), "period_us": self.period_us}

    def to_data(self) -> dict[str, Any]:
        """The layout as JSON data, which docs/evaluation.md describes."""
        return {"version": FORMAT_VERSION, "fingerprint": self.fingerprint} | _to_json(dataclasses.asdict(self))

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Layout:
        if data["version"] != FORMAT_VERSION:
            raise EnvspecError(f"this layout has format version {data['version']}; upgrade envspec to read it")
        groups = []
        for group in data["groups"]:
            terms = tuple(TermLayout(**_from_json(term)) for term in group["terms"])
            groups.append(dataclasses.replace(GroupLayout(**_from_json(group)), terms=terms))
        actions = ActionLayout(**_from_json(data["actions"]))
        return cls(tuple(groups), _tuples(data["structure"]), actions, data["period_us"])


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    return None if value in (math.inf, -math.inf) else value


def _from_json(data: dict[str, Any]) -> dict[str, Any]:
    fields = _tuples(data)
    if clip := fields.get("clip"):
        fields["clip"] = (-math.inf if clip[0] is None else clip[0], math.inf if clip[1] is None else clip[1])
    return fields


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def layout_changes(old: Layout, new: Layout) -> list[str]:
    """Why a policy of `old` cannot run on `new`, a line for each reason. Empty when the fingerprints are equal."""
    before, after = ({group.name: group for group in layout.groups} for layout in (old, new))
    lines = [f"group {name} is gone" for name in before if name not in after]
    lines += [f"group {name} is new" for name in after if name not in before]
    for name in before:
        if name in after and before[name].contract() != after[name].contract():
            lines += [f"group {name}: {line}" for line in _group_changes(before[name], after[name])]
    if old.actions.slots != new.actions.slots:
        lines += [f"actions: {line}" for line in _moves(list(old.actions.slots), list(new.actions.slots))]
    settings = [key for key in old.actions.contract() if key != "slots"]
    lines += [f"actions: {line}" for line in _changed(old.actions, new.actions, settings)]
    return lines + _changed(old, new, ["period_us"])


def _group_changes(old: GroupLayout, new: GroupLayout) -> list[str]:
    lines = _moves(old.slots(), new.slots()) + _changed(old, new, ["shape", "history", "order", "axis", "normalize"])
    terms = {term.name: term for term in new.terms}
    pairs = [(term, terms[term.name]) for term in old.terms if term.name in terms]
    return lines + [
        f"{a.name}: {line}"
        for a, b in pairs
        for line in _changed(a, b, ["source", "choices", "offset", "scale", "clip"])
    ]


def _moves(old: list[str], new: list[str]) -> list[str]:
    before, after = ({slot: index for index, slot in enumerate(slots)} for slots in (old, new))
    moved = [
        f"{slot} from {before[slot]} to {after[slot]}" for slot in old if after.get(slot, before[slot]) != before[slot]
    ]
    kinds = {"moved": moved, "gone": [s for s in old if s not in after], "new": [s for s in new if s not in before]}
    return [f"slots {kind}: {listing(slots, 8)}" for kind, slots in kinds.items() if slots]


def _changed(old: Any, new: Any, keys: list[str]) -> list[str]:
    values = {key: (getattr(old, key), getattr(new, key)) for key in keys}
    return [f"{key} was {a!s:.80} and is {b!s:.80}" for key, (a, b) in values.items() if a != b]


def require_same_layout(what: str, found: Layout, expected: Layout) -> None:
    if found.fingerprint != expected.fingerprint:
        changes = "".join(f"\n  {line}" for line in layout_changes(found, expected))
        raise EnvspecError(
            f"the fingerprint of {what} is {found.fingerprint}, and this spec's is {expected.fingerprint}:{changes}\n"
            "Use the spec that it was trained with, or train again."
        )
