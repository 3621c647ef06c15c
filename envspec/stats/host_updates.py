"""Adds each training step's samples to the host engine's moments, with as little work as their values allow.

`probation.review` can judge any step, and takes some sixty passes over the batch for it. Most steps have no far sample,
and need five. In a large batch, the others still have few lanes that are worth a review.

The arithmetic is done in place, because a large new array costs more in page faults than a pass over it.
"""

import numpy as np

from envspec.arrays import any_in_lane, flat
from envspec.stages.moments import Moments, one_device, with_count
from envspec.stats.probation import Probation, Suspects, any_is_far, far_cells, no_probation, review, trusted_part
from envspec.types import Array

_MANY_CELLS = 4096  # below this, picking out lanes costs more than it saves


def update_on_host(
    old: Moments, probation: Probation | None, batch: Array, lanes: Array | None, failed: Array | None
) -> tuple[Moments, Probation | None]:
    """Add one sample of each lane, and return the moments to use and the state for the next call.

    `lanes` flags the lanes that give a sample (None: all), and `failed` those that met a NaN in this step (None: no
    lane). The state stays None until it is first needed. The one that is given may be changed.
    """
    count = old.count
    if count and (probation is None or not probation.is_active):
        if lanes is None and len(batch) == 1:
            new = _with_one(old, count, probation, batch[0])
        else:
            new = _with_many(old, count, probation, batch, lanes)
        if new:
            return new, probation

    if probation and lanes is None and batch.size >= _MANY_CELLS:
        return _review_some(old, probation, batch, failed)
    return review(np, old, probation or no_probation(np, old, len(batch)), batch, lanes, failed, one_device)


def _with_one(old: Moments, count: int, probation: Probation | None, sample: Array) -> Moments | None:
    """Welford's update, or None if the sample is far. It has no lane axis, as NumPy is faster on equal shapes."""
    distance = sample.astype(float) - old.mean
    squares = distance * distance
    if any_is_far(squares, old.variance, count, probation):
        return None
    share = 1 / (count + 1)
    variance = (old.variance + squares * share) * (1 - share)
    return with_count(old.mean + distance * share, variance, count + 1)


def _with_many(
    old: Moments, count: int, probation: Probation | None, batch: Array, lanes: Array | None
) -> Moments | None:
    """Chan's update, or None if a sample is far."""
    chosen = slice(None) if lanes is None else lanes
    distance = np.array(batch, float)
    distance -= old.mean
    given = distance[chosen]
    total = count + len(given)
    shift = np.add.reduce(given) / total

    squares = np.square(distance, out=distance)
    if any_is_far(squares, old.variance, count, probation):
        return None
    spread = np.add.reduce(squares[chosen]) / total
    return with_count(old.mean + shift, old.variance * (count / total) + (spread - shift * shift), total)


def _review_some(old: Moments, probation: Probation, batch: Array, failed: Array | None) -> tuple[Moments, Probation]:
    """Review the lanes that have a far sample or one on probation, and only sum up the others."""
    trusted, weight, _ = trusted_part(np, old, probation)
    distance = np.array(batch, float)
    distance -= trusted.mean
    is_open = far_cells(np, distance, trusted.variance, weight, probation)
    is_open |= probation.suspects.count > 0
    rows = np.flatnonzero(any_in_lane(flat(is_open)))
    others = len(batch) - len(rows)
    if others < len(rows):
        return review(np, old, probation, batch, None, failed, one_device)

    distance[rows] = 0
    shift = np.add.reduce(distance) / others
    spread = np.add.reduce(np.square(distance, out=distance)) / others
    bystanders = with_count(trusted.mean + shift, np.maximum(spread - shift * shift, 0), others)

    some = probation._replace(suspects=Suspects._make(cells[rows] for cells in probation.suspects))
    their_failures = None if failed is None else failed[rows]
    new, some = review(np, old, some, batch[rows], None, their_failures, one_device, bystanders)
    for cells, reviewed in zip(probation.suspects, some.suspects, strict=True):
        np.asarray(cells)[rows] = reviewed
    return new, some._replace(suspects=probation.suspects)
