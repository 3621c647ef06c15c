"""Describes one env of `kind: gymnasium` to the compiler.

Gymnasium's interface says little about an env, so `OpenedGymnasiumEnv` finds out the rest by trial: it plays random
actions to see the info's keys, and makes a second env to see what the two share.
"""

import copy
import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing

import mujoco
import numpy as np
from gymnasium import spaces

from envspec.errors import suggest
from envspec.kinds.attributes import as_numbers, numeric_attributes, owner_of, read, value_at, write
from envspec.kinds.base import OpenedEnv, overwrites_task, period_moves, stale_first_observation
from envspec.kinds.gymnasium.inputs import Inputs
from envspec.kinds.gymnasium.making import make_env
from envspec.kinds.gymnasium.model import HOW_TO_EXPOSE, bare, describe_model, model_of, mujoco_of
from envspec.kinds.gymnasium.starts import try_start_state
from envspec.kinds.gymnasium.time_limits import inner_limits
from envspec.kinds.layers import GymEnv, public_names
from envspec.kinds.recipe import Recipe, users_code
from envspec.kinds.spaces import leaves_under, space_of
from envspec.physics.attributes import known_attributes
from envspec.physics.elements import field_of
from envspec.physics.links import LINKED, link_of
from envspec.plan.edits import Attribute, Edit, Storage
from envspec.spec.diagnostics import Code, Mistake

_PROBE_STEPS = 1000
_MOST_UNCOLLECTED = 4
_closed: weakref.WeakValueDictionary[int, GymEnv] = weakref.WeakValueDictionary()


class OpenedGymnasiumEnv(OpenedEnv):
    """Answers the compiler's questions from one env, which it holds only until `close`."""

    how_to_add_a_model = f"{HOW_TO_EXPOSE}; an env without MuJoCo takes attr.NAME"
    _has_own_model = False  # known only once a field of the model is drawn
    _setting_the_period: frozenset[str] = frozenset()  # those of the drawn attributes that change it

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._opened: GymEnv | None
        self._opened, self.limit = make_env(recipe)
        with users_code("inspecting the env", *recipe.path):
            self.observation_space = self._env.observation_space
            self.action_space = self._env.action_space
            self.attribute_hints = known_attributes(self._env.unwrapped)
            self.simulator = describe_model(self._env)
            self.period = _period(self._env.unwrapped)
            self.numbers = numeric_attributes(self._env)
            self.has_inner_limit = bool(inner_limits(self._env))  # under one of the factory's own wrappers
        self._attributes: dict[str, np.ndarray] = {}
        self._model_fields: dict[str, str | None] = {}
        self._info: dict[str, object] = {}
        self._infos: Iterator[dict[str, object]] | None = None

    @property
    def _env(self) -> GymEnv:
        if self._opened is None:  # a new question after `close`
            self._opened = make_env(self.recipe)[0]
        return self._opened

    def __getstate__(self) -> dict[str, object]:
        """Leave the env out of a pickle. It is made again if a new question needs it."""
        return vars(self) | {"_opened": None, "_infos": None}

    def info_space(self, key: str) -> spaces.Space[object]:
        """Many keys appear only after a step or at an episode's end, so this plays at random until the key comes."""
        self._infos = self._infos or self._explore()
        with users_code("running the env"):
            while not leaves_under(space_of(self._info), key):
                info = next(self._infos, None)
                if info is None:
                    break
                self._info = copy.copy(info) | self._info
        return space_of(self._info)

    def result_space(self, origin: str, name: str) -> spaces.Space[object]:
        if origin == "method" and not self._env.has_wrapper_attr(name):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self._env)))
        with users_code(f"calling {name}"):
            self._env.reset(seed=0)
            if origin == "function":
                return space_of(self.recipe.find(name)(self._env))
            return space_of(self._env.get_wrapper_attr(name)())

    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        """The env is given the first task and the last."""
        if not self._env.has_wrapper_attr("set_task"):
            raise Mistake(Code.UNSUPPORTED, "the env has no set_task method", "add one, or use terms with `per: task`")
        for task in (tasks[0], tasks[-1]):
            self._env.get_wrapper_attr("set_task")(task)
            for edit in drawn:
                if self._has_left_nominal(edit):
                    raise overwrites_task(edit.field)

    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        with users_code("running the env"), closing(make_env(self.recipe)[0]) as env:
            env.reset(seed=0)
            env.step(action.copy())
            _, data = mujoco_of(env) or (None, None)
            return data.ctrl.copy() if data else None

    def require_input(self, storage: Storage, nominal: np.ndarray) -> None:
        field = str(storage)
        inputs = Inputs(self.recipe, {field: storage})
        # On an env of its own, so that the nominal values of the other terms are read from one that is untouched.
        with users_code(f"giving the env {field}"), closing(make_env(self.recipe)[0]) as env:
            inputs.give(env, {field: nominal})
            options = inputs.reset_options({field: nominal}, None)
            if options:
                env.reset(seed=0, options=options)

    def require_start_state(self, shows_own_output: bool) -> None:
        with users_code("running the env"), closing(make_env(self.recipe)[0]) as env:
            route = try_start_state(env, self.require_simulator("a start state").model)
        if route == "lost" or (route == "afterwards" and shows_own_output):
            raise stale_first_observation("set_state")

    def nominal(self, field: str) -> np.ndarray:
        if self.simulator and not self._has_own_model:
            if self._is_shared(lambda env: model_of(env) or env):
                message = "all the envs share one MjModel, so all lanes would get the last lane's draw"
                raise Mistake(Code.UNSUPPORTED, message, "let each env compile its own, or give it copy.copy(model)")
            self._has_own_model = True
        return super().nominal(field)

    def attribute(self, path: str) -> np.ndarray:
        if path not in self._attributes:
            with users_code(f"reading and writing attr.{path}"):
                value = np.array(value_at(self._env, path))
                self._require_own(path)
            self._attributes[path] = as_numbers(path, value)
            if self.period and self._changes_period(path):
                self._setting_the_period |= {path}
        return self._attributes[path]

    def why_period_moves(self, path: str) -> Mistake | None:
        if self.period and path in self._setting_the_period:
            return period_moves(path, self.period)
        return None

    def model_field(self, attribute: str) -> str | None:
        if attribute not in self._model_fields:
            with users_code(f"reading attr.{attribute}"):
                self._model_fields[attribute] = self._find_model_field(attribute)
        return self._model_fields[attribute]

    def close(self) -> None:
        """Close the env and let go of it. The answers so far are kept, and a new question makes a new env."""
        if self._opened is None:
            return
        self._opened.close()
        _closed[id(self._opened)] = self._opened.unwrapped
        self._opened = self._infos = None
        # An env that refers to itself waits for the collector, which counts objects and not their bytes.
        if len(_closed) >= _MOST_UNCOLLECTED:
            gc.collect()
            _closed.clear()

    def _find_model_field(self, attribute: str) -> str | None:
        owner, name = owner_of(self._env, attribute)
        if isinstance(owner, mujoco.MjOption):
            owner = owner_of(self._env, attribute.rpartition(".")[0])[0]
            name = f"opt.{name}"
        owner = bare(owner)
        if not isinstance(owner, mujoco.MjModel):
            return None
        if owner is not model_of(self._env):
            message = f"attr.{attribute} is in a MuJoCo model, whose constants would not follow the draw"
            raise Mistake(Code.UNSUPPORTED, message, f"{HOW_TO_EXPOSE}, and draw model.{name}")
        return name

    def _has_left_nominal(self, edit: Edit) -> bool:
        if isinstance(edit.storage, Attribute):
            path = edit.storage.path
            return not np.array_equal(value_at(self._env, path), self.attribute(path))
        if not edit.is_in_model:
            return False
        model = model_of(self._env)
        now = link_of(model, edit.field).nominal if edit.field in LINKED else field_of(model, edit.field)
        return not np.array_equal(now, self.nominal(edit.field))

    def _require_own(self, path: str) -> None:
        """Refuse an attribute that cannot be written, or whose owner all envs share."""
        owner, name = owner_of(self._env, path)
        if "." in path and self._is_shared(lambda env: owner_of(env, path)[0]):
            message = f"all the envs share one {path.rpartition('.')[0]}, so all lanes would get one draw"
            raise Mistake(Code.UNSUPPORTED, message, "let each env make its own, or copy it")
        write(owner, name, copy.copy(read(owner, name)))

    def _is_shared(self, part_of: Callable[[GymEnv], object]) -> bool:
        """Make a second env, and say whether it has the very same part as the first."""
        with closing(make_env(self.recipe)[0]) as other:
            return part_of(other) is part_of(self._env)

    def _changes_period(self, path: str) -> bool:
        """Try another value of an attribute, and say whether the env then reports another period."""
        owner, name = owner_of(self._env, path)
        value = read(owner, name)
        if np.ndim(value):
            return False
        try:
            write(owner, name, value * 2)
            return _period(self._env.unwrapped) != self.period
        except Exception:  # a property may refuse the value
            return False
        finally:
            write(owner, name, value)

    def _explore(self) -> Iterator[dict[str, object]]:
        """Yield the infos of random play, which keeps to an action mask that is in one of the usual places."""
        space = copy.deepcopy(self.action_space)
        done = True
        space.seed(0)
        for step in range(_PROBE_STEPS):
            if done:
                observation, info = self._env.reset(seed=step)
                done = False
            else:
                try:
                    action = _legal(space, self._env, observation, info)
                    observation, _, terminated, truncated, info = self._env.step(action)
                except Exception:  # a game may refuse a move; a broken step is reported when the env runs
                    done = True
                    continue
                done = terminated or truncated
            yield info


def _legal(space: spaces.Space[object], env: GymEnv, observation: object, info: dict[str, object]) -> object:
    shown = info | observation if isinstance(observation, dict) else info
    mask = shown.get("action_mask")
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    if mask is None or not isinstance(space, spaces.Discrete):
        return space.sample()
    return space.sample(np.asarray(mask, np.int8))


def _period(env: GymEnv) -> float | None:
    """Return the seconds for each step, which CartPole calls `tau` and other envs `dt`, or None if it has neither."""
    values = (getattr(env, name, None) for name in ("dt", "tau"))
    return next((float(value) for value in values if isinstance(value, float | np.floating)), None)
