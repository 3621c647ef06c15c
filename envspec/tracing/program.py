"""A list of calls, and the flat Python function that makes them.

The function's text has only names that are made here. Every function, key and number stands behind such a name, so
nothing that a spec says becomes code.
"""

from collections.abc import Callable, Sequence
from types import BuiltinMethodType
from typing import Any, NamedTuple

import numpy as np

MISMATCH = object()
"""What the function returns if it has met anything other than what it was traced with."""


class Line(NamedTuple):
    """One statement. In its `code`, each `{}` stands for one of the `operands`, which are names.

    A line without a `target` is a check, which gives up if its code is true. One that `is_pure` may be left out.
    """

    target: str | None
    code: str
    operands: tuple[str, ...]
    is_pure: bool


class Program:
    """Collects lines. It computes nothing twice, and nothing that is never used."""

    def __init__(self) -> None:
        self._lines: list[Line] = []
        self._constants: dict[str, object] = {}
        self._names: dict[object, str] = {}  # of the constants, and of the results of the pure lines

    def constant(self, value: object) -> str:
        """Name a value that is the same in every run."""
        name = self._names.setdefault(_identity(value), f"c{len(self._constants)}")
        self._constants.setdefault(name, value)
        return name

    def assign(self, code: str, operands: Sequence[str], is_pure: bool = True) -> str:
        """Name the result of an expression."""
        target = f"v{len(self._lines)}"
        if is_pure:
            known = self._names.setdefault((code, *operands), target)
            if known != target:
                return known
        self._lines.append(Line(target, code, tuple(operands), is_pure))
        return target

    def give_up_if(self, code: str, operands: Sequence[str]) -> None:
        self._lines.append(Line(None, code, tuple(operands), is_pure=False))

    def function(self, result: str) -> Callable[[object], Any]:
        """Make the function, whose one parameter has the name "arguments"."""
        # Going backwards shows which results are needed, and where each is used for the last time.
        needed = {result, "arguments", *self._constants}
        body = [f"return {result}"]
        for target, code, operands, is_pure in reversed(self._lines):
            if is_pure and target not in needed:
                continue
            last_used = sorted(set(operands) - needed)
            needed.update(operands)
            if last_used:  # NumPy then uses their memory again while it is in the cache
                body.append("del " + ", ".join(last_used))
            expression = code.format(*operands)
            body.append(f"{target} = {expression}" if target else f"if {expression}: return MISMATCH")

        text = "\n    ".join(["def traced(arguments):", *reversed(body)])
        namespace: dict[str, Any] = {"MISMATCH": MISMATCH, **self._constants}
        exec(compile(text, "<traced>", "exec"), namespace)
        return namespace.pop("traced")


def _identity(value: object) -> object:
    """A key that is equal only for values that can stand for each other. 1 and 1.0 cannot, nor can 0.0 and -0.0."""
    if isinstance(value, np.ndarray):
        return np.ndarray, value.dtype, value.shape, value.strides, value.tobytes()
    if isinstance(value, tuple | list):
        return type(value), *map(_identity, value)
    if isinstance(value, int | float | str | slice):
        return type(value), repr(value)
    return value if isinstance(value, BuiltinMethodType) else id(value)  # each `np.add.reduce` is a new object
