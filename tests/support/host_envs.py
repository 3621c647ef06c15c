"""Gymnasium envs for the tests. jax_envs.py has the twins of `Toy`, `Game`, `Point` and `Robot`."""

import copy
import os
from typing import ClassVar

import gymnasium
import models
import mujoco
import numpy as np
from gymnasium import spaces
from helpers import END, NAN_REWARD, NAN_SENSOR, NAN_STATE


def unbounded(*shape):
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


class Toy(gymnasium.Env):
    """The observation is [step, mass, goal, the first slot of the action that arrived]. Each step pays 1."""

    dt = 0.02
    metadata: ClassVar = {"render_modes": ["ansi"]}

    def __init__(self, ends_at=None, random_goal=True, shift=0.0, xml="TOY", render_mode=None):
        self.model = mujoco.MjModel.from_xml_string(getattr(models, xml, xml))
        self.data = mujoco.MjData(self.model)
        self.observation_space, self.action_space = unbounded(4), unbounded(2)
        self.ends_at, self.random_goal, self.shift, self.render_mode = ends_at, random_goal, shift, render_mode
        self.buffer, self.info = np.zeros(4, np.float32), {}  # both are reused, as careless envs do

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.data.qpos[:] = self.t = 0
        self.goal = self.np_random.uniform() if self.random_goal else 0.5
        return self.show(0.0)

    def step(self, action):
        self.t += 1
        order = action[1]
        self.data.qpos[:] = np.nan if order == NAN_STATE else self.t
        limit = self.model.body_mass[1] if self.ends_at == "mass" else self.ends_at or np.inf
        obs, info = self.show(np.nan if order == NAN_SENSOR else action[0])
        return obs, np.nan if order == NAN_REWARD else 1.0, bool(order == END or self.t >= limit), False, info

    def show(self, pushed):
        self.buffer[:] = self.t + self.shift, self.model.body_mass[1], self.goal, pushed
        self.info.update(counter=10 + self.t, first=float(self.t == 1), friction=self.model.geom_friction[:, 0].copy())
        return self.buffer, self.info

    def render(self):
        return f"step {self.t}"


class Game(gymnasium.Env):
    """Only the action (step mod 3) is legal. With `heads`, the mask is fixed instead."""

    def __init__(self, heads=None, mask=None, stuck_at=None, strict=False):
        self.observation_space = unbounded(1)
        self.action_space = spaces.MultiDiscrete(heads) if heads else spaces.Discrete(3)
        self.mask, self.stuck_at, self.strict = mask, stuck_at, strict

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {"action_mask": self.legal()}

    def step(self, action):
        if self.strict and action != self.t % 3:
            raise RuntimeError("illegal move")
        self.t += 1
        return np.full(1, self.t, np.float32), 1.0, False, False, {"action_mask": self.legal()}

    def legal(self):
        return self.mask or (np.arange(3) == self.t % 3) & (self.t != self.stuck_at)


class Point(gymnasium.Env):
    """A point on a line. Its episode ends early if it reaches the goal, which is its task."""

    def __init__(self):
        self.observation_space, self.action_space, self.goal = unbounded(2), spaces.Box(-1, 1, (1,), np.float32), 0.0

    def set_task(self, task):
        self.goal = task["goal"]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = options["x"] if options else self.np_random.uniform(-0.1, 0.1)
        return np.array([self.x, self.goal], np.float32), {}

    def step(self, action):
        self.x += 0.25 * float(action[0])
        distance = abs(self.x - self.goal)
        return np.array([self.x, self.goal], np.float32), -distance, distance < 0.1, False, {}


def goals():
    return [{"goal": goal} for goal in (-0.6, -0.4, 0.4, 0.6)], [{"goal": -0.5}, {"goal": 0.5}]


def other_goals():
    return goals()[::-1]


def overlapping_goals():
    return [{"goal": 1}, {"goal": 2}], [{"goal": 2.0}]


def unseeded_goals():
    return [{"goal": np.random.default_rng().uniform()}], [{"goal": 2.0}]


class Robot(gymnasium.Env):
    """One of the models, simulated from its reference pose. The observation is qpos and qvel."""

    def __init__(self, xml, clears_forces=False):
        self.model = mujoco.MjModel.from_xml_string(getattr(models, xml, xml))
        self.data, self.start, self.dt = mujoco.MjData(self.model), self.model.qpos0.copy(), self.model.opt.timestep
        self.observation_space = spaces.Box(-np.inf, np.inf, (self.model.nq + self.model.nv,), np.float64)
        self.action_space, self.clears_forces = spaces.Box(-1, 1, (self.model.nu or 1,), np.float32), clears_forces

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = self.start
        mujoco.mj_forward(self.model, self.data)
        return np.concatenate([self.data.qpos, self.data.qvel]), {"ctrl": self.data.ctrl.copy()}

    def step(self, action):
        self.data.ctrl = action[: self.model.nu]
        if self.clears_forces:
            self.data.xfrc_applied = 0
        mujoco.mj_step(self.model, self.data)
        return np.concatenate([self.data.qpos, self.data.qvel]), 0.0, False, False, {"ctrl": self.data.ctrl.copy()}


class Bonus(gymnasium.Wrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, np.array(reward + self.amount), *rest  # a 0-d array, as such wrappers tend to give


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class Swallows(gymnasium.Wrapper):
    def step(self, action):
        obs, reward, _, _, info = self.env.step(action)
        return obs, reward, False, False, info


def first_two(env):
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs[:2], unbounded(2))


def height(env):
    return [env.unwrapped.t * 2.0, 7.0]


class Spaces(gymnasium.Env):
    """Samples its observations from one of several spaces, and writes to the actions that it gets."""

    OBSERVATIONS: ClassVar = {
        "vector": unbounded(2),
        "image": spaces.Box(0, 255, (4, 5, 3), np.uint8),
        "discrete": spaces.Discrete(3, start=1),
        "nested": spaces.Dict(
            z=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(2)]),
            a=spaces.Dict(y=unbounded(1), x=spaces.MultiDiscrete([2, 3])),
        ),
        "text": spaces.Text(4),
    }
    ACTIONS: ClassVar = {
        "box": spaces.Box(-1, 1, (2,), np.float32),
        "multi": spaces.MultiDiscrete([4, 5]),
        "binary": spaces.MultiBinary(3),
        "nested": spaces.Dict(
            b=spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,))]), a=spaces.MultiDiscrete([4, 5])
        ),
    }

    def __init__(self, obs="vector", action="box", scribbles=False):
        self.observation_space, self.action_space = copy.deepcopy((self.OBSERVATIONS[obs], self.ACTIONS[action]))
        self.scribbles = scribbles

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.last = self.observation_space.sample()
        return self.last, {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.scribbles:
            for array in [action["a"], action["b"][1]] if isinstance(action, dict) else [action]:
                array[:] = 0
        self.last = self.observation_space.sample()
        return self.last, 0.0, False, False, {}


class MaskLast(gymnasium.Env):
    """Declares and returns `observations` before `action_mask`."""

    def __init__(self, size=32):
        self.size, self.action_space = size, spaces.MultiDiscrete([4, 6])
        self.observation_space = spaces.Dict(
            [("observations", unbounded(size)), ("action_mask", spaces.MultiBinary(10))]
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {
            "observations": np.arange(self.size, dtype=np.float32),
            "action_mask": np.arange(10, dtype=np.int8) % 2,
        }, {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {}


class Goal(gymnasium.Env):
    def __init__(self):
        self.observation_space = spaces.Dict(
            observation=unbounded(1), achieved_goal=unbounded(1), desired_goal=unbounded(1)
        )
        self.action_space, self.speed, self.relabelled = spaces.Box(-1, 1, (1,), np.float32), 0.2, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.goal = np.zeros(1, np.float32), self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.show(), {}

    def step(self, action):
        self.x = (self.x + self.speed * action).astype(np.float32)
        return self.show(), -float(abs(self.x - self.goal)[0] > 0.1), False, False, {}

    def show(self):
        return {"observation": self.x, "achieved_goal": self.x, "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        self.relabelled += len(achieved)
        return -(np.abs(achieved - desired)[..., 0] > 0.1).astype(np.float32)


class Broken(Toy):
    """A toy with one bad habit."""

    def __init__(self, habit):
        super().__init__()
        self.habit, self.unused, self.threshold = habit, 1.0, 1e6
        if habit == "leaves its space":
            self.observation_space = spaces.Box(-3, 3, (4,), np.float32)

    def step(self, action):
        obs, reward, *rest = super().step(action)
        if self.habit == "changes its action":
            action[:] = 0
        if self.habit == "ignores its seed":
            obs[2] = np.random.default_rng().uniform()
        if self.habit == "changes its shape":
            obs = obs[:3]
        if self.habit == "diverges when heavy" and self.model.body_mass[1] > 2.99:
            reward = np.inf
        if self.habit == "crashes":
            os._exit(3)
        if self.habit == "raises":
            raise KeyError("no such thing")
        return obs, reward - (self.t > self.threshold), *rest


_THE_ONLY = []


def singleton():
    _THE_ONLY[:] = _THE_ONLY or [Toy()]
    return _THE_ONLY[0]


LENGTHS = []


def alternating():
    """Envs whose episodes take 1 step and 10 steps, in turn."""
    LENGTHS.append(1 if len(LENGTHS) % 2 else 10)
    return Toy(ends_at=LENGTHS[-1])


class Settings:
    mass = 2.0


class Awkward(Point):
    """It shares its settings with every other instance, and has an info whose values change their type."""

    settings = Settings()
    fixed = property(lambda self: 1.0)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"speed": 0, "params": 5}

    def step(self, action):
        return *super().step(action)[:4], {"speed": 0.75, "params": 5}


class SkipsFrames(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


def skipping_pendulum():
    return SkipsFrames(gymnasium.make("Pendulum-v1"))


class Tripled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 3 * reward


def legal(env):
    return env.unwrapped.legal()


def narrow(env):
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs, spaces.Box(-1, 1, (4,), np.float32))


class OldStyle(Game):
    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, {}


class Die(Game):
    """Its space has six faces, however many it rolls."""

    def __init__(self):
        super().__init__()
        self.observation_space, self.faces = spaces.Discrete(6), 6.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.faces) - 1, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


def everything(env):
    return np.ones(3)


def set_shift(env, value):
    """A function target, for a `Toy` of either engine."""
    env.shift = value
