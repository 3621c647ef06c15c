"""The one table of the trainers whose checkpoints envspec reads, for the commands that take `--policy`.

Each has a package in `adapters` with `load`, a `code_to_run` in its `checkpoints`, and a module in `export` with
`network`. All are imported only when a checkpoint names them.
"""

import importlib
from types import ModuleType

from envspec.errors import EnvspecError, listing
from envspec.files import PathLike
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.storage import Checkpoint, read_checkpoint

TRAINERS = ("brax", "rsl_rl", "sb3")


def load_policy(path: PathLike, pipeline: Pipeline) -> tuple[Policy, Stats]:
    """Read the deterministic policy and the statistics in any trainer's checkpoint, which must fit the pipeline."""
    checkpoint = read_checkpoint(path, pipeline.layout)
    return _checkpoints_of(path, checkpoint).load(path, pipeline)


def caution_about(path: PathLike) -> str | None:
    """Say what code of a checkpoint's own choosing `load_policy` would run, if any. This runs none of it."""
    try:
        checkpoint = read_checkpoint(path)
    except EnvspecError:  # loading it will say why, before it runs anything
        return None
    code = _checkpoints_of(path, checkpoint).code_to_run(path, checkpoint)
    if not code:
        return None
    return f"{path} {code}; load only files that you trust"


def _checkpoints_of(path: PathLike, checkpoint: Checkpoint) -> ModuleType:
    if checkpoint.trainer not in TRAINERS:
        raise EnvspecError(
            f"{path} was saved by the adapter {checkpoint.trainer!r}, and this release has {listing(TRAINERS)}; "
            "upgrade envspec to read it"
        )
    return importlib.import_module(f"envspec.adapters.{checkpoint.trainer}.checkpoints")
