"""The observation and action path for a robot's control loop: the same stages, on NumPy, without a simulator."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envspec.errors import EnvspecError, listing, suggest
from envspec.plan.layout import GroupLayout, Layout, Levels, TermLayout, in_reading_order
from envspec.stages import actions, observations, statistics
from envspec.stages.arrays import leaves, tree_map
from envspec.stages.statistics import Stats


class Runtime:
    """Call `reset()` when an episode starts, then `observe` and `act` in turn. Nothing has a batch axis.

    It computes the group `policy`; or all groups, if there is none of that name; or those named in `groups`. One group
    comes as an array and several as a dict.
    """

    def __init__(self, layout: Layout, stats: Stats | None = None, groups: Sequence[str] | None = None) -> None:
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
        self._names = {key for g in layout.groups for term in g.terms for key in (term.name, f"{g.name}.{term.name}")}
        self._layout = layout
        if stats is None and not any(group.normalize for group in self._shown):
            stats = statistics.fresh_stats(layout)
        self._stats = statistics.on_host(statistics.frozen_stats(layout, stats))
        self.reset()

    def reset(self) -> None:
        """Forget the history, the last action and the time."""
        self._memory: observations.Memory | None = None
        self._own = {"action": np.zeros(self._layout.actions.width, np.float32), "time": np.zeros(1, np.float32)}

    def observe(self, values: Mapping[str, Any]) -> Any:
        """The policy's input, from each term's raw values by name, or by `group.name` where two groups share a name.

        The runtime keeps the `action` and `time` terms itself. A refused call changes nothing.
        """
        if not isinstance(values, Mapping):
            raise EnvspecError(f"observe takes a dict of raw values by term: {listing(sorted(self._names))}")
        if unknown := [name for name in values if name not in self._names]:
            known = sorted({term.name for group in self._groups for term in group.terms})
            raise EnvspecError(f"there is no term {unknown[0]!r}; {suggest(str(unknown[0]), known, 'terms')}")
        inputs = {
            (g.name, t.name): self._input(g, t, values)[None] for g in self._groups for t in g.terms if not t.frame_of
        }
        self._memory = observations.observe(np, self._groups, self._memory, inputs, observations.Disturbance())
        self._own["time"] = self._own["time"] + 1
        groups = statistics.normalize(np, self._stats, observations.stacked(np, self._shown, self._memory))
        return tree_map(lambda name: groups[name][0], self._structure)

    def act(self, action: Any) -> Any:
        """The command for the actuators, in the env's order, from the policy's action."""
        layout = self._layout.actions
        if layout.kind == "nested":
            batch = tree_map(lambda part: np.array(part)[None], action)
            values = np.concatenate([part.ravel() for part in leaves(batch)])
            _checked("the action", values, (len(layout.slots),), layout.levels)
        else:
            levels = ((0, 2),) * len(layout.slots) if layout.kind == "multi_binary" else layout.levels
            values = _checked("the action", action, layout.shape, levels)
            batch = values.astype(layout.dtype).reshape(1, *layout.shape)
        self._own["action"] = actions.encoded(np, layout, batch)[0]
        return tree_map(lambda part: part[0], actions.for_env(np, layout, actions.scaled(layout, batch, None)))

    def _input(self, group: GroupLayout, term: TermLayout, values: Mapping[str, Any]) -> np.ndarray:
        for key in (f"{group.name}.{term.name}", term.name):
            if key in values:
                return _checked(f"term {key!r}", values[key], term.shape, term.levels or term.choices)
        if term.reads not in self._own:
            raise EnvspecError(
                f"term {term.name!r} is missing; give it the values of {term.source}, of shape {term.shape}"
            )
        return self._own[term.reads][slice(*term.index or (None,))]


def _checked(what: str, given: Any, shape: tuple[int, ...], levels: Levels | None) -> np.ndarray:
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
