"""YAML values that remember where they were written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

KeyPath = tuple[str | int, ...]

Address = tuple[str, ...]
"""Of a draw: ("randomize", TERM), ("pushes", NAME, KEY), ("observations", GROUP, TERM, KEY), ("actions", KEY)."""


class Place(NamedTuple):
    file: str
    line: int = 1
    column: int = 1
    width: int = 1
    lines: Sequence[str] = ()  # the whole file, shared by all of its places

    @property
    def text(self) -> str:
        return self.lines[self.line - 1] if self.line <= len(self.lines) else ""


class Node(NamedTuple):
    value: Any  # a scalar, a list of nodes, or a dict from text to nodes
    place: Place
    key_place: Place | None = None

    @classmethod
    def of(cls, data: Any, place: Place) -> Node:
        if isinstance(data, dict):
            return cls({key: cls.of(item, place) for key, item in data.items()}, place)
        if isinstance(data, list):
            return cls([cls.of(item, place) for item in data], place)
        return cls(data, place)

    def plain(self) -> Any:
        """The bare data. Keys come out sorted, so nothing downstream can depend on their order."""
        if isinstance(self.value, dict):
            return {key: self.value[key].plain() for key in sorted(self.value)}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value

    def child(self, key: str | int) -> Node | None:
        if isinstance(self.value, dict):
            return self.value.get(key)
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def descend(self, path: KeyPath) -> tuple[Node, KeyPath]:
        """The deepest node along `path`, and the part of the path that leads there."""
        node = self
        for depth, key in enumerate(path):
            if (child := node.child(key)) is None:
                return node, path[:depth]
            node = child
        return node, path

    def replaced(self, path: KeyPath, new: Node | None) -> Node:
        """A copy with the node at `path` replaced, or removed if `new` is None."""
        key, children = path[0], self.value.copy()
        if len(path) > 1:
            children[key] = children[key].replaced(path[1:], new)
        elif new is None:
            children.pop(key, None)
        else:
            children[key] = new
        return self._replace(value=children)


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
