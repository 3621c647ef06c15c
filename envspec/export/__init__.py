"""`envspec export`: the whole control loop, from raw sensor values to motor commands, as one ONNX graph.

Nothing here restates the runtime. `loop` lets JAX trace its control loop, and `from_jax` translates the trace
into nodes of a `graph`. Each trainer has a module that gives its `network`, which goes between the observation and the
action. Before `writing` saves the graph, `comparison` runs it beside the `training_env` and the trainer's own policy.
`plain` reads the networks that other trainers have written as ONNX.
"""

from importlib.util import find_spec
from pathlib import Path

from envspec.adapters.groups import groups_by_role, normalized_groups
from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats, fresh_stats

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")


def export_policy(pipeline: Pipeline, policy: PathLike, out: Path, stats: Stats | None = None) -> str:
    """Export a checkpoint, a run's folder, a plain network or "zero" to `out`, and describe the graph.

    Nothing is written if a part cannot be exported, or the graph differs from the training env or the policy.
    """
    _require_packages("export")
    from envspec.export.writing import write_graph

    return write_graph(pipeline, policy, out, stats)


def is_onnx(policy: PathLike) -> bool:
    """Tell by its name whether a policy is a plain network."""
    return Path(policy).suffix.lower() == ".onnx"


def load_network(pipeline: Pipeline, path: Path) -> Policy:
    """Open a plain network as a policy, if it fits the pipeline."""
    _require_packages(f"--policy {path}")
    from envspec.export.plain.policy import load

    return load(path, pipeline.layout)


def unread_statistics(layout: Layout) -> Stats | None:
    """Give statistics that will do for a plain network, if the spec normalizes only groups that it does not read."""
    unread = normalized_groups(layout) and not normalized_groups(layout, groups_by_role(layout)["actor"])
    return fresh_stats(layout) if unread else None


def _require_packages(user: str) -> None:
    missing = [name for name in _PACKAGES if not find_spec(name)]
    if missing:
        hint = f'pip install {" ".join(missing)}; or in envspec\'s folder, pip install ".[onnx]"'
        raise EnvspecError(f"{user} needs {listing(missing)}: {hint}")
