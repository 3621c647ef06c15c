"""The spec's metrics, reduced over an episode's env steps."""

from typing import NamedTuple

from envspec.plan.plan import Array
from envspec.stages.arrays import Namespace


class Tally(NamedTuple):
    value: Array  # zero until a sample comes
    count: Array


def tally(xp: Namespace, reduce: str, old: Tally, samples: Array) -> Tally:
    """Add one policy step's samples, (lanes, action repeat). NaN marks an env step that gave none."""
    samples = samples.astype(old.value.dtype)
    given = xp.isfinite(samples)
    new = given.sum(axis=1).astype(old.count.dtype)
    count, total = old.count + new, xp.where(given, samples, 0).sum(axis=1)
    if reduce == "sum":
        value = old.value + total
    elif reduce == "mean":
        value = old.value + (total - new * old.value) / xp.maximum(count, 1)
    elif reduce == "max":
        value = xp.where(given, samples, -xp.inf).max(axis=1)
        value = xp.where(old.count > 0, xp.maximum(old.value, value), value)
    else:
        value = samples[xp.arange(len(samples)), samples.shape[1] - 1 - given[:, ::-1].argmax(axis=1)]
    return Tally(xp.where(new > 0, value, old.value), count)
