"""Trains a pipeline with Stable-Baselines3 (SB3) or sb3-contrib.

`make_pair` makes the training and eval `VecEnv`s. `save`, `SaveCheckpoint`, `load` and `load_model` keep a model and
its normalization statistics in one file, and `to_policy` extracts both from a model in memory.
"""

from envspec.errors import EnvspecError

try:
    import stable_baselines3.common.vec_env  # noqa: F401
except ModuleNotFoundError as error:
    raise EnvspecError("this needs Stable-Baselines3: install envspec with its extra `sb3`") from error

from envspec.adapters.sb3.checkpoints import SaveCheckpoint, load, load_model, save, to_policy
from envspec.adapters.sb3.env import make_pair

__all__ = ["SaveCheckpoint", "load", "load_model", "make_pair", "save", "to_policy"]
