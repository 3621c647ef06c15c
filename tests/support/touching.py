"""A model whose parts hit, rest on and squeeze each other, and a plain loop over its contacts to judge them by."""

import mujoco
import numpy as np

TIMESTEP = 0.002

# The ball is thrown into a groove. The leg hops on a foot that is welded to it, and has two geoms without names.
XML = """
<mujoco>
  <option timestep="0.002" {option}><flag {flag}/></option>
  <default><geom solref="0.008 0.4" {geom}/></default>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1"/>
    <geom name="wall" type="plane" size="1 1 1" pos="-1 0 0" zaxis="1 0 0.2"/>
    <body name="ball" pos="-0.955 0 0.055"><freejoint/><geom name="ball" size="0.05" mass="0.5"/></body>
    <body name="leg" pos="0 0 0.245">
      <joint name="hop" type="slide" damping="1"/><joint name="tilt" axis="0 1 0" stiffness="20" damping="0.2"/>
      <geom name="shin" size="0.03" mass="1" contype="0" conaffinity="0"/>
      <body name="foot" pos="0 0 -0.2" euler="0 1 30">
        <geom size="0.04" pos="0.1 0 0" mass="0.1"/><geom name="{heel}" size="0.04" pos="-0.1 0 0" mass="0.1"/>
        <site name="toe" pos="0.1 0.02 0" euler="10 20 30"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="hop" joint="hop" gear="60" ctrlrange="-1 1"/></actuator>
  <sensor><jointpos name="height" joint="hop" {sensor}/></sensor>
  <keyframe><key name="thrown" qvel="-0.3 0.1 -0.5 0 0 0 -0.5 1"/></keyframe>
</mujoco>
"""


def model(option='gravity="-4 0 -9"', geom="", flag="", heel="", sensor=""):
    return mujoco.MjSpec.from_string(XML.format(option=option, geom=geom, flag=flag, heel=heel, sensor=sensor))


def spec(backend="native", env=None, **sections):
    own = {"kind": "mujoco", "factory": "touching:model", "keyframe": "thrown", "substeps": 5, "backend": backend}
    return {"version": 1, "name": "touching", "env": own | (env or {})} | sections


def at_the_start(compiled):
    data = mujoco.MjData(compiled)
    mujoco.mj_resetDataKeyframe(compiled, data, 0)
    mujoco.mj_forward(compiled, data)
    return data


def contacts_between(compiled, data, own, others):
    """Count the contacts between two lists of geoms, and give the size of their net force."""
    count = 0
    total = np.zeros(3)
    wrench = np.zeros(6)
    for index, contact in enumerate(data.contact):
        mujoco.mj_contactForce(compiled, data, index, wrench)
        for sign, (first, second) in ((-1, contact.geom), (1, contact.geom[::-1])):
            if first in own and second in others:
                count += 1
                total += sign * wrench[:3] @ contact.frame.reshape(3, 3)
    return count, np.linalg.norm(total)


def all_sensors(physics):
    return physics.sensordata
