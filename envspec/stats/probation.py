"""Keeps a simulation that blows up out of the running statistics.

A lane seldom goes straight to NaN: it passes through huge finite values first, and one of those would dominate the
variance for good. No threshold tells them from honest outliers, but the NaN does, afterwards. So when a value lies far
from the others, that column of that lane goes on probation: its samples are summed apart from the trusted ones. They
are dropped if the lane meets a NaN, and trusted once it has come back to the others. A blow-up can creep, or rest on a
plateau, so a lane that stays away is trusted only after a long time without growth.

The statistics in use include the samples on probation, so honest data gives the plain mean and variance. The one
exception is a lane that would swamp all else: it is left out while it grows, and for as long as it stays away from most
other lanes. The count includes every sample.

At each training step, the JAX engine updates its statistics through `update_traced` and the host engine through
`host_updates.update_on_host`. Both take a shortcut while no sample is far, and otherwise call `review`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from envspec.arrays import clip, known_all_false
from envspec.stages.moments import (
    LARGEST,
    Moments,
    Total,
    blend,
    counted,
    one_device,
    pooled,
    update,
    weight_of,
)
from envspec.types import Array, Namespace

_Branch = Callable[[], tuple[Moments, "Probation"]]
Cond = Callable[[Array, _Branch, _Branch], tuple[Moments, "Probation"]]
"""Calls one of two functions, as `jax.lax.cond` does."""

_GROWTH = 1.5  # a lane is growing when its distance from the mean rises by this factor
_CALM_STEPS = 20  # probation ends after so many steps without growth
_BACK_STEPS = 5  # provided that the lane's last so many samples were in line
_SETTLED_STEPS = 1000  # or after so many steps without growth, wherever the lane is
# A sample is far if it would add this share to the variance, within the bounds below: squared distances, in variances.
_SHARE_OF_ONE = 0.02
_NEAR = 3**2
_VERY_FAR = 30**2
_FAR = 6**2  # the upper bound once a lane has blown up, so that the first steps of many blow-ups cannot add up
_SWAMPING = 2  # a lane is left out while it would add this many times the variance
_ENOUGH_SAMPLES = 32  # for a variance that others can be judged by
_WILD = 100**2  # the squared distance that counts as a blow-up where there is no such variance
_ROUNDING = 1e-12


class Suspects(NamedTuple):
    """The samples on probation, with a `count` of zero where there are none. Each array is (lanes, *columns)."""

    count: Array  # type: ignore[assignment]
    mean: Array
    variance: Array
    mark: Array  # the distance from the trusted mean at the step when it last grew
    calm: Array  # the number of steps since then
    near: Array  # the number of steps since the last sample that was out of line


class Probation(NamedTuple):
    """The state that is kept beside one set of moments. Only `suspects` has a lane axis."""

    suspects: Suspects
    trusted: Moments
    shown: Moments  # what `review` last returned; moments in use that differ have been updated or replaced since
    absent: Array  # for each column, how many of the counted samples are not in `trusted`
    dropped: Array  # how many of those never will be, because their lane blew up
    is_active: Array  # whether any samples are absent
    has_blown_up: Array  # whether any were ever dropped


def no_probation(xp: Namespace, moments: Moments, lanes: int) -> Probation:
    """Make the first state, in which all the samples of `moments` are trusted."""
    cells = xp.zeros((lanes, *moments.mean.shape), moments.mean.dtype)
    columns = xp.zeros_like(moments.mean)
    no = xp.asarray(False)
    return Probation(Suspects(*[cells] * len(Suspects._fields)), moments, moments, columns, columns, no, no)


def update_traced(
    xp: Namespace, old: Moments, probation: Probation, batch: Array, failed: Array, total: Total, cond: Cond
) -> tuple[Moments, Probation]:
    """Add one sample of each lane, and return the moments to use and the state for the next call.

    `failed` flags the lanes that met a NaN in this step. `cond` skips the bookkeeping in the steps that need none.
    """
    distance = batch.astype(old.mean.dtype) - old.mean
    far = far_cells(xp, distance, old.variance, weight_of(old), probation)
    # Near the old mean, one pass over the distances is precise enough. A far sample shows as an infinite spread, which
    # saves a third sum over the lanes and the devices.
    count = total(len(batch))
    shift = total(distance.sum(0)) / count
    spread = total(xp.where(far, np.inf, distance * distance).sum(0)) / count

    def add_ordinary() -> tuple[Moments, Probation]:
        new = blend(xp, old, weight_of(old), count, old.mean + shift, spread - shift * shift)
        return counted(new, count), probation

    is_needed = probation.is_active | xp.isinf(spread).any()
    return cond(is_needed, lambda: review(xp, old, probation, batch, None, failed, total), add_ordinary)


def review(
    xp: Namespace,
    old: Moments,
    probation: Probation,
    batch: Array,
    lanes: Array | None,
    failed: Array | None,
    total: Total,
    bystanders: Moments | None = None,
) -> tuple[Moments, Probation]:
    """Add one sample of each lane, with all the bookkeeping: start, continue and end each column's probation.

    `lanes` flags the lanes that give a sample (None: all), and `failed` those that met a NaN (None: no lane). Lanes
    with no far sample and none on probation may be left out of all the arrays: `bystanders` sums up their samples.
    """

    def by_cell(flags: Array) -> Array:
        return flags.reshape(-1, *[1] * old.mean.ndim)

    trusted, weight, kept = trusted_part(xp, old, probation)
    others = bystanders.count if bystanders else 0
    before = probation.suspects._replace(count=probation.suspects.count * kept)

    # Each sample is judged against the trusted ones.
    batch = batch.astype(old.mean.dtype)
    is_far = far_cells(xp, batch - trusted.mean, trusted.variance, weight, probation)
    has_scale = _has_scale(trusted.variance, weight)
    is_out_of_line = xp.where(has_scale, is_far, xp.abs(batch - trusted.mean) > _WILD**0.5)
    held = _with_sample(xp, before, batch, trusted.mean, is_out_of_line)
    if lanes is not None:
        held = Suspects._make(xp.where(by_cell(lanes), new, own) for new, own in zip(held, before, strict=True))

    # Every sample has now joined its lane's run. A run of one ordinary sample is trusted at once.
    is_open = (before.count > 0) | is_far
    squares = held.variance + xp.square(held.mean - trusted.mean)
    is_growing = held.calm < _CALM_STEPS
    is_away = is_open & (held.near < _BACK_STEPS) & (held.calm < _SETTLED_STEPS)
    lanes_away = total(is_away.sum(0, dtype=batch.dtype))
    is_alone = is_away & (2 * lanes_away <= total(len(batch)) + others)  # where most go is a shift of the data
    ended = xp.zeros_like(is_open) if failed is None else is_open & by_cell(failed)
    # The first samples may all be away from the placeholders, and some must be trusted to judge the others by.
    stays = is_open & ~ended & (is_growing | is_alone | (is_away & (weight >= _ENOUGH_SAMPLES)))
    blew_up = ended & (squares > xp.where(has_scale, _NEAR * trusted.variance, _WILD))
    swamps = has_scale & (held.count * squares > _SWAMPING * weight * trusted.variance)

    # A run that ends is trusted or dropped. One that stays is shown meanwhile, unless it would swamp the rest.
    if bystanders:
        trusted = blend(xp, trusted, weight, others, bystanders.mean, bystanders.variance)
        weight = weight + others
    trusted, weight = _joined(xp, trusted, weight, held, ~(stays | blew_up), total)
    shown, _ = _joined(xp, trusted, weight, held, stays & ~(swamps & (is_growing | is_alone)), total)
    dropped = probation.dropped * kept + total((held.count * blew_up).sum(0))
    has_blown_up = probation.has_blown_up | dropped.any()
    dropped = dropped * (10 * dropped > weight)  # once they are few, they may weigh as typical samples
    held = held._replace(count=held.count * stays)
    absent = dropped + total(held.count.sum(0))
    shown = counted(shown, total(len(batch)) + others if lanes is None else int(lanes.sum()))
    return shown, Probation(held, trusted, shown, absent, dropped, absent.any(), has_blown_up)


def trusted_part(xp: Namespace, old: Moments, probation: Probation) -> tuple[Moments, Array, Array]:
    """Find the trusted moments, the number of their samples in each column, and the columns whose probation holds.

    Where the moments in use are not those that were last shown, they are the ones to trust.
    """
    last = probation.shown
    kept = (old.mean == last.mean) & (old.variance == last.variance) & (old.rest == last.rest)
    by_column = ("mean", "variance", "mean_residue", "variance_residue")
    trusted = old._replace(
        **{name: xp.where(kept, getattr(probation.trusted, name), getattr(old, name)) for name in by_column}
    )
    return trusted, xp.maximum(weight_of(old) - probation.absent * kept, 0), kept


def update_from_episodes(xp: Namespace, old: Moments, samples: Array, valid: Array, failed: Array) -> Moments:
    """Add the steps of whole episodes, whose ends are known, without the outliers of those that met a NaN.

    There is a row for each step. `valid` flags those that are not padding, and `failed` those of such an episode.
    """
    sound = update(xp, old, samples, valid & ~failed, one_device)
    if known_all_false(xp, failed):
        return sound
    limit = xp.where(_has_scale(sound.variance, weight_of(sound)), _FAR * sound.variance, _WILD)
    is_wild = (xp.abs(samples - sound.mean) > xp.sqrt(limit)).reshape(len(samples), -1).any(axis=1)
    return update(xp, sound, samples, valid & failed & ~is_wild, one_device)


def any_is_far(squares: Array, variance: Array, count: int, probation: Probation | None) -> bool:
    """Say whether `far_cells` would flag any of some squared distances, in as few of NumPy's calls as can be."""
    most = _FAR if probation and probation.has_blown_up else _VERY_FAR
    limit = variance * min(max(count * _SHARE_OF_ONE, _NEAR), most)
    return bool(np.count_nonzero(squares > limit) and np.count_nonzero(squares > limit + _ROUNDING))


def far_cells(xp: Namespace, distance: Array, variance: Array, weight: Array | float, probation: Probation) -> Array:
    """Flag the samples that are far. The very first ones all are, as there is nothing to compare them with."""
    most = xp.where(probation.has_blown_up, _FAR, _VERY_FAR)
    limit = clip(xp, weight * _SHARE_OF_ONE, _NEAR, most) * variance + _ROUNDING
    return xp.abs(distance) > xp.where(weight > 0, xp.sqrt(limit), -1)


def _has_scale(variance: Array, weight: Array | float) -> Array:
    """Flag the columns whose variance rests on enough samples to judge others by."""
    return (weight >= _ENOUGH_SAMPLES) & (variance > _ROUNDING)


def _with_sample(xp: Namespace, old: Suspects, batch: Array, centre: Array, is_out_of_line: Array) -> Suspects:
    """Welford's update of each cell. A cell with a count of zero starts over."""
    is_new = old.count == 0
    count = old.count + 1
    distance = xp.abs(batch - centre)
    batch = clip(xp, batch, -LARGEST, LARGEST)
    shift = xp.where(is_new, 0, batch - old.mean) / count
    variance = old.count * (old.variance / count + shift * shift)
    grew = is_new | (distance / _GROWTH > old.mark)
    mean = xp.where(is_new, batch, old.mean + shift)
    mark = xp.where(grew, distance, old.mark)
    near = xp.where(is_new, _BACK_STEPS, old.near + 1) * ~is_out_of_line
    return Suspects(count, mean, variance, mark, (old.calm + 1) * ~grew, near)


def _joined(
    xp: Namespace, moments: Moments, weight: Array, runs: Suspects, chosen: Array, total: Total
) -> tuple[Moments, Array]:
    """`moments`, which stand for `weight` samples in each column, with the chosen runs; and their new weight."""
    counts = runs.count * chosen
    added = total(counts.sum(0))
    shares = counts / xp.maximum(added, 1)
    mean, variance = pooled(xp, runs.mean, runs.variance, lambda values: total((shares * values).sum(0)))
    return blend(xp, moments, weight, added, mean, variance), weight + added
