"""`envspec export`: the whole control loop, from raw sensor values to motor commands, as one ONNX graph.

Nothing here restates the runtime. `loop` lets JAX trace its control loop, and `from_jax` translates the trace
into nodes of a `graph`. Each trainer has a module that gives its `network`, which goes between the observation and the
action. Before `writing` saves the graph, `comparison` runs it beside the `training_env` and the trainer's own policy.
"""

from importlib.util import find_spec
from pathlib import Path

from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.stats.statistics import Stats

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def export_policy(pipeline: Pipeline, policy: PathLike, out: Path, stats: Stats | None = None) -> str:
    """Export a checkpoint, a run's folder or "zero" to the file `out`, and describe the graph for the terminal.

    Nothing is written if a part cannot be exported, or the graph differs from the training env or the policy.
    """
    missing = [name for name in _PACKAGES if not find_spec(name)]
    if missing:
        hint = f'pip install {" ".join(missing)}; or in envspec\'s folder, pip install ".[onnx]"'
        raise EnvspecError(f"export needs {listing(missing)}: {hint}")
    from envspec.export.writing import write_graph

    return write_graph(pipeline, policy, out, stats)
