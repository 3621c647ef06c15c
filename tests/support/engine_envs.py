"""Gymnasium envs for the tests of numbers, failures and workers. `JaxEcho` and `JaxChooser` are twins for JAX."""

import os
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

ACTION_SPACES = {
    "discrete": spaces.Discrete(3),
    "from_five": spaces.Discrete(3, start=5),
    "multi": spaces.MultiDiscrete([2, 3], start=[0, -1]),
    "binary": spaces.MultiBinary(2),
    "nested": spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(-1, 1, (1,))),
    "box": spaces.Box(-1, 1, (1,)),
}


class Echo(gymnasium.Env):
    """It observes `base` plus the action's first slot, and pays the second."""

    def __init__(self, base=0.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space, self.base = spaces.Box(-np.inf, np.inf, (2,), np.float64), base

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([self.base]), {}

    def step(self, action):
        return self.base + np.array(action[:1], float), action[1], False, False, {}

    def set_task(self, task):
        pass


class JaxEcho:
    def __init__(self, base=0.0):
        self.action_space, self.base = spaces.Box(-np.inf, np.inf, (2,)), base

    def reset(self, key):
        import jax
        from brax.envs import State

        # A typed key and an array without elements are hard on checkpoints.
        info = {"key": jax.random.wrap_key_data(key), "nothing": jax.numpy.zeros(0)}
        return State(None, jax.numpy.array([self.base]), 0.0, 0.0, {}, info)

    def step(self, state, action):
        import jax

        nothing = 0 * jax.random.uniform(state.info["key"]) + state.info["nothing"].sum()
        return state.replace(obs=self.base + action[:1], reward=action[1] + nothing)

    def set_task(self, task):
        pass


def tasks():
    return [0.0, 1.0, 2.0], [3.0, 4.0]


class Chooser(gymnasium.Env):
    """It takes any action without a look, counts its steps, and pays 1."""

    def __init__(self, space="discrete"):
        self.observation_space, self.action_space = spaces.Box(0, np.inf, (1,)), ACTION_SPACES[space]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {"action_mask": np.array([1, 1, 0])}

    def step(self, action):
        self.t += 1
        return np.full(1, self.t, np.float32), 1.0, False, False, {"action_mask": np.array([1, 1, 0])}

    def set_task(self, task):
        pass


class JaxChooser:
    def __init__(self, space="discrete"):
        self.action_space = ACTION_SPACES[space]

    def reset(self, key):
        import jax.numpy as jnp
        from brax.envs import State

        return State(None, jnp.zeros(1), 0.0, 0.0, {}, {"action_mask": jnp.array([1, 1, 0])})

    def step(self, state, action):
        return state.replace(obs=state.obs + 1, reward=1.0)

    def set_task(self, task):
        pass


class TwoPartError(Exception):
    """Pickle calls its `__init__` with one argument, so it cannot be unpickled."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


class Moody(Chooser):
    """It misbehaves once, in the way that its attribute `mood` names."""

    mood, folder, history, size = None, None, (), 1.0

    def reset(self, **arguments):
        if self.mood == "fails to reset":
            self.mood = None
            raise RuntimeError("no start")
        self.history = []
        obs, info = super().reset(**arguments)
        return obs, info | {"history": self.history}

    def step(self, action):
        mood, info = self.mood, {"history": self.history, "action_mask": np.array([1, 1, 0])}
        self.history.append(action)
        self.mood = mood if mood in ("fails to reset", "fails to close") else None
        if mood in (errors := {"raises": RuntimeError("boom"), "interrupts": KeyboardInterrupt()}):
            raise errors[mood]
        if mood == "raises oddly":
            raise TwoPartError("left", "right")
        if mood == "gives a lock":
            info["lock"] = threading.Lock()
        if isinstance(mood, int | float):
            (Path(self.folder) / str(os.getpid())).touch()
            time.sleep(mood)
        return *super().step(action)[:4], info

    def close(self):
        if self.mood == "fails to close":
            raise RuntimeError("stuck")
