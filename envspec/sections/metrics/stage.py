"""Reduces the samples of each metric over an episode's env steps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from envspec.sections.interface import Stage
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


@dataclass(frozen=True)
class MetricsStage(Stage[MetricStates]):
    """Keeps each metric's value up to date.

    Attributes:
        reductions: For each metric, "max", "last", "sum" or "mean".
    """

    reductions: dict[str, str]

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[MetricStates, SimOutput]:
        zero = xp.zeros(len(number))
        return {name: MetricState(zero, zero) for name in self.reductions}, output

    def after_step(
        self, xp: Namespace, state: MetricStates, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[MetricStates, StepResult]:
        samples = result.metric_samples
        return {name: _added(xp, how, state[name], samples[name]) for name, how in self.reductions.items()}, result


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
