"""Builds the graph of one step: observe, run the network, and act. It traces the stages that `Runtime` runs."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import onnx

from envspec.export.from_jax import Traced, tensor_of, translate
from envspec.export.graph import Graph
from envspec.export.memory import packed, unpacked
from envspec.export.network import Network, NetworkInputs
from envspec.plan.layout import ActionLayout
from envspec.sections.actions.stage import as_source, for_env, scaled
from envspec.sections.observations.stage import ObservationState, TermKey, stacked
from envspec.stages import statistics
from envspec.stages.arrays import select
from envspec.stages.control_loop import ControlLoop
from envspec.stages.draws import NO_DRAWS
from envspec.stages.statistics import Stats
from envspec.types import Array

SENSOR_PREFIX, MASK, MEMORY = "obs.", "action_mask", "memory"
CONTROL, ACTION, NEXT_MEMORY = "control", "action", "next_memory"


class _Kept(NamedTuple):
    """What the graph's `memory` holds."""

    time: Array
    action: Array
    history: ObservationState
    signals: dict[str, Array | None]
    carry: Array | None


def build_graph(name: str, loop: ControlLoop, stats: Stats, network: Network) -> onnx.ModelProto:
    """Put the control loop around a network.

    Args:
        name: The graph's name.
        loop: The loop of the network's groups.
        stats: Training's statistics.
        network: The policy.

    Returns:
        The graph, without metadata.

    Raises:
        EnvspecError: If a part cannot be exported.
    """
    graph, actions, observe = Graph(), loop.layout.actions, partial(_observe, loop, statistics.on_host(stats))
    sensors = {
        key: Traced.of(graph.input(SENSOR_PREFIX + key, each.shape, loop.origin(each)), (1, *each.shape))
        for key, each in loop.inputs().items()
    }
    mask = graph.input(MASK, (actions.width,), "1 for each legal choice") if actions.masked else None

    # One step from an empty memory shows what there is to keep.
    action, carry = (np.zeros((1, width), np.float32) for width in (actions.width, network.carry_width))
    time = np.zeros((1, 1), np.float64)  # a float32 would stop counting after nine hours at 500 Hz
    empty = _Kept(time, action, ObservationState({}, {}), {}, carry if network.carry_width else None)
    with jax.enable_x64(True):
        blanks = {key: np.zeros(each.columns.shape, np.float32) for key, each in sensors.items()}
        _, form = jax.eval_shape(observe, blanks, empty)
        width = jax.eval_shape(packed, form).shape[1]
    memory = Traced.of(
        graph.input(MEMORY, (width,), f"zeros at an episode's start, and then {NEXT_MEMORY}"), (1, width)
    )

    groups, kept = translate(graph, lambda values, row: observe(values, unpacked(form, row)), sensors, memory)
    observations = {group: tensor_of(graph, values) for group, values in groups.items()}
    chosen, *next_carry = network.add_to(
        graph, NetworkInputs(observations, mask, kept.carry and tensor_of(graph, kept.carry))
    )
    kept = kept._replace(carry=Traced.of(next_carry[0], carry.shape) if next_carry else None)
    control, next_memory = translate(graph, partial(_act, actions), Traced.of(chosen, (1, *actions.shape)), kept)
    env_slots = [actions.slots[slot] for slot in actions.to_env] if actions.to_env else actions.slots
    outputs = {
        CONTROL: (tensor_of(graph, control), actions.shape, f"for the actuators: {', '.join(env_slots)}"),
        ACTION: (chosen, actions.shape, "the policy's own"),
        NEXT_MEMORY: (tensor_of(graph, next_memory), (width,), f"the next step's {MEMORY}"),
    }
    return graph.finish(name, outputs)


def _observe(
    loop: ControlLoop, stats: Stats, sensors: Mapping[str, Array], last: _Kept
) -> tuple[dict[str, Array], _Kept]:
    """What `Runtime.observe` does."""
    channels = {"time": last.time, "action": last.action}
    inputs: dict[TermKey, Array] = {}
    signals: dict[str, Array | None] = {}
    for key, each in loop.inputs().items():
        values = sensors[key].reshape(1, -1).astype(jnp.float64)
        channels |= {each.source: values} if each.source else {}
        inputs |= {(group.name, term.name): values for group, term in each.terms}
    for group, term in loop.terms():
        if (name := (group.name, term.name)) not in inputs:
            inputs[name], signals[term.reads] = loop.computed(jnp, term, channels, last.signals.get(term.reads))
    first = loop.observer.observe(jnp, None, inputs, NO_DRAWS)
    earlier = ObservationState(first.frames | last.history.frames, first.memory | last.history.memory)
    history = select(jnp, last.time[:, 0] == 0, first, loop.observer.observe(jnp, earlier, inputs, NO_DRAWS))
    groups = statistics.normalize(jnp, stats, stacked(jnp, loop.shown, history))
    frames = {group.name: history.frames[group.name] for group in loop.groups if group.history > 1}
    kept = last._replace(time=last.time + 1, history=history._replace(frames=frames), signals=signals)
    return {name: values.astype(jnp.float32) for name, values in groups.items()}, kept


def _act(actions: ActionLayout, action: Array, kept: _Kept) -> tuple[Array, Array]:
    """What `Runtime.act` does."""
    action = action.astype(actions.dtype)
    control = for_env(jnp, actions, scaled(jnp, actions, action)).astype(jnp.float32)
    return control, packed(kept._replace(action=as_source(jnp, actions, action)))
