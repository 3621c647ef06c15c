"""The keys of `metrics`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from envspec.sections.base.model import Section
from envspec.sections.base.source_keys import check_declared
from envspec.sources.references import MetricSource
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.fields import Model, doc
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec


class Metric(Model):
    """One number for each episode."""

    source: Annotated[str, MetricSource] = doc("A single value, such as `signal.success`.", ..., alias="from")
    reduce: Literal["max", "last", "sum", "mean"] = doc("How the episode's env steps combine.", "last")
    better: Literal["higher", "lower"] = doc("Which way is better, where `eval --by` judges by it.", "higher")


class MetricsSection(Section[None]):
    """Declares `metrics`."""

    key = "metrics"
    binding = "envspec.sections.metrics.binding:BoundMetrics"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, metric in spec.metrics.items():
            with findings.at(self.key, name):
                check_declared(spec, metric.source)

        for name, entry in spec.curriculum.items():
            judged = spec.metrics.get(entry.adaptive.metric) if entry.adaptive else None
            if judged and judged.better == "lower":
                message = "this metric is better when it is lower, and a level rises when its metric is high"
                hint = "add a metric that is its negative, and judge by that"
                findings.add(Mistake(Code.CONFLICT, message, hint), ("curriculum", name, "adaptive", "metric"))
