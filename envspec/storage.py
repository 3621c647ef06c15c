"""Statistics on disk: as JSON, or in a checkpoint, which is a zip file with a trainer's own entries."""

import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from envspec.errors import EnvspecError
from envspec.files import PathLike, json_text, parse_record, read_record, write_whole
from envspec.plan.changes import require_same_layout
from envspec.plan.layout import Layout
from envspec.plan.layout_data import layout_from_data, layout_to_data
from envspec.stages.statistics import Moments, Stats, checked

STATS_VERSION = 1
CHECKPOINT_VERSION = 1
_RECORD = "envspec.json"


class Checkpoint(NamedTuple):
    trainer: str  # the adapter that can load it
    options: dict[str, Any]
    stats: Stats


def save_stats(path: PathLike, stats: Stats) -> None:
    """Write statistics with their layout and fingerprint. An earlier file is replaced whole, or not at all."""
    write_whole({Path(path): json_text(_to_data(stats))})


def load_stats(path: PathLike) -> Stats:
    """Read the statistics of a file that `save_stats` wrote, or of a checkpoint that an adapter saved."""
    if zipfile.is_zipfile(path):
        return read_checkpoint(path).stats
    return _from_data(read_record(path, "stats", STATS_VERSION), path)


def write_checkpoint(path: PathLike, checkpoint: Checkpoint, archive: io.BytesIO) -> None:
    """Add the record to the trainer's zip archive, and write that."""
    record = checkpoint._asdict() | {"format": "envspec-checkpoint", "version": CHECKPOINT_VERSION}
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as entries:
        entries.writestr(_RECORD, json_text(record | {"stats": _to_data(checkpoint.stats)}))
    write_whole({Path(path): archive.getvalue()})


def read_checkpoint(path: PathLike, layout: Layout | None = None, trainer: str | None = None) -> Checkpoint:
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
    stats = _from_data(record["stats"], path)
    if layout:
        require_same_layout(str(path), stats.layout, layout)
    return Checkpoint(record["trainer"], record["options"], stats)


def _to_data(stats: Stats) -> dict[str, Any]:
    def record(moments: Moments) -> dict[str, Any]:
        return {"count": moments.count, "mean": moments.mean.tolist(), "variance": moments.variance.tolist()}

    stats = checked(stats)
    return {
        "format": "envspec-stats",
        "version": STATS_VERSION,
        "fingerprint": stats.fingerprint,
        "layout": layout_to_data(stats.layout),
        "observations": {name: record(moments) for name, moments in stats.observations.items()},
        "returns": stats.returns and record(stats.returns),
    }


def _from_data(data: dict[str, Any], origin: PathLike) -> Stats:
    try:
        observations = {name: Moments.of(**record) for name, record in data["observations"].items()}
        returns = data["returns"] and Moments.of(**data["returns"])
        stats = checked(Stats(observations, returns, layout_from_data(data["layout"])))
        if not all(np.isfinite([m.mean, m.variance]).all() and (m.variance >= 0).all() for m in observations.values()):
            raise ValueError("a mean or a variance is impossible")
        if stats.fingerprint != data["fingerprint"]:
            raise ValueError("the fingerprint is not that of the layout")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise EnvspecError(f"the statistics in {origin} are damaged ({error}); save them again") from None
    return stats
