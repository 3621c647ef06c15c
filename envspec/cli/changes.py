"""`diff`: what changed between two specs, a line for each key."""

from collections.abc import Iterator
from typing import Any

from envspec.pipeline import Pipeline
from envspec.spec.distributions import KINDS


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
