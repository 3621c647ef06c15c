"""A `from:` to the values that it reads, and the channels that must be read for it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.compiler.selection import Selectors, select
from envspec.errors import suggest
from envspec.kinds.base import Source, joined, leaves_under, space_leaves
from envspec.physics.backends import BRAX_OWN
from envspec.physics.elements import owners
from envspec.plan.layout import Levels, as_float32
from envspec.plan.plan import Channel, Feed
from envspec.spec import references
from envspec.spec.diagnostics import Code, Mistake

SIMPLE_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_PHYSICS = {
    "joint.position": ("qpos", "qpos"),
    "joint.velocity": ("qvel", "dof"),
    "sensor": ("sensordata", "sensor_data"),
}


class Read(NamedTuple):
    name: str
    feeds: tuple[Feed, ...]
    shape: tuple[int, ...]
    span: tuple[int, int] | None = None
    labels: tuple[str, ...] | None = None
    levels: Levels | None = None
    space: Any = None  # where the values are one array of the env's
    sizes: tuple[int, ...] = ()  # of the arrays that were joined


class Reader:
    """Resolves references against one env, and remembers the channels that they need."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.channels: dict[str, Channel] = {}
        self.hidden: set[str] = set()  # the mask's channels, which `obs` leaves out

    def read(self, text: str, selectors: Selectors | None = None, widths: Mapping[str, int] = {}) -> Read:
        """`widths` has the engine's own sources: action, param.TERM and the like."""
        reference = references.parse(text)
        if reference.name in widths:
            parts = [(reference.name, spaces.Box(-np.inf, np.inf, (widths[reference.name],)))]
        elif reference.form in _PHYSICS:
            return self._physics(reference, selectors)
        else:
            parts = self._leaves(reference)
        sizes = [math.prod(space.shape) for _, space in parts]
        space = parts[0][1] if len(parts) == 1 else None
        shape = space.shape if space is not None else (sum(sizes),)
        start, stop, index = 0, sum(sizes), _resolve(reference, shape[0] if shape else 1)
        if index:
            stride = math.prod(shape[1:])
            start, stop, shape = index[0] * stride, index[1] * stride, (index[1] - index[0], *shape[1:])
        edges = np.cumsum([0, *sizes]).tolist()
        feeds = [
            Feed(name, slice(max(start - edges[i], 0), min(stop, edges[i + 1]) - edges[i]))
            for i, (name, _) in enumerate(parts)
        ]
        feeds = [feed for feed in feeds if feed.columns.start < feed.columns.stop]  # type: ignore[union-attr]
        levels = levels_of([space for _, space in parts])
        levels = levels[start:stop] if levels and any(size for _, size in levels[start:stop]) else None
        return Read(reference.name, tuple(feeds), shape, index, None, levels, space, tuple(sizes))

    def open(self, origin: Any, path: tuple[Any, ...], space: Any) -> str:
        name = joined((origin, *path))
        if not isinstance(space, SIMPLE_SPACES):
            hint = "wrap the env so that it gives Box, Discrete, MultiDiscrete or MultiBinary values"
            raise Mistake(Code.UNSUPPORTED, f"{name} is a {type(space).__name__} space", hint)
        self.channels[name] = Channel(origin, path, space.shape or (), str(space.dtype))
        return name

    def _leaves(self, reference: references.Reference) -> list[tuple[str, Any]]:
        origin, key, prefix = reference.form.partition(".")[0], reference.key, tuple[Any, ...]()
        if origin == "obs":
            space = self.source.observation_space
        elif origin == "info":
            space = self.source.info_space(key)
        else:
            origin, name = ("method", key) if origin == "env" else ("function", reference.name)
            space, key, prefix = self.source.result_space(origin, name), "", (name,)
        found = leaves_under(space, key)
        shown = [(path, leaf) for path, leaf in found if joined((origin, *path)) not in self.hidden] or found
        if not shown and not key:
            raise Mistake(Code.WRONG_SHAPE, f"{reference.name} gives no numbers", "return a number or an array")
        if not shown:
            keys = [joined(path) for path, _ in space_leaves(space) if path]
            hint = suggest(key, keys, "keys") if keys else f"the env's {origin} has no keys that hold numbers"
            hint += ". If the env gives it only now and then, let reset give it too" * (origin == "info")
            raise Mistake(Code.UNKNOWN_NAME, f"the env gave no {reference.name}", hint)
        return [(self.open(origin, (*prefix, *path), leaf), leaf) for path, leaf in shown]

    def _physics(self, reference: references.Reference, selectors: Selectors | None) -> Read:
        origin, field = _PHYSICS[reference.form]
        simulator = self.source.require_simulator(reference.form)
        if origin == "sensordata" and simulator.backend in BRAX_OWN:
            raise Mistake(Code.UNSUPPORTED, f"Brax's {simulator.backend} backend has no sensors", "use `backend: mjx`")
        elements = owners(simulator.model, field)
        chosen = select(elements, selectors)
        rows = [row for index in chosen for row in elements.rows[index]]
        labels = tuple(label for index in chosen for label in elements.row_labels(index))
        index = _resolve(reference, len(rows))
        columns = np.array(rows[slice(*index or (None,))])
        name = self.open(origin, (), spaces.Box(-np.inf, np.inf, (elements.rows[-1].stop,), np.float64))
        return Read(reference.name, (Feed(name, columns),), columns.shape, index, labels)


def levels_of(parts: list[Any]) -> Levels | None:
    """The levels of simple spaces' values, laid end to end. None if all are continuous."""
    if not any(isinstance(space, spaces.Discrete | spaces.MultiDiscrete) for space in parts):
        return None
    levels: list[tuple[int, int]] = []
    for space in parts:
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
            levels += zip(np.ravel(space.start).tolist(), np.ravel(sizes).tolist(), strict=True)
        else:
            levels += [(0, 0)] * math.prod(space.shape)
    return tuple(levels)


def _resolve(reference: references.Reference, length: int) -> tuple[int, int] | None:
    """The index as a start and a stop; None if it takes everything. Unlike Python's, it must be within the length."""
    if reference.span is None:
        return None
    start, stop, _ = reference.span.indices(length)
    if start >= stop or any(abs(end or 0) > length for end in (reference.span.start, reference.span.stop)):
        message = (
            f"{reference.name} has {length} values, and this index is {'empty' if start >= stop else 'beyond them'}"
        )
        raise Mistake(Code.WRONG_SHAPE, message, f"stay within [0:{length}]")
    return None if stop - start == length else (start, stop)


def per_value(
    values: float | tuple[float, ...] | np.ndarray, width: int, neutral: float, key: str
) -> tuple[float, ...] | None:
    """A `scale` or `offset` with one number for each value. None if it changes nothing."""
    if np.ndim(values) and np.size(values) != width:
        message = f"the list has {np.size(values)} numbers, for {width} values"
        raise Mistake(Code.WRONG_SHAPE, message, f"give {width}, or a single number", (key,))
    if np.all(np.equal(values, neutral)):
        return None
    # As float32, which is what runs: the same keyframe then gives the same fingerprint on every engine.
    return tuple(map(as_float32, np.broadcast_to(values, width)))
