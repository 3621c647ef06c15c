"""Merges the files of a spec into one tree that still knows where each value is from."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from envspec.frontend.parents import hidden_modules, read_files
from envspec.frontend.places import has_named_entries, is_distribution, is_keyword, keys_at
from envspec.kinds.keys import MODEL_KEYS
from envspec.sections.table import Spec
from envspec.spec.axes import EACH, is_axis_key
from envspec.spec.calibration import names_a_keyframe
from envspec.spec.diagnostics import Code, Diagnostic, SpecError, diagnose
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import INHERITED, KeyPath, Node


def joined(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Put mappings of plain data together at every depth. Unlike a spec's merge, this keeps the nulls."""
    whole: dict[str, Any] = {}
    for part in parts:
        for key, value in part.items():
            is_in_both = isinstance(value, dict) and isinstance(whole.get(key), dict)
            whole[key] = joined([whole[key], value]) if is_in_both else value
    return whole


def read_chain(spec: Path | Mapping[str, object]) -> tuple[Node, list[Diagnostic], list[Path]]:
    """Read a spec and all that it extends, and raise a `SpecError` if they cannot be merged.

    This gives the merged tree, the mistakes that did not stop the reading, and the files, the last to be merged first.
    """
    files, found = read_files(spec)
    merged = Node({}, files[0].tree.place)
    for index, file in enumerate(files):
        tree = file.tree
        if file.has_siblings:
            tree = _without_spent_nulls(tree, merged, [earlier.tree for earlier in files[:index]], ())
        try:
            merged = merge(merged, tree, ())
        except SpecError as error:
            raise SpecError([*found, *error.diagnostics]) from None
    return merged, [*found, *hidden_modules(merged, files)], [file.path for file in reversed(files)]


def merge(base: Node, new: Node, path: KeyPath) -> Node:
    """Lay one part of a spec over another: mappings merge, null removes, and anything else is replaced."""
    if isinstance(new.value, list):
        return _with_inherited(base, new, path)

    if isinstance(base.value, dict) != isinstance(new.value, dict):
        if is_keyword(path, "history") and isinstance(base.value, dict):
            return new  # to inherit `order` or `axis` would change the fingerprints of released specs
        base = _in_full(base, path)
        new = _in_full(new, path)
    if not isinstance(base.value, dict) or not isinstance(new.value, dict) or _replaces_whole(base, new, path):
        return new

    entries = _inherited_env(base, new) if path == ("env",) else dict(base.value)
    for key, node in new.value.items():
        if key not in entries and isinstance(node.value, list):
            entries[key] = _with_inherited(None, node, (*path, key))
        elif key not in entries:
            entries[key] = node
        elif node.value is None and _null_removes(path):
            del entries[key]
        else:
            entries[key] = merge(entries[key], node, (*path, key))
    return new._replace(value=entries)


def _null_removes(path: KeyPath) -> bool:
    """Inside a variant, null says "off" and has to reach the variant."""
    return path[:1] != ("eval",) or len(path) == 1


def _without_spent_nulls(new: Node, merged: Node | None, earlier: list[Node], path: KeyPath) -> Node:
    """Two parents may both remove a key. The second null must not stay behind as a value."""
    if not isinstance(new.value, dict) or not _null_removes(path):
        return new
    entries = {}
    for key, node in new.value.items():
        present = merged.child(key) if merged else None
        written = list(filter(None, (tree.child(key) for tree in earlier)))
        is_spent = node.value is None and written and not present
        if not is_spent:
            entries[key] = _without_spent_nulls(node, present, written, (*path, key))
    return new._replace(value=entries)


def _with_inherited(base: Node | None, new: Node, path: KeyPath) -> Node:
    """Put the entries of the list that `new` replaces where it says `inherited`."""
    marks = [index for index, entry in enumerate(new.value) if entry.value == INHERITED]
    if not marks or not has_named_entries(path):
        return new
    if len(marks) > 1:
        place = new.value[marks[1]].place
        message = f"`{INHERITED}` is in this list twice"
        raise SpecError([diagnose(Code.CONFLICT, place, message, "keep one", (*path, marks[1]))])

    if base and isinstance(base.value, list):
        inherited = base.value
    elif keys_at(Spec, path[:-1])[str(path[-1])].is_required():
        return new  # the word stays, and is reported with the spec's other mistakes
    else:
        inherited = []  # the list is empty by default, as `wrappers` is

    _require_new_names(new, inherited, path)
    return new._replace(value=[*new.value[: marks[0]], *inherited, *new.value[marks[0] + 1 :]])


def _require_new_names(new: Node, inherited: list[Node], path: KeyPath) -> None:
    names = filter(None, (entry.child("name") for entry in inherited))
    taken = {name.value: name.place for name in names if isinstance(name.value, str)}
    for index, entry in enumerate(new.value):
        name = entry.child("name")
        if name and isinstance(name.value, str) and name.value in taken:
            first = taken[name.value]
            message = f"`{INHERITED}` has an entry {name.value!r} already, from {first.file}:{first.line}"
            hint = "rename this one; to change that one, write out the whole list"
            raise SpecError([diagnose(Code.CONFLICT, name.place, message, hint, (*path, index, "name"))])


def _in_full(node: Node, path: KeyPath) -> Node:
    """Spell a short form out, so that a reward term's new expression keeps its weight, and the reverse."""
    if node.value is None or isinstance(node.value, dict):
        return node
    if is_keyword(path, "history"):
        return node._replace(value={"length": node})
    if is_keyword(path[:-1], "reward"):
        return node._replace(value={"value": node})
    return node


def _replaces_whole(base: Node, new: Node, path: KeyPath) -> bool:
    """A distribution does not merge, and neither do two mappings that are different forms of one key."""
    if is_keyword(path, "offset"):
        return bool(new.value) and names_a_keyframe(base.plain()) != names_a_keyframe(new.plain())
    keys = set(new.value)
    if keys and (EACH in keys) != (EACH in base.value) and is_distribution(path):
        return True
    if any(map(is_axis_key, keys)):
        keys |= base.value.keys()
    return bool(keys & FAMILIES.keys()) and is_distribution(path)


def _inherited_env(base: Node, new: Node) -> dict[str, Node]:
    """Another env does not inherit the arguments of the one that it replaces, nor another kind its objective."""
    old = base.plain()
    origins = ("id", "model", "factory")
    changed = {key for key in ("kind", *origins) if key in new.value and new.value[key].value != old.get(key)}

    # A fragment that names no env has its keys for whichever one comes.
    if old.get("kind") is None:
        changed.discard("kind")
    if all(old.get(key) is None for key in origins):
        changed -= set(origins)

    dropped = {"kwargs"} if changed else set()
    if changed - {"kind"}:
        dropped |= set(origins)
    if "kind" in changed:
        dropped |= {*MODEL_KEYS, "opponent"}
    return {key: node for key, node in base.value.items() if key not in dropped}
