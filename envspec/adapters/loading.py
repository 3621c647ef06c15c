"""Reads the policy in any trainer's checkpoint, for the commands that take `--policy`."""

from envspec.adapters.trainers import module_for
from envspec.errors import EnvspecError
from envspec.files import PathLike, read_bytes
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.storage import checkpoint_file, read_checkpoint


def load_policy(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read the deterministic policy and the statistics in a checkpoint, which must fit the pipeline if there is one."""
    file = checkpoint_file(path)
    while True:
        before = read_bytes(file, "check the path")
        checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None)
        loaded = module_for("loader", checkpoint.trainer, path).load(path, pipeline)
        # A running `train` may have replaced the file between the reading of the statistics and of the weights.
        if read_bytes(file, "check the path") == before:
            return loaded


def caution_about(path: PathLike) -> str | None:
    """Say what code of a checkpoint's own choosing `load_policy` would run, if any. This runs none of it."""
    try:
        checkpoint = read_checkpoint(path)
    except EnvspecError:  # loading it will say why, before it runs anything
        return None
    code = module_for("loader", checkpoint.trainer, path).code_to_run(checkpoint_file(path), checkpoint)
    return f"{path} {code}; load only files that you trust" if code else None
