"""Resolves a `from`, of an observation term, the mask or a metric, to the values that it reads.

Values come from channels. A channel is one array that the simulation reads from the env after each reset and
step, or one that the engine or a section provides, such as `action`. The `Reader` remembers which of the env's are
needed, so that the simulation reads nothing else.

A new source that is an array of MuJoCo's data needs its name in `spec.references.SELECTABLE`, and a row of
`PHYSICS_SOURCES`. The simulations read any such array, and run a forward pass first where a reset may leave it stale.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from gymnasium import spaces

from envspec.errors import suggest
from envspec.expressions.positions import Doubt
from envspec.kinds.base import OpenedEnv
from envspec.kinds.spaces import (
    SIMPLE_SPACES,
    SimpleSpace,
    Space,
    SpacePath,
    joined,
    leaves_under,
    levels_of,
    space_leaves,
)
from envspec.physics import body_frames
from envspec.physics.backends import BRAX_OWN
from envspec.physics.coverage import require_sensors
from envspec.physics.elements import Elements, owners
from envspec.resolving.selection import Selectors, select
from envspec.spec import references
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.channels import JOINT_STATE, Channel, Feed
from envspec.types import DiscreteValues


class PhysicsSource(NamedTuple):
    """A source that is an array of MuJoCo's data.

    Attributes:
        array: The array's name in `MjData` and `mjx.Data`.
        rows_like: A name for `physics.elements.owners`, which says whose the array's rows are: "qpos", "dof",
            "sensor_data", or a field of the model with the same rows, such as "actuator_gear" for actuators' forces.
        row_size: The numbers in each row.
    """

    array: str
    rows_like: str
    row_size: int = 1


PHYSICS_SOURCES = {
    "joint.position": PhysicsSource("qpos", "qpos"),
    "joint.velocity": PhysicsSource("qvel", "dof"),
    "joint.torque": PhysicsSource("qfrc_actuator", "dof"),
    "sensor": PhysicsSource("sensordata", "sensor_data"),
    "body.position": PhysicsSource("xpos", "body", 3),
    "body.orientation": PhysicsSource("xquat", "body", 4),
    "site.position": PhysicsSource("site_xpos", "site", 3),
    "actuator.force": PhysicsSource("actuator_force", "actuator_gear"),
}


class ResolvedSource(NamedTuple):
    """The values that one `from` reads.

    Attributes:
        name: The source, without its index.
        feeds: The columns of channels that make the values, in order.
        shape: The values' shape in one lane.
        span: The start and the stop of the index, and its step unless that is 1; or None if it takes everything.
        labels: A name for each value before the index is applied, where the model has names for them.
        levels: The levels of the values that are discrete, or None if none is.
        space: The space of the array that they are taken from, if there is just one.
        sizes: The sizes of the arrays that were joined.
        doubt: Says so if a reader of the spec would expect the values in another order.
    """

    name: str
    feeds: tuple[Feed, ...]
    shape: tuple[int, ...]
    span: tuple[int, ...] | None = None
    labels: tuple[str, ...] | None = None
    levels: DiscreteValues | None = None
    space: SimpleSpace | None = None
    sizes: tuple[int, ...] = ()
    doubt: Doubt | None = None


class Reader:
    """Resolves sources against one env.

    Attributes:
        opened_env: The env.
        channels: The env's channels that have been asked for so far, by name.
        provided: The widths of the channels that do not come from the env. A section adds those that it provides.
        labels: A name for each value of the provided channels that have such names.
        doubts: Says of some provided channels that a reader of the spec would expect their values in another order.
        asked: The provided channels that have been asked for so far.
        body_frames: The sources in a body's own frame that have been asked for so far, by the names of their channels.
        hidden: The channels of the action mask, which `obs` leaves out.
    """

    def __init__(self, opened: OpenedEnv) -> None:
        """Start with no channels of the env's.

        Args:
            opened: The env.
        """
        self.opened_env = opened
        self.channels: dict[str, Channel] = {}
        self.provided = {"reward": 1, "done": 1, "time": 1}
        self.labels: dict[str, tuple[str, ...]] = {}
        self.doubts: dict[str, Doubt | None] = {}
        self.asked: set[str] = set()
        self.body_frames: dict[str, body_frames.InBodyFrame] = {}
        self.hidden: set[str] = set()

    def is_faulty(self, text: str) -> bool:
        """Find out whether a source names a part of the spec that has a mistake, which has been reported already.

        Args:
            text: The value of a `from`.

        Returns:
            True if so.
        """
        reference = references.parse(text)
        return reference.form in references.DECLARED_IN and reference.name not in self.provided

    def resolve_from(self, text: str, selectors: Selectors | None) -> ResolvedSource:
        """Do as `resolve` does, for a mapping that has the keys `from` and `select`.

        Args:
            text: The value of the `from`.
            selectors: The value of the `select`.

        Returns:
            Where the values are.

        Raises:
            Mistake: With a path within the mapping.
        """
        try:
            return self.resolve(text, selectors)
        except Mistake as mistake:
            raise mistake.at(*mistake.path or ["from"]) from None

    def resolve(self, text: str, selectors: Selectors | None = None) -> ResolvedSource:
        """Find the values of a source, and note the channels that they need.

        Args:
            text: The value of a `from`.
            selectors: The value of the `select` beside it.

        Returns:
            Where the values are.

        Raises:
            Mistake: If the env does not give them, or the index lies beyond them.
        """
        reference = references.parse(text)
        if reference.name in self.provided:
            space = spaces.Box(-np.inf, np.inf, (self.provided[reference.name],))
            self.asked.add(reference.name)
            source = _joined_and_indexed(reference, [(reference.name, space)])
            doubt = self.doubts.get(reference.name)
            if doubt and source.span:
                doubt.require_unmoved(range(len(doubt.order))[slice(*source.span)])
                doubt = None
            return source._replace(labels=self.labels.get(reference.name), doubt=doubt)
        if reference.form in PHYSICS_SOURCES:
            return self._physics(reference, selectors)
        if reference.form in body_frames.SOURCES:
            return self._in_body_frame(reference, selectors)
        return _joined_and_indexed(reference, self._leaves(reference))

    def open_channel(self, origin: str, path: SpacePath, space: Space) -> tuple[str, SimpleSpace]:
        """Note that the simulation must read one array of the env's.

        Args:
            origin: Where the array is.
            path: The keys that lead to it there.
            space: Its space.

        Returns:
            The channel's name, and the same space.

        Raises:
            Mistake: If the space is not one of an array with a fixed shape.
        """
        name = joined((origin, *path))
        if not isinstance(space, SIMPLE_SPACES):
            hint = "wrap the env so that it gives Box, Discrete, MultiDiscrete or MultiBinary values"
            raise Mistake(Code.UNSUPPORTED, f"{name} is a {type(space).__name__} space", hint)
        self.channels[name] = Channel(origin, path, space.shape or (), str(space.dtype))
        return name, space

    def _leaves(self, reference: references.Reference) -> list[tuple[str, SimpleSpace]]:
        """Open a channel for each array at or below a key of the observation or the info, or in a call's result."""
        head = reference.form.partition(".")[0]
        key = reference.key
        prefix: SpacePath = ()
        if head == "obs":
            origin = "obs"
            space = self.opened_env.observation_space
        elif head == "info":
            origin = "info"
            space = self.opened_env.info_space(key)
        else:
            origin, name = ("method", key) if head == "env" else ("function", reference.name)
            space = self.opened_env.result_space(origin, name)
            key = ""
            prefix = (name,)
        found = leaves_under(space, key)
        visible = [(path, leaf) for path, leaf in found if joined((origin, *path)) not in self.hidden] or found
        if not visible and not key:
            raise Mistake(Code.WRONG_SHAPE, f"{reference.name} gives no numbers", "return a number or an array")
        if not visible:
            keys = [joined(path) for path, _ in space_leaves(space) if path]
            hint = suggest(key, keys, "keys") if keys else f"the env's {origin} has no keys that hold numbers"
            if origin == "info":
                hint += ". If the env gives it only now and then, let reset give it too"
            raise Mistake(Code.UNKNOWN_NAME, f"the env gave no {reference.name}", hint)
        return [self.open_channel(origin, (*prefix, *path), leaf) for path, leaf in visible]

    def _physics(self, reference: references.Reference, selectors: Selectors | None) -> ResolvedSource:
        array, rows_like, row_size = PHYSICS_SOURCES[reference.form]
        elements = owners(self._model_with(array, reference.form), rows_like).with_rows_of(row_size)
        chosen = select(elements, selectors)
        if array == "sensordata":
            simulator = self.opened_env.require_simulator(reference.form)
            require_sensors(simulator.backend, simulator.model, chosen)
        self.open_channel(array, (), _unbounded(elements.rows[-1].stop))
        return _selected(reference, array, elements, chosen, [row for index in chosen for row in elements.rows[index]])

    def _in_body_frame(self, reference: references.Reference, selectors: Selectors | None) -> ResolvedSource:
        model = self._model_with("xmat", reference.form)
        elements = owners(model, "body").with_rows_of(3)
        chosen = select(elements, selectors)
        for array in body_frames.SOURCES[reference.form].arrays:
            self.open_channel(array, (), _unbounded(body_frames.size_of(model, array)))
        channel = f"{reference.form}{chosen}"
        self.body_frames[channel] = body_frames.InBodyFrame(reference.form, np.array(chosen), model.body_rootid[chosen])
        return _selected(reference, channel, elements, chosen, range(3 * len(chosen)))

    def _model_with(self, array: str, source: str) -> mujoco.MjModel:
        """The env's model, if its backend has one of the arrays of MuJoCo's data."""
        simulator = self.opened_env.require_simulator(source)
        if array not in JOINT_STATE and simulator.backend in BRAX_OWN:
            what = "sensors" if array == "sensordata" else source
            raise Mistake(Code.UNSUPPORTED, f"Brax's {simulator.backend} backend has no {what}", "use `backend: mjx`")
        return simulator.model


def _unbounded(width: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (width,), np.float64)


def _selected(
    reference: references.Reference, channel: str, elements: Elements, chosen: list[int], columns: Sequence[int]
) -> ResolvedSource:
    """Name the columns of some elements in a channel, and apply the index."""
    labels = tuple(label for index in chosen for label in elements.row_labels(index))
    span = _span(reference, len(columns))
    taken = np.array(columns[slice(*span or (None,))])
    return ResolvedSource(reference.name, (Feed(channel, taken),), taken.shape, span, labels)


def _joined_and_indexed(reference: references.Reference, parts: Sequence[tuple[str, SimpleSpace]]) -> ResolvedSource:
    """Lay some channels end to end, and apply the index. A single array keeps its shape, and is indexed by rows."""
    sizes = [math.prod(space.shape or ()) for _, space in parts]
    space = parts[0][1] if len(parts) == 1 else None
    shape = (space.shape or ()) if space is not None else (sum(sizes),)
    rows = shape[0] if shape else 1
    span = _span(reference, rows)
    taken = np.arange(sum(sizes))
    if span:
        taken = taken.reshape(rows, -1)[slice(*span)]
        shape = (len(taken), *shape[1:])
        taken = taken.ravel()
    feeds = _feeds([channel for channel, _ in parts], sizes, taken)
    every_level = levels_of([space for _, space in parts])
    levels = tuple(every_level[position] for position in taken) if every_level else ()
    has_discrete_values = any(count for _, count in levels)
    return ResolvedSource(
        reference.name, feeds, shape, span, None, levels if has_discrete_values else None, space, tuple(sizes)
    )


def _feeds(channels: Sequence[str], sizes: Sequence[int], taken: np.ndarray) -> tuple[Feed, ...]:
    """Find some positions, which rise or fall, in channels that lie end to end."""
    feeds = []
    for channel, first, size in zip(channels, np.cumsum([0, *sizes]), sizes, strict=False):
        columns = taken[(taken >= first) & (taken < first + size)] - first
        if len(columns):
            is_one_run = (np.diff(columns) == 1).all()  # a slice needs no copy
            feeds.append(Feed(channel, slice(int(columns[0]), int(columns[-1]) + 1) if is_one_run else columns))
    is_reversed = len(taken) > 1 and taken[0] > taken[-1]
    return tuple(feeds[::-1] if is_reversed else feeds)


def _span(reference: references.Reference, length: int) -> tuple[int, ...] | None:
    """The index in one spelling; None if it takes everything. Unlike Python's, it must be within the length."""
    if reference.span is None:
        return None
    taken = range(length)[reference.span]
    if not taken or any(abs(end or 0) > length for end in (reference.span.start, reference.span.stop)):
        problem = "beyond them" if taken else "empty"
        message = f"{reference.name} has {length} values, and this index is {problem}"
        raise Mistake(Code.WRONG_SHAPE, message, f"stay within [0:{length}]")
    if taken == range(length):
        return None
    if taken.step == 1 or len(taken) == 1:
        return taken[0], taken[-1] + 1
    if taken.step > 0:
        return taken[0], taken[-1] + 1, taken.step
    # A stop of -1 would count from the end.
    return taken[0], taken[-1] - 1 if taken[-1] else -length - 1, taken.step
