"""Finds the mappings that become a vector, and whose keys are written in another order than that vector has.

The order of a mapping's keys never changes a result: a command's values are sorted by name, and axes come as x, y, z.
A reader would still take the written order for the real one, so the compiler refuses a position in such a vector.
"""

from collections.abc import Iterator
from typing import NamedTuple

from envspec.spec.axes import in_axis_order, is_axis_key
from envspec.spec.diagnostics import Code, Mistake, Span
from envspec.spec.nodes import KeyPath, Node, dotted

_COMMANDS = "commands"
_SOURCES_BY_AXIS = {"randomize": "param", "pushes": "push"}


class Misordered(NamedTuple):
    """One such mapping: its place in the spec, and its keys as they are written and as the vector has them."""

    path: KeyPath
    written: tuple[str, ...]
    real: tuple[str, ...]

    def refusal(self, use: str, span: Span | None = None) -> Mistake:
        """Refuse something that goes by position, such as "this index"."""
        written = ", ".join(self.written)
        real = ", ".join(self.real)
        message = f"{use} goes by position, and {dotted(self.path)} is written as {written}, but its vector is {real}"
        hint = f"write its axes in the order {real}"
        if self.path[0] == _COMMANDS:
            hint = f"add `order: [{written}]` to {dotted(self.path[:2])}; `order: [{real}]` keeps the vector as it is"
        return Mistake(Code.CONFLICT, message, hint, span=span)


def misordered_sources(root: Node) -> dict[str, Misordered]:
    """Find them in a valid spec, by the names of their sources, such as "command.twist"."""
    found = {}
    for name, command in _entries(root.child(_COMMANDS)):
        if "order" not in dict(_entries(command)):
            written = tuple(key for key, _ in _entries(command.child("values")))
            found[f"command.{name}"] = Misordered((_COMMANDS, name, "values"), written, tuple(sorted(written)))
    for section, source in _SOURCES_BY_AXIS.items():
        for name, term in _entries(root.child(section)):
            for operation, draws in _entries(term):
                written = tuple(key for key, _ in _entries(draws))
                if operation != "nominal" and written and all(map(is_axis_key, written)):
                    found[f"{source}.{name}"] = Misordered((section, name, operation), written, in_axis_order(written))
    return {source: mapping for source, mapping in found.items() if mapping.written != mapping.real}


def in_real_order(root: Node) -> Node:
    """Rewrite them in the order of their vectors, so that a spec which was stored in a lock or a pickle still loads."""
    for mapping in misordered_sources(root).values():
        node, _ = root.descend(mapping.path)
        entries = {key: node.value[key] for key in mapping.real} | node.value
        root = root.replaced(mapping.path, node._replace(value=entries))
    return root


def _entries(node: Node | None) -> Iterator[tuple[str, Node]]:
    """The entries of a mapping that are not null. Anything else has none."""
    if node and isinstance(node.value, dict):
        yield from ((key, child) for key, child in node.value.items() if child.value is not None)
