"""`kind: gymnasium`."""

import copy
import warnings
import weakref
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

from envspec.errors import suggest
from envspec.physics.attributes import known_attributes
from envspec.physics.backends import C_ENGINE
from envspec.physics.elements import field_of
from envspec.physics.support import Simulator
from envspec.sources.base import Recipe, Source, leaves_under, space_of, users_code
from envspec.sources.layers import layers, public_names
from envspec.spec.diagnostics import Code, Mistake

_PROBE_STEPS = 1000
# What `gymnasium.make` puts around an env. None of these changes what a step is.
_TRANSPARENT = tuple(
    getattr(gymnasium.wrappers, name) for name in ("TimeLimit", "OrderEnforcing", "RenderCollection", "HumanRendering")
)
_handed_out: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def open_source(recipe: Recipe) -> Source:
    return GymnasiumSource(recipe)


def make_env(recipe: Recipe, **extra: Any) -> tuple[Any, int | None]:
    """A new env in the spec's wrappers, and the time limit that was taken off it."""
    env, limit = _without_time_limit(recipe.make(_by_id, **extra))
    env = recipe.wrap(env)
    if not isinstance(env, gymnasium.Env):
        hint = "use the kind brax or playground" if hasattr(env, "action_size") else "return a single env"
        raise Mistake(Code.ENV_FAILED, f"{type(env).__name__} is not a gymnasium.Env", hint, recipe.path)
    if _handed_out.get(id(env.unwrapped)) is env.unwrapped:
        message = "the factory returned the same env object twice, so lanes, training and evaluation would share it"
        raise Mistake(Code.ENV_FAILED, message, "make a new env in each call", recipe.path)
    _handed_out[id(env.unwrapped)] = env.unwrapped
    return env, limit


def _by_id(name: str, **kwargs: Any) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*latest versioned environment")
            return gymnasium.make(name, **{"disable_env_checker": True} | kwargs)
    except gymnasium.error.UnregisteredEnv:
        raise Mistake(
            Code.UNKNOWN_NAME, f"Gymnasium has no env {name!r}", suggest(name, gymnasium.registry, "envs")
        ) from None


def _without_time_limit(env: Any) -> tuple[Any, int | None]:
    """Take off the registry's limit, which `episode.length` may exceed. The engine also keeps the order itself."""
    outer, layer, limit = None, env, None
    while isinstance(layer, _TRANSPARENT):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            limit = min(layer._max_episode_steps, limit or layer._max_episode_steps)
        if type(layer) not in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):
            outer = layer
        elif outer is None:
            env = layer.env
        else:
            outer.env = layer.env
        layer = layer.env
    return env, limit


def inner_limits(env: Any) -> list[Any]:
    """The time limits under other wrappers. Those may skip frames, so such a limit is not in the spec's steps."""
    return [layer for layer in layers(env) if isinstance(layer, gymnasium.wrappers.TimeLimit)]


def mujoco_of(env: Any) -> tuple[mujoco.MjModel, mujoco.MjData] | None:
    model, data = getattr(env.unwrapped, "model", None), getattr(env.unwrapped, "data", None)
    return (model, data) if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData) else None


def owner_of(env: Any, path: str) -> tuple[Any, str]:
    """The object that holds an attribute: the env itself if it has it, else the innermost wrapper that does."""
    *parents, name = path.split(".")
    first = path.partition(".")[0]
    layer = next((layer for layer in reversed(layers(env)) if hasattr(layer, first)), None)
    if layer is None:
        raise Mistake(
            Code.UNKNOWN_NAME, f"the env has no attribute {first!r}", suggest(first, _numbers(env), "numbers")
        )
    return attrgetter(".".join(parents))(layer) if parents else layer, name


def _numbers(env: Any) -> list[str]:
    return [
        key
        for layer in layers(env)
        for key, value in vars(layer).items()
        if type(value) in (int, float) and key[0] != "_"
    ]


class GymnasiumSource(Source):
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._env, self.limit = make_env(recipe)
        with users_code("inspecting the env", *recipe.path):
            self.observation_space, self.action_space = self._env.observation_space, self._env.action_space
            self.known = known_attributes(self._env.unwrapped)
            self.simulator = _simulator(found[0]) if (found := mujoco_of(self._env)) else None
            self.period = _period(self._env.unwrapped)
            self.numbers, self.has_inner_limit = _numbers(self._env), bool(inner_limits(self._env))
            self._attributes: dict[str, np.ndarray] = {}
            self._info: dict[str, Any] = {}
        self._infos = self._explore()

    def info_space(self, key: str) -> spaces.Space[Any]:
        # Many keys appear only after a step, or only at an episode's end.
        with users_code("running the env"):
            while not leaves_under(space_of(self._info), key) and (info := next(self._infos, None)) is not None:
                self._info = copy.copy(info) | self._info
        return space_of(self._info)

    def result_space(self, origin: str, name: str) -> spaces.Space[Any]:
        if origin == "method" and not self._env.has_wrapper_attr(name):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self._env)))
        with users_code(f"calling {name}"):
            self._env.reset(seed=0)
            return space_of(
                self.recipe.find(name)(self._env) if origin == "function" else self._env.get_wrapper_attr(name)()
            )

    def require_tasks(self, tasks: list[Any], drawn: list[str]) -> None:
        if not self._env.has_wrapper_attr("set_task"):
            raise Mistake(Code.UNSUPPORTED, "the env has no set_task method", "add one, or use terms with `per: task`")
        for task in (tasks[0], tasks[-1]):
            self._env.get_wrapper_attr("set_task")(task)
            for field in drawn:
                if not np.array_equal(self._current(field), self.nominal(field)):
                    message = f"set_task changes {field}, and a randomize term would overwrite that"
                    raise Mistake(
                        Code.CONFLICT, message, "remove the term, or make the task from terms with `per: task`"
                    )

    def nominal(self, field: str) -> np.ndarray:
        if not field.startswith("attr."):
            return super().nominal(field)
        if field not in self._attributes:
            with users_code(f"reading and writing {field}"):
                value = self._current(field)
                self._require_own(field.removeprefix("attr."))
            if value.dtype.kind not in "iuf":
                raise Mistake(Code.UNSUPPORTED, f"{field} is not a number or an array of numbers", "draw one that is")
            self._attributes[field] = value.astype(np.float64)
        return self._attributes[field]

    def close(self) -> None:
        self._env.close()

    def _current(self, field: str) -> np.ndarray:
        if field.startswith("attr."):
            return np.array(getattr(*owner_of(self._env, field.removeprefix("attr."))))
        return field_of(self._env.unwrapped.model, field)

    def _require_own(self, path: str) -> None:
        """Each lane must be able to hold a value of its own."""
        owner, name = owner_of(self._env, path)
        if "." in path:
            other = make_env(self.recipe)[0]
            is_shared = owner_of(other, path)[0] is owner
            other.close()
            if is_shared:
                message = f"all the envs share one {path.rpartition('.')[0]}, so all lanes would get one draw"
                raise Mistake(Code.UNSUPPORTED, message, "let each env make its own, or copy it")
        setattr(owner, name, copy.copy(getattr(owner, name)))

    def _explore(self) -> Iterator[dict[str, Any]]:
        """The infos of random play, which keeps to a mask that is in one of the usual places."""
        space, done = copy.deepcopy(self.action_space), True
        space.seed(0)
        for step in range(_PROBE_STEPS):
            if done:
                (observation, info), done = self._env.reset(seed=step), False
            else:
                try:
                    observation, _, terminated, truncated, info = self._env.step(
                        _legal(space, self._env, observation, info)
                    )
                except Exception:  # a game may refuse a move; a broken step is reported when the env runs
                    done = True
                    continue
                done = terminated or truncated
            yield info


def _legal(space: spaces.Space[Any], env: Any, observation: Any, info: dict[str, Any]) -> Any:
    mask = (info | observation if isinstance(observation, dict) else info).get("action_mask")
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    return space.sample(np.asarray(mask, np.int8) if mask is not None and isinstance(space, spaces.Discrete) else None)


def _period(env: Any) -> float | None:
    values = (getattr(env, name, None) for name in ("dt", "tau"))
    return next((float(value) for value in values if isinstance(value, float | np.floating)), None)


def _simulator(model: mujoco.MjModel) -> Simulator:
    def floats(owner: Any) -> list[str]:
        values = {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}
        return [
            name for name, v in values.items() if isinstance(v, np.ndarray | float) and np.asarray(v).dtype.kind == "f"
        ]

    # Meshes are compiled into hulls and trees, which would not follow.
    arrays = [name for name in floats(model) if not name.startswith(("mesh_", "bvh_", "oct_"))]
    return Simulator(C_ENGINE, copy.copy(model), frozenset(arrays + [f"opt.{name}" for name in floats(model.opt)]))
