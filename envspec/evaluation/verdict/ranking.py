"""Collects the findings on each policy, puts the worst first, and moves the lesser ones out of the way."""

from collections.abc import Iterator
from typing import NamedTuple

from envspec.evaluation.evaluated import Evaluated
from envspec.evaluation.standing import TOLERATED_LOSS, Standings
from envspec.evaluation.verdict import doubts, margins, variants, weak_draws, worst_case
from envspec.evaluation.verdict.findings import Finding, Grade
from envspec.spec.scalars import one_line

FURTHER = "Further findings"
"""The heading under which the lesser findings follow the results."""

_MOST_TROUBLES = 8  # the policies share these
_FEWEST_TROUBLES = 2  # but each gets as many as this
_ALWAYS_SHOWN = (Grade.CUT_SHORT, Grade.HOLDS, Grade.BASELINE)


class PolicyVerdict(NamedTuple):
    """The findings on one policy. `policy` is its name, or "" if it is the only one."""

    policy: str
    findings: list[Finding]
    further: list[Finding]


class Verdict(NamedTuple):
    """The policies, with the one that has the worst finding first. `rule` says what it takes to hold, or is ""."""

    policies: list[PolicyVerdict]
    rule: str


def verdict(evaluated: Evaluated, standings: dict[str, Standings], seed: int) -> Verdict:
    """Judge an evaluation in words. `standings` are by policy."""
    room = max(_FEWEST_TROUBLES, _MOST_TROUBLES // len(evaluated.results))
    policies = []
    for policy in evaluated.results:
        findings = sorted(_findings(evaluated, policy, standings[policy], seed), key=lambda finding: finding.grade)
        name = one_line(str(policy)) if evaluated.names_policies else ""
        policies.append(_shortened(name, findings, room))
    policies.sort(key=lambda each: each.findings[0].grade)
    return Verdict(policies, _rule(evaluated))


def _findings(evaluated: Evaluated, policy: str, standings: Standings, seed: int) -> Iterator[Finding]:
    """Findings of one grade stay in this order."""
    if evaluated.details.cut_short:
        where = one_line(evaluated.details.cut_short)
        yield Finding(Grade.CUT_SHORT, f"Cut short during {where}", "only what was finished is judged")
    yield from variants.errors(evaluated, policy)
    if not evaluated.results[policy]:
        yield Finding(Grade.UNSURE, "It has no results")
        return
    yield from variants.outcomes(evaluated, policy, standings)
    yield from margins.findings(evaluated, policy)
    yield from worst_case.findings(evaluated, policy)
    yield from margins.on_tiles(evaluated, policy)
    yield from doubts.findings(evaluated, policy, standings)
    yield from weak_draws.findings(evaluated, policy, seed)


def _shortened(policy: str, findings: list[Finding], room: int) -> PolicyVerdict:
    notes = [each for each in findings if each.grade == Grade.NOTE]
    troubles = [each for each in findings if each.grade not in (*_ALWAYS_SHOWN, Grade.NOTE)]
    moved = troubles[room:]
    if len(moved) == 1:  # it takes no more room than the line that would point to it
        moved = []

    shown = [each for each in findings if each not in moved + notes]
    if moved:
        shown.append(Finding(moved[0].grade, f"{len(moved)} more", f'see "{FURTHER}" below'))
        shown.sort(key=lambda finding: finding.grade)
    return PolicyVerdict(policy, shown, moved + notes)


def _rule(evaluated: Evaluated) -> str:
    measure = evaluated.measure
    thresholds = evaluated.details.thresholds
    rules = []
    if any(name in thresholds for name in evaluated.variants):
        bars = {threshold.bar for threshold in thresholds.values()}
        reach = measure.word("reach", "stay within")
        if len(bars) == 1:
            rules.append(f"{reach} a mean {measure.name} of {bars.pop():g}")
        else:
            rules.append(f"{reach} the variant's threshold")

    without_threshold = [name for name in evaluated.variants if name not in thresholds]
    if any(each.change for name in without_threshold for each in evaluated.on_variant(name).values()):
        rules.append(f"{measure.word('lose', 'add')} less than {TOLERATED_LOSS:.0%} of default's mean {measure.name}")
    return f"To hold is to {', or else to '.join(rules)}." if rules else ""
