"""A layout as JSON data, which docs/evaluation.md describes."""

import dataclasses
import math
from typing import Any

from envspec.errors import EnvspecError
from envspec.plan.layout import ActionLayout, GroupLayout, Layout, TermLayout

LAYOUT_VERSION = 1


def layout_to_data(layout: Layout) -> dict[str, Any]:
    return {"version": LAYOUT_VERSION, "fingerprint": layout.fingerprint} | _to_json(dataclasses.asdict(layout))


def layout_from_data(data: dict[str, Any]) -> Layout:
    if data["version"] != LAYOUT_VERSION:
        raise EnvspecError(f"this layout has format version {data['version']}; upgrade envspec to read it")
    groups = []
    for group in data["groups"]:
        terms = tuple(TermLayout(**_from_json(term)) for term in group["terms"])
        groups.append(dataclasses.replace(GroupLayout(**_from_json(group)), terms=terms))
    actions = ActionLayout(**_from_json(data["actions"]))
    return Layout(tuple(groups), _tuples(data["structure"]), actions, data["period_us"])


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _to_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_to_json(item) for item in value]
    return None if value in (math.inf, -math.inf) else value


def _from_json(data: dict[str, Any]) -> dict[str, Any]:
    fields = _tuples(data)
    if clip := fields.get("clip"):
        fields["clip"] = (-math.inf if clip[0] is None else clip[0], math.inf if clip[1] is None else clip[1])
    return fields


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
