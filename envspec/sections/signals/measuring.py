"""Takes the measurements: each is a signal's true value, after an observation term's noise, bias and delay.

A measurement is taken for the reward, and again for the observation, which may have the next command. Both times it has
the same draws and the same queue. Like the memory of `previous`, the queue moves on only when an observation is made.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from envspec.sections.signals.stage import SignalsStage
from envspec.spec.nodes import Address
from envspec.stages.channels import BoundFormulas, Channels, compute
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.stages.term_stages import StageMemory, TermStage
from envspec.types import Array, Namespace


class Measurement(NamedTuple):
    """One measurement, which becomes a channel. `truth` computes what it measures, under that channel's name."""

    channel: str
    truth: BoundFormulas
    errors: tuple[TermStage, ...]


class MeasuringState(NamedTuple):
    """The memory of `previous`, and the queue of each delay. Either may be None, as the queues are at the start."""

    previous: Array | None
    queues: dict[Address, Array] | None


@dataclass(frozen=True, eq=False)
class MeasuringStage(Stage[MeasuringState | None]):
    """Stands in for the stage of the `signals`, as a measurement may read `previous`, and a signal a measurement.

    Attributes:
        measurements: All of them. Each comes after those that it is computed from.
        for_stages: Those that the objective or a metric needs.
    """

    signals: SignalsStage
    measurements: tuple[Measurement, ...]
    for_stages: tuple[Measurement, ...]

    acts_only_before = True

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[MeasuringState | None, SimOutput]:
        previous, output = self.signals.after_reset(xp, output, number, draws)
        return _state(previous, {}), output

    def after_step(
        self, xp: Namespace, state: MeasuringState | None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[MeasuringState | None, StepResult]:
        previous, queues = state or (None, None)
        _, result = self.signals.after_step(xp, previous, result, step_count, draws)
        channels = _measured(xp, self.for_stages, result.output.channels, draws, StageMemory(queues, {}))
        return state, result.with_channels(channels)

    def before_observation(
        self, xp: Namespace, state: MeasuringState | None, channels: Channels, draws: Draws
    ) -> tuple[MeasuringState | None, Channels]:
        previous, queues = state or (None, None)
        memory = StageMemory(queues, {})
        channels = _measured(xp, self.measurements, channels, draws, memory)
        previous, channels = self.signals.before_observation(xp, previous, channels, draws)
        return _state(previous, memory.kept), channels


def _measured(
    xp: Namespace, measurements: Iterable[Measurement], channels: Channels, draws: Draws, memory: StageMemory
) -> Channels:
    channels = dict(channels)
    for channel, truth, errors in measurements:
        values = compute(xp, truth, channels)[channel]
        for stage in errors:
            values = stage.apply(xp, values, draws, memory)
        channels[channel] = values
    return channels


def _state(previous: Array | None, queues: dict[Address, Array]) -> MeasuringState | None:
    """Without a state, the host engine can start episodes faster."""
    if previous is None and not queues:
        return None
    return MeasuringState(previous, queues or None)
