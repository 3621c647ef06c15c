"""`diff`: what changed between two specs, a line for each key."""

import json
from collections.abc import Iterator
from pathlib import Path

from envspec.frontend.places import is_distribution, is_keyword
from envspec.layout.changes import layout_changes, lesser_changes
from envspec.lock.env_record import other_variant_models, variant_hashes
from envspec.pipeline import Pipeline, program_of
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import KeyPath


def spec_changes(old: Pipeline, new: Pipeline) -> list[str]:
    """Give a line for each key of the merged specs that is gone (`-`), new (`+`) or changed (`~`), sorted by path."""
    before = dict(_flat(program_of(old).document.data, ()))
    after = dict(_flat(program_of(new).document.data, ()))
    for path in _naming_same_files(old, new):
        after[path] = before[path]
    lines = []
    for name, path in sorted((_dotted(path), path) for path in before | after):
        if path not in after:
            lines.append(f"- {name}: {before[path]}")
        elif path not in before:
            lines.append(f"+ {name}: {after[path]}")
        # Compared as JSON, because to Python 1, 1.0 and true are equal, and to an env they need not be.
        elif json.dumps(before[path], sort_keys=True) != json.dumps(after[path], sort_keys=True):
            show = repr if str(before[path]) == str(after[path]) else str
            lines.append(f"~ {name}: {show(before[path])} -> {show(after[path])}")

    hashes = [program.opened_env(program.training).model_hash for program in map(program_of, (old, new))]
    if all(hashes) and hashes[0] != hashes[1]:
        lines.append(f"~ the compiled model: {hashes[0]} -> {hashes[1]}")
    before_by_variant = variant_hashes(old)
    after_by_variant = variant_hashes(new)
    for name in other_variant_models(before_by_variant, after_by_variant):
        lines.append(f"~ the compiled model of {name}: {before_by_variant[name]} -> {after_by_variant[name]}")
    return lines


def policy_verdict(old: Pipeline, new: Pipeline, changes: list[str]) -> tuple[bool, str]:
    """Say whether a policy of one spec runs on another, and why. `changes` are their `spec_changes`."""
    reasons = layout_changes(old.layout, new.layout)
    if reasons:
        return False, "\n  ".join(["A trained policy does not survive:", *reasons])
    lines = [f"A trained policy survives: the fingerprint stays {new.layout.fingerprint}."]
    lesser = lesser_changes(old.layout, new.layout)
    if lesser:
        lines.append("\n  ".join(["But it was not trained with these changes:", *lesser]))
    if any(line[2:].startswith(("env", "scene", "wrappers")) for line in changes):
        lines.append(
            "But the env itself differs, and may give the same slots another meaning: run `envspec eval` on it."
        )
    return True, "\n".join(lines)


def _naming_same_files(old: Pipeline, new: Pipeline) -> list[KeyPath]:
    """The keys whose text is equal once both specs spell their files from one folder, as a run's does from its own."""
    before, after = (dict(_flat(program_of(each).document.data_in(Path.cwd()), ())) for each in (old, new))
    return [path for path, value in before.items() if isinstance(value, str) and after.get(path) == value]


def _flat(value: object, path: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    """Each value with its path. A distribution is one value, and an observation term goes by its name."""
    if isinstance(value, dict) and value.keys() & FAMILIES and is_distribution(path):
        choices = value.get("choice") or []
        yield path, choices[0] if len(choices) == 1 else value
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flat(item, (*path, key))
    elif isinstance(value, list) and is_keyword(path, "terms"):
        yield path, [term["name"] for term in value]
        for term in value:
            yield from _flat({key: item for key, item in term.items() if key != "name"}, (*path, term["name"]))
    else:
        yield path, value


def _dotted(path: KeyPath) -> str:
    """The path as a sweep spells it, with an observation term right under its group."""
    is_in_term = len(path) > 3 and is_keyword(path[:3], "terms")
    return ".".join(map(str, (*path[:2], *path[3:]) if is_in_term else path))
