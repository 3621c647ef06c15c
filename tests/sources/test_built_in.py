"""Built-in sources, against C MuJoCo."""

import mujoco
import numpy as np
import pytest
import sensing
import touching
from helpers import Rig, series
from numpy.testing import assert_allclose

import envspec


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_a_joints_limits_are_those_that_its_episode_has_drawn(backend):
    signals = {end: {"from": f"joint.{end}", "select": ["trunk", "elbow", "wrist"]} for end in ("low", "high")}
    signals |= {"limits": "clip([low, high], -9, 9)"}
    randomize = {"range": {"target": "model.jnt_range", "select": "wrist", "scale": {"uniform": [0.5, 1]}}}
    observations = sensing.groups(policy={"from": "signal.limits"})
    spec = sensing.spec(backend, signals=signals, randomize=randomize, observations=observations, episode={"length": 2})
    views = Rig(envspec.load(spec), 2).run(3)
    scales = np.array([view.params["range"] for view in views])
    limits = series(views, "obs").reshape(-1, 2, 2, 3)
    assert len(np.unique(scales)) == 8
    assert_allclose(limits[..., 0], np.broadcast_to([-9, 9], scales.shape))  # the free joint has none
    assert_allclose(limits[..., 1], np.broadcast_to(np.radians([-80, 80]), scales.shape), 1e-6)
    assert_allclose(limits[..., 2], np.radians([-70, 60]) * scales, 1e-6)


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_a_tendons_length_is_that_after_the_step(backend):
    rig = Rig(sensing.load(backend, policy={"from": "tendon.length", "select": ["link", "cord"]}), 1)
    model = sensing.model().compile()
    data = sensing.at_the_start(model)
    assert_allclose(rig.first.obs[0], data.ten_length[::-1], atol=1e-5)
    for action in np.float32([[1, -1], [-1, 0.5]]):
        *_, seen = sensing.after_each_step(model, data, [action] * 3)
        assert_allclose(rig.step(action[None]).obs[0], seen.ten_length[::-1], atol=1e-4)


@pytest.mark.parametrize("backend", sensing.BACKENDS)
def test_a_sites_motion_and_the_controls_are_those_after_the_step(backend):
    spec = touching.spec(backend)
    spec["observations"] = sensing.groups(
        turn={"from": "site.orientation", "select": "toe"},
        speed={"from": "site.linear_velocity", "select": "toe"},
        control={"from": "actuator.control", "select": "hop"},
    )
    rig = Rig(envspec.load(spec), 1)

    # MuJoCo's own sensors are the judge.
    sensed = touching.model()
    for name, kind in (("turn", mujoco.mjtSensor.mjSENS_FRAMEQUAT), ("speed", mujoco.mjtSensor.mjSENS_FRAMELINVEL)):
        sensed.add_sensor(name=name, type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="toe")
    model = sensed.compile()
    data = touching.at_the_start(model)
    obs = rig.first.obs
    for action in (0.5, -1, 0.25, 0):
        assert_allclose(obs["turn"][0], data.sensor("turn").data, atol=1e-5)
        assert_allclose(obs["speed"][0], data.sensor("speed").data, atol=1e-4)
        assert obs["control"][0] == data.ctrl
        obs = rig.step(np.float32([[action]])).obs
        data.ctrl = action
        mujoco.mj_step(model, data, 5)
        mujoco.mj_forward(model, data)
