"""Describes a pipeline for `envspec show`: first as plain data, which `--format json` prints, and then as tables."""

import io
import itertools
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from rich.box import Box
from rich.console import Console
from rich.table import Table

from envspec.layout.layout import ActionLayout, GroupLayout
from envspec.pipeline import Pipeline, program_of
from envspec.sections.base.binding import Binding
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.signals.binding import BoundSignals
from envspec.sections.table import BARE_TERMS, SECTIONS, Spec
from envspec.spec.fields import dump
from envspec.spec.variants import Variant, differences

_MOST_ELEMENTS = 16
# The third of a box's eight rows lies under the headings. It is ASCII, so that it prints in any locale.
_LINE_UNDER_HEADINGS = Box("    \n" * 2 + " -- \n" + "    \n" * 5, ascii=True)


def overview(pipeline: Pipeline) -> dict[str, Any]:
    """Collect the layout, the terms with their nominal values and ranges, and each variant's changes, as JSON data."""
    program = program_of(pipeline)
    layout = pipeline.layout
    training = program.training
    binding = program.binding(training)
    variants = {
        name: {"held_out": variant.held_out, "sweep": variant.sweep, "changes": differences(training, variant)}
        for name, variant in program.document.variants.items()
    }
    disturbances: dict[str, str] = {}
    kept_in_nominal: dict[str, str] = {}
    for address, setting in sorted(training.settings.items()):
        if address[0] != BARE_TERMS:  # those have a table of their own
            table = kept_in_nominal if SECTIONS[address[0]].stays_in_nominal else disturbances
            table[".".join(address)] = str(setting.distribution)
    for name, command in program.spec.commands.items():
        for key in command.given("when", "marker"):
            kept_in_nominal[f"commands.{name}.{key}"] = _one_line(getattr(command, key))

    optional = _signals_and_objective(binding) | {
        "scene": dump(program.spec.scene),
        "terrain": {".".join(path): each.value for path, each in program.training.values_under(("terrain",)).items()},
        "curriculum": {name: dump(entry) for name, entry in program.spec.curriculum.items()},
        "fixed": _fixed_settings(layout.groups),
        "held_actuators": dict(layout.actions.held or ()),
        "task_draws": kept_in_nominal,
        "training": _only_in_training(program.spec),
    }
    return {
        "name": pipeline.name,
        "fingerprint": layout.fingerprint,
        "period_us": layout.period_us,
        "episode_length": binding.episode_length(training),
        "observations": {group.name: _group(group) for group in layout.groups},
        "actions": _actions(layout.actions, binding.wiring.action_space),
        "randomize": _randomize(binding, training),
        "disturbances": disturbances,
        "variants": variants,
    } | {key: part for key, part in optional.items() if part}


def _randomize(binding: Binding, training: Variant) -> dict[str, Any]:
    randomize = binding.section(BoundRandomize)
    terms = {}
    for edit in randomize.edits(training):
        final = randomize.final_range(training, edit.field).of(edit)
        elements = []
        for name, nominal, low, high in zip(edit.labels, randomize.nominal_of(edit), *final, strict=True):
            elements.append({"name": name, "nominal": _finite(nominal), "range": [_finite(low), _finite(high)]})
        terms[".".join(edit.address[1:])] = {
            "target": edit.target,
            "draw": f"{edit.operation} {training.distribution(edit.address)}",
            "per": binding.spec.randomize[edit.name].per,
            "shared": edit.shared,
            "elements": elements,
        }
    return terms


def _signals_and_objective(binding: Binding) -> dict[str, dict[str, Any]]:
    env = binding.spec.env
    bound = binding.section(BoundSignals)
    signals = {}
    for name, signal in binding.spec.signals.items():
        value = _one_line(signal) if isinstance(signal, str) else bound.source_of(name)
        signals[name] = {"value": value, "width": bound.definitions.width(name)}
    return {
        "signals": signals,
        "reward": {name: {"weight": term.weight, "value": _one_line(term.value)} for name, term in env.reward.items()},
        "terminations": {name: _one_line(text) for name, text in env.terminations.items()},
        "truncations": {name: _one_line(text) for name, text in env.truncations.items()},
    }


def _fixed_settings(groups: Iterable[GroupLayout]) -> dict[str, float]:
    """What is left of the terms' settings where they are off."""
    terms = [(f"observations.{group.name}.{term.name}", term) for group in groups for term in group.terms]
    return {f"{path}.{key}": value for path, term in terms for key, value in term.fixed}


def _one_line(expression: str) -> str:
    return " ".join(expression.split())


def _only_in_training(spec: Spec) -> dict[str, str]:
    """The keys that no variant has."""
    rewards = {f"rewards.{key}": json.dumps(value) for key, value in dump(spec.rewards).items()}
    return rewards | ({"episode.stagger": "true"} if spec.episode.stagger else {})


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _actions(actions: ActionLayout, space: Any) -> dict[str, Any]:
    numbers: dict[str, Any] = {}
    if actions.kind == "box":
        numbers = {"low": space.low, "high": space.high, "scale": actions.scale or 1, "offset": actions.offset or 0}
    if actions.clip_ends is not None:
        numbers["clip_low"], numbers["clip_high"] = actions.clip_ends
    if actions.target_ranges:
        numbers["target_low"], numbers["target_high"] = np.transpose(actions.target_ranges)
    by_slot = {key: list(map(_finite, np.resize(values, len(actions.slots)))) for key, values in numbers.items()}
    relative = {"relative_to": actions.relative_to} if actions.relative_to else {}
    return {"kind": actions.kind, "slots": actions.slots} | relative | by_slot


def _group(group: GroupLayout) -> dict[str, Any]:
    terms = [{"name": term.name, "from": term.source, "width": term.width} for term in group.terms]
    settings = {"shape": group.shape, "history": group.history, "order": group.order}
    return settings | {"normalize": bool(group.normalize), "terms": terms, "slots": group.slots()}


def as_text(data: dict[str, Any]) -> str:
    """Lay an overview out for a terminal, with a table for each part that the spec has."""
    period = f", control period {data['period_us'] / 1000:g} ms" if data["period_us"] else ""
    length = f", episodes of at most {data['episode_length']} steps" if data["episode_length"] else ", no time limit"
    parts = [f"{data['name']}: fingerprint {data['fingerprint']}{period}{length}\n"]
    for name, group in data["observations"].items():
        history = f", {group['history']} frames by {group['order']}, oldest first" * (group["history"] > 1)
        title = f"observation {name}: shape {list(group['shape'])}{history}" + ", normalized" * group["normalize"]
        parts.append(text_table(title, ("slots in a frame", "term", "from"), _term_rows(group["terms"])))

    actions = data["actions"]
    numbers = {key: map(_number, actions[key]) for key in actions if key not in ("kind", "slots", "relative_to")}
    relative = f", relative to the {actions['relative_to']}" if "relative_to" in actions else ""
    slots = zip(itertools.count(), actions["slots"], *numbers.values())
    signals = ((name, each["width"], each["value"]) for name, each in data.get("signals", {}).items())
    reward = ((name, f"{each['weight']:g}", each["value"]) for name, each in data.get("reward", {}).items())
    fixed = ((path, f"{value:g}") for path, value in data.get("fixed", {}).items())
    held = ((name, f"{value:g}") for name, value in data.get("held_actuators", {}).items())
    parts += [
        text_table(f"actions: {actions['kind']}{relative}", ("slot", "name", *numbers), slots),
        text_table("actuators that hold the start's keyframe", ("name", "control"), held),
        text_table("scene", ("key", "value"), _scene_rows(data.get("scene", {}))),
        text_table("terrain", ("key", "value"), data.get("terrain", {}).items()),
        text_table("signals", ("signal", "width", "value"), signals),
        text_table("reward", ("term", "weight", "value"), reward),
        text_table("terminations", ("name", "condition"), data.get("terminations", {}).items()),
        text_table("truncations", ("name", "condition"), data.get("truncations", {}).items()),
        text_table("commands and start", ("setting", "draw"), data.get("task_draws", {}).items()),
        text_table(
            "randomize", ("term", "draw", "element", "nominal", "final range"), _element_rows(data["randomize"])
        ),
        text_table("disturbances", ("setting", "draw"), data["disturbances"].items()),
        text_table("kept where they are off, and on the robot", ("setting", "value"), fixed),
        text_table("curriculum", ("entry", "paths", "levels"), _curriculum_rows(data.get("curriculum", {}))),
        text_table("only in training", ("key", "value"), data.get("training", {}).items()),
        text_table("variants", ("variant", "setting", "in training", "here"), _variant_rows(data["variants"])),
    ]
    return "\n".join(filter(None, parts)).rstrip()


def _scene_rows(scene: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, part in scene.items():
        entries = {f"{key}.{name}": each for name, each in part.items()} if isinstance(part, dict) else {}
        for path, value in (entries or {key: part}).items():
            yield path, json.dumps(value, ensure_ascii=False)


def _term_rows(terms: list[dict[str, Any]]) -> Iterator[tuple[Any, ...]]:
    start = 0
    for term in terms:
        stop = start + term["width"]
        yield f"{start}:{stop}", term["name"], term["from"]
        start = stop


def _number(value: float | None) -> str:
    return "unbounded" if value is None else f"{value:.4g}"


def _element_rows(terms: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, term in terms.items():
        notes = ", shared" * term["shared"] + f", per {term['per']}" * (term["per"] != "episode")
        head = (name, f"{term['target']}: {term['draw']}{notes}")
        for element in term["elements"][:_MOST_ELEMENTS]:
            yield *head, element["name"], _number(element["nominal"]), " to ".join(map(_number, element["range"]))
            head = ("", "")
        more = len(term["elements"]) - _MOST_ELEMENTS
        if more > 0:
            yield "", "", f"and {more} more", "", ""


def _curriculum_rows(entries: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, entry in entries.items():
        moves = f"{entry.get('level', 0):g}, until `set_levels` changes them"
        if "schedule" in entry:
            moves = ", ".join(f"{knot['level']:g} at step {knot['step']:,.0f}" for knot in entry["schedule"])
        elif entry.get("adaptive"):
            rule = entry["adaptive"]
            moves = f"from {entry.get('level', 0):g}, up where {rule.get('metric', 'return')} >= {rule['above']:g}"
            if "below" in rule:
                moves += f", down where <= {rule['below']:g}"
        if "from" in entry:
            moves += f"; centred on {entry['from']:g}"
        yield name, ", ".join(entry["of"]), moves


def _variant_rows(variants: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    """A sweep is shown once, with all the values that its points give each setting."""
    merged: dict[str, list[Any]] = {}
    for name, variant in variants.items():
        merged.setdefault(variant["sweep"] or name, []).append(variant)
    for name, points in merged.items():
        label = name + f" ({len(points)} points)" * bool(points[0]["sweep"]) + " (held out)" * points[0]["held_out"]
        before = {path: pair[0] for point in points for path, pair in point["changes"].items()}
        for path in sorted(before):
            values = dict.fromkeys(point["changes"].get(path, (None, before[path]))[1] for point in points)
            yield label, path, before[path], ", ".join(values)
            label = ""
        if not before:
            yield label, "as in training", "", ""


def text_table(title: str, headings: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> str:
    """Lay out a table as plain text. One without rows gives nothing."""
    table = Table(*headings, box=_LINE_UNDER_HEADINGS, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    if not table.rows:
        return ""
    text = io.StringIO()
    Console(file=text, width=400, markup=False, emoji=False, highlight=False, color_system=None).print(table)
    return "\n".join([title, *map(str.rstrip, text.getvalue().splitlines()), ""])
