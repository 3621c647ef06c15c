"""The keys of `curriculum`, and the settings that its paths name."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from envspec.errors import suggest
from envspec.limits import MAX_TRAINING_STEPS
from envspec.sections.base.model import Section
from envspec.sections.objective.model import WEIGHT, objective_metrics, with_weights
from envspec.sections.randomize.model import RandomizeSection
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import AsNumber, Count, Filled, Fraction, Model, Name, Number, doc
from envspec.spec.nodes import Address
from envspec.spec.variants import Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

RETURN = "return"
LENGTH = "length"

Share = Annotated[float, Field(gt=0, le=1), AsNumber]
Paths = Annotated[
    tuple[Name, ...],
    Filled,
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=list[str] | str),
]


class Knot(Model):
    """One point of a schedule."""

    step: Annotated[float, Field(ge=0, le=MAX_TRAINING_STEPS), AsNumber] = doc(
        "Training steps of all lanes together.", ...
    )
    level: Fraction = doc("The level at that step.", ...)


class Adaptive(Model):
    """Automatic domain randomization: each end of each range moves by how the policy does at that end."""

    metric: Name = doc("What is judged: `return`, `length` or a metric's name.", RETURN)
    above: Number = doc("An end's level rises if the mean of its results is at least this.", ...)
    below: Number | None = doc("It falls if the mean is at most this. Default: it never falls.")
    episodes: Count = doc("The results that an end needs before it is judged.", 100)
    step: Share = doc("How far a level moves at a time.", 0.05)
    boundary: Share = doc("The share of the episodes in which one end of one path is pinned to its edge.", 0.5)

    @model_validator(mode="after")
    def _thresholds_are_in_order(self) -> Self:
        if self.below is not None and self.below > self.above:
            message = f"`below` is {self.below:g}, which is over `above`, {self.above:g}"
            hint = "swap them. A higher metric must be the better one, so negate an error or a cost"
            raise Mistake(Code.BAD_VALUE, message, hint, ("below",))
        return self


class CurriculumEntry(Model):
    """Some ranges that training widens together. At level 0 a range is its centre, and at 1 it is whole."""

    of: Paths = doc("The paths, as a sweep takes them, or a reward's weight as `env.reward.NAME.weight`.", ...)
    schedule: Annotated[tuple[Knot, ...], Filled] | None = doc("The level at some steps, joined by lines.")
    adaptive: Adaptive | None = doc("Instead: let results move the levels.")
    level: Fraction | None = doc("Without a schedule: the level to start at. `set_levels` changes it. Default: 0.")
    centre: Number | None = doc("The centre. Default: the point of each range nearest to neutral.", alias="from")

    @model_validator(mode="after")
    def _has_one_way_to_move(self) -> Self:
        if not self.given("schedule", "adaptive", "level"):
            raise Mistake(Code.MISSING_KEY, "one of schedule, adaptive, level is missing", "add one", on_key=True)
        if not self.schedule:
            return self
        for key in self.given("adaptive", "level"):
            raise Mistake(Code.CONFLICT, f"schedule and {key} exclude each other", "keep one", (key,), on_key=True)
        for index, (before, knot) in enumerate(itertools.pairwise(self.schedule), 1):
            if knot.step < before.step:
                message = f"the schedule goes back in time, from step {before.step:,.0f} to {knot.step:,.0f}"
                raise Mistake(Code.BAD_VALUE, message, "list the points in order", ("schedule", index, "step"))
        return self


class CurriculumSection(Section[None]):
    """Declares `curriculum`. It comes last, as its paths name the settings of all the other sections."""

    key = "curriculum"
    binding = "envspec.sections.curriculum.binding:BoundCurriculum"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        if not spec.curriculum:
            return
        training = with_weights(spec, training)
        known = settings_by_path(training)
        metrics = [RETURN, LENGTH, *spec.metrics, *objective_metrics(spec)]
        owners: dict[Address, str] = {}
        for name, entry in spec.curriculum.items():
            for index, path in enumerate(entry.of):
                with findings.at(self.key, name, "of", index):
                    addresses = known.get(path) or _unknown(path, training)
                    for address in addresses:
                        if address in owners:
                            message = f"{'.'.join(address)} is in the entry {owners[address]} already"
                            raise Mistake(Code.CONFLICT, message, "a path has one pair of levels, so name it once")
                        owners[address] = name
                        _require_movable(entry, training, address)
                    if addresses and not any(can_move(entry, training.settings[each]) for each in addresses):
                        hint = "give it a range"
                        if training.settings[addresses[0]].type.is_size:
                            hint = "give `from` another value than the spec's"
                        mistake = Mistake(Code.DEAD_TERM, f"{path} has only one value, at any level", hint)
                        findings.add(mistake, (self.key, name, "of", index))

            if entry.adaptive and entry.adaptive.metric not in metrics:
                metric = entry.adaptive.metric
                mistake = Mistake(Code.UNKNOWN_NAME, f"there is no metric {metric!r}", suggest(metric, metrics))
                findings.add(mistake, (self.key, name, "adaptive", "metric"))


def can_move(entry: CurriculumEntry, setting: Setting) -> bool:
    """Say whether a level changes a setting's draws. A size, such as a weight, moves although it is one number."""
    if setting.type.is_size:
        return setting.distribution.range[0] != (entry.centre or 0)
    return setting.distribution.size > 1


def settings_by_path(training: Variant) -> dict[str, list[Address]]:
    """List all that a curriculum's path can be, each with the settings that it names."""
    found: dict[str, list[Address]] = {}
    by_name: dict[str, list[Address]] = {}
    for address in sorted(training.settings):
        for spelling in _spellings(training, address):
            found.setdefault(".".join(spelling), []).append(address)
        if address[0] == RandomizeSection.key:
            by_name.setdefault(address[1], []).append(address)
    return found | by_name


def _spellings(training: Variant, address: Address) -> set[Address]:
    """The paths that name a setting. One that stops short, as at a command, names all but its timing and chances."""
    setting = training.settings[address]
    whole = {address}
    if setting.type.is_timing or setting.type.is_chance:
        return whole
    term = training.term_at(address)
    if term and term.operation not in address[2:3]:
        whole.add((*address[:2], term.operation, *address[2:]))

    spellings = {each[:length] for each in whole for length in range(2, len(each) + 1)}
    if setting.distribution.family.key == "normal":
        spellings |= {(*each, "normal", "std") for each in whole}
    return spellings


def _unknown(path: str, training: Variant) -> list[Address]:
    if any(path in (name, f"{section}.{name}") and not term for (section, name), term in training.terms.items()):
        return []  # the term has a mistake of its own
    known = {address[1] if address[0] == RandomizeSection.key else ".".join(address) for address in training.settings}
    hint = suggest(path, sorted(known), "paths") if known else "add a term under `randomize`, with its full range"
    raise Mistake(Code.UNKNOWN_NAME, f"training draws nothing at {path!r}", hint)


def _require_movable(entry: CurriculumEntry, training: Variant, address: Address) -> None:
    path = ".".join(address)
    setting = training.settings[address]
    if setting.type == WEIGHT:  # it may begin at any number
        return
    low, high = setting.distribution.range
    if setting.type.is_size:
        low = 0
    if entry.centre is not None and not low <= entry.centre <= high:
        message = f"`from` is {entry.centre:g}, which is outside the range of {path}, [{low:g}, {high:g}]"
        raise Mistake(Code.BAD_VALUE, message, "the spec's range is the full one, so widen it to include `from`")
    per = getattr(training.term_at(address), "per", "episode")
    if entry.adaptive and per != "episode":
        message = f"{path} is drawn once for each {per}, so no single episode can be pinned to its edge"
        raise Mistake(Code.CONFLICT, message, "draw it for each episode, or give it a schedule")
