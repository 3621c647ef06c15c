"""A planar arm of two links without gravity, whose XML a test edits, for the tests of what reaches a robot."""

import textwrap

import gymnasium
import mujoco
import numpy as np
import yaml
from gymnasium import spaces

import envspec

SHOULDER = '<body name="upper"><joint name="shoulder" axis="0 0 1"/><geom size="0.1" pos="0.2 0 0"/></body>'
ELBOW = '<body name="lower" pos="1 0 0"><joint name="elbow" axis="0 0 1"/><geom size="0.1" pos="0.2 0 0"/></body>'
FIRST = '<position name="a" joint="shoulder" kp="16" kv="2" ctrlrange="-0.6 0.6"/>'
SECOND = '<position name="b" joint="elbow" kp="16" kv="2" ctrlrange="-1 2" forcerange="-90 90"/>'
ARM = f"""
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.01" gravity="0 0 0" integrator="implicitfast"/>
  <default><geom contype="0" conaffinity="0" mass="1"/><joint armature="0.05"/></default>
  <worldbody>{SHOULDER}{ELBOW}</worldbody>
  <actuator>{FIRST}{SECOND}</actuator>
  <sensor><jointpos name="encoder" joint="shoulder"/></sensor>
</mujoco>
"""


def edited(*changes, xml=ARM):
    """The XML with each of some texts replaced by the one after it."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in xml, old
        xml = xml.replace(old, new)
    return xml


def model(xml):
    return mujoco.MjSpec.from_string(xml)


class ArmEnv(gymnasium.Env):
    """The arm as someone else's env. Its controls are `gain` times its action, which it says is within `bound`."""

    dt = 0.01

    def __init__(self, xml, gain=1.0, bound=None):
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)
        self.gain = gain
        self.observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
        self.action_space = spaces.Box(*self.model.actuator_ctrlrange.T.astype(np.float32))
        if bound:
            self.action_space = spaces.Box(-bound, bound, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        return np.zeros(4), {}

    def step(self, action):
        self.data.ctrl = self.gain * action
        mujoco.mj_step(self.model, self.data)
        return np.concatenate([self.data.qpos, self.data.qvel]), 0.0, False, False, {}


def spec(body="", xml=ARM, kind="mujoco", **kwargs):
    """A spec on the arm, from its other sections as YAML or as data. Their own `env` is merged in."""
    sections = (yaml.safe_load(textwrap.dedent(body)) or {}) if isinstance(body, str) else body
    env = {"kind": kind, "factory": "arms:ArmEnv", "kwargs": {"xml": xml} | kwargs}
    if kind == "mujoco":
        env |= {"factory": "arms:model", "reward": {"alive": "1"}}
    return sections | {"version": 1, "name": "arm", "env": env | sections.get("env", {})}


def arm(*arguments, **options):
    return envspec.load(spec(*arguments, **options))


def written(path, *arguments, **options):
    path.write_text(yaml.safe_dump(spec(*arguments, **options)))
    return path


def servo_targets(data):
    """The targets that the arm's servos have acted on, from the forces that MuJoCo has computed."""
    return data.actuator_length + (data.actuator_force + 2 * data.actuator_velocity) / 16
