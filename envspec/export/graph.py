"""Collects the nodes of an ONNX graph. A tensor goes by its name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from envspec.version import __version__

OPSET = 18
FORMAT = "envspec-policy"
BATCH = "batch"

Shape = tuple[int, ...]
"""The shape of a tensor, without its batch axis."""


class Graph:
    """A graph under construction. All of its inputs and outputs are float32, with the batch first."""

    def __init__(self) -> None:
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._opsets = {"": OPSET}
        self._known: dict[object, str] = {}

    def input(self, name: str, shape: Shape, description: str) -> str:
        """Declare an input, and return its values with one flat row for each lane."""
        self._inputs.append(_declaration(name, shape, description))
        return name if len(shape) == 1 else self.node("Flatten", name, axis=1)

    def constant(self, values: np.ndarray) -> str:
        """Add a constant, unless the graph has it."""
        key = (values.dtype.str, values.shape, values.tobytes())
        if key not in self._known:
            self._known[key] = f"constant/{len(self._known)}"
            self._constants.append(numpy_helper.from_array(values, self._known[key]))
        return self._known[key]

    def node(self, operator: str, *operands: str | Sequence[int], **attributes: Any) -> str:
        """Add an ONNX operator with one result, unless the graph computes that already.

        A list among the operands stands for a constant of integers, such as a shape.
        """
        tensors = [each if isinstance(each, str) else self.constant(np.array(each, np.int64)) for each in operands]
        key = (operator, *tensors, repr(attributes))
        if key not in self._known:
            self._known[key] = f"{operator}/{len(self._known)}"
            self._nodes.append(helper.make_node(operator, tensors, [self._known[key]], **attributes))
        return self._known[key]

    def for_each_lane(self, row: np.ndarray) -> str:
        """Repeat a constant of shape (1, width) for the whole batch."""
        batch = self.node("Shape", self._inputs[0].name, end=1)
        return self.node("Expand", self.constant(row), self.node("Concat", batch, [1], axis=0))

    def include(self, model: onnx.ModelProto, tensors: Sequence[str]) -> list[str]:
        """Copy in a graph of this opset or a later one, give it a tensor for each input, and return its outputs."""
        other = onnx.compose.add_prefix(model, "network/").graph
        for tensor, own in zip(tensors, other.input, strict=True):
            self._nodes.append(helper.make_node("Identity", [tensor], [own.name]))
        for part in (*other.node, *other.initializer):
            part.ClearField("metadata_props")  # PyTorch notes the paths of the source files there
        self._nodes += other.node
        self._weights += other.initializer
        for each in model.opset_import:
            self._opsets[each.domain] = max(each.version, self._opsets.get(each.domain, 0))
        return [each.name for each in other.output]

    def finish(self, name: str, outputs: Mapping[str, tuple[str, Shape, str]]) -> onnx.ModelProto:
        """Declare the outputs, each with its tensor of flat rows, its shape and what it holds; and return the model."""
        declared = []
        for output, (tensor, shape, description) in outputs.items():
            shaped = tensor if len(shape) == 1 else self.node("Reshape", tensor, [-1, *shape])
            self._nodes.append(helper.make_node("Identity", [shaped], [output]))
            declared.append(_declaration(output, shape, description))
        used = {tensor for node in self._nodes for tensor in node.input}
        constants = [each for each in self._constants if each.name in used]
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, declared, constants + self._weights),
            opset_imports=opsets,
            ir_version=helper.find_min_ir_version_for(opsets, ignore_unknown=True),  # so that old runtimes open it
            producer_name="envspec",
            producer_version=__version__,
        )


def _declaration(name: str, shape: Shape, description: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [BATCH, *shape], description)
