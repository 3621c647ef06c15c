"""The command line. It parses arguments and prints; each command imports its own work, so `validate` starts fast."""

from envspec.cli.commands import app


def main() -> None:
    app(prog_name="envspec")
