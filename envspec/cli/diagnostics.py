"""Formats a spec's diagnostics for the commands to print: as text, as JSON, or as GitHub Actions annotations."""

import json
import os
import sys
from typing import TextIO

import typer

from envspec.spec.diagnostics import Diagnostic, draw

_FIELDS = ("file", "line", "column", "severity", "code", "path", "message", "hint")


def format_diagnostics(diagnostics: list[Diagnostic], style: str, specs: int) -> str:
    """Lay out the diagnostics of so many specs for standard output, as `text`, `json` or `github`."""
    if style == "json":
        return json.dumps([{field: getattr(d, field) for field in _FIELDS} for d in diagnostics], indent=2)
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    counts = [(specs, "spec"), (errors, "error"), (len(diagnostics) - errors, "warning")]
    summary = ", ".join(f"{count} {noun}" + "s" * (count != 1) for count, noun in counts)
    if style == "github":
        return "\n".join([*map(_annotation, diagnostics), summary])
    return "\n\n".join([*(painted(diagnostic, sys.__stdout__) for diagnostic in diagnostics), summary])


def painted(diagnostic: Diagnostic, stream: TextIO | None) -> str:
    """Format one diagnostic as text, in colour if it is meant for a terminal and `NO_COLOR` is not set."""
    if os.environ.get("NO_COLOR") or not (stream and stream.isatty()):
        return draw(diagnostic)
    colour = "red" if diagnostic.severity == "error" else "yellow"
    return draw(diagnostic, lambda text: typer.style(text, colour, bold=True))


def _annotation(d: Diagnostic) -> str:
    """Format a diagnostic as the workflow command that makes GitHub Actions show it beside the spec's line."""

    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(character):02X}" if character in special else character for character in text)

    file = escaped(d.file, "%\r\n:,")
    prefix = f"{d.path}: " if d.path else ""
    message = escaped(f"{prefix}{d.message}\nhint: {d.hint}", "%\r\n")
    return f"::{d.severity} file={file},line={d.line},col={d.column},title={d.code}::{message}"
