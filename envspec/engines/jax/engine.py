"""Presents the JAX engine to the rest of envspec, as an `engines.base.Engine`."""

from contextlib import AbstractContextManager

import jax

from envspec.engines.jax.env import JaxEnv
from envspec.engines.jax.runner import JaxRunner
from envspec.errors import EnvspecError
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
        """Do nothing: the caller passes the training state's statistics to the eval env's `reset`."""

    def repeatable(self) -> AbstractContextManager[object]:
        """Compute on the CPU. A GPU adds up in an order that changes from run to run."""
        try:
            cpu = jax.local_devices(backend="cpu")[0]
        except RuntimeError:
            raise EnvspecError("this runs on the CPU, which JAX may not use; add `cpu` to JAX_PLATFORMS") from None
        return jax.default_device(cpu)


ENGINE = JaxEngine()
