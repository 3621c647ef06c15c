"""A robot's control loop, as pure functions on a batch of one: `observe`, `policy_input`, and then `act`.

`Runtime` calls them on NumPy, and `envspec export` traces them into a graph. They run training's own stages, less the
disturbances that a robot brings itself, and then clip the controls as the simulator did.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from envspec.arrays import clip, join, leaves
from envspec.errors import EnvspecError
from envspec.expressions.evaluation import evaluate
from envspec.expressions.orders import why_no_input
from envspec.layout.layout import (
    JOINTS,
    KEPT_BY_THE_LOOP,
    GroupLayout,
    Layout,
    Structure,
    TermLayout,
    in_reading_order,
    source_in_full,
)
from envspec.layout.robot import Reading
from envspec.stages.actions import as_source, for_env, holding_targets, next_targets, scaled
from envspec.stages.draws import Draws
from envspec.stages.observer import ObservationState, Observer, TermKey, stacked
from envspec.stages.term_stages import TermContext, stages_of
from envspec.stats.statistics import Stats, normalize
from envspec.types import Array, ArrayTree, Namespace


class LoopMemory(NamedTuple):
    """All that the loop keeps from one step to the next."""

    time: Array  # the episode's observations so far; a float32 would stop counting after nine hours at 500 Hz
    action: Array  # the policy's last, as the source `action` gives it
    history: ObservationState | None  # the latest frames and the fixed delays' queues; None before the first
    signals: dict[str, Array | None]  # what each observed signal keeps for `previous`, by its name in full
    base: Array | None = None  # what a relative action is added to; None before the first observation


class LoopInput(NamedTuple):
    """One value that the caller must give at each step."""

    shape: tuple[int, ...]
    source: str | None  # the signal or the command that it is, in full; or None for a term's own raw values
    terms: list[tuple[GroupLayout, TermLayout]]  # those that take it as their raw values


class ControlLoop:
    """The part of a layout that some groups need.

    Attributes:
        structure: The form of the policy's input, with the name of a group in the place of each array.
        shown: The groups in it.
        groups: Those, and the groups whose frames they repeat, in the order in which they are made.
        sources: The width of each command and of each signal with a `from`, by its name in full; and of `JOINTS`, if
            relative actions need positions that no other input has.
        signals: The formulas of each signal that a term reads, by its name in full.
    """

    def __init__(self, layout: Layout, groups: Sequence[str] | None = None) -> None:
        """By default it computes the group `policy`, or all the groups if there is none of that name."""
        self.layout = layout
        self.structure: Structure = layout.structure
        if groups is not None or any(group.name == "policy" for group in layout.groups):
            chosen = sorted(layout.group(name).name for name in groups or ["policy"])
            self.structure = chosen[0] if len(chosen) == 1 else {name: name for name in chosen}
        self.shown = [layout.group(name) for name in leaves(self.structure)]

        needed = {group.name for group in self.shown}
        ordered = in_reading_order(layout)
        for group in reversed(ordered):
            if group.name in needed:
                needed |= {term.frame_of for term in group.terms if term.frame_of}
        self.groups = [group for group in ordered if group.name in needed]

        self._observer, self._fixed_draws = _undisturbed_observer(self.groups)
        self.sources = _source_widths(layout)
        formulas = layout.signals
        self.signals = {name: formulas.only([name]) for name, _ in formulas.outputs} if formulas else {}
        self._joint_places = self._find_joints()
        self._require_clear_orders()
        self._require_one_delay_for_each_sensor()

    def _find_joints(self) -> list[tuple[str | TermKey, int]]:
        """For each joint that relative actions need, the input with its position, and the column there."""
        joints = self.layout.actions.joints
        readings = self.layout.robot.readings if joints and self.layout.robot else {}
        places: dict[Reading, tuple[str | TermKey, int]] = {}
        for given in self.inputs().values():
            origin = self.origin(given)
            if "{" not in origin:  # with `over`, it is not the present position
                key = given.source or (given.terms[0][0].name, given.terms[0][1].name)
                places = {each: (key, column) for column, each in enumerate(readings.get(origin, ()))} | places
        needed = [Reading("position", f"joint {joint}") for joint in joints]
        if places.keys() >= set(needed):
            return [places[reading] for reading in needed]
        self.sources[JOINTS] = len(joints)
        return [(JOINTS, column) for column in range(len(joints))]

    def _require_clear_orders(self) -> None:
        """A caller would give a command's values in the order in which they are written."""
        sources = {given.source for given in self.inputs().values()}
        for command, written in self.layout.unordered:
            if f"command.{command}" in sources:
                raise EnvspecError(why_no_input(command, written))

    def _require_one_delay_for_each_sensor(self) -> None:
        """A signal is one input for all the groups, so a robot cannot make it later for one of them."""
        for source in self.sources:
            if not source.startswith("signal."):
                continue
            delays: dict[str, int] = {}
            for group, term in self.terms():
                needs = set(self.needs(term))
                if source in needs and needs.isdisjoint(KEPT_BY_THE_LOOP):
                    delays[group.name] = min(delays.get(group.name, term.sensor_delay), term.sensor_delay)
            if len(set(delays.values())) > 1:
                early = min(delays, key=delays.__getitem__)
                late = max(delays, key=delays.__getitem__)
                raise EnvspecError(
                    f"the group {late} has {source} with a longer delay than the group {early}, and a robot gives it "
                    f"only once; put both terms in one group, or let {late} read `group.{early}` with that delay. If "
                    "the policy reads only one of them, pass make_runtime that one in groups="
                )

    def first_memory(self) -> LoopMemory:
        """Return the memory with which an episode starts."""
        action = np.zeros((1, self.layout.actions.width), np.float32)
        return LoopMemory(np.zeros((1, 1), np.float64), action, None, {})

    def observe(
        self, xp: Namespace, memory: LoopMemory, sources: Mapping[str, Array], given: Mapping[TermKey, Array]
    ) -> tuple[LoopMemory, dict[TermKey, Array]]:
        """Take in one frame, and return the new memory and the raw values of every term.

        `sources` has the commands and the signals with a `from`, by their names in full, and `given` the raw values of
        the terms that are not to be computed. Each is a row of float64.
        """
        channels = {"time": memory.time, "action": memory.action, **sources}
        raw = dict(given)
        signals = dict(memory.signals)
        for group, term in self.terms():
            if (group.name, term.name) in given:
                continue
            found = channels
            if term.reads in self.signals:
                formulas = self.signals[term.reads]
                inputs = {name: channels[name] for name in formulas.inputs}
                found, signals[term.reads] = evaluate(xp, formulas, inputs, memory.signals.get(term.reads), 1)
            raw[group.name, term.name] = found[term.reads][:, slice(*term.index or (None,))]
        history = self._observer.observe(xp, memory.history, raw, self._fixed_draws)

        base = memory.base
        if self.inputs_with_joints(memory):
            positions = []
            for key, column in self._joint_places:
                values = sources[key] if isinstance(key, str) else raw[key]
                positions.append(values[:, column : column + 1])
            base = holding_targets(self.layout.actions, join(xp, positions))
        return LoopMemory(memory.time + 1, memory.action, history, signals, base), raw

    def inputs_with_joints(self, memory: LoopMemory) -> set[str | TermKey]:
        """Name the inputs from which the next observation takes the joints' positions, for relative actions."""
        if self.layout.actions.relative_to == "control" and memory.history:
            return set()
        return {key for key, _ in self._joint_places}

    def policy_input(self, xp: Namespace, stats: Stats, memory: LoopMemory) -> dict[str, Array]:
        """Return the normalized observation of each group that is shown, from the memory that `observe` gave."""
        assert memory.history
        return normalize(xp, stats, stacked(xp, self.shown, memory.history))

    def act(self, xp: Namespace, memory: LoopMemory, action: ArrayTree) -> tuple[LoopMemory, ArrayTree]:
        """Take the policy's action, and return the new memory and the command for the actuators, in the env's order."""
        actions = self.layout.actions
        action = cast(Array, action)
        if memory.base is None:
            control = for_env(xp, actions, scaled(xp, actions, action))
        else:
            targets = next_targets(xp, actions, memory.base, action)
            control = for_env(xp, actions, targets.astype(action.dtype))
            if actions.relative_to == "control":
                memory = memory._replace(base=targets)
        robot = self.layout.robot
        if robot and robot.control_limits is not None:  # MuJoCo did this in training, and a motor's driver may not
            control = clip(xp, control, *robot.control_limits.astype(control.dtype))
        return memory._replace(action=as_source(xp, actions, action)), control

    def terms(self) -> Iterator[tuple[GroupLayout, TermLayout]]:
        """Yield the terms that have raw values, each with its group. Those that repeat a frame have none."""
        yield from ((group, term) for group in self.groups for term in group.terms if not term.frame_of)

    def needs(self, term: TermLayout) -> Iterable[str]:
        """List what a term's raw values come from: the inputs of its signal, or else its own source."""
        return self.signals[term.reads].inputs if term.reads in self.signals else [term.reads]

    def is_ambiguous(self, source: str) -> bool:
        """Say whether the short name of a signal or a command is also that of a term which does not read it."""
        name = source.partition(".")[2]
        return any(t.name == name and source not in self.needs(t) for group in self.groups for t in group.terms)

    def inputs(self) -> dict[str, LoopInput]:
        """List the least that a caller must give, each under the shortest name by which `Runtime.observe` takes it."""
        short_names = [source.partition(".")[2] for source in self.sources if source != JOINTS]
        inputs: dict[str, LoopInput] = {}
        for group, term in self.terms():
            for source in self.needs(term):
                if source in self.sources:
                    name = source.partition(".")[2]
                    is_clear = short_names.count(name) == 1 and not self.is_ambiguous(source)
                    inputs[name if is_clear else source] = LoopInput((self.sources[source],), source, [])
                elif source not in KEPT_BY_THE_LOOP:
                    namesakes = {(t.source, t.shape) for _, t in self.terms() if t.name == term.name}
                    is_clear = len(namesakes) == 1 and term.name not in short_names
                    name = term.name if is_clear else f"{group.name}.{term.name}"
                    inputs.setdefault(name, LoopInput(term.shape, None, [])).terms.append((group, term))
        if JOINTS in self.sources:
            inputs[JOINTS] = LoopInput((self.sources[JOINTS],), JOINTS, [])
        return inputs

    def origin(self, given: LoopInput) -> str:
        """Say where the values of an input come from in training, such as "joint.position(hip, knee)"."""
        if not given.source:
            return given.terms[0][1].source
        if given.source == JOINTS:
            return source_in_full("joint.position", self.layout.actions.joints, None)
        if self.layout.signals and given.source in self.layout.signals.inputs:
            return self.layout.signals.inputs[given.source].origin
        return next(source_in_full(t.reads, t.labels, None) for _, t in self.terms() if t.reads == given.source)


def _undisturbed_observer(groups: list[GroupLayout]) -> tuple[Observer, Draws]:
    """Training's stages with only the terms' fixed settings, and the values that those get in the place of draws."""
    stages = {}
    draws: dict[tuple[str, ...], np.ndarray] = {}
    for group in groups:
        for term in group.terms:
            key = group.name, term.name
            stages[key] = stages_of(TermContext(term, group.dtype, key, dict(term.fixed)))
            draws |= {(*key, setting): np.full((1, 1), value, np.float32) for setting, value in term.fixed}
    return Observer(tuple(groups), stages), cast(Draws, draws)


def _source_widths(layout: Layout) -> dict[str, int]:
    """The signals with a `from`, and the commands, that the terms need; by their names in full."""
    inputs = layout.signals.inputs if layout.signals else {}
    widths = {name: step.width for name, step in inputs.items() if "." in name}
    for group in layout.groups:
        for term in group.terms:
            if term.reads.startswith("command.") and term.labels:
                widths[term.reads] = len(term.labels)
    return widths
