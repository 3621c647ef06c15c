"""Trains a pipeline with Stable-Baselines3 (SB3) or sb3-contrib.

`make_pair` makes the training and eval `VecEnv`s. A model on those keeps its normalization statistics in its own files.
`load` reads a policy and its statistics from one of these, and `to_policy` from a model in memory.
"""

# ruff: noqa: E402
from envspec.adapters import trainers

trainers.SB3.require_installed()

from envspec.adapters.sb3 import extensions
from envspec.adapters.sb3.checkpoints import SaveCheckpoint, load, load_model, save, to_policy
from envspec.adapters.sb3.env import make_pair

extensions.install()

__all__ = ["SaveCheckpoint", "load", "load_model", "make_pair", "save", "to_policy"]
