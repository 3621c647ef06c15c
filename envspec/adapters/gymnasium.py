"""Makes a single `gymnasium.Env` from a pipeline, for code that does not take vector envs.

A pipeline's own `make_train` and `make_eval` already return Gymnasium vector envs, which need no adapter.
"""

from typing import Any

import gymnasium

from envspec.engines.host import single
from envspec.pipeline import Pipeline, compiled_spec
from envspec.stages.statistics import Stats

__all__ = ["make_env"]


def make_env(
    pipeline: Pipeline,
    variant: str | None = None,
    *,
    stats: Stats | None = None,
    first_lane: int = 0,
    render_mode: str | None = None,
    resume: bool = False,
) -> gymnasium.Env[Any, Any]:
    """Make one env, for training or for evaluation.

    Args:
        pipeline: A pipeline whose kind is gymnasium.
        variant: The variant to evaluate on, or None for the training env.
        stats: The normalization statistics. A training env goes on updating them, and an eval env keeps them frozen.
        first_lane: The env's lane number. Envs with the same seed and different numbers draw different episodes.
        render_mode: Gymnasium's render mode.
        resume: Whether training goes on from the steps, the levels and the episodes in `stats`.

    Returns:
        The env. It does not reset by itself when an episode ends.

    Raises:
        EnvspecError: If the kind is not gymnasium, there is no such variant, or the statistics do not fit the spec.
    """
    compiled_spec(pipeline).require_engine("host", "a gymnasium.Env")
    return single.SingleEnv(
        compiled_spec(pipeline).make_env(
            variant, stats=stats, first_lane=first_lane, render_mode=render_mode, resume=resume
        )
    )
