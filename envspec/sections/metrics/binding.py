"""Binds `metrics` to an env."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from envspec.plan.plan import BoundMetric
from envspec.sections.interface import BoundSection
from envspec.sections.metrics.stage import METRICS, MetricsStage
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.compiler.binding import Binding
    from envspec.compiler.planning import PlanDraft


class BoundMetrics(BoundSection):
    """Finds the value that each metric samples.

    Attributes:
        metrics: The metrics by name.
    """

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self.metrics: dict[str, BoundMetric] = {}
        for name, metric in binding.spec.metrics.items():
            with findings.at(METRICS, name, "from"):
                source = binding.reader.resolve(metric.source)
                if (size := math.prod(source.shape)) != 1:
                    hint = f"pick one, as in {source.name}[0]"
                    raise Mistake(Code.WRONG_SHAPE, f"a metric is one number, and this is {size}", hint)
                self.metrics[name] = BoundMetric(source.feeds[0], metric.reduce)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if self.metrics:
            draft.stages[METRICS] = MetricsStage({name: metric.reduce for name, metric in self.metrics.items()})
