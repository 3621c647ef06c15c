"""The observation and action path for a robot's control loop.

It runs the same stages as training does, on NumPy and without a simulator, and leaves out those that are drawn: a robot
brings its own noise and delay.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.plan.layout import GroupLayout, Layout, Levels, TermLayout, in_reading_order
from envspec.sections.actions.stage import as_source, for_env, scaled
from envspec.sections.observations.stage import ObservationState, Observer, stacked
from envspec.sections.observations.term_stages import TermContext, stages_of
from envspec.stages import statistics
from envspec.stages.arrays import leaves, tree_map
from envspec.stages.channels import evaluate
from envspec.stages.draws import NO_DRAWS
from envspec.stages.statistics import Stats
from envspec.types import Array


class Runtime:
    """Turns a robot's sensor values into a policy's input, and the policy's action into motor commands.

    Call `reset()` when an episode starts, then `observe` and `act` in turn. Nothing has a batch axis.
    """

    def __init__(self, layout: Layout, stats: Stats | None = None, groups: Sequence[str] | None = None) -> None:
        """Make a runtime. `Pipeline.make_runtime` and a generated package's `make_runtime` call this.

        Args:
            layout: What the policy sees and does.
            stats: Training's statistics. They are needed if one of the groups is normalized.
            groups: The groups to compute. Default: the group `policy`, or all of them if there is none of that name.

        Raises:
            EnvspecError: If a group does not exist, or the statistics are missing or belong to another layout.
        """
        names = [group.name for group in layout.groups]
        if groups is None and "policy" not in names:
            self._structure = layout.structure
        else:
            chosen = sorted(layout.group(name).name for name in groups or ["policy"])
            self._structure = chosen[0] if len(chosen) == 1 else {name: name for name in chosen}
        self._shown = [layout.group(name) for name in leaves(self._structure)]
        needed, ordered = {group.name for group in self._shown}, in_reading_order(layout)
        for group in reversed(ordered):
            needed |= {term.frame_of for term in group.terms if term.frame_of and group.name in needed}
        self._groups = [group for group in ordered if group.name in needed]
        stages = {(g.name, t.name): stages_of(TermContext(t, g.dtype)) for g in self._groups for t in g.terms}
        self._observer = Observer(tuple(self._groups), stages)
        self._names = {key for g in layout.groups for term in g.terms for key in (term.name, f"{g.name}.{term.name}")}
        self._layout, self._sources = layout, _source_widths(layout)
        self._signals = (
            {name: layout.signals.only([name]) for name, _ in layout.signals.outputs} if layout.signals else {}
        )
        if stats is None and not any(group.normalize for group in self._shown):
            stats = statistics.fresh_stats(layout)
        self._stats = statistics.on_host(statistics.frozen_stats(layout, stats))
        self.reset()

    def reset(self) -> None:
        """Forget the history, the last action, the time, and what the signals keep for `previous`."""
        self._signal_memory: dict[str, Array | None] = {}
        self._history: ObservationState | None = None
        self._provided: dict[str, Array] = {
            "action": np.zeros(self._layout.actions.width, np.float32),
            "time": np.zeros(1, np.float32),
        }

    def observe(self, values: Mapping[str, object]) -> Any:
        """Take in one frame of sensor values.

        Args:
            values: Each term's raw values by its name, or by `group.name` where two groups share a name. The runtime
                keeps the `action` and `time` terms itself. It also computes the terms that read a signal or a command,
                from the commands and from the raw values of the signals that have a `from`. Give those by their names,
                or as `signal.NAME` and `command.NAME` where that name is also another term's.

        Returns:
            The policy's input: an array for one group, and a dict for several.

        Raises:
            EnvspecError: If a term is missing or unknown, or its values are not finite or have the wrong shape. A
                refused call changes nothing.
        """
        if not isinstance(values, Mapping):
            raise EnvspecError(f"observe takes a dict of raw values by term: {listing(sorted(self._names))}")
        given, channels = {self._meaning_of(name): each for name, each in values.items()}, dict(self._provided)
        for name in given.keys() & self._sources.keys():
            channels[name] = _checked(name, given[name], (self._sources[name],), None)
        memory: dict[str, Array | None] = {}
        inputs = {
            (group.name, term.name): self._input(group, term, given, channels, memory)[None]
            for group in self._groups
            for term in group.terms
            if not term.frame_of
        }
        self._signal_memory |= memory
        self._history = self._observer.observe(np, self._history, inputs, NO_DRAWS)
        self._provided["time"] = self._provided["time"] + 1
        groups = statistics.normalize(np, self._stats, stacked(np, self._shown, self._history))
        return tree_map(lambda name: groups[name][0], self._structure)

    def act(self, action: Any) -> Any:
        """Turn the policy's action into the command for the actuators.

        Args:
            action: The policy's action.

        Returns:
            The command, scaled, offset and clipped, in the env's order.

        Raises:
            EnvspecError: If the action has the wrong shape, is not finite, or is none of the choices.
        """
        layout = self._layout.actions
        if layout.kind == "nested":
            batch = tree_map(lambda part: np.array(part)[None], action)
            values = np.concatenate([part.ravel() for part in leaves(batch)])
            _checked("the action", values, (len(layout.slots),), layout.levels)
        else:
            levels = ((0, 2),) * len(layout.slots) if layout.kind == "multi_binary" else layout.levels
            values = _checked("the action", action, layout.shape, levels)
            batch = values.astype(layout.dtype).reshape(1, *layout.shape)
        self._provided["action"] = as_source(np, layout, batch)[0]
        return tree_map(lambda part: part[0], for_env(np, layout, scaled(layout, batch)))

    def _meaning_of(self, name: str) -> str:
        """The term that a key of `observe` names, or the signal or the command in full."""
        source = next((each for each in (f"signal.{name}", f"command.{name}") if each in self._sources), None)
        if source is None:
            if name not in self._names and name not in self._sources:
                known = {term.name for group in self._groups for term in group.terms}
                known |= {each.partition(".")[2] for each in self._sources}
                raise EnvspecError(f"there is no term {name!r}; {suggest(str(name), sorted(known), 'terms')}")
            return name
        for group in self._groups:
            if any(term.name == name and source not in self._needs(term) for term in group.terms):
                raise EnvspecError(f"{name!r} is ambiguous; give the values as {source!r} and as '{group.name}.{name}'")
        return source

    def _needs(self, term: TermLayout) -> Iterable[str]:
        return self._signals[term.reads].inputs if term.reads in self._signals else [term.reads]

    def _input(
        self,
        group: GroupLayout,
        term: TermLayout,
        given: Mapping[str, object],
        channels: Mapping[str, Array],
        memory: dict[str, Array | None],
    ) -> Array:
        """One term's raw values. If they are computed, what the signal keeps for the next step goes into `memory`."""
        for key in (f"{group.name}.{term.name}", term.name):
            if key in given and key not in self._sources:
                return _checked(f"term {key!r}", given[key], term.shape, term.levels or term.choices)
        formulas = self._signals.get(term.reads)
        for name in (name for name in self._needs(term) if name not in channels):
            if name not in self._sources:
                raise EnvspecError(
                    f"term {term.name!r} is missing; give it the values of {term.source}, of shape {term.shape}"
                )
            source, width = formulas.inputs[name].source if formulas else name, self._sources[name]
            raise EnvspecError(
                f"{name.partition('.')[2]!r} is missing, and the term {term.name!r} needs it; "
                f"give it the values of {source}, of shape {(width,)}"
            )
        if not formulas:
            return channels[term.reads][slice(*term.index or (None,))]
        inputs = {name: channels[name][None] for name in formulas.inputs}
        results, memory[term.reads] = evaluate(np, formulas, inputs, self._signal_memory.get(term.reads), 1)
        return _checked(term.reads, results[term.reads][0, slice(*term.index or (None,))], term.shape, None)


def _source_widths(layout: Layout) -> dict[str, int]:
    """The signals with a `from`, and the commands, that the terms need; by their names in full."""
    widths = {name: step.width for name, step in layout.signals.inputs.items() if "." in name} if layout.signals else {}
    terms = (term for group in layout.groups for term in group.terms)
    return widths | {
        term.reads: len(term.labels) for term in terms if term.reads.startswith("command.") and term.labels
    }


def _checked(what: str, given: object, shape: tuple[int, ...], levels: Levels | None) -> np.ndarray:
    """A flat copy of the values."""
    try:
        values = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise EnvspecError(f"{what} must be numbers of shape {shape}; got {given!r:.60}") from None
    if values.shape != shape and not (math.prod(shape) == 1 and values.shape in ((), (1,))):
        raise EnvspecError(f"{what} has shape {values.shape}, and must have {shape}")
    values = values.ravel()
    if not (finite := np.abs(values) <= np.finfo(np.float32).max).all():
        raise EnvspecError(f"{what} is not finite: value {finite.argmin()} is {values[finite.argmin()]}")
    for value, (first, size) in zip(values.tolist(), levels, strict=True) if levels else ():
        if size and not (value.is_integer() and first <= value < first + size):
            raise EnvspecError(f"{what} is {value:g}, and must be a whole number from {first} to {first + size - 1}")
    return values
