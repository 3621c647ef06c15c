"""Decides at each step which pushes act, and how hard. The simulation then applies them to the bodies."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from envspec.arrays import spread
from envspec.spec.nodes import Address
from envspec.stages.draws import Draws
from envspec.stages.simulation import Control, SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace


class BoundPush(NamedTuple):
    """One push, with its names resolved and the addresses of its draws."""

    name: str
    kind: str  # "force" or "velocity"
    bodies: tuple[int, ...]
    axes: tuple[int, ...]  # among x, y, z, roll, pitch and yaw
    strengths: dict[Address, int]  # the number of draws of each of its distributions
    direction: Address | None
    every: Address
    duration: Address
    # Sorts the draws of several distributions by body and then by axis. With a direction, a body has only one.
    order: np.ndarray | None = None
    off_draws: dict[Address, np.ndarray] | None = None  # with `nominal`: what each distribution draws while it is off


class PushTimer(NamedTuple):
    """The state of one push in each lane."""

    next_start: Array  # the step at which it next begins
    end: Array  # the step at which the last one stops
    strength: Array  # that of the last one, for each body and axis


PushTimers = dict[str, PushTimer]


@dataclass(frozen=True)
class PushesStage(Stage[PushTimers]):
    """Adds the pushes that are due to each step's control."""

    pushes: tuple[BoundPush, ...]
    bodies: dict[str, list[int]]  # for each kind of push, all the bodies that get one, as the control's rows
    shown: dict[str, int]  # the widths of the pushes that the spec reads as a source; one that is off reads zero

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[PushTimers, SimOutput]:
        timers = {}
        for push in self.pushes:
            wait = draws.of_episode(push.every).astype(np.int32)
            strength = xp.zeros((len(wait), len(push.bodies) * len(push.axes)), np.float32)
            timers[push.name] = PushTimer(wait, xp.zeros_like(wait), strength)
        return timers, output.with_channels(self._channels(xp, timers, xp.zeros_like(number)))

    def before_step(
        self, xp: Namespace, state: PushTimers, control: Control, step_count: Array, draws: Draws
    ) -> tuple[PushTimers, Control]:
        now = step_count[:, None]
        timers = {}
        totals = dict[str, Array]()
        for push in self.pushes:
            old = state[push.name]
            is_due = old.next_start == now
            timer = PushTimer(
                xp.where(is_due, now + draws.of_step(push.every).astype(np.int32), old.next_start),
                xp.where(is_due, now + draws.of_step(push.duration).astype(np.int32), old.end),
                xp.where(is_due, _drawn_strength(xp, push, draws), old.strength),
            )
            timers[push.name] = timer

            # The control has a row of six axes for each body that any push of this kind acts on.
            bodies = self.bodies[push.kind]
            cells = np.array([6 * bodies.index(body) + axis for body in push.bodies for axis in push.axes])
            acting = xp.where(now < timer.end, timer.strength, 0)
            placed = spread(xp, acting, cells, np.zeros(6 * len(bodies), np.float32)).reshape(len(now), -1, 6)
            totals[push.kind] = totals.get(push.kind, 0) + placed
        return timers, control._replace(pushes=totals)

    def after_step(
        self, xp: Namespace, state: PushTimers, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[PushTimers, StepResult]:
        if not self.shown:
            return state, result
        return state, result.with_channels(self._channels(xp, state, step_count))

    def _channels(self, xp: Namespace, timers: PushTimers, step_count: Array) -> dict[str, Array]:
        """What each push has done in the step that led to this observation."""
        channels = {}
        for name, width in self.shown.items():
            if name in timers:
                has_acted = step_count[:, None] <= timers[name].end
                channels[f"push.{name}"] = xp.where(has_acted, timers[name].strength, 0)
            else:
                channels[f"push.{name}"] = xp.zeros((len(step_count), width), np.float32)
        return channels


def _drawn_strength(xp: Namespace, push: BoundPush, draws: Draws) -> Array:
    """This step's draw for each body and axis, with the axes varying fastest."""
    parts = [draws.of_step(address) for address in push.strengths]
    strength = parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1)[:, push.order]
    if not push.direction:
        return strength
    direction = draws.of_step(push.direction).reshape(len(strength), len(push.bodies), -1)
    direction = direction / xp.linalg.norm(direction, axis=2, keepdims=True)
    return (strength[:, :, None] * direction).reshape(len(strength), -1)
