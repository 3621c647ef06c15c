"""A spec as a tree of YAML values that remember where they were written.

`reader` builds the tree and `merging` combines those of several files. Pydantic validates the plain data, and
`diagnostics` goes back to the tree to find the line of each mistake.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

# An anchor, a tag, and then an opening quote or the header of a block.
_BEFORE_A_VALUE = re.compile(r"""([&!]\S*\s*)*(["']|[|>].*)?""")

INHERITED = "inherited"
"""In a list of named entries, it stands for the entries that the list would replace."""

KeyPath = tuple[str | int, ...]

Address = tuple[str, ...]
"""Names a setting, such as ("randomize", TERM) or ("pushes", NAME, "force", AXIS). Its first part is the section."""


class Place(NamedTuple):
    """A stretch of text in a file.

    Attributes:
        file: The file's name, as diagnostics show it.
        line: The line on which it starts, counted from 1.
        column: The column in which it starts, counted from 1.
        width: How many characters to underline.
        lines: All the lines of the file, shared by all of its places. It is empty if there is no text to show.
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
        """Find some characters of a text value, which the file may have quoted, or folded over several lines.

        Args:
            value: The text that was read from this place.
            start: The position of the first of the characters in it.
            end: The position after the last.

        Returns:
            Their place; or this one, if the file spells them with escapes. Without a file, the value is shown itself.
        """
        if not self.lines:
            return Place(self.file, 1, start + 1, end - start, [value])
        first = self.text[self.column - 1 :]
        skipped = _BEFORE_A_VALUE.match(first)
        written = (
            (number, column, character)
            for number in range(self.line, len(self.lines) + 1)
            for column, character in enumerate(self.lines[number - 1], 1)
            if not character.isspace()
            and (number > self.line or column >= self.column + (skipped.end() if skipped else 0))
        )
        wanted = [(position, character) for position, character in enumerate(value[:end]) if not character.isspace()]
        found = []
        for (position, character), (line, column, spelt) in zip(wanted, written, strict=False):
            if character != spelt:
                break
            if position >= start:
                found.append((line, column))
        if not found:
            return self
        line, column = found[0]
        return Place(self.file, line, column, max(c for n, c in found if n == line) - column + 1, self.lines)


class Node(NamedTuple):
    """One value of a spec, with its position.

    Attributes:
        value: A scalar, a list of nodes, or a dict from text to nodes.
        place: Where the value was written.
        key_place: Where its key was written, or None if it has no key in a file.
    """

    value: Any
    place: Place
    key_place: Place | None = None

    @classmethod
    def of(cls, data: object, place: Place) -> Node:
        """Build a tree from data that was not read from YAML, such as the spec in a lock file.

        Args:
            data: Dicts, lists and scalars.
            place: The place to give to every node.

        Returns:
            The root of the tree.
        """
        if isinstance(data, dict):
            return cls({key: cls.of(item, place) for key, item in data.items()}, place)
        if isinstance(data, list):
            return cls([cls.of(item, place) for item in data], place)
        return cls(data, place)

    def plain(self) -> Any:
        """Strip the positions from the tree.

        Returns:
            Dicts, lists and scalars. Keys come out sorted, so that nothing downstream can depend on their order.
        """
        if isinstance(self.value, dict):
            return {key: self.value[key].plain() for key in sorted(self.value)}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def child(self, key: str | int) -> Node | None:
        """Look one level down.

        Args:
            key: A key of a mapping, or an index of a list.

        Returns:
            The node there, or None if there is none.
        """
        if isinstance(self.value, dict):
            return self.value.get(key)
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def descend(self, path: KeyPath) -> tuple[Node, KeyPath]:
        """Follow a path as far as it exists.

        Args:
            path: Keys and indices, starting from this node.

        Returns:
            The deepest node that was reached, and the part of the path that leads to it.
        """
        node = self
        for depth, key in enumerate(path):
            child = node.child(key)
            if child is None:
                return node, path[:depth]
            node = child
        return node, path

    def replaced(self, path: KeyPath, new: Node | None) -> Node:
        """Copy the tree with one node changed.

        Args:
            path: The keys that lead to the node. There must be at least one, and all but the last must exist.
            new: The node to put there, or None to remove the key from its mapping.

        Returns:
            The new tree, which shares its unchanged parts with this one.
        """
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
    """Write a path as messages show it.

    Args:
        path: Keys and indices.

    Returns:
        Text such as "observations.policy.terms[0]".
    """
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
