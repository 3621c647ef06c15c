"""Computes each command's `when`. That reads signals, which come after the commands, so it is a section of its own."""

from dataclasses import dataclass

from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.commands.model import CommandsSection, TriggersSection
from envspec.sections.commands.stage import trigger_of
from envspec.sections.objective.binding import require_one_number
from envspec.sections.signals.binding import BoundSignals
from envspec.spec.diagnostics import Findings
from envspec.spec.variants import Variant
from envspec.stages.channels import BoundFormulas, compute
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class BoundTriggers(BoundSection):
    """Its `formulas` give the channel `trigger_of` each command that has `when`. They are None if none has."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        signals = binding.section(BoundSignals)
        conditions = {}
        for name, command in binding.spec.commands.items():
            if command.when:
                origin = (CommandsSection.key, name, "when")
                with findings.at(*origin):
                    conditions[trigger_of(f"command.{name}")] = signals.expression(command.when, origin)
        signals.definitions.define(conditions, findings)
        for name, definition in conditions.items():
            with findings.at(*definition.origin):
                require_one_number(signals, name, "condition", "any")

        outputs = {name: name for name in conditions}
        self.formulas = signals.formulas(outputs)
        self._stage = self.formulas and TriggersStage(signals.for_stage(TriggersSection.key, outputs))

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if self._stage:
            draft.stages[TriggersSection.key] = self._stage


@dataclass(frozen=True, eq=False)
class TriggersStage(Stage[None]):
    """A condition sees what the reward sees. One that is not finite ends its lane, as a termination's would."""

    formulas: BoundFormulas

    def after_step(
        self, xp: Namespace, state: None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[None, StepResult]:
        conditions = compute(xp, self.formulas, result.output.channels)
        is_finite = result.output.is_finite
        for value in conditions.values():
            is_finite = is_finite & xp.isfinite(value[:, 0])
        return None, result._replace(output=SimOutput(result.output.channels | conditions, is_finite))
