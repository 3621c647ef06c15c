"""A plain network as a part of an exported graph, and as a policy that onnxruntime plays."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from envspec.adapters.groups import by_group
from envspec.evaluation.playing import in_whole_blocks
from envspec.export.graph import Graph
from envspec.export.network import Network, NetworkInputs
from envspec.export.plain.reading import PlainNetwork, read_network, session_of
from envspec.export.plain.rows import as_one_batch, for_one_lane, lane_by_lane
from envspec.layout.layout import ActionLayout, Layout
from envspec.policy import Policy


def load(path: Path, layout: Layout) -> Policy:
    """Open a network to play any number of lanes."""
    plain = read_network(path, layout)
    batched = as_one_batch(plain)
    if batched:
        return in_whole_blocks(_policy(_network(plain, batched, layout), layout))
    return _policy(_network(plain, lane_by_lane(plain), layout), layout)


def load_to_export(path: Path, layout: Layout) -> tuple[Network, Policy]:
    """Open a network for a graph, and as the policy to compare that with, which takes one lane as the file does."""
    plain = read_network(path, layout)
    network = _network(plain, as_one_batch(plain) or lane_by_lane(plain), layout)
    return network, _policy(_network(plain, for_one_lane(plain), layout), layout)


def _network(plain: PlainNetwork, in_rows: onnx.ModelProto, layout: Layout) -> Network:
    """The carry has the states side by side."""
    sizes = [state.size for state in plain.inputs[1:]]
    actions = layout.actions

    def add_to(graph: Graph, inputs: NetworkInputs) -> list[str]:
        states = _pieces(graph, inputs.carry, sizes) if inputs.carry else []
        action, *states = graph.include(in_rows, [inputs.groups[plain.group.name], *states])
        if plain.outputs[0].size != len(actions.slots):
            action = _best_choices(graph, action, inputs.mask, actions)
        return [action, graph.node("Concat", *states, axis=1)] if states else [action]

    return Network([plain.group.name], add_to, sum(sizes))


def _pieces(graph: Graph, rows: str, sizes: list[int]) -> list[str]:
    ends = np.cumsum(sizes).tolist()
    return [graph.node("Slice", rows, [end - size], [end], [1]) for end, size in zip(ends, sizes, strict=True)]


def _best_choices(graph: Graph, scores: str, mask: str | None, actions: ActionLayout) -> str:
    """Take each slot's legal choice with the highest score."""
    assert actions.levels
    if mask:
        is_legal = graph.node("Cast", mask, to=TensorProto.BOOL)
        scores = graph.node("Where", is_legal, scores, graph.constant(np.array(-np.inf, np.float32)))
    firsts, sizes = np.array(actions.levels).T
    best = [graph.node("ArgMax", head, axis=1) for head in _pieces(graph, scores, sizes.tolist())]
    choices = graph.node("Add", graph.node("Concat", *best, axis=1), firsts.tolist())
    return graph.node("Cast", choices, to=TensorProto.FLOAT)


def _policy(network: Network, layout: Layout) -> Policy:
    (name,) = network.groups
    actions = layout.actions
    graph = Graph()
    inputs = NetworkInputs(
        groups={name: graph.input("obs", (int(np.prod(layout.group(name).shape)),), "")},
        mask=graph.input("mask", (actions.width,), "") if actions.masked else None,
        carry=graph.input("carry", (network.carry_width,), "") if network.carry_width else None,
    )
    shapes = {"action": actions.shape, "next_carry": (network.carry_width,)}
    tensors = zip(shapes.items(), network.add_to(graph, inputs), strict=False)
    session = session_of(graph.finish("policy", {key: (tensor, shape, "") for (key, shape), tensor in tensors}))

    def act(obs: Any, mask: Any, key: Any, carry: Any) -> tuple[Any, Any]:
        given = {"obs": by_group(layout.structure, obs)[name], "mask": mask, "carry": carry}
        rows = {
            key: np.asarray(each, np.float32).reshape(len(each), -1) for key, each in given.items() if each is not None
        }
        action, *next_carry = session.run(None, rows)
        return action, next_carry[0] if next_carry else None

    return Policy(act, partial(_zeros, network.carry_width)) if network.carry_width else Policy(act)


def _zeros(width: int, lanes: int) -> np.ndarray:
    return np.zeros((lanes, width), np.float32)
