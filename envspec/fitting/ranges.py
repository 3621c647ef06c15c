"""Makes each unknown's range, which covers the fit's uncertainty and the scatter between logs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats
from scipy.sparse.csgraph import connected_components

from envspec.fitting.solver import PRIOR_PRECISION, Solution

Status = Literal["fitted", "at_limit", "unseen"]

_CONFIDENCE = 0.99
_LEAST_REACH = 0.005  # of the spec's range, to each side
_LEAST_EFFECT = 1e-4  # a change of the positions, over an unknown's whole range, that may be only rounding
_AT_LIMIT = 1e-6
_MOST_CORRELATED = 0.95


class Ranges(NamedTuple):
    """Each unknown's range, as shares of the spec's, and its status. `alike` are groups that cannot be told apart."""

    low: np.ndarray
    high: np.ndarray
    statuses: list[Status]
    alike: list[list[int]]


def are_unseen(solution: Solution) -> np.ndarray:
    """Find the unknowns that could cross their whole ranges without a change that stands out from the errors."""
    assert solution.slopes
    effects = np.diag(solution.slopes.hessians.sum(axis=0))
    count = sum(window.positions.size for window in solution.windows)
    return effects < max(stats.chi2.ppf(_CONFIDENCE, 1) * solution.variance, count * _LEAST_EFFECT**2 / 100)


def ranges_of(joint: Solution, by_log: Sequence[Solution]) -> Ranges:
    """Make the ranges from the solution on all logs, and from those on each log alone."""
    covariance = _covariance(joint)
    reach = np.maximum(_reach(joint, covariance), _LEAST_REACH)
    low = joint.shares - reach
    high = joint.shares + reach
    for own in by_log:
        # A log widens a range only if it prefers another value by more than its noise explains.
        own_reach = stats.norm.interval(_CONFIDENCE)[1] * np.sqrt(np.diag(_covariance(own)))
        differs = np.abs(own.shares - joint.shares) > own_reach
        own_reach = np.maximum(own_reach, _LEAST_REACH)
        low = np.where(differs, np.minimum(low, own.shares - own_reach), low)
        high = np.where(differs, np.maximum(high, own.shares + own_reach), high)

    is_unseen = are_unseen(joint)
    is_at_limit = np.minimum(joint.shares, 1 - joint.shares) < _AT_LIMIT
    statuses = np.select([is_unseen, is_at_limit], ["unseen", "at_limit"], "fitted").tolist()
    low = np.where(is_unseen, 0, np.maximum(low, 0))
    high = np.where(is_unseen, 1, np.minimum(high, 1))
    return Ranges(low, high, statuses, _alike(covariance, ~is_unseen))


def _covariance(solution: Solution) -> np.ndarray:
    """It is the textbook's, for errors that are independent, with the spec's ranges as the prior."""
    assert solution.slopes
    information = solution.slopes.hessians.sum(axis=0) / solution.variance
    return np.linalg.inv(information + PRIOR_PRECISION * np.eye(len(information)))


def _reach(solution: Solution, covariance: np.ndarray) -> np.ndarray:
    """What a model gets wrong, it gets wrong for many samples in a row. So whole windows are counted as samples too."""
    assert solution.slopes
    gradients = solution.slopes.gradients
    pulls = (gradients - gradients.mean(axis=0)) @ covariance / solution.variance
    freedom = max(len(gradients) - 1, 1)
    by_windows = stats.t.interval(_CONFIDENCE, freedom)[1] * np.sqrt((pulls**2).sum(axis=0) * len(gradients) / freedom)
    by_samples = stats.norm.interval(_CONFIDENCE)[1] * np.sqrt(np.diag(covariance))
    return np.maximum(by_windows, by_samples)


def _alike(covariance: np.ndarray, is_seen: np.ndarray) -> list[list[int]]:
    """Group the unknowns of which one can make up for nearly all of a change of another."""
    deviations = np.sqrt(np.diag(covariance))
    is_linked = np.abs(covariance / np.outer(deviations, deviations)) > _MOST_CORRELATED
    _, groups = connected_components(is_linked & np.outer(is_seen, is_seen))
    members = (np.flatnonzero(groups == group).tolist() for group in np.unique(groups))
    return [each for each in members if len(each) > 1]
