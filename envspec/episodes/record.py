"""The one record of a policy step. Engines, evaluation and adapters all read it, and none of them asks a stage."""

from typing import NamedTuple

from envspec.types import Array


class StepRecord(NamedTuple):
    """How one policy step has turned out. Every array has an entry for each lane, from before any lane started again.

    Attributes:
        reward: The raw reward.
        terminated: Whether the episode has ended by itself, or by a fault.
        truncated: Whether it was cut short instead, as by its time limit.
        counts: Whether it is done and is to be reported. A staggered episode is not, even if it has ended before its
            cut, as only the short ones would otherwise count.
        unpaid: Whether the step showed nothing, so that its reward is zero: the lane was idle, or has met a NaN or a
            refused action and ends on its last good observation.
        faults: For each of the faults in `faults.py` that can come, whether it has.
        episode_return: The sum of the episode's raw rewards so far.
        episode_length: The number of its steps.
        discounted_return: The return by which rewards are normalized, or None if they are not.
        metrics: The spec's metrics over the episode so far.
        objective_terms: If the spec defines the objective, the value of each reward term and of each termination.
        env_metrics: From a `JaxEnv`, the metrics that the env itself gives for this step.
    """

    reward: Array
    terminated: Array
    truncated: Array
    done: Array
    counts: Array
    unpaid: Array
    faults: dict[str, Array]
    episode_return: Array
    episode_length: Array
    discounted_return: Array | None
    metrics: dict[str, Array]
    objective_terms: dict[str, Array] | None = None
    env_metrics: dict[str, Array] | None = None
