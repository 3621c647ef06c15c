"""A trained policy on disk: a zip file with the trainer's own entries, and a record that holds the statistics."""

import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from envspec.errors import EnvspecError
from envspec.files import PathLike, json_text, parse_record, write_whole
from envspec.plan.layout import Layout, require_same_layout
from envspec.stages.statistics import Stats
from envspec.storage import stats_from_data, stats_to_data

CHECKPOINT_VERSION = 1
_RECORD = "envspec.json"


class Checkpoint(NamedTuple):
    trainer: str  # the adapter that can load it
    options: dict[str, Any]
    stats: Stats


def write_checkpoint(path: PathLike, checkpoint: Checkpoint, archive: io.BytesIO) -> None:
    """Add the record to the trainer's zip archive, and write that."""
    record = checkpoint._asdict() | {"format": "envspec-checkpoint", "version": CHECKPOINT_VERSION}
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as entries:
        entries.writestr(_RECORD, json_text(record | {"stats": stats_to_data(checkpoint.stats)}))
    write_whole({Path(path): archive.getvalue()})


def read_checkpoint(path: PathLike, layout: Layout, trainer: str | None = None) -> Checkpoint:
    """Refuses a checkpoint of another layout, with the slots that moved."""
    try:
        with zipfile.ZipFile(path) as entries:
            record = parse_record(entries.read(_RECORD), "checkpoint", CHECKPOINT_VERSION, path)
    except OSError as error:
        raise EnvspecError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (KeyError, zipfile.BadZipFile):
        raise EnvspecError(f"{path} holds no envspec statistics; save the policy with its adapter's `save`") from None
    if trainer not in (None, record["trainer"]):
        raise EnvspecError(f"{path} was saved by the {record['trainer']} adapter; load it with that one")
    stats = stats_from_data(record["stats"], path)
    require_same_layout(str(path), stats.layout, layout)
    return Checkpoint(record["trainer"], record["options"], stats)
