"""A compiler for reinforcement-learning environments: one spec, a train/eval pair that cannot disagree."""

import importlib
from typing import TYPE_CHECKING, Any

from envspec import released_names  # noqa: F401
from envspec.libraries import needing_libraries as _needing_libraries
from envspec.version import __version__ as __version__

if TYPE_CHECKING:
    from envspec.checks import check
    from envspec.engines.host.vector import HostEnv
    from envspec.engines.jax.env import JaxEnv
    from envspec.engines.jax.state import State
    from envspec.errors import EnvspecError
    from envspec.evaluation import Report, evaluate
    from envspec.layout.layout import Layout
    from envspec.pipeline import Pipeline, load
    from envspec.policy import Policy
    from envspec.runtime import Runtime
    from envspec.spec.diagnostics import SpecError
    from envspec.stats.statistics import Stats
    from envspec.storage import load_stats, save_stats

__all__ = [
    "EnvspecError",
    "HostEnv",
    "JaxEnv",
    "Layout",
    "Pipeline",
    "Policy",
    "Report",
    "Runtime",
    "SpecError",
    "State",
    "Stats",
    "check",
    "evaluate",
    "load",
    "load_stats",
    "save_stats",
]

# Imported on first use, so that `envspec validate` and the robot's runtime load only what they need.
_HOMES = {
    "EnvspecError": "errors",
    "HostEnv": "engines.host.vector",
    "JaxEnv": "engines.jax.env",
    "Layout": "layout.layout",
    "Pipeline": "pipeline",
    "Policy": "policy",
    "Report": "evaluation",
    "Runtime": "runtime",
    "SpecError": "spec.diagnostics",
    "State": "engines.jax.state",
    "Stats": "stats.statistics",
    "check": "checks",
    "evaluate": "evaluation",
    "load": "pipeline",
    "load_stats": "storage",
    "save_stats": "storage",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'envspec' has no attribute {name!r}")
        with _needing_libraries():
            return getattr(importlib.import_module(f"envspec.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
