"""Trains a pipeline of any kind with rsl_rl's stock runners.

`make_env` makes the `VecEnv`, on which a runner's own checkpoints carry the normalization statistics. `load` reads a
policy and its statistics from one of those or from a file of `save`, and `to_policy` from a runner in memory.
"""

# ruff: noqa: E402
from envspec.adapters import trainers

trainers.RSL_RL.require_installed()

from envspec.adapters.rsl_rl.checkpoints import load, save, to_policy
from envspec.adapters.rsl_rl.env import make_env
from envspec.compat.openmp import stop_spinning

stop_spinning()

__all__ = ["load", "make_env", "save", "to_policy"]
