"""Trains a pipeline with RLlib's new API stack.

`configure` points an `AlgorithmConfig` at a pipeline, and `to_policy` extracts the trained policy and its statistics.
RLlib pickles its config into checkpoints, so the classes and callbacks that a config holds must stay importable under
their module and name.
"""

from envspec.errors import EnvspecError

try:
    import ray.rllib  # noqa: F401
    import torch  # noqa: F401
except ImportError as error:
    raise EnvspecError(f"this needs RLlib and PyTorch ({error}): install envspec with its extra `rllib`") from error

from envspec.adapters.rllib.config import configure
from envspec.adapters.rllib.policy import to_policy

__all__ = ["configure", "to_policy"]
