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
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.base.source_numbers import offset_and_scale
from envspec.sections.signals.model import SourceSignal
from envspec.sections.signals.stage import SIGNALS, SignalsStage
from envspec.sources import references
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import KeyPath
from envspec.spec.variants import Variant
from envspec.spec.written_orders import misordered_sources
from envspec.stages.channels import BoundFormulas, Feed

_PREFIX = "signal."


def signals_in(feeds: Iterable[Feed]) -> dict[str, str]:
    """Name the signals among some feeds, by their channels."""
    channels = sorted({feed.channel for feed in feeds if feed.channel.startswith(_PREFIX)})
    return {channel: channel.removeprefix(_PREFIX) for channel in channels}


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
        reader = binding.reader
        for source, mapping in misordered_sources(findings.root).items():
            if source in reader.provided:
                reader.doubts[source] = Doubt.about(mapping, reader.provided[source])

        named = self._built_in_names()
        for name, signal in binding.spec.signals.items():
            with findings.at(SIGNALS, name):
                if isinstance(signal, str):
                    named[name] = self.expression(signal, (SIGNALS, name))
                elif not reader.is_faulty(signal.source):
                    named[name] = self._source_signal(name, signal)
        self.definitions.define(named, findings)

        for name in binding.spec.signals:
            width = self.definitions.width(name)
            if width:
                reader.provided[_PREFIX + name] = width
                reader.doubts[_PREFIX + name] = self.definitions.doubt(name)

    def expression(self, text: str, origin: KeyPath) -> Definition:
        """Define an expression that the spec gives at `origin`. `dt` needs an env that tells its period."""
        for part in parse(text):
            if part.kind == NAME and part.name == "dt" and not self.binding.opened_env.period:
                message = "the env does not tell how long a step takes, so there is no `dt`"
                raise Mistake(Code.UNSUPPORTED, message, "write the number, or give the env a `dt`", span=part.span)
        return Definition(parse(text), origin)

    def source_of(self, name: str) -> str:
        """Spell out where a signal is read, with the names of the elements that it selects."""
        own = self.definitions.inputs.get(_PREFIX + name)
        if own:
            return own.source
        signal = self.binding.spec.signals[name]
        return signal if isinstance(signal, str) else signal.source

    def formulas(self, outputs: Mapping[str, str]) -> BoundFormulas | None:
        """Compile some definitions, by the channels of their results. None if there are none, or one is faulty."""
        formulas = self.definitions.formulas(outputs) if outputs else None
        if not formulas:
            return None
        return BoundFormulas(formulas, {name: self.feeds[name] for name in formulas.inputs})

    def formulas_for(self, feeds: Iterable[Feed]) -> BoundFormulas | None:
        """Compile the signals among all that some terms or metrics read."""
        return self.formulas(signals_in(feeds))

    def for_stage(self, key: str, outputs: Mapping[str, str]) -> BoundFormulas:
        """Compile some definitions that have no mistake, for a stage to compute. Call this while binding."""
        self._read_by_stages.setdefault(key, set()).update(outputs.values())
        return self._on_memory(self.definitions.formulas_on_memory(outputs))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        sources = self.binding.reader.sources_stage()
        if sources:  # those of all sections, whose stages come later
            draft.stages["sources"] = sources
        if self._stage:
            draft.stages[SIGNALS] = self._stage

    @cached_property
    def _stage(self) -> SignalsStage | None:
        observed = signals_in(feed for feeds in self.binding.wiring.feeds.values() for feed in feeds)
        readers = self._read_by_stages | {"observations": set(observed.values())}
        formulas = self.definitions.formulas_on_memory(observed, set[str]().union(*readers.values()))
        if not formulas.outputs:
            return None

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

    def _source_signal(self, name: str, signal: SourceSignal) -> Definition:
        source = self.binding.reader.resolve_keys(signal)
        if source.labels:
            self.binding.reader.labels[_PREFIX + name] = source.labels[source.taken]
        if source.name in self.feeds:  # a runtime has the action, the time and the commands already
            index = references.parse(signal.source).span or slice(None)
            parts = [Part(INPUT, name=source.name), Part(INDEX, (0,), picks=index)]
        else:
            parts = [self._input(_PREFIX + name, source)]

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
