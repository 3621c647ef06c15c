"""Reduces the samples of each metric over an episode's env steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from envspec.plan.plan import BoundFormulas, BoundMetric
from envspec.sections.interface import Stage
from envspec.stages.channels import compute, first_memory, gather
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


class MetricsMemory(NamedTuple):
    """The state of the stage, for metrics whose signals use `previous`.

    Attributes:
        metrics: Each metric so far.
        signals: What the signals keep.
    """

    metrics: MetricStates
    signals: Array


@dataclass(frozen=True, eq=False)
class MetricsStage(Stage[MetricStates | MetricsMemory]):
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
    ) -> tuple[MetricStates | MetricsMemory, SimOutput]:
        zero = xp.zeros(len(number))
        memory = first_memory(xp, self.signals, output.channels)
        return _packed({name: MetricState(zero, zero) for name in self.metrics}, memory), output

    def after_step(
        self, xp: Namespace, state: MetricStates | MetricsMemory, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[MetricStates | MetricsMemory, StepResult]:
        (old, memory), samples = _unpacked(state), dict(result.metric_samples)
        channels = {"reward": result.reward / self.action_repeat} | result.output.channels
        if self.signals:
            of_step = {"reward": result.reward, "done": result.terminated | result.truncated}
            signals, memory = compute(xp, self.signals, channels | of_step, memory)
            channels |= signals
        for name, metric in self.metrics.items():
            if not metric.is_sampled_by_env:
                sample = gather(xp, (metric.feed,), channels)
                samples[name] = sample.repeat(self.action_repeat, axis=1) if self.action_repeat > 1 else sample
        new = {name: _added(xp, metric.reduce, old[name], samples[name]) for name, metric in self.metrics.items()}
        return _packed(new, memory), result


def _packed(metrics: MetricStates, memory: Array | None) -> MetricStates | MetricsMemory:
    """Stored states of JAX envs have the plain form, so it stays wherever it is enough."""
    return metrics if memory is None else MetricsMemory(metrics, memory)


def _unpacked(state: MetricStates | MetricsMemory) -> tuple[MetricStates, Array | None]:
    return state if isinstance(state, MetricsMemory) else (state, None)


def metric_values(episode: EpisodeState) -> dict[str, Array]:
    """Read the metrics of some episodes.

    Args:
        episode: The episodes so far.

    Returns:
        Each metric's value by its name. The arrays are the state's own.
    """
    states, _ = _unpacked(cast(MetricStates, episode.stage_states.get(METRICS, {})))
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
