"""Toy envs for the tests of the trainers' options."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Far:
    """A JAX env whose observations lie far from zero, so that a policy without its statistics goes wrong."""

    action_size = 2

    def __init__(self, pixels=False):
        self.pixels = pixels

    def reset(self, key):
        import jax
        from brax.envs import State

        position = 100 + jax.random.uniform(key, (2,), minval=-1, maxval=1)
        return State(None, self._observe(position), 0.0, 0.0, {"alive": 0.0}, {"position": position})

    def step(self, state, action):
        position = state.info["position"] + 0.1 * action
        reward = -abs(position - 100).sum()
        return state.replace(
            obs=self._observe(position), reward=reward, metrics={"alive": 1.0}, info={"position": position}
        )

    def _observe(self, position):
        if not self.pixels:
            return position
        return {"state": position, "pixels/view": position[0] / 100 * np.ones((4, 4, 3), np.float32)}


class Recorder(gymnasium.Env):
    """It keeps its actions and its gains. Its discrete spaces do not start at 0."""

    def __init__(self, actions="box", observations="box"):
        box = spaces.Box(-1, 1, (1,))
        kinds = {
            "box": box,
            "discrete": spaces.Discrete(3, start=-1),
            "multi": spaces.MultiDiscrete([3, 2], start=[-1, 5]),
            "dict": spaces.Dict(x=box, level=spaces.Discrete(2, start=7)),
            "image": spaces.Box(0, 255, (4, 5, 3), np.uint8),
        }
        self.action_space, self.observation_space = kinds[actions], kinds[observations]
        self.gain, self.gains, self.actions = 1.0, [], []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.gains.append(self.gain)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.actions.append(np.array(action).tolist())
        return self.observation_space.sample(), 1.0, False, False, {}


class Masked(Recorder):
    def action_masks(self):
        return np.array([True, True, False])


class Goal(gymnasium.Env):
    """A point that must come within `radius` of its goal."""

    def __init__(self):
        plane = spaces.Box(-1, 1, (2,))
        self.observation_space = spaces.Dict(observation=plane, achieved_goal=plane, desired_goal=plane)
        self.action_space, self.speed, self.radius = plane, 0.2, 0.3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return self._observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + self.speed * action, -1, 1).astype(np.float32)
        return self._observe(), self.compute_reward(self.position, self.goal, {}), False, False, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(np.linalg.norm(achieved_goal - desired_goal, axis=-1) < self.radius, 0.0, -1.0)

    def _observe(self):
        return {"observation": self.position, "achieved_goal": self.position, "desired_goal": self.goal}


class Bonus(gymnasium.Wrapper):
    """It adds to the reward, and leaves `compute_reward` as it is."""

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + 0.5, *rest


class HonestBonus(Bonus):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.env.unwrapped.compute_reward(achieved_goal, desired_goal, info) + 0.5
