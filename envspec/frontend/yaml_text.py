"""Writes specs and a trainer's settings as YAML that envspec reads back as the same data."""

from typing import Any

import yaml

from envspec.spec.nodes import INHERITED, Node
from envspec.spec.scalars import resolve


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        """PyYAML quotes by the rules of YAML 1.1, to which a plain 1e-3 is text."""
        needs_quotes = resolve(text) != text or text == INHERITED or not text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)


def yaml_text(data: object) -> str:
    """Write plain data, with its keys in their order."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def as_written(node: Node) -> Any:
    """Strip a tree's positions. `Node.plain` also sorts the keys, and a spec is refused where their order misleads."""
    if isinstance(node.value, dict):
        return {key: as_written(child) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [as_written(child) for child in node.value]
    return node.value
