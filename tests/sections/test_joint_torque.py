"""`joint.torque` is what reaches the joint, after the actuators' gears and the joint's own limit."""

import gymnasium
import mujoco
import numpy as np
from helpers import Rig
from numpy.testing import assert_allclose

import envspec

GEARED = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody>
    <body name="box"><freejoint/><geom size="0.1" contype="0"/></body>
    <body><joint name="geared" type="slide"/><geom size="0.1" mass="9" contype="0"/></body>
    <body><joint name="rated" type="slide" actuatorfrcrange="-50 50"/><geom size="0.1" mass="9" contype="0"/></body>
    <body><joint name="shared" type="slide"/><geom size="0.1" mass="9" contype="0"/></body>
  </worldbody>
  <actuator>
    <motor joint="rated"/>
    <motor joint="geared" gear="25"/>
    <motor name="first" joint="shared" gear="2"/>
    <motor name="second" joint="shared" gear="-3"/>
  </actuator>
</mujoco>
"""
TORQUES = {"observations": {"policy": {"terms": [{"name": "torque", "from": "joint.torque", "select": "*"}]}}}


def test_a_joints_torque_is_after_the_gears_and_the_limit_and_sums_its_actuators(backend, tmp_path):
    (tmp_path / "geared.xml").write_text(GEARED)
    env = {"kind": "mujoco", "model": str(tmp_path / "geared.xml"), "backend": backend, "reward": {"alive": 1}}
    controls = [300, 2, 1, 4]
    seen = Rig(envspec.load({"version": 1, "name": "geared", "env": env} | TORQUES), 1).step([controls]).obs[0]

    model = mujoco.MjModel.from_xml_string(GEARED)
    data = mujoco.MjData(model)
    data.ctrl = controls
    mujoco.mj_step(model, data)
    assert_allclose(seen, data.qfrc_actuator[6:])
    assert_allclose(seen, [50, 50, -10])


def test_a_gymnasium_env_with_a_model_has_joint_torques():
    spec = {"version": 1, "name": "hopper", "env": {"kind": "gymnasium", "id": "Hopper-v5"}} | TORQUES
    action = np.array([0.1, -0.2, 0.5], np.float32)
    gears = gymnasium.make("Hopper-v5").unwrapped.model.actuator_gear[:, 0]
    assert_allclose(Rig(envspec.load(spec), 1).step([action]).obs[0], [0, 0, 0, *(gears * action)], rtol=1e-6)
