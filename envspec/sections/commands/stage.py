"""Draws each command when it is due, and provides it as the channel `command.NAME`.

A command changes at the end of a step. The stages that follow still see the one that the policy saw, and only the
observation shows the new one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.arrays import join, select
from envspec.expressions.rotations import angle_between
from envspec.physics.quaternions import IDENTITY
from envspec.spec.nodes import Address
from envspec.stages.channels import Channels
from envspec.stages.draws import Draws
from envspec.stages.orientations import rotation_of, rotations
from envspec.stages.simulation import SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class BoundCommand(NamedTuple):
    """The addresses of one command's draws: its values, the wait until its next draw, and its chance of all zeros.

    An orientation has no `values`, and `turn` is the address of its largest angle.
    """

    values: tuple[Address, ...]
    every: Address
    zero: Address
    turn: Address | None = None


def trigger_of(channel: str) -> str:
    """Name the channel in which a later stage says, after each step, whether a command's `when` is true."""
    return f"when {channel}"


class CommandState(NamedTuple):
    """One command in each lane: what the latest observation shows, and the number of the one that shows the next."""

    values: Array
    next_draw: Array


CommandStates = dict[str, CommandState]


@dataclass(frozen=True)
class CommandsStage(Stage[CommandStates]):
    """Keeps the commands up to date. They and their states go by the names of their channels."""

    commands: dict[str, BoundCommand]

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[CommandStates, SimOutput]:
        states = {channel: _drawn(xp, command, 0, draws) for channel, command in self.commands.items()}
        return states, output.with_channels(_channels(states))

    def first_draws(self, state: CommandStates) -> dict[str, Array]:
        drawn: dict[str, Array] = {}
        for channel, command in self.commands.items():
            values = state[channel].values
            drawn |= {".".join(address): values[:, column] for column, address in enumerate(command.values)}
            if command.turn:
                drawn[".".join(command.turn)] = angle_between(np, IDENTITY, np.asarray(values))[:, 0]
        return drawn

    def after_step(
        self, xp: Namespace, state: CommandStates, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[CommandStates, StepResult]:
        new = {}
        for channel, old in state.items():
            is_due = step_count >= old.next_draw
            new[channel] = select(xp, is_due, _drawn(xp, self.commands[channel], step_count, draws), old)
        return new, result.with_channels(_channels(state))._replace(next_channels=_channels(new))

    def before_observation(
        self, xp: Namespace, state: CommandStates, channels: Channels, draws: Draws
    ) -> tuple[CommandStates, Channels]:
        new = {}
        for channel, command in self.commands.items():
            if trigger_of(channel) in channels:
                is_due = channels[trigger_of(channel)][:, 0] != 0
                new[channel] = select(xp, is_due, _drawn(xp, command, channels["time"], draws), state[channel])
        if not new:
            return state, channels
        return state | new, channels | _channels(new)


def _drawn(xp: Namespace, command: BoundCommand, now: Array | int, draws: Draws) -> CommandState:
    is_zero = draws[command.zero] >= 1
    if command.turn:
        values = rotations(xp, xp.where(is_zero, 0, draws[command.turn]), draws[rotation_of(command.turn)])
    else:
        values = xp.where(is_zero, 0, join(xp, [draws[address] for address in command.values]))
    wait = draws[command.every][:, 0].astype(np.int32)
    return CommandState(values, now + wait)


def _channels(states: CommandStates) -> dict[str, Array]:
    return {channel: state.values for channel, state in states.items()}
