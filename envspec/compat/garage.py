"""Holds every use of garage's private names, so that a new version can break only this module."""

from garage.sampler import DefaultWorker

from envspec.compat.private import private

_PACKAGE = "garage"


def last_step_timed_out(worker: DefaultWorker) -> bool:
    """Tell whether the env truncated the episode in a worker's latest step.

    Args:
        worker: A worker that has taken at least one step.

    Returns:
        Whether that step has the type `TIMEOUT`.

    Raises:
        EnvspecError: If this version of garage keeps the steps elsewhere.
    """
    return private(worker, "_env_steps", _PACKAGE)[-1].timeout


def end_episode(worker: DefaultWorker) -> None:
    """Record the end of a worker's episode, as its own `step_episode` does when an episode terminates.

    Args:
        worker: A worker whose `step_episode` has just returned False.

    Raises:
        EnvspecError: If this version of garage records episodes in another way.
    """
    private(worker, "_lengths", _PACKAGE).append(private(worker, "_eps_length", _PACKAGE))
    private(worker, "_last_observations", _PACKAGE).append(private(worker, "_prev_obs", _PACKAGE))
