"""Puts an evaluation into a few sentences: which variants hold, which is worst, and what goes with low returns."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import stats

from envspec.errors import listing
from envspec.evaluation import draws
from envspec.evaluation.results import CONFIDENCE, Estimate, Margin, Result, trial_ids
from envspec.evaluation.tables import Evaluated, trial_length, within_range
from envspec.spec.scalars import one_line
from envspec.stages.faults import MORE_ROOM

_TOLERATED_LOSS = 0.1
_MOST_NAMES, _MOST_DRAWS = 6, 3
_WIDEST_TERM = 256  # a term with more draws is judged by their mean alone
_HOLDS, _FAILS, _UNCLEAR = "holds", "fails", "unclear"


def verdict(evaluated: Evaluated, seed: int) -> list[str]:
    """Judge each policy.

    Args:
        evaluated: The results.
        seed: The evaluation's seed.

    Returns:
        A paragraph for each policy that has results.
    """
    paragraphs = []
    for policy, results in evaluated.results.items():
        if results:
            subject = f"The policy {one_line(str(policy))}" if len(evaluated.results) > 1 else "The policy"
            margins = [each for each in evaluated.details.margins if each["policy"] == policy]
            sentences = [
                *_which_hold(subject, results, evaluated.details.floors),
                *_worst(results),
                *_draws(evaluated, results, seed),
                *_margins(margins, evaluated.details.least_return),
                *_faults(results),
            ]
            paragraphs.append(" ".join(sentences))
    return paragraphs


def _which_hold(subject: str, results: dict[str, Result], floors: dict[str, float]) -> Iterator[str]:
    """A variant is measured against its threshold, or else against `default`."""
    judged: dict[str, list[str]] = {_HOLDS: [], _FAILS: [], _UNCLEAR: []}
    rules: dict[str, None] = {}
    for name, result in results.items():
        if name in floors:
            judged[_HOLDS if result.mean.value >= floors[name] and not result.nan_ends else _FAILS].append(name)
            bar = f"{floors[name]:g}" if len(set(floors.values())) == 1 else "its threshold"
            rules[f"reach a mean return of {bar}"] = None
        elif result.change:
            judged[_against_default(result, results["default"])].append(name)
            rules[f"lose less than {_TOLERATED_LOSS:.0%} of default's mean return"] = None
    if "default" in results and "default" not in floors:
        yield f"{subject} has a mean return of {results['default'].mean} on default."
        subject = "It"
    elif not rules:
        yield f"{subject} was not played on default and has no threshold, so there is nothing for it to hold against."
    if rules:
        clauses = [f"{verb} on {_some(judged[verb])}" for verb in (_HOLDS, _FAILS) if judged[verb]]
        if clauses:
            yield f"{subject} {', and '.join(clauses)}."
        if judged[_UNCLEAR]:
            yield f"There are too few episodes to tell whether it holds on {_some(judged[_UNCLEAR])}."
        yield f"To hold is to {', or else to '.join(rules)}."


def _against_default(result: Result, default: Result) -> str:
    assert result.change
    if result.nan_ends > default.nan_ends:
        return _FAILS
    if len(result.episodes.returns) < draws.FEWEST_EPISODES:  # a bootstrap of so few gives too narrow an interval
        return _UNCLEAR
    tolerated = -_TOLERATED_LOSS * abs(default.mean.value)
    if result.change.high < tolerated:
        return _FAILS
    return _HOLDS if result.change.low >= tolerated else _UNCLEAR


def _worst(results: dict[str, Result]) -> Iterator[str]:
    name, worst = min(results.items(), key=lambda item: item[1].mean.value)
    if len(results) == 1:
        return
    if "default" not in results:
        yield f"The worst variant is {one_line(name)}, with a mean return of {worst.mean}."
    elif not worst.change or worst.change.value == 0:
        yield "No variant is worse than default."
    else:
        loss = Estimate(-worst.change.value, -worst.change.high, -worst.change.low)
        # The worst of many variants is likely to have had bad luck, so its interval is widened for their number.
        tail = (1 - CONFIDENCE) / 2
        widening = stats.norm.isf(tail / (len(results) - 1)) / stats.norm.isf(tail)
        is_clear = (
            loss.value > widening * (loss.value - loss.low) and len(worst.episodes.returns) >= draws.FEWEST_EPISODES
        )
        by_chance = "" if is_clear else ", which may be chance"
        yield f"The worst variant is {one_line(name)}, whose mean return is {loss} below default's{by_chance}."


def _draws(evaluated: Evaluated, results: dict[str, Result], seed: int) -> Iterator[str]:
    name = "default" if "default" in results else next(iter(results))
    played, length = results[name].episodes, trial_length(evaluated.program)
    drawn, returns, unit = evaluated.varying_draws(name, played, _WIDEST_TERM), played.returns, "episodes"
    if not drawn:
        return
    if played.tasks is not None and length > 1:  # a trial's episodes share their task, so they count as one
        trials = trial_ids(played.tasks, length)
        drawn = {label: np.bincount(trials, values) / np.bincount(trials) for label, values in drawn.items()}
        returns, unit = np.bincount(trials, returns) / np.bincount(trials), "trials"
    if len(returns) < draws.FEWEST_EPISODES:
        yield f"It takes at least {draws.FEWEST_EPISODES} {unit} to tell which draws go with low returns."
        return
    found = draws.associations(drawn, returns, seed)
    if not found:
        yield f"In {one_line(name)}, {len(returns):,} {unit} give no evidence that any draw goes with low returns."
        return
    effects = []
    for each in found[:_MOST_DRAWS]:
        edge = within_range(each.edge, np.ptp(drawn[each.label]))
        effects.append(
            f"{each.loss} lower where {one_line(each.label)} is {edge} or {'more' if each.is_high else 'less'}"
        )
    yield f"In {one_line(name)}, the mean return is {', and '.join(effects)}."


def _margins(margins: Sequence[Margin], least: float | None) -> Iterator[str]:
    if least is None:
        return
    if not margins:
        yield "No path was searched for margins."
        return
    if all(each["low"] is not None and each["low"] == each["high"] for each in margins):
        yield "It has no margins, as it is broken even where their search starts."
        return
    inside, before, beyond = [], [], []
    for each in margins:
        (low, high), (first, last) = (each["low"], each["high"]), each["trained"]
        if any(end is not None and first <= end <= last for end in (low, high)):
            inside.append(each["path"])
        elif (high is not None and high < first) or (low is not None and low > last):
            before.append(each["path"])
        elif (low, high) != (None, None):
            beyond.append(each["path"])
    falls = f"Its mean return falls below {least:g}"
    if inside:
        yield f"{falls} within the trained range of {_some(inside)}."
    if before:
        yield f"{falls} between nominal and the trained range of {_some(before)}."
    if not inside and not before:
        where = "within the trained ranges" if beyond else "as far as each path was searched"
        further = f", and falls below that further out along {_some(beyond)}" if beyond else ""
        yield f"Its mean return stays above {least:g} {where}{further}."


def _faults(results: dict[str, Result]) -> Iterator[str]:
    if diverged := [name for name, result in results.items() if result.nan_ends]:
        yield f"Some episodes of {_some(diverged)} ended in a NaN."
    if cramped := [name for name, result in results.items() if np.any(result.episodes.faults.get("overflow", 0))]:
        yield f"Warp had no room for all contacts in {_some(cramped)}, so those results are unsound; {MORE_ROOM}."


def _some(names: Sequence[str]) -> str:
    shown = [one_line(name) for name in names]
    return (
        listing(shown, _MOST_NAMES) if not 1 < len(shown) <= _MOST_NAMES else f"{listing(shown[:-1])} and {shown[-1]}"
    )
