"""The keys of `signals`, and the rules for the names in an expression."""

from __future__ import annotations

import graphlib
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Annotated

from pydantic import PlainValidator

from envspec.errors import suggest
from envspec.expressions.syntax import NAME, Part, names_read_now, parse, read_expression
from envspec.kinds.scene import SceneEdit
from envspec.sections.base.model import Section
from envspec.sections.base.source_keys import check_source_keys
from envspec.sections.signals.sensor_errors import SensorErrors, settings_of
from envspec.sources import references
from envspec.sources.keys import SourceKeys, row_of
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import Flag, Identifier, doc
from envspec.spec.nodes import KeyPath
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

BUILT_IN_NAMES = ("action", "time", "dt", "pi")
TERMINATED = "terminated"
"""A built-in name that only a reward has."""
SIGNAL_PREFIX = "signal."
MEASUREMENT_SETTINGS = settings_of(SensorErrors)


class SourceSignal(SensorErrors, SourceKeys):
    """A signal that is read: (source - offset) * scale. Text in its place is an expression.

    With `from: signal.NAME` it is a measurement of that signal, and may have noise, bias and delay.
    """

    rare: Flag = doc("A measurement acts only in rare states, so `envspec check` accepts seeing no effect.", False)


def _signal(value: object) -> SourceSignal | str:
    return SourceSignal.model_validate(value) if isinstance(value, dict) else read_expression(value)


Signal = Annotated[
    SourceSignal | str, PlainValidator(_signal, json_schema_input_type=SourceSignal | str | float | bool)
]


MeasurementChanges = dict[Identifier, SensorErrors | None]


class SignalsSection(Section[MeasurementChanges]):
    """Declares `signals`."""

    key = "signals"
    binding = "envspec.sections.signals.binding:BoundSignals"
    variant_type = MeasurementChanges
    variant_description = "Other noise, bias or delay, by measurement."

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for section in ("commands", self.key):
            for name in getattr(spec, section):
                with findings.at(section, name):
                    _require_own_name(name, spec.commands if section == self.key else ())

        known = known_names(spec)
        for name, signal in spec.signals.items():
            with findings.at(self.key, name):
                if isinstance(signal, str):
                    check_names(signal, known)
                else:
                    check_source_keys(spec, signal)
                    _require_true_value(name, signal)
        for name, signal in measurements_of(spec).items():
            training.take_settings((self.key, name), signal, MEASUREMENT_SETTINGS, (self.key, name))
        with findings.at(self.key):
            _refuse_cycles(spec)

    def amend(
        self, spec: Spec, variant: Variant, changes: MeasurementChanges, origin: KeyPath, findings: Findings
    ) -> None:
        measurements = measurements_of(spec)
        for name, change in changes.items():
            if name not in measurements:
                hint = suggest(name, measurements, "measurements")
                if name in spec.signals or not measurements:
                    hint = "a variant can change only a signal that the spec gives as `{from: signal.NAME}`"
                mistake = Mistake(Code.UNKNOWN_NAME, f"there is no measurement {name!r}", hint, on_key=True)
                findings.add(mistake, (*origin, name))
            elif change is None:
                variant.turn_off((self.key, name))
            else:
                variant.take_settings((self.key, name), change, MEASUREMENT_SETTINGS, (*origin, name))

    def scene_edits(self, spec: Spec, variant: Variant) -> Iterator[SceneEdit]:
        """Some sources need a part that the model lacks. This section also serves those of the observations."""
        readers: dict[KeyPath, object] = {(self.key, name): spec.signals[name] for name in sorted(spec.signals)}
        for name in sorted(spec.observations):
            for index, term in enumerate(spec.observations[name].terms):
                readers["observations", name, "terms", index] = term
        for origin, keys in readers.items():
            row = row_of(keys) if isinstance(keys, SourceKeys) else None
            if row and row.edit:
                yield SceneEdit(row.edit, {"keys": keys}, origin)


def measurements_of(spec: Spec) -> dict[str, SourceSignal]:
    """Pick out the signals with `from: signal.NAME`."""
    read = {name: signal for name, signal in spec.signals.items() if isinstance(signal, SourceSignal)}
    return {name: signal for name, signal in read.items() if _is_measurement(signal)}


def _is_measurement(signal: SourceSignal) -> bool:
    return references.parse(signal.source).form == "signal.NAME"


def known_names(spec: Spec) -> set[str]:
    """List what an expression can name, with a command's values as in "twist.vx". `terminated` is left out."""
    values = [f"{name}.{value}" for name, command in spec.commands.items() for value in command.names]
    return {*BUILT_IN_NAMES, *spec.signals, *spec.commands, *values}


def check_names(text: str, known: Collection[str]) -> None:
    """Refuse an expression at the first name that is not known."""
    unknown = [part for part in parse(text) if part.kind == NAME and part.name not in known]
    if not unknown:
        return

    part = min(unknown, key=lambda part: part.span or (0, 0))
    owner, _, member = part.name.partition(".")
    message = f"there is no signal or command {owner!r}"
    hint = suggest(part.name, sorted(known), "names")
    if part.name == TERMINATED:
        message = f"only a reward can name `{TERMINATED}`"
        hint = "write out the condition, as a signal"
    elif owner in ("signal", "command") and member in known:
        hint = f"in an expression, write just {member}"
    elif owner in known:
        values = sorted(name.partition(".")[2] for name in known if name.startswith(f"{owner}."))
        message = f"{owner} has no value {member!r}"
        hint = suggest(member, values, "values") if values else f"only a command's values have names; write {owner}[0]"
    raise Mistake(Code.UNKNOWN_NAME, message, hint, span=part.span)


def _require_own_name(name: str, commands: Collection[str]) -> None:
    if name in (*BUILT_IN_NAMES, TERMINATED) or name in commands:
        owner = "a command" if name in commands else "a built-in value of expressions"
        raise Mistake(Code.CONFLICT, f"{name} is already the name of {owner}", "rename it", on_key=True)


def _require_true_value(name: str, signal: SourceSignal) -> None:
    """Refuse a measurement's keys on any other signal."""
    if _is_measurement(signal):
        return
    for key in signal.given(*sorted(signal.model_fields_set & {*SensorErrors.model_fields, "rare"})):
        message = f"only a measurement can have `{key}`, and {name} is a true value"
        hint = f"move it to another signal, as in `{name}_measured: {{from: signal.{name}, {key}: ...}}`"
        raise Mistake(Code.CONFLICT, message, hint, (key,), on_key=True)


def _refuse_cycles(spec: Spec) -> None:
    reads = {name: names_read_now(parse(text)) for name, text in spec.signals.items() if isinstance(text, str)}
    for name, signal in measurements_of(spec).items():
        reads[name] = [Part(NAME, name=references.parse(signal.source).key)]
    try:
        graphlib.TopologicalSorter({name: [part.name for part in parts] for name, parts in reads.items()}).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1][::-1]
        span = next(part.span for part in reads[circle[0]] if part.name == circle[1])
        message = f"the signals need each other: {' -> '.join(circle)}"
        if len(circle) == 2:
            message = f"{circle[0]} needs itself"
        hint = f"write previous({circle[1]}) for its value one step ago"
        if circle[0] in measurements_of(spec):
            hint = "measure another signal, or let an expression on the way read `previous`"
        raise Mistake(Code.CYCLE, message, hint, (circle[0],), span=span) from None
