"""Tells where a mean was not judged, was not taken as it stands, or should not be."""

from collections.abc import Iterator

from envspec.evaluation.evaluated import Evaluated, trial_length
from envspec.evaluation.intervals import count_independent, wilson
from envspec.evaluation.results import trials_of
from envspec.evaluation.standing import HOLDS, NOT_JUDGED, Standings
from envspec.evaluation.time_limits import has_other_limit
from envspec.evaluation.verdict.findings import Finding, Grade, some, some_variants
from envspec.sections.objective.model import ENDED_PREFIX
from envspec.sections.terrain.model import has_terrain


def findings(evaluated: Evaluated, policy: str, standings: Standings) -> Iterator[Finding]:
    """Collect the doubts about one policy's results."""
    yield from _not_judged(evaluated, standings)
    yield from _early_ends(evaluated, standings)
    yield from _by_chance(evaluated, policy, standings)
    yield from _truncations(evaluated, policy)
    yield from _time_limits(evaluated, policy, standings)
    yield from _equal_values(evaluated, policy)


def _not_judged(evaluated: Evaluated, standings: Standings) -> Iterator[Finding]:
    thresholds = evaluated.details.thresholds
    if "default" not in standings:
        names = [name for name, standing in standings.items() if standing.outcome is None]
        if names:
            headline = f"Not judged on {some_variants(evaluated.program, names)}"
            yield Finding(Grade.UNSURE, headline, "there is no threshold, and no result on default to hold against")

    unscaled = []
    unsound = []
    for name, standing in standings.items():
        if standing.outcome != NOT_JUDGED:
            continue
        if name in thresholds and standing.bar is None:
            unscaled.append(name)
        elif not standing.ends_early:
            unsound.append(name)
    if unscaled:
        yield Finding(
            Grade.UNSURE,
            f"Not judged on {some_variants(evaluated.program, unscaled)}",
            "a threshold carries over to another time limit only if default is played and reaches it",
        )
    if unsound:
        headline = f"Not judged on {some_variants(evaluated.program, unsound)}"
        yield Finding(Grade.UNSURE, headline, "no episode of default is sound enough to compare with")


def _early_ends(evaluated: Evaluated, standings: Standings) -> Iterator[Finding]:
    early = [name for name, standing in standings.items() if standing.ends_early]
    unjudged = [name for name in early if standings[name].outcome == NOT_JUDGED]
    judged = [name for name in early if name not in unjudged]
    detail = (
        f"episodes end earlier than on default, which saves costs. The {evaluated.measure.name} cannot tell a goal "
        "from a fall, and a metric named success would"
    )
    if unjudged:
        yield Finding(Grade.UNSURE, f"Not judged on {some_variants(evaluated.program, unjudged)}", detail)
    if judged:
        yield Finding(Grade.UNSURE, f"Early ends on {some_variants(evaluated.program, judged)}", detail)


def _by_chance(evaluated: Evaluated, policy: str, standings: Standings) -> Iterator[Finding]:
    measure = evaluated.measure
    narrow = []
    for name, standing in standings.items():
        if standing.outcome != HOLDS or standing.bar is None:
            continue
        if measure.as_score(evaluated.measured[policy][name].mean).low < measure.sign * standing.bar:
            narrow.append(name)
    if narrow:
        headline = f"Narrow on {some_variants(evaluated.program, narrow)}"
        yield Finding(Grade.WEAK, headline, "it may have reached the threshold by chance")


def _truncations(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """A return is a sum, so a policy that gets sooner to where it is truncated earns less."""
    if evaluated.measure.metric is not None:
        return
    spec = evaluated.program.spec
    results = evaluated.results[policy].values()
    causes = ["leaves its tile"] if has_terrain(spec) else []
    fired = [
        name
        for name in spec.env.truncations
        if any(result.episodes.metrics[ENDED_PREFIX + name].any() for result in results)
    ]
    if fired:
        causes.append(f"meets the condition of {some(fired)}")
    if causes:
        yield Finding(
            Grade.UNSURE,
            "A good policy may get the smaller return",
            f"an episode that {' or '.join(causes)} is truncated. To judge by a metric instead, use --by",
        )


def _time_limits(evaluated: Evaluated, policy: str, standings: Standings) -> Iterator[Finding]:
    measure = evaluated.measure
    thresholds = evaluated.details.thresholds
    rescaled = []
    carried = []
    for name, standing in standings.items():
        if name in thresholds and standing.bar is None:
            continue
        if evaluated.measured[policy][name].change and has_other_limit(evaluated.program, name):
            rescaled.append(name)
        if standing.bar is not None and standing.bar != thresholds[name].bar:
            carried.append(f"{standing.bar:.4g} on {name}")
    if not rescaled:
        return

    detail = f"{measure.name} is compared as it stands"
    if measure.is_sum:
        detail = f"default's {measure.name} is taken over as many steps"
    if carried:
        detail += f". The threshold thus becomes {some(carried)}"
    yield Finding(Grade.NOTE, f"The time limit differs on {some_variants(evaluated.program, rescaled)}", detail)


def _equal_values(evaluated: Evaluated, policy: str) -> Iterator[Finding]:
    """A bootstrap of equal values has no width, which says nothing of the episodes that were not played."""
    names = [name for name, each in evaluated.measured[policy].items() if each.mean.low == each.mean.high]
    if not names:
        return
    played = evaluated.results[policy][names[0]].episodes
    trials = trials_of(played, trial_length(evaluated.program))
    unseen = wilson(0, count_independent(played.returns, trials)).high
    yield Finding(
        Grade.NOTE,
        f"The interval has no width on {some_variants(evaluated.program, names)}",
        f"every episode had the same {evaluated.measure.name}. "
        f"Up to {100 * unseen:.2g}% of other episodes could still differ",
    )
