"""Takes a checkpoint through the export, and writes the graph with its metadata. docs/export.md has the format."""

import importlib
import json
from pathlib import Path

import onnx

from envspec.errors import EnvspecError, listing
from envspec.export.comparison import Step, compare
from envspec.export.graph import BATCH
from envspec.export.loop import build_graph
from envspec.files import write_whole
from envspec.pipeline import Pipeline
from envspec.plan.layout_data import layout_to_data
from envspec.spec.scalars import one_line
from envspec.stages.control_loop import ControlLoop
from envspec.stages.statistics import frozen_stats
from envspec.storage import read_checkpoint

GRAPH_VERSION = 1
_TRAINERS = ("brax", "rsl_rl", "sb3")
_SELF_TEST_STEPS = 3


def write_graph(pipeline: Pipeline, path: Path, out: Path) -> str:
    """Do the work of `export_policy`.

    Args:
        pipeline: The compiled spec.
        path: The checkpoint.
        out: The file to write.

    Returns:
        A description of the graph.

    Raises:
        EnvspecError: If it cannot be exported.
    """
    layout = pipeline.layout
    if layout.actions.kind == "nested":
        raise EnvspecError(
            "a dict or a tuple of actions cannot be exported; flatten them in a wrapper, or use the runtime"
        )
    checkpoint = read_checkpoint(path, layout)
    if checkpoint.trainer not in _TRAINERS:
        raise EnvspecError(f"{path} is from {checkpoint.trainer}, and only {listing(_TRAINERS)} can be exported")
    # The checkpoint has the same fingerprint, but its terms and signals may have had other names.
    stats = frozen_stats(layout, checkpoint.stats)
    network = importlib.import_module(f"envspec.export.{checkpoint.trainer}").network(path, checkpoint)
    policy, _ = importlib.import_module(f"envspec.adapters.{checkpoint.trainer}").load(path)
    loop = ControlLoop(layout, network.groups)
    model = build_graph(pipeline.name, loop, stats, network)
    steps, difference = compare(model.SerializeToString(), loop, stats, policy)
    metadata = {
        "format": "envspec-policy",
        "version": str(GRAPH_VERSION),
        "fingerprint": layout.fingerprint,
        "layout": json.dumps(layout_to_data(layout), sort_keys=True),
        "self_test": json.dumps([_to_data(step) for step in steps[:_SELF_TEST_STEPS]]),
    }
    onnx.helper.set_model_props(model, metadata)
    write_whole({out: model.SerializeToString()})
    agreement = f"In {len(steps)} steps it differs from the runtime and the policy by {difference:.1g} of their scale."
    return "\n".join([*_interface(model), agreement, f"wrote {out}, fingerprint {layout.fingerprint}"])


def _to_data(step: Step) -> dict[str, object]:
    return {side: {name: values.tolist() for name, values in own.items()} for side, own in step._asdict().items()}


def _interface(model: onnx.ModelProto) -> list[str]:
    """A line for each input and each output: its name, its shape, and what it holds."""
    rows = []
    for side, tensors in (("input", model.graph.input), ("output", model.graph.output)):
        for each in tensors:
            shape = ", ".join([BATCH, *(str(axis.dim_value) for axis in each.type.tensor_type.shape.dim[1:])])
            rows.append((side, one_line(each.name), f"({shape})", one_line(each.doc_string)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
