"""Binds `signals` to an env, and compiles the expressions that the later sections ask for."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from envspec.expressions.formulas import Formulas, Operation
from envspec.expressions.lowering import Definition, Definitions
from envspec.expressions.operators import CONSTANT, INDEX, INPUT
from envspec.expressions.positions import Doubt
from envspec.expressions.syntax import NAME, Part, parse
from envspec.layout.layout import source_in_full
from envspec.resolving.reader import ResolvedSource
from envspec.sections.base.binding import Binding, BoundSection, Cause, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.base.source_numbers import offset_and_scale
from envspec.sections.signals import measurements
from envspec.sections.signals.measurements import measured_name, true_name
from envspec.sections.signals.measuring import MeasuringStage
from envspec.sections.signals.model import SIGNAL_PREFIX, SourceSignal, measurements_of
from envspec.sections.signals.stage import SIGNALS, SignalsStage
from envspec.sources import references
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Variant
from envspec.spec.written_orders import misordered_sources
from envspec.stages.channels import BoundFormulas, Feed


def signals_in(feeds: Iterable[Feed]) -> dict[str, str]:
    """Name the signals among some feeds, by their channels."""
    channels = sorted({feed.channel for feed in feeds if feed.channel.startswith(SIGNAL_PREFIX)})
    return {channel: channel.removeprefix(SIGNAL_PREFIX) for channel in channels}


class BoundSignals(BoundSection):
    """Provides each signal as the source `signal.NAME`. `feeds` has the raw values of the inputs of its `definitions`.

    Each stage that reads signals computes them itself, as the reward must see the command that the policy saw, and the
    observation the next one. They all read one memory for `previous`, which this section's stage keeps.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self.definitions = Definitions()
        self.feeds = dict[str, tuple[Feed, ...]]()
        self._read_by_stages: dict[str, set[str]] = {}
        self._measurements = measurements_of(binding.spec)
        self._truths: dict[str, BoundFormulas] = {}  # what each measurement measures
        reader = binding.reader
        for source, mapping in misordered_sources(findings.root).items():
            if source in reader.provided:
                reader.doubts[source] = Doubt.about(mapping, reader.provided[source])

        named = self._built_in_names()
        for name, signal in binding.spec.signals.items():
            with findings.at(SIGNALS, name):
                if isinstance(signal, str):
                    named[name] = self.expression(signal, (SIGNALS, name))
                elif name in self._measurements:
                    named |= measurements.raw_definitions(name, signal)
                elif not reader.is_faulty(signal.source):
                    named[name] = self._source_signal(name, signal)
        self._define(named, findings)
        if self._measurements:
            self._bind_measurements(named, findings)

    def expression(self, text: str, origin: KeyPath) -> Definition:
        """Define an expression that the spec gives at `origin`. `dt` needs an env that tells its period."""
        for part in parse(text):
            if part.kind == NAME and part.name == "dt" and not self.binding.opened_env.period:
                message = "the env does not tell how long a step takes, so there is no `dt`"
                raise Mistake(Code.UNSUPPORTED, message, "write the number, or give the env a `dt`", span=part.span)
        return Definition(parse(text), origin)

    def source_of(self, name: str) -> str:
        """Spell out where a signal is read, with the names of the elements that it selects."""
        own = self.definitions.inputs.get(SIGNAL_PREFIX + name)
        if own and name not in self._measurements:
            return own.source
        signal = self.binding.spec.signals[name]
        return signal if isinstance(signal, str) else signal.source

    def formulas(self, outputs: Mapping[str, str], through_measurements: bool = False) -> BoundFormulas | None:
        """Compile some definitions, by the channels of their results. None if there are none, or one is faulty.

        They read each measurement from its channel. `through_measurements` shows what lies behind those instead.
        """
        formulas = self.definitions.formulas(outputs, through_measurements) if outputs else None
        if not formulas:
            return None
        return BoundFormulas(formulas, {name: self.feeds[name] for name in formulas.inputs})

    def formulas_for(self, feeds: Iterable[Feed]) -> BoundFormulas | None:
        """Compile the signals among all that some terms or metrics read."""
        return self.formulas(signals_in(feeds))

    @cached_property
    def behind_measurements(self) -> BoundFormulas | None:
        """The formulas of all that is measured, from the true values alone."""
        return self.formulas({name: true_name(name) for name in self._truths}, through_measurements=True)

    def spans_a_policy_step(self, bound: BoundFormulas) -> bool:
        """Say whether some formulas read `previous` or a measurement, which have one value in a policy step."""
        return bool(bound.formulas.remembered or bound.channels & set(map(measured_name, self._truths)))

    def for_stage(self, key: str, outputs: Mapping[str, str]) -> BoundFormulas:
        """Compile some definitions that have no mistake, for a stage to compute. Call this while binding."""
        self._read_by_stages.setdefault(key, set()).update(outputs.values())
        return self._on_memory(self.definitions.formulas_on_memory(outputs))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        sources = self.binding.reader.sources_stage()
        if sources:  # those of all sections, whose stages come later
            draft.stages["sources"] = sources
        if self._truths:
            draft.stages[SIGNALS] = self._measuring_stage(draft, variant)
        elif self._stage.formulas.formulas.outputs:
            draft.stages[SIGNALS] = self._stage

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """A measurement does not act on the env. Its errors must show in an observation, the reward or a metric."""
        cause = Cause("", "does a comparison or a clip hide it, or is the value that it delays constant?")
        return super().experiment(variant, address, is_first)._replace(anywhere=True, cause=cause)

    def is_rare(self, variant: Variant, address: Address) -> bool | None:
        return self._measurements[address[1]].rare

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        name = address[1]
        if self._is_needed(name, [*self._read_by_stages.values(), self._observed.values()]):
            return None
        return Cause("dead: nothing reads it", f"observe signal.{name}, or use {name} in an expression that is read")

    @cached_property
    def _observed(self) -> dict[str, str]:
        return signals_in(feed for feeds in self.binding.wiring.feeds.values() for feed in feeds)

    def _is_needed(self, name: str, readers: Iterable[Iterable[str]]) -> bool:
        return any(self.definitions.uses(read, name) for names in readers for read in names)

    def _measuring_stage(self, draft: PlanDraft, variant: Variant) -> MeasuringStage:
        planned = {name: measurements.planned(draft, variant, name, truth) for name, truth in self._truths.items()}
        return MeasuringStage(self._stage, tuple(planned.values()), tuple(planned[name] for name in self._for_stages))

    @cached_property
    def _for_stages(self) -> list[str]:
        """The measurements that the objective or a metric needs."""
        return [name for name in self._truths if self._is_needed(name, self._read_by_stages.values())]

    @cached_property
    def _stage(self) -> SignalsStage:
        observed = self._observed
        readers = self._read_by_stages | {"observations": set(observed.values())}
        formulas = self.definitions.formulas_on_memory(observed, set(self._truths).union(*readers.values()))

        # Each result that is not observed is what a `previous` is to give next. They lie side by side in the memory.
        remembered = {}
        start = 0
        for name, position in formulas.outputs:
            if name not in observed:
                remembered[name] = slice(start, start + formulas.steps[position].width)
                start = remembered[name].stop

        columns_read = []
        for reader, names in readers.items():
            parts = [remembered[channel] for channel in self.definitions.memory_channels(names)]
            columns = tuple(column for part in parts for column in range(part.start, part.stop))
            if columns:
                columns_read.append((reader, columns))
        return SignalsStage(self._on_memory(formulas), remembered, tuple(columns_read))

    def _on_memory(self, formulas: Formulas) -> BoundFormulas:
        """The inputs that are no sources are the channels of the memory."""
        feeds = {name: self.feeds.get(name) or (Feed(name, slice(None)),) for name in formulas.inputs}
        return BoundFormulas(formulas, feeds)

    def _define(self, named: Mapping[str, Definition], findings: Findings) -> None:
        """Define all the names anew, and provide the signals that have no mistake."""
        reader = self.binding.reader
        self.definitions.clear()
        self.definitions.define(named, findings)
        for name in self.binding.spec.signals:
            width = self.definitions.width(name)
            if width:
                reader.provided[SIGNAL_PREFIX + name] = width
                reader.doubts[SIGNAL_PREFIX + name] = self.definitions.doubt(name)
            else:
                reader.provided.pop(SIGNAL_PREFIX + name, None)

    def _bind_measurements(self, named: dict[str, Definition], findings: Findings) -> None:
        """A measurement's offset and scale need its width, which is known only once all the signals are defined."""
        measured = {name: references.parse(signal.source).key for name, signal in self._measurements.items()}
        for name in measurements.in_order(measured, lambda name, other: measured[name] == other):
            raw = named.pop(name)
            if self.definitions.width(name):
                with findings.at(SIGNALS, name):
                    named[name] = self._measurement(name, raw)
        self._define(named, findings)

        sound = [name for name in self._measurements if self.definitions.width(measured_name(name))]
        for name in sound:
            own = measurements.input_of(self.definitions, name, self._measurements[name])
            self.definitions.inputs[own.name] = own
            self.feeds[own.name] = (Feed(measured_name(name), slice(None)),)
        truths = {}
        for name in sound:
            truths[name] = self._on_memory(self.definitions.formulas_on_memory({measured_name(name): true_name(name)}))
            with findings.at(SIGNALS, name):
                measurements.require_measurable(truths[name])
        order = measurements.in_order(sound, lambda name, other: measured_name(other) in truths[name].channels)
        self._truths = {name: truths[name] for name in order}

    def _measurement(self, name: str, raw: Definition) -> Definition:
        signal = self._measurements[name]
        source = self._resolved(name, signal)
        if source.doubt:  # a robot would give its values in the order in which they are written
            raise source.doubt.cause.refusal("a measurement").at("from")
        return self._calibrated(name, signal, source, list(raw.parts))

    def _built_in_names(self) -> dict[str, Definition]:
        spec = self.binding.spec
        period = self.binding.opened_env.period
        named = {"pi": Definition((Part(CONSTANT, numbers=(math.pi,)),))}
        if period:
            named["dt"] = Definition((Part(CONSTANT, numbers=(period * spec.episode.action_repeat,)),))
        sources = {"action": "action", "time": "time"} | {name: f"command.{name}" for name in spec.commands}
        for name, source in sources.items():
            named[name] = Definition((self._input(source, self.binding.reader.resolve(source)),))
        for name, command in spec.commands.items():
            for index, value in enumerate(command.names):
                named[f"{name}.{value}"] = Definition((Part(NAME, name=name), Part(INDEX, (0,), picks=index)))
        return named

    def _resolved(self, name: str, signal: SourceSignal) -> ResolvedSource:
        source = self.binding.reader.resolve_keys(signal)
        if source.labels:
            self.binding.reader.labels[SIGNAL_PREFIX + name] = source.labels[source.taken]
        return source

    def _source_signal(self, name: str, signal: SourceSignal) -> Definition:
        source = self._resolved(name, signal)
        if source.name in self.feeds:  # a runtime has the action, the time and the commands already
            index = references.parse(signal.source).span or slice(None)
            parts = [Part(INPUT, name=source.name), Part(INDEX, (0,), picks=index)]
        else:
            parts = [self._input(SIGNAL_PREFIX + name, source)]
        return self._calibrated(name, signal, source, parts)

    def _calibrated(self, name: str, signal: SourceSignal, source: ResolvedSource, parts: list[Part]) -> Definition:
        """Define a signal as its raw values, which `parts` give, less its offset and times its scale."""
        offset, scale = offset_and_scale(self.binding, source, math.prod(source.shape), signal)
        for operator, numbers, neutral in (("-", offset, 0), ("*", scale, 1)):
            if np.any(numbers != neutral):
                distinct = numbers[:1] if np.all(numbers == numbers[0]) else numbers
                parts.append(Part(CONSTANT, numbers=tuple(distinct.tolist())))
                parts.append(Part(operator, (len(parts) - 2, len(parts) - 1)))
        return Definition(tuple(parts), (SIGNALS, name))

    def _input(self, name: str, source: ResolvedSource) -> Part:
        in_full = source_in_full(source.name, source.labels, source.span)
        self.definitions.inputs[name] = Operation(INPUT, math.prod(source.shape), name=name, source=in_full)
        self.feeds[name] = source.feeds
        if source.doubt:
            self.definitions.doubts[name] = source.doubt
        return Part(INPUT, name=name)
