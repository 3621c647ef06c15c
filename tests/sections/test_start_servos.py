"""A servo that keeps a set point starts where it holds the pose; and a turn is composed with the pose."""

import numpy as np
import pytest
from bare_models import observing
from helpers import Rig
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from start_models import cube, lanes_of, on, scene

import envspec

LINK = '<body pos="{0} 0 0"><joint name="j{0}"/><geom size="0.1" contype="0" conaffinity="0"/></body>'
JITTER = "start: {s: {target: joint.position, add: {uniform: [-0.5, 0.5]}}}"
# Each with the control that holds a joint at q.
SERVOS = {
    '<position joint="j{}" kp="10" timeconst="0.1"/>': lambda q: q,
    '<position joint="j{}" kp="10" timeconst="0.1" gear="2"/>': lambda q: 2 * q,
    '<intvelocity joint="j{}" kp="10" actrange="-3 3"/>': lambda q: 0 * q,
    '<general joint="j{}" dyntype="filter" gainprm="5" biastype="affine" biasprm="1 -10"/>': lambda q: 2 * q - 0.2,
    '<position tendon="t{}" kp="10" timeconst="0.1"/>': lambda q: 3 * q,
    '<position joint="j{}" kp="10" delay="0.006" nsample="4"/>': lambda q: q,
    '<pid joint="j{}" kp="10" ki="1" slewmax="1" input="pos"/>': lambda q: q,
    '<dcmotor joint="j{}" motorconst="1" resistance="1" input="pos" controller="10 1 0 1 0 0"/>': lambda q: q,
}


def links(servos, key=""):
    tendons = "".join(f'<fixed name="t{i}"><joint joint="j{i}" coef="3"/></fixed>' for i in range(len(servos)))
    actuators = "".join(servo.format(index) for index, servo in enumerate(servos))
    keyframe = f'<keyframe><key name="home" qpos="{"1 " * len(servos)}" {key}/></keyframe>'
    rest = f"<tendon>{tendons}</tendon><actuator>{actuators}</actuator>{keyframe}"
    return scene("".join(map(LINK.format, range(len(servos)))), rest)


@pytest.mark.parametrize(
    ("backend", "count", "terms"),
    [
        ("native", 8, ""),
        ("native", 8, JITTER),
        pytest.param("mjx", 5, JITTER, marks=pytest.mark.slow),
        pytest.param("warp", 6, JITTER, marks=[pytest.mark.slow, pytest.mark.all_envs]),
    ],
)
def test_servos_with_a_state_hold_the_pose_in_which_each_episode_starts(backend, count, terms):
    servos = list(SERVOS)[:count]
    rig = Rig(on(links(servos), f"env: {{keyframe: home, substeps: 3}}\nepisode: {{length: 2}}\n{terms}", backend), 3)
    view = rig.first
    for _ in range(4):
        controls = np.column_stack([SERVOS[servo](view.obs[:, index]) for index, servo in enumerate(servos)])
        view = rig.step(controls)
        assert_allclose(view.final_obs[:, count:], 0, atol=1e-4)


@pytest.mark.parametrize("backend", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_the_first_observation_has_no_force_from_a_keyframe_without_controls(backend):
    body = """
    env: {keyframe: home}
    observations: {policy: {terms: [{name: torque, from: joint.torque, select: "*"}]}}
    """
    servos = ['<position joint="j{}" kp="100"/>', '<position joint="j{}" kp="100" gear="2"/>']
    assert_allclose(Rig(on(links(servos), body, backend), 2).first.obs, 0, atol=1e-4)


def test_a_keyframes_own_act_is_kept_and_moves_with_the_joint():
    xml = links(list(SERVOS)[:1] * 2, 'act="1.1 0"')
    assert_allclose(lanes_of(on(xml, "env: {keyframe: home}"))[0][1].act, [1.1, 1])
    ((_, data),) = lanes_of(on(xml, f"env: {{keyframe: home}}\n{JITTER}"))
    assert_allclose(data.act - data.qpos, [0.1, 0], atol=1e-12)


def test_a_drawn_gear_is_followed_a_filtered_motor_is_left_and_check_passes():
    xml = links([next(iter(SERVOS)), '<general joint="j{}" dyntype="filter"/>'])
    pipeline = on(xml, "env: {keyframe: home}\nrandomize: {g: {target: actuator.gear, select: 0, scale: 3}}")
    assert_allclose(lanes_of(pipeline)[0][1].act, [3, 0])
    assert envspec.check(pipeline)


PITCHED = scene(cube().replace("<body", f'<body euler="0 {np.pi / 2} 0"'))


def turns_of(term):
    qpos = Rig(on(PITCHED, f"start: {{s: {{target: joint.position, select: cube, {term}}}}}"), 2000).first.obs
    pitched = Rotation.from_euler("y", np.pi / 2)
    return (Rotation.from_quat(qpos[:, 3:7], scalar_first=True) * pitched.inv()).as_rotvec()


def test_a_body_that_is_pitched_by_90_degrees_turns_about_the_worlds_axes():
    assert_allclose(turns_of("add: {roll: 0.1}")[0], [0.1, 0, 0], atol=1e-6)
    assert_allclose(turns_of("set: {yaw: 0.3}")[0], [0, 0, 0.3], atol=1e-6)
    spreads = turns_of("axes: [roll, pitch, yaw], add: {uniform: [-0.1, 0.1]}").std(axis=0)
    assert_allclose(spreads, 0.1 / np.sqrt(3), rtol=0.05)


def test_on_another_envs_reset_a_servos_set_point_moves_with_the_joint(load, kind):
    body = JITTER + "\n" + observing("joint.position", "joint.velocity")
    rig = Rig(load(kind, body, "Robot", xml=links(list(SERVOS)[:1])), 3)
    assert rig.first.obs[:, 0].all()
    assert_allclose(rig.step(rig.first.obs[:, :1]).obs, rig.first.obs, atol=1e-5)
