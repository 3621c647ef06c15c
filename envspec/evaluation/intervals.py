"""Confidence intervals over episodes: Wilson's for a rate, and a bootstrap for all else."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 2000
ENOUGH_TRIALS = 20
"""With fewer, a bootstrap interval is much too narrow, and the result rests on a handful of tasks."""
_VALUES_AT_ONCE = 2_000_000

Statistic = Callable[..., np.ndarray]
"""A function of an array and an `axis`, such as `np.mean`."""
EstimateData = dict[str, float | None]
"""An `Estimate` in results.json: its `value`, `low` and `high`, with None for an infinite end."""


class Estimate(NamedTuple):
    """A statistic with its 95% interval. Both ends are infinite if there is only one episode, or one trial."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isinf(self.high):
            return f"{self.value:.4g} [no interval]"
        size = max(abs(self.low), abs(self.high)) or 100
        digits = min(6, max(0, 2 - math.floor(math.log10(size))))
        return "{:z.{d}f} [{:z.{d}f}, {:z.{d}f}]".format(*self, d=digits)


def negated(found: Estimate) -> Estimate:
    """Give the estimate of a statistic's negative."""
    return Estimate(-found.value, -found.high, -found.low)


def estimate_to_data(found: Estimate) -> EstimateData:
    """Convert an estimate to plain data. An infinite end becomes None, as JSON has no infinity."""
    return {key: None if math.isinf(value) else value for key, value in found._asdict().items()}


def estimate_from_data(data: EstimateData) -> Estimate:
    """Undo `estimate_to_data`."""
    known = {key: value for key, value in data.items() if value is not None}
    return Estimate(known["value"], known.get("low", -math.inf), known.get("high", math.inf))


def is_flag(values: np.ndarray) -> bool:
    """Return whether every value is 0 or 1."""
    return bool(np.isin(values, (0, 1)).all())


def estimate_mean(values: np.ndarray, seed: int, trials: np.ndarray | None = None) -> Estimate:
    """Estimate a mean as `estimate` does, or with Wilson's interval if it is a rate.

    A bootstrap cannot draw a failure from 20 successes, so it would take their rate for certain.
    """
    count = count_independent(values, trials)
    if count == 1 or not is_flag(values):
        return estimate(values, np.mean, seed, trials)
    return wilson(float(np.mean(values, dtype=float)), count)


def is_clearly_negative(change: Estimate, comparisons: int) -> bool:
    """Test a change against chance. One of many may be unlucky, so its interval is widened for their number."""
    tail = (1 - CONFIDENCE) / 2
    widening = stats.norm.isf(tail / comparisons) / stats.norm.isf(tail)
    return bool(change.value + widening * (change.high - change.value) < 0)


def wilson(rate: float, count: int) -> Estimate:
    """Compute Wilson's score interval. SciPy's takes only whole successes, and a trial may be a success in part."""
    z = float(stats.norm.isf((1 - CONFIDENCE) / 2))

    def lower_end(share: float) -> float:
        reach = z * math.sqrt(z**2 + 4 * count * share * (1 - share))
        return (2 * count * share + z**2 - reach) / (2 * (count + z**2))

    return Estimate(rate, lower_end(rate), 1 - lower_end(1 - rate))


def estimate(values: np.ndarray, statistic: Statistic, seed: int, trials: np.ndarray | None = None) -> Estimate:
    """Compute a statistic of one number for each episode, and its percentile bootstrap interval.

    A trial's episodes share their task, so they are not independent. With `trials`, as `trial_ids` gives them, whole
    trials are resampled.
    """
    values = values.astype(float)
    value = float(statistic(values, axis=-1))
    if count_independent(values, trials) == 1:
        return Estimate(value, -math.inf, math.inf)
    if np.ptp(values) == 0:
        return Estimate(value, value, value)

    count = 0
    ends = []
    if trials is not None:
        count = trials[-1] + 1
        ends += _interval(np.arange(count), _of_trials(values, trials, statistic), seed, len(values))
    # A few trials can agree by chance, so their interval is widened to cover that of the single episodes.
    if count < ENOUGH_TRIALS:
        ends += _interval(values, statistic, seed, len(values))
    return Estimate(value, min(ends), max(ends))


def _interval(sample: np.ndarray, statistic: Statistic, seed: int, episodes: int) -> list[float]:
    """Return both ends of a bootstrap interval. `episodes`, the size of a resample, serves to limit the memory."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        result = stats.bootstrap(
            (sample,),
            statistic,
            n_resamples=RESAMPLES,
            batch=max(1, _VALUES_AT_ONCE // episodes),
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=seed,
        )
    return [float(result.confidence_interval.low), float(result.confidence_interval.high)]


def _of_trials(values: np.ndarray, trials: np.ndarray, statistic: Statistic) -> Statistic:
    """The statistic as a function of rows of trial numbers, over all the episodes of each row's trials."""
    sizes = np.bincount(trials)
    is_played = np.arange(sizes.max()) < sizes[:, None]  # the last trial may have been cut short
    by_trial = np.zeros(is_played.shape)
    by_trial[is_played] = values

    def resampled(picks: np.ndarray, axis: int) -> np.ndarray:
        rows = picks.astype(int).reshape(-1, len(sizes))
        counts = sizes[rows].sum(axis=1)
        found = np.empty(len(rows))
        for count in np.unique(counts):  # rows with equally many episodes make one array
            alike = rows[counts == count]
            found[counts == count] = statistic(by_trial[alike][is_played[alike]].reshape(-1, count), axis=-1)
        return found.reshape(picks.shape[:-1])

    return resampled


def count_independent(values: np.ndarray, trials: np.ndarray | None) -> int:
    """Count the independent samples among some episodes: their trials, if they have any."""
    return len(values) if trials is None else int(trials[-1]) + 1
