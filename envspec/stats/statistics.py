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
            steps = "" if self.steps is None else f", after {self.steps:,} steps"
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
    """Make statistics that have seen nothing.

    Args:
        layout: Says which groups are normalized.

    Returns:
        A mean of zero and a variance of one for each of them.
    """
    moments = {g.name: Moments.of(np.zeros(g.shape), np.ones(g.shape), 0) for g in layout.groups if g.normalize}
    return Stats(moments, None, layout)


def frozen_stats(layout: Layout, given: Stats | None) -> Stats:
    """Accept training's statistics for use in evaluation or on a robot.

    Args:
        layout: The layout that they must belong to.
        given: The statistics. They may be None only if nothing is normalized.

    Returns:
        The same values, with this layout.

    Raises:
        EnvspecError: If they are missing, or belong to another layout.
    """
    if given is None and (given := fresh_stats(layout)).observations:
        raise EnvspecError(
            f"the spec normalizes {', '.join(given.observations)}, so this needs training's statistics: "
            "pass stats=, from the train env or from envspec.load_stats"
        )
    require_same_layout("these statistics", checked(given).layout, layout)
    return replace(given, layout=layout)


def starting_stats(plan: Plan, given: Stats | None) -> Stats:
    """Find the statistics that an env starts from.

    Args:
        plan: The env's plan.
        given: What the caller gave. Only an env that learns its own can do without.

    Returns:
        The statistics.

    Raises:
        EnvspecError: If they are missing, or belong to another layout.
    """
    stats = frozen_stats(plan.layout, fresh_stats(plan.layout) if given is None and plan.updates_stats else given)
    return replace(stats, returns=Moments.of(0, 1, 0)) if plan.rewards.normalize and not stats.returns else stats


def checked(stats: Stats) -> Stats:
    """Check an argument that should be statistics.

    Args:
        stats: What the caller gave.

    Returns:
        The same object.

    Raises:
        EnvspecError: If it is something else, or has an axis of devices in front.
    """
    if not isinstance(stats, Stats):
        raise EnvspecError(
            f"stats must be an envspec.Stats, not {type(stats).__name__}; envspec.load_stats reads a file"
        )
    for group in stats.layout.groups:
        if group.normalize and (shape := stats.observations[group.name].mean.shape) != group.shape:
            raise EnvspecError(
                f"the statistics of {group.name} have shape {shape}, not {group.shape}: take one device's"
            )
    return stats


def on_host(stats: Stats) -> Stats:
    """Convert statistics for the host.

    Args:
        stats: Statistics from either engine.

    Returns:
        The same in NumPy's float64.
    """

    def convert(moments: Moments) -> Moments:
        return Moments.of(moments.mean, moments.variance, moments.count)

    observations = {name: convert(moments) for name, moments in stats.observations.items()}
    progress = stats.progress and stats.progress.on_host()
    return Stats(observations, stats.returns and convert(stats.returns), stats.layout, progress)


def to_resume(stats: Stats | None) -> Stats:
    """Accept the statistics of a run that is to go on.

    Args:
        stats: What the caller gave beside `resume=True`.

    Returns:
        The same, with their progress.

    Raises:
        EnvspecError: If there are none.
    """
    if stats is None:
        raise EnvspecError("resume=True needs the run's statistics: pass stats=, as from envspec.load_stats")
    if checked(stats).progress:
        return stats
    samples = max((moments.count for moments in (*stats.observations.values(), stats.returns) if moments), default=0)
    return replace(stats, progress=estimated_progress(samples))


def normalize(xp: Namespace, stats: Stats, groups: dict[str, Array]) -> dict[str, Array]:
    """Normalize the groups for which the spec asks for it.

    Args:
        xp: The array library.
        stats: The statistics.
        groups: Raw observations by group.

    Returns:
        The same groups, as the policy gets them.
    """
    result = dict(groups)
    for group in stats.layout.groups:
        if group.normalize and group.name in groups:
            result[group.name] = standardize(xp, groups[group.name], stats.observations[group.name], *group.normalize)
    return result


def standardize(xp: Namespace, values: Array, moments: Moments, limit: float, epsilon: float) -> Array:
    """Normalize one array.

    Args:
        xp: The array library.
        values: The raw values.
        moments: Their mean and variance.
        limit: The size to which the result is clipped.
        epsilon: Added to the variance.

    Returns:
        The result, in the dtype of `values`.
    """
    # The maximum also keeps XLA from adding epsilon to another constant first, where it would be lost.
    variance = moments.variance if xp is np else xp.maximum(moments.variance, 0)
    return clip(xp, (values - moments.mean) / xp.sqrt(variance + epsilon), -limit, limit).astype(values.dtype)
