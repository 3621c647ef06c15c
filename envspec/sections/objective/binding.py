"""Compiles the reward terms, the terminations and the truncations into one set of formulas."""

from envspec.expressions.lowering import Definition
from envspec.expressions.operators import CONSTANT, JOIN
from envspec.expressions.syntax import NAME, Part
from envspec.plan.plan import BoundMetric
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.objective.model import ENDED_PREFIX, REWARD_PREFIX, ObjectiveSection, truncation_names
from envspec.sections.objective.stage import ObjectiveStage
from envspec.sections.signals.binding import BoundSignals
from envspec.sections.signals.model import TERMINATED
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant
from envspec.stages.channels import BoundFormulas, Feed


class BoundObjective(BoundSection):
    """Provides each reward term as the metric `reward/NAME`, and each termination or truncation as `ended/NAME`.

    Its `formulas` compute those that the spec writes, under the same names, and are None if it has none.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        env = binding.spec.env
        signals = binding.section(BoundSignals)
        self._weights = {REWARD_PREFIX + name: term.weight for name, term in env.reward.items()}
        terminations = tuple(ENDED_PREFIX + name for name in env.terminations)
        truncations = tuple(ENDED_PREFIX + name for name in truncation_names(binding.spec))

        terms = {}
        for name, term in env.reward.items():
            terms[REWARD_PREFIX + name] = signals.expression(term.value, ("env", "reward", name, "value"))
        for key in ("terminations", "truncations"):
            for name, text in getattr(env, key).items():
                terms[ENDED_PREFIX + name] = signals.expression(text, ("env", key, name))
        signals.definitions.define(terms | {TERMINATED: _any_of(terminations)}, findings)
        for name, definition in terms.items():
            with findings.at(*definition.origin):
                if name in self._weights:
                    require_one_number(signals, name, "reward term", "sum")
                else:
                    require_one_number(signals, name, str(definition.origin[1]).removesuffix("s"), "any")

        outputs = {name: name for name in terms}
        self.formulas: BoundFormulas | None = signals.formulas(outputs)
        self._stage: ObjectiveStage | None = None
        if self.formulas or truncations:
            formulas = self.formulas and signals.for_stage(ObjectiveSection.key, outputs)
            self._stage = ObjectiveStage(formulas, self._weights, terminations, truncations)

        self.metrics = {name: BoundMetric(Feed(name, slice(None)), "sum") for name in self._weights}
        self.metrics |= {name: BoundMetric(Feed(name, slice(None)), "last") for name in terminations + truncations}

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if self._stage:
            draft.stages[ObjectiveSection.key] = self._stage


def require_one_number(signals: BoundSignals, name: str, noun: str, reduction: str) -> None:
    """Refuse a definition that has several values, or that needs the step's result, which comes after it."""
    width = signals.definitions.width(name) or 1
    if width != 1:
        hint = f"reduce them, as in {reduction}(...)"
        raise Mistake(Code.WRONG_SHAPE, f"a {noun} is one number, and this is {width}", hint)

    own = signals.formulas({name: name})
    results = sorted(own.channels & {"reward", "done"}) if own else []
    if results:
        message = f"this {noun} reads `{results[0]}` through a signal, and that is the result of the task itself"
        raise Mistake(Code.CYCLE, message, f"use the signals that it is made of, or in a reward `{TERMINATED}`")


def _any_of(names: tuple[str, ...]) -> Definition:
    """The expression `any([0, *names])`. The zero is there for a spec without terminations."""
    flags = (Part(CONSTANT, numbers=(0.0,)), *(Part(NAME, name=name) for name in names))
    return Definition((*flags, Part(JOIN, tuple(range(len(flags)))), Part("any", (len(flags),))))
