"""Trains a pipeline with Brax's own PPO or SAC.

`ppo` and `sac` return a `Training`, which holds the arguments for Brax's `train` and turns its result into a policy or
a checkpoint. `load` reads such a checkpoint, or a folder that `train` has saved. `randomization_fn` is for scripts that
want only the spec's domain randomization.
"""

from envspec.adapters import trainers
from envspec.compat.mjx import without_warp_notice

with without_warp_notice():
    trainers.BRAX.require_installed()
    from envspec.adapters.brax import own_checkpoints
    from envspec.adapters.brax.checkpoints import load
    from envspec.adapters.brax.randomization import randomization_fn
    from envspec.adapters.brax.training import Training, ppo, sac

own_checkpoints.install()

__all__ = ["Training", "load", "ppo", "randomization_fn", "sac"]
