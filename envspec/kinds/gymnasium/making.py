"""Makes the envs of `kind: gymnasium`: for the compiler, for each lane, and for the checks."""

import importlib.util
import re
import sys
import warnings
import weakref
from typing import Any

import gymnasium

from envspec.errors import suggest
from envspec.kinds.gymnasium.time_limits import DeclaredLimit, without_time_limit
from envspec.kinds.layers import GymEnv
from envspec.kinds.recipe import Recipe
from envspec.spec.diagnostics import Code, Mistake

# The ids of the best-known packages of envs.
_REGISTERED_BY = {
    "ale_py": r"ALE/|\w+NoFrameskip-",
    "minigrid": r"MiniGrid-|BabyAI-",
    "gymnasium_robotics": r"Fetch|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze|FrankaKitchen",
    "shimmy": r"dm_control/",
}
_handed_out: weakref.WeakValueDictionary[int, GymEnv] = weakref.WeakValueDictionary()


def make_env(recipe: Recipe, **extra: object) -> tuple[GymEnv, int | None]:
    """Make a new env with `extra` arguments, take its time limit off, and put the spec's wrappers around it.

    This returns the env, and the removed time limit in env steps, or None if it had none.
    """
    env, limit = without_time_limit(recipe.make(_by_id, **extra))
    length = recipe.length or (limit and max(1, limit // recipe.action_repeat))
    if recipe.wrappers and length and isinstance(env, gymnasium.Env):
        env = DeclaredLimit(env, length * recipe.action_repeat)
    env = recipe.wrap(env)

    if not isinstance(env, gymnasium.Env):
        hint = "use the kind brax or playground" if hasattr(env, "action_size") else "return a single env"
        raise Mistake(Code.ENV_FAILED, f"{type(env).__name__} is not a gymnasium.Env", hint, recipe.path)
    if _handed_out.get(id(env.unwrapped)) is env.unwrapped:
        message = "the factory returned the same env object twice, so lanes, training and evaluation would share it"
        raise Mistake(Code.ENV_FAILED, message, "make a new env in each call", recipe.path)
    _handed_out[id(env.unwrapped)] = env.unwrapped
    return env, limit


def _by_id(name: str, **kwargs: Any) -> GymEnv:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*latest versioned environment")
            return gymnasium.make(name, **{"disable_env_checker": True} | kwargs)
    except gymnasium.error.UnregisteredEnv:
        raise Mistake(Code.UNKNOWN_NAME, f"Gymnasium has no env {name!r}", _how_to_find(name)) from None


def _how_to_find(name: str) -> str:
    """A package registers its envs as it is imported, which an id asks for with a prefix."""
    similar = suggest(name, gymnasium.registry, "envs")
    if ":" in name:
        return similar
    for module, pattern in _REGISTERED_BY.items():
        if re.match(pattern, name) and module not in sys.modules:
            hint = f"the module {module} registers such envs, so write {module}:{name}"
            if not importlib.util.find_spec(module):
                hint += f", and install {module.replace('_', '-')}"
            return hint
    return f"if a package registers it, put its module in front, as in MODULE:{name}; or else {similar}"
