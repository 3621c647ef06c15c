"""The statistics of a whole pipeline, and the normalization that uses them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from envspec.errors import EnvspecError
from envspec.plan.changes import require_same_layout
from envspec.plan.layout import Layout
from envspec.plan.plan import Array, Plan, Rewards
from envspec.stages.arrays import Namespace, clip
from envspec.stages.moments import Moments as Moments
from envspec.stages.moments import merge as merge

_REWARD_EPSILON = 1e-8


@dataclass(frozen=True, eq=False)
class Stats:
    """Normalization statistics, and the layout that they belong to. Under JAX this is a pytree."""

    observations: dict[str, Moments]  # by group
    returns: Moments | None
    layout: Layout = field(repr=False, metadata={"static": True})

    @property
    def fingerprint(self) -> str:
        return self.layout.fingerprint


def fresh_stats(layout: Layout) -> Stats:
    moments = {g.name: Moments.of(np.zeros(g.shape), np.ones(g.shape), 0) for g in layout.groups if g.normalize}
    return Stats(moments, None, layout)


def frozen_stats(layout: Layout, given: Stats | None) -> Stats:
    """Training's statistics, checked against the layout. They may be missing only where nothing is normalized."""
    if given is None and (given := fresh_stats(layout)).observations:
        raise EnvspecError(
            f"the spec normalizes {', '.join(given.observations)}, so this needs training's statistics: "
            "pass stats=, from the train env or from envspec.load_stats"
        )
    require_same_layout("these statistics", checked(given).layout, layout)
    return Stats(given.observations, given.returns, layout)


def starting_stats(plan: Plan, given: Stats | None) -> Stats:
    """What an env starts from. Only training can do without."""
    stats = frozen_stats(plan.layout, fresh_stats(plan.layout) if given is None and plan.training else given)
    return replace(stats, returns=Moments.of(0, 1, 0)) if plan.rewards.normalize and not stats.returns else stats


def checked(stats: Stats) -> Stats:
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
    """In NumPy's float64, wherever they came from."""

    def convert(moments: Moments) -> Moments:
        return Moments.of(moments.mean, moments.variance, moments.count)

    observations = {name: convert(moments) for name, moments in stats.observations.items()}
    return Stats(observations, stats.returns and convert(stats.returns), stats.layout)


def normalize(xp: Namespace, stats: Stats, groups: dict[str, Array]) -> dict[str, Array]:
    result = dict(groups)
    for group in stats.layout.groups:
        if group.normalize and group.name in groups:
            result[group.name] = standardize(xp, groups[group.name], stats.observations[group.name], *group.normalize)
    return result


def standardize(xp: Namespace, values: Array, moments: Moments, limit: float, epsilon: float) -> Array:
    # The maximum also keeps XLA from adding epsilon to another constant first, where it would be lost.
    variance = moments.variance if xp is np else xp.maximum(moments.variance, 0)
    return clip(xp, (values - moments.mean) / xp.sqrt(variance + epsilon), -limit, limit).astype(values.dtype)


def shape_reward(xp: Namespace, rewards: Rewards, stats: Stats, reward: Array) -> Array:
    """The reward that the trainer gets. `stats` must already hold this step's returns."""
    if rewards.normalize:
        assert stats.returns
        spread, limit = xp.sqrt(stats.returns.variance + _REWARD_EPSILON), rewards.normalize[1]
        reward = clip(xp, reward / spread, -limit, limit).astype(reward.dtype)
    return reward if rewards.scale == 1 else reward * rewards.scale
