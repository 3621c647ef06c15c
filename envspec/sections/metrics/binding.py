"""Binds `metrics` to an env."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from envspec.plan.plan import BoundMetric, Feed
from envspec.sections.interface import BoundSection
from envspec.sections.metrics.stage import METRICS, MetricsStage
from envspec.sections.signals.binding import BoundSignals, signals_in
from envspec.sections.task.binding import BoundTask
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.compiler.binding import Binding
    from envspec.compiler.planning import PlanDraft


class BoundMetrics(BoundSection):
    """Finds the value that each metric samples.

    Attributes:
        metrics: The metrics by name, with those of a task's reward terms and terminations.
        signals: Computes the signals that they read, if they read any.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self.metrics: dict[str, BoundMetric] = {}
        for name, metric in binding.spec.metrics.items():
            if binding.reader.is_faulty(metric.source):
                continue
            with findings.at(METRICS, name, "from"):
                source = binding.reader.resolve(metric.source)
                if (size := math.prod(source.shape)) != 1:
                    hint = f"pick one, as in {source.name}[0]"
                    raise Mistake(Code.WRONG_SHAPE, f"a metric is one number, and this is {size}", hint)
                self.metrics[name] = BoundMetric(
                    source.feeds[0], metric.reduce, self._is_sampled_by_env(source.feeds[0])
                )
        self.metrics |= binding.section(BoundTask).metrics
        signals = binding.section(BoundSignals)
        outputs = signals_in(metric.feed for metric in self.metrics.values())
        self.signals = signals.formulas(outputs)
        self._formulas = signals.for_stage(outputs) if self.signals else None

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        repeat = 1 if self.binding.opened_env.is_bare_model else self.binding.spec.episode.action_repeat
        if self.metrics:
            draft.stages[METRICS] = MetricsStage(self.metrics, self._formulas, repeat)

    def _is_sampled_by_env(self, feed: Feed) -> bool:
        is_the_envs = feed.channel == "reward" or feed.channel in self.binding.reader.channels
        return is_the_envs and not self.binding.opened_env.is_bare_model
