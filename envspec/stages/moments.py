"""Running means and variances: the arithmetic of adding samples to them, in float64 and in float32."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envspec.plan.plan import Array
from envspec.stages.arrays import Namespace, clip, where

Total = Callable[[Array], Array]
"""Sums an array over devices."""

LARGEST = 1e15  # its square, summed over the lanes, still fits float32
_BLOCK = 2**30


def one_device(values: Array) -> Array:
    return values


class Moments(NamedTuple):
    mean: Array
    variance: Array
    # The count comes in two parts, as JAX has no 64-bit integers by default.
    blocks: Array = 0
    rest: Array = 0
    # What rounding has left out of each. Late in training a step moves them by less than float32 can show.
    mean_residue: Array = 0.0
    variance_residue: Array = 0.0

    @classmethod
    def of(cls, mean: Array, variance: Array, count: int) -> Moments:
        return cls(np.asarray(mean, np.float64), np.asarray(variance, np.float64), *divmod(count, _BLOCK))

    @property
    def count(self) -> int:  # type: ignore[override]
        return int(self.blocks) * _BLOCK + int(self.rest)


def weight_of(moments: Moments) -> Array:
    """The count as a float, which JAX can trace."""
    return moments.blocks * float(_BLOCK) + moments.rest


def with_count(mean: Array, variance: Array, count: int) -> Moments:
    """`Moments.of` for values that are float64 already."""
    return Moments(mean, variance, count // _BLOCK, count % _BLOCK)


def counted(moments: Moments, added: Array) -> Moments:
    """The same moments, with `added` more in their count."""
    rest = moments.rest + added
    return moments._replace(blocks=moments.blocks + rest // _BLOCK, rest=rest % _BLOCK)


def merge(old: Moments, count: int, mean: Array, variance: Array) -> Moments:
    """The moments of two sets of samples together, in NumPy. A negative `count` takes samples out."""
    return counted(blend(np, old, weight_of(old), count, mean, variance), count)


def blend(xp: Namespace, old: Moments, weight: Array, added: Array, mean: Array, variance: Array) -> Moments:
    """Chan's update of the mean and the variance, which leaves the count as it is.

    Args:
        xp: The array library.
        old: The moments so far.
        weight: How many samples they stand for: one number, or one for each column.
        added: How many samples join them, in the same way.
        mean: The mean of those samples.
        variance: Their variance.

    Returns:
        The moments of both together.
    """
    share = added / (weight + added + (weight + added == 0))
    # The first samples replace the placeholders outright, which would otherwise leave their rounding behind.
    is_first = (weight == 0) & (added != 0)
    shift = mean - old.mean - old.mean_residue
    steps = share * shift, share * (variance - old.variance + (1 - share) * shift * shift)
    if xp is np:
        mean = np.where(is_first, mean, old.mean + steps[0])
        return Moments(mean, np.where(is_first, variance, old.variance + steps[1]), old.blocks, old.rest)

    def moved(value: Array, residue: Array, step: Array, first: Array) -> tuple[Array, Array]:
        """Kahan's sum."""
        step = step + residue
        new = value + step
        return xp.where(is_first, first, new), xp.where(is_first, 0, step - (new - value))

    mean, mean_residue = moved(old.mean, old.mean_residue, steps[0], mean)
    variance, variance_residue = moved(old.variance, old.variance_residue, steps[1], variance)
    return Moments(mean, xp.maximum(variance, 0), old.blocks, old.rest, mean_residue, variance_residue)


def pooled(xp: Namespace, means: Array, variances: Array, mean_of: Callable[[Array], Array]) -> tuple[Array, Array]:
    """The mean and the variance of several sets of samples together. `mean_of` averages over the sets."""
    rough = mean_of(means)
    distance = means - rough
    error = mean_of(distance)  # of the first sum's rounding: without it, a constant would not equal its mean
    return rough + error, xp.maximum(mean_of(distance * distance + variances) - error * error, 0)


def update(xp: Namespace, old: Moments, batch: Array, lanes: Array | None, total: Total) -> Moments:
    """Add the samples of `lanes`, or of all lanes."""

    def mean_of(values: Array) -> Array:
        return total((values if lanes is None else where(xp, ~lanes, 0, values)).sum(0)) / (count + (count == 0))

    batch = clip(xp, batch.astype(old.mean.dtype), -LARGEST, LARGEST)
    count = total(len(batch) if lanes is None else lanes.sum(dtype=np.int32))
    count = int(count) if xp is np else count
    return counted(blend(xp, old, weight_of(old), count, *pooled(xp, batch, 0, mean_of)), count)
