"""The running means and variances that normalize observations and rewards, and the arithmetic that updates them.

The same functions run in float64 with NumPy and in float32 with JAX, and all return new `Moments`. `probation` decides
which samples go in, and `statistics` keeps one `Moments` for each normalized group and one for the returns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from envspec.arrays import clip, where
from envspec.types import Array, Namespace

Summed = TypeVar("Summed", bound=Array | int)


class Total(Protocol):
    """A function that sums an array or a count over devices, as `jax.lax.psum` does."""

    def __call__(self, values: Summed, /) -> Summed:
        """Return the sum of every device's `values`, in the same shape."""


LARGEST = 1e15  # its square, summed over the lanes, still fits float32
_BLOCK = 2**30


def one_device(values: Summed) -> Summed:
    """Sum over devices where there is only one. This is the `Total` to use outside `pmap`.

    Args:
        values: The one device's array.

    Returns:
        The same array.
    """
    return values


class Moments(NamedTuple):
    """The running mean and variance of some columns, and the number of samples behind them.

    Attributes:
        mean: The mean, in the shape of one sample.
        variance: The population variance, in the same shape.
        blocks: The count divided by 2^30. It is kept in two parts, as JAX has no 64-bit integers by default.
        rest: The remainder of that division.
        mean_residue: What rounding has left out of the mean. Late in training, a step moves it by less than float32 can
            show. It stays zero with NumPy.
        variance_residue: The same for the variance.
    """

    mean: Array
    variance: Array
    blocks: Array | int = 0
    rest: Array | int = 0
    mean_residue: Array | float = 0.0
    variance_residue: Array | float = 0.0

    @classmethod
    def of(cls, mean: ArrayLike, variance: ArrayLike, count: int) -> Moments:
        """Build moments from plain values, such as those of a stored file.

        Args:
            mean: The mean of each column.
            variance: The variance of each column.
            count: The number of samples.

        Returns:
            Moments with float64 NumPy arrays.
        """
        return cls(np.asarray(mean, np.float64), np.asarray(variance, np.float64), *divmod(count, _BLOCK))

    @property
    def count(self) -> int:  # type: ignore[override]
        """The exact number of samples. Under `jit`, use `weight_of` instead."""
        return int(self.blocks) * _BLOCK + int(self.rest)


def weight_of(moments: Moments) -> Array | float:
    """Compute the number of samples in a way that JAX can trace.

    Args:
        moments: The moments.

    Returns:
        The count as a float scalar, which may be rounded.
    """
    return moments.blocks * float(_BLOCK) + moments.rest


def with_count(mean: Array, variance: Array, count: int) -> Moments:
    """Build moments from float64 arrays, skipping the conversion that `Moments.of` makes.

    Args:
        mean: The mean of each column.
        variance: The variance of each column.
        count: The number of samples.

    Returns:
        Moments that share the given arrays.
    """
    return Moments(mean, variance, count // _BLOCK, count % _BLOCK)


def counted(moments: Moments, added: Array | int) -> Moments:
    """Add to the count of some moments.

    Args:
        moments: The moments.
        added: The number of new samples.

    Returns:
        Moments with the same mean and variance, and the new count.
    """
    rest = moments.rest + added
    return moments._replace(blocks=moments.blocks + rest // _BLOCK, rest=rest % _BLOCK)


def merge(old: Moments, count: int, mean: Array, variance: Array) -> Moments:
    """Combine two sets of samples, in NumPy.

    Args:
        old: The moments of the first set.
        count: The number of samples in the second set. If it is negative, they are taken out of the first.
        mean: The mean of the second set.
        variance: Its variance.

    Returns:
        The moments of both together.
    """
    return counted(blend(np, old, weight_of(old), count, mean, variance), count)


def blend(
    xp: Namespace, old: Moments, weight: Array | float, added: Array | int, mean: Array, variance: Array
) -> Moments:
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

    def moved(value: Array, residue: Array | float, step: Array, first: Array) -> tuple[Array, Array]:
        """Kahan's sum."""
        step = step + residue
        new = value + step
        return xp.where(is_first, first, new), xp.where(is_first, 0, step - (new - value))

    mean, mean_residue = moved(old.mean, old.mean_residue, steps[0], mean)
    variance, variance_residue = moved(old.variance, old.variance_residue, steps[1], variance)
    return Moments(mean, xp.maximum(variance, 0), old.blocks, old.rest, mean_residue, variance_residue)


def pooled(
    xp: Namespace, means: Array, variances: Array | float, mean_of: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Compute the mean and the variance of several sets of samples together.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        means: The mean of each set, with the sets first.
        variances: The variance of each set, or 0 if each is a single sample.
        mean_of: A function that averages over the first axis, weighting each set by its size.

    Returns:
        The mean and the variance, without the first axis.
    """
    rough = mean_of(means)
    distance = means - rough
    error = mean_of(distance)  # of the first sum's rounding: without it, a constant would not equal its mean
    return rough + error, xp.maximum(mean_of(distance * distance + variances) - error * error, 0)


def update(xp: Namespace, old: Moments, batch: Array, lanes: Array | None, total: Total) -> Moments:
    """Add a batch of samples to the moments.

    Args:
        xp: The array library: `numpy` or `jax.numpy`.
        old: The moments so far.
        batch: One sample for each lane, with the lanes first. Values beyond `LARGEST` are clipped.
        lanes: Flags for the lanes whose samples count, or None for all.
        total: A function that sums an array over devices.

    Returns:
        The new moments.
    """

    def mean_of(values: Array) -> Array:
        return total((values if lanes is None else where(xp, ~lanes, 0, values)).sum(0)) / (count + (count == 0))

    batch = clip(xp, batch.astype(old.mean.dtype), -LARGEST, LARGEST)
    count: Array | int = total(len(batch) if lanes is None else lanes.sum(dtype=np.int32))
    count = int(count) if xp is np else count
    return counted(blend(xp, old, weight_of(old), count, *pooled(xp, batch, 0, mean_of)), count)
