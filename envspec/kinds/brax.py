"""Makes the envs of `kind: brax`. All else is shared with the other JAX kinds, in `jax_env`."""

import warnings
from typing import Any

from envspec.compat.brax import registered_envs, supply_solmix
from envspec.errors import suggest
from envspec.kinds.base import OpenedEnv
from envspec.kinds.jax_env.mjx_setup import prepare_mjx
from envspec.kinds.recipe import Recipe
from envspec.spec.diagnostics import Code, Mistake


def open_env(recipe: Recipe) -> OpenedEnv:
    """Make a Brax env, on the MJX backend unless the spec names another."""
    prepare_mjx()
    supply_solmix()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Brax System")  # advice to use MJX, which is the default here
        from envspec.kinds.jax_env.opened import OpenedJaxEnv

        return OpenedJaxEnv(recipe, recipe.make(_by_id), limit=None)


def _by_id(name: str, **kwargs: Any) -> Any:
    from brax import envs

    if name not in registered_envs():
        raise Mistake(Code.UNKNOWN_NAME, f"Brax has no env {name!r}", suggest(name, registered_envs(), "envs"))
    return envs.get_environment(name, **{"backend": "mjx"} | kwargs)
