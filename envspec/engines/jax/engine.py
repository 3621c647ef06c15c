"""Presents the JAX engine to the rest of envspec, as an `engines.base.Engine`."""

from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.runner import JaxRunner
from envspec.limits import MAX_LANES


class JaxEngine:
    """Its envs are pure functions, and all that changes is in a `State`."""

    name = "jax"
    is_pure = True
    max_lanes = MAX_LANES
    eval_lanes = 128
    env_type = JaxEnv
    make_runner = JaxRunner

    def share_statistics(self, train_env: JaxEnv, eval_env: JaxEnv) -> None:
        """Do nothing: the statistics are in the training state, and the caller passes them to the eval env's `reset`.

        Args:
            train_env: Not used.
            eval_env: Not used.
        """


ENGINE = JaxEngine()
