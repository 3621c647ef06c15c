"""Reads the policy in any trainer's checkpoint, for the commands that take `--policy`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from envspec.adapters.trainers import module_for
from envspec.errors import EnvspecError
from envspec.files import PathLike, read_bytes
from envspec.layout.layout import Layout
from envspec.pipeline import Pipeline
from envspec.policy import Policy
from envspec.stats.statistics import Stats
from envspec.storage import checkpoint_file, read_checkpoint


def load_policy(path: PathLike, pipeline: Pipeline | None = None) -> tuple[Policy, Stats]:
    """Read the deterministic policy and the statistics in a checkpoint, which must fit the pipeline if there is one."""
    file = checkpoint_file(path)
    content = read_bytes(file, "check the path")
    loaded = _load(path, pipeline)
    if read_bytes(file, "check the path") == content:
        return loaded
    # A running `train` has replaced the file, so the statistics and the weights may be of different steps.
    with TemporaryDirectory() as folder:
        copy = Path(folder, Path(file).name)
        copy.write_bytes(content)
        return _load(copy, pipeline)


def _load(path: PathLike, pipeline: Pipeline | None) -> tuple[Policy, Stats]:
    checkpoint = read_checkpoint(path, pipeline.layout if pipeline else None)
    return module_for("loader", checkpoint.trainer, path).load(path, pipeline)


def require_statistics(layout: Layout, policy: PathLike, stats: Stats | None) -> None:
    """Refuse a policy that has no statistics of its own and was given none, if the spec normalizes."""
    if stats is None and any(group.normalize for group in layout.groups):
        raise EnvspecError(
            f"the spec normalizes, so {policy} needs training's statistics: pass --stats FILE, as "
            "envspec.save_stats writes it; or, for a policy that takes raw values, remove `normalize`"
        )


def caution_about(path: PathLike) -> str | None:
    """Say what code of a checkpoint's own choosing `load_policy` would run, if any. This runs none of it."""
    try:
        checkpoint = read_checkpoint(path)
    except EnvspecError:  # loading it will say why, before it runs anything
        return None
    code = module_for("loader", checkpoint.trainer, path).code_to_run(checkpoint_file(path), checkpoint)
    return f"{path} {code}; load only files that you trust" if code else None
