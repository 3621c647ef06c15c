"""`actions.relative_to`. The oracle is a plain loop of `mj_step`, which adds the actions up by itself."""

import json
import pickle

import mujoco
import numpy as np
import pytest
import yaml
from arms import ARM, FIRST, SECOND, arm, edited, written
from graphs import Robot, echoing_robot
from helpers import Rig, cli, only_diagnostic, spec_text
from numpy.testing import assert_allclose

import envspec

# The elbow's servo has no `ctrlrange`, so its joint's range counts.
XML = edited(' ctrlrange="-1 2"', "", 'name="elbow"', 'name="elbow" range="-0.5 0.3"')
LOW, HIGH = [-0.6, -0.5], [0.6, 0.3]
START = "start: {pose: {target: joint.position, add: {uniform: [-0.2, 0.2]}}}\n"
ACTIONS = np.random.default_rng(0).uniform(-1.3, 1.3, (40, 2)) + np.repeat([[0.6], [-0.6]], 20, axis=0)


def keys(mode, more=""):
    return f"{START}actions: {{relative_to: {mode}, range: [-1, 1], scale: 0.1, {more}}}\n"


@pytest.mark.parametrize("mode", ["control", "position"])
def test_the_action_is_added_before_the_bias_and_the_latency(mode, backend):
    text = keys(mode, "bias: 0.05, latency: 0.03") + f"env: {{substeps: 2, backend: {backend}}}"
    rig = Rig(arm(text, XML), 2)
    model = mujoco.MjModel.from_xml_string(XML)
    data = mujoco.MjData(model)
    data.qpos = target = rig.first.obs[0, :2]
    sent = []
    for action in ACTIONS:  # the host traces its stages after 32 steps
        step = 0.1 * action.clip(-1, 1)
        target = (target + step).clip(LOW, HIGH) if mode == "control" else data.qpos + step
        sent.append(target + 0.05)
        for data.ctrl in (sent[-3:][0], sent[-2:][0]):
            mujoco.mj_step(model, data)
        assert_allclose(rig.step([action, [0, 0]]).obs[0], [*data.qpos, *data.qvel], 1e-3, 1e-4)


def test_each_episode_starts_from_its_own_pose_which_the_control_shows():
    terms = "[{name: q, from: joint.position}, {name: u, from: actuator.control}]"
    rig = Rig(arm(keys("control") + f"episode: {{length: 3}}\nobservations: {{policy: {{terms: {terms}}}}}", XML), 4)
    starts = [rig.first.obs]
    for _ in range(2):
        assert_allclose(rig.step(np.full((4, 2), 0.5)).obs[:, 2:], starts[-1][:, :2] + 0.05, atol=1e-6)
        starts.append(rig.run(2)[-1].obs)
        assert_allclose(starts[-1][:, 2:], starts[-1][:, :2], atol=1e-6)
    assert np.abs(starts[1] - starts[2]).min() > 0


TENDON = '<tendon><fixed name="t"><joint joint="shoulder" coef="0.5"/><joint joint="elbow" coef="-2"/></fixed></tendon>'
GRIPPER = '<general name="b" tendon="t" biastype="affine" gainprm="0.25" biasprm="3 -16 -2"/>'


@pytest.mark.parametrize("mode", ["control", "position"])
@pytest.mark.parametrize(
    ("xml", "scene"),
    [
        (edited('kp="16" kv="2" ctrlrange="-0.6 0.6"', 'kp="16" gear="-3"', '"shoulder" axis', '"shoulder" ref="1" axis'), ""),
        (edited(SECOND, GRIPPER, "<actuator>", TENDON + "<actuator>"), ""),
        (edited(FIRST, '<motor joint="shoulder"/>'), "scene: {servos: {all: {select: '*', kp: 9, kd: 1}}}"),
        (ARM, "scene: {servos: {all: {select: '*', kp: 9, kd: 1, effort: 5, speed: 3}}}"),
    ],
    ids=["a gear", "a tendon", "a scene's servos", "with a top speed"],
)  # fmt: skip
def test_an_action_of_zeros_exerts_no_force(mode, xml, scene):
    env = arm(keys(mode) + scene, xml).make_train(4)
    first, _ = env.reset(seed=0)
    for _ in range(5):
        assert_allclose(env.step(np.zeros((4, 2)))[0], first, atol=1e-6)
    assert np.abs(env.step(np.ones((4, 2)))[0][:, 2:]).min() > 1e-4


@pytest.mark.parametrize(
    ("xml", "more", "ends"),
    [
        (XML, "", [LOW, HIGH]),
        (edited('kv="2" force', 'kv="2" gear="-2" force', xml=XML), "", [[-0.6, -0.6], [0.6, 1]]),
        (XML, "clip: [-0.4, 0.4]", [[-0.4, -0.4], [0.4, 0.3]]),
    ],
)
def test_a_target_leaves_its_limit_at_once(xml, more, ends):
    runtime = arm(keys("control", more), xml).make_runtime()
    runtime.observe({"obs": np.zeros(4)})
    for direction, end in zip((-1, 1), ends, strict=True):
        assert_allclose([runtime.act([direction] * 2) for _ in range(30)][-1], end, 1e-6)
        assert_allclose(runtime.act([-direction] * 2), np.add(end, -0.1 * direction), 1e-6)


SCRIPT = "script: {terms: [{name: script, from: command.c}]}"
COMMAND = "commands: {c: {values: {a: {uniform: [-1, 1.5]}, b: {uniform: [-1.5, 1]}}, every: 1}}\n"


@pytest.mark.parametrize("mode", ["control", "position"])
@pytest.mark.parametrize(
    ("signals", "term", "name", "columns"),
    [
        ("", "from: joint.position, select: [elbow, shoulder], offset: 1", "x", [1, 0]),
        ("q: {from: joint.position, scale: 2}", "from: signal.q", "q", [0, 1]),
        ("q: {from: joint.position}, encoder: {from: signal.q}", "from: signal.encoder", "encoder", [0, 1]),
        ("", "from: action", "actions.joints", [1, 0]),
    ],
)
def test_the_runtime_and_the_graph_give_trainings_controls(mode, signals, term, name, columns):
    groups = f"observations: {{policy: {{terms: [{{name: x, {term}}}]}}, {SCRIPT}}}"
    pipeline = arm(keys(mode, "order: [b, a]") + COMMAND + f"signals: {{{signals}}}\n" + groups, XML)
    layout = pickle.loads(pickle.dumps(pipeline.layout))
    assert layout == pipeline.layout
    robot = echoing_robot(layout, "script")
    assert robot.shapes.keys() == {f"obs.{name}", "obs.c", "memory"}
    runtime = pipeline.make_runtime()
    env = pipeline.make_train(1)
    obs, _ = env.reset(seed=0)
    for _ in range(30):
        positions = env.get_attr("data")[0].qpos[columns]
        runtime = pickle.loads(pickle.dumps(runtime))
        runtime.observe({name: positions})
        controls = [runtime.act(obs["script"][0]), robot.step({name: [positions], "c": obs["script"]})["control"][0]]
        obs, *_ = env.step(obs["script"])
        assert_allclose(controls, [env.get_attr("data")[0].ctrl.clip([-0.6, -9], [0.6, 9])] * 2, atol=1e-6)


def test_the_runtime_asks_for_the_joints_that_it_lacks():
    terms = "[{name: q, from: joint.position, select: shoulder}, {name: peak, from: joint.position, over: max}]"
    runtime = arm(keys("control") + f"observations: {{policy: {{terms: {terms}}}}}", XML).make_runtime()
    sensors = {"q": [0], "peak": [0, 0]}
    with pytest.raises(envspec.EnvspecError, match="call observe before act"):
        runtime.act([0, 0])
    with pytest.raises(envspec.EnvspecError, match=r"'actions.joints' is missing.*joint.position\(shoulder, elbow\)"):
        runtime.observe(sensors)
    runtime.observe(sensors | {"actions.joints": [0.1, 0.2]})
    runtime.observe(sensors)
    assert_allclose(runtime.act([1, -1]), [0.2, 0.1], 1e-6)


@pytest.mark.parametrize("mode", ["control", "position"])
def test_the_commands_take_it_beside_a_held_motor(tmp_path, mode):
    text = keys(mode, "select: b, latency: {uniform: [0, 0.02]}")
    text += "env: {reward: {late: time}}\nobservations: {policy: {terms: [{name: v, from: joint.velocity}]}}"
    path = written(tmp_path / "arm.yaml", text, edited(FIRST, '<motor name="a" joint="shoulder"/>', xml=XML))
    assert json.loads(cli("show", path, "--format", "json").stdout)["actions"]["relative_to"] == mode
    assert f"relative to the {mode}" in cli("show", path).stdout
    checked = cli("check", path)
    assert checked.exit_code == 0, checked.output
    assert cli("export", path, "--policy", "zero", "--out", tmp_path / "arm.onnx").exit_code == 0
    robot = Robot(tmp_path / "arm.onnx")
    robot.assert_passes_its_self_test()
    assert_allclose(robot.step({"v": [[0, 0]], "actions.joints": [[0.25]]})["control"], [[0, 0.25]])


def test_the_fingerprint_tells_the_three_apart():
    assert len({arm(f"actions: {{relative_to: {mode}}}").layout.fingerprint for mode in ("null", "control", "position")}) == 3  # fmt: skip


def test_without_a_range_one_step_can_cross_the_controls():
    space = arm("actions: {relative_to: control, scale: 0.1}", XML).make_train().single_action_space
    assert_allclose([space.low, space.high], [[-12, -8], [12, 8]], 1e-6)


@pytest.mark.parametrize(
    ("actuator", "more", "place", "words"),
    [
        ('<motor name="a" joint="shoulder"/>', "", "relative_to", "a motor: a"),
        ('<velocity name="a" joint="shoulder"/>', "", "relative_to", "a velocity servo: a"),
        ('<intvelocity name="a" joint="shoulder" actrange="-1 1"/>', "", "relative_to", "integrated-velocity"),
        ('<position name="a" site="s" refsite="s"/>', "", "relative_to", "drives no hinge, slide or fixed tendon: a"),
        (FIRST, "offset: 0.1", "offset", "takes the place of an offset"),
        (FIRST, "offset: 0", "offset", "takes the place of an offset"),
    ],
)
def test_a_mistake_is_named(actuator, more, place, words):
    xml = edited(FIRST, actuator, '<body name="upper">', '<body name="upper"><site name="s"/>')
    diagnostic = only_diagnostic(lambda: arm(keys("control", more), xml))
    assert diagnostic.path == f"actions.{place}" and words in diagnostic.message


def test_an_offset_of_null_is_no_offset():
    assert arm(keys("control", "offset: null"), XML).layout.actions.relative_to == "control"


def test_another_kind_refuses_it():
    data = yaml.safe_load(spec_text("gymnasium", "actions: {relative_to: position}"))
    assert "own code sets the controls" in only_diagnostic(lambda: envspec.load(data)).message
