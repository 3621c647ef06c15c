"""The running means and variances that normalize observations and rewards, and the arithmetic that updates them.

The same functions run in float64 with NumPy and in float32 with JAX, and all return new `Moments`. Much of the care
here is for float32, which after a billion samples can neither count one more nor move a mean by it.

`stats.probation` decides which samples go in, and `stats.statistics` keeps one `Moments` for each normalized group and
one for the returns.
"""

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
    """The `Total` to use outside `pmap`, where there is only one device to sum over."""
    return values


class Moments(NamedTuple):
    """The running mean and variance of some columns, and the number of samples behind them.

    Attributes:
        mean: The mean, in the shape of one sample.
        variance: The population variance, in the same shape.
        blocks: The count divided by 2^30. It is kept in two parts, as JAX has no 64-bit integers by default.
        rest: The remainder of that division.
        mean_residue: What rounding has left out of the mean. Late in training, a step moves it by less than float32 can
            show. It stays zero with NumPy. The variance has one too.
    """

    mean: Array
    variance: Array
    blocks: Array | int = 0
    rest: Array | int = 0
    mean_residue: Array | float = 0.0
    variance_residue: Array | float = 0.0

    @classmethod
    def of(cls, mean: ArrayLike, variance: ArrayLike, count: int) -> "Moments":
        """Build moments of float64 arrays from plain values, such as those of a stored file."""
        return cls(np.asarray(mean, np.float64), np.asarray(variance, np.float64), *divmod(count, _BLOCK))

    @property
    def count(self) -> int:  # type: ignore[override]
        """The exact number of samples. Under `jit`, use `weight_of` instead."""
        return int(self.blocks) * _BLOCK + int(self.rest)


def weight_of(moments: Moments) -> Array | float:
    """The number of samples as a float, which may be rounded. Unlike `count`, JAX can trace it."""
    return moments.blocks * float(_BLOCK) + moments.rest


def with_count(mean: Array, variance: Array, count: int) -> Moments:
    """Build moments that share two float64 arrays, without the conversion that `Moments.of` makes."""
    return Moments(mean, variance, count // _BLOCK, count % _BLOCK)


def counted(moments: Moments, added: Array | int) -> Moments:
    """Add to the count of some moments, and leave their mean and variance as they are."""
    rest = moments.rest + added
    return moments._replace(blocks=moments.blocks + rest // _BLOCK, rest=rest % _BLOCK)


def merge(old: Moments, count: int, mean: Array, variance: Array) -> Moments:
    """Add a set of samples with this mean and variance, in NumPy. A negative count takes them out."""
    return counted(blend(np, old, weight_of(old), count, mean, variance), count)


def blend(
    xp: Namespace, old: Moments, weight: Array | float, added: Array | int, mean: Array, variance: Array
) -> Moments:
    """Chan's update of the mean and the variance, which leaves the count as it is.

    `old` stands for `weight` samples, and `added` more join them. Both are one number, or one for each column.
    """
    share = added / (weight + added + (weight + added == 0))
    shift = mean - old.mean - old.mean_residue
    mean_step = share * shift
    variance_step = share * (variance - old.variance + (1 - share) * shift * shift)

    # The first samples replace the placeholders outright, which would otherwise leave their rounding behind.
    is_first = (weight == 0) & (added != 0)
    if xp is np:
        mean = np.where(is_first, mean, old.mean + mean_step)
        variance = np.where(is_first, variance, old.variance + variance_step)
        return Moments(mean, variance, old.blocks, old.rest)

    def moved(value: Array, residue: Array | float, step: Array, first: Array) -> tuple[Array, Array]:
        """Kahan's sum, which carries what rounding has left out over to the next step."""
        step = step + residue
        new = value + step
        return xp.where(is_first, first, new), xp.where(is_first, 0, step - (new - value))

    mean, mean_residue = moved(old.mean, old.mean_residue, mean_step, mean)
    variance, variance_residue = moved(old.variance, old.variance_residue, variance_step, variance)
    return Moments(mean, xp.maximum(variance, 0), old.blocks, old.rest, mean_residue, variance_residue)


def pooled(
    xp: Namespace, means: Array, variances: Array | float, mean_of: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Compute the mean and the variance of several sets of samples together, which lie along the first axis.

    `variances` is 0 if each set is a single sample. `mean_of` averages over that axis, weighting each set by its size.
    """
    rough = mean_of(means)
    distance = means - rough
    error = mean_of(distance)  # of the first sum's rounding: without it, a constant would not equal its mean
    return rough + error, xp.maximum(mean_of(distance * distance + variances) - error * error, 0)


def update(xp: Namespace, old: Moments, batch: Array, lanes: Array | None, total: Total) -> Moments:
    """Add one sample from each flagged lane, or from all if `lanes` is None. Values beyond `LARGEST` are clipped."""
    batch = clip(xp, batch.astype(old.mean.dtype), -LARGEST, LARGEST)
    count: Array | int = total(len(batch) if lanes is None else lanes.sum(dtype=np.int32))
    if xp is np:
        count = int(count)

    def mean_of(values: Array) -> Array:
        if lanes is not None:
            values = where(xp, ~lanes, 0, values)
        return total(values.sum(0)) / (count + (count == 0))

    mean, variance = pooled(xp, batch, 0, mean_of)
    return counted(blend(xp, old, weight_of(old), count, mean, variance), count)
