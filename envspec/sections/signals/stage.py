"""Keeps the one memory of `previous`, and computes the signals that the observation shows.

`previous(x)` is x as the last observation had it, for every reader. So the memory changes only when an observation is
made, and the reward, the terminations and the metrics read it as they read any other channel.
"""

from dataclasses import dataclass

from envspec.arrays import join
from envspec.stages.channels import BoundFormulas, Channels, compute
from envspec.stages.draws import Draws
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

SIGNALS = "signals"


@dataclass(frozen=True, eq=False)
class SignalsStage(Stage[Array | None]):
    """Its state is the memory, or None if nothing uses `previous`.

    Attributes:
        formulas: Computes the observed signals, and what each `previous` is to give next, under its channel's name.
        remembered: The columns of the memory, by the channel of each `previous`.
        columns_read: Each section that reads some of them, with those; the observations come last. In a state that 0.2
            stored, each reader has its own copy.
    """

    formulas: BoundFormulas
    remembered: dict[str, slice]
    columns_read: tuple[tuple[str, tuple[int, ...]], ...]

    acts_only_before = True

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[Array | None, SimOutput]:
        if not self.remembered:
            return None, output
        width = max(columns.stop for columns in self.remembered.values())
        memory = xp.zeros((len(number), width))
        return memory, output.with_channels(self._channels(memory))

    def after_step(
        self, xp: Namespace, state: Array | None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Array | None, StepResult]:
        if state is None:
            return None, result
        return state, result.with_channels(self._channels(state))

    def before_observation(
        self, xp: Namespace, state: Array | None, channels: Channels, draws: Draws
    ) -> tuple[Array | None, Channels]:
        values = compute(xp, self.formulas, channels)
        if self.remembered:
            state = join(xp, [values[name] for name in self.remembered])
        return state, channels | values

    def _channels(self, memory: Array) -> Channels:
        return {name: memory[:, columns] for name, columns in self.remembered.items()}
