"""A point robot in the plane. It cannot see its goal, and its episode ends early when it gets there."""

import jax
import jax.numpy as jnp
import numpy as np
from brax.envs import State


class Point:
    action_size = 2
    goal = np.zeros(2)

    def set_task(self, goal):
        self.goal = goal

    def reset(self, key):
        return State(None, jax.random.uniform(key, (2,), minval=-0.05, maxval=0.05), jnp.zeros(()), jnp.zeros(()))

    def step(self, state, action):
        position = state.obs + 0.1 * jnp.clip(action, -1, 1)
        distance = jnp.linalg.norm(position - self.goal)
        return state.replace(obs=position, reward=-distance, done=jnp.float32(distance < 0.1))


def goals():
    """Forty to train on, and ten to test on."""
    points = list(np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2)))
    return points[:40], points[40:]
