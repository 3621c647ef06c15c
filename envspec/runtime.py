"""The observation and action path for a robot's control loop.

It runs the same stages as training does, on NumPy and without a simulator, and leaves out those that are drawn: a robot
brings its own noise and delay.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.plan.layout import GroupLayout, Layout, Levels, TermLayout, in_reading_order
from envspec.sections.actions.stage import as_source, for_env, scaled
from envspec.sections.observations.stage import ObservationState, Observer, stacked
from envspec.sections.observations.term_stages import TermContext, stages_of
from envspec.stages import statistics
from envspec.stages.arrays import leaves, tree_map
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
        self._layout = layout
        if stats is None and not any(group.normalize for group in self._shown):
            stats = statistics.fresh_stats(layout)
        self._stats = statistics.on_host(statistics.frozen_stats(layout, stats))
        self.reset()

    def reset(self) -> None:
        """Forget the history, the last action and the time."""
        self._history: ObservationState | None = None
        self._provided: dict[str, Array] = {
            "action": np.zeros(self._layout.actions.width, np.float32),
            "time": np.zeros(1, np.float32),
        }

    def observe(self, values: Mapping[str, object]) -> Any:
        """Take in one frame of sensor values.

        Args:
            values: Each term's raw values by its name, or by `group.name` where two groups share a name. The runtime
                keeps the `action` and `time` terms itself.

        Returns:
            The policy's input: an array for one group, and a dict for several.

        Raises:
            EnvspecError: If a term is missing or unknown, or its values are not finite or have the wrong shape. A
                refused call changes nothing.
        """
        if not isinstance(values, Mapping):
            raise EnvspecError(f"observe takes a dict of raw values by term: {listing(sorted(self._names))}")
        if unknown := [name for name in values if name not in self._names]:
            known = sorted({term.name for group in self._groups for term in group.terms})
            raise EnvspecError(f"there is no term {unknown[0]!r}; {suggest(str(unknown[0]), known, 'terms')}")
        inputs = {
            (g.name, t.name): self._input(g, t, values)[None] for g in self._groups for t in g.terms if not t.frame_of
        }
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

    def _input(self, group: GroupLayout, term: TermLayout, values: Mapping[str, object]) -> Array:
        for key in (f"{group.name}.{term.name}", term.name):
            if key in values:
                return _checked(f"term {key!r}", values[key], term.shape, term.levels or term.choices)
        if term.reads not in self._provided:
            raise EnvspecError(
                f"term {term.name!r} is missing; give it the values of {term.source}, of shape {term.shape}"
            )
        return self._provided[term.reads][slice(*term.index or (None,))]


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
