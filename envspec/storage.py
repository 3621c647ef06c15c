"""Statistics on disk, as JSON."""

from pathlib import Path
from typing import Any

import numpy as np

from envspec.errors import EnvspecError
from envspec.files import PathLike, json_text, read_record, write_whole
from envspec.plan.layout import Layout
from envspec.stages.statistics import Moments, Stats, checked

STATS_VERSION = 1


def save_stats(path: PathLike, stats: Stats) -> None:
    """Write statistics with their layout and fingerprint. An earlier file is replaced whole, or not at all."""
    write_whole({Path(path): json_text(stats_to_data(stats))})


def load_stats(path: PathLike) -> Stats:
    return stats_from_data(read_record(path, "stats", STATS_VERSION), path)


def stats_to_data(stats: Stats) -> dict[str, Any]:
    def record(moments: Moments) -> dict[str, Any]:
        return {"count": moments.count, "mean": moments.mean.tolist(), "variance": moments.variance.tolist()}

    stats = checked(stats)
    return {
        "format": "envspec-stats",
        "version": STATS_VERSION,
        "fingerprint": stats.fingerprint,
        "layout": stats.layout.to_data(),
        "observations": {name: record(moments) for name, moments in stats.observations.items()},
        "returns": stats.returns and record(stats.returns),
    }


def stats_from_data(data: dict[str, Any], origin: PathLike) -> Stats:
    try:
        observations = {name: Moments.of(**record) for name, record in data["observations"].items()}
        stats = checked(
            Stats(observations, data["returns"] and Moments.of(**data["returns"]), Layout.from_data(data["layout"]))
        )
        if not all(np.isfinite([m.mean, m.variance]).all() and (m.variance >= 0).all() for m in observations.values()):
            raise ValueError("a mean or a variance is impossible")
        if stats.fingerprint != data["fingerprint"]:
            raise ValueError("the fingerprint is not that of the layout")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise EnvspecError(f"the statistics in {origin} are damaged ({error}); save them again") from None
    return stats
