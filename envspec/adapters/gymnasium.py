"""A pipeline as single Gymnasium envs. Its own factories already give vector envs."""

from typing import Any

import gymnasium

from envspec.engines.host import single
from envspec.pipeline import Pipeline

__all__ = ["make_env"]


def make_env(pipeline: Pipeline, variant: str | None = None, **options: Any) -> gymnasium.Env[Any, Any]:
    """One env: training's, or a variant's. `options` are the factories', such as `stats` and `render_mode`."""
    pipeline._require_engine("a gymnasium.Env", on_host=True)
    return single.SingleEnv(
        pipeline.make_train(**options) if variant is None else pipeline.make_eval(variant, **options)
    )
