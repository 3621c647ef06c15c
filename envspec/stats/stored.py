"""Stores statistics as JSON data, in a file of their own or in a checkpoint. docs/formats.md describes the format."""

from dataclasses import replace
from typing import Any

import numpy as np

from envspec.errors import listing
from envspec.files import PathLike, decoding
from envspec.layout.stored import layout_from_data, layout_to_data, require_known_version
from envspec.stages.curriculum import Results
from envspec.stats.statistics import Moments, Stats, checked
from envspec.stats.training_progress import TrainingProgress

STATS_VERSION = 1


def stats_to_data(stats: Stats) -> dict[str, object]:
    """Turn statistics into plain data, with their layout."""
    checked(stats)
    data: dict[str, object] = {
        "format": "envspec-stats",
        "version": STATS_VERSION,
        "fingerprint": stats.fingerprint,
        "layout": layout_to_data(stats.layout),
        "observations": {name: _moments_to_data(moments) for name, moments in stats.observations.items()},
        "returns": stats.returns and _moments_to_data(stats.returns),
    }
    if stats.progress:
        data["progress"] = _progress_to_data(stats.progress.on_host())
    return data


def stats_from_data(data: dict[str, Any], origin: PathLike, fix: str) -> Stats:
    """Rebuild the statistics of the file `origin`. If they are damaged, the message ends with `fix`."""
    require_known_version(data.get("layout"), origin)
    with decoding(origin, fix):
        observations = {name: _moments_from_data(record) for name, record in data["observations"].items()}
        returns = None if data["returns"] is None else _moments_from_data(data["returns"])
        progress = _progress_from_data(data["progress"]) if "progress" in data else None
        stats = Stats(observations, returns, layout_from_data(data["layout"]), progress)
        problem = problem_with(stats)
        if problem:
            raise ValueError(problem)
        if stats.fingerprint != data["fingerprint"]:
            raise ValueError("the fingerprint is not that of the layout")
    return stats


def _progress_to_data(progress: TrainingProgress) -> dict[str, object]:
    columns = {"levels": progress.levels}
    if progress.results:
        columns |= progress.results.of_pinned._asdict()
    paths = {}
    for row, path in enumerate(progress.paths):
        paths[path] = {key: values[row].tolist() for key, values in columns.items()}
    return {"steps": progress.steps, "episodes": progress.episodes, "curriculum": paths}


def _progress_from_data(data: dict[str, Any]) -> TrainingProgress:
    if not all(type(data[key]) is int and data[key] >= 0 for key in ("steps", "episodes")):
        raise ValueError("the steps or the episodes are no count")
    progress = TrainingProgress.after(data["steps"], data["episodes"])
    paths = data["curriculum"]
    if not paths:
        return progress

    def column(key: str) -> np.ndarray:
        return np.array([each[key] for each in paths.values()], float).reshape(len(paths), 2)

    levels = column("levels")
    is_adaptive = any("total" in each for each in paths.values())
    results = Results(column("episodes"), column("total")) if is_adaptive else None
    if not (np.isfinite(results or ()).all() and ((levels >= 0) & (levels <= 1)).all()):
        raise ValueError("a level or a result of the curriculum is impossible")
    return replace(progress, levels=levels, results=results, paths=tuple(paths)).on_host()


def _moments_to_data(moments: Moments) -> dict[str, object]:
    return {"count": moments.count, "mean": moments.mean.tolist(), "variance": moments.variance.tolist()}


def _moments_from_data(record: dict[str, Any]) -> Moments:
    if not float(record["count"]).is_integer():
        raise ValueError("a count is not a whole number")
    return Moments.of(record["mean"], record["variance"], record["count"])


def problem_with(stats: Stats) -> str | None:
    """Why these cannot be the statistics of their layout, if there is a reason."""
    shapes = {group.name: group.shape for group in stats.layout.groups if group.normalize}
    if shapes.keys() != stats.observations.keys():
        return f"the layout normalizes {listing(shapes)}, and the statistics are of {listing(stats.observations)}"
    parts = [(f"the group {name}", stats.observations[name], shape) for name, shape in shapes.items()]
    if stats.returns:
        parts.append(("the returns", stats.returns, ()))
    for name, moments, shape in parts:
        mean = np.asarray(moments.mean)
        variance = np.asarray(moments.variance)
        if mean.shape != shape or variance.shape != shape:
            return f"the mean or the variance of {name} does not have the shape {shape}"
        if not np.isfinite([mean, variance]).all() or (variance < 0).any() or moments.count < 0:
            return f"the count, a mean or a variance of {name} is impossible"
    return None
