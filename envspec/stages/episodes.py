"""An episode's life in three pure functions: `begin`, then `prepare` and `conclude` around each step of the env.

Both engines run these. An engine adds only the env itself, and the moment at which a lane starts again.
"""

from typing import Any, NamedTuple

import numpy as np

from envspec.plan.plan import Array, Feed, Plan
from envspec.spec.nodes import Address
from envspec.stages import actions
from envspec.stages.arrays import Namespace, flat, join, never, repeated, select, tree_map, where
from envspec.stages.draws import Start
from envspec.stages.metrics import Tally, tally
from envspec.stages.observations import Disturbance, Inputs, Memory, observe
from envspec.stages.pushes import Timer, push_now, start_timers

ACTION_DELAY = ("actions", "delay")
_LARGEST = 3.4028234e38  # anything larger would be infinite once it is cast to float32
_CARRIED = ("action", "reward", "done")


class Episode(NamedTuple):
    start: Start
    age: Array
    total: Array  # the raw return so far
    discounted: Array  # None unless rewards are normalized
    broken: Array  # its start was not finite
    memory: Memory
    mask: Array | None
    queue: Any
    timers: dict[str, Timer]
    tallies: dict[str, Tally]
    carried: dict[str, Array]  # the last action, reward and done, which the trial's next episode starts from


class Command(NamedTuple):
    action: Any
    pushes: dict[str, Array]
    illegal: Array | None
    skipped: Array  # lanes that end without a step of the env
    not_finite: Array  # those of them whose start or action is the reason


class Reading(NamedTuple):
    """What the env shows after a reset or a step."""

    channels: dict[str, Array]
    finite: Array  # its qpos and qvel


class Outcome(NamedTuple):
    reading: Reading
    reward: Array
    terminated: Array
    truncated: Array
    samples: dict[str, Array]  # for each metric


class Ending(NamedTuple):
    reward: Array  # raw
    terminated: Array
    truncated: Array
    void: Array  # lanes whose step showed nothing: a NaN, or an action that was refused
    faults: dict[str, Array]  # which lanes had each fault


def params(plan: Plan, draws: Array) -> dict[str, Array]:
    return {name: draws[:, plan.episode_draws.columns["randomize", name]] for name in plan.params}


def inherited(xp: Namespace, plan: Plan, episode: Episode, number: Array) -> dict[str, Array]:
    """What episode `number` takes over from the one before it: nothing, unless both are in one trial."""
    return {name: where(xp, number % plan.trial == 0, 0, values) for name, values in episode.carried.items()}


def begin(
    xp: Namespace, plan: Plan, start: Start, noise: Array, reading: Reading, carried: dict[str, Array]
) -> Episode:
    lanes, wiring = len(start.key), plan.wiring
    zero, age, no = xp.zeros(lanes), xp.zeros(lanes, np.int32), xp.zeros(lanes, bool)
    blank = {"action": xp.zeros((lanes, plan.layout.actions.width), np.float32), "reward": zero, "done": no}
    own = blank | carried | {"time": age}
    once = plan.episode_draws.split(start.draws)
    inputs = _inputs(xp, plan, reading.channels | own, once)
    broken = _diverged(xp, reading, inputs, zero)
    if not never(xp, broken):
        inputs = {key: where(xp, broken, 0, values) for key, values in inputs.items()}
    disturbance = Disturbance(once | plan.step_draws.split(noise), plan.delays, wiring.limits)
    longest = plan.delays.get(ACTION_DELAY)
    return Episode(
        start=start,
        age=age,
        total=zero,
        discounted=zero if plan.rewards.normalize else None,
        broken=broken,
        memory=observe(xp, wiring.groups, None, inputs, disturbance),
        mask=_mask(xp, plan, reading),
        queue=tree_map(lambda a: repeated(xp, a, longest + 1), no_action(xp, plan, lanes)) if longest else None,
        timers=start_timers(xp, plan, once),
        tallies={name: Tally(zero, zero) for name in wiring.metrics},
        carried={name: own[name] for name in _CARRIED if plan.trial > 1},
    )


def draws_now(plan: Plan, episode: Episode, noise: Array) -> dict[Address, Array]:
    """The episode's draws and this step's, by address."""
    return plan.episode_draws.split(episode.start.draws) | plan.step_draws.split(noise)


def prepare(
    xp: Namespace, plan: Plan, episode: Episode, action: Any, drawn: dict[Address, Array], outside: Array | None = None
) -> tuple[Episode, Command]:
    """What the env is to do in this step. `outside` marks the lanes whose action is beyond its range, if any may be."""
    layout, not_finite, illegal = plan.layout.actions, episode.broken, None
    if (has_nan := actions.has_nan(xp, action)) is not None:  # an env may clip or compare it away, and never show it
        not_finite = not_finite | has_nan
    skipped = not_finite
    if mask := plan.wiring.mask:
        assert layout.levels
        illegal = actions.illegal_heads(xp, layout.levels, episode.mask, action).any(axis=1)
        if mask.on_illegal != "allow":
            skipped = skipped | illegal
        if mask.on_empty != "allow":
            skipped = skipped | _is_stuck(xp, plan, episode.mask)
    if outside is not None:
        skipped, illegal = skipped | outside, outside if illegal is None else illegal | outside
    action = actions.scaled(layout, action, drawn.get(("actions", "noise")))
    if episode.queue is not None:
        action, queue = actions.delayed(xp, episode.queue, action, drawn[ACTION_DELAY], episode.age == 0)
        episode = episode._replace(queue=queue)
    pushes: dict[str, Array] = {}
    if plan.pushes:
        pushes, timers = push_now(xp, plan, episode.timers, episode.age, drawn)
        episode = episode._replace(timers=timers)
    return episode, Command(actions.for_env(xp, layout, action), pushes, illegal, skipped, not_finite)


def conclude(
    xp: Namespace,
    plan: Plan,
    old: Episode,
    action: Any,
    command: Command,
    outcome: Outcome,
    drawn: dict[Address, Array],
) -> tuple[Episode, Ending]:
    wiring, age, faults = plan.wiring, old.age + 1, {}
    terminated, out_of_time = outcome.terminated, outcome.truncated | (age >= plan.values.length)
    mask = _mask(xp, plan, outcome.reading)
    if wiring.mask:
        stuck = _is_stuck(xp, plan, mask) & ~(terminated | out_of_time)
        terminated = terminated if wiring.mask.on_empty == "allow" else terminated | stuck

    own = {"reward": outcome.reward, "time": age}
    if old.carried or "done" in wiring.reads:
        own["done"] = terminated | out_of_time
    if old.carried or "action" in wiring.reads:
        own["action"] = actions.encoded(xp, plan.layout.actions, action)
    inputs = _inputs(xp, plan, outcome.reading.channels | own, drawn)
    diverged = _diverged(xp, outcome.reading, inputs, outcome.reward)
    memory = observe(xp, wiring.groups, old.memory, inputs, Disturbance(drawn, plan.delays, wiring.limits))
    tallies = {
        name: tally(xp, m.reduce, old.tallies[name], outcome.samples[name]) for name, m in wiring.metrics.items()
    }
    reward, carried = outcome.reward, {name: own[name] for name in old.carried}

    # A void step shows nothing new: the episode ends on what it last saw, without a reward.
    faults["nan"] = void = command.skipped | diverged
    if not never(xp, void):
        memory, mask, tallies = select(xp, void, (old.memory, old.mask, old.tallies), (memory, mask, tallies))
        reward, terminated = xp.where(void, 0, reward), terminated | void
        carried = {name: where(xp, void, name == "done", values) for name, values in carried.items()}
        faults["nan"] = xp.where(command.skipped, command.not_finite, diverged)
    if command.illegal is not None:
        faults["illegal_action"] = command.illegal
    if wiring.mask:
        faults["empty_mask"] = (stuck & ~void) | (_is_stuck(xp, plan, old.mask) & (old.age == 0))

    discounted = old.discounted * plan.rewards.normalize[0] + reward if plan.rewards.normalize else None
    total = old.total + reward
    new = Episode(old.start, age, total, discounted, old.broken, memory, mask, old.queue, old.timers, tallies, carried)
    return new, Ending(reward, terminated, out_of_time & ~terminated, void, faults)


def no_action(xp: Namespace, plan: Plan, lanes: int) -> Any:
    """A batch of zeros in the form of the policy's action."""
    return tree_map(lambda blank: xp.broadcast_to(xp.asarray(blank), (lanes, *blank.shape)), plan.wiring.blank_action)


def gather(xp: Namespace, feeds: tuple[Feed, ...], channels: dict[str, Array]) -> Array:
    if len(feeds) == 1:
        return flat(channels[feeds[0].channel])[:, feeds[0].columns]
    return join(xp, [flat(channels[name])[:, columns] for name, columns in feeds])


def _inputs(xp: Namespace, plan: Plan, channels: dict[str, Array], drawn: dict[Address, Array]) -> Inputs:
    for name, term in plan.wiring.params_read.items():
        channels[name] = drawn["randomize", term]
    return {key: gather(xp, feeds, channels) for key, feeds in plan.wiring.feeds.items()}


def _diverged(xp: Namespace, reading: Reading, inputs: Inputs, reward: Array) -> Array:
    floats = [values for values in inputs.values() if values.dtype.kind == "f"]
    if xp is np:  # the usual case, in one quick call for each array
        size = float(np.vdot(reward, reward))
        for values in floats:
            size += float(np.vdot(values, values))
        if size < _LARGEST:
            return ~reading.finite
    values = xp.concatenate([reward[:, None], *floats], axis=1)
    return ~(reading.finite & (xp.abs(values) <= _LARGEST).all(axis=1))


def _mask(xp: Namespace, plan: Plan, reading: Reading) -> Array | None:
    return gather(xp, plan.wiring.mask.feeds, reading.channels) != 0 if plan.wiring.mask else None


def _is_stuck(xp: Namespace, plan: Plan, mask: Array) -> Array:
    return actions.empty_heads(xp, plan.layout.actions.levels or (), mask).any(axis=1)
