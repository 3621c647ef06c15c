"""Stores a layout as JSON data, in `layout.json` and beside statistics. docs/formats.md describes the format."""

import dataclasses
import math
from typing import Any

import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.expressions.formulas import Formulas, Operation
from envspec.layout.layout import OPTIONAL_ACTION_KEYS, ActionLayout, GroupLayout, Layout, TermLayout
from envspec.layout.robot import Actuator, Joint, Reading, Robot

LAYOUT_VERSION = 1

# The keys that every stored layout has. The dataclasses have defaults for most, which would hide that one is lost.
_TERM_KEYS = {"name", "reads", "shape", "index", "labels", "levels", "offset", "scale", "clip", "choices"}
_GROUP_KEYS = {"name", "terms", "dtype", "flatten", "history", "order", "axis", "normalize"}
_ACTION_KEYS = {"kind", "slots", "shape", "dtype", "levels", "masked", "to_env", "offset", "scale", "clip"}


def layout_to_data(layout: Layout) -> dict[str, Any]:
    """Turn a layout into plain data, with the format's version and the fingerprint. An infinite end becomes None."""
    data = _to_json(dataclasses.asdict(layout))

    # The newer keys are left out unless they are set, so that other specs' files stay as the first release wrote them.
    _drop_unset(data, ("signals", "robot", "unordered"))
    _drop_unset(data["actions"], OPTIONAL_ACTION_KEYS)
    for group in data["groups"]:
        for term in group["terms"]:
            _drop_unset(term, ("options", "meaning", "fixed", "sensor_delay"))
    if "signals" in data:
        data["signals"]["outputs"] = dict(data["signals"]["outputs"])
        for step in data["signals"]["steps"]:
            _drop_unset(step, tuple(step))
    return {"version": LAYOUT_VERSION, "fingerprint": layout.fingerprint} | data


def _drop_unset(data: dict[str, Any], keys: tuple[str, ...]) -> None:
    for key in keys:
        if not data[key]:
            del data[key]


def require_known_version(data: object, origin: object) -> None:
    """Refuse a layout that a later release wrote to the file `origin`. The data may be damaged."""
    if isinstance(data, dict) and type(data.get("version")) is int and data["version"] > LAYOUT_VERSION:
        raise EnvspecError(f"the layout in {origin} has format version {data['version']}; upgrade envspec to read it")


def layout_from_data(data: dict[str, Any]) -> Layout:
    """Undo `layout_to_data`. Call it within `files.decoding`, which turns its errors into one that names the file."""
    if data["version"] != LAYOUT_VERSION:
        raise ValueError(f"its layout has version {data['version']!r}")
    groups = []
    for group in data["groups"]:
        terms = tuple(TermLayout(**_from_json(term, _TERM_KEYS)) for term in group["terms"])
        groups.append(dataclasses.replace(GroupLayout(**_from_json(group, _GROUP_KEYS)), terms=terms))
    actions = ActionLayout(**_from_json(data["actions"], _ACTION_KEYS))
    signals = signals_from_data(data["signals"]) if "signals" in data else None
    robot = _robot_from_data(data["robot"]) if "robot" in data else None
    unordered = tuple(dict(_tuples(data.get("unordered", []))).items())
    layout = Layout(tuple(groups), _tuples(data["structure"]), actions, data["period_us"], signals, robot, unordered)

    if layout.fingerprint != data["fingerprint"]:
        raise ValueError("its layout does not match its fingerprint")
    _check_beyond_fingerprint(layout)
    return layout


def signals_from_data(data: dict[str, Any]) -> Formulas:
    """Rebuild the formulas of a stored layout."""
    steps = tuple(Operation(**_tuples(step)) for step in data["steps"])
    return Formulas(steps, tuple(sorted(dict(data["outputs"]).items())))


def _robot_from_data(data: dict[str, Any]) -> Robot:
    fields = _tuples(data)
    fields["joints"] = tuple(Joint(**joint) for joint in fields["joints"])
    fields["actuators"] = tuple(Actuator(**actuator) for actuator in fields["actuators"])
    readings = dict(fields["readings"])
    fields["readings"] = {source: tuple(Reading(*each) for each in own) for source, own in readings.items()}
    for key in ("tendons", "sites"):
        fields[key] = dict(fields.get(key, {}))
    return Robot(**fields)


def _check_beyond_fingerprint(layout: Layout) -> None:
    """The fingerprint leaves out names, dtypes and the env's order of actions, so these must at least fit together."""
    actions = layout.actions
    slots = list(range(len(actions.slots) + len(actions.held or ())))
    if actions.to_env is not None and (sorted(actions.to_env) != slots or np.asarray(actions.to_env).dtype.kind != "i"):
        raise ValueError("to_env is not an order of the action's slots")
    count = len(actions.slots)
    if not isinstance(actions.shape, tuple) or (actions.kind != "nested" and math.prod(actions.shape) != count):
        raise ValueError("the action's shape does not fit its slots")

    if sorted(_group_names(layout.structure)) != sorted(group.name for group in layout.groups):
        raise ValueError("the structure does not name each group once")
    if layout.robot:
        _check_control_limits(layout.robot, len(slots))
    for dtype in (actions.dtype, *(group.dtype for group in layout.groups)):
        if str(np.dtype(dtype)) != dtype:
            raise ValueError(f"{dtype!r} is not a dtype")
    for group in layout.groups:
        if group.order not in ("frame", "term") or not isinstance(group.flatten, bool):
            raise ValueError(f"the group {group.name} has an unknown order or flatten")
        if len({term.name for term in group.terms if isinstance(term.name, str)}) < len(group.terms):
            raise ValueError(f"the terms of {group.name} do not each have a name")
        for term in group.terms:
            if term.meaning and not (layout.signals and layout.signals.meaning(term.reads) == term.meaning):
                raise ValueError(f"the steps of {term.reads} do not match its fingerprint")
            _check_fixed_settings(term)


def _check_control_limits(robot: Robot, slots: int) -> None:
    if robot.acts_on_controls and len(robot.actuators) != slots:
        raise ValueError("the actuators do not fit the action's slots")
    for actuator in robot.actuators:
        for low, high in dict(actuator.limits).values():
            if not -math.inf < low <= high:
                raise ValueError(f"a limit of the actuator {actuator.name} is not a range")


def _check_fixed_settings(term: TermLayout) -> None:
    for key, value in term.fixed:
        if key not in ("noise", "bias", "delay", "dropout") or not math.isfinite(value):
            raise ValueError(f"the term {term.name} cannot have a fixed {key} of {value}")
        if key == "delay" and not (value > 0 and value == int(value)):
            raise ValueError(f"the term {term.name} cannot have a delay of {value}")


def _group_names(structure: object) -> list[str]:
    if isinstance(structure, dict | tuple):
        parts = structure.values() if isinstance(structure, dict) else structure
        return [name for part in parts for name in _group_names(part)]
    return [str(structure)]


def _to_json(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    return None if value in (math.inf, -math.inf) else value


def _from_json(data: dict[str, Any], required: set[str]) -> dict[str, Any]:
    missing = required - data.keys()
    if missing:
        raise LookupError(f"its layout lacks {listing(sorted(missing))}")
    fields = _tuples(data)
    if fields.get("clip"):
        fields["clip"] = _with_open_ends(fields["clip"])
    for key in ("clip_by_slot", "target_ranges"):
        if fields.get(key):
            fields[key] = tuple(map(_with_open_ends, fields[key]))
    return fields


def _with_open_ends(clip: tuple[float | None, ...]) -> tuple[float, float]:
    low = -math.inf if clip[0] is None else clip[0]
    high = math.inf if clip[1] is None else clip[1]
    return low, high


def _tuples(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
