"""Gymnasium's time limits. The engine ends episodes itself, so it takes the registry's limit off the env."""

import dataclasses

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import HumanRendering, OrderEnforcing, RenderCollection, TimeLimit

from envspec.compat.gymnasium import limit_of
from envspec.kinds.layers import GymEnv, layers

# What `gymnasium.make` puts around an env. None of these changes what a step is.
_TRANSPARENT = (TimeLimit, OrderEnforcing, RenderCollection, HumanRendering)


class DeclaredLimit(gymnasium.Wrapper[object, object, object, object]):
    """Shows the engine's time limit to the spec's wrappers, some of which read it from `env.spec`."""

    def __init__(self, env: GymEnv, steps: int) -> None:
        super().__init__(env)
        self._declared = dataclasses.replace(env.spec or EnvSpec("Env"), max_episode_steps=steps)

    @property
    def spec(self) -> EnvSpec:  # type: ignore[override]
        """The env's entry in the registry, with the limit in env steps as its `max_episode_steps`."""
        return self._declared


def without_time_limit(env: GymEnv) -> tuple[GymEnv, int | None]:
    """Take off the registry's limit, which `episode.length` may exceed. The engine also keeps the order itself.

    Returns:
        The env, and the limit in env steps if it had one.
    """
    outer, layer, limit = None, env, None
    while isinstance(layer, _TRANSPARENT):
        if isinstance(layer, TimeLimit):
            limit = min(limit_of(layer), limit or limit_of(layer))
        if type(layer) not in (TimeLimit, OrderEnforcing):
            outer = layer
        elif outer is None:
            env = layer.env
        else:
            outer.env = layer.env
        layer = layer.env
    return env, limit


def inner_limits(env: GymEnv) -> list[TimeLimit[object, object]]:
    """Return the time limits under other wrappers. As those may skip frames, they do not count policy steps."""
    return [layer for layer in layers(env) if isinstance(layer, TimeLimit)]
