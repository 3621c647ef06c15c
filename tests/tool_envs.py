"""Gymnasium envs for the tests of evaluation, the report and `init`."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """It observes its step count, pays `goal + a * b - c` for each of its 2 steps, and takes any other kwargs."""

    steps_taken = 0  # by all of them

    def __init__(self, raises=False, **kwargs):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = spaces.Box(-1, 1, (1,), np.float32)
        self.raises, self.kwargs = raises, kwargs
        self.goal, self.a, self.b, self.c = 0.0, 1.0, 1.0, 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.raises:
            raise RuntimeError("boom")
        self.t += 1
        Counter.steps_taken += 1
        return np.full(1, self.t, np.float32), self.goal + self.a * self.b - self.c, self.t >= 2, False, {}


class Needy(Counter):
    def __init__(self, n, **kwargs):
        super().__init__(n=n, **kwargs)


class Talker(Counter):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Text(5)
