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
_VALUES_AT_ONCE = 2_000_000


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
    """A statistic with its 95% bootstrap interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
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


def result_of(played: Episodes, default: Episodes | None, seed: int) -> Result:
    returns = played.returns.astype(float)
    change = None if default is None or default is played else estimate(returns - default.returns, np.mean, seed)
    metrics = {name: estimate(values, np.mean, seed) for name, values in played.metrics.items()}
    mean, iqm, worst = (estimate(returns, statistic, seed) for statistic in (np.mean, _iqm, _worst_tenth))
    return Result(played, mean, iqm, worst, change, metrics)


def result_to_data(result: Result) -> dict[str, Any]:
    return {
        "episodes": len(result.episodes.returns),
        "return": {name: getattr(result, name)._asdict() for name in ("mean", "iqm", "worst_tenth")},
        "change": result.change and result.change._asdict(),
        "mean_length": float(result.episodes.lengths.mean()),
        "metrics": {name: value._asdict() for name, value in result.metrics.items()},
        "nan_ends": result.nan_ends,
        "illegal_actions": result.illegal_actions,
    }


def estimate(values: np.ndarray, statistic: Callable[..., Any], seed: int) -> Estimate:
    values = values.astype(float)
    value = float(statistic(values, axis=-1))
    if np.ptp(values) == 0:
        return Estimate(value, value, value)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        batch = max(1, _VALUES_AT_ONCE // len(values))
        result = stats.bootstrap(
            (values,),
            statistic,
            n_resamples=RESAMPLES,
            batch=batch,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=seed,
        )
    return Estimate(value, float(result.confidence_interval.low), float(result.confidence_interval.high))


def _iqm(values: np.ndarray, axis: int) -> Any:
    return stats.trim_mean(values, 0.25, axis=axis)


def _worst_tenth(values: np.ndarray, axis: int) -> Any:
    return np.sort(values, axis=axis).take(range(-(-values.shape[axis] // 10)), axis=axis).mean(axis=axis)
