"""Reduces the samples of each metric over an episode's env steps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.arrays import each_within
from envspec.episodes.life import METRICS as METRICS
from envspec.plan.plan import BoundMetric
from envspec.sources.stage import SourcesStage
from envspec.stages.channels import BoundFormulas, Channels, compute, gather
from envspec.stages.draws import Draws
from envspec.stages.simulation import Samples, SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

_LARGEST = float(np.finfo(np.float64).max)


class MetricState(NamedTuple):
    """One metric in each lane so far: its reduced value, which is zero at first, and its number of samples."""

    value: Array
    samples: Array


MetricStates = dict[str, MetricState]


@dataclass(frozen=True, eq=False)
class MetricsStage(Stage[MetricStates]):
    """Keeps each metric's value up to date. A sample that is not finite ends its lane, as any other NaN does.

    Attributes:
        once: Computes the signals that have one sample for each policy step, if there are any.
        at_env_steps: Computes those that have one for each env step.
        sources: Computes the sources that the latter read.
    """

    metrics: dict[str, BoundMetric]
    once: BoundFormulas | None
    at_env_steps: BoundFormulas | None
    sources: SourcesStage | None

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[MetricStates, SimOutput]:
        zero = xp.zeros(len(number))
        return {name: MetricState(zero, zero) for name in self.metrics}, output

    def after_step(
        self, xp: Namespace, state: MetricStates, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[MetricStates, StepResult]:
        channels = result.output.channels | {"reward": result.reward, "done": result.terminated | result.truncated}
        if self.once:
            channels |= compute(xp, self.once, channels)
        by_env_step = self._by_env_step(xp, result.samples, channels) if result.samples else {}

        taken = {}
        given = {}
        for name, metric in self.metrics.items():
            if metric.sampled_channels:
                given[name] = result.samples.get(metric.feed.channel, result.samples["reward"]).is_given
                samples = gather(xp, (metric.feed,), by_env_step).reshape(given[name].shape)
            else:
                samples = gather(xp, (metric.feed,), channels)
            taken[name] = samples.astype(state[name].value.dtype, copy=metric.reduce == "last")  # which keeps them
        are_known_finite = xp is np and each_within(list(taken.values()), _LARGEST)

        new = {}
        is_finite = result.output.is_finite
        for name, metric in self.metrics.items():
            samples = taken[name]
            is_given = given.get(name)
            if not are_known_finite:
                if is_given is None:
                    is_given = xp.ones(samples.shape, bool)
                is_finite = is_finite & (xp.isfinite(samples) | ~is_given).all(axis=1)
                is_given = is_given & xp.isfinite(samples)
            new[name] = _added(xp, metric, state[name], samples, is_given)
        return new, result._replace(output=SimOutput(result.output.channels, is_finite))

    def _by_env_step(self, xp: Namespace, samples: dict[str, Samples], of_policy_step: Channels) -> Channels:
        """The channels that the metrics read at each env step, with a row for each lane and repeat."""
        is_taken = samples["reward"].is_given
        repeat = is_taken.shape[1]
        channels = {name: each.values.reshape(is_taken.size, -1) for name, each in samples.items()}
        if self.sources:
            channels |= self.sources.read(xp, channels, is_taken.size)

        needed = {metric.feed.channel for metric in self.metrics.values() if metric.sampled_channels}
        if self.at_env_steps:
            needed |= {"time", *self.at_env_steps.channels}
        if "done" in needed:
            is_last = xp.arange(repeat) == is_taken.sum(axis=1, keepdims=True) - 1
            channels["done"] = (is_last & of_policy_step["done"][:, None]).ravel()
        # The action, the commands and the like hold through the whole policy step.
        for name in sorted((needed & of_policy_step.keys()) - channels.keys()):
            channels[name] = xp.repeat(of_policy_step[name], repeat, axis=0)
        if self.at_env_steps:
            channels |= compute(xp, self.at_env_steps, channels)
        return channels


def _added(xp: Namespace, metric: BoundMetric, old: MetricState, samples: Array, is_given: Array | None) -> MetricState:
    """Add one policy step's samples, which have a column for each env step. Without flags there is just one."""
    reduction = metric.reduce
    if is_given is None:
        count = old.samples + 1
        if reduction == "sum":
            return MetricState(old.value + samples[:, 0], count)
        if reduction == "mean":
            return MetricState(old.value + (samples[:, 0] - old.value) / count, count)
        if reduction == "last":
            return MetricState(samples[:, 0], count)
        is_given = xp.ones(samples.shape, bool)

    new = is_given.sum(axis=1).astype(old.samples.dtype)
    count = old.samples + new
    total = xp.where(is_given, samples, 0).sum(axis=1)
    if reduction == "sum":
        value = old.value + metric.share * total
    elif reduction == "mean":
        value = old.value + (total - new * old.value) / xp.maximum(count, 1)
    elif reduction == "max":
        value = xp.where(is_given, samples, -xp.inf).max(axis=1)
        value = xp.where(old.samples > 0, xp.maximum(old.value, value), value)
    else:
        last_given = samples.shape[1] - 1 - is_given[:, ::-1].argmax(axis=1)
        value = samples[xp.arange(len(samples)), last_given]
    return MetricState(xp.where(new > 0, value, old.value), count)
