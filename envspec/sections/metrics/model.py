"""The keys of `metrics`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from envspec.sections.base.model import Section
from envspec.sections.base.source_keys import check_declared
from envspec.sources.references import MetricSource
from envspec.spec.diagnostics import Findings
from envspec.spec.fields import Model, doc
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec


class Metric(Model):
    """One number for each episode."""

    source: Annotated[str, MetricSource] = doc("A single value, such as `signal.success`.", ..., alias="from")
    reduce: Literal["max", "last", "sum", "mean"] = doc("How the episode's env steps combine.", "last")


class MetricsSection(Section[None]):
    """Declares `metrics`."""

    key = "metrics"
    binding = "envspec.sections.metrics.binding:BoundMetrics"

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, metric in spec.metrics.items():
            with findings.at(self.key, name):
                check_declared(spec, metric.source)
