"""Binds `commands`, which need nothing of the env but a marker's body, and tells `envspec check` how to judge them."""

import numpy as np

from envspec.sections.base.binding import Binding, BoundSection, Cause, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.commands.markers import Marker, bind_marker
from envspec.sections.commands.model import EVERY, TURN, VALUE, ZERO, CommandsSection, value_address
from envspec.sections.commands.stage import BoundCommand, CommandsStage
from envspec.sections.commands.triggers import BoundTriggers
from envspec.sections.metrics.binding import BoundMetrics
from envspec.sections.objective.binding import BoundObjective
from envspec.sections.signals.binding import BoundSignals
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.spec.written_orders import misordered_sources
from envspec.stages.orientations import DRAWS_FOR_A_ROTATION, UNIT_DRAW, rotation_of


class BoundCommands(BoundSection):
    """Provides each command as the source `command.NAME`.

    `unordered` has the values, as written, of those that are unsorted and have no `order`: a robot cannot take these.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self._commands: dict[str, BoundCommand] = {}
        self.unordered: dict[str, tuple[str, ...]] = {}
        self.markers: list[Marker] = []
        misordered = misordered_sources(findings.root)
        for name, command in binding.spec.commands.items():
            channel = f"command.{name}"
            here = (CommandsSection.key, name)
            values = tuple(value_address(name, value) for value in command.names if command.values)
            turn = TURN.at(here) if command.orientation else None
            self._commands[channel] = BoundCommand(values, EVERY.at(here), ZERO.at(here), turn)
            binding.reader.provided[channel] = len(command.names)
            binding.reader.labels[channel] = command.names
            if channel in misordered:
                self.unordered[name] = misordered[channel].written
            if command.marker:
                with findings.at(*here, "marker"):
                    self.markers.append(bind_marker(binding.opened_env.require_simulator("a marker"), channel, command))

    def review(self, findings: Findings) -> None:
        """A policy cannot learn to follow a command that it does not see."""
        for name, command in self.binding.spec.commands.items():
            channel = f"command.{name}"
            ranges = [self.binding.training.range(address) for address in self._commands[channel].values]
            if command.orientation:
                ranges = [(0, command.orientation.range[1])]
            varies = any(low < high for low, high in filter(None, ranges))
            if varies and channel not in self.binding.wiring.observed_channels:
                message = f"no observation reads {name}, so the policy cannot know what it is asked to do"
                hint = f"add the term {{name: {name}, from: {channel}}} to its group in `observations`"
                findings.add(Mistake(Code.DEAD_TERM, message, hint, on_key=True), (CommandsSection.key, name))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        for command in self._commands.values():
            for address in sorted(command.values):  # `order` moves no column of the draws
                draft.draw_setting(variant, address, VALUE)
            if command.turn:
                draft.draw_setting(variant, command.turn, TURN)
                draft.draw(rotation_of(command.turn), DRAWS_FOR_A_ROTATION, UNIT_DRAW, per="step")
            draft.draw_setting(variant, command.every, EVERY)
            draft.draw_setting(variant, command.zero, ZERO)
        if self._commands:
            draft.stages[CommandsSection.key] = CommandsStage(self._commands)

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """A command does not act on the env. It must show in an observation, the reward or a metric."""
        cause = Cause("", "does a `where`, a clip or a weight of 0 hide it?")
        return super().experiment(variant, address, is_first)._replace(anywhere=True, cause=cause)

    def is_rare(self, variant: Variant, address: Address) -> bool | None:
        return self.binding.spec.commands[address[1]].rare

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        name = address[1]
        channel = f"command.{name}"
        values = self._commands[channel].values
        read = self._columns_read(channel)
        if address in values:  # the other settings act on all of them
            read &= {values.index(address)}
        if read:
            return None
        return Cause("dead: nothing reads it", f"observe {channel}, and use {name} in the reward")

    def _columns_read(self, channel: str) -> set[int]:
        """The values of a command that a term or a metric reads, or an expression that anything uses."""
        wiring = self.binding.wiring
        columns = np.arange(self.binding.reader.provided[channel])
        feeds = [feed for feeds in wiring.feeds.values() for feed in feeds]
        feeds += [metric.feed for metric in wiring.metrics.values()]
        read: set[int] = set()
        for feed in feeds:
            if feed.channel == channel:
                read.update(columns[feed.columns].tolist())

        of_objective = self.binding.section(BoundObjective).formulas
        of_metrics = self.binding.section(BoundMetrics).signals
        measured = self.binding.section(BoundSignals).behind_measurements
        of_triggers = self.binding.section(BoundTriggers).formulas
        for bound in filter(None, (wiring.signals, of_objective, of_metrics, measured, of_triggers)):
            read |= bound.formulas.columns_read(channel)
        return read
