"""The normalization statistics of a whole pipeline, and the normalization that uses them.

`moments.py` has the arithmetic of one running mean and variance, and `probation.py` decides which samples go in.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from envspec.arrays import clip
from envspec.errors import EnvspecError, listing
from envspec.layout.changes import require_same_layout
from envspec.layout.layout import Layout
from envspec.pickling import reduced
from envspec.plan.plan import Plan
from envspec.stages.curriculum import Results
from envspec.stages.moments import Moments as Moments
from envspec.stages.moments import merge as merge
from envspec.stats.training_progress import Levels, TrainingProgress, estimated_progress
from envspec.types import Array, Namespace


@dataclass(frozen=True, eq=False)
class Stats:
    """Normalization statistics, with their layout and how far training had come. Under JAX this is a pytree.

    Attributes:
        observations: The mean, variance and count of each normalized group, by its name.
        returns: The same for the discounted return, if rewards are normalized.
        layout: The layout of the spec that they were learned with.
        progress: What a training env needs to resume, or None if they come from none.
    """

    observations: dict[str, Moments]
    returns: Moments | None
    layout: Layout = field(metadata={"static": True})
    progress: TrainingProgress | None = None

    def __repr__(self) -> str:
        parts = [*self.observations, *(["returns"] if self.returns else [])]
        steps = ""
        with suppress(Exception):  # under JAX the count may be a tracer, or whatever the tree has been mapped to
            if self.steps is not None:
                steps = f", after {self.steps:,} steps"
        return f"<Stats of {self.fingerprint}: normalizes {listing(parts) if parts else 'nothing'}{steps}>"

    @property
    def steps(self) -> int | None:
        """The training steps of all lanes together, if they are known."""
        return self.progress.steps if self.progress else None

    @property
    def levels(self) -> Levels:
        """For each path of training's curriculum, the levels that it had reached below and above the centre."""
        return self.progress.by_path() if self.progress else {}

    @property
    def fingerprint(self) -> str:
        """The fingerprint of that layout."""
        return self.layout.fingerprint

    def __reduce__(self) -> tuple[object, ...]:
        """The arrays stay as they are, so that the statistics in a JAX state keep their dtypes and their axes."""
        progress = None
        if self.progress:
            results = self.progress.results
            progress = {each.name: getattr(self.progress, each.name) for each in fields(self.progress)}
            progress["results"] = results and results._asdict()
        data = {
            "observations": {name: moments._asdict() for name, moments in self.observations.items()},
            "returns": self.returns and self.returns._asdict(),
            "layout": self.layout,
            "progress": progress,
        }
        return reduced("Stats", data)


def from_pickled(data: dict[str, Any]) -> Stats:
    """Rebuild pickled statistics."""
    observations = {name: Moments(**moments) for name, moments in data["observations"].items()}
    returns = data["returns"] and Moments(**data["returns"])
    progress = data["progress"]
    if progress:
        results = progress["results"] and Results(**progress["results"])
        progress = TrainingProgress(**progress | {"results": results})
    return Stats(observations, returns, data["layout"], progress)


def fresh_stats(layout: Layout) -> Stats:
    """Make statistics that have seen nothing: a mean of zero and a variance of one for each normalized group."""
    moments = {g.name: Moments.of(np.zeros(g.shape), np.ones(g.shape), 0) for g in layout.groups if g.normalize}
    return Stats(moments, None, layout)


def frozen_stats(layout: Layout, given: Stats | None) -> Stats:
    """Accept training's statistics, and give them this layout. They may be None only if nothing is normalized."""
    if given is None:
        given = fresh_stats(layout)
        if given.observations:
            raise EnvspecError(
                f"the spec normalizes {', '.join(given.observations)}, so this needs training's statistics: "
                "pass stats=, from the train env or from envspec.load_stats"
            )
    require_same_layout("these statistics", checked(given).layout, layout)
    return replace(given, layout=layout)


def starting_stats(plan: Plan, given: Stats | None) -> Stats:
    """Find the statistics that an env starts from. Only an env that learns its own can do without given ones."""
    if given is None and plan.updates_stats:
        given = fresh_stats(plan.layout)
    stats = frozen_stats(plan.layout, given)
    if plan.rewards.normalize and not stats.returns:
        return replace(stats, returns=Moments.of(0, 1, 0))
    return stats


def checked(stats: Stats) -> Stats:
    """Return an argument if it is statistics, without an axis of devices in front."""
    if not isinstance(stats, Stats):
        raise EnvspecError(
            f"stats must be an envspec.Stats, not {type(stats).__name__}; envspec.load_stats reads a file"
        )
    for group in stats.layout.groups:
        shape = stats.observations[group.name].mean.shape if group.normalize else group.shape
        if shape != group.shape:
            raise EnvspecError(
                f"the statistics of {group.name} have shape {shape}, not {group.shape}: take one device's"
            )
    return stats


def on_host(stats: Stats) -> Stats:
    """Convert statistics of either engine to NumPy's float64."""

    def convert(moments: Moments) -> Moments:
        return Moments.of(moments.mean, moments.variance, moments.count)

    observations = {name: convert(moments) for name, moments in stats.observations.items()}
    progress = stats.progress and stats.progress.on_host()
    return Stats(observations, stats.returns and convert(stats.returns), stats.layout, progress)


def to_resume(stats: Stats | None) -> Stats:
    """Accept what the caller gave beside `resume=True`. If it has no progress, that is estimated."""
    if stats is None:
        raise EnvspecError("resume=True needs the run's statistics: pass stats=, as from envspec.load_stats")
    if checked(stats).progress:
        return stats
    samples = max((moments.count for moments in (*stats.observations.values(), stats.returns) if moments), default=0)
    return replace(stats, progress=estimated_progress(samples))


def normalize(xp: Namespace, stats: Stats, groups: dict[str, Array]) -> dict[str, Array]:
    """Turn raw observations by group into those that the policy gets."""
    result = dict(groups)
    for group in stats.layout.groups:
        if group.normalize and group.name in groups:
            result[group.name] = standardize(xp, groups[group.name], stats.observations[group.name], *group.normalize)
    return result


def standardize(xp: Namespace, values: Array, moments: Moments, limit: float, epsilon: float) -> Array:
    """Normalize one array and clip it to `limit`. The result keeps the dtype of `values`."""
    if xp is not np:
        # The maximum also keeps XLA from adding epsilon to another constant first, where it would be lost.
        deviation = xp.sqrt(xp.maximum(moments.variance, 0) + epsilon)
        return clip(xp, (values - moments.mean) / deviation, -limit, limit).astype(values.dtype)

    # In place, because a large new array costs more in page faults than a pass over it.
    result = np.subtract(values, moments.mean)
    result /= np.sqrt(moments.variance + epsilon)
    return result.clip(-limit, limit, out=result).astype(values.dtype)
