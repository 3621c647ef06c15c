"""`kind: gymnax`: gymnax's envs, with each field of their params as an attribute that a spec can draw."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnax.environments.environment import Environment, EnvParams
from gymnax.environments.spaces import Discrete, gymnax_space_to_gym_space

from envspec.compat.jax import inputs_read
from envspec.compat.private import private
from envspec.errors import suggest
from envspec.kinds.jax_env.adapted import AdaptedState, OpenedAdaptedEnv, adapted_state
from envspec.kinds.jax_env.states import RAW_KEY
from envspec.kinds.jax_env.trials import first_step
from envspec.kinds.recipe import Recipe
from envspec.kinds.spaces import zero_action
from envspec.physics.attributes import AttributeHints, known_attributes
from envspec.plan.edits import Attribute
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array, ArrayTree

_LIMIT = "max_steps_in_episode"


class GymnaxEnv:
    """A gymnax env with its params, without its auto-reset. Each field of the params is also an attribute."""

    def __init__(self, made: Environment | tuple[Environment, EnvParams]) -> None:
        """Take over an env, or an env and its params, as `gymnax.make` gives them."""
        if not isinstance(made, tuple):
            made = (made, getattr(made, "default_params", None))
        env, params = made
        if not isinstance(env, Environment):
            hint = "return the bare env. gymnax's wrappers act around its auto-reset, which envspec does not call"
            raise Mistake(Code.UNSUPPORTED, f"this returned {type(env).__name__}, not a gymnax Environment", hint)
        vars(self).update(_fields_of(params))
        self._gymnax = env
        self._params = params
        self.hints = known_attributes(env)
        self.action_space = gymnax_space_to_gym_space(env.action_space(params))
        observations = env.observation_space(params)
        if isinstance(observations, Discrete):
            self.observation_space = spaces.Discrete[np.int32](int(observations.n), dtype=np.int32)

    def reset(self, key: Array) -> AdaptedState:
        """Start an episode with gymnax's own key. The info has zeros, as gymnax gives one only in a step."""
        params = self._present_params()
        obs, state = self._gymnax.reset_env(key, params)
        action = jax.tree.map(jnp.asarray, zero_action(self.action_space))
        info = jax.eval_shape(lambda: self._gymnax.step_env(key, state, action, params)[-1])
        return adapted_state(state, jax.random.fold_in(key, 2**32 - 1), obs, jax.tree.map(jnp.zeros_like, dict(info)))

    def step(self, state: AdaptedState, action: ArrayTree) -> AdaptedState:
        """Take the step that gymnax's `step` takes with the state's key."""
        params = self._present_params()
        key, next_key = jax.random.split(state.key)
        obs, new, reward, terminated, info = self._gymnax.step_env(key, state.env_state, action, params)
        # envspec keeps the time limit, so this holds only where the env truncates for a reason of its own.
        truncated = self._gymnax.is_truncated(new, params.replace(**{_LIMIT: np.iinfo(np.int32).max}))
        return adapted_state(new, next_key, obs, dict(info), reward, terminated, truncated)

    def _present_params(self) -> EnvParams:
        nominal = _fields_of(self._params)
        drawn = {name: getattr(self, name) for name in nominal if getattr(self, name) is not nominal[name]}
        if drawn:
            return _with_derived(self._params, drawn, self.hints)
        return self._params


class OpenedGymnaxEnv(OpenedAdaptedEnv):
    """Its time limit is in its params."""

    limit_attribute = _LIMIT
    period_attributes = ("dt", "tau")

    def why_never_reached(self, length: int) -> Mistake | None:
        if self.limit is None or length <= self.limit or not self._reads_its_limit():
            return None
        message = f"the env computes with its {_LIMIT} of {self.limit}, and episodes would last {length} env steps"
        return Mistake(Code.CONFLICT, message, f"set {_LIMIT} in env.kwargs, which also sets the time limit")

    def _reads_its_limit(self) -> bool:
        """Say whether a step depends on the limit, as an observation of the time's share does."""
        try:
            traced = jax.make_jaxpr(partial(first_step, self, Attribute(_LIMIT)))(self.limit, RAW_KEY).jaxpr
        except TypeError:  # which includes JAX's errors for a traced value that decides a shape or an `if`
            return True
        return inputs_read(traced, [True] * len(traced.outvars))[0]


def open_env(recipe: Recipe) -> OpenedGymnaxEnv:
    """Make a gymnax env."""
    env = recipe.make(_by_id, GymnaxEnv)
    opened = OpenedGymnaxEnv(recipe, env, limit=int(getattr(env, _LIMIT)))
    opened.attribute_hints = env.hints
    return opened


def _by_id(name: str, **kwargs: Any) -> tuple[Environment, EnvParams]:
    """Each argument goes to the env's constructor or to its params, whichever has that name."""
    factories: Mapping[str, Callable[..., object]] = private(gymnax.registration, "_registry", "gymnax")
    if name not in factories:
        raise Mistake(Code.UNKNOWN_NAME, f"gymnax has no env {name!r}", suggest(name, factories, "envs"))
    arguments = list(inspect.signature(factories[name]).parameters)
    env, params = gymnax.make(name, **{key: value for key, value in kwargs.items() if key in arguments})
    fields = _fields_of(params)
    for key in kwargs.keys() - {*arguments, *fields}:
        hint = suggest(key, [*arguments, *fields], "names")
        raise Mistake(Code.UNKNOWN_NAME, f"{name} has no argument or param {key!r}", hint)
    given = {key: jnp.asarray(v) if isinstance(v, list) else v for key, v in kwargs.items() if key in fields}
    return env, _with_derived(params, given, known_attributes(env))


def _fields_of(params: EnvParams) -> dict[str, Any]:
    return {field.name: getattr(params, field.name) for field in dataclasses.fields(params)}


def _with_derived(params: EnvParams, changes: dict[str, Any], hints: AttributeHints) -> EnvParams:
    """Change some params. One that derives from others follows them, and keeps its bits while they keep theirs."""

    def as_arrays(values: dict[str, Any]) -> SimpleNamespace:
        return SimpleNamespace(**jax.tree.map(jnp.asarray, values))

    derived = {}
    for name, formula in hints.derived.items():
        old = formula(as_arrays(_fields_of(params)))
        new = formula(as_arrays(_fields_of(params) | changes))
        given = getattr(params, name)  # the user may have set it apart from the others, and it then stays so far apart
        derived[name] = jnp.where(new == old, given, new + (given - old))
    return params.replace(**derived | changes)
