"""Decides whether a policy holds on each variant. The verdict, results.json and the exit status all follow this.

A return alone can flatter: where rewards are costs, whatever ends an episode early raises it. So a variant must first
have no flaw, and only then is its return compared with its threshold, or else with default's. A metric
that is judged by takes the return's place in all this.
"""

from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.draws import FEWEST_EPISODES
from envspec.evaluation.evaluated import Evaluated, Threshold, trial_length
from envspec.evaluation.intervals import Estimate, estimate, estimate_mean, is_clearly_negative
from envspec.evaluation.measure import Measure
from envspec.evaluation.results import Episodes, success_metrics, trials_of
from envspec.evaluation.time_limits import has_other_limit

TOLERATED_LOSS = 0.1

HOLDS = "holds"
FAILS = "fails"
UNCLEAR = "unclear"
NOT_JUDGED = "not judged"

NEVER_SUCCEEDS = "no episode succeeds"
SUCCESS_FALLS = "success falls clearly below default's"
_FAULTS = {
    "nan": "episodes end in NaN",
    "overflow": "Warp has no room for all contacts",
    "illegal_action": "illegal actions end episodes",
}


class SuccessFall(NamedTuple):
    """A metric of success whose mean is lower on a variant than on default. `is_clear` means beyond chance."""

    metric: str
    before: float
    after: float
    is_clear: bool

    @property
    def size(self) -> float:
        """By how much the mean is lower."""
        return self.before - self.after

    @property
    def is_large(self) -> bool:
        """Whether it is more than a variant may lose."""
        return self.size > TOLERATED_LOSS * abs(self.before)


class Standing(NamedTuple):
    """How one policy does on one variant.

    Attributes:
        outcome: `HOLDS` or `FAILS`; `UNCLEAR` if there are too few episodes; `NOT_JUDGED` if its mean cannot be
            compared; or None if it has no flaw and nothing to hold against.
        bar: The mean that its threshold asks for under its own time limit, if that is known.
        flaws: What makes it fail whatever its mean.
        falls: The metrics of success that are lower than on default.
        ends_early: Whether its episodes avoid costs by ending where default's go on, for better or for worse.
    """

    outcome: str | None
    bar: float | None
    flaws: list[str]
    falls: list[SuccessFall]
    ends_early: bool


Standings = dict[str, Standing]
"""One policy's, by variant."""


def spoiling_faults(program: Program, played: Episodes) -> dict[str, np.ndarray]:
    """Flag the episodes that met each of the faults which make a return meaningless."""
    mask = program.binding(program.training).wiring.mask
    names = [name for name in _FAULTS if name in played.faults]
    if mask and mask.on_illegal == "allow":
        names.remove("illegal_action")
    return {name: played.faults[name] > 0 for name in names}


def is_spoiled(program: Program, played: Episodes) -> np.ndarray:
    """Flag the episodes whose return a fault has made meaningless."""
    return np.any([*spoiling_faults(program, played).values()], axis=0)


def sound_scores(program: Program, measure: Measure, played: Episodes) -> np.ndarray:
    """Score each episode. Where rewards are costs an early fault would look good, so a spoiled one gets -inf."""
    return np.where(is_spoiled(program, played), -np.inf, measure.scores(played))


def standings(evaluated: Evaluated, policy: str, seed: int) -> Standings:
    """Judge one policy on each variant that it has played. `seed` seeds the bootstrap."""
    judge = _Judge(evaluated, policy, seed)
    return {name: judge.standing(name) for name in evaluated.results[policy]}


class _Judge:
    def __init__(self, evaluated: Evaluated, policy: str, seed: int) -> None:
        self._program = evaluated.program
        self._measure = evaluated.measure
        self._measured = evaluated.measured[policy]
        self._played = {name: result.episodes for name, result in evaluated.results[policy].items()}
        self._courses = evaluated.details.courses.get(policy, {})
        self._thresholds = evaluated.details.thresholds
        self._seed = seed

    def standing(self, name: str) -> Standing:
        reference = self._measured[name].reference
        falls = [] if reference is None else self._success_falls(name)
        flaws = self._flaws(name, falls)
        ends_early = reference is not None and self._ends_early(name, reference)

        threshold = self._thresholds.get(name)
        bar = None
        outcome = None
        if threshold:
            depends_on_limit = self._measure.is_sum and has_other_limit(self._program, name)
            is_as_given = threshold.is_for_its_limit or not depends_on_limit
            bar = threshold.bar if is_as_given else self._carried_over(threshold, reference)
            outcome = self._against_bar(name, bar)
        elif reference is not None:
            outcome = self._against_default(name, reference)

        # A threshold that is taken as it stands is the user's own measure. Any other comparison can be in doubt.
        if outcome == HOLDS and not (threshold and bar == threshold.bar):
            if ends_early:
                outcome = NOT_JUDGED
            elif not threshold and any(fall.is_large for fall in falls):
                outcome = UNCLEAR
        return Standing(FAILS if flaws else outcome, bar, flaws, falls, ends_early)

    def _flaws(self, name: str, falls: list[SuccessFall]) -> list[str]:
        played = self._played[name]
        flaws = [_FAULTS[fault] for fault, met in spoiling_faults(self._program, played).items() if met.any()]
        successes = success_metrics(played).values()
        if successes and not any((values > 0).any() for values in successes):
            flaws.append(NEVER_SUCCEEDS)
        if any(fall.is_clear and fall.is_large for fall in falls):
            flaws.append(SUCCESS_FALLS)
        return flaws

    def _success_falls(self, name: str) -> list[SuccessFall]:
        trials = trials_of(self._played[name], trial_length(self._program))
        falls = []
        for metric, after in success_metrics(self._played[name]).items():
            before = self._played["default"].metrics[metric]
            if has_other_limit(self._program, name):  # a sum or a mean over the steps depends on their number
                before = before > 0
                after = after > 0
            if after.mean() >= before.mean():
                continue
            is_clear = self._is_clearly_lower(after, before, trials)
            falls.append(SuccessFall(metric, float(before.mean()), float(after.mean()), is_clear))
        return falls

    def _is_clearly_lower(self, after: np.ndarray, before: np.ndarray, trials: np.ndarray | None) -> bool:
        # Wilson's intervals are sound with any number of episodes, and a bootstrap of the pairs is sharper with many.
        ever_before = estimate_mean(before > 0, self._seed, trials)
        ever_after = estimate_mean(after > 0, self._seed, trials)
        if ever_after.high < ever_before.low:
            return True
        change = estimate(after.astype(float) - before, np.mean, self._seed, trials)
        return len(after) >= FEWEST_EPISODES and is_clearly_negative(change, len(self._played) - 1)

    def _ends_early(self, name: str, reference: np.ndarray) -> bool:
        """Whether many episodes escape costs by ending where default's go on."""
        played = self._played[name]
        if success_metrics(played):  # they tell a goal from a fall
            return False
        own = self._courses[name].terminated
        of_default = self._courses["default"].terminated
        before = self._measure.sign * reference
        has_gained = own & ~of_default & (before < 0) & (self._measure.scores(played) > before)
        # The reverse happens too, where episodes end by chance.
        has_lost = ~own & of_default & (played.lengths > self._played["default"].lengths)
        return bool(has_gained.mean() - has_lost.mean() > TOLERATED_LOSS)

    def _carried_over(self, threshold: Threshold, reference: np.ndarray | None) -> float | None:
        """Scale a threshold as default's mean scales with the time limit. Only a default that reaches it can tell."""
        if reference is None:
            return None
        whole = self._measured["default"].mean.value
        if not self._measure.reaches(whole, threshold.bar):
            return None
        within_limit = float(reference.mean(dtype=float))
        if whole * within_limit > 0:
            return threshold.bar * (within_limit / whole)
        return threshold.bar + within_limit - whole

    def _against_bar(self, name: str, bar: float | None) -> str:
        if bar is None:
            return NOT_JUDGED
        return HOLDS if self._measure.reaches(self._measured[name].mean.value, bar) else FAILS

    def _against_default(self, name: str, reference: np.ndarray) -> str:
        is_sound = ~is_spoiled(self._program, self._played["default"])
        if not is_sound.any():
            return NOT_JUDGED
        if is_sound.sum() < FEWEST_EPISODES:  # a bootstrap of so few gives too narrow an interval
            return UNCLEAR

        change = self._measured[name].change
        if not is_sound.all():
            change = self._change_among(is_sound, self._played[name], reference)
        assert change
        tolerated = -TOLERATED_LOSS * abs(reference[is_sound].mean())
        gain = self._measure.as_score(change)
        if gain.high < tolerated:
            return FAILS
        return HOLDS if gain.low >= tolerated else UNCLEAR

    def _change_among(self, chosen: np.ndarray, played: Episodes, reference: np.ndarray) -> Estimate:
        trials = trials_of(played, trial_length(self._program))
        if trials is not None:
            _, trials = np.unique(trials[chosen], return_inverse=True)
        return estimate((self._measure.of(played) - reference)[chosen], np.mean, self._seed, trials)
