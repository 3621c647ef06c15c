"""Takes one policy through the search, and then measures which of the values that it has found matter."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from envspec.engines.compiled import CompiledSpec
from envspec.evaluation.intervals import Estimate, estimate, is_clearly_negative, negated
from envspec.evaluation.measure import Measure
from envspec.evaluation.playing import Batches, Player
from envspec.evaluation.worst.paths import Held, WorstPath, worst_paths
from envspec.evaluation.worst.search import find_worst, finite, most_rounds
from envspec.evaluation.worst.trying import Attempt, Tryouts
from envspec.progress import progress_bar

_FIRST_START = 1_000_000  # of those that measure the effects, which the search does not reach
_FEW_STARTS = 8
_LAST_ROUNDS = 5  # one to choose among the finalists, and two for each kind of effect
_SMALL = 0.05  # of the largest effect


class Found(NamedTuple):
    """The worst values for one policy.

    Attributes:
        shares: Where in its range each path's values lie. A path that is absent is left to training's draws.
        effects: For every path, how the score changes if it is held, and not drawn, while all the others are held.
        matter: The paths whose effect is clear, and not small beside the largest.
        joint_effect: The effect of all the others together, if that matters.
    """

    shares: dict[WorstPath, np.ndarray]
    effects: dict[WorstPath, Estimate]
    matter: list[WorstPath]
    joint_effect: Estimate | None
    episodes: int


class WorstSearch:
    """The search in one spec, whose policies share a batch. It must be closed."""

    def __init__(self, compiled: CompiledSpec, batches: Batches, measure: Measure) -> None:
        self._batches = batches
        self._paths = worst_paths(compiled.program)
        self._tryouts = Tryouts(compiled, batches, measure, self._paths)

    def find(self, player: Player) -> Found:
        """Search for one policy's worst values. This raises what the env or the policy raises."""
        if not self._paths:
            return Found({}, {}, [], None, 0)
        rounds = most_rounds(sum(path.width for path in self._paths), self._batches.trials)
        with progress_bar(rounds + _LAST_ROUNDS) as advance:
            return _Finding(self._tryouts, self._paths, player, self._batches, partial(advance, "worst case")).find()

    def close(self) -> None:
        """Release the envs."""
        self._tryouts.close()


class _Finding:
    """The search for one policy. `advance` is called with each round."""

    def __init__(
        self, tryouts: Tryouts, paths: list[WorstPath], player: Player, batches: Batches, advance: Callable[[], None]
    ) -> None:
        self._tryouts = tryouts
        self._paths = paths
        self._player = player
        self._batches = batches
        self._advance = advance
        self._edges = np.cumsum([path.width for path in paths])
        self._episodes = 0

    def find(self) -> Found:
        """Search, and leave to training's draws what the worst case can do without."""
        point = find_worst(self._play_points, int(self._edges[-1]), self._batches.trials, self._batches.seed)
        effects = dict(zip(self._paths, self._effects(point, [[path] for path in self._paths]), strict=True))
        largest = max(-effect.value for effect in effects.values())
        matter = [path for path, effect in effects.items() if _matters(effect, largest, len(effects))]

        # One value for all of a path's draws can do less harm than their differences do.
        milder = [path for path, effect in effects.items() if _matters(negated(effect), largest, len(effects))]
        others = [path for path in self._paths if path not in matter + milder]
        shares = {path: own for path, own in self._by_path(point).items() if path not in milder}

        # Small effects add up, and of two values that each break the policy, neither is needed.
        joint_effect = None
        if others:
            (together,) = self._effects(point, [others])
            joint_effect = together if _matters(together, largest, 1) else None
            if -together.value <= _SMALL * max(largest, 0):
                shares = {path: shares[path] for path in matter}
        return Found(shares, effects, matter, joint_effect, self._episodes)

    def _effects(self, point: np.ndarray, groups: list[list[WorstPath]]) -> list[Estimate]:
        """Compare the point with each group of paths drawn again. More starts go only to what a few leave open."""
        first = _FIRST_START + np.arange(_FEW_STARTS)
        further = _FIRST_START + np.arange(_FEW_STARTS, max(2 * _FEW_STARTS, self._batches.trials // 3))
        changes = list(self._changes(point, groups, first))
        unsure = [index for index, own in enumerate(changes) if own.any() and not _is_plain(own)]
        if unsure:
            for index, own in zip(unsure, self._changes(point, [groups[i] for i in unsure], further), strict=True):
                changes[index] = np.concatenate([changes[index], own])
        return [estimate(own, np.mean, self._batches.seed) for own in changes]

    def _changes(self, point: np.ndarray, groups: list[list[WorstPath]], starts: np.ndarray) -> np.ndarray:
        scores = finite(np.array(self._play([(self._held(point, drawn), starts) for drawn in [[], *groups]])))
        return scores[0] - scores[1:]

    def _play_points(self, points: np.ndarray, first_start: int) -> np.ndarray:
        attempts = []
        for start, group in enumerate(points, first_start):
            attempts += [(self._held(point), np.array([start])) for point in group]
        return np.reshape(self._play(attempts), points.shape[:2])

    def _play(self, attempts: list[Attempt]) -> list[np.ndarray]:
        self._advance()
        return self._tryouts.scores(self._player, attempts, self._count)

    def _count(self, episodes: int) -> None:
        self._episodes += episodes

    def _by_path(self, point: np.ndarray) -> dict[WorstPath, np.ndarray]:
        return dict(zip(self._paths, np.split(point, self._edges[:-1]), strict=True))

    def _held(self, point: np.ndarray, drawn: Collection[WorstPath] = ()) -> Held:
        held = Held()
        for path, shares in self._by_path(point).items():
            if path not in drawn:
                held |= path.held_at(shares)
        return held


def _is_plain(changes: np.ndarray) -> bool:
    """A draw may hit a bad value too, and then makes no difference."""
    return bool(np.all(changes <= 0) and np.mean(changes < 0) >= 0.75)


def _matters(effect: Estimate, largest: float, comparisons: int) -> bool:
    return -effect.value > _SMALL * largest and is_clearly_negative(effect, comparisons)
