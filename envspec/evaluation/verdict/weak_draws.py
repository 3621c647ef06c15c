"""Tells which draws go with a policy's bad episodes."""

from collections.abc import Iterator

import numpy as np

from envspec.evaluation import draws, tiles
from envspec.evaluation.evaluated import Evaluated, trial_length
from envspec.evaluation.results import trials_of
from envspec.evaluation.tables import within_range
from envspec.evaluation.verdict.findings import Finding, Grade
from envspec.spec.scalars import one_line
from envspec.spec.variants import Variant

_MOST_DRAWS = 3
_WIDEST_TERM = 256  # a term with more draws is judged by their mean alone


def findings(evaluated: Evaluated, policy: str, seed: int) -> Iterator[Finding]:
    """Test the draws of default, or else of the first variant. All but the one with the largest loss are notes."""
    results = evaluated.results[policy]
    name = "default" if "default" in results else next(iter(results))
    played = results[name].episodes
    everything = evaluated.all_draws(name, played)
    drawn = draws.varying(everything, _WIDEST_TERM)
    if not drawn:
        return
    drawn |= draws.spreads(everything)

    measure = evaluated.measure
    bad = "low returns"
    if measure.metric is not None:
        bad = f"{measure.word('low', 'high')} values of {measure.name}"
    scores = measure.scores(played)
    unit = "episodes"
    trials = trials_of(played, trial_length(evaluated.program))
    if trials is not None:  # a trial's episodes share their task, so they count as one
        drawn = {label: np.bincount(trials, values) / np.bincount(trials) for label, values in drawn.items()}
        scores = np.bincount(trials, scores) / np.bincount(trials)
        unit = "trials"
    if len(scores) < draws.FEWEST_EPISODES:
        detail = f"it takes at least {draws.FEWEST_EPISODES} {unit} to tell which go with {bad}"
        yield Finding(Grade.NOTE, "The draws were not tested", detail)
        return

    found = draws.associations(drawn, scores, seed)
    if not found:
        detail = (
            f"in {one_line(name)}, {len(scores):,} {unit} give no evidence that any draw at an episode's start goes "
            f"with {bad}"
        )
        if _draws_at_each_step(evaluated.program.variant(name)):
            detail += ". Noise, dropout, pushes and later commands are not part of that test"
        yield Finding(Grade.NOTE, "No draw stands out", detail)

    for each in found[:_MOST_DRAWS]:
        grade = Grade.WEAK if each is found[0] else Grade.NOTE
        detail = f"in {one_line(name)}, its mean {measure.name} is {each.loss} {measure.word('lower', 'higher')} there"
        yield Finding(grade, f"Worse {_where(each, drawn)}", detail)


def _draws_at_each_step(variant: Variant) -> bool:
    are_on = filter(variant.distribution, variant.addresses())
    return any(variant.settings[address].type.per == "step" for address in are_on)


def _where(found: draws.Association, drawn: draws.Columns) -> str:
    label = one_line(found.label)
    if label.startswith(tiles.ON_TILE):
        return label if found.is_high else f"where it is not {label}"
    edge = within_range(found.edge, draws.extent(drawn[found.label]))
    return f"where {label} is {edge} or {'more' if found.is_high else 'less'}"
