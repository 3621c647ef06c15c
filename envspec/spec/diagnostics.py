"""The errors and warnings about a spec, from where they are found to the text that the user reads.

Code that checks a spec raises a `Mistake`, which knows a path of keys but no file. `Findings` catches it, looks up the
line and column, and keeps it as a `Diagnostic`. When all checks have run, one `SpecError` reports them together.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from envspec.errors import EnvspecError, listing
from envspec.spec.nodes import INHERITED, KeyPath, Node, Place, dotted

_EXCERPT_WIDTH = 160

Span = tuple[int, int]
"""The start and the end of some characters within a text value, such as a name in an expression."""

OVERRIDE = "override "
"""Begins the name that stands for a file in the diagnostics of an overridden value."""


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
    ADAPTED = "adapted"


_WARNINGS = {Code.AMBIGUOUS, Code.DEAD_TERM, Code.BEYOND_SPACE, Code.ADAPTED}


@dataclass(frozen=True, order=True)
class Diagnostic:
    """One error or warning about a spec. `str` gives it as the command line prints it.

    Attributes:
        file: The file in which the value was written.
        line: The line, counted from 1.
        column: The column, counted from 1.
        severity: "error" if the spec cannot be used, and otherwise "warning".
        code: The stable name of the kind of mistake, such as "unknown-key".
        path: The keys that lead to the value, as in "randomize.mass.scale". It is empty for the file as a whole.
    """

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
    """Make a diagnostic for a known place in a file. Its severity follows from its code."""
    severity: Literal["error", "warning"] = "warning" if code in _WARNINGS else "error"
    where = (place.file, place.line, place.column)
    return Diagnostic(*where, severity, code.value, dotted(path), message, hint, place.text, place.width)


def draw(diagnostic: Diagnostic, paint: Callable[[str], str] = str) -> str:
    """Format a diagnostic as a compiler would. `paint` colours the label and the underline."""
    label = paint(f"{diagnostic.severity}[{diagnostic.code}]")
    message = f"{diagnostic.path}: {diagnostic.message}" if diagnostic.path else diagnostic.message
    lines = [f"{diagnostic.file}:{diagnostic.line}:{diagnostic.column}: {label} {printable(message)}"]
    if diagnostic._text.strip():
        # Of a long line, only the part around the column is shown.
        cut = max(0, diagnostic.column - _EXCERPT_WIDTH // 2) if len(diagnostic._text) > _EXCERPT_WIDTH else 0
        text = printable(diagnostic._text[cut : cut + _EXCERPT_WIDTH])
        indent = diagnostic.column - 1 - cut
        underline = "^" * max(1, min(diagnostic._width, len(text) - indent))
        lines += [f"{diagnostic.line:5} | {text}", f"      | {' ' * indent}{paint(underline)}"]
    return "\n".join([*lines, f"      = hint: {printable(diagnostic.hint)}"])


def printable(text: str) -> str:
    """Make text safe for a terminal. An unprintable character becomes a space, so the columns stay where they are."""
    return "".join(character if character.isprintable() else " " for character in text)


class SpecError(EnvspecError):
    """Raised for a spec with mistakes. `diagnostics` has all its errors and warnings, in the order of the file."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = sorted(diagnostics)
        super().__init__(self.diagnostics)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


class Mistake(EnvspecError):
    """A problem with a spec that has no position in a file yet.

    Attributes:
        path: The keys that lead to the value, from the place in the spec where the mistake will be caught.
        on_key: Whether to underline the key instead of its value.
        span: The part of the value's text to underline, or None for all of it.
    """

    def __init__(
        self, code: Code, message: str, hint: str, path: KeyPath = (), on_key: bool = False, span: Span | None = None
    ) -> None:
        super().__init__(code, message, hint, path, on_key, span)
        self.code = code
        self.message = message
        self.hint = hint
        self.path = path
        self.on_key = on_key
        self.span = span

    def at(self, *path: str | int) -> "Mistake":
        """Make the same mistake with another path."""
        return Mistake(self.code, self.message, self.hint, path, self.on_key, self.span)

    def __str__(self) -> str:
        return (f"{dotted(self.path)}: " if self.path else "") + f"{self.message}; {self.hint}"


class Findings:
    """Gathers the diagnostics of the spec `root`, at most one of a kind for each place.

    `earlier` are known already. `overrides` are named in the hints, as they may cause mistakes elsewhere.
    """

    def __init__(self, root: Node, earlier: Iterable[Diagnostic] = (), overrides: Iterable[str] = ()) -> None:
        self.root = root
        self._overrides = list(overrides)
        self._found: dict[tuple[str, int, int, str, str], Diagnostic] = {}
        for diagnostic in earlier:
            self._keep(diagnostic)

    def add(self, mistake: Mistake, under: KeyPath = ()) -> None:
        """Record a mistake, whose path begins at `under`, at the deepest part of that path that the spec has."""
        node, path = self.root.descend((*under, *mistake.path))
        spans_lines = isinstance(node.value, dict | list) and node.key_place and node.key_place.line != node.place.line
        place = node.place
        if node.key_place and (mistake.on_key or spans_lines):
            place = node.key_place
        if mistake.span and isinstance(node.value, str):
            place = node.place.within(node.value, *mistake.span)

        hint = mistake.hint
        if node.value == INHERITED and isinstance(path[-1], int) and f"`{INHERITED}`" not in mistake.message:
            hint += f" (`{INHERITED}` works only in a list of named entries, such as a group's terms)"
        if self._overrides and mistake.code not in _WARNINGS and not place.file.startswith(OVERRIDE):
            hint += f" (the spec is read with overrides of {listing(self._overrides)})"
        self._keep(diagnose(mistake.code, place, mistake.message, hint, path))

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Catch and record a `Mistake` of a block that checks `path`, so that the checks after it still run."""
        try:
            yield
        except Mistake as mistake:
            self.add(mistake, path)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The diagnostics so far, in the order of the file. A warning is left out where its place has an error."""
        failed = {(d.file, d.line, d.column) for d in self._found.values() if d.severity == "error"}
        return sorted(
            d for d in self._found.values() if d.severity == "error" or (d.file, d.line, d.column) not in failed
        )

    def raise_errors(self) -> None:
        """Raise a `SpecError` with all the diagnostics, unless there are only warnings."""
        if any(diagnostic.severity == "error" for diagnostic in self._found.values()):
            raise SpecError(self.diagnostics)

    def _keep(self, d: Diagnostic) -> None:
        # Several keys can be missing from one mapping, and one model can be adapted in several ways. Otherwise a place
        # met again, through an alias or another variant, is the same mistake.
        if d.code in (Code.MISSING_KEY, Code.ADAPTED):
            detail = d.message
        elif d._text:
            detail = ""
        else:  # without source text, only the path tells two places apart
            detail = d.path
        self._found.setdefault((d.file, d.line, d.column, d.code, detail), d)
