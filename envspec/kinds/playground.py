"""Makes the envs of `kind: playground`. All else is shared with the other JAX kinds, in `jax_env`."""

from typing import Any

from envspec.compat.playground import config_of, registered_envs
from envspec.errors import suggest
from envspec.kinds.base import OpenedEnv
from envspec.kinds.imports import require_extra
from envspec.kinds.jax_env.mjx_setup import prepare_mjx
from envspec.kinds.recipe import Recipe
from envspec.kinds.table import WARP_EXTRA
from envspec.spec.diagnostics import Code, Mistake


def open_env(recipe: Recipe) -> OpenedEnv:
    """Make a Playground env, and read its time limit and action repeat from its config."""
    if recipe.env.kwargs.get("impl") == "warp":
        require_extra(*WARP_EXTRA, ("env", "kwargs", "impl"))
    prepare_mjx()
    from envspec.kinds.jax_env.opened import OpenedJaxEnv

    env = recipe.make(_by_id)
    opened = OpenedJaxEnv(recipe, env, limit=config_of(env).get("episode_length"))
    opened.own_repeat = config_of(env).get("action_repeat", 1)
    return opened


def _by_id(name: str, **overrides: Any) -> Any:
    try:
        from mujoco_playground import registry
    except ModuleNotFoundError:
        raise Mistake(Code.UNSUPPORTED, "MuJoCo Playground is not installed", "pip install playground") from None
    names = registered_envs()
    if name not in names:
        raise Mistake(Code.UNKNOWN_NAME, f"Playground has no env {name!r}", suggest(name, names, "envs"))
    config = registry.get_default_config(name).lock()
    if "impl" in config:
        overrides = {"impl": "jax"} | overrides
    config.update_from_flattened_dict(overrides)
    return registry.load(name, config)
