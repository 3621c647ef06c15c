"""Takes a checkpoint through the export, and writes the graph with its metadata. docs/export.md has the format."""

import json
from contextlib import closing
from pathlib import Path

import onnx

from envspec.control_loop import ControlLoop
from envspec.errors import EnvspecError
from envspec.export.comparison import ComparedStep, compare
from envspec.export.graph import BATCH, FORMAT
from envspec.export.loop import build_graph
from envspec.export.policies import open_exportable
from envspec.export.training_env import TrainingEnv
from envspec.files import PathLike, write_whole
from envspec.layout.robot_metadata import robot_metadata
from envspec.layout.stored import layout_to_data
from envspec.pipeline import Pipeline, program_of
from envspec.spec.scalars import one_line
from envspec.stats.statistics import Stats

GRAPH_VERSION = 1


def write_graph(pipeline: Pipeline, source: PathLike, out: Path, given_stats: Stats | None = None) -> str:
    """Do the work of `export_policy`."""
    if out.exists() and Path(source).exists() and out.samefile(source):
        raise EnvspecError(f"the graph would overwrite the network {source}; choose another name for --out")
    program = program_of(pipeline)
    layout = program.layout_for_robot
    if layout.actions.kind == "nested":
        raise EnvspecError(
            "a dict or a tuple of actions cannot be exported; flatten them in a wrapper, or use the runtime"
        )
    network, policy, stats = open_exportable(pipeline, source, given_stats)
    loop = ControlLoop(layout, network.groups)
    model = build_graph(pipeline.name, loop, stats, network)
    with closing(TrainingEnv(program, loop, stats)) as env:
        agreement = compare(model.SerializeToString(), loop, stats, policy, env)

    metadata = {
        "format": FORMAT,
        "version": str(GRAPH_VERSION),
        "fingerprint": layout.fingerprint,
        "layout": json.dumps(layout_to_data(layout), sort_keys=True),
        "self_test": json.dumps([_to_data(step) for step in agreement.self_test]),
    }
    metadata |= {key: json.dumps(value) for key, value in robot_metadata(layout).items()}
    onnx.helper.set_model_props(model, metadata)
    write_whole({out: model.SerializeToString()})

    summary = (
        f"In {agreement.steps} steps it differs from the training env and the policy by {agreement.difference:.1g} of "
        "their scale."
    )
    return "\n".join([*_interface(model), summary, f"wrote {out}, fingerprint {layout.fingerprint}"])


def _to_data(step: ComparedStep) -> dict[str, object]:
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
