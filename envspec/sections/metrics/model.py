"""The keys of `metrics`."""

from typing import Annotated, Literal

from envspec.sections.interface import Section
from envspec.spec.fields import Model, doc
from envspec.spec.references import MetricSource


class Metric(Model):
    """One number for each episode."""

    source: Annotated[str, MetricSource] = doc("A single value, such as `info.success`.", ..., alias="from")
    reduce: Literal["max", "last", "sum", "mean"] = doc("How the episode's env steps combine.", "last")


class MetricsSection(Section[None]):
    """Declares `metrics`."""

    key = "metrics"
    binding = "envspec.sections.metrics.binding:BoundMetrics"
