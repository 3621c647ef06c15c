"""A pipeline as single Gymnasium envs. Its own factories already give vector envs."""

from typing import Any

import gymnasium

from envspec.engines.host import single
from envspec.pipeline import Pipeline
from envspec.stages.statistics import Stats

__all__ = ["make_env"]


def make_env(
    pipeline: Pipeline,
    variant: str | None = None,
    *,
    stats: Stats | None = None,
    first_lane: int = 0,
    render_mode: str | None = None,
) -> gymnasium.Env[Any, Any]:
    """One env: training's, or a variant's."""
    pipeline._require_engine("a gymnasium.Env", on_host=True)
    return single.SingleEnv(pipeline._make_either(variant, stats=stats, first_lane=first_lane, render_mode=render_mode))
