"""Reduces the samples of each metric over an episode's env steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from envspec.plan.plan import BoundFormulas, BoundMetric
from envspec.sections.interface import Stage
from envspec.stages.channels import compute, gather
from envspec.stages.simulation import SimOutput, StepResult
from envspec.types import Array, Namespace

if TYPE_CHECKING:
    from envspec.stages.draws import Draws
    from envspec.stages.episodes import EpisodeState

METRICS = "metrics"


class MetricState(NamedTuple):
    """One metric in each lane's episode so far.

    Attributes:
        value: The reduced value, which is zero until a sample comes.
        samples: How many samples have come.
    """

    value: Array
    samples: Array


MetricStates = dict[str, MetricState]


@dataclass(frozen=True, eq=False)
class MetricsStage(Stage[MetricStates]):
    """Keeps each metric's value up to date.

    Attributes:
        metrics: The metrics by name.
        signals: Computes the signals that they read, if they read any.
        action_repeat: The env steps for each policy step.
    """

    metrics: dict[str, BoundMetric]
    signals: BoundFormulas | None
    action_repeat: int

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[MetricStates, SimOutput]:
        zero = xp.zeros(len(number))
        return {name: MetricState(zero, zero) for name in self.metrics}, output

    def after_step(
        self, xp: Namespace, state: MetricStates, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[MetricStates, StepResult]:
        old, samples = state, dict(result.metric_samples)
        channels = {"reward": result.reward / self.action_repeat} | result.output.channels
        if self.signals:
            of_step = {"reward": result.reward, "done": result.terminated | result.truncated}
            channels |= compute(xp, self.signals, channels | of_step)
        for name, metric in self.metrics.items():
            if not metric.is_sampled_by_env:
                sample = gather(xp, (metric.feed,), channels)
                samples[name] = sample.repeat(self.action_repeat, axis=1) if self.action_repeat > 1 else sample
        new = {name: _added(xp, metric.reduce, old[name], samples[name]) for name, metric in self.metrics.items()}
        return new, result


def metric_values(episode: EpisodeState) -> dict[str, Array]:
    """Read the metrics of some episodes.

    Args:
        episode: The episodes so far.

    Returns:
        Each metric's value by its name. The arrays are the state's own.
    """
    states = cast(MetricStates, episode.stage_states.get(METRICS, {}))
    return {name: state.value for name, state in states.items()}


def _added(xp: Namespace, reduction: str, old: MetricState, samples: Array) -> MetricState:
    """Add one policy step's samples, which have a column for each env step. NaN marks a step that gave none."""
    samples = samples.astype(old.value.dtype)
    is_given = xp.isfinite(samples)
    if xp is np and samples.shape[1] == 1 and reduction in ("sum", "last") and is_given.all():  # as a task's terms are
        return MetricState(old.value + samples[:, 0] if reduction == "sum" else samples[:, 0], old.samples + 1)
    new = is_given.sum(axis=1).astype(old.samples.dtype)
    count, total = old.samples + new, xp.where(is_given, samples, 0).sum(axis=1)
    if reduction == "sum":
        value = old.value + total
    elif reduction == "mean":
        value = old.value + (total - new * old.value) / xp.maximum(count, 1)
    elif reduction == "max":
        value = xp.where(is_given, samples, -xp.inf).max(axis=1)
        value = xp.where(old.samples > 0, xp.maximum(old.value, value), value)
    else:
        value = samples[xp.arange(len(samples)), samples.shape[1] - 1 - is_given[:, ::-1].argmax(axis=1)]
    return MetricState(xp.where(new > 0, value, old.value), count)
