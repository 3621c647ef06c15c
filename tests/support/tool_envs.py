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


class Uneven(Counter):
    """Only the last of its twelve `k` decides what it pays, and it raises if `a` is negative."""

    def __init__(self):
        super().__init__()
        self.k = np.linspace(0.5, 11.5, 12)

    def step(self, action):
        self.goal = 10.0 * (self.k[-1] > 9) - 1 + 0 * self.np_random.normal(0, self.a)
        obs, reward, *rest = super().step(action)
        return obs, reward - self.a, *rest


class Sketched(Counter):
    """Its `render` uses the generator that its reward comes from, and raises if `a` is above 5."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def step(self, action):
        self.goal = self.np_random.uniform()
        return super().step(action)

    def render(self):
        if self.a > 5:
            raise ValueError("off the screen")
        return self.np_random.integers(256, size=(16, 16, 3), dtype=np.uint8)


class Needy(Counter):
    def __init__(self, n, **kwargs):
        super().__init__(n=n, **kwargs)


class Talker(Counter):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Text(5)
