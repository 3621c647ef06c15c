"""Small models for `kind: mujoco`, and the specs that load them."""

import textwrap
from pathlib import Path

import mujoco
import yaml

import envspec

# One kilogram that slides along x and y without friction: in a step, v += force * 0.01, and then x += v * 0.01.
PUCK = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody>
    <body name="puck">
      <joint name="x" type="slide" axis="1 0 0"/><joint name="y" type="slide" axis="0 1 0" range="-50 50"/>
      <geom size="0.1" mass="1" contype="0" conaffinity="0"/>
    </body>
  </worldbody>
  <actuator><motor name="x" joint="x" ctrlrange="-9 9"/><motor name="y" joint="y"/></actuator>
  <keyframe><key name="away" qpos="1 2" qvel="0.5 0"/></keyframe>
</mujoco>
"""

ODD_NAMES = PUCK.replace('"x"', '"a &quot;b&quot;, &lt;c&gt;&#10;\\ ü"')

# A tumbling body with every type of joint. Its centre of mass is not at its origin.
TUMBLER = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.005"/>
  <default><geom contype="0" conaffinity="0"/><joint damping="0.02" armature="0.01"/></default>
  <worldbody>
    <body name="trunk" pos="0 0 1" euler="0.3 0.2 0.1">
      <freejoint/><geom type="box" size="0.2 0.1 0.05" pos="0.05 0.02 0" mass="2"/><site name="imu"/>
      <body name="arm" pos="0.2 0 0">
        <joint name="elbow" axis="0 1 0" range="-0.5 1"/><geom size="0.05" pos="0.2 0 0" mass="0.5"/><site name="wrist"/>
        <body name="hand" pos="0.3 0 0">
          <joint name="wrist" type="ball" range="0 0.6"/><geom size="0.04" pos="0.1 0 0" mass="0.2"/>
          <site name="tip" pos="0.1 0 0"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position name="elbow" joint="elbow" kp="5" ctrlrange="-1 1"/><motor name="thrust" site="imu" gear="0 0 9 0.3 0 0"/>
  </actuator>
  <sensor>
    <velocimeter name="imu_speed" site="imu"/><gyro name="imu_spin" site="imu"/>
    <velocimeter name="arm_speed" site="wrist"/><gyro name="arm_spin" site="wrist"/>
  </sensor>
</mujoco>
"""


def model(xml="PUCK"):
    return mujoco.MjSpec.from_string(globals()[xml])


def sled(flag):
    """It rests on a floor and has every kind of passive force, but for the one that `flag` disables."""
    return mujoco.MjSpec.from_string(f"""
    <mujoco>
      <option><flag {flag}="disable"/></option>
      <worldbody>
        <geom type="plane" size="9 9 1" friction="0.1"/>
        <body pos="0 0 0.099">
          <joint name="x" type="slide" axis="1 0 0" damping="1" stiffness="1" frictionloss="1"/>
          <joint name="z" type="slide"/><geom name="runner" size="0.1" friction="0.5"/>
        </body>
      </worldbody>
      <actuator><motor joint="x" gear="50"/></actuator>
    </mujoco>""")


def go1():
    """Playground's files as they are, without what its env changes in the compiled model."""
    import jax_envs

    env = jax_envs.go1()
    files = env.model_assets
    return mujoco.MjSpec.from_string(Path(env.xml_path).read_text(), include=files, assets=files)


def zoo(edited=False):
    import zoo

    return zoo.Zoo(edited).model


def spec(body="", xml="PUCK", backend="native"):
    """A spec on one of the models, from the YAML of its sections. Its own `env` is merged in."""
    sections = yaml.safe_load(textwrap.dedent(body)) or {}
    env = {"kind": "mujoco", "factory": "bare_models:model", "kwargs": {"xml": xml}, "backend": backend}
    return sections | {"version": 1, "name": "task", "env": env | sections.get("env", {})}


def task(body="", xml="PUCK", backend="native"):
    return envspec.load(spec(body, xml, backend))


def observing(*sources):
    """The YAML of a policy that sees some sources. One may be followed by a space and its `select`."""
    terms = [dict(zip(("from", "select"), source.split(" ", 1), strict=False)) for source in sources]
    named = [term | {"name": f"t{index}"} for index, term in enumerate(terms)]
    return yaml.safe_dump({"observations": {"policy": {"terms": named}}})
