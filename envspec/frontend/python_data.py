"""Reads a spec, or a part of one, that is given as Python objects and not as text. It has the limits of `reader.py`."""

import itertools
import os
from collections.abc import Mapping

from envspec.frontend.reader import MAX_DEPTH, MAX_NODES
from envspec.spec.diagnostics import Code, SpecError, diagnose
from envspec.spec.nodes import KeyPath, Node, Place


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
