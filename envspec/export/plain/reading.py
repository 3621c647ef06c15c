"""Reads a network's file, and matches its inputs and outputs with the spec's layout."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, inliner, version_converter
from onnxscript import optimizer

from envspec.adapters.groups import groups_by_role
from envspec.errors import EnvspecError, listing
from envspec.export.graph import FORMAT, OPSET
from envspec.layout.layout import GroupLayout, Layout

_SAMPLING = ("Random", "Multinomial", "Bernoulli")
_SIDE = re.compile(r"(?<![a-z])(in|out|input|output|next|new|prev|last)(?![a-z])|[^a-z0-9]")


class Tensor(NamedTuple):
    """An input or an output, with the shape that it has for one lane, and the axis that is likely that of the batch."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    lane_axis: int | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.name!r} {self.shape}"


class PlainNetwork(NamedTuple):
    """A network that fits a layout, and reads its `group`.

    Its `inputs` are the observation and then the states, and its `outputs` the action and then the next states. The
    `model` has just those, in that order.
    """

    model: onnx.ModelProto
    group: GroupLayout
    inputs: list[Tensor]
    outputs: list[Tensor]


def read_network(path: Path, layout: Layout) -> PlainNetwork:
    """Open a file with any weights that lie beside it, and refuse a network that does not fit the layout."""
    with _refusing(f"cannot read {path} as ONNX", "export the network again, and keep any file of weights beside it"):
        model = onnx.load(path)
        if not (model.graph.input and model.graph.output):
            raise ValueError("it has no inputs or no outputs")
    if any(entry.key == "format" and entry.value == FORMAT for entry in model.metadata_props):
        raise EnvspecError(
            f"--policy {path}: an exported graph is for the robot; give the checkpoint that it came from"
        )

    group = _group_of(path, layout)
    # A file that declares no width shows a wrong one only as it runs.
    fix = f"export it in float32, with opset {OPSET}, and see that it fits the spec\n{_expected(layout, group)}"
    with _refusing(f"onnxruntime cannot run {path}", fix):
        model = _modernized(model)
        inputs = [_input(each, group if index == 0 else None) for index, each in enumerate(model.graph.input)]
        zeros = {each.name: np.zeros(each.shape, each.dtype) for each in inputs}
        found = zip(model.graph.output, session_of(model).run(None, zeros), strict=True)
        outputs = [Tensor(each.name, np.shape(values), np.asarray(values).dtype) for each, values in found]

    _require_fit(path, layout, group, inputs[0], outputs[0])
    outputs = [outputs[0], *_next_states(path, inputs[1:], outputs[1:])]
    _keep_only(model, outputs)
    if any(node.op_type.startswith(_SAMPLING) for node in model.graph.node):
        raise EnvspecError(
            f"{path} samples its action, so no episode could be repeated; export the deterministic policy"
        )
    return PlainNetwork(model, group, inputs, outputs)


def session_of(model: onnx.ModelProto) -> Any:
    """Load a model into onnxruntime. It gets one thread, as idle ones would spin while the env steps."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised too
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


@contextmanager
def _refusing(what: str, fix: str) -> Iterator[None]:
    """The errors of protobuf, onnx and onnxruntime have no class in common."""
    try:
        yield
    except Exception as error:
        raise EnvspecError(f"{what}: {' '.join(str(error).split()):.400}; {fix}") from error


def _group_of(path: Path, layout: Layout) -> GroupLayout:
    names = groups_by_role(layout)["actor"]
    if len(names) > 1:
        raise EnvspecError(
            f"{path} gets the group `policy`, and the spec has only {listing(names)}; add it under `observations`"
        )
    if layout.actions.kind == "nested":
        raise EnvspecError(f"{path} gives one array, and the env's action has several; flatten them in a wrapper")
    return layout.group(names[0])


def _modernized(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give it at least the opset of the nodes that go around it. Old files also list their weights as inputs."""
    model = inliner.inline_local_functions(model)
    if any(not each.domain and each.version < OPSET for each in model.opset_import):
        model = version_converter.convert_version(model, OPSET)
    weights = {each.name for each in model.graph.initializer}
    for each in [each for each in model.graph.input if each.name in weights]:
        model.graph.input.remove(each)
    model.ir_version = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
    return model


def _input(declared: onnx.ValueInfoProto, group: GroupLayout | None) -> Tensor:
    """An axis of any length gets one entry, unless it is the last of the observation, which is then as wide as that."""
    tensor = declared.type.tensor_type
    lengths = [axis.dim_value for axis in tensor.shape.dim]
    if group and not tensor.HasField("shape"):
        lengths = [0, *group.shape]
    if group and lengths and lengths[-1] <= 0:
        lengths[-1] = group.shape[-1] if group.shape else 1

    free = [axis for axis, length in enumerate(lengths) if length <= 0]
    single = [axis for axis, length in enumerate(lengths[:-1]) if length == 1]
    # PyTorch's recurrent states have the batch after the layers.
    likely = next(iter(free or single) if group else reversed(free or single), None)
    shape = tuple(max(length, 1) for length in lengths)
    return Tensor(declared.name, shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type), likely)


def _require_fit(path: Path, layout: Layout, group: GroupLayout, observation: Tensor, action: Tensor) -> None:
    taken, given = ([length for length in shape if length > 1] for shape in (observation.shape, group.shape))
    is_flat = min(len(taken), len(given)) <= 1
    takes_group = taken == given or (is_flat and math.prod(taken) == math.prod(given))
    actions = layout.actions
    if takes_group and action.size in (len(actions.slots), actions.width):
        return
    raise EnvspecError(
        f"{path} does not fit the spec\n"
        f"  the network takes {observation}, and gives {action}\n"
        f"{_expected(layout, group)}\n"
        "give the spec the terms, the history and the actions that the network was trained with, in their order"
    )


def _expected(layout: Layout, group: GroupLayout) -> str:
    actions = layout.actions
    terms = listing((f"{term.name} {term.width}" for term in group.terms), 40)
    frames = f"{group.history} frames of " if group.history > 1 else ""
    scores = f", or a score for each of {actions.width} choices" if actions.levels else ""
    return (
        f"  the spec's group {group.name} is {group.shape}: {frames}{terms}\n"
        f"  the spec's action is ({len(actions.slots)},): {listing(actions.slots, 40)}{scores}"
    )


def _next_states(path: Path, states: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """Pair each state with an output of its size: by a name such as h_in and h_out, or else in their order."""
    paired: dict[str, Tensor] = {}
    for state in states:
        named = [each for each in outputs if each.size == state.size and _stem(each) == _stem(state)]
        if len(named) == 1 and named[0] not in paired.values():
            paired[state.name] = named[0]

    for state in (state for state in states if state.name not in paired):
        waiting = [each for each in states if each.size == state.size and each.name not in paired]
        left = [each for each in outputs if each.size == state.size and each not in paired.values()]
        if len(left) != len(waiting):
            raise EnvspecError(
                f"{path} has the input {state}, and no one output is its next value (the further outputs: "
                f"{listing(outputs)}); export it with the observation as one input, and name each recurrent state "
                "as in h_in and h_out"
            )
        paired[state.name] = left[0]
    return [paired[state.name]._replace(lane_axis=state.lane_axis, shape=state.shape) for state in states]


def _stem(tensor: Tensor) -> str:
    """PyTorch's manual calls the states h_0 or hx before a step, and h_n after it."""
    return re.sub(r"^([hc])[0xn]$", r"\1", _SIDE.sub("", tensor.name.lower()))


def _keep_only(model: onnx.ModelProto, outputs: list[Tensor]) -> None:
    """Drop the other outputs, such as a value, with all that only they need."""
    declared = {each.name: each for each in model.graph.output}
    kept = [declared[each.name] for each in outputs]
    model.graph.ClearField("output")
    model.graph.output.extend(kept)
    optimizer.remove_unused_nodes(model)
