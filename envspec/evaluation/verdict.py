"""Puts an evaluation into a few sentences: which variants hold, which is worst, and what goes with bad episodes.

Each topic is a generator, which yields its sentences, or none if it has nothing to say. `verdict` has their order.
"""

from collections.abc import Iterator

import numpy as np

from envspec.episodes.faults import MORE_ROOM
from envspec.errors import listing
from envspec.evaluation import draws, tiles
from envspec.evaluation.evaluated import MARGINS_OF, VIDEOS_OF, WORST_OF, Evaluated, trial_length
from envspec.evaluation.intervals import count_independent, is_clearly_negative, negated, wilson
from envspec.evaluation.measure import Measure, Measured
from envspec.evaluation.results import Margin, Result, success_metrics, trials_of
from envspec.evaluation.standing import FAILS, HOLDS, NEVER_SUCCEEDS, NOT_JUDGED, TOLERATED_LOSS, UNCLEAR, Standing
from envspec.evaluation.tables import within_range
from envspec.evaluation.time_limits import has_other_limit, time_limit
from envspec.evaluation.worst.words import worst_sentences
from envspec.sections.objective.model import ENDED_PREFIX
from envspec.sections.terrain.model import has_terrain
from envspec.spec.scalars import one_line

_MOST_NAMES = 6
_MOST_DRAWS = 3
_WIDEST_TERM = 256  # a term with more draws is judged by their mean alone

_OF_FAULTS = {
    "nan": "Some episodes of {} ended in a NaN.",
    "overflow": f"Warp had no room for all contacts in {{}}, so those results are unsound; {MORE_ROOM}.",
    "overlap": "Some episodes of {} began with a body inside another, as `apart` found no place for it.",
    "illegal_action": "It took illegal actions in {}.",
    "empty_mask": "Some episodes of {} met a mask without a legal action.",
}

Standings = dict[str, Standing]


def verdict(evaluated: Evaluated, standings: dict[str, Standings], seed: int) -> list[str]:
    """Write a paragraph on each policy. `standings` are by policy and then by variant."""
    paragraphs = []
    if evaluated.details.cut_short:
        where = one_line(evaluated.details.cut_short)
        paragraphs.append(f"This evaluation was cut short during {where}. Only what was finished by then is judged.")
    for policy, results in evaluated.results.items():
        subject = f"The policy {one_line(str(policy))}" if evaluated.names_policies else "The policy"
        if not results:
            paragraphs.append(f"{subject} has no results.")
            continue
        own = standings[policy]
        measured = evaluated.measured[policy]
        sentences = [
            *_which_hold(subject, evaluated, measured, own),
            *_faults(evaluated, policy),
            *_successes(evaluated.measure, results, own),
            *_doubts(evaluated, measured, own),
            *_truncations(evaluated, results),
            *_worst(evaluated, policy, own),
            *_equal_values(evaluated, policy),
            *_draws(evaluated, results, seed),
            *_margins(evaluated, policy),
            *worst_sentences(evaluated, policy),
        ]
        paragraphs.append(" ".join(sentences))
    return paragraphs


def _which_hold(
    subject: str, evaluated: Evaluated, results: dict[str, Measured], standings: Standings
) -> Iterator[str]:
    measure = evaluated.measure
    thresholds = evaluated.details.thresholds
    bars = {threshold.bar for threshold in thresholds.values()}
    rules: dict[str, None] = {}
    for name, result in results.items():
        if name in thresholds:
            bar = f"{thresholds[name].bar:g}" if len(bars) == 1 else "its threshold"
            rules[f"{measure.word('reach', 'stay within')} a mean {measure.name} of {bar}"] = None
        elif result.change:
            rules[f"{measure.word('lose', 'add')} less than {TOLERATED_LOSS:.0%} of default's mean {measure.name}"] = (
                None
            )

    if "default" in results and "default" not in thresholds:
        yield f"{subject} has a mean {measure.name} of {results['default'].mean} on default."
        subject = "It"
    elif not rules:
        yield f"{subject} was not played on default and has no threshold, so there is nothing for it to hold against."
        subject = "It"

    def having(outcome: str) -> list[str]:
        return [name for name, standing in standings.items() if standing.outcome == outcome]

    clauses = [f"{verb} on {_some(having(verb))}" for verb in (HOLDS, FAILS) if having(verb)]
    if having(NOT_JUDGED):
        clauses.append(f"is not judged on {_some(having(NOT_JUDGED))}")
    if clauses:
        yield f"{subject} {', and '.join(clauses)}."
    if having(UNCLEAR):
        yield f"There are too few episodes to tell whether it holds on {_some(having(UNCLEAR))}."
    if rules:
        yield f"To hold is to {', or else to '.join(rules)}."


def _raised(evaluated: Evaluated, policy: str) -> list[str]:
    failed = evaluated.failures.get(policy, {})
    return [name for name in failed if not name.startswith((MARGINS_OF, VIDEOS_OF, WORST_OF))]


def _faults(evaluated: Evaluated, policy: str) -> Iterator[str]:
    raised = _raised(evaluated, policy)
    if raised:
        yield f"It has no result on {_some(raised)}, where the env or the policy raised an error."
    results = evaluated.results[policy]
    for fault, sentence in _OF_FAULTS.items():
        names = [name for name, result in results.items() if np.any(result.episodes.faults.get(fault, 0))]
        if names:
            yield sentence.format(_some(names))


def _successes(measure: Measure, results: dict[str, Result], standings: Standings) -> Iterator[str]:
    never = [name for name, standing in standings.items() if NEVER_SUCCEEDS in standing.flaws]
    if never:
        yield f"It has no success in any episode of {_some(never)}, which is a failure whatever the {measure.name}."
    if "default" not in results or "default" in never:
        return
    for metric in success_metrics(results["default"].episodes):
        falls = []
        for name, standing in standings.items():
            for fall in standing.falls:
                if fall.metric == metric and (fall.is_clear or fall.is_large):
                    doubt = "" if fall.is_clear else " (which may be chance)"
                    falls.append(f"from {fall.before:.3g} to {fall.after:.3g} on {name}{doubt}")
        on_default = f"Its {metric} is {results['default'].metrics[metric]} on default"
        yield f"{on_default}, and falls {_some(falls)}." if falls else f"{on_default}."


def _doubts(evaluated: Evaluated, results: dict[str, Measured], standings: Standings) -> Iterator[str]:
    """Say where a mean was not taken as it stands, or should not be."""
    measure = evaluated.measure
    thresholds = evaluated.details.thresholds
    rescaled = []
    unscaled = []
    carried = []
    unsound = []
    narrow = []
    for name, standing in standings.items():
        if name in thresholds and standing.bar is None:
            unscaled.append(name)
        elif results[name].change and has_other_limit(evaluated.program, name):
            rescaled.append(name)
        if standing.outcome == NOT_JUDGED and name not in thresholds and not standing.ends_early:
            unsound.append(name)
        if standing.bar is None:
            continue
        if standing.bar != thresholds[name].bar:
            carried.append(f"{standing.bar:.4g} on {name}")
        if standing.outcome == HOLDS and measure.as_score(results[name].mean).low < measure.sign * standing.bar:
            narrow.append(name)

    if rescaled and measure.is_sum:
        yield f"The time limit differs on {_some(rescaled)}, so default's {measure.name} is taken over as many steps."
    elif rescaled:
        yield f"The time limit differs on {_some(rescaled)}, and {measure.name} is compared as it stands."
    if carried:
        yield f"The threshold thus becomes {_some(carried)}."
    if unscaled:
        yield (
            f"The time limit differs on {_some(unscaled)}, and a threshold carries over to another limit only if "
            "default is played and reaches it."
        )
    if unsound:
        yield "No episode of default is sound enough to compare with."

    early = [name for name, standing in standings.items() if standing.ends_early]
    if early:
        yield (
            f"On {_some(early)} episodes end earlier than on default, which saves costs. The {measure.name} cannot "
            "tell a goal from a fall there, and a metric named success would."
        )
    if narrow:
        yield f"On {_some(narrow)} it may have reached the threshold by chance."


def _truncations(evaluated: Evaluated, results: dict[str, Result]) -> Iterator[str]:
    """A return is a sum, so a policy that gets sooner to where it is truncated earns less."""
    if evaluated.measure.metric is not None:
        return
    spec = evaluated.program.spec
    causes = ["leaves its tile"] if has_terrain(spec) else []
    fired = [
        name
        for name in spec.env.truncations
        if any(result.episodes.metrics[ENDED_PREFIX + name].any() for result in results.values())
    ]
    if fired:
        causes.append(f"meets the condition of {listing(map(one_line, fired), _MOST_NAMES)}")
    if causes:
        yield (
            f"An episode that {' or '.join(causes)} is truncated, so a good policy may get the smaller return. "
            "To judge by a metric instead, use --by."
        )


def _worst(evaluated: Evaluated, policy: str, standings: Standings) -> Iterator[str]:
    measure = evaluated.measure
    results = evaluated.measured[policy]
    if len(results) == 1:
        return
    has_other_trouble = any(standing.flaws or standing.falls or standing.ends_early for standing in standings.values())
    opening = f"By its {measure.name} alone, the worst variant is" if has_other_trouble else "The worst variant is"
    changes = {name: measure.as_score(result.change) for name, result in results.items() if result.change}
    if not changes:
        if len({time_limit(evaluated.program, name) for name in results}) == 1:
            name = min(results, key=lambda name: measure.sign * results[name].mean.value)
            yield f"{opening} {one_line(name)}, with a mean {measure.name} of {results[name].mean}."
        return

    name = min(changes, key=lambda name: changes[name].value)
    change = changes[name]
    if change.value >= 0:
        is_whole = not (evaluated.details.cut_short or _raised(evaluated, policy))
        if is_whole and not has_other_trouble:
            yield "No variant is worse than default."
        return
    loss = f"{negated(change)} {measure.word('below', 'above')}"
    has_enough = len(results[name].values) >= draws.FEWEST_EPISODES
    is_clear = has_enough and is_clearly_negative(change, len(changes))
    by_chance = "" if is_clear else ", which may be chance"
    yield f"{opening} {one_line(name)}, whose mean {measure.name} is {loss} default's{by_chance}."


def _equal_values(evaluated: Evaluated, policy: str) -> Iterator[str]:
    """A bootstrap of equal values has no width, which says nothing of the episodes that were not played."""
    names = [name for name, each in evaluated.measured[policy].items() if each.mean.low == each.mean.high]
    if not names:
        return
    played = evaluated.results[policy][names[0]].episodes
    trials = trials_of(played, trial_length(evaluated.program))
    unseen = wilson(0, count_independent(played.returns, trials)).high
    yield (
        f"On {_some(names)} every episode had the same {evaluated.measure.name}, which gives an interval without "
        f"width. Up to {100 * unseen:.2g}% of other episodes could still differ."
    )


def _draws(evaluated: Evaluated, results: dict[str, Result], seed: int) -> Iterator[str]:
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
        yield f"It takes at least {draws.FEWEST_EPISODES} {unit} to tell which draws go with {bad}."
        return

    found = draws.associations(drawn, scores, seed)
    if not found:
        yield (
            f"In {one_line(name)}, {len(scores):,} {unit} give no evidence that any draw at an episode's start goes "
            f"with {bad}."
        )
        variant = evaluated.program.variant(name)
        are_on = filter(variant.distribution, variant.addresses())
        if any(variant.settings[address].type.per == "step" for address in are_on):
            yield "Noise, dropout, pushes and later commands are not part of that test."
        return
    effects = [f"{each.loss} {measure.word('lower', 'higher')} {_where(each, drawn)}" for each in found[:_MOST_DRAWS]]
    yield f"In {one_line(name)}, the mean {measure.name} is {', and '.join(effects)}."


def _where(found: draws.Association, drawn: draws.Columns) -> str:
    label = one_line(found.label)
    if label.startswith(tiles.ON_TILE):
        return label if found.is_high else f"where it is not {label}"
    edge = within_range(found.edge, draws.extent(drawn[found.label]))
    return f"where {label} is {edge} or {'more' if found.is_high else 'less'}"


def _margins(evaluated: Evaluated, policy: str) -> Iterator[str]:
    measure = evaluated.measure
    bar = evaluated.details.margin_bar
    if bar is None:
        return
    margins = [each for each in evaluated.details.margins if each["policy"] == policy]
    failed = [name for name in evaluated.failures.get(policy, {}) if name.startswith(MARGINS_OF)]
    if failed:
        paths = [name.removeprefix(MARGINS_OF) for name in failed]
        yield f"Its margins along {_some(paths)} are not known, as the search raised an error."
    if margins:
        is_whole = not (failed or evaluated.details.cut_short)
        yield from _breaks(margins, measure, bar, is_whole)
        yield from tiles.margins_in_words(evaluated.program.training, margins)
        has_success = any(success_metrics(result.episodes) for result in evaluated.results[policy].values())
        if has_success and not measure.is_success:
            yield f"Margins go by the {measure.name} alone, so its success may fall sooner."
    elif not failed:
        yield "No path was searched for margins."


def _breaks(margins: list[Margin], measure: Measure, bar: float, is_whole: bool) -> Iterator[str]:
    if all(each["low"] is not None and each["low"] == each["high"] for each in margins):
        yield "It has no margins, as it is broken even where their search starts."
        return
    by_place: dict[str | None, list[str]] = {}
    for each in margins:
        by_place.setdefault(_place_of_break(each), []).append(each["path"])

    crosses = measure.word("falls below", "rises above")
    falls = f"Its mean {measure.name} {crosses} {bar:g}"
    if "inside" in by_place:
        yield f"{falls} within the trained range of {_some(by_place['inside'])}."
    if "before" in by_place:
        yield f"{falls} between nominal and the trained range of {_some(by_place['before'])}."
    if "inside" not in by_place and "before" not in by_place:
        moved = "With one path moved at a time"
        if not is_whole:
            moved += f" along {_some([each['path'] for each in margins])}"
        stays = f"{moved}, its mean {measure.name} stays {measure.word('above', 'below')} {bar:g} at the values tried"
        if "beyond" in by_place:
            further = f"{crosses} that further out along {_some(by_place['beyond'])}"
            yield f"{stays} within the trained ranges, and {further}."
        else:
            yield f"{stays}, as far as each path was searched."

    spread = [each["path"] for each in margins if "by_spread" in each]
    if spread:
        yield f"Along {_some(spread)} it breaks sooner where the draws differ than where they move together."


def _place_of_break(margin: Margin) -> str | None:
    """Where its nearest break lies: "before", "inside" or "beyond" the trained range."""
    low = margin["low"]
    high = margin["high"]
    first, last = margin["trained"]
    if any(end is not None and first <= end <= last for end in (low, high)):
        return "inside"
    if (high is not None and high < first) or (low is not None and low > last):
        return "before"
    return None if low is None and high is None else "beyond"


def _some(names: list[str]) -> str:
    """Join names as in "a, b and c". Of many, the last are only counted."""
    shown = [one_line(name) for name in names]
    if 1 < len(shown) <= _MOST_NAMES:
        return f"{listing(shown[:-1])} and {shown[-1]}"
    return listing(shown, _MOST_NAMES)
