"""Resolves a `from`, of an observation term, a signal, the mask or a metric, to the values that it reads.

Values come from channels. A channel is one array that the simulation reads from the env after each reset and step, one
that a source computes from those, or one that the engine or a section provides, such as `action`. The `Reader`
remembers which of the env's are needed, so that the simulation reads nothing else.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.errors import suggest
from envspec.expressions.positions import Doubt
from envspec.kinds.base import OpenedEnv
from envspec.kinds.recipe import users_code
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
from envspec.physics.backends import BRAX_OWN
from envspec.physics.contact_sensors import CONTACTS
from envspec.physics.coverage import require_sensors
from envspec.physics.selection import select_of_one_type
from envspec.physics.simulator import Simulator
from envspec.physics.terrain.ground import NO_TILE, TILE_ROW, Ground
from envspec.sources import references
from envspec.sources.base import Motion, Request, Source, built_in_source
from envspec.sources.data_arrays import READABLE, STATE, blank_arrays, has_array
from envspec.sources.function import FunctionSource
from envspec.sources.keys import SourceKeys, element_types, name_with_keys, over_of
from envspec.sources.stage import ArrayPlace, SourcesStage
from envspec.sources.table import SOURCES
from envspec.sources.view import model_field
from envspec.spec.diagnostics import Code, Mistake
from envspec.stages.channels import Channel, Feed
from envspec.types import DiscreteValues


class ResolvedSource(NamedTuple):
    """The values that one `from` reads.

    Attributes:
        name: The source without its index, and with any keys that change its values.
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

    @property
    def taken(self) -> slice:
        """The index."""
        return slice(*self.span or (None,))


class Reader:
    """Resolves sources against one env.

    Attributes:
        channels: The env's channels that have been asked for so far, by name.
        provided: The widths of the channels that do not come from the env. A section adds those that it provides.
        labels: A name for each value of the provided channels that have such names.
        doubts: Says of some provided channels that a reader of the spec would expect their values in another order.
        asked: The provided channels that have been asked for so far.
        hidden: The channels of the action mask, which `obs` leaves out.
        ground: The model's terrain, which that section sets.
    """

    def __init__(self, opened: OpenedEnv) -> None:
        self.opened_env = opened
        self.channels: dict[str, Channel] = {}
        self.provided = {"reward": 1, "done": 1, "time": 1}
        self.labels: dict[str, tuple[str, ...]] = {}
        self.doubts: dict[str, Doubt | None] = {}
        self.asked: set[str] = set()
        self.hidden: set[str] = set()
        self.ground: Ground | None = None
        self._computed: dict[str, Source] = {}
        self._places: dict[str, ArrayPlace] = {}

    def is_faulty(self, text: str) -> bool:
        """Find out whether a `from` names a part of the spec that has a mistake, which has been reported already."""
        reference = references.parse(text)
        return reference.form in references.DECLARED_IN and reference.name not in self.provided

    def resolve_keys(self, keys: SourceKeys) -> ResolvedSource:
        """Resolve the `from` of a term or a signal. A mistake has a path within its mapping."""
        try:
            return self.resolve(keys.source, keys)
        except Mistake as mistake:
            raise mistake.at(*mistake.path or ["from"]) from None

    def resolve(self, text: str, keys: SourceKeys | None = None) -> ResolvedSource:
        """Find the values of a `from`, given the keys beside it, and note the channels that they need."""
        reference = references.parse(text)
        if reference.name in self.provided:
            return self._provided(reference)

        keys = keys or SourceKeys.model_construct(source=text)
        over = over_of(keys)
        reference = reference._replace(name=name_with_keys(keys))
        if reference.form in SOURCES:
            return self._built_in(reference, keys)
        if reference.form == references.FUNCTION and self.opened_env.is_bare_model:
            return self._function(reference, references.parse(text).name, over)
        if over != "last":  # of the others, only a bare model's `obs` takes that key
            return self._from_source(reference, reference.name, Motion(self._simulator.model, over))
        return _joined_and_indexed(reference, self._leaves(reference))

    def open_channel(self, origin: str, path: SpacePath, space: Space) -> tuple[str, SimpleSpace]:
        """Note that the simulation must read one array of the env's, and return the channel's name with its space."""
        name = joined((origin, *path))
        if not isinstance(space, SIMPLE_SPACES):
            hint = "wrap the env so that it gives Box, Discrete, MultiDiscrete or MultiBinary values"
            raise Mistake(Code.UNSUPPORTED, f"{name} is a {type(space).__name__} space", hint)
        self.channels[name] = Channel(origin, path, space.shape or (), str(space.dtype))
        return name, space

    def sources_stage(self) -> SourcesStage | None:
        """Make the stage that computes the sources that have been asked for so far, if there are any."""
        if not self._computed:
            return None
        return SourcesStage(self._simulator.model, dict(self._computed), self._places)

    def at_origin(self, feed: Feed) -> Feed:
        """Follow some values back to where they are read. The result's `channel` is that origin, or else empty."""
        if feed.channel in self.channels:
            return Feed(self.channels[feed.channel].origin, feed.columns)
        source = self._computed.get(feed.channel)
        if source is None:
            return Feed("", feed.columns)
        if source.columns is None:
            return Feed(source.origin, feed.columns)
        return Feed(source.origin, source.columns[feed.columns])

    @property
    def _simulator(self) -> Simulator:
        return self.opened_env.require_simulator("this source")

    def _provided(self, reference: references.Reference) -> ResolvedSource:
        self.asked.add(reference.name)
        space = spaces.Box(-np.inf, np.inf, (self.provided[reference.name],))
        source = _joined_and_indexed(reference, [(reference.name, space)])
        doubt = self.doubts.get(reference.name)
        if doubt and source.span:
            doubt.require_unmoved(range(len(doubt.order))[source.taken])
            doubt = None
        return source._replace(labels=self.labels.get(reference.name), doubt=doubt)

    def _leaves(self, reference: references.Reference) -> list[tuple[str, SimpleSpace]]:
        """Open a channel for each array at or below a key of the observation or the info, or in a call's result."""
        origin = reference.form.partition(".")[0]
        key = reference.key
        prefix: SpacePath = ()
        if origin == "obs":
            space = self.opened_env.observation_space
        elif origin == "info":
            space = self.opened_env.info_space(key)
        elif origin == "env":
            origin = "method"
            space = self.opened_env.result_space(origin, key)
            prefix = (key,)
            key = ""
        else:
            origin = "function"
            space = self.opened_env.result_space(origin, reference.name)
            prefix = (reference.name,)
            key = ""

        found = leaves_under(space, key)
        if not found and not key:
            raise Mistake(Code.WRONG_SHAPE, f"{reference.name} gives no numbers", "return a number or an array")
        if not found:
            keys = [joined(path) for path, _ in space_leaves(space) if path]
            hint = suggest(key, keys, "keys") if keys else f"the env's {origin} has no keys that hold numbers"
            if origin == "info":
                hint += ". If the env gives it only now and then, let reset give it too"
            raise Mistake(Code.UNKNOWN_NAME, f"the env gave no {reference.name}", hint)

        visible = [(path, leaf) for path, leaf in found if joined((origin, *path)) not in self.hidden]
        return [self.open_channel(origin, (*prefix, *path), leaf) for path, leaf in visible or found]

    def _built_in(self, reference: references.Reference, keys: SourceKeys) -> ResolvedSource:
        model = self.opened_env.require_simulator(reference.form).model
        elements, chosen = select_of_one_type(model, element_types(keys), keys.select)
        source = built_in_source(Request(reference.form, model, elements, chosen, keys, over_of(keys), self.ground))
        return self._from_source(reference, f"{reference.name} {elements.noun}{chosen}", source)

    def _function(self, reference: references.Reference, name: str, over: str) -> ResolvedSource:
        source = self._computed.get(reference.name)
        if source is None:
            with users_code(f"importing {name}"):
                source = FunctionSource(name, self.opened_env.recipe.find, self._simulator, over)
        return self._from_source(reference, reference.name, source)

    def _from_source(self, reference: references.Reference, channel: str, source: Source) -> ResolvedSource:
        """Open the arrays that a source reads, and give it a channel."""
        if source.is_recorded and not self.opened_env.is_bare_model:
            message = f"{reference.form} needs the physics steps, and this env's code takes those by itself"
            raise Mistake(Code.UNSUPPORTED, message, "use the kind mujoco")
        shape, dtype, arrays = source.trial
        for array in sorted(arrays):
            self._open_array(array, reference)
        if "sensordata" in arrays:
            require_sensors(self._simulator.backend, self._simulator.model, source.sensors)

        # Only whole numbers, such as an image's, declare a space, so that a group can keep their dtype.
        is_whole = dtype.kind in "iu"
        space = spaces.Box(-np.inf, np.inf, shape)
        if is_whole:
            space = spaces.Box(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype.type)
        resolved = _joined_and_indexed(reference, [(channel, space)])
        resolved = resolved._replace(labels=source.labels, space=space if is_whole else None)

        # A source that only picks some columns of an array need not run: its readers can pick them.
        if source.origin in arrays and source.columns is not None and not source.is_recorded:
            picked = Feed(str(self._places[source.origin].channel), source.columns[resolved.taken])
            return resolved._replace(feeds=(picked,))
        self._computed[channel] = source
        return resolved

    def _open_array(self, name: str, reader: references.Reference) -> None:
        """Note that a source reads an array of MuJoCo's data, or a field of each lane's model."""
        simulator = self._simulator
        if name in READABLE or name == CONTACTS:
            _require_array(simulator.backend, name, reader)
            nominal = blank_arrays(simulator.model)[name]
            channel = "data.time" if name == "time" else name  # the source `time` has that name
            self.channels[channel] = Channel(name, (), nominal.shape, "float64", name not in STATE)
            self._places[name] = ArrayPlace(channel, nominal)
        elif name == TILE_ROW:  # which the terrain's stage provides
            self._places[name] = ArrayPlace(name, NO_TILE)
        elif name in simulator.batchable:
            nominal = model_field(simulator.model, name)
            self.channels[name] = Channel("model", (name,), nominal.shape, "float64")
            self._places[name] = ArrayPlace(name, nominal)
        else:
            self._places[name] = ArrayPlace(None, model_field(simulator.model, name))


def _require_array(backend: str, array: str, reader: references.Reference) -> None:
    if has_array(backend, array):
        return
    if backend in BRAX_OWN:
        what = "sensors" if array == "sensordata" else reader.form
        raise Mistake(Code.UNSUPPORTED, f"Brax's {backend} backend has no {what}", "use `backend: mjx`")
    message = f"{reader.name} reads MuJoCo's {array}, which {backend} does not compute"
    raise Mistake(Code.UNSUPPORTED, message, "work it out from other arrays, or use the backend native or warp")


def _joined_and_indexed(reference: references.Reference, parts: Sequence[tuple[str, SimpleSpace]]) -> ResolvedSource:
    """Lay some channels end to end, and apply the index. A single array keeps its shape, and is indexed by rows."""
    sizes = tuple(math.prod(space.shape or ()) for _, space in parts)
    only_space = None
    shape: tuple[int, ...] = (sum(sizes),)
    if len(parts) == 1:
        only_space = parts[0][1]
        shape = only_space.shape or ()

    rows = shape[0] if shape else 1
    span = _span(reference, rows)
    taken = np.arange(sum(sizes))
    if span:
        taken = taken.reshape(rows, -1)[slice(*span)]
        shape = (len(taken), *shape[1:])
        taken = taken.ravel()
    feeds = _feeds([channel for channel, _ in parts], sizes, taken)

    every_level = levels_of([space for _, space in parts])
    levels = None
    if every_level and any(every_level[position][1] for position in taken):
        levels = tuple(every_level[position] for position in taken)
    return ResolvedSource(reference.name, feeds, shape, span, None, levels, only_space, sizes)


def _feeds(channels: Sequence[str], sizes: Sequence[int], taken: np.ndarray) -> tuple[Feed, ...]:
    """Find some positions, which rise or fall, in channels that lie end to end."""
    feeds = []
    for channel, first, size in zip(channels, np.cumsum([0, *sizes]), sizes, strict=False):
        columns = taken[(taken >= first) & (taken < first + size)] - first
        if len(columns):
            is_one_run = (np.diff(columns) == 1).all()  # a slice needs no copy
            feeds.append(Feed(channel, slice(int(columns[0]), int(columns[-1]) + 1) if is_one_run else columns))
    if len(taken) > 1 and taken[0] > taken[-1]:
        feeds.reverse()
    return tuple(feeds)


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
    stop = taken[-1] - 1 if taken[-1] else -length - 1  # a stop of -1 would count from the end
    return taken[0], stop, taken.step
