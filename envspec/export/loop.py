"""Builds the graph of one step: observe, run the network, and act. It traces the control loop that `Runtime` calls."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from envspec.arrays import where
from envspec.control_loop import ControlLoop, LoopMemory
from envspec.export.from_jax import Traced, tensor_of, translate
from envspec.export.graph import Graph
from envspec.export.memory import packed, unpacked
from envspec.export.network import Network, NetworkInputs
from envspec.stages.observer import ObservationState, TermKey
from envspec.stats import statistics
from envspec.stats.statistics import Stats
from envspec.types import Array

SENSOR_PREFIX = "obs."
MASK = "action_mask"
MEMORY = "memory"
CONTROL = "control"
ACTION = "action"
NEXT_MEMORY = "next_memory"


class _Kept(NamedTuple):
    """What the graph's `memory` holds."""

    loop: LoopMemory
    carry: Array | None


def build_graph(name: str, loop: ControlLoop, stats: Stats, network: Network) -> onnx.ModelProto:
    """Put the control loop of a network's groups around that network. The graph has no metadata yet."""
    graph = Graph()
    actions = loop.layout.actions
    observe = partial(_observe, loop, statistics.on_host(stats))
    sensors = {}
    for key, each in loop.inputs().items():
        tensor = graph.input(SENSOR_PREFIX + key, each.shape, loop.origin(each))
        sensors[key] = Traced.of(tensor, (1, *each.shape))
    mask = graph.input(MASK, (actions.width,), "1 for each legal choice") if actions.masked else None

    # One step from an empty memory shows what there is to keep.
    carry = np.zeros((1, network.carry_width), np.float32)
    empty = _Kept(loop.first_memory(), carry if network.carry_width else None)
    with jax.enable_x64(True):
        blanks = {key: np.zeros(each.columns.shape, np.float32) for key, each in sensors.items()}
        _, form = jax.eval_shape(observe, blanks, empty)
        width = jax.eval_shape(packed, form).shape[1]
    stored = graph.input(MEMORY, (width,), f"zeros at an episode's start, and then {NEXT_MEMORY}")
    memory = Traced.of(stored, (1, width))

    # The loop is traced in two halves, as the network between them may be PyTorch's.
    groups, kept = translate(graph, lambda values, row: observe(values, unpacked(form, row)), sensors, memory)
    observations = {group: tensor_of(graph, values) for group, values in groups.items()}
    inputs = NetworkInputs(observations, mask, kept.carry and tensor_of(graph, kept.carry))
    chosen, *next_carry = network.add_to(graph, inputs)
    if next_carry:
        kept = kept._replace(carry=Traced.of(next_carry[0], carry.shape))
    control, next_memory = translate(graph, partial(_act, loop), Traced.of(chosen, (1, *actions.shape)), kept)

    control_shape = (len(actions.env_slots),) if actions.held else actions.shape
    outputs = {
        CONTROL: (tensor_of(graph, control), control_shape, f"for the actuators: {', '.join(actions.env_slots)}"),
        ACTION: (chosen, actions.shape, "the policy's own"),
        NEXT_MEMORY: (tensor_of(graph, next_memory), (width,), f"the next step's {MEMORY}"),
    }
    return graph.finish(name, outputs)


def _observe(
    loop: ControlLoop, stats: Stats, sensors: Mapping[str, Array], last: _Kept
) -> tuple[dict[str, Array], _Kept]:
    """Hand the graph's inputs to the loop, whose memory must keep one form from an episode's start."""
    sources: dict[str, Array] = {}
    terms: dict[TermKey, Array] = {}
    for key, each in loop.inputs().items():
        values = sensors[key].reshape(1, -1).astype(jnp.float64)
        if each.source:
            sources[each.source] = values
        terms |= {(group.name, term.name): values for group, term in each.terms}

    # A graph cannot branch. It computes the step both as an episode's first and as a later one, and the time chooses.
    memory, _ = loop.observe(jnp, last.loop._replace(history=None, signals={}), sources, terms)
    assert memory.history
    if last.loop.history:
        frames = memory.history.frames | last.loop.history.frames
        earlier = last.loop._replace(history=ObservationState(frames, last.loop.history.memory))
        later, _ = loop.observe(jnp, earlier, sources, terms)
        is_first = last.loop.time[:, 0] == 0
        memory = jax.tree.map(partial(where, jnp, is_first), memory, later)
    groups = loop.policy_input(jnp, stats, memory)

    assert memory.history
    frames = {group.name: memory.history.frames[group.name] for group in loop.groups if group.history > 1}
    memory = memory._replace(history=memory.history._replace(frames=frames))  # a lone frame is never read again
    return {name: values.astype(jnp.float32) for name, values in groups.items()}, last._replace(loop=memory)


def _act(loop: ControlLoop, action: Array, kept: _Kept) -> tuple[Array, Array]:
    memory, control = loop.act(jnp, kept.loop, action.astype(loop.layout.actions.dtype))
    return cast(Array, control).astype(jnp.float32), packed(kept._replace(loop=memory))


def with_time(memory: np.ndarray, time: int) -> np.ndarray:
    """Copy a graph's memory, and set its time, which comes first in it."""
    with jax.enable_x64(True):
        parts = np.asarray(packed(jnp.full((1, 1), time, jnp.float64)))
    return np.concatenate([parts, memory[:, parts.shape[1] :]], axis=1)
