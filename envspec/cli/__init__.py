"""The `envspec` command line, which parses arguments and prints results.

`commands` defines the commands. Each imports the modules that do its work only when it runs, so that `validate` starts
fast, and runs where only envspec-lite is installed.
"""

import atexit
import gc
import sys

from envspec.compat.pydantic import skip_plugins
from envspec.libraries import MissingLibrary, needing_libraries


def main() -> None:
    """Run the `envspec` program on the process's arguments, and exit with the command's status."""
    # Most of a short run is imports, which leave little to collect, and the exit needs no last collection.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if sys.argv[1:2] in (["validate"], ["schema"]):
        gc.set_threshold(1_000_000)  # their garbage holds no models or arrays
        skip_plugins()
    try:
        with needing_libraries():
            from envspec.cli.commands import app

            app(prog_name="envspec")
    except MissingLibrary as error:
        sys.exit(f"error: {error}")
