"""Holds every use of garage's private names, so that a new version can break only this module."""

from garage.sampler import DefaultWorker

from envspec.compat.private import private

_PACKAGE = "garage"


def last_step_timed_out(worker: DefaultWorker) -> bool:
    """Tell whether the env truncated the episode in a worker's latest step."""
    return private(worker, "_env_steps", _PACKAGE)[-1].timeout


def end_episode(worker: DefaultWorker) -> None:
    """Record the end of a worker's episode, as its own `step_episode` does when an episode terminates."""
    private(worker, "_lengths", _PACKAGE).append(private(worker, "_eps_length", _PACKAGE))
    private(worker, "_last_observations", _PACKAGE).append(private(worker, "_prev_obs", _PACKAGE))
