"""Options of the form KEY=YAML, whose values are read as a spec's are."""

import sys

import typer

from envspec.cli.diagnostics import painted
from envspec.frontend.reader import read_value
from envspec.spec.diagnostics import SpecError
from envspec.spec.nodes import KeyPath


def parse_assignments(texts: list[str], option: str, under: KeyPath) -> dict[str, object]:
    """Read a repeated KEY=YAML option whose keys belong `under` a place in a spec, and print any warnings."""
    values: dict[str, object] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        key = key.strip()
        if not key or not equals:
            raise typer.BadParameter(f"{text!r} is not KEY=YAML, such as size=5", param_hint=option)
        if key in values:
            raise typer.BadParameter(f"{key!r} is given twice; keep one", param_hint=option)
        try:
            values[key], warnings = read_value(value, option, (*under, *key.split(".")))
        except SpecError as error:
            first = error.diagnostics[0]
            raise typer.BadParameter(f"in {text!r}: {first.message}; {first.hint}", param_hint=option) from None
        for warning in warnings:
            print(painted(warning, sys.stderr), file=sys.stderr)
    return values
