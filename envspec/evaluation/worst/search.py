"""Looks for the point of a unit cube with the lowest score, where a score is one noisy episode.

Policies mostly break at the ends of ranges. A corner of k paths holds one in 2^k of the cube's vertices, however few of
its random points, so the search starts with vertices. It then breeds the worst points so far, value by value, as the
cross-entropy method does. Points are compared only within a group that has the same start and the same noise.

SciPy's optimizers keep their best point, which under noise is the one that was luckiest.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

GROUP = 16
_FRESH = (4, 8, 12)  # of a group's points look elsewhere: more after each round that has found nothing worse
_MEMORY = 0.5  # what is left of a parent's weight after a round
_STEP = 0.1
_NEGLIGIBLE = 0.01  # of the range of the scores
_NEAR_AN_END = 0.15
_CHALLENGERS = 4
_FINAL_STARTS = 8

Play = Callable[[np.ndarray, int], np.ndarray]
"""Scores points of shape (starts, points, width), each row on one new start, whose first number is given."""


def round_size(width: int) -> int:
    """Count the episodes of one round. More values need more points."""
    return GROUP * (2 + min(width // 16, 6))


def most_rounds(width: int, effort: int) -> int:
    """Count the rounds after which a search ends, if noise keeps it from ending sooner."""
    return max(8, round(effort * (4 + min(width, 100) / 4) / round_size(width)))


def find_worst(play: Play, width: int, effort: int, seed: int) -> np.ndarray:
    """Search until `effort` episodes in a row have found nothing worse, or for its `most_rounds`."""
    rng = np.random.default_rng(seed)
    size = round_size(width)
    groups = size // GROUP
    patience = max(2, effort // size)

    parents = np.zeros((0, width))
    weights = np.zeros(0)
    spread = 0.0
    unbeaten = 0
    for first_start in range(0, groups * most_rounds(width, effort), groups):
        points = _fresh(rng, size, width).reshape(groups, GROUP, width)
        leader = _centre(parents, weights) if len(parents) else None
        if leader is not None:
            fresh = _FRESH[min(unbeaten, len(_FRESH) - 1)]
            points[:, fresh:] = _children(rng, parents, weights, (groups, GROUP - fresh, width))
            points[:, -1] = leader
        scores = finite(play(points, first_start))

        spread = max(spread, np.ptp(scores, axis=1).max())
        is_beaten = np.any(scores.min(axis=1) < scores[:, -1] - _NEGLIGIBLE * spread)
        unbeaten = 0 if is_beaten or leader is None else unbeaten + 1
        has_found_something = spread > _NEGLIGIBLE * np.abs(scores).max()
        if leader is not None and unbeaten >= patience and has_found_something:
            return _winner(play, leader, [], first_start + groups)

        merit = _merit(scores).ravel()
        if merit.any():
            parents = np.concatenate([parents, points.reshape(size, width)[merit > 0]])
            weights = np.concatenate([weights * _MEMORY, merit[merit > 0] / merit.sum()])

    if not len(parents):  # every point had the same score
        return points[0, 0]
    challengers = parents[np.argsort(-weights)[:_CHALLENGERS]]
    return _winner(play, _centre(parents, weights), list(challengers), first_start + groups)


def finite(scores: np.ndarray) -> np.ndarray:
    """Put an episode that a fault has spoiled as far below all the others as those lie apart."""
    sound = scores[np.isfinite(scores)]
    lowest = sound.min() - (np.ptp(sound) or 1) if len(sound) else 0
    return np.where(np.isfinite(scores), scores, lowest)


def _fresh(rng: np.random.Generator, count: int, width: int) -> np.ndarray:
    """Three of four are vertices."""
    points = stats.qmc.LatinHypercube(width, rng=rng).random(count)
    return np.where(np.arange(count)[:, None] % 4 == 3, points, points.round())


def _merit(scores: np.ndarray) -> np.ndarray:
    """The square lets one fall off a cliff outweigh a group's small differences."""
    worse_third = np.quantile(scores, 1 / 3, axis=1, keepdims=True, method="higher")
    merit = np.maximum(worse_third - scores, 0) ** 2
    if merit.any():
        return merit
    is_lowest = scores == scores.min(axis=1, keepdims=True)  # many lie on one flat floor
    return (is_lowest & ~is_lowest.all(axis=1, keepdims=True)).astype(float)


def _centre(parents: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(parents, 0.5, axis=0, weights=weights, method="inverted_cdf")


def _children(rng: np.random.Generator, parents: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each value comes from any parent. A few go to an end, go anywhere, or take a small step."""
    width = shape[-1]
    children = parents[rng.choice(len(parents), shape, p=weights / weights.sum()), np.arange(width)]
    anywhere = rng.random(shape)
    nearby = np.clip(children + rng.normal(0, _STEP, shape), 0, 1)
    changed = np.choose(rng.integers(3, size=shape), [anywhere.round(), anywhere, nearby])
    return np.where(rng.random(shape) < min(0.5, 2.5 / width), changed, children)


def _winner(play: Play, centre: np.ndarray, challengers: list[np.ndarray], first_start: int) -> np.ndarray:
    """Take the centre's values to the ends that they are near, unless another point is clearly worse on new starts."""
    at_ends = np.where(np.abs(centre - centre.round()) < _NEAR_AN_END, centre.round(), centre)
    finalists = np.array([at_ends, centre, *challengers])
    if (finalists == centre).all():
        return centre
    scores = finite(play(np.tile(finalists, (_FINAL_STARTS, 1, 1)), first_start))
    changes = scores - scores[:, :1]
    doubt = 2 * changes.std(axis=0, ddof=1) / np.sqrt(_FINAL_STARTS)
    return finalists[np.argmin(changes.mean(axis=0) + doubt)]
