"""Finds the `VecEnv` wrappers that change what passes between a model and the spec's env.

A checkpoint holds the spec's layout and nothing of such a wrapper, so the saved policy would act differently from the
trained one. SB3's own wrappers are known by their class. Any other is copied and tried on a fake env.
"""

import copy
from collections.abc import Iterator

import numpy as np
from gymnasium import spaces
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from envspec.arrays import leaves, tree_map
from envspec.compat.sb3 import chosen_lanes, copy_around
from envspec.types import ArrayTree

# SB3 adds VecTransposeImage by itself, and its `predict` takes images either way round.
_HARMLESS_WRAPPERS = (vec_env.VecCheckNan, vec_env.VecMonitor, vec_env.VecTransposeImage, vec_env.VecVideoRecorder)
_FIXES = {
    vec_env.VecNormalize: "whose statistics would be lost; use the spec's `normalize`",
    vec_env.VecFrameStack: "whose frames the saved policy would not get; use the spec's `history`",
    vec_env.VecExtractDictObs: "whose choice of a key would be lost; pass group= to make_pair",
}
_PROBE_STEPS = 8


def wrappers_of(env: VecEnv) -> Iterator[VecEnvWrapper]:
    """List the wrappers around an env, from the outermost inwards."""
    while isinstance(env, VecEnvWrapper):
        yield env
        env = env.venv


def reason_to_refuse(wrapper: VecEnvWrapper) -> str | None:
    """Give a wrapper's name, the reason and the fix, if a policy that was trained behind it cannot do without it."""
    name = type(wrapper).__name__
    if type(wrapper) in _HARMLESS_WRAPPERS:
        return None
    for kind, fix in _FIXES.items():
        if isinstance(wrapper, kind):
            return f"{name}, {fix}"
    fix = "use the spec's `observations`, `actions` or `wrappers` in its place"
    try:
        if _changes_nothing(wrapper):
            return None
    except Exception as error:  # the wrapper is the user's code
        return f"{name}, which could not be tried on a copy to see what it changes ({error!r:.100}); {fix}"
    return f"{name}, which changes the observations or the actions; {fix}"


def _changes_nothing(wrapper: VecEnvWrapper) -> bool:
    """Try a copy of the wrapper on a fake env. The real env, which may be in mid-training, is not stepped."""
    inner = _FakeEnv(wrapper.venv)
    if (wrapper.observation_space, wrapper.action_space) != (inner.observation_space, inner.action_space):
        return False
    duplicate = copy_around(wrapper, inner)
    is_same = _equal(duplicate.reset(), inner.last_obs)
    for _ in range(_PROBE_STEPS):
        action = np.asarray(inner.sample(inner.action_space))
        obs, *_ = duplicate.step(copy.deepcopy(action))
        is_same &= _equal(obs, inner.last_obs) and _equal(inner.action, action)
    return is_same


def _equal(first: VecEnvObs | None, second: VecEnvObs | None) -> bool:
    return all(map(np.array_equal, leaves(first), leaves(second)))


class _FakeEnv(VecEnvWrapper):
    """Has the attributes of the real env, returns random observations, and records what passes in and out."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv, copy.deepcopy(venv.observation_space), copy.deepcopy(venv.action_space))
        self.observation_space.seed(0)
        self.action_space.seed(0)
        self.last_obs: VecEnvObs | None = None
        self.action: np.ndarray | None = None

    def sample(self, space: spaces.Space[object]) -> VecEnvObs:
        return tree_map(lambda *lanes: np.stack(lanes), *(_wide_sample(space) for _ in range(self.num_envs)))

    def reset(self) -> VecEnvObs:
        self.last_obs = self.sample(self.observation_space)
        return copy.deepcopy(self.last_obs)

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Do nothing, so that a wrapper that steers the env, as a curriculum does, cannot reach the real one."""

    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[object]:
        return [None for _ in chosen_lanes(self, indices)]

    def step_async(self, actions: np.ndarray) -> None:
        self.action = actions

    def step_wait(self) -> VecEnvStepReturn:
        infos = [info | {"TimeLimit.truncated": False} for info in self.unwrapped.last_infos]  # type: ignore[attr-defined]
        return self.reset(), np.zeros(self.num_envs, np.float32), np.zeros(self.num_envs, bool), copy.deepcopy(infos)


def _wide_sample(space: spaces.Space[object]) -> ArrayTree:
    """Sample a space widely. Gymnasium's samples of an unbounded Box stay near 0, where a clip would not show."""
    if isinstance(space, spaces.Dict):
        return {key: _wide_sample(part) for key, part in space.items()}
    sample = np.asarray(space.sample())
    if isinstance(space, spaces.Box) and not space.is_bounded():
        return np.where(space.bounded_below | space.bounded_above, sample, 1000 * sample).astype(space.dtype)
    return sample
