"""Binds `metrics` to an env."""

import math
from collections.abc import Iterable

from envspec.episodes.life import METRICS
from envspec.plan.plan import BoundMetric
from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.metrics.stage import MetricsStage
from envspec.sections.objective.binding import BoundObjective
from envspec.sections.signals.binding import BoundSignals, signals_in
from envspec.sources.stage import SourcesStage
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.variants import Variant
from envspec.stages.channels import BoundFormulas, Feed


class BoundMetrics(BoundSection):
    """Finds the value that each metric samples, also for the objective's terms. `signals` computes those it needs."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self._signals = binding.section(BoundSignals)
        self.metrics: dict[str, BoundMetric] = {}
        for name, metric in binding.spec.metrics.items():
            if binding.reader.is_faulty(metric.source):
                continue
            with findings.at(METRICS, name, "from"):
                source = binding.reader.resolve(metric.source)
                size = math.prod(source.shape)
                if size != 1:
                    hint = f"pick one, as in {source.name}[0]"
                    raise Mistake(Code.WRONG_SHAPE, f"a metric is one number, and this is {size}", hint)
                self.metrics[name] = self._bound(source.feeds[0], metric.reduce)

        self.metrics |= binding.section(BoundObjective).metrics
        self.signals = self._signals.formulas_for(metric.feed for metric in self.metrics.values())
        self._once = self._for_stage(metric for metric in self.metrics.values() if not metric.sampled_channels)
        self._at_env_steps = self._for_stage(metric for metric in self.metrics.values() if metric.sampled_channels)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if not self.metrics:
            return
        read = self._at_env_steps.channels if self._at_env_steps else set()
        draft.stages[METRICS] = MetricsStage(self.metrics, self._once, self._at_env_steps, self._sources_among(read))

    def _bound(self, feed: Feed, reduce: str) -> BoundMetric:
        """Decide whether a metric has a sample for each env step, or one for each policy step."""
        reader = self.binding.reader
        repeat = self.binding.spec.episode.action_repeat
        if repeat == 1 or self.binding.opened_env.is_bare_model:
            # The policy step is all that can be seen. Only the simulation knows whether an info had its key.
            is_info = feed.channel in reader.channels and reader.channels[feed.channel].origin == "info"
            return BoundMetric(feed, reduce, (feed.channel, "reward") if is_info else ())

        signal = self._signals.formulas_for([feed])
        if signal and self._signals.spans_a_policy_step(signal):
            return BoundMetric(feed, reduce)
        read = signal.channels if signal else {feed.channel}
        sources = self._sources_among(read)
        if sources:
            read |= sources.input_channels
        sampled = (*sorted(read & reader.channels.keys()), "reward")

        # `dt` spans a policy step too, and the sum of `power * dt` must still be the energy.
        uses_dt = any(self._signals.definitions.uses(name, "dt") for name in signals_in([feed]).values())
        return BoundMetric(feed, reduce, sampled, share=1 / repeat if uses_dt else 1)

    def _sources_among(self, channels: set[str]) -> SourcesStage | None:
        sources = self.binding.reader.sources_stage()
        return sources and sources.only(channels)

    def _for_stage(self, metrics: Iterable[BoundMetric]) -> BoundFormulas | None:
        outputs = signals_in(metric.feed for metric in metrics)
        return self._signals.for_stage(METRICS, outputs) if outputs and self.signals else None
