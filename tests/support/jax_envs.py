"""JAX envs for the tests. host_envs.py describes their twins."""

import struct
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import flax.struct
import gymnasium
import jax
import jax.numpy as jnp
import models
import mujoco
import numpy as np
from brax import envs
from brax.io import mjcf
from gymnasium import spaces
from helpers import END, NAN_REWARD, NAN_SENSOR, NAN_STATE
from host_envs import goals, other_goals  # noqa: F401 - specs name them
from mujoco import mjx


class Motion(NamedTuple):
    q: jax.Array
    qd: jax.Array


class Plain:
    def start(self, obs, motion=None, **info):
        return envs.State(motion, obs, 0.0, 0.0, {}, info)  # Python floats, which are weakly typed


@cache
def system(xml):
    return mjcf.loads(getattr(models, xml, xml))


class Toy(Plain):
    action_size, dt = 2, 0.02

    def __init__(self, ends_at=None, random_goal=True, shift=0.0, xml="TOY"):
        self.sys, self.ends_at, self.random_goal, self.shift = system(xml), ends_at, random_goal, shift
        self.weigh = self.mass  # a bound method, which a plain copy would leave pointing at the original

    def mass(self):
        return self.sys.body_mass[1]

    def reset(self, key):
        goal = jax.random.uniform(key) if self.random_goal else 0.5
        obs = jnp.array([self.shift, self.weigh(), goal, 0])
        state = self.start(obs, Motion(jnp.zeros(1), jnp.zeros(1)), t=0, counter=10, goal=goal, unread=jnp.zeros(1000))
        state.info["friction"] = self.sys.geom_friction[:, 0]
        state.metrics["first"] = 0  # a whole number here, and a float after a step
        return state

    def step(self, state, action):
        info, order = state.info, action[1]
        info.update(t=info["t"] + 1, counter=info["counter"] + 1)  # in place, as Brax's envs do
        t = info["t"]
        state.metrics["first"] = (t == 1) * 1.0
        limit = self.weigh() if self.ends_at == "mass" else self.ends_at or np.inf
        return state.replace(
            pipeline_state=Motion(jnp.where(order == NAN_STATE, jnp.nan, t)[None], jnp.zeros(1)),
            obs=jnp.array(
                [t + self.shift, self.weigh(), info["goal"], jnp.where(order == NAN_SENSOR, jnp.nan, action[0])]
            ),
            reward=jnp.where(order == NAN_REWARD, jnp.nan, 1.0),
            done=((order == END) | (t >= limit)) * 1.0,
        )


class Game(Plain):
    def __init__(self, heads=None, mask=None, stuck_at=-1, strict=False):
        self.action_space = spaces.MultiDiscrete(heads) if heads else spaces.Discrete(3)
        self.mask, self.stuck_at = mask, stuck_at

    def reset(self, key):
        return self.start(jnp.zeros(1), action_mask=self.mask_at(0))

    def step(self, state, action):
        return state.replace(obs=state.obs + 1, reward=1.0, info={"action_mask": self.mask_at(state.obs[0] + 1)})

    def mask_at(self, t):
        return tuple(map(jnp.array, self.mask)) if self.mask else (jnp.arange(3) == t % 3) & (t != self.stuck_at)

    def legal(self, state):
        return self.mask_at(state.obs[0])


class Point(Plain):
    action_size, goal = 1, 0.0

    def set_task(self, task):
        self.goal = task["goal"]

    def reset(self, key):
        return self.start(jnp.array([jax.random.uniform(key, minval=-0.1, maxval=0.1), self.goal]))

    def step(self, state, action):
        x = state.obs[0] + 0.25 * action[0]
        distance = jnp.abs(x - self.goal)
        return state.replace(obs=jnp.array([x, self.goal]), reward=-distance, done=(distance < 0.1) * 1.0)


class Robot(Plain):
    """On bare MJX, as Playground's envs are."""

    def __init__(self, xml, clears_forces=False):
        self._mj_model = mujoco.MjModel.from_xml_string(getattr(models, xml, xml))
        self._mjx_model, self.clears_forces = mjx.put_model(self._mj_model, impl="jax"), clears_forces
        self.action_size, self.dt = self._mj_model.nu or 1, self._mj_model.opt.timestep

    def reset(self, key):
        data = mjx.forward(self._mjx_model, mjx.make_data(self._mj_model, impl="jax"))
        data = jax.tree.map(lambda leaf: leaf.astype(int) if leaf.dtype.kind == "i" else leaf, data)
        return self.start(jnp.concatenate([data.qpos, data.qvel]), data, ctrl=data.ctrl)

    def step(self, state, action):
        data = state.pipeline_state.replace(ctrl=action[: self._mj_model.nu])
        data = mjx.step(
            self._mjx_model,
            data.replace(xfrc_applied=jnp.zeros_like(data.xfrc_applied)) if self.clears_forces else data,
        )
        return state.replace(pipeline_state=data, obs=jnp.concatenate([data.qpos, data.qvel]), info={"ctrl": data.ctrl})


@flax.struct.dataclass
class SketchData:
    qpos: jax.Array
    qvel: jax.Array
    xaxis: jax.Array
    xfrc_applied: jax.Array


@cache
def compiled(xml):
    hopper = Path(gymnasium.__file__).parent / "envs/mujoco/assets/hopper.xml"
    model = mujoco.MjModel.from_xml_string(getattr(models, xml) if xml else hopper.read_text())
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return model, mjx.put_model(model, impl="jax"), data.xaxis


class SketchOfHopper(Plain):
    """Hopper-v5's model and interface, with made-up dynamics that read the model and compile in a moment."""

    dt = 0.008

    def __init__(self, healthy_reward=1.0, xml=None):
        self._mj_model, self._mjx_model, self.axes = compiled(xml)
        self.healthy_reward, self.action_size = healthy_reward, self._mj_model.nu

    def reset(self, key):
        model = self._mj_model
        qpos = model.qpos0 + jax.random.uniform(key, (model.nq,), minval=-0.005, maxval=0.005)
        return self.shown(self.pipeline_init(qpos, jnp.zeros(model.nv)))

    def pipeline_init(self, qpos, qvel):
        return SketchData(qpos, qvel, jnp.array(self.axes), jnp.zeros((self._mj_model.nbody, 6)))

    def step(self, state, action):
        model, data, count = self._mjx_model, state.pipeline_state, self._mj_model.nv
        bodies = jnp.arange(self._mj_model.nbody)
        drive = jnp.resize(200 * action, count) + jnp.resize(
            model.opt.gravity + (bodies @ data.xfrc_applied)[:3], count
        )
        inertia = bodies @ (model.body_mass + model.body_inertia.sum(axis=1)) + model.dof_armature
        qvel = data.qvel + 0.1 * (drive - model.dof_damping * data.qvel) / inertia
        state = self.shown(data.replace(qpos=data.qpos + self.dt * qvel, qvel=qvel))
        return state.replace(reward=self.healthy_reward + qvel[0], done=(jnp.abs(qvel[-1]) > 1) * 1.0)

    def shown(self, data):
        obs = jnp.concatenate([data.qpos[1:], data.qvel])
        return self.start(obs, data, x_position=data.qpos[0], x_velocity=data.qvel[0])


class BraxRobot(envs.PipelineEnv):
    def __init__(self, xml, backend):
        super().__init__(system(xml), backend)

    def reset(self, key):
        data = self.pipeline_init(self.sys.init_q, jax.random.uniform(key, (self.sys.qd_size(),), minval=-2, maxval=2))
        return envs.State(data, jnp.concatenate([data.q, data.qd]), 0.0, 0.0)

    def step(self, state, action):
        data = self.pipeline_step(state.pipeline_state, action)
        return state.replace(pipeline_state=data, obs=jnp.concatenate([data.q, data.qd]))


class Bonus(envs.Wrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(reward=state.reward + self.amount)


class Doubled(envs.Wrapper):
    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(obs=2 * state.obs)


class Swallows(envs.Wrapper):
    def step(self, state, action):
        return self.env.step(state, action).replace(done=0.0)


def height(state):
    return jnp.array([state.info["t"] * 2.0, 7.0])


LEAKED = []


class Broken(Toy):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.steps = habit, 0

    def step(self, state, action):
        state = super().step(state, action)
        if self.habit == "counts on itself":
            self.steps += 1
        if self.habit == "draws from numpy":
            state = state.replace(reward=state.reward + np.random.default_rng().uniform())
        if self.habit == "leaks":
            LEAKED.append(action)
        if self.habit == "grows its state":
            state.info["late"] = 1.0
        return state


def stock_wrapped():
    return envs.training.AutoResetWrapper(Toy())


def go1():
    """Playground's real Go1 task. Its five meshes are only visual, so stand-ins spare the download."""
    from mujoco_playground._src.locomotion.go1 import base, joystick

    corners = np.vstack([np.zeros(3), 0.01 * np.eye(3)])
    faces = [
        struct.pack("<12fH", 0, 0, 0, *corners[[*face]].ravel(), 0)
        for face in ((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3))
    ]
    mesh = bytes(80) + struct.pack("<I", len(faces)) + b"".join(faces)
    assets = base.get_assets() | {f"{name}.stl": mesh for name in ("trunk", "hip", "thigh_mirror", "calf", "thigh")}
    with mock.patch.object(base, "get_assets", lambda: assets):
        return joystick.Joystick(task="flat_terrain", config_overrides={"impl": "jax"})


class StockToy(Toy):
    """With what Brax's own wrappers ask of an env."""

    @property
    def unwrapped(self):
        return self


class Configured(Toy):
    _config = {"episode_length": 30, "action_repeat": 2}  # noqa: RUF012


class Tripled(envs.Wrapper):
    def step(self, state, action):
        state = self.env.step(state, action)
        return state.replace(reward=3 * state.reward)


class MaskLast(Plain):
    """Returns `observations` before `action_mask`."""

    def __init__(self, size=32):
        self.size, self.action_space = size, spaces.MultiDiscrete([4, 6])

    def reset(self, key):
        return self.start({"observations": jnp.arange(self.size, dtype=float), "action_mask": jnp.arange(10) % 2})

    def step(self, state, action):
        return state


class Board(Plain):
    action_size = 1
    observation_space = spaces.Dict(image=spaces.Box(0, 255, (2, 3), np.uint8), turn=spaces.Discrete(3, start=1))

    def reset(self, key):
        return self.start({"turn": jnp.array(2), "image": jnp.arange(6, dtype="uint8").reshape(2, 3)})

    def step(self, state, action):
        return state.replace(obs=state.obs | {"image": state.obs["image"] + 10})


class Shapes(Toy):
    def reset(self, key):
        return self.start(jnp.concatenate([self.sys.pair_friction[:, 0], self.sys.geom_size[2]]))

    def step(self, state, action):
        return state


def legal(state):
    return state.info["action_mask"]


def everything(state):
    return jnp.ones(3)
