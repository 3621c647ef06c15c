"""Turns the policy's action into the env's: kept in range, scaled, offset, disturbed, delayed, clipped and reordered.

A robot's control loop calls `scaled` and `for_env` itself, since a robot brings its own noise and delay.
"""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from envspec.arrays import enqueue, lagged, tree_map, where
from envspec.layout.layout import ActionLayout
from envspec.spec.nodes import Address
from envspec.stages.actions import for_env, scaled
from envspec.stages.draws import Draws
from envspec.stages.simulation import Control, LateAction, SimOutput
from envspec.stages.stage import Stage
from envspec.types import Array, ArrayTree, Namespace


class Latency(NamedTuple):
    """A lag in seconds, which can end between two of a policy step's `substeps`. Each of those takes `timestep`."""

    address: Address
    timestep: float
    substeps: int

    def in_substeps(self, seconds: Array) -> Array:
        """Round to whole physics steps. A half goes up, also where float32 has made it a little less."""
        return (seconds / self.timestep + 0.501).astype(np.int32)


class ActionDelay(NamedTuple):
    """The lag between the policy and the env, for which an action is kept at most `longest` policy steps.

    `address` is that of each episode's lag in policy steps, or None if there is only a latency.
    """

    address: Address | None
    longest: int
    zero_action: ArrayTree
    latency: Latency | None = None


@dataclass(frozen=True)
class ActionsStage(Stage[ArrayTree | None]):
    """Puts the env's action into the control. `errors` are the addresses of the draws that are added to each slot.

    Its state is the queue of a delay: the latest actions, oldest first.
    """

    acts_only_before = True

    layout: ActionLayout
    errors: tuple[Address, ...]
    delay: ActionDelay | None

    def after_reset(
        self, xp: Namespace, output: SimOutput, number: Array, draws: Draws
    ) -> tuple[ArrayTree | None, SimOutput]:
        if not self.delay:
            return None, output
        shape = (len(number), self.delay.longest + 1)
        queues = tree_map(lambda zero: xp.zeros((*shape, *zero.shape), xp.asarray(zero).dtype), self.delay.zero_action)
        return queues, output

    def before_step(
        self, xp: Namespace, state: ArrayTree | None, control: Control, step_count: Array, draws: Draws
    ) -> tuple[ArrayTree | None, Control]:
        action = scaled(xp, self.layout, cast(Array, control.action))  # only a delay can meet a nested action
        for address in self.errors:
            action = action + draws[address].reshape(action.shape)

        if self.delay:
            is_first = step_count == 0

            def queued(queue: Array, newest: Array) -> Array:
                newest = newest.astype(
                    queue.dtype, copy=False
                )  # a queue starts as copies of the episode's first action
                return where(xp, is_first, newest[:, None], enqueue(xp, queue, newest))

            state = tree_map(queued, state, action)
            lag = draws[self.delay.address] if self.delay.address else xp.zeros_like(step_count)[:, None]
            latency = self.delay.latency
            if latency:
                # Its whole policy steps add to the lag. During the rest, the action before still holds.
                steps, substeps = xp.divmod(latency.in_substeps(draws[latency.address]), latency.substeps)
                lag = lag + steps
                earlier = for_env(xp, self.layout, lagged(xp, cast(Array, state), lag + 1))
                control = control._replace(late=LateAction(earlier, substeps[:, 0]))
            action = tree_map(lambda queue: lagged(xp, queue, lag), state)
        return state, control._replace(action=for_env(xp, self.layout, action))
