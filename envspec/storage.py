"""Saves and loads normalization statistics: as a JSON file, or inside a trainer's checkpoint.

A checkpoint holds the trainer's own entries and one record of envspec's, which the adapters write and read here. The
record is an entry of a zip file, or a string in the dict of a file of `torch.save`. In a trainer's folder, such a zip
file lies beside the trainer's own. Statistics are always stored with their layout, so that they cannot be used with the
wrong spec.
"""

import io
import pickletools
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from envspec.errors import EnvspecError, listing
from envspec.files import PathLike, decoding, json_text, parse_record, read_bytes, write_whole
from envspec.frontend.runs import is_run
from envspec.layout.changes import require_same_layout
from envspec.layout.layout import Layout
from envspec.stats.statistics import Stats
from envspec.stats.stored import STATS_VERSION, problem_with, stats_from_data, stats_to_data

CHECKPOINT_VERSION = 1
IN_FOLDER = "envspec.zip"
"""The checkpoint within a folder that a trainer has written."""
LATEST = "latest.zip"
"""The newest checkpoint within the folder of a run of `envspec train`."""
_RECORD = "envspec.json"
_FORMAT = "envspec-checkpoint"
_ZIP_START = b"PK\x03\x04"
_FIX = "copy or save it again"


class NoRecord(EnvspecError):
    """A trainer's file is whole, and envspec had no part in saving it."""


class Checkpoint(NamedTuple):
    """envspec's record in a checkpoint."""

    trainer: str  # the name of the adapter that can load it, such as "sb3"
    options: dict[str, Any]  # what that adapter needs to rebuild the policy, as JSON data
    stats: Stats


def save_stats(path: PathLike, stats: Stats) -> None:
    """Write statistics with their layout and fingerprint.

    Args:
        path: The JSON file. An earlier one is replaced whole or not at all, and keeps its mode; a symlink stays.

    Raises:
        EnvspecError: If the file cannot be written, or `load_stats` would refuse these statistics.
    """
    data = stats_to_data(stats)
    problem = problem_with(stats)
    if problem:
        raise EnvspecError(f"{path} is left as it was, because {problem}; save the statistics of a training env")
    write_whole({Path(path): json_text(data)})


def load_stats(path: PathLike) -> Stats:
    """Read statistics, with the layout that they belong to. This needs NumPy alone.

    Args:
        path: A file that `save_stats` wrote, or a checkpoint of a trainer that ran on an adapter's env.

    Raises:
        EnvspecError: If the file is missing, damaged, of another kind, or from a later release.
    """
    content = read_bytes(checkpoint_file(path), "check the path")
    if content.startswith(_ZIP_START):
        return parse_checkpoint(content, path).stats
    record = parse_record(content, "stats", STATS_VERSION, path, f"check the path, or {_FIX}")
    return stats_from_data(record, path, _FIX)


def write_checkpoint(path: PathLike, checkpoint: Checkpoint, archive: io.BytesIO) -> None:
    """Add envspec's record to a trainer's zip archive, and replace a file with that, whole or not at all."""
    add_record(archive, checkpoint)
    write_whole({Path(path): archive.getvalue()})


def add_record(archive: io.BytesIO, checkpoint: Checkpoint) -> None:
    """Add envspec's record to a trainer's zip archive."""
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as entries:
        entries.writestr(_RECORD, record_text(checkpoint, entries.namelist()))


def has_record(archive: io.BufferedIOBase) -> bool:
    """Tell whether a zip archive lists envspec's record, without reading any of it."""
    with zipfile.ZipFile(archive) as entries:
        return _RECORD in entries.namelist()


def record_text(checkpoint: Checkpoint, entries: Sequence[str] = ()) -> str:
    """Write envspec's record as JSON, with the names of the zip entries that must come with it."""
    return json_text(
        {
            "format": _FORMAT,
            "version": CHECKPOINT_VERSION,
            "trainer": checkpoint.trainer,
            "options": checkpoint.options,
            "stats": stats_to_data(checkpoint.stats),
            "entries": list(entries),
        }
    )


def checkpoint_file(path: PathLike) -> PathLike:
    """Find the file with envspec's record, if the path is a run's folder, or one that a trainer has written."""
    if not Path(path).is_dir():
        return path
    for file in (Path(path) / LATEST, Path(path) / IN_FOLDER):
        if file.exists():
            return file
    if is_run(Path(path)):
        raise EnvspecError(f"the run in {path} has no {LATEST}; wait for its first update, or name a checkpoint's file")
    inner = sorted(each.parent for each in Path(path).glob(f"*/{IN_FOLDER}"))
    if inner:
        raise EnvspecError(f"{path} holds several steps' checkpoints; name one of them, such as {inner[-1]}")
    raise NoRecord(
        f"cannot read {path}: it is a folder without envspec's statistics; name a checkpoint's file, or the folder of "
        "one step's. From any other, restore the trainer and save the statistics of its adapter's `to_policy`"
    )


def read_checkpoint(path: PathLike, layout: Layout | None = None, trainer: str | None = None) -> Checkpoint:
    """Verify a checkpoint and read envspec's record in it. If a layout or a trainer is given, it must be of that."""
    content = read_bytes(checkpoint_file(path), "check the path")
    checkpoint = parse_checkpoint(content, path)
    if trainer not in (None, checkpoint.trainer):
        raise EnvspecError(f"{path} was saved by the {checkpoint.trainer} adapter; load it with that one")
    if layout:
        require_same_layout(str(path), checkpoint.stats.layout, layout)
    return checkpoint


def parse_checkpoint(content: bytes, path: PathLike) -> Checkpoint:
    """Read the record in the bytes of a checkpoint. The path is for messages."""
    names, stored = _unzip(content, path)
    return checkpoint_from_record(stored, path, names)


def checkpoint_from_record(stored: bytes, path: PathLike, names: Sequence[str] = ()) -> Checkpoint:
    """Undo `record_text`. `names` are the zip entries that came with the record."""
    record = parse_record(stored, "checkpoint", CHECKPOINT_VERSION, path, _FIX)
    with decoding(path, _FIX):
        lost = set(record.get("entries", ())) - set(names)
        if lost:  # the first release did not list them
            raise LookupError(f"it has lost {listing(sorted(lost))}")
        trainer = record["trainer"]
        options = record["options"]
        stats = record["stats"]
        if not (isinstance(trainer, str) and isinstance(options, dict) and isinstance(stats, dict)):
            raise TypeError(f"{_RECORD} has the wrong form")
    return Checkpoint(trainer, _StoredOptions(options, path), stats_from_data(stats, path, _FIX))


def _unzip(content: bytes, path: PathLike) -> tuple[list[str], bytes]:
    """The names of the entries and the content of the record, once every entry has matched its checksum."""
    if not content.startswith(_ZIP_START):
        raise EnvspecError(f"{path} is damaged or cut short, or is not a checkpoint; check the path, or {_FIX}")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as entries:
            # PyTorch's entries are zip files too. Where the end is cut off, zipfile opens one of those instead.
            is_whole = min(entry.header_offset for entry in entries.infolist()) == 0 and entries.testzip() is None
            names = entries.namelist()
            record = entries.read(_RECORD) if _RECORD in names else _record_in_torch_file(entries)
    except Exception:  # one wrong bit can raise from zipfile, from any of its decompressors, or from a text codec
        is_whole = False
    # A damaged directory can end early, so the record may be in the file and not in the list.
    if not is_whole or (record is None and _RECORD.encode() in content):
        raise EnvspecError(f"{path} is damaged or cut short; {_FIX}")
    if record is None:
        raise NoRecord(
            f"{path} holds no envspec statistics; load it into its trainer, on an adapter's env that was given the "
            "run's `stats=`, and save it again"
        )
    return names, record


def _record_in_torch_file(entries: zipfile.ZipFile) -> bytes | None:
    """Find the record among the strings of the pickle in a file of `torch.save`. The pickle is listed, and not run."""
    for name in entries.namelist():
        if not name.endswith("/data.pkl"):
            continue
        for _, argument, _ in pickletools.genops(entries.read(name)):
            if isinstance(argument, str) and f'"format": "{_FORMAT}"' in argument:
                return argument.encode()
    return None


class _StoredOptions(dict[str, object]):
    """A checkpoint's options. Only its adapter knows which it needs, so a lost one is reported when it is asked for."""

    def __init__(self, options: dict[str, object], path: PathLike) -> None:
        super().__init__(options)
        self._path = path

    def __missing__(self, key: str) -> NoReturn:
        raise EnvspecError(f"{self._path} is damaged (the option {key!r} is missing); {_FIX}")
