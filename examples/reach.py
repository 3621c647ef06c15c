"""A goal-conditioned env: a point that must reach a target."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Reach(gymnasium.Env):
    def __init__(self):
        plane = spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = spaces.Dict(observation=plane, achieved_goal=plane, desired_goal=plane)
        self.action_space, self.speed = plane, 0.2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return self._observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + self.speed * action, -1, 1).astype(np.float32)
        reward = self.compute_reward(self.position, self.goal, {})
        return self._observe(), reward, False, False, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(np.linalg.norm(achieved_goal - desired_goal, axis=-1) < 0.15, 0.0, -1.0)

    def _observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}
