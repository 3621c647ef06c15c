"""What the front end knows of a run's folder, which `envspec train` writes: the merged spec in it is far from home.

The modules that it names lie beside the files that it was merged from. The run's record lists those folders.
"""

from pathlib import Path
from typing import Any

from envspec.files import decoding, parse_record, read_bytes

RUN_VERSION = 1
RECORD_FILE = "run.json"
SPEC_FILE = "spec.yaml"
FIX = "restore it from a copy; its checkpoints can be used without it"


def is_run(folder: Path) -> bool:
    """Tell whether `envspec train` has written a folder."""
    return (folder / RECORD_FILE).is_file()


def read_record(folder: Path) -> dict[str, Any]:
    """Read a run's record, of a version that this release knows."""
    path = folder / RECORD_FILE
    return parse_record(read_bytes(path, FIX), "run", RUN_VERSION, path, FIX)


def module_folders(file: Path) -> list[Path]:
    """Give the folders in which the modules that a spec's file names are looked for, with its own first."""
    folder = file.absolute().parent
    if file.name != SPEC_FILE or not is_run(folder):
        return [folder]
    with decoding(folder / RECORD_FILE, FIX):
        return [folder, *((folder / home).resolve() for home in read_record(folder)["module_folders"])]
