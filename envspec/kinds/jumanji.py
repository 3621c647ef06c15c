"""`kind: jumanji`: Jumanji's envs, with their named tuples as dicts and their masks in the form of the actions."""

import copy
import math
from typing import Any

import jax
import jax.numpy as jnp
import jumanji
import numpy as np
from gymnasium import spaces
from jumanji import specs, wrappers
from jumanji.types import TimeStep

from envspec.errors import suggest
from envspec.kinds.attributes import numeric_attributes, owner_of
from envspec.kinds.jax_env.adapted import AdaptedState, OpenedAdaptedEnv, adapted_state
from envspec.kinds.jax_env.states import RAW_KEY
from envspec.kinds.layers import layers
from envspec.kinds.recipe import Recipe
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array, ArrayTree

_BATCHING_OR_RESETTING = (wrappers.AutoResetWrapper, wrappers.VmapWrapper, wrappers.VmapAutoResetWrapper)


class JumanjiEnv:
    """A Jumanji env with one reward. `shared_numbers` has the nominal values that it has copied from its generator.

    Where the mask says which combinations of an action's parts are legal, as with Sudoku's row, column and digit, no
    mask for each part could say the same. The action is then one index into the flattened mask.
    """

    def __init__(self, env: jumanji.Environment) -> None:
        if not isinstance(env, jumanji.Environment) or isinstance(env, _BATCHING_OR_RESETTING):
            hint = "return the bare env, as jumanji.make gives it; envspec batches and resets it"
            raise Mistake(Code.UNSUPPORTED, f"this returned {type(env).__name__}, not a bare Jumanji env", hint)
        agents = jax.eval_shape(env.reset, RAW_KEY)[1].reward.shape
        if agents:
            message = f"the env has a reward for each of {agents[0]} agents, and envspec trains one"
            hint = "to control them all with one policy, give a factory that returns it in a MultiToSingleWrapper"
            raise Mistake(Code.UNSUPPORTED, message, hint)

        self.env = env
        self.action_space = specs.jumanji_specs_to_gym_spaces(env.action_spec)
        generator = vars(env).get(_generator_name(env))
        self.shared_numbers = {
            name: getattr(env, name) for name in numeric_attributes(env) if name in getattr(generator, "__dict__", ())
        }

        # The shape of the mask tells whether it is for each part of the action, or for their combinations.
        self._joint_choices: tuple[int, ...] | None = None
        mask = getattr(env.observation_spec, "action_mask", None)
        shape = env.action_spec.shape
        if mask is None or not shape or not jnp.issubdtype(env.action_spec.dtype, jnp.integer):
            return
        if mask.shape == tuple(getattr(self.action_space, "nvec", ())) and not hasattr(env, "num_agents"):
            self._joint_choices = mask.shape
            self.action_space = spaces.Discrete(math.prod(mask.shape))
        elif mask.shape[:-1] == shape:
            self.action_space = spaces.MultiDiscrete(np.full(shape, mask.shape[-1]))

    def reset(self, key: Array) -> AdaptedState:
        """Start an episode with Jumanji's own key."""
        return _state_of(key, *self._with_draws().reset(key))

    def step(self, state: AdaptedState, action: Array) -> AdaptedState:
        if self._joint_choices:
            action = jnp.stack(jnp.unravel_index(action, self._joint_choices))
        stepped = self._with_draws().step(state.env_state, action.astype(self.env.action_spec.dtype))
        return _state_of(jax.random.split(state.key)[0], *stepped)

    def _with_draws(self) -> jumanji.Environment:
        """A draw changes the env's copy of a number, and the generator that makes the starts must get it too."""
        present = vars(self.env)
        drawn = {name: present[name] for name, nominal in self.shared_numbers.items() if present[name] is not nominal}
        if not drawn:
            return self.env
        env = copy.copy(self.env)
        name = _generator_name(self.env)
        generator = copy.copy(present[name])
        vars(generator).update(drawn)
        vars(env)[name] = generator
        return env


class OpenedJumanjiEnv(OpenedAdaptedEnv):
    """Most of these keep a time limit of their own, at which they terminate."""

    limit_attribute = "time_limit"

    def attribute(self, path: str) -> np.ndarray:
        name = path.partition(".")[0]
        owner = owner_of(self.env, name)[0]
        if isinstance(owner, wrappers.Wrapper) and name not in vars(owner):
            message = f"{type(owner).__name__} only passes {name} on from the env inside, which would not see a draw"
            raise Mistake(Code.UNSUPPORTED, message, f"write attr._env.{name}")
        self._require_one_value(path)
        return super().attribute(path)

    @property
    def has_idle_agents(self) -> bool:
        """Whether the action has a part for each agent. Jumanji may empty the mask of one that has finished."""
        return isinstance(self.action_space, spaces.MultiDiscrete) and hasattr(layers(self.env)[-1], "num_agents")

    def why_never_reached(self, length: int) -> Mistake | None:
        if self.limit is None or length <= self.limit:
            return None
        message = f"no episode can last {length} env steps, as the env ends each at its own time_limit of {self.limit}"
        return Mistake(Code.AMBIGUOUS, message, "raise time_limit in env.kwargs too")

    def _require_one_value(self, path: str) -> None:
        """Refuse a draw that would reach only one of the env and its generator, where both have the number."""
        *holders, name = path.split(".")
        if holders[-1:] in (["generator"], ["_generator"]):
            if hasattr(owner_of(self.env, ".".join(holders))[0], name):
                hint = f"write attr.{'.'.join([*holders[:-1], name])}"
                raise Mistake(Code.UNSUPPORTED, f"the env has its own copy of {name}, which would not see a draw", hint)
            return
        owner = owner_of(self.env, path)[0]
        adapter = next(layer for layer in layers(self.env) if isinstance(layer, JumanjiEnv))
        is_passed_on = owner is adapter.env and name in adapter.shared_numbers
        if hasattr(getattr(owner, _generator_name(owner), None), name) and not is_passed_on:
            message = f"the env's generator has its own {name}, which would not see a draw"
            raise Mistake(Code.UNSUPPORTED, message, "give a factory an argument for it, and vary that in env.kwargs")


def open_env(recipe: Recipe) -> OpenedJumanjiEnv:
    """Make a Jumanji env."""
    env = recipe.make(_by_id, JumanjiEnv)
    return OpenedJumanjiEnv(recipe, env, limit=getattr(env.env, OpenedJumanjiEnv.limit_attribute, None))


def _generator_name(env: object) -> str:
    return "generator" if hasattr(env, "generator") else "_generator"


def _by_id(name: str, **kwargs: object) -> jumanji.Environment:
    names = sorted(jumanji.registered_environments())
    if name not in names:
        raise Mistake(Code.UNKNOWN_NAME, f"Jumanji has no env {name!r}", suggest(name, names, "envs"))
    return jumanji.make(name, **kwargs)


def _state_of(key: Array, env_state: object, step: TimeStep) -> AdaptedState:
    """A last step whose discount is not zero is a truncation."""
    obs = _as_dicts(step.observation)
    info = dict(step.extras or {})
    return adapted_state(env_state, key, obs, info, step.reward, step.last() & (step.discount == 0), step.last())


def _as_dicts(tree: Any) -> ArrayTree:
    """Named tuples and Jumanji's dataclasses become dicts, so that a spec can name their parts."""
    fields = tree._asdict() if hasattr(tree, "_asdict") else tree
    if not hasattr(fields, "items"):
        return tree
    return {key: _as_dicts(value) for key, value in fields.items()}
