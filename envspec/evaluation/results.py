"""Summarizes the episodes that one policy played on one variant, with confidence intervals.

A rollout hands over `Episodes`, and `Report` turns them into a `Result` with `result_of`.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
from scipy import stats

from envspec.episodes.life import EpisodeState
from envspec.evaluation.intervals import ENOUGH_TRIALS, Estimate, estimate, estimate_mean, is_flag
from envspec.plan.plan import Plan, params_of
from envspec.sections.objective.model import ENDED_PREFIX

_SUCCESS = ("success", "is_success")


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
    """Extract what a report needs from the state at the end of some episodes, and their counts of each fault."""
    params = params_of(plan, ended.draws.columns)
    # The collector calls this under `jit` too, where the arrays are JAX's.
    return Episodes._make((ended.episode_return, ended.step_count, ended.draws.task, params, ended.metrics, faults))


def is_success(metric: str) -> bool:
    """Return whether the name of a metric, or of a termination's, says that it measures success."""
    return metric.removeprefix(ENDED_PREFIX) in _SUCCESS


def success_metrics(played: Episodes) -> dict[str, np.ndarray]:
    """Pick out the metrics that measure success."""
    return {name: values for name, values in played.metrics.items() if is_success(name)}


@dataclass(frozen=True, eq=False)
class Result:
    """The statistics of one policy on one variant.

    Attributes:
        mean: The mean return.
        iqm: The interquartile mean: the mean return of the middle half of the episodes.
        worst_tenth: The mean return of the worst tenth of the episodes.
        change: The mean difference in return from the variant `default`, episode by episode. It is None for `default`
            itself, and if that was not evaluated. Under another time limit, default's return is that of as many steps.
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
        path: The path, as a sweep writes it.
        low: The break that is nearest to nominal below it, or None if the policy held throughout.
        high: The same above nominal.
        trained: The lowest and the highest value in training.
        searched: The same for the search.
        by_spread: Which of "low" and "high" are the ends of a range over which the draws differ, and no single
            value for all of them. It is absent if neither is.
    """

    policy: str
    path: str
    low: float | None
    high: float | None
    trained: list[float]
    searched: list[float]
    by_spread: NotRequired[list[str]]


class Clip(NamedTuple):
    """The WebM video of the "worst" or the "median" episode, of `length` steps, at `speed` times real time."""

    variant: str
    policy: str
    rank: str
    episode: int
    episode_return: float
    length: int
    speed: float
    video: bytes


def result_of(played: Episodes, reference: np.ndarray | None, seed: int, trial_length: int = 1) -> Result:
    """Summarize one policy's episodes on one variant.

    `reference` has the return of `default` to compare each episode's with, if there is one. `seed` seeds the bootstrap.
    """
    trials = trials_of(played, trial_length)
    returns = played.returns.astype(float)
    change = None
    if reference is not None:
        change = estimate(returns - reference, np.mean, seed, trials)
    metrics = {name: estimate_mean(values, seed, trials) for name, values in played.metrics.items()}

    if is_flag(returns) and (reference is None or is_flag(reference)):
        # All three statistics follow from the rate of ones, and so do their intervals.
        mean = estimate_mean(returns, seed, trials)
        iqm = _from_rate(mean, float(_iqm(returns)), 0.25, 0.75)
        worst = _from_rate(mean, float(_worst_tenth(returns)), 0.9, 1)
    else:
        mean = estimate(returns, np.mean, seed, trials)
        iqm = estimate(returns, _iqm, seed, trials)
        worst = estimate(returns, _worst_tenth, seed, trials)
    return Result(played, mean, iqm, worst, change, metrics)


def trials_of(played: Episodes, trial_length: int) -> np.ndarray | None:
    """Return each episode's trial, or None if the episodes are independent."""
    if played.tasks is None or trial_length == 1:
        return None
    return trial_ids(played.tasks, trial_length)


def trial_ids(tasks: np.ndarray, trial_length: int) -> np.ndarray:
    """Number the trial that each episode belongs to, from 0. A trial ends when it is full or when the task changes."""
    index = np.arange(len(tasks))
    task_began = np.maximum.accumulate(np.where(np.diff(tasks, prepend=tasks[0]) != 0, index, 0))
    return np.cumsum((index - task_began) % trial_length == 0) - 1


def strayed(filmed: float, played: float) -> str | None:
    """Warn of a video that does not show its episode, as its return differs from the one that was played."""
    if math.isclose(filmed, played, rel_tol=1e-4, abs_tol=1e-6):
        return None
    return (
        f"the video has a return of {filmed:.6g}, and the episode one of {played:.6g}; the env's render must not use "
        "its random generator or change its state, and the policy must not have a generator of its own"
    )


def too_few_trials(trials: int, trial_length: int) -> str | None:
    """Warn of too few trials for the intervals to be trusted, and say how many episodes to ask for."""
    if trial_length == 1 or trials >= ENOUGH_TRIALS:
        return None
    noun = "trials" if trials > 1 else "trial"
    return (
        f"the episodes make only {trials} {noun} of {trial_length:,}, and a trial keeps one task, "
        f"so the means and intervals cannot be trusted; {ENOUGH_TRIALS} trials need "
        f"--episodes {ENOUGH_TRIALS * trial_length}"
    )


def _iqm(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return stats.trim_mean(values, 0.25, axis=axis)


def _worst_tenth(values: np.ndarray, axis: int = -1) -> np.ndarray:
    count = math.ceil(values.shape[axis] / 10)
    return np.sort(values, axis=axis).take(range(count), axis=axis).mean(axis=axis)


def _from_rate(rate: Estimate, value: float, first: float, last: float) -> Estimate:
    """Give an interval to a statistic that rises from 0 to 1 as the rate of ones goes from `first` to `last`."""
    if math.isinf(rate.high):
        return rate._replace(value=value)
    low, high = np.interp([rate.low, rate.high], [first, last], [0, 1]).tolist()
    return Estimate(value, min(low, value), max(high, value))
