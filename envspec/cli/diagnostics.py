"""`validate`: finding the specs, and printing diagnostics in each format."""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import typer

from envspec.cli.output import emit
from envspec.spec import document
from envspec.spec.diagnostics import Code, Diagnostic, diagnose, draw
from envspec.spec.nodes import Place
from envspec.spec.reader import MAX_BYTES

_FIELDS = ("file", "line", "column", "severity", "code", "path", "message", "hint")


def validate_paths(paths: list[Path]) -> tuple[list[Diagnostic], int]:
    """The diagnostics, each once, and the number of specs."""
    found: set[Diagnostic] = set()
    results: dict[str, tuple[list[Diagnostic], list[Path]]] = {}
    for path in paths:
        files = list(_specs_in(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 - it raises for no name
        if not files:
            found.add(diagnose(Code.UNREADABLE, Place(str(path)), "this folder holds no specs", "check the path"))
        results |= {os.path.realpath(file): document.validate(file) for file in files}
    # A file that another extends may be a fragment, so it is judged as a part of that one.
    parents = {os.path.realpath(parent) for _, extended in results.values() for parent in extended}
    for file, (diagnostics, _) in results.items():
        is_fragment = file in parents and any(d.code == Code.MISSING_KEY and d.path in ("", "env") for d in diagnostics)
        found.update(() if is_fragment else diagnostics)
    return sorted(found), len(results)


def _specs_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and not Path(parent, name, "pyvenv.cfg").exists()
        )
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in (".yaml", ".yml") or (path.suffix.lower() == ".json" and _is_json_spec(path)):
                yield path


def _is_json_spec(path: Path) -> bool:
    """Most JSON files in a project are something else, envspec's own results among them."""
    try:
        data = json.loads(path.read_bytes()) if path.is_file() and path.stat().st_size <= MAX_BYTES else None
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(data, dict) and ("version" in data or "name" in data) and ("env" in data or "extends" in data)


def print_diagnostics(diagnostics: list[Diagnostic], style: str, specs: int) -> None:
    if style == "json":
        emit(json.dumps([{field: getattr(d, field) for field in _FIELDS} for d in diagnostics], indent=2))
        return
    errors = sum(diagnostic.severity == "error" for diagnostic in diagnostics)
    counts = [(specs, "spec"), (errors, "error"), (len(diagnostics) - errors, "warning")]
    summary = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in counts)
    if style == "github":
        emit("\n".join([*map(_annotation, diagnostics), summary]))
    else:
        emit("\n\n".join([*(painted(diagnostic, sys.__stdout__) for diagnostic in diagnostics), summary]))


def painted(diagnostic: Diagnostic, stream: TextIO | None) -> str:
    if os.environ.get("NO_COLOR") or not (stream and stream.isatty()):
        return draw(diagnostic)
    colour = "red" if diagnostic.severity == "error" else "yellow"
    return draw(diagnostic, lambda text: typer.style(text, colour, bold=True))


def _annotation(d: Diagnostic) -> str:
    """GitHub Actions' workflow command, with its escapes."""

    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(character):02X}" if character in special else character for character in text)

    file = escaped(d.file, "%\r\n:,")
    message = escaped(f"{d.path}: " * bool(d.path) + f"{d.message}\nhint: {d.hint}", "%\r\n")
    return f"::{d.severity} file={file},line={d.line},col={d.column},title={d.code}::{message}"
