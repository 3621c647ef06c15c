"""Brax's own PPO and SAC, unmodified, on a pipeline."""

from envspec.compat.mjx import without_warp_notice

with without_warp_notice():
    from envspec.adapters.brax.checkpoints import load
    from envspec.adapters.brax.randomization import randomization_fn
    from envspec.adapters.brax.training import Training, ppo, sac

__all__ = ["Training", "load", "ppo", "randomization_fn", "sac"]
