"""The layout: what a policy sees and does. It is the contract between training, evaluation and the robot.

Its fingerprint hashes what a trained policy relies on. Statistics, checkpoints and generated packages all carry it, so
the text that is hashed must stay the same for every released spec: a new key enters it only when it is set.
"""

from __future__ import annotations

import graphlib
import hashlib
import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.expressions.formulas import Formulas
from envspec.expressions.orders import in_sorted_order
from envspec.layout.robot import Robot
from envspec.pickling import reduced
from envspec.types import DiscreteValues

FINGERPRINT_VERSION = 1
ACTION_CONTRACT = ("kind", "slots", "levels", "masked", "offset", "scale", "clip")
"""The attributes of the actions that the fingerprint always covers."""
OPTIONAL_ACTION_KEYS = ("clip_by_slot", "range", "held", "relative_to", "holding", "target_ranges")
"""Those that the fingerprint covers, and a stored layout has, only when they are set."""
TERM_CONTRACT = ("source", "width", "choices", "offset", "scale", "clip")
"""The attributes of a term that the fingerprint always covers."""
KEPT_BY_THE_LOOP = ("action", "time")
"""The sources that a robot's control loop keeps itself."""
JOINTS = "actions.joints"
"""The positions that relative actions need. A control loop takes them so, unless its other inputs have them."""
_LARGE_OFFSET = 8  # from here on, float32 numbers are a millionth apart

Structure: TypeAlias = "str | dict[str, Structure] | tuple[Structure, ...]"
"""The form of an observation, with the name of a group in the place of each array."""
ActionKind = Literal["box", "discrete", "multi_discrete", "multi_binary", "nested"]


def as_float32(value: float) -> float:
    """Return the shortest decimal that gives the same float32, and 0.0 for -0.0. That prints alike everywhere."""
    return float(str(np.float32(value))) + 0.0


def encoded_width(count: int, levels: DiscreteValues | None) -> int:
    """Count the slots that some values take once the discrete ones are one-hot. Without levels none is discrete."""
    return sum(size or 1 for _, size in levels) if levels else count


def source_in_full(name: str, labels: tuple[str, ...] | None, index: tuple[int, ...] | None) -> str:
    """Spell a source as the fingerprint covers it, such as "joint.position(hip, knee)[0:1]"."""
    if labels:
        name += f"({', '.join(labels)})"
    if index:
        name += f"[{':'.join(map(str, index))}]"
    return name


@dataclass(frozen=True)
class TermLayout:
    """One term of an observation group.

    Attributes:
        reads: Its source, without an index.
        shape: The shape of its raw values.
        index: The start, the stop and any step of the source's index, or None if it takes all the values.
        labels: The model's name for each of the source's values, before the index, where it has names.
        levels: The levels of discrete values that become one-hot.
        offset: What is subtracted from each slot, or None for nothing.
        scale: What each slot is then multiplied by, or None for one.
        clip: The range that all slots are then clipped to.
        choices: The levels of discrete values that stay numbers, as they do with `flatten: false`.
        options: Any other keys of the term that a stage reads, each with its value.
        meaning: If it reads a signal, a hash of what that computes.
        fixed: Those of its drawn keys that also hold on a robot and in `nominal`, each with its value there. The
            fingerprint does not cover them.
        sensor_delay: The shortest delay that is left for the robot's sensor to bring. Nor does it cover this.
    """

    name: str
    reads: str
    shape: tuple[int, ...]
    index: tuple[int, ...] | None = None
    labels: tuple[str, ...] | None = None
    levels: DiscreteValues | None = None
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    clip: tuple[float, float] | None = None
    choices: DiscreteValues | None = None
    options: tuple[tuple[str, float | str], ...] = ()
    meaning: str | None = None
    fixed: tuple[tuple[str, float], ...] = field(default=(), compare=False)
    sensor_delay: int = field(default=0, compare=False)

    @property
    def source(self) -> str:
        """The source in full, with its selection and its index."""
        return source_in_full(self.reads, self.labels, self.index)

    @cached_property
    def width(self) -> int:
        """The number of its slots in one frame."""
        return encoded_width(math.prod(self.shape), self.levels)

    @cached_property
    def has_large_offset(self) -> bool:
        """Whether rounding the raw values to float32 would show in what the offset leaves of them."""
        return bool(self.offset and np.abs(np.multiply(self.offset, self.scale or 1)).max() > _LARGE_OFFSET)

    @cached_property
    def frame_of(self) -> str | None:
        """The group whose frame this term repeats, if its source is `group.NAME`."""
        is_group = self.reads.startswith("group.") and ":" not in self.reads  # with a colon it is a user's function
        return self.reads.removeprefix("group.") if is_group else None

    def slots(self) -> list[str]:
        """Return the names of its slots in one frame, such as "pose[knee]", or "cell[0]=3" for a one-hot value."""
        if not self.levels:
            labels = self.labels[slice(*self.index or (None,))] if self.labels else range(self.width)
            return [f"{self.name}[{label}]" for label in labels]
        names = []
        for position, (first, size) in enumerate(self.levels):
            name = f"{self.name}[{position}]"
            names += [f"{name}={level}" for level in range(first, first + size)] or [name]
        return names


@dataclass(frozen=True)
class GroupLayout:
    """One observation group, such as the policy's or the critic's.

    Attributes:
        flatten: Whether it is a vector. Otherwise it has one term, which keeps its shape.
        history: The number of frames that are stacked.
        order: Whether each frame's slots stay together, or each term's history.
        axis: The axis of the term along which frames are joined, or None for a new first axis.
        normalize: The clip and the epsilon of normalization, or None for none.
    """

    name: str
    terms: tuple[TermLayout, ...]
    dtype: str = "float32"
    flatten: bool = True
    history: int = 1
    order: Literal["frame", "term"] = "frame"
    axis: int | None = None
    normalize: tuple[float, float] | None = None

    @cached_property
    def width(self) -> int:
        """The number of slots in one frame."""
        return sum(term.width for term in self.terms)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one lane's observation, with its history."""
        if self.flatten:
            return (self.history * self.width,)
        frame = self.terms[0].shape
        if self.axis is None:
            return frame if self.history == 1 else (self.history, *frame)
        shape = list(frame)
        shape[self.axis] *= self.history
        return tuple(shape)

    @cached_property
    def positions(self) -> tuple[int, ...] | None:
        """For each slot of the observation, its place among the frames laid end to end. None if that is the order."""
        if self.history == 1 or (self.order == "frame" and not self.axis):
            return None

        # A run is a stretch of a frame that stays together: a term, or one entry of the axes before `axis`.
        runs = [term.width for term in self.terms]
        if self.axis:
            run = math.prod(self.terms[0].shape[self.axis :])
            runs = [run] * (self.width // run)
        start = 0
        positions = []
        for run in runs:
            positions += [frame * self.width + start + i for frame in range(self.history) for i in range(run)]
            start += run
        return tuple(positions)

    def slots(self) -> list[str]:
        """Return a name for each slot of the observation, in order. With a history they end as in "@t-1"."""
        frame = [slot for term in self.terms for slot in term.slots()]
        if self.history == 1:
            return frame
        ages = [f"@t-{age}" for age in range(self.history - 1, 0, -1)] + ["@t"]
        slots = [slot + age for age in ages for slot in frame]
        return [slots[position] for position in self.positions] if self.positions else slots


@dataclass(frozen=True)
class ActionLayout:
    """The policy's action, and how it becomes the env's.

    Attributes:
        kind: The type of the action space; "nested" for a dict or a tuple.
        slots: A name for each slot, in the policy's order.
        shape: The shape of one lane's action.
        levels: The levels of discrete slots.
        to_env: For each of the env's slots, its place among the policy's and the `held`. None for that same order.
        offset: What is added to each slot after scaling, or None for nothing.
        scale: What each slot is multiplied by, or None for one.
        clip: The range that the env's action is clipped to.
        clip_by_slot: In place of that, a range for each slot.
        range: What the policy's action is clipped to before anything else, which is then its action space.
        held: The name and the constant value of each of the env's slots that the policy lacks, sorted by name.
        relative_to: "control" or "position", if the scaled action is added to a servo's last target or to its position.
        holding: With that, each slot's target that holds a pose: a constant, and each joint's name with its factor.
        target_ranges: With "control", the range that each slot's target stays within.
    """

    kind: ActionKind
    slots: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"
    levels: DiscreteValues | None = None
    masked: bool = False
    to_env: tuple[int, ...] | None = None
    offset: tuple[float, ...] | None = None
    scale: tuple[float, ...] | None = None
    clip: tuple[float, float] | None = None
    clip_by_slot: tuple[tuple[float, float], ...] | None = None
    range: tuple[float, float] | None = None
    held: tuple[tuple[str, float], ...] | None = None
    relative_to: str | None = None
    holding: tuple[tuple[float, tuple[tuple[str, float], ...]], ...] | None = None
    target_ranges: tuple[tuple[float, float], ...] | None = None

    @cached_property
    def joints(self) -> tuple[str, ...]:
        """The joints whose positions relative actions need, in the order of the slots."""
        return tuple(dict.fromkeys(joint for _, factors in self.holding or () for joint, _ in factors))

    @cached_property
    def env_slots(self) -> tuple[str, ...]:
        """The names of the env's slots, in its order."""
        names = self.slots + tuple(name for name, _ in self.held or ())
        return tuple(names[place] for place in self.to_env) if self.to_env else names

    @cached_property
    def places_in_env(self) -> tuple[int, ...]:
        """For each of the policy's slots, the env's."""
        places = np.argsort(self.to_env or range(len(self.slots))).tolist()
        return tuple(places[: len(self.slots)])

    @cached_property
    def clip_ends(self) -> np.ndarray | None:
        """The lowest and the highest value of each slot, as an array of (2, slots), or None if nothing is clipped."""
        ranges = self.clip_by_slot or (self.clip and [self.clip] * len(self.slots))
        return np.array(ranges).T if ranges else None

    @cached_property
    def width(self) -> int:
        """The number of values that the source `action` gives, in which discrete slots are one-hot."""
        return encoded_width(len(self.slots), self.levels)

    @property
    def is_calibrated(self) -> bool:
        """Whether the env's action differs from the policy's even without noise or delay."""
        return any(getattr(self, key) for key in ("to_env", "offset", "scale", "clip", *OPTIONAL_ACTION_KEYS))


@dataclass(frozen=True)
class Layout:
    """What a policy sees and does. Training, every variant and the runtime have the same.

    Attributes:
        groups: The observation groups, sorted by name.
        structure: The form of the observation, with the name of a group in the place of each array.
        actions: The policy's action.
        period_us: The time of one policy step in microseconds, if the env tells it.
        signals: Computes the signals that the terms read, if they read any.
        robot: What the slots mean in training's MuJoCo model. None if there is no model, or a file does not tell.
        unordered: The commands that have no `order` and are not written sorted, each with its values as written.
    """

    groups: tuple[GroupLayout, ...]
    structure: Structure
    actions: ActionLayout
    period_us: int | None
    signals: Formulas | None = None
    robot: Robot | None = field(default=None, compare=False)
    unordered: tuple[tuple[str, tuple[str, ...]], ...] = field(default=(), compare=False)

    def __repr__(self) -> str:
        period = f", every {self.period_us / 1000:g} ms" if self.period_us else ""
        return f"<Layout {self.fingerprint}: {summary_of(self)}{period}>"

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __reduce__(self) -> tuple[object, ...]:
        from envspec.layout.stored import layout_to_data  # which imports this module

        return reduced("Layout", layout_to_data(self))

    def __deepcopy__(self, memo: object) -> Layout:
        return self  # nothing in it changes

    def group(self, name: str) -> GroupLayout:
        """Look up a group's layout by its name.

        Raises:
            EnvspecError: If there is none of that name.
        """
        for group in self.groups:
            if group.name == name:
                return group
        raise EnvspecError(f"there is no group {name!r}; {suggest(name, [g.name for g in self.groups], 'groups')}")

    def slots(self, group: str) -> tuple[str, ...]:
        """Name each number of an observation, in order.

        Args:
            group: A group's name. Where the env's own nested observation passes through, it may stand for all the
                groups within one key.

        Raises:
            EnvspecError: If there is no such group.
        """
        exact = [each for each in self.groups if each.name == group]
        within = [each for each in self.groups if each.name.startswith(f"{group}.")]
        return tuple(slot for part in exact or within or [self.group(group)] for slot in part.slots())

    @cached_property
    def fingerprint(self) -> str:
        """A hash that is equal for two pipelines when a policy of one can run on the other."""
        groups = {group.name: contract_of(group) for group in self.groups}
        actions = {key: getattr(self.actions, key) for key in ACTION_CONTRACT}
        actions |= {key: getattr(self.actions, key) for key in OPTIONAL_ACTION_KEYS if getattr(self.actions, key)}
        text = json.dumps({"groups": groups, "actions": actions, "period_us": self.period_us}, sort_keys=True)
        return f"v{FINGERPRINT_VERSION}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def summary_of(layout: Layout) -> str:
    """Describe a layout for a `repr`, as in "critic (53,), policy (48,) -> box action (12,)"."""
    groups = listing((f"{group.name} {group.shape}" for group in layout.groups), 6)
    actions = layout.actions
    choices = f"of {listing((size for _, size in actions.levels), 6)}" if actions.levels else actions.shape
    return f"{groups} -> {'masked ' * actions.masked}{actions.kind} action {choices}"


def contract_of(group: GroupLayout) -> dict[str, object]:
    """Pick out what a policy relies on in a group, as the plain data that the fingerprint hashes."""
    terms = []
    for term in group.terms:
        contract = {key: getattr(term, key) for key in TERM_CONTRACT} | dict(term.options)
        contract["source"] = in_sorted_order(term.source)  # an `order` that moves none of its slots is mere spelling
        if term.offset:  # a large offset keeps more digits than the fingerprint covers
            contract["offset"] = tuple(map(as_float32, term.offset))
        if term.meaning:  # a signal's name is mere spelling
            contract["source"] = source_in_full(term.meaning, None, term.index)
        terms.append(contract)
    order = group.order if group.positions and group.flatten else "frame"  # an order that moves no slot is spelling too
    history = [group.history, order, group.axis]
    return {"terms": terms, "shape": group.shape, "history": history, "normalize": group.normalize}


def in_reading_order(layout: Layout) -> tuple[GroupLayout, ...]:
    """Sort the groups so that each comes after those whose frames it repeats."""
    needs = {group.name: [term.frame_of for term in group.terms if term.frame_of] for group in layout.groups}
    return tuple(map(layout.group, graphlib.TopologicalSorter(needs).static_order()))
