"""Tells how bad a policy's worst case is, and what makes it so."""

from collections.abc import Iterator

from envspec.evaluation.evaluated import WORST_OF, Evaluated
from envspec.evaluation.intervals import estimate_from_data, negated
from envspec.evaluation.measure import Measure
from envspec.evaluation.tables import worst_value
from envspec.evaluation.verdict.findings import Finding, Grade, some
from envspec.evaluation.worst.case import WorstCase, WorstValue


def findings(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """Sum up the worst case, if it was searched for."""
    if WORST_OF in evaluated.failures.get(policy, {}):
        yield Finding(Grade.FAULT, "Its worst case is not known", "the search raised an error")
    case = next((each for each in evaluated.details.worst or () if each["policy"] == policy), None)
    if not case:
        return
    if not case["values"]:
        detail = "training draws nothing from a range that could be searched"
        yield Finding(Grade.WEAK, "Its worst case is default", detail)
        return

    matter = [_with_its_value(each) for each in case["values"] if each["matters"]]
    headline = f"Worst case with {some(matter)}" if matter else "Worst case"
    if case["spoiled_episodes"]:
        detail = f"a fault, such as a NaN, has spoiled {case['spoiled_episodes']:,} of {case['episodes']:,} episodes"
        yield Finding(Grade.FAULT, headline, detail)
    else:
        yield Finding(Grade.WEAK, headline, _figure(case, evaluated.measure))
    yield from _notes(case)


def _with_its_value(each: WorstValue) -> str:
    if isinstance(each["value"], dict):
        return f"{each['path']} ({worst_value(each)})"
    return f"{each['path']} at {worst_value(each)}"


def _figure(case: WorstCase, measure: Measure) -> str:
    figure = f"its mean {measure.name} is {estimate_from_data(case['mean'])}"
    if not case["change"]:
        return figure
    change = measure.as_score(estimate_from_data(case["change"]))
    if change.high < 0:
        return f"{figure}, which is {negated(change)} {measure.word('below', 'above')} default's"
    return f"{figure}, which is not clearly worse than on default"


def _notes(case: WorstCase) -> Iterator[Finding]:
    yield Finding(
        Grade.NOTE,
        f"The worst case is the variant {case['variant']} in worst.yaml",
        f"it lies inside training's ranges. Its {case['episodes']:,} episodes are ones that the search has not seen",
    )
    others = [each["path"] for each in case["values"] if not each["matters"]]
    if case["joint_effect"]:
        detail = f"none matters alone, but together they change the mean by {estimate_from_data(case['joint_effect'])}"
        yield Finding(Grade.NOTE, f"The worst case also has {some(others)}", detail)
    elif others:
        detail = "there is no sign that it matters where in its range any of these lies"
        yield Finding(Grade.NOTE, f"The worst case leaves out {some(others)}", detail)
