"""Opens the policy to export: a trainer's checkpoint, which may be a run's latest, a plain network, or `zero`."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from envspec.adapters.groups import groups_by_role
from envspec.adapters.loading import load_policy, require_statistics
from envspec.adapters.trainers import module_for
from envspec.errors import EnvspecError
from envspec.evaluation.playing import BASELINES, player_of
from envspec.export import is_onnx, unread_statistics
from envspec.export.network import Network
from envspec.export.plain.policy import load_to_export
from envspec.files import PathLike
from envspec.layout.changes import fixed_changes
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline, program_of
from envspec.policy import Policy
from envspec.stats.statistics import Stats, frozen_stats
from envspec.storage import read_checkpoint


class Exportable(NamedTuple):
    """A policy as a part of a graph, and as the function that the graph is compared with."""

    network: Network
    policy: Policy
    stats: Stats


def open_exportable(pipeline: Pipeline, source: PathLike, stats: Stats | None) -> Exportable:
    """Open a policy, with other statistics than its own if some are given."""
    layout = program_of(pipeline).layout_for_robot
    if source == "zero":
        opened = _zero(pipeline, layout)
    elif source in BASELINES:
        raise EnvspecError(f"the policy {source} cannot be exported; give a run's folder, a checkpoint, or zero")
    elif is_onnx(source):
        network, policy = load_to_export(Path(source), layout)
        stats = stats or unread_statistics(layout)
        require_statistics(layout, source, stats)
        opened = Exportable(network, policy, frozen_stats(layout, stats))
    else:
        opened = _trained(Path(source), layout)
    # The statistics have the same fingerprint, but their terms and signals may have had other names.
    return opened._replace(stats=frozen_stats(layout, stats or opened.stats))


def _trained(path: Path, layout: Layout) -> Exportable:
    checkpoint = read_checkpoint(path, layout)
    exporter = module_for("exporter", checkpoint.trainer, path)
    # An evaluation may try a policy with another term hidden. A robot must get the input that training gave.
    changes = fixed_changes(checkpoint.stats.layout, layout)
    if changes:
        raise EnvspecError(
            f"the graph would not compute what {path} was trained on: {'; '.join(changes)}. "
            "Export it with the spec that it was trained with."
        )
    return Exportable(exporter.network(path, checkpoint), *load_policy(path))


def _zero(pipeline: Pipeline, layout: Layout) -> Exportable:
    """With this a robot's wiring can be tried before there is a policy: it holds the pose of `actions.offset`."""
    if layout.actions.masked:
        raise EnvspecError(
            "zero cannot be exported with actions.mask, as no one action is always legal; train a policy"
        )
    zero, stats = player_of(pipeline, "zero", None)
    action = zero(None, key=np.zeros((1, 2), np.uint32))
    row = action.reshape(1, -1).astype(np.float32)
    network = Network(groups_by_role(layout)["actor"], lambda graph, inputs: [graph.for_each_lane(row)])
    return Exportable(network, Policy(lambda obs, mask, key, carry: (action, None)), stats)
