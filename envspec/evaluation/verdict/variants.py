"""Tells on which variants a policy fails and on which it holds, with the worst first."""

from collections.abc import Iterator

import numpy as np

from envspec.episodes.faults import MORE_ROOM
from envspec.evaluation.draws import FEWEST_EPISODES
from envspec.evaluation.evaluated import MARGINS_OF, VIDEOS_OF, WORST_OF, Evaluated
from envspec.evaluation.intervals import is_clearly_negative, negated
from envspec.evaluation.results import success_metrics
from envspec.evaluation.standing import FAILS, HOLDS, NEVER_SUCCEEDS, UNCLEAR, Standings, SuccessFall, spoiling_faults
from envspec.evaluation.time_limits import time_limit
from envspec.evaluation.verdict.findings import MOST_NAMES, Finding, Grade, some_variants
from envspec.spec.scalars import one_line

_OF_FAULTS = {
    "nan": "some episodes ended in a NaN",
    "overflow": f"Warp had no room for all contacts, so those results are unsound; {MORE_ROOM}",
    "overlap": "some episodes began with a body inside another, as `apart` found no place for it",
    "illegal_action": "it took illegal actions",
    "empty_mask": "some episodes met a mask without a legal action",
}


def errors(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """Name the variants that could not be played."""
    raised = _raised(evaluated, policy)
    if raised:
        names = some_variants(evaluated.program, raised)
        yield Finding(Grade.FAULT, f"No result on {names}", "the env or the policy raised an error")


def outcomes(evaluated: Evaluated, policy: str, standings: Standings) -> Iterator[Finding]:
    """Say how a policy has done on the variants that it has played."""
    told = _Outcomes(evaluated, policy, standings)
    yield from told.faults()
    yield from told.failures()
    yield from told.unclear()
    yield from told.success_falls()
    yield from told.holding()
    yield from told.worst()
    yield from told.on_default()


def _raised(evaluated: Evaluated, policy: str) -> list[str]:
    failed = evaluated.failures.get(policy, {})
    return [name for name in failed if not name.startswith((MARGINS_OF, VIDEOS_OF, WORST_OF))]


class _Outcomes:
    def __init__(self, evaluated: Evaluated, policy: str, standings: Standings) -> None:
        self._program = evaluated.program
        self._measure = evaluated.measure
        self._results = evaluated.results[policy]
        self._measured = evaluated.measured[policy]
        self._standings = standings
        self._is_whole = not (evaluated.details.cut_short or _raised(evaluated, policy))
        self._has_other_trouble = any(each.flaws or each.falls or each.ends_early for each in standings.values())
        self._changes = {
            name: self._measure.as_score(each.change) for name, each in self._measured.items() if each.change
        }

        # A failure is told once, under its gravest cause. Only the worst of the rest get a line of their own.
        failing = [name for name in self._having(FAILS) if not self._spoiling(name)]
        self._hopeless = [name for name in failing if NEVER_SUCCEEDS in standings[name].flaws]
        failing = sorted((name for name in failing if name not in self._hopeless), key=self._badness, reverse=True)
        lines = 2 if evaluated.names_policies else 3
        count = lines if len(failing) <= lines else lines - 1
        self._worst_failing = failing[:count]
        self._other_failing = failing[count:]

    def faults(self) -> Iterator[Finding]:
        for fault, detail in _OF_FAULTS.items():
            counts = {
                name: np.count_nonzero(each.episodes.faults.get(fault, 0)) for name, each in self._results.items()
            }
            names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
            if not names:
                continue
            if fault in self._spoiling(names[0]):
                yield Finding(Grade.FAULT, f"Fails on {self._some(names)}", detail)
            else:
                yield Finding(Grade.UNSURE, f"Faults on {self._some(names)}", detail)

    def failures(self) -> Iterator[Finding]:
        if self._hopeless:
            yield Finding(Grade.FAILS, f"Fails on {self._some(self._hopeless)}", "it has no success in any episode")
        for name in self._worst_failing:
            yield Finding(Grade.FAILS, f"Fails on {one_line(name)}", self._why_it_fails(name))
        if self._other_failing:
            yield Finding(Grade.FAILS, f"Also fails on {self._some(self._other_failing)}")

    def unclear(self) -> Iterator[Finding]:
        names = sorted(self._having(UNCLEAR), key=self._badness, reverse=True)
        if names:
            yield Finding(Grade.UNSURE, f"Unclear on {self._some(names)}", "there are too few episodes to tell")

    def success_falls(self) -> Iterator[Finding]:
        """These are the falls that fail no variant: the small but clear ones, and the large but doubtful ones."""
        falls = {}
        for name, standing in self._standings.items():
            notable = [fall for fall in standing.falls if fall.is_clear or fall.is_large]
            if notable and standing.outcome != FAILS:
                falls[name] = max(notable, key=lambda fall: fall.size)
        if not falls:
            return
        names = sorted(falls, key=lambda name: -falls[name].size)
        fall = falls[names[0]]
        detail = _in_words(fall)
        if len(names) > 1:
            detail += f" on {one_line(names[0])}"
        if not fall.is_clear:
            detail += ", which may be chance"
        yield Finding(Grade.WEAK, f"Less success on {self._some(names)}", detail)

    def worst(self) -> Iterator[Finding]:
        """Name the variant with the worst mean, unless it has a line among the failures."""
        if self._changes:
            name = min(self._changes, key=lambda name: self._changes[name].value)
            if self._changes[name].value >= 0:
                return
            detail = self._loss(name)
        else:
            limits = {time_limit(self._program, name) for name in self._measured}
            if len(self._measured) == 1 or len(limits) > 1:
                return
            name = min(self._measured, key=lambda name: self._measure.sign * self._measured[name].mean.value)
            detail = self._mean(name)

        if name in self._worst_failing:
            return
        grade = Grade.HOLDS if self._standings[name].outcome == HOLDS else Grade.WEAK
        if self._having(FAILS):  # beside a failure, it would read as if it were worse than that
            grade = Grade.NOTE
        opening = f"By its {self._measure.name} alone, worst" if self._has_other_trouble else "Worst"
        yield Finding(grade, f"{opening} on {one_line(name)}", detail)

    def holding(self) -> Iterator[Finding]:
        names = self._having(HOLDS)
        judged = [name for name, standing in self._standings.items() if standing.outcome]
        if names == judged and len(names) > MOST_NAMES and self._is_whole:
            yield Finding(Grade.HOLDS, f"Holds on all {len(names):,} variants that are judged")
        elif names:
            yield Finding(Grade.HOLDS, f"Holds on {self._some(names)}")
        is_none_worse = self._changes and all(change.value >= 0 for change in self._changes.values())
        if is_none_worse and self._is_whole and not self._has_other_trouble:
            yield Finding(Grade.HOLDS, "No variant is worse than default")

    def on_default(self) -> Iterator[Finding]:
        if "default" not in self._results:
            return
        result = self._results["default"]
        clauses = [self._mean("default")]
        for metric in success_metrics(result.episodes):
            if metric != self._measure.metric:
                clauses.append(f"its {metric} is {result.metrics[metric]}")
        yield Finding(Grade.BASELINE, "On default", ", and ".join(clauses))

    def _having(self, outcome: str) -> list[str]:
        return [name for name, standing in self._standings.items() if standing.outcome == outcome]

    def _some(self, names: list[str]) -> str:
        return some_variants(self._program, names)

    def _spoiling(self, name: str) -> list[str]:
        met = spoiling_faults(self._program, self._results[name].episodes)
        return [fault for fault in met if met[fault].any()]

    def _failing_fall(self, name: str) -> SuccessFall | None:
        falls = [fall for fall in self._standings[name].falls if fall.is_clear and fall.is_large]
        return max(falls, key=lambda fall: fall.size, default=None)

    def _badness(self, name: str) -> tuple[float, float]:
        """A fall of success counts first, and then the share by which the mean misses its threshold or default's."""
        fall = self._failing_fall(name)
        measured = self._measured[name]
        target = self._standings[name].bar
        if target is None:
            assert measured.reference is not None
            target = float(measured.reference.mean())
        missed = self._measure.sign * (target - measured.mean.value) / (abs(target) or 1)
        return fall.size if fall else 0, missed

    def _why_it_fails(self, name: str) -> str:
        fall = self._failing_fall(name)
        if fall:
            return _in_words(fall)
        bar = self._standings[name].bar
        if bar is None and self._spoiling("default"):  # the mean change over all episodes may then be a gain
            return f"its {self._measure.name} is worse than in the sound episodes of default"
        if bar is None:
            return self._loss(name)
        return f"{self._mean(name)}, and {self._measure.word('needs to be', 'may be at most')} {bar:.6g}"

    def _mean(self, name: str) -> str:
        return f"its mean {self._measure.name} is {self._measured[name].mean}"

    def _loss(self, name: str) -> str:
        change = self._changes[name]
        loss = f"its mean {self._measure.name} is {negated(change)} {self._measure.word('below', 'above')} default's"
        has_enough = len(self._measured[name].values) >= FEWEST_EPISODES
        if has_enough and is_clearly_negative(change, len(self._changes)):
            return loss
        return f"{loss}, which may be chance"


def _in_words(fall: SuccessFall) -> str:
    return f"its {fall.metric} falls from {fall.before:.3g} to {fall.after:.3g}"
