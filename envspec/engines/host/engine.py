"""Presents the host engine to the rest of envspec, as an `engines.base.Engine`."""

from contextlib import AbstractContextManager, nullcontext

from envspec.engines.host.runner import HostRunner
from envspec.engines.host.vector import HostEnv, batch_of
from envspec.limits import MAX_HOST_LANES


class HostEngine:
    """Its envs are objects that hold their lanes and their statistics."""

    name = "host"
    is_pure = False
    max_lanes = MAX_HOST_LANES
    eval_lanes = 32
    env_type = HostEnv
    make_runner = HostRunner

    def share_statistics(self, train_env: HostEnv, eval_env: HostEnv) -> None:
        """Let an eval env always read a training env's statistics."""
        batch_of(eval_env).stats_source = batch_of(train_env)

    def repeatable(self) -> AbstractContextManager[object]:
        """The host's rollouts always repeat."""
        return nullcontext()


ENGINE = HostEngine()
