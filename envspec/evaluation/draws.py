"""Names the draws of some episodes, and finds those that go with low scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from envspec.compiler.program import Program
from envspec.evaluation.intervals import CONFIDENCE, RESAMPLES, Estimate
from envspec.evaluation.results import Episodes

Columns = dict[str, np.ndarray]
"""A number for each episode, by the label of the draw. It is NaN in an episode that has no such draw."""

FEWEST_EPISODES = 12
"""With fewer, a quarter of them says nothing."""
FEW_DRAWS = 8
"""A term with more draws is also judged by their mean, and only that is plotted."""
_MOST_EPISODES = 5000


class Association(NamedTuple):
    """One end of a draw's range, at which the mean score is lower than chance explains, by `loss`.

    That end begins at `edge`, and holds about a quarter of the episodes.
    """

    label: str
    is_high: bool
    edge: float
    loss: Estimate


def term_draws(program: Program, variant: str, played: Episodes) -> Columns:
    """Give each number that a randomize term draws a column, under "TERM[ELEMENT]", or "TERM" if it draws one."""
    plan = program.family_plan(program.variant(variant))
    columns = Columns()
    for name, labels in plan.param_labels.items():
        columns |= _labelled(name, labels, played.params[name])
    return columns


def other_draws(program: Program, variant: str, columns: np.ndarray, first_draws: Columns) -> Columns:
    """Pick out what else is drawn for an episode, such as a delay, a start state or its first command.

    The arrays are those of `Played`. The labels are "PATH", "PATH[INDEX]" and "PATH at the start".
    """
    chosen = program.variant(variant)
    plan = program.family_plan(chosen)
    of_terms = {edit.address for edit in plan.edits}
    found = Columns()
    for address, own in plan.episode_draws.columns.items():
        if address in of_terms or not chosen.distribution(address) or chosen.settings[address].type.is_timing:
            continue
        values = columns[:, own]
        found |= _labelled(".".join(address), range(values.shape[1]), values)
    return found | {f"{path} at the start": values for path, values in first_draws.items()}


def _labelled(name: str, labels: Sequence[object], values: np.ndarray) -> Columns:
    if len(labels) == 1:
        return {name: values[:, 0]}
    return {f"{name}[{label}]": values[:, column] for column, label in enumerate(labels)}


def varying(drawn: Columns, widest: int = FEW_DRAWS) -> Columns:
    """Keep the draws that differ between episodes. A term with many gives their mean; beyond `widest`, only that."""
    chosen: Columns = {}
    for term, own in _by_term(drawn).items():
        if len(own) > FEW_DRAWS:
            chosen[f"{term} (mean of {len(own)})"] = np.mean([*own.values()], axis=0)
        if len(own) <= widest:
            chosen |= own
    return {label: values for label, values in chosen.items() if extent(values) > 0}


def spreads(drawn: Columns) -> Columns:
    """Measure how far each term's draws lie apart, which can matter where no single one of them does."""
    found = {f"the spread of {term}": np.std([*own.values()], axis=0) for term, own in _by_term(drawn).items()}
    return {label: values for label, values in found.items() if extent(values) > 0}


def extent(values: np.ndarray) -> float:
    """Measure a column from its least number to its largest. That is NaN if it has none."""
    return float(np.fmax.reduce(values) - np.fmin.reduce(values))


def _by_term(drawn: Columns) -> dict[str, Columns]:
    by_term: dict[str, Columns] = {}
    for label, values in drawn.items():
        by_term.setdefault(label.partition("[")[0], {})[label] = values
    return by_term


def associations(drawn: Columns, scores: np.ndarray, seed: int) -> list[Association]:
    """Find the draws whose lowest or highest quarter has lower scores than the rest, with the largest loss first.

    Among many draws, some would stand out by chance. So each must beat the best that any of them reaches when the
    scores are shuffled, in 95% of the shuffles. The episodes must be independent, and only those that have a draw
    count for it.
    """
    scores = scores[:_MOST_EPISODES].astype(float)
    ends = []
    for label, all_values in drawn.items():
        values = all_values[:_MOST_EPISODES]
        has_it = ~np.isnan(values)
        if not has_it.any():
            continue
        for is_high, sign in ((False, 1), (True, -1)):
            signed = sign * values  # so that either end is the lowest quarter
            edge = np.quantile(signed[has_it], 0.25, method="lower")
            inside = signed <= edge
            if inside[has_it].all():  # most episodes have the last value
                inside = signed < edge
            outside = has_it & ~inside
            if min(inside.sum(), outside.sum()) >= 2:
                ends.append((label, is_high, float(sign * signed[inside].max()), inside, outside))
    if not ends or np.ptp(scores) == 0:
        return []

    # Each contrast has the same variance under shuffling, so their largest can be compared with any.
    contrasts = np.array([outside / outside.sum() - inside / inside.sum() for *_, inside, outside in ends]).T
    contrasts /= contrasts.std(axis=0)
    shuffled = np.random.default_rng(seed).permuted(np.tile(scores, (RESAMPLES, 1)), axis=1)
    by_chance = np.quantile((shuffled @ contrasts).max(axis=1), CONFIDENCE, method="higher")

    found = []
    for (label, is_high, edge, inside, outside), score in zip(ends, scores @ contrasts, strict=True):
        if score > by_chance and not np.isclose(score, by_chance):
            loss = _loss(scores[inside], scores[outside], seed)
            if loss.low > 0:
                found.append(Association(label, is_high, edge, loss))
    return sorted(found, key=lambda each: -each.loss.value)


def _loss(inside: np.ndarray, outside: np.ndarray, seed: int) -> Estimate:
    def difference(first: np.ndarray, second: np.ndarray, axis: int = -1) -> np.ndarray:
        return second.mean(axis) - first.mean(axis)

    options = {"n_resamples": RESAMPLES, "confidence_level": CONFIDENCE, "method": "percentile", "rng": seed}
    low, high = stats.bootstrap((inside, outside), difference, **options).confidence_interval
    return Estimate(float(difference(inside, outside)), float(low), float(high))
