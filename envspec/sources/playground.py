"""`kind: playground`."""

from typing import Any

from envspec.errors import suggest
from envspec.sources.base import Recipe, Source
from envspec.sources.versions import require_matching_mujoco
from envspec.spec.diagnostics import Code, Mistake


def open_source(recipe: Recipe) -> Source:
    require_matching_mujoco()
    from envspec.sources.jax_env import JaxSource, keep_models_local

    keep_models_local()
    if recipe.env.id and recipe.env.kwargs.get("impl", "jax") != "jax":
        message = (
            f"impl {recipe.env.kwargs['impl']} keeps contacts outside the lanes, so a lane cannot restart by itself"
        )
        raise Mistake(Code.UNSUPPORTED, message, "use `impl: jax`", ("env", "kwargs", "impl"))
    env = recipe.make(_by_id)
    source = JaxSource(recipe, env, limit=config_of(env).get("episode_length"))
    source.own_repeat = config_of(env).get("action_repeat", 1)
    return source


def config_of(env: Any) -> Any:
    return getattr(env, "_config", {})


def _by_id(name: str, **overrides: Any) -> Any:
    try:
        from mujoco_playground import registry
    except ModuleNotFoundError:
        raise Mistake(Code.UNSUPPORTED, "MuJoCo Playground is not installed", "pip install playground") from None
    names = [*registry.dm_control_suite._envs, *registry.locomotion._envs, *registry.manipulation._envs]
    if name not in names:
        raise Mistake(Code.UNKNOWN_NAME, f"Playground has no env {name!r}", suggest(name, names, "envs"))
    config = registry.get_default_config(name).lock()
    config.update_from_flattened_dict(({"impl": "jax"} if "impl" in config else {}) | overrides)
    return registry.load(name, config)
