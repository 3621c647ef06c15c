"""A spec as a tree of YAML values that remember where they were written.

`reader` builds the tree and `merging` combines those of several files. Pydantic validates the plain data, and
`diagnostics` goes back to the tree to find the line of each mistake.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

# An anchor, a tag, and then an opening quote or the header of a block.
_BEFORE_A_VALUE = re.compile(r"""([&!]\S*\s*)*(["']|[|>].*)?""")

INHERITED = "inherited"
"""In a list of named entries, it stands for the entries that the list would replace."""

KeyPath = tuple[str | int, ...]

Address = tuple[str, ...]
"""Names a setting, such as ("randomize", TERM) or ("pushes", NAME, "force", AXIS). Its first part is the section."""


class Place(NamedTuple):
    """A stretch of text in a file, with its line and column counted from 1.

    `lines` are all those of the file, and are shared by its places. There are none if there is no text to show.
    """

    file: str
    line: int = 1
    column: int = 1
    width: int = 1
    lines: Sequence[str] = ()

    @property
    def text(self) -> str:
        """The whole line on which the place starts, or "" if it is not known."""
        return self.lines[self.line - 1] if self.line <= len(self.lines) else ""

    def within(self, value: str, start: int, end: int) -> Place:
        """Find `value[start:end]` of the text that was read here, which the file may quote or fold over several lines.

        If the file spells it with escapes, this place will do. Without a file, the value is shown itself.
        """
        if not self.lines:
            return Place(self.file, 1, start + 1, end - start, [value])
        wanted = [(position, character) for position, character in enumerate(value[:end]) if not character.isspace()]
        found = []
        for (position, character), (line, column, spelt) in zip(wanted, self._characters(), strict=False):
            if character != spelt:
                break
            if position >= start:
                found.append((line, column))
        if not found:
            return self

        line, column = found[0]
        last_column = max(other for number, other in found if number == line)
        return Place(self.file, line, column, last_column - column + 1, self.lines)

    def _characters(self) -> Iterator[tuple[int, int, str]]:
        """The line and the column of each character but spaces, from the start of the value itself."""
        skipped = _BEFORE_A_VALUE.match(self.text[self.column - 1 :])
        start = self.column + (skipped.end() if skipped else 0)
        for number in range(self.line, len(self.lines) + 1):
            for column, character in enumerate(self.lines[number - 1], 1):
                if not character.isspace() and (number > self.line or column >= start):
                    yield number, column, character


class Node(NamedTuple):
    """One value of a spec: a scalar, or a list or dict of nodes. It knows where it was written, and its key if any."""

    value: Any
    place: Place
    key_place: Place | None = None

    @classmethod
    def of(cls, data: object, place: Place) -> Node:
        """Build a tree with one place for all its nodes, from data that was not read from YAML, as in a lock file."""
        if isinstance(data, dict):
            return cls({key: cls.of(item, place) for key, item in data.items()}, place)
        if isinstance(data, list):
            return cls([cls.of(item, place) for item in data], place)
        return cls(data, place)

    def plain(self) -> Any:
        """Strip the positions. Keys come out sorted, so that nothing downstream can depend on their order."""
        if isinstance(self.value, dict):
            return {key: self.value[key].plain() for key in sorted(self.value)}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def child(self, key: str | int) -> Node | None:
        """Find the node at a key of a mapping, or at an index of a list."""
        if isinstance(self.value, dict):
            return self.value.get(key)
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def descend(self, path: KeyPath) -> tuple[Node, KeyPath]:
        """Follow a path as far as it exists, and give the node there with the part of the path that leads to it."""
        node = self
        for depth, key in enumerate(path):
            child = node.child(key)
            if child is None:
                return node, path[:depth]
            node = child
        return node, path

    def replaced(self, path: KeyPath, new: Node | None) -> Node:
        """Copy the tree with one node changed, or with None its key removed. All keys but the last must exist."""
        key = path[0]
        children = self.value.copy()
        if len(path) > 1:
            children[key] = children[key].replaced(path[1:], new)
        elif new is None:
            children.pop(key, None)
        else:
            children[key] = new
        return self._replace(value=children)


def dotted(path: KeyPath) -> str:
    """Write a path as messages show it, such as "observations.policy.terms[0]"."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
