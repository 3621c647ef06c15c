"""Finds the `VecEnv` wrappers that change what passes between a model and the spec's env.

A checkpoint holds the spec's layout and nothing of such a wrapper, so its policy would not be the one that trained.
"""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from envspec.compat.sb3 import chosen_lanes, copy_around
from envspec.stages.arrays import leaves, tree_map

# SB3 adds VecTransposeImage by itself, and its `predict` takes images either way round.
_HARMLESS = (vec_env.VecCheckNan, vec_env.VecMonitor, vec_env.VecTransposeImage, vec_env.VecVideoRecorder)
_FIXES = {
    vec_env.VecNormalize: "whose statistics would be lost; use the spec's `normalize`",
    vec_env.VecFrameStack: "whose frames the saved policy would not get; use the spec's `history`",
    vec_env.VecExtractDictObs: "whose choice of a key would be lost; pass group= to make_pair",
}
_PROBE_STEPS = 8


def wrappers_of(env: VecEnv) -> Iterator[VecEnvWrapper]:
    """From the outermost inwards."""
    while isinstance(env, VecEnvWrapper):
        yield env
        env = env.venv


def objection(wrapper: VecEnvWrapper) -> str | None:
    """Why a policy cannot leave this wrapper behind, with the fix. None if it can."""
    name = type(wrapper).__name__
    if type(wrapper) in _HARMLESS:
        return None
    for kind, fix in _FIXES.items():
        if isinstance(wrapper, kind):
            return f"{name}, {fix}"
    fix = "use the spec's `observations`, `actions` or `wrappers` in its place"
    try:
        return None if _passes_all_on(wrapper) else f"{name}, which changes the observations or the actions; {fix}"
    except Exception as error:  # the wrapper is the user's code
        return f"{name}, which could not be tried on a copy to see what it changes ({error!r:.100}); {fix}"


def _passes_all_on(wrapper: VecEnvWrapper) -> bool:
    """Try a copy of the wrapper on made-up steps. The real env, which may be in mid-training, does not move."""
    inner = _MadeUp(wrapper.venv)
    if (wrapper.observation_space, wrapper.action_space) != (inner.observation_space, inner.action_space):
        return False
    twin = copy_around(wrapper, inner)
    is_same = _equal(twin.reset(), inner.shown)
    for _ in range(_PROBE_STEPS):
        action = inner.sample(inner.action_space)
        is_same &= _equal(twin.step(copy.deepcopy(action))[0], inner.shown) and _equal(inner.action, action)
    return is_same


def _equal(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, leaves(first), leaves(second)))


class _MadeUp(VecEnvWrapper):
    """It has the attributes of the real env, and random observations."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, copy.deepcopy(venv.observation_space), copy.deepcopy(venv.action_space))
        self.observation_space.seed(0)
        self.action_space.seed(0)
        self.shown: Any = None
        self.action: Any = None

    def sample(self, space: spaces.Space[Any]) -> Any:
        return tree_map(lambda *lanes: np.stack(lanes), *(_wide_sample(space) for _ in range(self.num_envs)))

    def reset(self) -> Any:
        self.shown = self.sample(self.observation_space)
        return copy.deepcopy(self.shown)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        """A wrapper that steers the env, as a curriculum does, must not reach the real one."""

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        return [None for _ in chosen_lanes(self, indices)]

    def step_async(self, actions: np.ndarray) -> None:
        self.action = actions

    def step_wait(self) -> Any:
        infos = [info | {"TimeLimit.truncated": False} for info in self.unwrapped.last_infos]  # type: ignore[attr-defined]
        return self.reset(), np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool), copy.deepcopy(infos)


def _wide_sample(space: spaces.Space[Any]) -> Any:
    """Gymnasium's samples of an unbounded Box stay near 0, where a wrapper's clip would not show."""
    if isinstance(space, spaces.Dict):
        return {key: _wide_sample(part) for key, part in space.items()}
    sample = np.asarray(space.sample())
    if isinstance(space, spaces.Box) and not space.is_bounded():
        return np.where(space.bounded_below | space.bounded_above, sample, 1000 * sample).astype(space.dtype)
    return sample
