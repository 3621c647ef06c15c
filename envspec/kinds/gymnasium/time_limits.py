"""Finds and removes Gymnasium's `TimeLimit` wrappers while the Gymnasium kind builds an env.

The engine truncates episodes itself, at the spec's `episode.length`, which may be longer than the registry's limit.
"""

import dataclasses

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import HumanRendering, OrderEnforcing, RenderCollection, TimeLimit

from envspec.compat.gymnasium import limit_of
from envspec.kinds.layers import GymEnv, layers

# What `gymnasium.make` puts around an env. None of these changes what a step is.
_TRANSPARENT = (TimeLimit, OrderEnforcing, RenderCollection, HumanRendering)


class DeclaredLimit(gymnasium.Wrapper[object, object, object, object]):
    """Shows the engine's time limit to the spec's wrappers, some of which read `env.spec`. It enforces nothing."""

    def __init__(self, env: GymEnv, steps: int) -> None:
        super().__init__(env)
        self._declared = dataclasses.replace(env.spec or EnvSpec("Env"), max_episode_steps=steps)

    @property
    def spec(self) -> EnvSpec:  # type: ignore[override]
        """The env's entry in the registry, with the limit in env steps as its `max_episode_steps`."""
        return self._declared


def without_time_limit(env: GymEnv) -> tuple[GymEnv, int | None]:
    """Remove the `TimeLimit` that `gymnasium.make` adds, and its `OrderEnforcing`, whose job the engine does too.

    The rendering wrappers stay, and are relinked in place. This returns the env, and the shortest removed limit in env
    steps, or None if there was none.
    """
    outer = None
    layer = env
    limit = None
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
    """Find the time limits that remain under other wrappers. Those may skip frames, so these count other steps."""
    return [layer for layer in layers(env) if isinstance(layer, TimeLimit)]
