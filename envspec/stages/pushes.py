"""When pushes come, and how hard."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envspec.plan.plan import Array, BoundPush, Plan
from envspec.spec.nodes import Address
from envspec.stages.arrays import Namespace, spread


class Timer(NamedTuple):
    starts: Array  # the step of the next push
    ends: Array  # the step at which the last one stops
    strength: Array


def start_timers(xp: Namespace, plan: Plan, drawn: Mapping[Address, Array]) -> dict[str, Timer]:
    def timer(push: BoundPush) -> Timer:
        wait = drawn["pushes", push.name, "every"].astype(np.int32)
        return Timer(wait, xp.zeros_like(wait), xp.zeros((len(wait), len(push.bodies) * len(push.axes)), np.float32))

    return {push.name: timer(push) for push in plan.pushes}


def push_now(
    xp: Namespace, plan: Plan, timers: dict[str, Timer], age: Array, drawn: Mapping[Address, Array]
) -> tuple[dict[str, Array], dict[str, Timer]]:
    """For each kind of push, (lanes, pushed bodies, 6) for this step; and the new timers."""
    now, totals, timers = age[:, None], dict[str, Array](), dict(timers)
    for push in plan.pushes:
        timer, here = timers[push.name], ("pushes", push.name)
        due = timer.starts == now
        timers[push.name] = timer = Timer(
            xp.where(due, now + drawn[*here, "every"].astype(np.int32), timer.starts),
            xp.where(due, now + drawn[*here, "duration"].astype(np.int32), timer.ends),
            xp.where(due, _strength(xp, push, drawn), timer.strength),
        )
        bodies = plan.pushed_bodies(push.kind)
        cells = np.array([6 * bodies.index(body) + axis for body in push.bodies for axis in push.axes])
        placed = spread(xp, xp.where(now < timer.ends, timer.strength, 0), cells, np.zeros(6 * len(bodies), np.float32))
        totals[push.kind] = totals.get(push.kind, 0) + placed.reshape(len(age), -1, 6)
    return totals, timers


def _strength(xp: Namespace, push: BoundPush, drawn: Mapping[Address, Array]) -> Array:
    strength = drawn["pushes", push.name, push.kind]
    if not push.random_direction:
        return strength
    direction = drawn["pushes", push.name, "direction"].reshape(len(strength), len(push.bodies), -1)
    direction = direction / xp.linalg.norm(direction, axis=2, keepdims=True)
    return (strength[:, :, None] * direction).reshape(len(strength), -1)
