"""Makes Gymnasium's single and vector envs from a pipeline of any kind.

For the kinds that run on the host, a pipeline's own `make_train` and `make_eval` already return such vector envs.
"""

from typing import Any

from envspec.libraries import needing_libraries

with needing_libraries():
    import gymnasium

    from envspec.engines.host import single
    from envspec.engines.host.vector import HostEnv
    from envspec.pipeline import Pipeline, compiled_spec, on_host
    from envspec.stats.statistics import Stats

__all__ = ["make_env", "make_vector_env"]


def make_vector_env(pipeline: Pipeline, num_envs: int, variant: str | None = None, **options: Any) -> HostEnv:
    """Make a `gymnasium.vector.VectorEnv` on NumPy arrays from a pipeline of any kind, for training or evaluation.

    Args:
        variant: The variant to evaluate on, or None for the training env.
        **options: `stats`, `first_lane`, `resume`, `autoreset_mode`, `render_mode`, and those of the kind.

    Raises:
        EnvspecError: If there is no such variant, an argument is wrong, or the statistics do not fit the spec.
    """
    return compiled_spec(on_host(pipeline)).make_env(variant, num_envs, **options)


def make_env(
    pipeline: Pipeline,
    variant: str | None = None,
    *,
    stats: Stats | None = None,
    first_lane: int = 0,
    render_mode: str | None = None,
    resume: bool = False,
) -> gymnasium.Env[Any, Any]:
    """Make one env from a pipeline of any kind. It does not reset by itself when an episode ends.

    Args:
        variant: The variant to evaluate on, or None for the training env.
        stats: The normalization statistics. A training env goes on updating them, and an eval env keeps them frozen.
        first_lane: The env's lane number. Envs with the same seed and different numbers draw different episodes.
        resume: Whether training goes on from the steps, the levels and the episodes in `stats`.

    Raises:
        EnvspecError: If there is no such variant, or the statistics do not fit the spec.
    """
    options = {"stats": stats, "first_lane": first_lane, "render_mode": render_mode, "resume": resume}
    return single.SingleEnv(make_vector_env(pipeline, 1, variant, **options))
