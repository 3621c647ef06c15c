"""Makes the envs of `kind: gymnasium`, and describes one of them to the compiler.

`make_env` is the one place where such an env is made: for the compiler, for each lane, and for the checks. Gymnasium's
interface says little about an env, so `OpenedGymnasiumEnv` finds out the rest by trial: it plays random actions to see
the info's keys, and makes a second env to see what the two share.
"""

import copy
import gc
import importlib.util
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces

from envspec.errors import suggest
from envspec.kinds.attributes import as_numbers, numeric_attributes, owner_of, read, write
from envspec.kinds.base import OpenedEnv, overwrites_task, period_moves, stale_first_observation
from envspec.kinds.gymnasium.inputs import Inputs
from envspec.kinds.gymnasium.model import HOW_TO_EXPOSE, bare, describe_model, mujoco_of
from envspec.kinds.gymnasium.starts import try_start_state
from envspec.kinds.gymnasium.time_limits import DeclaredLimit, inner_limits, without_time_limit
from envspec.kinds.layers import GymEnv, public_names
from envspec.kinds.recipe import Recipe, users_code
from envspec.kinds.spaces import leaves_under, space_of
from envspec.physics.attributes import known_attributes
from envspec.physics.elements import field_of
from envspec.physics.links import LINKED, link_of
from envspec.plan.edits import Attribute, Edit, Storage
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.target_storage import as_edits

# The ids of the best-known packages of envs.
_REGISTERED_BY = {
    "ale_py": r"ALE/|\w+NoFrameskip-",
    "minigrid": r"MiniGrid-|BabyAI-",
    "gymnasium_robotics": r"Fetch|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze|FrankaKitchen",
    "shimmy": r"dm_control/",
}
_PROBE_STEPS = 1000
_MOST_UNCOLLECTED = 4
_handed_out: weakref.WeakValueDictionary[int, GymEnv] = weakref.WeakValueDictionary()
_closed: weakref.WeakValueDictionary[int, GymEnv] = weakref.WeakValueDictionary()


def open_env(recipe: Recipe) -> OpenedEnv:
    """Make one env for the compiler to inspect.

    Args:
        recipe: How to make it.

    Returns:
        Its description, which holds the env until it is closed.

    Raises:
        Mistake: If the env cannot be made or inspected.
    """
    return OpenedGymnasiumEnv(recipe)


def make_env(recipe: Recipe, **extra: object) -> tuple[GymEnv, int | None]:
    """Make a new env, take its time limit off, and put the spec's wrappers around it.

    Args:
        recipe: How to make it.
        **extra: Arguments for the env beside the spec's, such as `render_mode`.

    Returns:
        The env, and the removed time limit in env steps, or None if it had none.

    Raises:
        Mistake: If the factory or a wrapper fails, or returns anything but a new `gymnasium.Env`.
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
            install = "" if importlib.util.find_spec(module) else f", and install {module.replace('_', '-')}"
            return f"the module {module} registers such envs, so write {module}:{name}{install}"
    return f"if a package registers it, put its module in front, as in MODULE:{name}; or else {similar}"


class OpenedGymnasiumEnv(OpenedEnv):
    """Answers the compiler's questions from one env, which it holds only until `close`.

    Attributes:
        numbers: The names of the attributes of the env and its wrappers that are plain numbers.
        has_inner_limit: Whether a `TimeLimit` remains under one of the factory's own wrappers.
    """

    how_to_add_a_model = f"{HOW_TO_EXPOSE}; an env without MuJoCo takes attr.NAME"
    _has_own_model = False  # known only once a field of the model is drawn
    _setting_the_period: frozenset[str] = frozenset()  # those of the drawn attributes that change it

    def __init__(self, recipe: Recipe) -> None:
        """Make the env, and read its spaces, its model and its control period.

        Args:
            recipe: How to make it.

        Raises:
            Mistake: If the env cannot be made or inspected.
        """
        self.recipe = recipe
        self._opened: GymEnv | None
        self._opened, self.limit = make_env(recipe)
        with users_code("inspecting the env", *recipe.path):
            self.observation_space = self._env.observation_space
            self.action_space = self._env.action_space
            self.attribute_hints = known_attributes(self._env.unwrapped)
            self.simulator = describe_model(self._env)
            self.period = _period(self._env.unwrapped)
            self.numbers, self.has_inner_limit = numeric_attributes(self._env), bool(inner_limits(self._env))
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
        """Describe the env's info, playing random actions until it has a key, for at most 1,000 steps.

        Args:
            key: The dotted key that the spec reads.

        Returns:
            A space with every key seen so far. It lacks `key` if that never came.

        Raises:
            Mistake: If the env's reset fails.
        """
        # Many keys appear only after a step, or only at an episode's end.
        self._infos = self._infos or self._explore()
        with users_code("running the env"):
            while not leaves_under(space_of(self._info), key) and (info := next(self._infos, None)) is not None:
                self._info = copy.copy(info) | self._info
        return space_of(self._info)

    def result_space(self, origin: str, name: str) -> spaces.Space[object]:
        """Describe what a function or a method returns, by calling it after a reset.

        Args:
            origin: "function" for one that takes the env, or "method" for one of the env or a wrapper.
            name: The function's import path, or the method's name.

        Returns:
            An unbounded space in the form of the result.

        Raises:
            Mistake: If there is no such function or method, or the call fails.
        """
        if origin == "method" and not self._env.has_wrapper_attr(name):
            raise Mistake(Code.UNKNOWN_NAME, f"the env has no method {name!r}", suggest(name, public_names(self._env)))
        with users_code(f"calling {name}"):
            self._env.reset(seed=0)
            return space_of(
                self.recipe.find(name)(self._env) if origin == "function" else self._env.get_wrapper_attr(name)()
            )

    def require_tasks(self, tasks: list[object], drawn: list[Edit]) -> None:
        """Check that the env can take tasks, by giving it the first and the last.

        Args:
            tasks: The objects for the env's `set_task`.
            drawn: The fields that the spec randomizes.

        Raises:
            Mistake: If the env has no `set_task`, or that changes a field which a draw would then overwrite.
        """
        if not self._env.has_wrapper_attr("set_task"):
            raise Mistake(Code.UNSUPPORTED, "the env has no set_task method", "add one, or use terms with `per: task`")
        for task in (tasks[0], tasks[-1]):
            self._env.get_wrapper_attr("set_task")(task)
            for edit in as_edits(drawn):
                if self._has_left_nominal(edit):
                    raise overwrites_task(edit.field)

    def controls_after(self, action: np.ndarray) -> np.ndarray | None:
        with users_code("running the env"), closing(make_env(self.recipe)[0]) as env:
            env.reset(seed=0)
            env.step(action.copy())
            return found[1].ctrl.copy() if (found := mujoco_of(env)) else None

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
            self._require_own_model()
        return super().nominal(field)

    def attribute(self, path: str) -> np.ndarray:
        if path not in self._attributes:
            with users_code(f"reading and writing attr.{path}"):
                value = np.array(read(*owner_of(self._env, path)))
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
        """Find out whether a dotted attribute leads into the env's MuJoCo model.

        Args:
            attribute: The path after "attr.", such as "sim.model.body_mass".

        Returns:
            MuJoCo's name for the field, or None if it is an ordinary attribute.

        Raises:
            Mistake: If the env lacks the attribute, or it lies in a model other than the one that `mujoco_of` finds.
        """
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
        model, _ = mujoco_of(self._env) or (None, None)
        if isinstance(owner, mujoco.MjOption):
            owner = owner_of(self._env, attribute.rpartition(".")[0])[0]
            name = f"opt.{name}"
        if not isinstance(owner := bare(owner), mujoco.MjModel):
            return None
        if owner is not model:
            message = f"attr.{attribute} is in a MuJoCo model, whose constants would not follow the draw"
            raise Mistake(Code.UNSUPPORTED, message, f"{HOW_TO_EXPOSE}, and draw model.{name}")
        return name

    def _has_left_nominal(self, edit: Edit) -> bool:
        if isinstance(edit.storage, Attribute):
            path = edit.storage.path
            return not np.array_equal(read(*owner_of(self._env, path)), self.attribute(path))
        if not edit.is_in_model:
            return False
        model, _ = mujoco_of(self._env) or (None, None)
        now = link_of(model, edit.field).nominal if edit.field in LINKED else field_of(model, edit.field)
        return not np.array_equal(now, self.nominal(edit.field))

    def _require_own(self, path: str) -> None:
        """Refuse an attribute that cannot be written, or whose owner all envs share."""
        owner, name = owner_of(self._env, path)
        if "." in path and self._is_shared(lambda env: owner_of(env, path)[0]):
            message = f"all the envs share one {path.rpartition('.')[0]}, so all lanes would get one draw"
            raise Mistake(Code.UNSUPPORTED, message, "let each env make its own, or copy it")
        write(owner, name, copy.copy(read(owner, name)))

    def _require_own_model(self) -> None:
        if self._is_shared(lambda env: found[0] if (found := mujoco_of(env)) else env):
            message = "all the envs share one MjModel, so all lanes would get the last lane's draw"
            raise Mistake(Code.UNSUPPORTED, message, "let each env compile its own, or give it copy.copy(model)")
        self._has_own_model = True

    def _is_shared(self, part_of: Callable[[GymEnv], object]) -> bool:
        """Make a second env, and say whether it has the very same part as the first."""
        with closing(make_env(self.recipe)[0]) as other:
            return part_of(other) is part_of(self._env)

    def _changes_period(self, path: str) -> bool:
        """Try another value of an attribute, and say whether the env then reports another period."""
        owner, name = owner_of(self._env, path)
        if np.ndim(value := read(owner, name)):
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
                    observation, _, terminated, truncated, info = self._env.step(
                        _legal(space, self._env, observation, info)
                    )
                except Exception:  # a game may refuse a move; a broken step is reported when the env runs
                    done = True
                    continue
                done = terminated or truncated
            yield info


def _legal(space: spaces.Space[object], env: GymEnv, observation: object, info: dict[str, object]) -> object:
    mask = (info | observation if isinstance(observation, dict) else info).get("action_mask")
    if mask is None and env.has_wrapper_attr("action_masks"):
        mask = env.get_wrapper_attr("action_masks")()
    return space.sample(np.asarray(mask, np.int8) if mask is not None and isinstance(space, spaces.Discrete) else None)


def _period(env: GymEnv) -> float | None:
    """Return the seconds for each step, which CartPole calls `tau` and other envs `dt`, or None if it has neither."""
    values = (getattr(env, name, None) for name in ("dt", "tau"))
    return next((float(value) for value in values if isinstance(value, float | np.floating)), None)
