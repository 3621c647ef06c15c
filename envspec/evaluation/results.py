"""Summarizes the episodes that one policy played on one variant, with bootstrap confidence intervals.

A rollout hands over `Episodes`, and `Report` turns them into a `Result` with `result_of`.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from scipy import stats

from envspec.evaluation.reached import ReachedRange
from envspec.plan.plan import Plan
from envspec.sections.metrics.stage import metric_values
from envspec.stages.draws import params_of
from envspec.stages.episodes import EpisodeState

CONFIDENCE = 0.95
RESAMPLES = 2000
ENOUGH_TRIALS = 20
"""With fewer, a bootstrap interval is much too narrow, and the result rests on a handful of tasks."""
_VALUES_AT_ONCE = 2_000_000

Statistic = Callable[..., np.ndarray]
"""A function of an array and an `axis`, such as `np.mean`."""


class Episodes(NamedTuple):
    """The finished episodes of one policy on one variant. The first axis of every array is the episodes.

    Attributes:
        returns: The sum of each episode's raw rewards.
        lengths: Its number of policy steps.
        tasks: Its task's id, or None if the spec has no tasks.
        params: What was drawn for it, by term, each of shape (episodes, draws).
        metrics: The value of each of the spec's metrics, by name.
        faults: How often it met each kind of fault, such as "nan" or "illegal_action".
    """

    returns: np.ndarray
    lengths: np.ndarray
    tasks: np.ndarray | None
    params: dict[str, np.ndarray]
    metrics: dict[str, np.ndarray]
    faults: dict[str, np.ndarray]


def episodes_of(plan: Plan, ended: EpisodeState, faults: dict[str, np.ndarray]) -> Episodes:
    """Extract what a report needs from the engine's state at the end of some episodes.

    Args:
        plan: The plan that they were played with.
        ended: The state of each episode after its last step.
        faults: The count of each kind of fault in each episode.

    Returns:
        The episodes, in the same order.
    """
    params = params_of(plan, ended.draws.columns)
    # The collector calls this under `jit` too, where the arrays are JAX's.
    return Episodes._make(
        (ended.episode_return, ended.step_count, ended.draws.task, params, metric_values(ended), faults)
    )


class Estimate(NamedTuple):
    """A statistic with its 95% bootstrap interval.

    Attributes:
        value: The statistic of all the episodes.
        low: The lower end of the interval. Both ends are infinite if all the episodes belong to one trial.
        high: The upper end.
    """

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
    """The statistics of one policy on one variant.

    Attributes:
        episodes: The episodes that they were computed from.
        mean: The mean return.
        iqm: The interquartile mean: the mean return of the middle half of the episodes.
        worst_tenth: The mean return of the worst tenth of the episodes.
        change: The mean difference in return from the variant `default`, episode by episode. It is None for `default`
            itself, and if that was not evaluated.
        metrics: The mean of each of the spec's metrics, by name.
    """

    episodes: Episodes
    mean: Estimate
    iqm: Estimate
    worst_tenth: Estimate
    change: Estimate | None
    metrics: dict[str, Estimate]

    @property
    def nan_ends(self) -> int:
        """The number of episodes that ended in a NaN or an infinity."""
        return int(self.episodes.faults["nan"].sum())

    @property
    def illegal_actions(self) -> int:
        """The number of illegal actions in all the episodes together."""
        return int(np.sum(self.episodes.faults.get("illegal_action", 0)))


class Margin(TypedDict):
    """Where one policy breaks along one path. This is also how results.json has it.

    Attributes:
        policy: The policy's name.
        path: The path, as a sweep writes it.
        low: The break that is nearest to nominal below it, or None if the policy held throughout.
        high: The same above nominal.
        trained: The lowest and the highest value in training.
        searched: The same for the search.
    """

    policy: str
    path: str
    low: float | None
    high: float | None
    trained: list[float]
    searched: list[float]


class Clip(NamedTuple):
    """The video of one episode, for the report.

    Attributes:
        variant: The variant's name.
        policy: The policy's name.
        rank: "worst" or "median".
        episode: The episode's number.
        episode_return: Its return.
        length: Its number of steps.
        speed: How many times faster than real time it plays.
        video: The WebM file.
    """

    variant: str
    policy: str
    rank: str
    episode: int
    episode_return: float
    length: int
    speed: float
    video: bytes


EstimateData = dict[str, float | None]
"""An `Estimate` in results.json: its `value`, `low` and `high`, with None for an infinite end."""

# "return" is a keyword, so it cannot be declared in a class.
_Returns = TypedDict("_Returns", {"return": dict[str, EstimateData]})


class ResultData(_Returns):
    """A `Result` in results.json. Its key "return" holds the `mean`, the `iqm` and the `worst_tenth`.

    Attributes:
        episodes: The number of episodes.
        change: The mean difference in return from the variant `default`, or None.
        mean_length: The mean number of policy steps in an episode.
        metrics: The mean of each of the spec's metrics.
        nan_ends: The number of episodes that ended in a NaN or an infinity.
        illegal_actions: The number of illegal actions in all the episodes.
    """

    episodes: int
    change: EstimateData | None
    mean_length: float
    metrics: dict[str, EstimateData]
    nan_ends: int
    illegal_actions: int


class VariantData(ResultData):
    """One entry of the `results` in results.json: a result, and what it is the result of.

    Attributes:
        policy: The policy's name.
        variant: The variant's name.
        held_out: Whether the variant is held out from training.
        tasks: What `Evaluated.task_counts` returned, which is None without tasks.
    """

    policy: str
    variant: str
    held_out: bool
    tasks: dict[str, int] | None


class ReportData(TypedDict):
    """The whole of results.json.

    Attributes:
        format: Always "envspec-results".
        version: The version of that format.
        name: The spec's name.
        fingerprint: The fingerprint of its layout.
        seed: The evaluation's seed.
        intervals: How the confidence intervals were computed.
        libraries: The installed versions of envspec and of the libraries that affect the results.
        results: An entry for each variant and policy.
        failures: The `policy`, `variant` and `error` of each pair that could not be played.
        curriculum: The ranges that training had reached, if the statistics tell them.
        margins: Where each policy breaks, if that was searched for.
        margin_return: The mean return below which it then counted as broken.
    """

    format: str
    version: int
    name: str
    fingerprint: str
    overrides: NotRequired[dict[str, object]]
    seed: int
    intervals: dict[str, str | float]
    libraries: dict[str, str]
    results: list[VariantData]
    failures: list[dict[str, str]]
    curriculum: NotRequired[list[ReachedRange]]
    margins: NotRequired[list[Margin]]
    margin_return: NotRequired[float]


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
    change = None
    if default is not None and default is not played:
        change = estimate(returns - default.returns, np.mean, seed, trials)
    metrics = {name: estimate(values, np.mean, seed, trials) for name, values in played.metrics.items()}
    mean, iqm, worst = (estimate(returns, statistic, seed, trials) for statistic in (np.mean, _iqm, _worst_tenth))
    return Result(played, mean, iqm, worst, change, metrics)


def trial_ids(tasks: np.ndarray, trial_length: int) -> np.ndarray:
    """Find the trial that each episode belongs to. A trial ends when it is full or when the task changes.

    Args:
        tasks: The task of each episode, with the episodes of a trial next to each other.
        trial_length: The number of episodes in a full trial.

    Returns:
        Each episode's trial, numbered from 0.
    """
    index = np.arange(len(tasks))
    task_began = np.maximum.accumulate(np.where(np.diff(tasks, prepend=tasks[0]) != 0, index, 0))
    return np.cumsum((index - task_began) % trial_length == 0) - 1


def strayed(filmed: float, played: float) -> str | None:
    """Warn of a video that does not show its episode.

    Args:
        filmed: The episode's return when it was rendered.
        played: Its return when it was not.

    Returns:
        The warning, or None if the two agree.
    """
    if math.isclose(filmed, played, rel_tol=1e-4, abs_tol=1e-6):
        return None
    return (
        f"the video has a return of {filmed:.6g}, and the episode one of {played:.6g}; the env's render must not use "
        "its random generator or change its state, and the policy must not have a generator of its own"
    )


def too_few_trials(trials: int, trial_length: int) -> str | None:
    """Check that an evaluation has enough trials for its intervals to be trusted.

    Args:
        trials: The number of trials.
        trial_length: The number of episodes in each.

    Returns:
        A warning that says how many episodes to ask for. None if there are enough, or if a trial is a single episode.
    """
    if trial_length == 1 or trials >= ENOUGH_TRIALS:
        return None
    noun = "trials" if trials > 1 else "trial"
    return (
        f"the episodes make only {trials} {noun} of {trial_length:,}, and a trial keeps one task, "
        f"so the means and intervals cannot be trusted; {ENOUGH_TRIALS} trials need "
        f"--episodes {ENOUGH_TRIALS * trial_length}"
    )


def result_to_data(result: Result) -> ResultData:
    """Convert a result to plain data for results.json.

    Args:
        result: The result.

    Returns:
        Its statistics, without the single episodes. An infinite end of an interval becomes None, as JSON has no
        infinity.
    """

    def record(found: Estimate) -> EstimateData:
        return {key: None if math.isinf(value) else value for key, value in found._asdict().items()}

    return {
        "episodes": len(result.episodes.returns),
        "return": {name: record(getattr(result, name)) for name in ("mean", "iqm", "worst_tenth")},
        "change": record(result.change) if result.change else None,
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
    count = 0 if trials is None else trials[-1] + 1
    ends = []
    if trials is not None:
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
        counts, found = sizes[rows].sum(axis=1), np.empty(len(rows))
        for count in np.unique(counts):  # rows with equally many episodes make one array
            alike = rows[counts == count]
            found[counts == count] = statistic(by_trial[alike][is_played[alike]].reshape(-1, count), axis=-1)
        return found.reshape(picks.shape[:-1])

    return resampled


def _iqm(values: np.ndarray, axis: int) -> np.ndarray:
    return stats.trim_mean(values, 0.25, axis=axis)


def _worst_tenth(values: np.ndarray, axis: int) -> np.ndarray:
    count = math.ceil(values.shape[axis] / 10)
    return np.sort(values, axis=axis).take(range(count), axis=axis).mean(axis=axis)
