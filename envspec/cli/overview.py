"""`show` and `diff`: a pipeline as data, and that as text."""

import io
import math
from collections.abc import Iterable, Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from envspec.pipeline import Pipeline
from envspec.plan.layout import GroupLayout
from envspec.spec.distributions import KINDS
from envspec.spec.variants import differences

_MOST_ELEMENTS = 16


def overview(pipeline: Pipeline) -> dict[str, Any]:
    program, layout = pipeline._program, pipeline.layout
    training = program.training
    binding = program.binding(training)
    terms = {}
    for edit in binding.edits(training):
        nominal = binding.source.nominal(edit.field).ravel()[edit.cells] * edit.sign
        rows = zip(edit.labels, nominal, *binding.reach(training, edit.field).of(edit), strict=True)
        terms[edit.name] = {
            "target": edit.target,
            "draw": f"{edit.operation} {training.distribution(('randomize', edit.name))}",
            "per": training.terms["randomize", edit.name].per,
            "shared": edit.shared,
            "elements": [
                {"name": name, "nominal": _finite(n), "range": [_finite(low), _finite(high)]}
                for name, n, low, high in rows
            ],
        }
    variants = {
        name: {"held_out": variant.held_out, "sweep": variant.sweep, "changes": differences(training, variant)}
        for name, variant in program.document.variants.items()
    }
    return {
        "name": pipeline.name,
        "fingerprint": layout.fingerprint,
        "period_us": layout.period_us,
        "observations": {group.name: _group(group) for group in layout.groups},
        "actions": {"kind": layout.actions.kind, "slots": layout.actions.slots},
        "randomize": terms,
        "disturbances": {
            ".".join(a): str(s.distribution) for a, s in sorted(training.settings.items()) if a[0] != "randomize"
        },
        "variants": variants,
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _group(group: GroupLayout) -> dict[str, Any]:
    terms = [{"name": term.name, "from": term.source, "width": term.width} for term in group.terms]
    settings = {
        "shape": group.shape,
        "history": group.history,
        "order": group.order,
        "normalize": bool(group.normalize),
    }
    return settings | {"terms": terms, "slots": group.slots()}


def as_text(data: dict[str, Any]) -> str:
    period = f", control period {data['period_us'] / 1000:g} ms" if data["period_us"] else ""
    parts = [f"{data['name']}: fingerprint {data['fingerprint']}{period}\n"]
    for name, group in data["observations"].items():
        history = f", {group['history']} frames by {group['order']}, oldest first" * (group["history"] > 1)
        title = f"observation {name}: shape {list(group['shape'])}{history}" + ", normalized" * group["normalize"]
        parts.append(_table(title, ("slots in a frame", "term", "from"), _term_rows(group["terms"])))
    parts.append(_table(f"actions: {data['actions']['kind']}", ("slot", "name"), enumerate(data["actions"]["slots"])))
    parts.append(
        _table("randomize", ("term", "draw", "element", "nominal", "final range"), _element_rows(data["randomize"]))
    )
    parts.append(_table("disturbances", ("setting", "draw"), data["disturbances"].items()))
    parts.append(_table("variants", ("variant", "setting", "in training", "here"), _variant_rows(data["variants"])))
    return "\n".join(filter(None, parts)).rstrip()


def _term_rows(terms: list[dict[str, Any]]) -> Iterator[tuple[Any, ...]]:
    start = 0
    for term in terms:
        yield f"{start}:{(start := start + term['width'])}", term["name"], term["from"]


def _element_rows(terms: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    def number(value: float | None) -> str:
        return "unbounded" if value is None else f"{value:.4g}"

    for name, term in terms.items():
        notes = ", shared" * term["shared"] + f", per {term['per']}" * (term["per"] != "episode")
        head = (name, f"{term['target']}: {term['draw']}{notes}")
        for element in term["elements"][:_MOST_ELEMENTS]:
            yield *head, element["name"], number(element["nominal"]), " to ".join(map(number, element["range"]))
            head = ("", "")
        if (more := len(term["elements"]) - _MOST_ELEMENTS) > 0:
            yield "", "", f"and {more} more", "", ""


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


def _table(title: str, headings: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> str:
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    text = io.StringIO()
    Console(file=text, width=400, markup=False, emoji=False, highlight=False, color_system=None).print(table)
    return "\n".join([title, *map(str.rstrip, text.getvalue().splitlines()), ""]) if table.rows else ""


def spec_changes(old: Pipeline, new: Pipeline) -> list[str]:
    before, after = (dict(_flat(pipeline._program.document.data, "")) for pipeline in (old, new))
    lines = []
    for path in sorted(before | after):
        if path not in after or path not in before:
            lines.append(f"- {path}: {before[path]}" if path in before else f"+ {path}: {after[path]}")
        elif before[path] != after[path]:
            lines.append(f"~ {path}: {before[path]} -> {after[path]}")
    return lines


def _flat(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and len(value) == 1 and len(value.get("choice") or ()) == 1:
        yield path, value["choice"][0]
    elif isinstance(value, dict) and value and not value.keys() <= set(KINDS):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}".lstrip("."))
    elif path.endswith(".terms") and isinstance(value, list):
        yield path, [term["name"] for term in value]
        for term in value:
            yield from _flat(
                {key: item for key, item in term.items() if key != "name"},
                f"{path.removesuffix('.terms')}.{term['name']}",
            )
    else:
        yield path, value
