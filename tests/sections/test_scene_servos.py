"""A scene's servos follow their closed form, take every draw, and are told to the robot's driver."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scenes import compiled, leg, refusal, spec_of

import envspec
from envspec.adapters.gymnasium import make_vector_env
from envspec.layout.changes import layout_changes, lesser_changes

WHEEL = """<mujoco><option gravity="0 0 0"/><worldbody><body><joint name="axle" {}/>
  <inertial pos="0 0 0" mass="1" diaginertia="{inertia} {inertia} {inertia}"/></body></worldbody></mujoco>"""
EFFORT = 8
SPEED = 10


def wheel(joint="", inertia=1):
    return WHEEL.format(joint, inertia=inertia)


def closed_form(error, v, kp=20, kd=0.5, effort=EFFORT, speed=SPEED):
    high = np.clip(effort * (1 - v / speed), -effort, effort)
    low = np.clip(-effort * (1 + v / speed), -effort, effort)
    return np.clip(kp * error - kd * v, low, high)


def servos(**keys):
    return {"servos": {"all": {"select": "*", "kp": 20, "kd": 0.5} | keys}}


@pytest.mark.parametrize("speed", [SPEED, None])
def test_the_torque_follows_its_closed_form_at_any_target_and_speed(tmp_path, speed):
    model = compiled(tmp_path, servos(effort=EFFORT, speed=speed), wheel('range="-100 100" actuatorfrcrange="-1 1"'))
    data = mujoco.MjData(model)
    for q, v, target in np.random.default_rng(0).uniform(-1, 1, (500, 3)) * [1, 3 * SPEED, 2]:
        data.qpos, data.qvel, data.ctrl = q, v, target
        mujoco.mj_forward(model, data)
        expected = closed_form(target - q, v, speed=speed or np.inf)
        assert data.qfrc_actuator[0] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("backend", ["native", pytest.param("warp", marks=[pytest.mark.slow, pytest.mark.all_envs])])
def test_drawn_gains_and_a_drawn_effort_move_the_whole_line(tmp_path, backend):
    draws = {
        name: {"target": f"actuator.{name}", "scale": {"uniform": [0.5, 2]}} for name in ("kp", "kd", "force_limit")
    }
    start = {
        "q": {"target": "joint.position", "add": {"uniform": [-1, 1]}},
        "v": {"target": "joint.velocity", "set": {"uniform": [-SPEED, SPEED]}},
    }
    sources = [f"param.{name}" for name in draws] + ["joint.position", "joint.velocity"]
    observations = {"policy": {"terms": [{"name": f"x{i}", "from": source} for i, source in enumerate(sources)]}}
    sections = {"randomize": draws, "start": start, "observations": observations}
    spec = spec_of(tmp_path, servos(effort=EFFORT, speed=SPEED), wheel(inertia=0.1), {"backend": backend}, **sections)
    pipeline = envspec.load(spec)
    env = make_vector_env(pipeline, 64)
    kp, kd, strength, q, v = env.reset(seed=0)[0].T
    after = env.step(np.zeros((64, 1), np.float32))[0][:, -1]
    expected = closed_form(-q, v, 20 * kp, 0.5 * kd, EFFORT * strength)
    np.testing.assert_allclose((after - v) * 0.1 / 0.002, expected, atol=1e-3)


def test_mjx_refuses_a_speed_by_name(tmp_path):
    found = refusal(tmp_path, servos(effort=1, speed=1), env={"backend": "mjx"})
    assert (found.path, found.code) == ("scene.servos.all.speed", "unsupported")


@pytest.mark.parametrize(
    ("joint", "actuator", "effort"),
    [
        ('actuatorfrcrange="-7 7"', "", 7),
        ("", '<motor joint="hip" gear="-30" ctrlrange="-0.5 0.5"/>', 15),
        ('actuatorfrcrange="-7 7"', '<motor joint="hip" gear="30" ctrlrange="-1 1"/>', 7),
        ("", '<position joint="hip" ctrlrange="-1 1" forcerange="-4 4"/><velocity joint="hip" forcerange="-1 1"/>', 5),
        ("", '<position joint="hip" ctrlrange="-1 1"/>', 0),
    ],
)
def test_the_effort_is_the_models_own_limit(tmp_path, joint, actuator, effort):
    model = compiled(tmp_path, servos(select="hip"), leg(hip=joint, actuators=actuator))
    assert model.actuator_forcerange.tolist() == [[-effort, effort]]
    assert not model.actuator_ctrllimited.any()


def test_a_servo_takes_its_actuators_place_and_its_sensors(tmp_path):
    head = '<sensor><actuatorfrc actuator="m"/></sensor><tendon><fixed name="t"><joint joint="hip" coef="1"/></fixed></tendon>'
    xml = leg(head, actuators='<motor name="m" joint="knee"/><motor name="pull" tendon="t"/>')
    model = compiled(tmp_path, servos(kp={"hip": 1, "k*": 2}, armature={"knee": 0.5}), xml)
    assert [model.actuator(index).name for index in range(3)] == ["knee", "pull", "hip"]
    assert model.actuator_gainprm[:, 0].tolist() == [2, 1, 1]
    assert (model.sensor_objid[0], *model.dof_armature) == (0, 0, 0.5)


@pytest.mark.parametrize("integrator", ["euler", "implicitfast"])
@pytest.mark.parametrize("speed", [None, 1e9])
@pytest.mark.parametrize("inertia", [1e-5, 4e-4, 7e-4])
def test_loading_warns_just_of_the_servos_that_shake(tmp_path, recwarn, integrator, speed, inertia):
    scene = servos(effort=1e9, speed=speed) | {"options": {"integrator": integrator}}
    model = compiled(tmp_path, scene, wheel(inertia=inertia))
    data = mujoco.MjData(model)
    data.qvel = 1e-20
    mujoco.mj_step(model, data, 8 if inertia < 1e-4 else 40)
    assert (abs(data.qvel[0]) > 1e-20) == any("will shake" in str(warning.message) for warning in recwarn)


def test_the_runtime_and_the_graph_tell_the_driver_what_to_set(tmp_path):
    scene = servos(effort=EFFORT, speed={"knee": SPEED}) | {"floating": True, "ground": True}
    scene["pose"] = {"joints": {"hip": 0.5, "knee": -1}}
    actions = {"offset": {"keyframe": "home"}, "range": [-1, 1]}
    pipeline = envspec.load(spec_of(tmp_path, scene, env={"substeps": 10}, actions=actions))
    runtime = pipeline.make_runtime()
    told = runtime.metadata
    assert told["control_period"] == 0.02
    assert [(each["name"], each["pose"], each["range"]) for each in told["joints"][1:]] == [
        ("hip", 0.5, []),
        ("knee", -1, [-2, 0.1]),
    ]
    hip, knee = told["actuators"]
    assert (hip["target"], hip["limits"]) == ("joint hip", {"forcerange": [-8, 8]})
    assert (knee["target"], knee["limits"]) == ("joint knee", {"forcerange": [-8, 8], "speed": [-10, 10]})
    assert hip["type"] == knee["type"] == "position"
    assert hip["gains"] == knee["gains"] == {"kp": 20, "kd": 0.5}
    assert runtime.act([0, 0]).tolist() == [0.5, -1]
    assert all(verdict.status != "fail" for verdict in envspec.check(pipeline))


def test_a_policy_survives_a_new_speed_and_an_earlier_releases_name_for_the_servo(tmp_path):
    plain, fast = (envspec.load(spec_of(tmp_path, servos(effort=1, speed=speed))).layout for speed in (None, 5))
    assert not layout_changes(plain, fast)
    assert "speed was not set and is -5 5" in lesser_changes(plain, fast)[0]
    as_stored = tuple(replace(each, type="dc_servo") for each in fast.robot.actuators)
    assert not layout_changes(replace(fast, robot=replace(fast.robot, actuators=as_stored)), fast)
