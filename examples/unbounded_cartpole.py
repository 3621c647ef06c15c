"""CartPole for cartpole_wide.yaml, where a very short pole can swing past the env's declared bounds in one step."""

import gymnasium
import numpy as np


def make(**kwargs):
    env = gymnasium.make("CartPole-v1", **kwargs)
    env.unwrapped.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,), np.float32)
    return env
