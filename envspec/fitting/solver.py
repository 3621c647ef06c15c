"""Finds the unknowns with the least squared error on some windows, by Levenberg and Marquardt's method.

Each window's start is fitted too. A start that is read from a noisy log would bias the unknowns, and make them look
better known than they are. A start bears only on its own window, so it is eliminated there, and time and memory grow in
proportion to the windows. What is left is a small problem with bounds, which SciPy solves.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, optimize

from envspec.fitting.shooting import Shooter, Window

PRIOR_PRECISION = 12
"""One over the variance of a share that is uniform in its range."""

_SHARE_STEP = 1e-3  # of the finite differences
_START_STEP = 1e-4
_LEAST_ERROR = 1e-6  # below which the physics' own solver is not exact
_START_SHARES = np.array([1, 0.25])
_ENOUGH_OF_THE_GAIN = 0.25  # that the slopes predict. A step that gains less is tried again, shorter
_DAMPINGS = 1e-6 * 30.0 ** np.arange(6)


class Slopes(NamedTuple):
    """How each window's squared error changes with the unknowns, while its start follows them. The windows come first.

    Attributes:
        hessians: The Jacobian's product with itself.
        gradients: Its product with the errors.
        start_steps: A start's best step is this matrix times the unknowns' step, with a one appended to that.
    """

    hessians: np.ndarray
    gradients: np.ndarray
    start_steps: np.ndarray

    def gain(self, step: np.ndarray) -> float:
        """Predict by how much a step of the unknowns lowers the cost."""
        return float(-step @ (2 * self.gradients.sum(axis=0) + self.hessians.sum(axis=0) @ step))


class Solution(NamedTuple):
    """The shares of the unknowns' ranges, and each window's start and squared errors, as (windows, joints)."""

    windows: Sequence[Window]
    shares: np.ndarray
    starts: np.ndarray
    squares: np.ndarray
    slopes: Slopes | None = None

    @property
    def cost(self) -> float:
        return float(self.squares.sum())

    @property
    def variance(self) -> float:
        """The variance of one error."""
        count = sum(window.positions.size for window in self.windows) - self.starts.size - len(self.shares)
        return max(self.cost / max(count, 1), _LEAST_ERROR**2)

    def on(self, chosen: slice) -> Self:
        """Keep some of the windows."""
        slopes = self.slopes and Slopes(*(part[chosen] for part in self.slopes))
        windows = self.windows[chosen]
        return self._replace(windows=windows, starts=self.starts[chosen], squares=self.squares[chosen], slopes=slopes)


def tried(shooter: Shooter, windows: Sequence[Window], shares: np.ndarray, starts: np.ndarray) -> list[Solution]:
    """Play some candidates, which are rows of `shares`, from the same starts."""
    for_each = np.repeat(starts[:, None], len(shares), axis=1)
    errors = shooter.errors(shooter.unknowns.values(shares), windows, for_each)
    squares = np.array([(error**2).sum(axis=1) for error in errors])
    return [Solution(windows, row, starts, squares[:, index]) for index, row in enumerate(shares)]


def solve(shooter: Shooter, best: Solution, tolerance: float, most_steps: int, only_starts: bool = False) -> Solution:
    """Improve a solution until a step gains less than `tolerance` of its cost. The result has its `slopes`."""
    slopes = best.slopes
    dampings = _DAMPINGS
    for count in range(most_steps):
        if count or not slopes:
            slopes = _slopes(shooter, best, only_starts)
        before = best
        for damping in dampings:
            step, start_steps = _step(before, slopes, damping)
            trial = _stepped(shooter, before, step, start_steps)
            best = min(best, trial, key=lambda each: each.cost)
            if before.cost - trial.cost > _ENOUGH_OF_THE_GAIN * slopes.gain(step):
                dampings = _DAMPINGS[damping / 40 < _DAMPINGS]
                break
        slopes = slopes._replace(gradients=slopes.gradients + slopes.hessians @ (best.shares - before.shares))
        if before.cost - best.cost <= tolerance * before.cost or best.variance <= _LEAST_ERROR**2:
            break
    return best._replace(slopes=slopes)


def _stepped(shooter: Shooter, at: Solution, step: np.ndarray, start_steps: np.ndarray) -> Solution:
    """Each window takes as much of its start's step as does it good, so that one which sticks spoils no other's."""
    shares = np.clip(at.shares + step, 0, 1)
    starts = at.starts[:, None] + _START_SHARES[:, None] * start_steps[:, None]
    values = shooter.unknowns.values(np.tile(shares, (len(_START_SHARES), 1)))
    squares = np.array([(errors**2).sum(axis=1) for errors in shooter.errors(values, at.windows, starts)])
    best = np.arange(len(starts)), squares.sum(axis=2).argmin(axis=1)
    return Solution(at.windows, shares, starts[best], squares[best])


def _slopes(shooter: Shooter, at: Solution, only_starts: bool) -> Slopes:
    """The candidates are the solution, one for each unknown, and one for each value of all the windows' starts."""
    unknowns = len(at.shares)
    moved = np.arange(0 if only_starts else unknowns)
    width = at.starts.shape[1]
    steps = np.where(at.shares > 0.5, -_SHARE_STEP, _SHARE_STEP)  # which stay within the ranges
    shares = np.tile(at.shares, (1 + len(moved) + width, 1))
    shares[1 + moved, moved] += steps[moved]
    starts = np.repeat(at.starts[:, None], len(shares), axis=1)
    starts[:, -width:] += _START_STEP * np.eye(width)

    found = []
    for errors in shooter.errors(shooter.unknowns.values(shares), at.windows, starts):
        errors = errors.reshape(len(shares), -1).T
        changes = errors[:, 1:] - errors[:, :1]
        by_unknown = np.zeros((len(errors), unknowns))
        by_unknown[:, moved] = changes[:, moved] / steps[moved]
        by_start = changes[:, -width:] / _START_STEP

        # What the start can make up for says nothing about the unknowns.
        both = np.column_stack([by_unknown, errors[:, 0]])
        start_step = -np.linalg.pinv(by_start, 1e-5) @ both
        left = both + by_start @ start_step
        products = left[:, :-1].T @ left
        found.append((products[:, :-1], products[:, -1], start_step))
    return Slopes(*map(np.array, zip(*found, strict=True)))


def _step(at: Solution, slopes: Slopes, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """The prior keeps an unknown of which the logs say nothing where it is."""
    hessian = slopes.hessians.sum(axis=0)
    hessian += np.diag(damping * np.diag(hessian) + PRIOR_PRECISION * at.variance)
    root = linalg.cholesky(hessian / at.variance)
    target = -linalg.solve_triangular(root, slopes.gradients.sum(axis=0) / at.variance, trans="T")
    step = optimize.lsq_linear(root, target, (-at.shares, 1 - at.shares), method="bvls").x
    return step, slopes.start_steps @ np.append(step, 1 / (1 + damping))
