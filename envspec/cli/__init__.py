"""The command line. It parses arguments and prints; each command imports its own work, so `validate` starts fast."""

import atexit
import gc

from envspec.cli.commands import app


def main() -> None:
    # Most of a short run is imports, which leave little to collect, and the exit needs no last collection.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app(prog_name="envspec")
