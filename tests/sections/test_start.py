"""Start states, on a bare model and on other people's envs, and the sources that are read from MuJoCo's data."""

import gymnasium
import mujoco
import numpy as np
import pytest
from bare_models import model, observing, task
from helpers import Rig, only_diagnostic
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import envspec


def test_terms_combine_on_the_keyframe_anew_in_each_episode_and_nominal_keeps_them(backend):
    body = """
    env: {keyframe: away}
    episode: {length: 1}
    start:
      shift: {target: joint.position, select: x, add: {uniform: [0.1, 0.2]}}
      double: {target: joint.position, scale: 2}
      throw: {target: joint.velocity, select: y, set: {uniform: [3, 4]}}
    eval: {still: {start: {throw: null, shift: {add: 5}}}}
    """
    pipeline = task(body, backend=backend)
    rig = Rig(pipeline, 100, "nominal")
    starts = np.concatenate([rig.first.obs, *(view.obs for view in rig.run(3))])
    assert_allclose([starts.min(axis=0), starts.max(axis=0)], [[2.1, 4, 0.5, 3], [2.2, 4, 0.5, 4]], atol=0.02)
    assert len(np.unique(starts[:, 3])) == 400
    assert Rig(pipeline, 1, "still").first.obs.tolist() == [[7, 4, 0.5, 0]]


def test_a_start_stays_within_the_limits_and_a_free_joint_turns_about_the_worlds_z(backend):
    body = """
    start:
      wild: {target: joint.position, add: {uniform: [-3, 3]}}
      heading: {target: joint.position, select: trunk, add: {yaw: {uniform: [-3, 3]}, z: 0.5}}
    """
    qpos = Rig(task(body, "TUMBLER", backend), 300).first.obs[:, :12].astype(float)
    own = model("TUMBLER").compile().qpos0
    turn = Rotation.from_quat(qpos[:, 3:7], scalar_first=True) * Rotation.from_quat(own[3:7], scalar_first=True).inv()
    assert_allclose(turn.as_rotvec()[:, :2], 0, atol=1e-5)
    assert np.ptp(turn.as_rotvec()[:, 2]) > 5.5 and (qpos[:, :3] == [0, 0, 1.5]).all()
    assert (qpos[:, 7].min(), qpos[:, 7].max()) == (-0.5, 1)
    assert Rotation.from_quat(qpos[:, 8:], scalar_first=True).magnitude().max() == pytest.approx(0.6, abs=1e-5)


SPINNING = """
env: {substeps: 3}
start: {spin: {target: joint.velocity, select: [trunk, elbow, wrist], add: {uniform: [-2, 2]}}}
randomize: {tilt: {target: world.gravity, axes: [x], set: 3}}
"""
SOURCES = {
    "body.position arm": lambda data: data.body("arm").xpos,
    "body.orientation hand": lambda data: data.body("hand").xquat,
    "site.position tip": lambda data: data.site("tip").xpos,
    "body.linear_velocity trunk": lambda data: data.sensor("imu_speed").data,
    "body.linear_velocity arm": lambda data: data.sensor("arm_speed").data,
    "body.angular_velocity arm": lambda data: data.sensor("arm_spin").data,
    "body.gravity arm": lambda data: data.body("arm").xmat.reshape(3, 3).T @ [3, 0, -9.81] / np.hypot(3, 9.81),
    "actuator.force *": lambda data: data.actuator_force,
    "sensor imu_spin": lambda data: data.sensor("imu_spin").data,
    "joint.position elbow": lambda data: data.joint("elbow").qpos,
}


def test_the_sources_are_those_after_the_step_and_equal_mujocos_own_sensors(backend):
    rig, compiled = Rig(task(SPINNING + observing("obs", *SOURCES), "TUMBLER", backend), 1), model("TUMBLER").compile()
    compiled.opt.gravity[0], data = 3, mujoco.MjData(compiled)
    data.qpos, data.qvel = np.split(rig.first.obs[0, :22], [12])
    mujoco.mj_forward(compiled, data)
    for view in [rig.first, *(rig.step([[0.5, 1]]) for _ in range(5))]:
        expected = np.concatenate([data.qpos, data.qvel, *(read(data) for read in SOURCES.values())])
        assert_allclose(view.obs[0], expected, atol=1e-4)
        data.ctrl = [0.5, 1]
        mujoco.mj_step(compiled, data, 3)
        mujoco.mj_step1(compiled, data)  # positions and velocities are those after the step, and forces those in it


LEANING = {"start": {"lean": {"target": "joint.position", "select": "hinge", "set": {"uniform": [0.1, 0.15]}}}}
PENDULUMS = {"gymnasium": {"id": "InvertedPendulum-v5"}, "brax": {"id": "inverted_pendulum"}}


def test_a_wrapped_envs_own_first_observation_shows_the_start_state(kind):
    terms = [{"name": "own", "from": "obs"}, {"name": "pole", "from": "body.orientation", "select": "pole"}]
    sections = LEANING | {"episode": {"length": 1}, "observations": {"policy": {"terms": terms}}}
    rig = Rig(envspec.load({"version": 1, "name": "x", "env": {"kind": kind} | PENDULUMS[kind]} | sections), 20)
    obs = np.concatenate([rig.first.obs, rig.step().obs])
    assert (obs[:, 1] >= 0.1).all() and len(np.unique(obs[:, 1])) == len(np.unique(obs[:, 0])) == 40
    assert_allclose(obs[:, 6], np.sin(obs[:, 1] / 2), atol=1e-6)


def test_a_neutral_start_leaves_a_wrapped_env_as_it_is_also_in_workers():
    still = {"target": "joint.position", "select": ["torso", "*"], "add": 0}
    pipeline = envspec.load(
        {"version": 1, "name": "x", "env": {"kind": "gymnasium", "id": "Ant-v5"}, "start": {"s": still}}
    )
    env = pipeline.make_train(2, workers=2)
    assert_array_equal(env.reset(seed=3)[0][0], gymnasium.make("Ant-v5").reset(seed=3)[0])
    env.close()


def test_an_env_that_would_show_a_stale_start_is_refused_unless_only_mujocos_data_is_observed(load, kind):
    body = "start: {fast: {target: joint.velocity, set: 2}}\n"
    assert "would be stale" in str(only_diagnostic(lambda: load(kind, body, "Robot", xml="ONE_SERVO")))
    assert (Rig(load(kind, body + observing("joint.velocity"), "Robot", xml="ONE_SERVO"), 2).first.obs == 2).all()


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("{target: joint.position, select: elbow, set: 90}", "radians"),
        ("{target: joint.position, select: elbow, axes: [yaw], add: 1}", "no axis yaw"),
        ("{target: joint.position, select: wrist, axes: [x], add: 1}", "use roll, pitch"),
        ("{target: joint.position, select: trunk, set: 1}", "must name its axes"),
        ("{target: body.mass, add: 1}", "joint.position"),
        ("{target: joint.velocity, set: 1}, t: {target: joint.velocity, select: elbow, set: 2}", "elbow"),
    ],
)
def test_a_start_that_cannot_be_meant_is_refused(term, words):
    assert words in str(only_diagnostic(lambda: task(f"start: {{s: {term}}}", "TUMBLER")))


@pytest.mark.parametrize(
    ("term", "is_suspect"),
    [
        ("{target: joint.position, select: elbow, add: {uniform: [-30, 30]}}", True),
        ("{target: joint.position, select: trunk, axes: [yaw], set: {uniform: [-30, 0]}}", True),
        ("{target: joint.position, select: trunk, axes: [yaw], set: {uniform: [0, 6.29]}}", False),
        ("{target: joint.position, select: trunk, axes: [x], add: 30}", False),
        ("{target: joint.position, select: elbow, scale: 30}", False),
        ("{target: joint.velocity, select: elbow, add: 30}", False),
    ],
)
def test_an_angle_that_looks_like_degrees_is_a_warning(recwarn, term, is_suspect):
    task(f"start: {{s: {term}}}", "TUMBLER")
    assert ["if it is in degrees, write 0.524" in str(each.message) for each in recwarn] == [True] * is_suspect
