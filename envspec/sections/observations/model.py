"""The keys of `observations`, and the rules that join them."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator

from envspec.errors import suggest
from envspec.sections.base.model import Section
from envspec.sections.base.source_keys import check_source_keys
from envspec.sections.signals.sensor_errors import SensorErrors, settings_of
from envspec.sources import references
from envspec.sources.keys import SourceKeys
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import (
    Bounds,
    Count,
    Filled,
    Flag,
    Fraction,
    Model,
    Name,
    Positive,
    Whole,
    doc,
    switch,
)
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.settings import SettingType
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec


class Corruption(SensorErrors):
    """What goes wrong with a sensor. A variant may change these."""

    dropout: Annotated[Fraction | None, SettingType("dropout", per="step", is_chance=True, least=0, most=1)] = doc(
        "The chance at each step that the raw term reads zero; 1 hides it."
    )


TERM_SETTINGS = settings_of(Corruption)


class Term(Corruption, SourceKeys):
    """One part of an observation."""

    name: Name = doc("The term's name, in slots, variants and the runtime.", ...)
    source: Annotated[str, references.TermSource] = doc(
        "Where the values come from, such as `obs[0:5]`.", ..., alias="from"
    )
    clip: Bounds | None = doc("Clip to [low, high], after scaling.")


class History(Model):
    """Recent frames, oldest first. A plain number is the length."""

    length: Count = doc("How many frames.", ..., le=1000)
    order: Literal["frame", "term"] = doc("Keep each frame together, or each term's history.", "frame")
    axis: Whole | None = doc("With `flatten: false`: join frames along this axis. Default: a new first axis.")


class Normalize(Model):
    """Normalization by a running mean and variance. `true` takes the defaults."""

    clip: Positive = doc("Clip the result to this many standard deviations.", 10.0)
    epsilon: Positive = doc("Added to the variance.", 1e-8)


def _history(value: object) -> object:
    return value if isinstance(value, dict) else {"length": value}


class Group(Model):
    """One observation, such as the policy's or the critic's."""

    terms: Annotated[tuple[Term, ...], Filled] = doc("The parts, in order.", ...)
    history: Annotated[History, BeforeValidator(_history, json_schema_input_type=int | History)] | None = doc(
        "Stack this many frames."
    )
    normalize: Annotated[Normalize | None, BeforeValidator(switch, json_schema_input_type=bool | Normalize)] = doc(
        "Normalize each output column."
    )
    flatten: Flag = doc("With false, a single term keeps its shape, dtype and bounds.", True)


GroupChanges = dict[Name, dict[Name, Corruption | None] | None]


class ObservationsSection(Section[GroupChanges]):
    """Declares `observations`."""

    key = "observations"
    binding = "envspec.sections.observations.binding:BoundObservations"
    variant_type = GroupChanges
    variant_description = "By group, then by term."

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, group in spec.observations.items():
            with findings.at(self.key, name):
                _check_group(group)
            seen: set[str] = set()
            for index, term in enumerate(group.terms):
                origin = (self.key, name, "terms", index)
                with findings.at(*origin):
                    _check_term(term, spec, seen)
                    _check_copy_of_mask(term, group, spec)
                training.take_settings((self.key, name, term.name), term, TERM_SETTINGS, origin)
        with findings.at(self.key):
            groups_in_reading_order(spec)

    def amend(self, spec: Spec, variant: Variant, changes: GroupChanges, origin: KeyPath, findings: Findings) -> None:
        for group, terms in changes.items():
            if group not in spec.observations:
                findings.add(_unknown("group", group, list(spec.observations)), (*origin, group))
                continue
            if terms is None:
                variant.turn_off((self.key, group))
                continue
            known = [term.name for term in spec.observations[group].terms]
            for name, change in terms.items():
                if name not in known:
                    findings.add(_unknown("term", name, known), (*origin, group, name))
                elif change is None:
                    variant.turn_off((self.key, group, name))
                else:
                    variant.take_settings((self.key, group, name), change, TERM_SETTINGS, (*origin, group, name))

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        terms = [(self.key, name, term.name) for name, group in spec.observations.items() for term in group.terms]
        return [*terms, *((self.key, name) for name in spec.observations)]


def groups_in_reading_order(spec: Spec) -> list[str]:
    """Sort the groups' names so that each comes after those whose frames it reads through `group.NAME`."""
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for name, group in spec.observations.items():
        sources = [references.parse(term.source) for term in group.terms]
        sorter.add(name, *(source.key for source in sources if source.form == "group.NAME"))
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        circle = error.args[1]
        message = f"the groups read each other: {' -> '.join(circle)}"
        raise Mistake(Code.CYCLE, message, "let one of them read the env instead", (circle[0],)) from None


def _unknown(noun: str, name: str, known: list[str]) -> Mistake:
    hint = suggest(name, known, f"{noun}s") if known else "list the terms under the spec's own `observations`"
    return Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {name!r}", hint, on_key=True)


def _check_group(group: Group) -> None:
    if not group.flatten and len(group.terms) > 1:
        raise Mistake(Code.CONFLICT, "only a group of one term can keep its shape", "split the group", ("flatten",))
    if group.history and group.history.axis is not None and group.flatten:
        raise Mistake(Code.CONFLICT, "a flat group has no axes", "add `flatten: false`", ("history", "axis"))


def _check_term(term: Term, spec: Spec, seen: set[str]) -> None:
    if term.name in seen:
        raise Mistake(Code.CONFLICT, f"the group already has a term {term.name!r}", "rename one", ("name",))
    seen.add(term.name)
    check_source_keys(spec, term)


def _check_copy_of_mask(term: Term, group: Group, spec: Spec) -> None:
    is_changed = group.normalize or term.given(*Corruption.model_fields)
    if is_changed and spec.actions.mask and term.source == spec.actions.mask.source:
        message = "this term is a copy of the action mask, and is normalized or disturbed like any other"
        hint = "remove it, as policies get the real mask by itself; or give it a plain group of its own"
        raise Mistake(Code.AMBIGUOUS, message, hint, ("from",))
