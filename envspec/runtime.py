"""The observation and action path for a robot's control loop.

It checks what the caller gives, and holds the memory of `control_loop`, which computes all the rest on NumPy.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envspec.arrays import leaves, tree_map
from envspec.control_loop import ControlLoop, LoopMemory
from envspec.errors import EnvspecError, listing, suggest
from envspec.layout.layout import JOINTS, KEPT_BY_THE_LOOP, GroupLayout, Layout, TermLayout
from envspec.layout.robot_metadata import robot_metadata
from envspec.pickling import reduced
from envspec.stages.observer import ObservationState
from envspec.stats import statistics
from envspec.stats.statistics import Stats
from envspec.types import DiscreteValues


class Runtime:
    """Turns a robot's sensor values into a policy's input, and the policy's action into motor commands.

    Call `reset()` when an episode starts, then `observe` and `act` in turn. Nothing has a batch axis.
    """

    def __init__(self, layout: Layout, stats: Stats | None = None, groups: Sequence[str] | None = None) -> None:
        """Make a runtime. `Pipeline.make_runtime` and a generated package's `make_runtime` call this.

        Args:
            stats: Training's statistics. They are needed if one of the groups is normalized.
            groups: The groups to compute. Default: the group `policy`, or all of them if there is none of that name.

        Raises:
            EnvspecError: If a group does not exist, or the statistics are missing or belong to another layout.
        """
        self._layout = layout
        self._groups = None if groups is None else list(groups)
        self._loop = ControlLoop(layout, groups)
        self._names: set[str] = set()
        for group in layout.groups:
            for term in group.terms:
                self._names |= {term.name, f"{group.name}.{term.name}"}

        if stats is None and not any(group.normalize for group in self._loop.shown):
            stats = statistics.fresh_stats(layout)
        self._stats = statistics.on_host(statistics.frozen_stats(layout, stats))
        self.reset()

    def __repr__(self) -> str:
        shown = listing(group.name for group in self._loop.shown)
        inputs = listing(self._loop.inputs())
        return f"<Runtime of {self._layout.fingerprint}: makes {shown} from {inputs}>"

    def __reduce__(self) -> tuple[object, ...]:
        data = {"layout": self._layout, "stats": self._stats, "groups": self._groups} | self._memory._asdict()
        if data["base"] is None:  # only relative actions have one
            del data["base"]
        data["history"] = self._memory.history and tuple(self._memory.history)
        return reduced("Runtime", data)

    @property
    def metadata(self) -> dict[str, Any]:
        """What a robot's driver must set: `control_period`, `actuators` and `joints`, as an exported graph has them."""
        return robot_metadata(self._layout)

    def reset(self) -> None:
        """Forget the history, the last action and targets, the time, and what the signals keep for `previous`."""
        self._memory = self._loop.first_memory()

    def observe(self, values: Mapping[str, object]) -> Any:
        """Take in one frame of sensor values.

        Args:
            values: Each term's raw values by its name, or by `group.name` where two groups share a name. The runtime
                keeps the `action` and `time` terms itself. It also computes the terms that read a signal or a command,
                from the commands and from the raw values of the signals that have a `from`. Give those by their names,
                or as `signal.NAME` and `command.NAME` where that name is also another term's. A measurement is such
                a signal, and what it measures is not needed.

        Returns:
            The policy's input: an array for one group, and a dict for several.

        Raises:
            EnvspecError: If a term is missing or unknown, or its values are not finite or have the wrong shape. A
                refused call changes nothing.
        """
        if not isinstance(values, Mapping):
            raise EnvspecError(f"observe takes a dict of raw values by term: {listing(sorted(self._names))}")

        given = {self._meaning_of(name): each for name, each in values.items()}
        sources = {}
        for name in given.keys() & self._loop.sources.keys():
            sources[name] = _checked(name, given[name], (self._loop.sources[name],), None)[None]
        terms = {}
        for group, term in self._loop.terms():
            key = self._key_of(group, term, given)
            if key:
                levels = term.levels or term.choices
                terms[group.name, term.name] = _checked(f"term {key!r}", given[key], term.shape, levels)[None]
            else:
                self._require_sources(term, given)
        self._require_joints(sources)

        with np.errstate(all="ignore"):  # a signal that is not finite is refused just below
            memory, raw = self._loop.observe(np, self._memory, sources, terms)
        for group, term in self._loop.terms():
            if term.reads in self._loop.signals:
                _checked(term.reads, raw[group.name, term.name][0], term.shape, None)

        self._memory = memory
        groups = self._loop.policy_input(np, self._stats, memory)
        return tree_map(lambda name: groups[name][0], self._loop.structure)

    def act(self, action: Any) -> Any:
        """Make the actuators' command: the action scaled, offset and clipped, also to `ctrlrange`, in the env's order.

        Raises:
            EnvspecError: If the action has the wrong shape, is not finite, or is none of the choices; or if it is
                relative, and the episode has had no observation.
        """
        layout = self._layout.actions
        if layout.relative_to and self._memory.base is None:
            raise EnvspecError("a relative action starts from the joints' positions; call observe before act")
        if layout.kind == "nested":
            batch = tree_map(lambda part: np.array(part)[None], action)
            values = np.concatenate([part.ravel() for part in leaves(batch)])
            _checked("the action", values, (len(layout.slots),), layout.levels)
        else:
            levels = ((0, 2),) * len(layout.slots) if layout.kind == "multi_binary" else layout.levels
            values = _checked("the action", action, layout.shape, levels)
            batch = values.astype(layout.dtype).reshape(1, *layout.shape)
        self._memory, control = self._loop.act(np, self._memory, batch)
        return tree_map(lambda part: part[0], control)

    def _meaning_of(self, name: str) -> str:
        """The term that a key of `observe` names, or the signal or the command in full."""
        for source in (f"signal.{name}", f"command.{name}"):
            if source in self._loop.sources:
                if self._loop.is_ambiguous(source):
                    self._refuse_ambiguous(name, source)
                return source
        if name not in self._names and name not in self._loop.sources:
            known = {term.name for group in self._loop.groups for term in group.terms}
            known |= {source if source == JOINTS else source.partition(".")[2] for source in self._loop.sources}
            raise EnvspecError(f"there is no term {name!r}; {suggest(str(name), sorted(known), 'terms')}")
        return name

    def _refuse_ambiguous(self, name: str, source: str) -> None:
        for group in self._loop.groups:
            if any(term.name == name and source not in self._loop.needs(term) for term in group.terms):
                hint = f"give the values as {source!r} and as '{group.name}.{name}'"
                raise EnvspecError(f"{name!r} is ambiguous; {hint}")

    def _key_of(self, group: GroupLayout, term: TermLayout, given: Mapping[str, object]) -> str | None:
        """The key under which the caller has given a term's own raw values, if any."""
        for key in (f"{group.name}.{term.name}", term.name):
            if key in given and key not in self._loop.sources:
                return key
        return None

    def _require_sources(self, term: TermLayout, given: Mapping[str, object]) -> None:
        """Refuse a call that lacks what a term is computed from."""
        for name in self._loop.needs(term):
            if name in KEPT_BY_THE_LOOP:
                continue
            if name not in self._loop.sources:
                raise EnvspecError(
                    f"term {term.name!r} is missing; give it the values of {term.source}, of shape {term.shape}"
                )
            if name not in given:
                formulas = self._loop.signals.get(term.reads)
                source = formulas.inputs[name].origin if formulas else name
                raise EnvspecError(
                    f"{name.partition('.')[2]!r} is missing, and the term {term.name!r} needs it; "
                    f"give it the values of {source}, of shape {(self._loop.sources[name],)}"
                )

    def _require_joints(self, sources: Mapping[str, object]) -> None:
        """Refuse a call that lacks the positions to which a relative action is added."""
        needed = self._loop.inputs_with_joints(self._memory)
        if all(key in sources for key in needed if isinstance(key, str)):
            return
        name, missing = next(
            (name, each) for name, each in self._loop.inputs().items() if each.source in needed - sources.keys()
        )
        raise EnvspecError(
            f"{name!r} is missing, and `actions.relative_to` needs it; "
            f"give it the values of {self._loop.origin(missing)}, of shape {missing.shape}"
        )


def from_pickled(data: dict[str, Any]) -> Runtime:
    """Rebuild a pickled runtime, which goes on with its episode."""
    runtime = Runtime(data["layout"], data["stats"], data["groups"])
    history = data["history"] and ObservationState(*data["history"])
    runtime._memory = LoopMemory(data["time"], data["action"], history, data["signals"], data.get("base"))
    return runtime


def set_time(runtime: Runtime, time: int) -> None:
    """Move a runtime's clock, to try a late step without waiting for it. This is no part of the public interface."""
    runtime._memory = runtime._memory._replace(time=np.full((1, 1), time, np.float64))


def _checked(what: str, given: object, shape: tuple[int, ...], levels: DiscreteValues | None) -> np.ndarray:
    """A flat copy of the values."""
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise EnvspecError(f"{what} must be numbers of shape {shape}; got {given!r:.60}") from None
    if values.shape != shape and not (math.prod(shape) == 1 and values.shape in ((), (1,))):
        raise EnvspecError(f"{what} has shape {values.shape}, and must have {shape}")
    values = values.ravel()
    finite = np.abs(values) <= np.finfo(np.float32).max
    if not finite.all():
        raise EnvspecError(f"{what} is not finite: value {finite.argmin()} is {values[finite.argmin()]}")
    if not levels:
        return values
    for value, (first, size) in zip(values.tolist(), levels, strict=True):
        if size and not (value.is_integer() and first <= value < first + size):
            raise EnvspecError(f"{what} is {value:g}, and must be a whole number from {first} to {first + size - 1}")
    return values
