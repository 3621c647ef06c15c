"""`kind: brax`."""

import warnings
from typing import Any

from envspec.errors import suggest
from envspec.sources.base import Recipe, Source
from envspec.sources.versions import require_matching_mujoco
from envspec.spec.diagnostics import Code, Mistake


def open_source(recipe: Recipe) -> Source:
    require_matching_mujoco()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Brax System")  # advice to use MJX, which is the default here
        from envspec.sources.jax_env import JaxSource, keep_models_local

        keep_models_local()
        return JaxSource(recipe, recipe.make(_by_id), limit=None)


def _by_id(name: str, **kwargs: Any) -> Any:
    from brax import envs

    if name not in envs._envs:
        raise Mistake(Code.UNKNOWN_NAME, f"Brax has no env {name!r}", suggest(name, envs._envs, "envs"))
    return envs.get_environment(name, **{"backend": "mjx"} | kwargs)
