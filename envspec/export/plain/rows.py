"""Wraps a plain network, so that each of its inputs and outputs is a flat row of float32 for each lane.

Most files fix the batch at 1 only in what they declare, and their nodes take any. That is tried, and checked against
the lanes one by one. Any other network runs once for each lane, in an ONNX `Scan`.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from envspec.export.graph import Graph
from envspec.export.plain.reading import PlainNetwork, Tensor, session_of

_TRIAL_SCALES = np.geomspace(0.01, 100, 13)  # far apart, so that a lane which leaks into another shows
_ROUNDING = 1e-4


def for_one_lane(network: PlainNetwork) -> onnx.ModelProto:
    """Give each tensor just the shape that the file declares."""
    inputs = [each._replace(lane_axis=None) for each in network.inputs]
    outputs = [each._replace(lane_axis=None) for each in network.outputs]
    return _wrapped(network._replace(inputs=inputs, outputs=outputs))


def as_one_batch(network: PlainNetwork) -> onnx.ModelProto | None:
    """Give the network all the lanes at once. None if it cannot take them, or then computes anything else."""
    if any(each.lane_axis is None for each in network.inputs):
        return None
    model = _wrapped(network)
    rng = np.random.default_rng(0)
    rows = {}
    for declared, tensor in zip(model.graph.input, network.inputs, strict=True):
        values = rng.normal(size=(len(_TRIAL_SCALES), tensor.size)) * _TRIAL_SCALES[:, None]
        rows[declared.name] = values.astype(np.float32)
    try:
        together = session_of(model).run(None, rows)
        apart = session_of(lane_by_lane(network)).run(None, rows)
    except Exception:  # onnxruntime's errors have no class in common
        return None
    return model if all(map(_agree, together, apart)) else None


def lane_by_lane(network: PlainNetwork) -> onnx.ModelProto:
    """Run the network once for each lane, without coming back to Python between them."""
    one = for_one_lane(network)
    body = onnx.compose.add_prefix(one, "lane/").graph
    for each in (*body.input, *body.output):
        each.type.tensor_type.shape.dim[0].dim_value = 1

    nodes = [helper.make_node("Constant", [], ["second"], value_ints=[1])]
    nodes += [helper.make_node("Unsqueeze", [each.name, "second"], [f"all/{each.name}"]) for each in one.graph.input]
    inputs = [f"all/{each.name}" for each in one.graph.input]
    outputs = [f"all/{each.name}" for each in one.graph.output]
    nodes.append(helper.make_node("Scan", inputs, outputs, body=body, num_scan_inputs=len(inputs)))
    nodes += [helper.make_node("Squeeze", [f"all/{each.name}", "second"], [each.name]) for each in one.graph.output]
    graph = helper.make_graph(nodes, "lanes", one.graph.input, one.graph.output)
    return helper.make_model(graph, opset_imports=one.opset_import, ir_version=one.ir_version)


def _agree(found: np.ndarray, wanted: np.ndarray) -> bool:
    scale = np.abs(wanted).max(axis=1, keepdims=True)
    return found.shape == wanted.shape and bool(np.all(np.abs(found - wanted) <= _ROUNDING * scale))


def _wrapped(network: PlainNetwork) -> onnx.ModelProto:
    graph = Graph()
    tensors = []
    for index, each in enumerate(network.inputs):
        shaped = _from_rows(graph, graph.input(f"input{index}", (each.size,), each.name), each)
        tensors.append(graph.node("Cast", shaped, to=helper.np_dtype_to_tensor_dtype(each.dtype)))

    outputs = {}
    for index, (tensor, each) in enumerate(zip(graph.include(network.model, tensors), network.outputs, strict=True)):
        rows = _to_rows(graph, graph.node("Cast", tensor, to=TensorProto.FLOAT), each)
        outputs[f"output{index}"] = (rows, (each.size,), each.name)
    return graph.finish("rows", outputs)


def _from_rows(graph: Graph, rows: str, tensor: Tensor) -> str:
    axis = tensor.lane_axis
    if axis is None:
        return graph.node("Reshape", rows, tensor.shape)
    others = [other for other in range(len(tensor.shape)) if other != axis]
    lanes_first = graph.node("Reshape", rows, [-1, *(tensor.shape[other] for other in others)])
    return graph.node("Transpose", lanes_first, perm=np.argsort([axis, *others]).tolist()) if axis else lanes_first


def _to_rows(graph: Graph, values: str, tensor: Tensor) -> str:
    axis = tensor.lane_axis
    if axis:
        others = [other for other in range(len(tensor.shape)) if other != axis]
        values = graph.node("Transpose", values, perm=[axis, *others])
    return graph.node("Reshape", values, [-1, tensor.size])
