"""Puts the worst cases into the verdict's sentences, and into a table."""

from collections.abc import Iterator

from envspec.errors import listing
from envspec.evaluation.evaluated import WORST_OF, Evaluated
from envspec.evaluation.intervals import estimate_from_data, negated
from envspec.evaluation.tables import Table, policy_cell, with_headings
from envspec.evaluation.worst.case import WorstCase, WorstValue
from envspec.evaluation.worst.keys import WORST
from envspec.spec.scalars import one_line

_MOST_NAMES = 8
_MOST_ELEMENTS = 3


def worst_sentences(evaluated: Evaluated, policy: str) -> Iterator[str]:
    """Say how bad one policy's worst case is, and what makes it so."""
    details = evaluated.details
    if details.worst is None:
        return
    case = next((each for each in details.worst if each["policy"] == policy), None)
    if WORST_OF in evaluated.failures.get(policy, {}):
        yield "Its worst case is not known, as the search raised an error."
    if not case:
        return
    if not case["values"]:
        yield "Training draws nothing from a range that could be searched, so its worst case is default."
        return

    measure = evaluated.measure
    figure = f"At the worst values found inside training's ranges, its mean {measure.name} is "
    figure += f"{estimate_from_data(case['mean'])} in {case['episodes']:,} episodes that the search has not seen"
    if case["change"]:
        change = measure.as_score(estimate_from_data(case["change"]))
        loss = f"{negated(change)} {measure.word('below', 'above')} default's"
        figure += f", which is {loss if change.high < 0 else 'not clearly worse than on default'}"
    yield f"{figure}."
    if case["spoiled_episodes"]:
        yield f"A fault, such as a NaN, has spoiled {case['spoiled_episodes']:,} of them."
    yield from _what_matters(case)
    if case["variant"] != WORST:
        yield f"That is the variant {case['variant']} in worst.yaml."


def _what_matters(case: WorstCase) -> Iterator[str]:
    matter = [f"{one_line(each['path'])} at {_shown(each)}" for each in case["values"] if each["matters"]]
    others = [one_line(each["path"]) for each in case["values"] if not each["matters"]]
    if matter:
        yield f"What matters there is {listing(matter, _MOST_NAMES)}."
    if case["joint_effect"]:
        effect = estimate_from_data(case["joint_effect"])
        yield f"Of {listing(others, _MOST_NAMES)}, none matters alone, but together they change the mean by {effect}."
    elif others:
        yield f"There is no sign that it matters where in its range any of these lies: {listing(others, _MOST_NAMES)}."


def worst_table(evaluated: Evaluated) -> Table:
    """Show each path's worst value, with its effect."""
    rows = []
    for case in evaluated.details.worst or ():
        for each in case["values"]:
            row = {
                "path": one_line(each["path"]),
                "policy": policy_cell(evaluated, case["policy"]),
                "worst value": _shown(each),
                "trained": one_line(each["trained"]),
                "effect": str(estimate_from_data(each["effect"])),
                "matters": "yes" if each["matters"] else "no",
            }
            rows.append(row)
    return with_headings(rows)


def _shown(each: WorstValue) -> str:
    value = each["value"]
    if value is None:
        return "as drawn"
    if isinstance(value, dict) and len(value) > _MOST_ELEMENTS:
        return f"{min(value.values()):g} to {max(value.values()):g} by element"
    if isinstance(value, dict):
        return " and ".join(f"{number:g} for {one_line(name)}" for name, number in value.items())
    return one_line(value) if isinstance(value, str) else f"{value:g}"
