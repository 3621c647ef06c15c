"""Computes the sources from the arrays that the simulation has read, for the later stages to find as channels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import by_column
from envspec.sources.base import Remembering, Source
from envspec.sources.view import Physics
from envspec.stages.channels import Channels
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class ArrayPlace(NamedTuple):
    """Where the stage finds one array of the view: in the simulation's `channel`, with the form of `nominal`.

    A field of the model that no lane can change has no channel, and `nominal` is its values.
    """

    channel: str | None
    nominal: np.ndarray


@dataclass(frozen=True, eq=False)
class SourcesStage(Stage[Channels | None]):
    """Its state is the last value of each source that remembers, or None if there is none.

    `sources` go by the names of their channels. `places` has the arrays that they read, or more, by MuJoCo's names.
    """

    model: mujoco.MjModel
    sources: dict[str, Source]
    places: dict[str, ArrayPlace]

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[Channels | None, SimOutput]:
        values = self.read(xp, output.channels, len(number))
        memory = {}
        for name, source in self.sources.items():
            if isinstance(source, Remembering):
                memory[name] = source.first(xp, values[name])
        return memory or None, output.with_channels(values | memory)

    def after_step(
        self, xp: Namespace, state: Channels | None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Channels | None, StepResult]:
        lanes = len(step_count)
        if not self._recorded:
            return None, result.with_channels(self._copied(xp, result, lanes))

        values = self._after_last_step._copied(xp, result, lanes)
        memory = dict(state or {})
        for name, steps in self._at_each_step(xp, result, lanes).items():
            source = self.sources[name]
            if isinstance(source, Remembering):
                steps = _remembered(xp, source, memory[name], steps)
                memory[name] = steps[:, -1]
            values[name] = _combined(xp, source.over, steps)
        return memory or None, result.with_channels(values)

    def read(self, xp: Namespace, channels: Mapping[str, Array], lanes: int) -> Channels:
        """Compute every source at one moment."""
        arrays = {}
        for name, (channel, nominal) in self._own_places.items():
            if channel is None:
                arrays[name] = xp.broadcast_to(nominal, (lanes, *nominal.shape))
                continue
            # A simulation may have flattened the array, and MJX has 3x3 matrices where C MuJoCo has 9 numbers.
            values = channels[channel].reshape(lanes, *nominal.shape)
            if nominal.dtype == bool:
                values = values != 0
            arrays[name] = values

        physics = Physics(xp, self.model, arrays, lanes)
        with np.errstate(all="ignore"):  # a lane may have blown up
            return {name: source.read(physics) for name, source in self.sources.items()}

    def only(self, names: set[str]) -> "SourcesStage":
        """Leave out all sources but those of some channels."""
        kept = {name: source for name, source in self.sources.items() if name in names}
        return SourcesStage(self.model, kept, self.places)

    @cached_property
    def input_channels(self) -> set[str]:
        """The simulation's channels that the sources read."""
        return {place.channel for place in self._own_places.values() if place.channel}

    @cached_property
    def recorded_channels(self) -> set[str]:
        """Those that some source needs after each physics step."""
        return self._after_each_step.input_channels

    @cached_property
    def _own_places(self) -> dict[str, ArrayPlace]:
        return {name: self.places[name] for source in self.sources.values() for name in sorted(source.trial.arrays)}

    @cached_property
    def _recorded(self) -> set[str]:
        return {name for name, source in self.sources.items() if source.is_recorded}

    @cached_property
    def _after_last_step(self) -> "SourcesStage":
        return self.only(self.sources.keys() - self._recorded)

    @cached_property
    def _after_each_step(self) -> "SourcesStage":
        return self.only(self._recorded)

    def _copied(self, xp: Namespace, result: StepResult, lanes: int) -> Channels:
        """A source may give a part of the simulation's own array, which the next step overwrites."""
        return {name: by_column(xp, values) for name, values in self.read(xp, result.output.channels, lanes).items()}

    def _at_each_step(self, xp: Namespace, result: StepResult, lanes: int) -> Channels:
        """Read the recorded sources as (lanes, physics steps, ...), in one call that has a row for each of both."""
        recorded = result.physics_steps or {}
        count = max((steps.shape[1] for steps in recorded.values()), default=1)
        # A lane's model stays as it is through the steps.
        of_model = self.recorded_channels - recorded.keys()
        repeated = {name: xp.repeat(result.output.channels[name], count, axis=0) for name in sorted(of_model)}
        values = self._after_each_step.read(xp, recorded | repeated, lanes * count)
        return {name: rows.reshape(lanes, count, *rows.shape[1:]) for name, rows in values.items()}


def _remembered(xp: Namespace, source: Remembering, value: Array, readings: Array) -> Array:
    readings = by_column(xp, readings)
    values = []
    for step in range(readings.shape[1]):
        value = source.advance(xp, value, readings[:, step])
        values.append(value)
    return xp.stack(values, axis=1)


def _combined(xp: Namespace, over: str, steps: Array) -> Array:
    if over == "last":
        return steps[:, -1]
    if over != "mean":  # a sum's last bits would depend on the layout, and so on the number of lanes
        steps = by_column(xp, steps)
    with np.errstate(all="ignore"):
        return getattr(xp, over)(steps, axis=1)
