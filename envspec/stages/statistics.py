"""Running means and variances, and the normalization that uses them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from envspec.errors import EnvspecError
from envspec.plan.changes import require_same_layout
from envspec.plan.layout import Layout
from envspec.plan.plan import Array, Plan, Rewards
from envspec.stages.arrays import Namespace, clip, where

Total = Callable[[Array], Array]
"""Sums an array over devices."""

_BLOCK = 2**30
_LARGEST = 1e15  # its square, summed over the lanes, still fits float32
_REWARD_EPSILON = 1e-8


def one_device(values: Array) -> Array:
    return values


class Moments(NamedTuple):
    mean: Array
    variance: Array
    # The count comes in two parts, as JAX has no 64-bit integers by default.
    blocks: Array = 0
    rest: Array = 0

    @classmethod
    def of(cls, mean: Array, variance: Array, count: int) -> Moments:
        return cls(np.asarray(mean, np.float64), np.asarray(variance, np.float64), *divmod(count, _BLOCK))

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.blocks) * _BLOCK + int(self.rest)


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


def merge(old: Moments, count: Array, mean: Array, variance: Array) -> Moments:
    """Chan's update: the moments of two sets of samples together."""
    rest = old.rest + count
    share = count / (old.blocks * float(_BLOCK) + rest + (rest == 0))
    shift = mean - old.mean
    variance = old.variance + share * (variance - old.variance + (1 - share) * shift * shift)
    return Moments(old.mean + share * shift, variance, old.blocks + rest // _BLOCK, rest % _BLOCK)


def update(xp: Namespace, old: Moments, batch: Array, lanes: Array | None, total: Total) -> Moments:
    """Add the samples of `lanes`, or of all lanes."""

    def mean_of(values: Array) -> Array:
        return total((values if lanes is None else where(xp, ~lanes, 0, values)).sum(0)) / (count + (count == 0))

    batch = clip(xp, batch.astype(old.mean.dtype), -_LARGEST, _LARGEST)
    count = total(len(batch) if lanes is None else lanes.sum(dtype=np.int32))
    if xp is np:
        count = int(count)
        if count == len(batch) == 1:  # a single env: its sample is the mean
            return merge(old, 1, batch[0], 0.0)
    mean = mean_of(batch)
    return merge(old, count, mean, mean_of(xp.square(batch - mean)))


def learn(
    xp: Namespace, stats: Stats, groups: dict[str, Array], lanes: Array | None, total: Total = one_device
) -> Stats:
    moments = {name: update(xp, old, groups[name], lanes, total) for name, old in stats.observations.items()}
    return Stats(moments, stats.returns, stats.layout)


def normalize(xp: Namespace, stats: Stats, groups: dict[str, Array]) -> dict[str, Array]:
    result = dict(groups)
    for group in stats.layout.groups:
        if group.normalize and group.name in groups:
            result[group.name] = standardize(xp, groups[group.name], stats.observations[group.name], *group.normalize)
    return result


def standardize(xp: Namespace, values: Array, moments: Moments, limit: float, epsilon: float) -> Array:
    return clip(xp, (values - moments.mean) / xp.sqrt(moments.variance + epsilon), -limit, limit).astype(values.dtype)


def shape_reward(
    xp: Namespace, rewards: Rewards, stats: Stats, reward: Array, discounted: Array, lanes: Array | None, total: Total
) -> tuple[Array, Stats]:
    if rewards.normalize:
        assert stats.returns
        returns, limit = update(xp, stats.returns, discounted, lanes, total), rewards.normalize[1]
        reward = clip(xp, reward / xp.sqrt(returns.variance + _REWARD_EPSILON), -limit, limit).astype(reward.dtype)
        stats = replace(stats, returns=returns)
    return reward if rewards.scale == 1 else reward * rewards.scale, stats
