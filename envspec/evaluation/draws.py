"""Names the draws of some episodes, and finds those that go with low returns."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from envspec.compiler.program import Program
from envspec.evaluation.intervals import CONFIDENCE, RESAMPLES, Estimate
from envspec.evaluation.results import Episodes
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.randomize.model import RandomizeSection

Columns = dict[str, np.ndarray]
"""A number for each episode, by the label of the draw."""

FEWEST_EPISODES = 12
"""With fewer, a quarter of them says nothing."""
FEW_DRAWS = 8
"""A term with more draws is also judged by their mean, and only that is plotted."""
_MOST_EPISODES = 5000


class Association(NamedTuple):
    """One end of a draw's range, at which returns are lower than chance explains.

    Attributes:
        label: The draw.
        is_high: Whether it is the upper end.
        edge: The value at which that end begins. It holds about a quarter of the episodes.
        loss: How much lower their mean return is than the others'.
    """

    label: str
    is_high: bool
    edge: float
    loss: Estimate


def term_draws(program: Program, variant: str, played: Episodes) -> Columns:
    """Split the draws of the randomize terms into one column for each number.

    Args:
        program: The compiled spec.
        variant: The variant's name.
        played: The episodes of one policy on that variant.

    Returns:
        The columns, under "TERM" if the term makes one draw, and otherwise under "TERM[ELEMENT]".
    """
    chosen = program.variant(variant)
    columns = {}
    for name, edits in program.binding(chosen).section(BoundRandomize).terms(chosen).items():
        labels = [edit.labels[element] for element in range(edits[0].width) for edit in edits]
        for column, label in enumerate(labels):
            columns[name if len(labels) == 1 else f"{name}[{label}]"] = played.params[name][:, column]
    return columns


def other_draws(program: Program, variant: str, columns: np.ndarray, first_draws: Columns) -> Columns:
    """Pick out what the other sections draw for an episode, such as a delay, a start state or its first command.

    Args:
        program: The compiled spec.
        variant: The variant's name.
        columns: All that was drawn once for each of some episodes.
        first_draws: What they began with, of the things that are drawn again.

    Returns:
        The columns, under "PATH", "PATH[INDEX]" or "PATH at the start".
    """
    chosen = program.variant(variant)
    found = Columns()
    for address, own in program.family_plan(chosen).episode_draws.columns.items():
        if address[0] != RandomizeSection.key and chosen.distribution(address):
            values = columns[:, own].T
            path = ".".join(address)
            if not chosen.settings[address].type.is_timing:
                found |= {path if len(values) == 1 else f"{path}[{index}]": each for index, each in enumerate(values)}
    return found | {f"{path} at the start": values for path, values in first_draws.items()}


def varying(drawn: Columns, widest: int) -> Columns:
    """Choose the draws that are worth a look.

    Args:
        drawn: Draws as `term_draws` and `other_draws` label them.
        widest: A term with more draws than this gives only their mean.

    Returns:
        Those that differ between episodes. A term with many draws also gives their mean.
    """
    chosen: Columns = {}
    for term, own in _by_term(drawn).items():
        if len(own) > FEW_DRAWS:
            chosen[f"{term} (mean of {len(own)})"] = np.mean([*own.values()], axis=0)
        if len(own) <= widest:
            chosen |= own
    return {label: values for label, values in chosen.items() if np.ptp(values) > 0}


def spreads(drawn: Columns) -> Columns:
    """Measure how far each term's draws lie apart, which can matter where no single one of them does."""
    found = {f"the spread of {term}": np.std([*own.values()], axis=0) for term, own in _by_term(drawn).items()}
    return {label: values for label, values in found.items() if np.ptp(values) > 0}


def _by_term(drawn: Columns) -> dict[str, Columns]:
    by_term: dict[str, Columns] = {}
    for label, values in drawn.items():
        by_term.setdefault(label.partition("[")[0], {})[label] = values
    return by_term


def associations(drawn: Columns, returns: np.ndarray, seed: int) -> list[Association]:
    """Compare the lowest and the highest quarter of each draw with the other episodes.

    Among many draws, some would stand out by chance. So each must beat the best that any of them reaches when the
    returns are shuffled, in 95% of the shuffles.

    Args:
        drawn: The draws of independent episodes.
        returns: Their returns.
        seed: Seeds the shuffles and the intervals.

    Returns:
        The ends that do, with the largest loss first.
    """
    returns = returns[:_MOST_EPISODES].astype(float)
    ends = []
    for label, all_values in drawn.items():
        values = all_values[:_MOST_EPISODES]
        for is_high, sign in ((False, 1), (True, -1)):
            edge = np.quantile(sign * values, 0.25, method="lower")
            inside = sign * values <= edge
            if inside.all():  # most episodes have the last value
                inside = sign * values < edge
            if 2 <= inside.sum() <= len(inside) - 2:
                ends.append((label, is_high, float(sign * (sign * values[inside]).max()), inside))
    if not ends or np.ptp(returns) == 0:
        return []
    # Each contrast has the same variance under shuffling, so their largest can be compared with any.
    contrasts = np.array([(inside.mean() - inside) / inside.std() for *_, inside in ends]).T
    shuffled = np.random.default_rng(seed).permuted(np.tile(returns, (RESAMPLES, 1)), axis=1)
    by_chance = np.quantile((shuffled @ contrasts).max(axis=1), CONFIDENCE, method="higher")
    found = [
        Association(label, is_high, edge, _loss(returns[inside], returns[~inside], seed))
        for (label, is_high, edge, inside), score in zip(ends, returns @ contrasts, strict=True)
        if score > by_chance and not np.isclose(score, by_chance)
    ]
    return sorted((each for each in found if each.loss.low > 0), key=lambda each: -each.loss.value)


def _loss(inside: np.ndarray, outside: np.ndarray, seed: int) -> Estimate:
    def difference(first: np.ndarray, second: np.ndarray, axis: int = -1) -> np.ndarray:
        return second.mean(axis) - first.mean(axis)

    options = {"n_resamples": RESAMPLES, "confidence_level": CONFIDENCE, "method": "percentile", "rng": seed}
    low, high = stats.bootstrap((inside, outside), difference, **options).confidence_interval
    return Estimate(float(difference(inside, outside)), float(low), float(high))
