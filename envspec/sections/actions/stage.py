"""Turns the policy's action into the env's: kept in range, scaled, offset, disturbed, delayed, clipped and reordered.

A robot's control loop calls `scaled` and `for_env` itself, since a robot brings its own noise and delay.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from envspec.plan.layout import ActionLayout
from envspec.sections.interface import Stage
from envspec.spec.nodes import Address
from envspec.stages.arrays import clip, constant, enqueue, flat, join, lagged, leaves, one_hot, tree_map, where
from envspec.stages.simulation import Control, LateAction, SimOutput
from envspec.types import Array, ArrayTree, Namespace

if TYPE_CHECKING:
    from envspec.stages.draws import Draws


class Latency(NamedTuple):
    """A lag in seconds, which can end between two physics steps of a policy step.

    Attributes:
        address: The address of each episode's draw.
        timestep: The seconds of a physics step.
        substeps: The physics steps in a policy step.
    """

    address: Address
    timestep: float
    substeps: int

    def in_substeps(self, seconds: Array) -> Array:
        """Round to whole physics steps. A half goes up, also where float32 has made it a little less.

        Args:
            seconds: Latencies.

        Returns:
            Their physics steps, as integers.
        """
        return (seconds / self.timestep + 0.501).astype(np.int32)


class ActionDelay(NamedTuple):
    """The lag between the policy and the env.

    Attributes:
        address: The address of each episode's lag in policy steps, or None if there is only a latency.
        longest: The most policy steps for which an action must be kept.
        zero_action: Zeros in the form of one lane's action.
        latency: A further lag, if there can be one.
    """

    address: Address | None
    longest: int
    zero_action: ArrayTree
    latency: Latency | None = None


@dataclass(frozen=True)
class ActionsStage(Stage[ArrayTree | None]):
    """Puts the env's action into the control. Its state is the queue of a delay: the latest actions, oldest first.

    Attributes:
        layout: The policy's slots and their calibration.
        errors: The addresses of the draws that are added to each slot.
        delay: The lag, if there can be one.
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
        return tree_map(
            lambda zero: xp.zeros((*shape, *zero.shape), xp.asarray(zero).dtype), self.delay.zero_action
        ), output

    def before_step(
        self, xp: Namespace, state: ArrayTree | None, control: Control, step_count: Array, draws: Draws
    ) -> tuple[ArrayTree | None, Control]:
        action = scaled(xp, self.layout, cast(Array, control.action))  # only a delay can meet a nested action
        for address in self.errors:
            action = action + draws[address].reshape(action.shape)
        if self.delay:
            is_first = step_count == 0
            lag = draws[self.delay.address] if self.delay.address else xp.zeros_like(step_count)[:, None]

            def queued(queue: Array, newest: Array) -> Array:
                newest = newest.astype(queue.dtype)  # a queue starts as copies of the episode's first action
                return where(xp, is_first, newest[:, None], enqueue(xp, queue, newest))

            state = tree_map(queued, state, action)
            if latency := self.delay.latency:
                steps, substeps = xp.divmod(latency.in_substeps(draws[latency.address]), latency.substeps)
                lag = lag + steps
                earlier = for_env(xp, self.layout, lagged(xp, cast(Array, state), lag + 1))
                control = control._replace(late=LateAction(earlier, substeps[:, 0]))
            action = tree_map(lambda queue: lagged(xp, queue, lag), state)
        return state, control._replace(action=for_env(xp, self.layout, action))


def within_range(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Clip a batch of the policy's actions to `actions.range`, if the spec has one."""
    return clip(xp, action, *layout.range) if layout.range else action


def scaled(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Apply the range, the scale and the offset. A nested or a discrete action has none, and comes back as it is."""
    action = within_range(xp, layout, action)
    if layout.scale:
        action = action * constant(layout.scale).reshape(layout.shape)
    if layout.offset:  # an env that takes float64 may need it to tell a small action from a large offset
        dtype = "float64" if layout.dtype == "float64" else "float32"
        action = action + constant(layout.offset, dtype).reshape(layout.shape)
    return action


def for_env(xp: Namespace, layout: ActionLayout, action: Array) -> Array:
    """Apply the clip, and put the slots in the env's order.

    Args:
        xp: The array library.
        layout: The policy's slots and their calibration.
        action: A batch of actions from `scaled`.

    Returns:
        The actions that the env gets.
    """
    if layout.clip:
        action = clip(xp, action, *layout.clip)
    elif layout.clip_ends is not None:
        action = clip(xp, action, *layout.clip_ends.astype(action.dtype).reshape(2, *layout.shape))
    return action[:, constant(layout.to_env, "int32")] if layout.to_env else action


def as_source(xp: Namespace, layout: ActionLayout, action: ArrayTree) -> Array:
    """Encode the policy's action as the source `action` gives it.

    Args:
        xp: The array library.
        layout: The policy's slots.
        action: A batch of the policy's actions.

    Returns:
        A row of float32 for each lane, with discrete values one-hot.
    """
    values = join(xp, [flat(leaf) for leaf in leaves(action)])
    values = within_range(xp, layout, values)
    return one_hot(xp, values, layout.levels) if layout.levels else values.astype(np.float32)
