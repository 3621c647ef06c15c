"""Small MuJoCo models, and envs with the odd habits that real ones have."""

import functools
import random
from types import SimpleNamespace

import gymnasium
import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv

INERTIAL = '<inertial pos="0 0 0" mass="1" diaginertia="0.1 0.1 0.1"/>'


def world(bodies, rest="", gravity=False):
    option = "" if gravity else '<option gravity="0 0 0"/>'
    return f'<mujoco><compiler angle="radian"/>{option}<worldbody>{bodies}</worldbody>{rest}</mujoco>'


def wheel(actuator="", joint="", rest="", inside="", body=""):
    return world(
        f'<body name="b" {body}><joint name="j" {joint}/>{INERTIAL}{inside}</body>',
        f"<actuator>{actuator}</actuator>{rest}",
    )


def slider(tendon="", joint="", anchor="0 0 0"):
    body = f'<body name="b" pos="1 0 0"><joint name="j" type="slide" axis="1 0 0" damping="10" {joint}/>{INERTIAL}<site name="s"/></body>'
    spring = f'<tendon><spatial name="t" stiffness="100" {tendon}><site site="w"/><site site="s"/></spatial></tendon>'
    return world(f'<site name="w" pos="{anchor}"/>{body}', spring)


def skate(foot="", floor=""):
    """A sphere on a floor of friction 1, which a motor pushes along."""
    joints = '<joint name="x" type="slide" axis="1 0 0"/><joint type="slide" axis="0 0 1"/>'
    body = f'<body name="b" pos="0 0 .1">{joints}<geom name="foot" size=".1" friction=".9" {foot}/></body>'
    return world(
        f'<geom name="floor" type="plane" size="9 9 1" {floor}/>{body}',
        '<actuator><motor joint="x" gear="99"/></actuator>',
        True,
    )


def unbounded(size):
    return spaces.Box(-np.inf, np.inf, (size,), np.float64)


@functools.cache
def compiled_once(xml):
    return mujoco.MjModel.from_xml_string(xml)


class Sim(gymnasium.Env):
    """A model, five physics steps at a time. The observation is qpos and qvel, then the mass of the last body."""

    def __init__(self, xml, qpos=None, qvel=None, habit=None, holder=None, eq_data=None):
        self.xml, self.qpos, self.qvel, self.habit, self.holder, self.resets = xml, qpos, qvel, habit, holder, 0
        self.compile()
        if eq_data:
            self.parts.model.eq_data[0, : len(eq_data)] = eq_data
        model = self.parts.model
        self.observation_space, self.action_space = (
            unbounded(model.nq + model.nv + 1),
            spaces.Box(-1, 1, (model.nu or 1,)),
        )

    @property
    def parts(self):
        return getattr(self, self.holder) if self.holder else self

    def compile(self):
        if self.holder:
            setattr(self, self.holder, SimpleNamespace())
        self.parts.model = (compiled_once if self.habit == "shares its model" else mujoco.MjModel.from_xml_string)(
            self.xml
        )
        self.parts.data = mujoco.MjData(self.parts.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        if self.habit == "always compiles" or (self.habit == "sometimes compiles" and self.resets % 5 == 0):
            self.compile()
        if self.habit == "sometimes compiles a heavier model" and self.resets % 5 == 0:
            self.xml = self.xml.replace('mass="1"', 'mass="10"')
            self.compile()
        model, data = self.parts.model, self.parts.data
        if self.habit == "sets its mass":
            model.body_mass[1] = self.np_random.uniform(1, 2)
        if self.habit != "keeps its data":
            mujoco.mj_resetData(model, data)
        data.qpos = data.qpos if self.qpos is None else self.qpos
        data.qvel = 0 if self.qvel is None else self.qvel
        if self.habit not in ("no forward pass", "keeps its data"):
            mujoco.mj_forward(model, data)
        return self.show(), {}

    def step(self, action):
        model, data = self.parts.model, self.parts.data
        data.ctrl = action[: model.nu]
        mujoco.mj_step(model, data, 5)
        return self.show(), float(data.qvel[0]), False, False, {}

    def show(self):
        return np.concatenate([self.parts.data.qpos, self.parts.data.qvel, self.parts.model.body_mass[-1:]])


class MjxSim:
    """`Sim` on MJX, but one physics step at a time."""

    def __init__(self, xml, qpos=None, qvel=None, habit=None):
        from mujoco import mjx

        self.mj_model, self.qpos, self.qvel, self.habit = mujoco.MjModel.from_xml_string(xml), qpos, qvel, habit
        self.mjx_model, self.action_size = mjx.put_model(self.mj_model, impl="jax"), self.mj_model.nu or 1

    def reset(self, key):
        import jax.numpy as jnp
        from mujoco import mjx

        data = mjx.make_data(self.mjx_model if self.habit == "data from its MJX model" else self.mj_model, impl="jax")
        given = {name: jnp.array(values, float) for name in ("qpos", "qvel") if (values := getattr(self, name))}
        data = data.replace(**given)
        return self.show(data if self.habit == "no forward pass" else mjx.forward(self.mjx_model, data))

    def step(self, state, action):
        from mujoco import mjx

        return self.show(mjx.step(self.mjx_model, state.pipeline_state.replace(ctrl=action[: self.mj_model.nu])))

    def show(self, data):
        import jax.numpy as jnp
        from brax.envs import State

        model = self.mjx_model
        info = {"xpos": data.xpos[-1], "weight": model.dof_invweight0, "lengths": model.actuator_lengthrange.ravel()}
        return State(data, jnp.concatenate([data.qpos, data.qvel, model.body_mass[-1:]]), 0.0, 0.0, {}, info)


class TimesOut:
    action_size = 1

    def reset(self, key):
        from brax.envs import State

        return State(None, np.zeros(1), 0.0, 0.0, {}, {"time_out": 0.0})

    def step(self, state, action):
        is_last = (state.obs[0] == 2) * 1.0
        return state.replace(obs=state.obs + 1, done=is_last, info={"time_out": is_last})


class Counter(gymnasium.Env):
    """Observes its step count, and pays the sum of its attributes `a0`, `a1` and so on."""

    def __init__(self, attributes=1, habit=None, gain=1.0):
        self.habit, self.names, self.t, self.lives = habit, [f"a{i}" for i in range(attributes)], 0, 3
        self.observation_space, self.action_space = unbounded(1), spaces.Box(-1, 1, (1,))
        self.settings, self.table, self.cached = SimpleNamespace(bonus=1.0), np.ones(2), None
        self.resets = 0
        vars(self).update(dict.fromkeys(self.names, gain))
        if habit == "has a sequence":
            self.observation_space = spaces.Dict(x=unbounded(1), items=spaces.Sequence(spaces.Discrete(5)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.lives = 0, 3
        if self.habit in ("numpy", "random") and seed is not None:
            {"numpy": np.random, "random": random}[self.habit].seed(seed)
        if self.habit == "new settings":
            self.settings = SimpleNamespace(bonus=1.0)
        self.resets += 1
        if self.habit == "restores" or (self.habit == "sometimes restores" and self.resets % 3 == 0):
            self.a0, self.table[:], self.settings.bonus = 1.0, 1, 1.0
        if self.habit == "sometimes overwrites" and self.resets % 3 == 0:
            self.a0, self.table[:], self.settings.bonus = 7.0, 7, 7.0
        if self.habit == "sometimes has other settings" and self.resets % 3 == 0:
            self.settings = SimpleNamespace(bonus=10.0)
        if self.habit == "spends":
            self.a0 -= 0.5
        if self.habit == "grows":
            self.table[1] += 1
        return self.show(), {}

    def step(self, action):
        self.t += 1
        self.lives -= self.t % 5 == 0
        if self.habit == "remembers a change" and self.a0 != 1:
            self.cached = self.a0
        reward = sum(getattr(self, name) for name in self.names) + self.settings.bonus * self.table.prod()
        return self.show(), reward + (self.cached is not None), self.habit == "lives" and not self.lives, False, {}

    def show(self):
        count = np.array([self.t], float)
        if self.habit == "has a sequence":
            return {"x": count, "items": tuple(self.np_random.integers(5, size=self.np_random.integers(1, 4)))}
        return count


class EpisodicLife(gymnasium.Wrapper):
    """Ends the episode at a lost life, and resets the game only once it is over."""

    is_over, lives_left = True, 0

    def reset(self, **arguments):
        obs = self.env.reset(**arguments)[0] if self.is_over else self.env.step(np.zeros(1))[0]
        self.lives_left, self.is_over = self.unwrapped.lives, False
        return obs, {}

    def step(self, action):
        obs, reward, self.is_over, truncated, info = self.env.step(action)
        return obs, reward, self.is_over or self.unwrapped.lives < self.lives_left, truncated, info


class Bulky(Counter):
    """It counts how many of its kind exist, and refers to itself, as envs that keep a bound method do."""

    alive = most_alive = 0

    def __init__(self, gain=1.0):
        super().__init__(gain=gain)
        self.shown = self.show
        Bulky.alive += 1
        Bulky.most_alive = max(Bulky.alive, Bulky.most_alive)

    def __del__(self):
        Bulky.alive -= 1


class KeepsSeed(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        self.last_seed = seed
        return self.env.reset(seed=seed, options=options)


class Wanderer(ReacherEnv):
    """An EzPickle whose steps depend on a count, on its own generator, on its own edit of its model, and on a view."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.steps, self.visits, self.speeds = 0, {"angles": []}, self.data.qvel[:2]

    def reset_model(self):
        self.model.dof_damping[:2] = self.np_random.uniform(1, 2)
        return super().reset_model()

    def step(self, action):
        obs, reward, *rest = super().step(action + self.np_random.normal(0, 0.1, 2))
        self.steps += 1
        self.visits["angles"].append(obs[0])
        return obs, reward + self.steps + sum(self.visits["angles"]) + self.speeds.sum(), *rest
