"""Diagnostics as data: gathered first, and drawn in one place."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from envspec.errors import EnvspecError
from envspec.spec.nodes import KeyPath, Node, Place, dotted

_EXCERPT_WIDTH = 160


class Code(StrEnum):
    """The stable name of each kind of mistake. docs/diagnostics.md explains them."""

    UNREADABLE = "unreadable"
    SYNTAX = "syntax"
    LIMIT = "limit"
    REPEATED_KEY = "repeated-key"
    CYCLE = "cycle"
    VERSION = "version"
    UNKNOWN_KEY = "unknown-key"
    MISSING_KEY = "missing-key"
    WRONG_TYPE = "wrong-type"
    BAD_VALUE = "bad-value"
    CONFLICT = "conflict"
    UNKNOWN_NAME = "unknown-name"
    VARIANT_CHANGE = "variant-change"
    NOT_HELD_OUT = "not-held-out"
    IMPOSSIBLE_RANGE = "impossible-range"
    TOO_FEW_TASKS = "too-few-tasks"
    ENV_FAILED = "env-failed"
    WRONG_SHAPE = "wrong-shape"
    UNSUPPORTED = "unsupported"
    AMBIGUOUS = "ambiguous"
    DEAD_TERM = "dead-term"
    BEYOND_SPACE = "beyond-space"


_WARNINGS = {Code.AMBIGUOUS, Code.DEAD_TERM, Code.BEYOND_SPACE}


@dataclass(frozen=True, order=True)
class Diagnostic:
    """One mistake in a spec. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    severity: Literal["error", "warning"]
    code: str
    path: str
    message: str
    hint: str
    _text: str = field(default="", compare=False, repr=False)
    _width: int = field(default=1, compare=False, repr=False)

    def __str__(self) -> str:
        return draw(self)


def diagnose(code: Code, place: Place, message: str, hint: str, path: KeyPath = ()) -> Diagnostic:
    severity: Literal["error", "warning"] = "warning" if code in _WARNINGS else "error"
    where = (place.file, place.line, place.column)
    return Diagnostic(*where, severity, code.value, dotted(path), message, hint, place.text, place.width)


def draw(diagnostic: Diagnostic, paint: Callable[[str], str] = str) -> str:
    """The diagnostic as a compiler prints it: the place, the source line underlined, and the hint."""
    d = diagnostic
    label = paint(f"{d.severity}[{d.code}]")
    lines = [f"{d.file}:{d.line}:{d.column}: {label} " + printable(f"{d.path}: {d.message}" if d.path else d.message)]
    if d._text.strip():
        cut = max(0, d.column - _EXCERPT_WIDTH // 2) if len(d._text) > _EXCERPT_WIDTH else 0
        text, indent = printable(d._text[cut : cut + _EXCERPT_WIDTH]), d.column - 1 - cut
        underline = "^" * max(1, min(d._width, len(text) - indent))
        lines += [f"{d.line:5} | {text}", f"      | {' ' * indent}{paint(underline)}"]
    return "\n".join([*lines, f"      = hint: {printable(d.hint)}"])


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


class SpecError(EnvspecError):
    """A spec has mistakes. `diagnostics` holds all of them, in the order of the file."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = sorted(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Mistake(EnvspecError):
    """A diagnostic that has no position yet. Its path is relative to whoever catches it."""

    def __init__(self, code: Code, message: str, hint: str, path: KeyPath = (), on_key: bool = False) -> None:
        super().__init__(code, message, hint, path, on_key)
        self.code, self.message, self.hint, self.path, self.on_key = code, message, hint, path, on_key

    def at(self, *path: str | int) -> Mistake:
        """The same mistake at another path."""
        return Mistake(self.code, self.message, self.hint, path, self.on_key)

    def __str__(self) -> str:
        return (f"{dotted(self.path)}: " if self.path else "") + f"{self.message}; {self.hint}"


class Findings:
    """Gathers the diagnostics of one spec, at most one of a kind for each place."""

    def __init__(self, root: Node, earlier: Iterable[Diagnostic] = ()) -> None:
        self.root = root
        self._found: dict[tuple[Any, ...], Diagnostic] = {}
        for diagnostic in earlier:
            self._keep(diagnostic)

    def add(self, mistake: Mistake, under: KeyPath = ()) -> None:
        node, path = self.root.descend((*under, *mistake.path))
        spans_lines = isinstance(node.value, dict | list) and node.key_place and node.key_place.line != node.place.line
        place = node.key_place if node.key_place and (mistake.on_key or spans_lines) else node.place
        self._keep(diagnose(mistake.code, place, mistake.message, mistake.hint, path))

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Record a `Mistake` raised inside as one at `path`, and carry on."""
        try:
            yield
        except Mistake as mistake:
            self.add(mistake, path)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        failed = {(d.file, d.line, d.column) for d in self._found.values() if d.severity == "error"}
        return sorted(
            d for d in self._found.values() if d.severity == "error" or (d.file, d.line, d.column) not in failed
        )

    def raise_errors(self) -> None:
        if any(diagnostic.severity == "error" for diagnostic in self._found.values()):
            raise SpecError(self.diagnostics)

    def _keep(self, d: Diagnostic) -> None:
        # Several keys can be missing from one mapping; otherwise a place met again, through an alias or another
        # variant, is the same mistake.
        detail = d.message if d.code == Code.MISSING_KEY else "" if d._text else d.path
        self._found.setdefault((d.file, d.line, d.column, d.code, detail), d)
