"""Trains a pipeline with RLlib's new API stack.

`configure` points an `AlgorithmConfig` at a pipeline, and `to_policy` extracts the trained policy and its statistics.
RLlib pickles its config into checkpoints, so the classes and callbacks that a config holds must stay importable under
their module and name.
"""

# ruff: noqa: E402
from envspec.adapters import trainers

trainers.RLLIB.require_installed()

from envspec.adapters.rllib.config import configure
from envspec.adapters.rllib.policy import to_policy

__all__ = ["configure", "to_policy"]
