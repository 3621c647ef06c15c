"""One variant's episodes, and their statistics."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from envspec.plan.plan import Array, Plan
from envspec.stages import episodes
from envspec.stages.episodes import Episode

CONFIDENCE = 0.95
RESAMPLES = 2000
ENOUGH_TRIALS = 20
"""With fewer, a bootstrap interval is much too narrow, and the result rests on a handful of tasks."""
_VALUES_AT_ONCE = 2_000_000

Statistic = Callable[..., Array]


class Episodes(NamedTuple):
    """Arrays with an entry for each episode."""

    returns: Array
    lengths: Array
    tasks: Array | None
    params: dict[str, Array]
    metrics: dict[str, Array]
    faults: dict[str, Array]


def episodes_of(plan: Plan, ended: Episode, faults: dict[str, Array]) -> Episodes:
    metrics = {name: tally.value for name, tally in ended.tallies.items()}
    return Episodes(ended.total, ended.age, ended.start.task, episodes.params(plan, ended.start.draws), metrics, faults)


class Estimate(NamedTuple):
    """A statistic with its 95% bootstrap interval. That is unbounded if all the episodes are of one trial."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isinf(self.high):
            return f"{self.value:.4g} [no interval]"
        digits = min(6, max(0, 2 - math.floor(math.log10(max(abs(self.low), abs(self.high)) or 100))))
        return "{:.{d}f} [{:.{d}f}, {:.{d}f}]".format(*self, d=digits)


@dataclass(frozen=True, eq=False)
class Result:
    """One policy on one variant."""

    episodes: Episodes
    mean: Estimate
    iqm: Estimate
    worst_tenth: Estimate
    change: Estimate | None
    """The mean difference from `default`, episode by episode, if that was evaluated too."""
    metrics: dict[str, Estimate]

    @property
    def nan_ends(self) -> int:
        return int(self.episodes.faults["nan"].sum())

    @property
    def illegal_actions(self) -> int:
        return int(np.sum(self.episodes.faults.get("illegal_action", 0)))


def result_of(played: Episodes, default: Episodes | None, seed: int, trial_length: int = 1) -> Result:
    """Summarize one policy's episodes on one variant.

    Args:
        played: The episodes.
        default: The same policy's episodes on `default`, if they were played.
        seed: Seeds the bootstrap.
        trial_length: The episodes in a trial.

    Returns:
        The statistics, with their intervals.
    """
    trials = trial_ids(played.tasks, trial_length) if played.tasks is not None and trial_length > 1 else None
    returns = played.returns.astype(float)
    change = (
        None if default is None or default is played else estimate(returns - default.returns, np.mean, seed, trials)
    )
    metrics = {name: estimate(values, np.mean, seed, trials) for name, values in played.metrics.items()}
    mean, iqm, worst = (estimate(returns, statistic, seed, trials) for statistic in (np.mean, _iqm, _worst_tenth))
    return Result(played, mean, iqm, worst, change, metrics)


def trial_ids(tasks: np.ndarray, trial_length: int) -> np.ndarray:
    """Number the trials of episodes that come trial after trial. A trial ends when it is full or the task changes."""
    index = np.arange(len(tasks))
    task_began = np.maximum.accumulate(np.where(np.diff(tasks, prepend=tasks[0]) != 0, index, 0))
    return np.cumsum((index - task_began) % trial_length == 0) - 1


def too_few_trials(trials: int, trial_length: int) -> str | None:
    """A warning that says how many episodes to ask for, or None if there are enough trials."""
    if trial_length == 1 or trials >= ENOUGH_TRIALS:
        return None
    return (
        f"the episodes make only {trials} trial{'s' * (trials > 1)} of {trial_length:,}, and a trial keeps one task, "
        f"so the means and intervals cannot be trusted; {ENOUGH_TRIALS} trials need "
        f"--episodes {ENOUGH_TRIALS * trial_length}"
    )


def result_to_data(result: Result) -> dict[str, Any]:
    def record(found: Estimate) -> dict[str, float | None]:
        return {key: None if math.isinf(value) else value for key, value in found._asdict().items()}

    return {
        "episodes": len(result.episodes.returns),
        "return": {name: record(getattr(result, name)) for name in ("mean", "iqm", "worst_tenth")},
        "change": result.change and record(result.change),
        "mean_length": float(result.episodes.lengths.mean()),
        "metrics": {name: record(value) for name, value in result.metrics.items()},
        "nan_ends": result.nan_ends,
        "illegal_actions": result.illegal_actions,
    }


def estimate(values: np.ndarray, statistic: Statistic, seed: int, trials: np.ndarray | None = None) -> Estimate:
    """Compute a statistic and its percentile bootstrap interval.

    Args:
        values: One number for each episode.
        statistic: A function of an array and an `axis`.
        seed: Seeds the resampling.
        trials: Each episode's trial, as `trial_ids` gives. A trial's episodes share their task, so they are not
            independent, and whole trials are resampled. Without it, episodes are.

    Returns:
        The statistic of all the values, and the interval.
    """
    values = values.astype(float)
    value = float(statistic(values, axis=-1))
    if trials is not None and trials[-1] == 0:
        return Estimate(value, -math.inf, math.inf)
    if np.ptp(values) == 0:
        return Estimate(value, value, value)
    count, ends = 0 if trials is None else trials[-1] + 1, []
    if trials is not None:
        ends += _interval(np.arange(count), _of_trials(values, trials, statistic), seed, len(values))
    # A few trials can agree by chance, so their interval is widened to cover that of the single episodes.
    if count < ENOUGH_TRIALS:
        ends += _interval(values, statistic, seed, len(values))
    return Estimate(value, min(ends), max(ends))


def _interval(sample: np.ndarray, statistic: Statistic, seed: int, episodes: int) -> list[float]:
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
        counts, found = sizes[rows].sum(axis=1), np.empty(len(rows))
        for count in np.unique(counts):  # rows with equally many episodes make one array
            alike = rows[counts == count]
            found[counts == count] = statistic(by_trial[alike][is_played[alike]].reshape(-1, count), axis=-1)
        return found.reshape(picks.shape[:-1])

    return resampled


def _iqm(values: np.ndarray, axis: int) -> Any:
    return stats.trim_mean(values, 0.25, axis=axis)


def _worst_tenth(values: np.ndarray, axis: int) -> Any:
    return np.sort(values, axis=axis).take(range(-(-values.shape[axis] // 10)), axis=axis).mean(axis=axis)
