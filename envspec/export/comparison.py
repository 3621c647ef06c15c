"""Runs a graph under onnxruntime beside the runtime and the trainer's own policy, and refuses it if they differ."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from envspec.errors import EnvspecError
from envspec.export.loop import ACTION, CONTROL, MASK, MEMORY, NEXT_MEMORY, SENSOR_PREFIX
from envspec.export.samples import Sensors, sensor_values
from envspec.plan.layout import ActionLayout
from envspec.policy import Policy
from envspec.runtime import Runtime
from envspec.stages.arrays import tree_map
from envspec.stages.control_loop import ControlLoop
from envspec.stages.statistics import Stats

TOLERANCE = 1e-5
_EPISODES, _FEWEST_STEPS, _TRIES = 4, 12, 200


class Step(NamedTuple):
    """One call of the graph, with a batch of one.

    Attributes:
        inputs: What it got, by name.
        outputs: What it gave.
    """

    inputs: dict[str, np.ndarray]
    outputs: dict[str, np.ndarray]


def compare(model: bytes, loop: ControlLoop, stats: Stats, policy: Policy) -> tuple[list[Step], float]:
    """Play a few episodes on made-up sensor values. The graph keeps its own memory throughout.

    Args:
        model: The graph's file.
        loop: Its control loop.
        stats: Training's statistics.
        policy: The policy, as its adapter loads it.

    Returns:
        The graph's steps, and the largest difference as a share of the output's scale.

    Raises:
        EnvspecError: If that is above `TOLERANCE`.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors only
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        steps, expected = zip(*_play(session, loop, stats, policy), strict=True)
        # All the steps once more as one batch, in which no lane may disturb another.
        batch = {name: np.concatenate([step.inputs[name] for step in steps]) for name in steps[0].inputs}
        batched = session.run([ACTION, CONTROL], batch)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):  # its errors have no class in common
            raise
        hint = "do without that operation, upgrade onnxruntime, or use the runtime"
        raise EnvspecError(f"onnxruntime cannot run the graph, so nothing was written: {error}; {hint}") from error
    largest = 0.0
    for name, together in zip((ACTION, CONTROL), batched, strict=True):
        wanted = np.array([each[name] for each in expected], float)
        found = np.array([np.concatenate([step.outputs[name] for step in steps]), together])
        difference = np.abs(found - wanted).max() / (np.abs(wanted).max() or 1)
        if not difference <= TOLERANCE:
            raise EnvspecError(
                f"the graph's {name} differs from that of the runtime with the trainer's policy by {difference:.2g} of "
                f"its scale, and {TOLERANCE:g} is allowed, so nothing was written; look for a network that samples, "
                "keeps a state of its own or has diverged, or use the runtime"
            )
        largest = max(largest, float(difference))
    return list(steps), largest


def _play(session: Any, loop: ControlLoop, stats: Stats, policy: Policy) -> Iterator[tuple[Step, dict[str, Any]]]:
    layout, rng, shown = loop.layout, np.random.default_rng(0), [group.name for group in loop.shown]
    runtime, samples = Runtime(layout, stats, shown), sensor_values(loop, stats, rng)
    unread = {group.name: np.zeros(group.shape, group.dtype) for group in layout.groups}
    names = [output.name for output in session.get_outputs()]
    (memory_width,) = (each.shape[1] for each in session.get_inputs() if each.name == MEMORY)
    for _ in range(_EPISODES):
        runtime.reset()
        memory, carry = np.zeros((1, memory_width), np.float32), policy.initial_carry(1)
        for _ in range(_FEWEST_STEPS + sum(group.history for group in loop.groups)):
            sensors, seen = _accepted(runtime, samples)
            groups = unread | (seen if len(shown) > 1 else {shown[0]: seen})
            obs = tree_map(np.array, tree_map(lambda name: [groups[name]], layout.structure))  # noqa: B023
            mask = _mask(layout.actions, rng) if layout.actions.masked else None
            action, carry = policy.act(obs, mask, np.zeros((1, 2), np.uint32), carry)

            inputs = {SENSOR_PREFIX + name: values[None] for name, values in sensors.items()} | {MEMORY: memory}
            inputs |= {} if mask is None else {MASK: mask.astype(np.float32)}
            outputs = dict(zip(names, session.run(names, inputs), strict=True))
            # Both go on from the graph's action, or rounding could grow through an observed last action.
            control = runtime.act(np.nan_to_num(outputs[ACTION][0]))
            yield Step(inputs, outputs), {ACTION: np.asarray(action)[0], CONTROL: control}
            memory = outputs[NEXT_MEMORY]


def _accepted(runtime: Runtime, samples: Iterator[Sensors]) -> tuple[Sensors, Any]:
    for sensors in itertools.islice(samples, _TRIES):
        try:
            return sensors, runtime.observe(sensors)
        except EnvspecError as error:
            refusal = error
    raise EnvspecError(
        f"the graph cannot be checked, as the runtime refused {_TRIES} made-up sensor values ({refusal}); "
        "keep the expression finite for any values, for instance with clip or maximum"
    )


def _mask(actions: ActionLayout, rng: np.random.Generator) -> np.ndarray:
    """A random mask that leaves each head a choice."""
    heads = [rng.random(size) for _, size in actions.levels or ()]
    return np.concatenate([head >= min(0.5, head.max()) for head in heads])[None]
