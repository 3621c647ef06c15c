"""Merges the values that a caller gives for single paths over a spec, after all of its files.

A path is what a sweep takes: a randomize term's name, or dotted keys, in which an observation term goes by its name. An
entry of a list may also go by its index. Each value keeps a place that names its override, for diagnostics.
"""

import re
from collections.abc import Mapping

from envspec.errors import suggest
from envspec.frontend.merging import merge
from envspec.frontend.places import is_distribution, is_keyword, keys_at
from envspec.frontend.reader import MAX_DEPTH, read_data
from envspec.sections.base.terms import TermSection
from envspec.sections.table import BARE_TERMS, SECTIONS, Spec
from envspec.spec.axes import EACH, is_part_key
from envspec.spec.diagnostics import OVERRIDE, Code, SpecError, diagnose
from envspec.spec.families import FAMILIES
from envspec.spec.nodes import KeyPath, Node, Place

_REMOVED = Node(None, Place("a removed entry"))  # it keeps its place until the end, so that no index shifts


def read_overrides(overrides: Mapping[str, object]) -> dict[str, Node]:
    """Make nodes of the values by path, sorted, so that the order in which they were given never matters."""
    if not isinstance(overrides, Mapping) or not all(isinstance(key, str) and key for key in overrides):
        message = "overrides map paths to values"
        hint = 'write them as in {"episode.length": 500}'
        raise SpecError([diagnose(Code.WRONG_TYPE, Place("overrides"), message, hint)])
    return {key: read_data(overrides[key], Place(OVERRIDE + key)) for key in sorted(overrides)}


def with_overrides(root: Node, overrides: Mapping[str, Node]) -> Node:
    """Merge overrides over a spec as a file that extends it would, those with shorter paths first.

    A path into a distribution keeps its other keys.
    """
    reached: dict[KeyPath, str] = {}
    for key, value in sorted(overrides.items(), key=lambda item: item[0].count(".")):
        parts = re.sub(r"\[(\d+)\]", r".\1", key).split(".")
        if parts[0] == "extends" or len(parts) > MAX_DEPTH:
            hint = "load a file or a mapping that has another" if parts[0] == "extends" else "shorten it"
            raise SpecError([diagnose(Code.CONFLICT, value.place, f"{key:.60} cannot be overridden", hint)])

        terms = root.child(BARE_TERMS)
        if parts[0] not in keys_at(Spec, ()) and terms and _split_off(_keys(terms), parts)[0] in _keys(terms):
            parts = [BARE_TERMS, *parts]
        root, path = _merged(root, (), parts, value)
        first = reached.setdefault(path, key)
        if first != key:
            raise SpecError([diagnose(Code.CONFLICT, value.place, f"{first} overrides this too", "keep one", path)])
    return _without_removed_entries(root) if overrides else root


def _without_removed_entries(node: Node) -> Node:
    if isinstance(node.value, dict):
        return node._replace(value={key: _without_removed_entries(child) for key, child in node.value.items()})
    if isinstance(node.value, list):
        return node._replace(value=[_without_removed_entries(entry) for entry in node.value if entry is not _REMOVED])
    return node


def _merged(node: Node, path: KeyPath, parts: list[str], value: Node) -> tuple[Node, KeyPath]:
    """Follow `parts` from the node at `path` as far as the spec goes, and merge there. Also returns the full path."""
    parts = _completed(node, path, parts, value)
    if not parts:
        return merge(node, value, path), path
    if isinstance(node.value, list):
        index, rest = _next_index(node, path, parts, value.place)
        entry, full = _merged(node.value[index], (*path, index), rest, value)
        if not rest and value.value is None:
            entry = _REMOVED
        return node.replaced((index,), entry), full

    key, *rest = _with_whole_sweep_key(path, _split_off(_keys(node), parts))
    child = node.child(key)
    is_term = len(path) == 1 and isinstance(SECTIONS.get(str(path[0])), TermSection) and value.value is not None
    if child and isinstance(child.value, dict | list) and (rest or is_term):
        child, full = _merged(child, (*path, key), rest, value)
        return node.replaced((key,), child), full

    is_one_draw = value.value is not None and not rest and not _is_in_parts(value)
    if is_one_draw and child and is_distribution((*path, key)):
        value = _for_every_part(child, value)

    full = (*path, key, *rest)
    for name in reversed([key, *rest]):
        value = Node({name: value._replace(key_place=value.place)}, value.place)
    return merge(node, value, path), full


def _with_whole_sweep_key(path: KeyPath, split: tuple[str, list[str]]) -> list[str]:
    """The keys of a sweep are dotted paths themselves, so all that follows `sweep` is one key."""
    keys = [split[0], *split[1]]
    for depth in range(len(keys)):
        if is_keyword((*path, *keys[:depth]), "sweep"):
            return [*keys[:depth], ".".join(keys[depth:])]
    return keys


def _is_in_parts(node: Node) -> bool:
    return any(map(is_part_key, _keys(node)))


def _for_every_part(old: Node, value: Node) -> Node:
    """As in a sweep, one distribution goes to each of the axes and elements that the term has one for."""
    by_element = old.child(EACH)
    if by_element:
        return Node({EACH: Node(dict.fromkeys(_keys(by_element), value), value.place)}, value.place)
    if _is_in_parts(old):
        return Node({axis: _for_every_part(child, value) for axis, child in old.value.items()}, value.place)
    return value


def _completed(node: Node, path: KeyPath, parts: list[str], value: Node) -> list[str]:
    """Put in the keys that a sweep's path leaves out: a term's operation, and a group's `terms`."""
    section = SECTIONS.get(str(path[0])) if len(path) == 2 else None
    if isinstance(section, TermSection):
        is_draw = not isinstance(value.value, dict) or any(k in FAMILIES or is_part_key(k) for k in value.value)
        lacks_operation = is_part_key(parts[0]) if parts else is_draw
        if lacks_operation:
            operations = [each.key for each in section.term_type.OPERATIONS if each.key in _keys(node)]
            return [*operations[:1], *parts]
    if parts and is_keyword((*path, "terms"), "terms") and parts[0] not in keys_at(Spec, path) and node.child("terms"):
        return ["terms", *parts]
    return parts


def _keys(node: Node) -> list[str]:
    return list(node.value) if isinstance(node.value, dict) else []


def _split_off(names: list[str], parts: list[str]) -> tuple[str, list[str]]:
    """A name may hold dots, so the longest one that the spec has comes first."""
    length = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in names), 1)
    return ".".join(parts[:length]), parts[length:]


def _next_index(node: Node, path: KeyPath, parts: list[str], place: Place) -> tuple[int, list[str]]:
    written = [entry.child("name") for entry in node.value]
    names = [str(each.value) if each else "" for each in written]
    name, rest = _split_off(names, parts)
    if name and name in names:
        return names.index(name), rest
    if name.isdecimal() and int(name) < len(names):
        return int(name), rest
    hint = suggest(name, filter(None, names)) if any(names) else f"use an index below {len(names)}"
    raise SpecError([diagnose(Code.UNKNOWN_NAME, place, f"there is no entry {name!r}", hint, path)])
