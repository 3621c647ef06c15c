"""Reads one YAML or JSON file, or Python data, into a tree of `Node`s, which is the first step in loading a spec.

It builds the tree from the parser's events instead of using PyYAML's loader. That way each value keeps its position, no
tag can construct an object, and the limits on size and depth apply during the reading.
"""

import codecs
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

import yaml

from envspec.frontend.places import has_named_entries, is_in_kwargs
from envspec.spec.diagnostics import Code, Diagnostic, SpecError, diagnose
from envspec.spec.nodes import INHERITED, KeyPath, Node, Place
from envspec.spec.scalars import FLAG_WORDS, resolve, resolve_as

MAX_BYTES = 2**20
MAX_NODES = 100_000
MAX_DEPTH = 64

_TOO_DEEP = (f"this is nested more than {MAX_DEPTH} deep", "flatten it")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_CORE_TAGS = {None, "!", *(_TAG + name for name in ("str", "int", "float", "bool", "null", "map", "seq"))}
_TEXT_TAGS = ("!", _TAG + "str")
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")

# What to type instead, by the look of the line that the parser stopped on.
_SYNTAX_HINTS = [
    (re.compile("\u00a0"), "this line has a no-break space; type a plain one"),
    (re.compile("^```"), "remove the Markdown fence"),
    (re.compile(r"^[ -]*\t"), "indent with spaces: YAML does not allow tabs"),
    (re.compile(r"[:\[,-]\s*(\*[^\s,\]}]*)"), 'a bare * starts a YAML alias; quote the pattern: "{}"'),
    (re.compile(r"\{.*?:\s+([\w.]+\[[^\]]*\])"), 'brackets need quotes inside {{ }}: "{}"'),
]


def read_file(path: Path) -> tuple[Node, list[Diagnostic]]:
    """Read one file without following its `extends`, and give also the mistakes that did not stop the reading."""
    composer = _Composer(str(path), _read_text(path))
    return composer.document() or Node({}, Place(str(path))), composer.found


def read_value(text: str, origin: str, path: KeyPath) -> tuple[object, list[Diagnostic]]:
    """Read a value for the place `path` that was given outside a file, and give it as plain data, with its warnings.

    Diagnostics show `origin` in the place of a file's name. Any error raises a `SpecError`.
    """
    composer = _Composer(origin, text)
    node = composer.document(path)
    if any(diagnostic.severity == "error" for diagnostic in composer.found):
        raise SpecError(composer.found)
    return node.plain() if node else None, composer.found


def _read_text(path: Path) -> str:
    def refusal(code: Code, message: str, hint: str, line: int = 1) -> SpecError:
        return SpecError([diagnose(code, Place(str(path), line), message, hint)])

    try:
        if not path.is_file():
            raise refusal(Code.UNREADABLE, "there is no such file", "check the path")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise refusal(Code.UNREADABLE, f"cannot read the file: {error.strerror}", "check the path") from None
    if len(data) > MAX_BYTES:
        raise refusal(Code.LIMIT, "the file is larger than 1 MB", "keep bulky data in a file that your env reads")

    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise refusal(Code.UNREADABLE, "this is not UTF-8 text", "save the file as UTF-8", line) from None


class _Mark(Protocol):
    """A position from either of PyYAML's parsers. Both numbers count from 0."""

    line: int
    column: int


class _Anchor(NamedTuple):
    """A node that an alias may repeat, with the number of nodes and levels that each repeat adds."""

    node: Node
    size: int
    depth: int


class _Composer:
    """Builds the nodes of one text. `found` gathers the diagnostics that do not stop it."""

    def __init__(self, file: str, text: str) -> None:
        self._file = file
        self._text = text
        self._lines = _LINE_BREAK.split(text)
        self._events: Iterator[yaml.Event] = yaml.parse(text, _LOADER)
        self._anchors: dict[str, _Anchor] = {}
        self.found: list[Diagnostic] = []
        self._size = 0  # the nodes so far, with aliases expanded
        self._deepest = 0  # the deepest level within the node that is being read

    def document(self, path: KeyPath = ()) -> Node | None:
        """Read the text's only document, which is for the place `path` in a spec. None if it is empty."""
        self._refuse_control_characters()
        documents = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    documents.append(self._node(next(self._events), path, 1))
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except UnicodeDecodeError:
            raise self._stop(Code.SYNTAX, Place(self._file), "a tag is not UTF-8", "remove the tag") from None
        documents = [node for node in documents if node.value is not None]
        if len(documents) > 1:
            message = "a second document starts here"
            raise self._stop(Code.SYNTAX, documents[1].place, message, "keep one spec in a file")
        return documents[0] if documents else None

    def _node(self, event: yaml.Event, path: KeyPath, depth: int) -> Node:
        place = self._place(event.start_mark, event.end_mark)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), place, depth)
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)

        size_before = self._size
        deepest_before = self._deepest
        self._deepest = 0
        self._count(1, depth, place)
        if event.tag not in _CORE_TAGS:
            message = f"a spec has no tags but YAML's core ones, and this is {event.tag}"
            raise self._stop(Code.SYNTAX, place, message, "remove the tag")

        if isinstance(event, yaml.ScalarEvent):
            node = Node(self._scalar(event, place, path), place)
        elif isinstance(event, yaml.SequenceStartEvent):
            self._require_tag(event.tag, "seq", "a list", place)
            node = self._sequence(event, path, depth)
        else:
            self._require_tag(event.tag, "map", "a mapping", place)
            node = self._mapping(event, path, depth)

        if event.anchor:
            self._anchors[event.anchor] = _Anchor(node, self._size - size_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, name: str, place: Place, depth: int) -> Node:
        if name not in self._anchors:
            hint = f'if this is a pattern, quote it: "*{name}"'
            raise self._stop(Code.SYNTAX, place, f"*{name} is a YAML alias, and no anchor &{name} ends before it", hint)
        anchor = self._anchors[name]
        self._count(anchor.size, depth + anchor.depth, place)
        return anchor.node

    def _scalar(self, event: yaml.ScalarEvent, place: Place, path: KeyPath) -> bool | int | float | str | None:
        if event.tag in _TEXT_TAGS or (event.style and not event.tag):
            return event.value
        try:
            value = resolve_as(event.tag.removeprefix(_TAG), event.value) if event.tag else resolve(event.value)
        except ValueError:
            raise self._wrong_tag(str(event.tag), repr(event.value[:60]), place) from None
        if value != value:  # NaN
            self.found.append(diagnose(Code.BAD_VALUE, place, "NaN is not allowed", "write a number", path))
        elif isinstance(value, str) and value.lower() in FLAG_WORDS and is_in_kwargs(path):
            hint = f'write {str(FLAG_WORDS[value.lower()]).lower()} for a flag, or "{value}" for text'
            self.found.append(diagnose(Code.AMBIGUOUS, place, f"{value} is passed on as text", hint, path))
        elif value == INHERITED and path and isinstance(path[-1], int) and not has_named_entries(path[:-1]):
            hint = f'write out the whole list; or quote it, if "{INHERITED}" is meant as text'
            message = f"`{INHERITED}` is plain text here, as the entries of this list have no names"
            self.found.append(diagnose(Code.AMBIGUOUS, place, message, hint, path))
        return value

    def _require_tag(self, tag: str | None, fitting: str, what: str, place: Place) -> None:
        if tag not in (None, "!", _TAG + fitting):
            raise self._wrong_tag(str(tag), what, place)

    def _wrong_tag(self, tag: str, what: str, place: Place) -> SpecError:
        message = f"the tag {tag.replace(_TAG, '!!')} does not fit {what}"
        return self._stop(Code.SYNTAX, place, message, "remove the tag")

    def _sequence(self, start: yaml.CollectionStartEvent, path: KeyPath, depth: int) -> Node:
        items: list[Node] = []
        for event in self._events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.append(self._node(event, (*path, len(items)), depth + 1))
        place = self._place(start.start_mark, event.end_mark)
        if start.flow_style and _has_decimal_comma(items):
            hint = "write decimals with a point (0.5), and put a space after each comma of a list"
            self.found.append(diagnose(Code.AMBIGUOUS, place, f"this list has {len(items)} numbers", hint, path))
        return Node(items, place)

    def _mapping(self, start: yaml.CollectionStartEvent, path: KeyPath, depth: int) -> Node:
        entries: dict[str, Node] = {}
        merges = False
        for event in self._events:
            if isinstance(event, yaml.MappingEndEvent):
                break
            key, place, is_merge = self._key(event, depth)
            merges |= is_merge
            node = self._node(next(self._events), path if is_merge else (*path, key), depth + 1)
            if key in entries:
                first = entries[key].key_place or place
                message = f"{key!r} is repeated on line {place.line}; it is first given on line {first.line}"
                self.found.append(diagnose(Code.REPEATED_KEY, place, message, "keep one of the two", (*path, key)))
            else:
                entries[key] = Node(node.value, node.place, place)
        if merges:
            entries = self._merged(entries.pop("<<")) | entries
        return Node(entries, self._place(start.start_mark, event.end_mark))

    def _key(self, event: yaml.Event, depth: int) -> tuple[str, Place, bool]:
        """Return a key's text as it was typed, its place, and whether it is YAML's merge key."""
        place = self._place(event.start_mark, event.end_mark)
        if not isinstance(event, yaml.ScalarEvent) or event.tag not in _CORE_TAGS:
            raise self._stop(Code.SYNTAX, place, "a key must be plain text", "write `name: value`")
        self._require_tag(event.tag, "str", "a key, which is always text", place)
        self._count(1, depth, place)
        is_merge = event.value == "<<" and not event.style and not event.tag  # in quotes it is a name like any other
        return event.value, place, is_merge

    def _merged(self, merge: Node) -> dict[str, Node]:
        """Return the entries that a `<<` key brings in. Of several mappings, the earlier ones win."""
        sources = merge.value if isinstance(merge.value, list) else [merge]
        if not all(isinstance(source.value, dict) for source in sources):
            raise self._stop(Code.SYNTAX, merge.key_place or merge.place, "<< merges mappings", "write `<<: *anchor`")
        return {key: node for source in reversed(sources) for key, node in source.value.items()}

    def _count(self, nodes: int, depth: int, place: Place) -> None:
        self._size += nodes
        self._deepest = max(self._deepest, depth)
        if self._size > MAX_NODES:
            message = f"the file has more than {MAX_NODES:,} nodes once aliases are expanded"
            raise self._stop(Code.LIMIT, place, message, "select by glob instead of repeating terms")
        if depth > MAX_DEPTH:
            raise self._stop(Code.LIMIT, place, *_TOO_DEEP)

    def _place(self, start: _Mark | None, end: _Mark | None) -> Place:
        assert start and end  # only events that are made by hand lack their marks
        width = end.column - start.column if end.line == start.line else 1
        return Place(self._file, start.line + 1, start.column + 1, width, self._lines)

    def _refuse_control_characters(self) -> None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(self._text)
        if found:
            before = _LINE_BREAK.split(self._text[: found.start()])
            place = Place(self._file, len(before), len(before[-1]) + 1, 1, self._lines)
            message = f"the file holds the control character {found[0]!r}"
            raise self._stop(Code.UNREADABLE, place, message, "remove it, or save the file as UTF-8")

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> SpecError:
        mark = error.problem_mark or error.context_mark
        place = self._place(mark, mark)
        if "nesting depth" in (error.problem or ""):  # libyaml looks ahead, and has a limit of its own
            return self._stop(Code.LIMIT, place, *_TOO_DEEP)
        if error.context_mark and (not place.text.strip() or "simple key" in (error.context or "")):
            place = self._place(error.context_mark, error.context_mark)

        # With a no-break space after its colon, a line is plain text, and the parser stops only on the next one.
        before = self._lines[max(0, place.line - 2)]
        if "\u00a0" not in place.text and ":\u00a0" in before:
            place = Place(self._file, place.line - 1, before.index(":\u00a0") + 2, 1, self._lines)
        message = " ".join(filter(None, (error.problem, error.context)))
        return self._stop(Code.SYNTAX, place, message, _syntax_hint(place.text))

    def _stop(self, code: Code, place: Place, message: str, hint: str) -> SpecError:
        """Make the error that ends the reading, which includes what was found before it."""
        return SpecError([*self.found, diagnose(code, place, message, hint)])


def _syntax_hint(line: str) -> str:
    for look, hint in _SYNTAX_HINTS:
        found = look.search(line[:500])
        if found:
            return hint.format(*found.groups())
    return "check the indentation, colons, brackets and quotes here and just before"


def _has_decimal_comma(items: list[Node]) -> bool:
    """Whether a list looks like `[0,5, 1,5]`: whole numbers, with a space after some of the commas only."""
    if not all(type(item.value) is int for item in items):
        return False
    places = itertools.pairwise(item.place for item in items)
    gaps = {after.column - before.column - before.width for before, after in places if before.line == after.line}
    return 1 in gaps and len(gaps) > 1


def read_data(data: object, place: Place) -> Node:
    """Copy Python data into a tree with one place. NumPy's arrays and numbers, and paths, are converted."""
    counter = itertools.count(1)

    def refusal(code: Code, message: str, hint: str, path: KeyPath) -> SpecError:
        return SpecError([diagnose(code, place, message, hint, path[:8])])

    def node(value: object, path: KeyPath) -> Node:
        if next(counter) > MAX_NODES or len(path) >= MAX_DEPTH:
            message = f"this has more than {MAX_NODES:,} values, or is nested more than {MAX_DEPTH} deep"
            raise refusal(Code.LIMIT, message, "keep bulky data in a file that your env reads", path)

        if hasattr(value, "tolist"):
            value = value.tolist()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)

        if isinstance(value, Mapping):
            return Node({str(key): node(item, (*path, str(key))) for key, item in value.items()}, place)
        if isinstance(value, list | tuple):
            return Node([node(item, (*path, index)) for index, item in enumerate(value)], place)
        if not isinstance(value, str | int | float | None):
            hint = 'a spec is plain data: name a function or a class as "module:name"'
            raise refusal(Code.WRONG_TYPE, f"a spec cannot hold a {type(value).__name__}", hint, path)
        if value != value:
            raise refusal(Code.BAD_VALUE, "NaN is not allowed", "write a number", path)
        return Node(value, place)

    return node(data, ())
