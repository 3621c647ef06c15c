"""Plays the held-out data open loop: from its first sample to its last, on its controls alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from envspec.fitting.ranges import Ranges
from envspec.fitting.shooting import Shooter, Window
from envspec.fitting.solver import solve, tried

DRAWS = 32
"""So many draws from the fitted ranges make the band."""


class Replay(NamedTuple):
    """One stretch of held-out data. Its arrays are a simulation less the log, as (samples, joints).

    Attributes:
        before: With the spec's nominal values.
        after: With the fitted ones.
        low: The lower edge of the band that the fitted ranges give, less twice the log's noise.
        high: The upper edge, plus that.
    """

    window: Window
    before: np.ndarray
    after: np.ndarray
    low: np.ndarray
    high: np.ndarray


def replay(shooter: Shooter, window: Window, shares: np.ndarray, ranges: Ranges) -> Replay:
    """Play one stretch. Only its start is fitted to it, as a speed cannot be read from a log."""
    head = window.cut()[:1]
    (guessed,) = tried(shooter, head, shares[None], shooter.first_start(head[0])[None])
    start = solve(shooter, guessed, tolerance=1e-2, most_steps=5, only_starts=True).starts

    drawn = ranges.low + (ranges.high - ranges.low) * qmc.LatinHypercube(len(shares), rng=0).random(DRAWS)
    nominal = [unknown.nominal for unknown in shooter.unknowns.all]
    values = np.vstack([nominal, shooter.unknowns.values(np.vstack([shares, drawn]))])
    (errors,) = shooter.errors(values, [window], np.repeat(start[:, None], len(values), axis=1))
    margin = 2 * window.log.noise
    low = errors[1:].min(axis=0) - margin
    high = errors[1:].max(axis=0) + margin
    return Replay(window, errors[0].copy(), errors[1].copy(), low, high)


def rms(errors: Sequence[np.ndarray]) -> np.ndarray:
    """Take each joint's root mean square over several arrays of (samples, joints)."""
    return np.sqrt(np.mean(np.concatenate(errors) ** 2, axis=0))


def coverage(replays: Sequence[Replay]) -> np.ndarray:
    """Find for each joint the share of the samples that lie inside the band."""
    return np.concatenate([(each.low <= 0) & (each.high >= 0) for each in replays]).mean(axis=0)
