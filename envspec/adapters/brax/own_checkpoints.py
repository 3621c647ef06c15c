"""Puts envspec's checkpoint into each folder that Brax's `train` saves.

Brax's own files have the weights and the running statistics, but no fingerprint, no adaptive levels and no statistics
of the rewards. It calls no env when it saves, so its function for that is extended, once, when the adapter is imported.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from brax.training import checkpoint

from envspec.adapters.brax.env import BraxEnv
from envspec.compat.brax import running_train_call
from envspec.compat.extending import extend
from envspec.storage import IN_FOLDER


def install() -> None:
    """Extend the function through which all of Brax's trainers save."""
    extend(checkpoint, "save", _save, "brax")


def _save(stock: Callable[..., None], path: Any, step: int, params: Any, *args: object, **kwargs: object) -> None:
    stock(path, step, params, *args, **kwargs)
    call = running_train_call()
    env = getattr(call.options["environment"], "unwrapped", None) if call else None
    folder = Path(str(path)) / f"{step:012d}"
    # The folder is not there if the path is a URL, which only Brax can write to.
    if isinstance(env, BraxEnv) and env.hooks and folder.is_dir():
        env.hooks.after_checkpoint(folder / IN_FOLDER, params)
