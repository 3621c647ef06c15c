"""`actions.select`. The oracle is a plain loop of `mj_step` on the same model."""

import json
import pickle

import mujoco
import numpy as np
import pytest
import yaml
from graphs import echoing_robot
from helpers import Rig, cli, only_diagnostic, spec_text
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.layout.changes import layout_changes

NAMES = ("wrist", "elbow", "grip", "base")


def sliders(key='qpos="0.1 0.2 0.3 0.4"', motor=None, gear=1):
    """Four sliders with servos, whose joint `wrist` is at 0.05 in the model's own pose."""
    bodies = "".join(
        f'<body><joint name="{name}" type="slide" ref="{0.05 * (name == "wrist")}"/><geom size="0.1" contype="0"/></body>'
        for name in NAMES
    )
    servo = f'<position name="{{0}}" joint="{{0}}" kp="200" ctrlrange="-1 2" gear="{gear}"/>'
    actuators = "".join(('<motor name="{0}" joint="{0}"/>' if name == motor else servo).format(name) for name in NAMES)
    return f"""<mujoco><option timestep="0.01" gravity="0 0 0"/><worldbody>{bodies}</worldbody>
    <actuator>{actuators}</actuator><keyframe><key name="home" {key}/></keyframe></mujoco>"""


@pytest.fixture
def written(tmp_path):
    def write(actions, more="", xml=None, **env):
        (tmp_path / "model.xml").write_text(xml or sliders())
        env = {"kind": "mujoco", "model": "model.xml", "keyframe": "home", "substeps": 2} | env
        env = {key: value for key, value in env.items() if value}
        data = {"version": 1, "name": "arm", "env": env} | yaml.safe_load(f"actions: {{{actions}}}\n{more}")
        (tmp_path / "spec.yaml").write_text(json.dumps(data))
        return tmp_path / "spec.yaml"

    return write


def test_the_selected_actuators_follow_the_policy_and_the_others_hold_the_keyframe(written, backend):
    keys = "select: [base, elbow], scale: {elbow: 2, base: 0.5}, offset: {keyframe: home}, bias: 0.01, latency: 0.01"
    rig = Rig(envspec.load(written(keys, backend=backend)), 2)
    assert_allclose(
        [rig.env.single_action_space.low, rig.env.single_action_space.high], [[-2.8, -0.6], [3.2, 0.9]], 1e-6
    )
    model = mujoco.MjModel.from_xml_string(sliders())
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    sent = []
    # The host traces its stages after 32 steps.
    for base, elbow in np.random.default_rng(0).uniform(-0.5, 0.5, (40, 2)):
        sent.append([0.1, 0.21 + 2 * elbow, 0.3, 0.41 + 0.5 * base])
        for data.ctrl in (sent[-2:][0], sent[-1]):
            mujoco.mj_step(model, data)
        assert_allclose(rig.step([[base, elbow], [0, 0]]).obs[0], [*data.qpos, *data.qvel], 1e-4, 1e-5)


def test_noise_and_a_clip_leave_the_held_actuators_alone(written):
    env = envspec.load(written("select: grip, noise: {normal: {std: 1}}, clip: [0.5, 2]")).make_train(8)
    env.reset(seed=0)
    env.step(np.ones((8, 1)))
    controls = np.array([data.ctrl for data in env.get_attr("data")])
    assert_allclose(controls[:, [0, 1, 3]], [[0.1, 0.2, 0.4]] * 8, 1e-6)
    assert controls[:, 2].min() >= 0.5 and controls[:, 2].std() > 0.1


@pytest.mark.parametrize(
    ("xml", "keyframe", "expected"),
    [
        (sliders('qpos="1 1 1 1" ctrl="0.5 0.6 0.7 9"'), "home", [0.5, 1, 0.7, 2]),
        (sliders(gear=2), "home", [0.2, 1, 0.6, 0.8]),
        (sliders(), None, [0.05, 1, 0, 0]),
        (sliders(motor="grip"), None, [0.05, 1, 0, 0]),
    ],
    ids=["its own ctrl", "a gear", "no keyframe", "a motor at zero"],
)
def test_what_holds_the_start(written, xml, keyframe, expected):
    runtime = envspec.load(written("select: elbow", xml=xml, keyframe=keyframe)).make_runtime()
    assert_allclose(runtime.act([1]), expected, 1e-6)


def test_a_motor_that_cannot_hold_the_pose_gets_zero_and_a_warning(written):
    path = written("select: elbow, offset: {keyframe: home}", xml=sliders(motor="grip"))
    assert "no control of the motor grip holds the start's pose" in cli("show", path).output
    with pytest.warns(UserWarning, match="grip"):
        assert_allclose(envspec.load(path).make_runtime().act([0]), [0.1, 0.2, 0, 0.4], 1e-6)


@pytest.mark.parametrize("gear", [1, -2])
def test_a_servo_that_is_left_to_hold_a_pose_beyond_its_limits_gets_a_warning(written, gear):
    def shown(limits, select="elbow"):
        xml = sliders(gear=gear).replace('"grip" type="slide"', f'"grip" type="slide" range="{limits}"')
        return cli("show", written(f"select: {select}", xml=xml)).output

    assert "press on the stops: grip" in shown("0 0.2")
    assert "stops" not in shown("0 0.3") + shown("0 0.2", select="grip")


def test_the_runtime_and_the_graph_command_every_actuator(written):
    groups = """observations:
      policy: {terms: [{name: last, from: action, offset: {keyframe: home}, scale: {base: 10, wrist: 1}}]}
      script: {terms: [{name: script, from: "obs[:2]"}]}"""
    pipeline = envspec.load(written("select: [wrist, base], order: [base, '*'], scale: [2, 3]", groups))
    assert pipeline.layout.actions.slots == ("base", "wrist")
    layout = pickle.loads(pickle.dumps(pipeline.layout))
    assert layout == pipeline.layout
    robot = echoing_robot(layout, "script")
    runtime = pipeline.make_runtime()
    for control in (runtime.act([0.5, 1]), robot.step({"script": [[0.5, 1]]})["control"][0]):
        assert_allclose(control, [2, 0.2, 0.3, 1], 1e-6)
    for seen in (runtime.observe({}), robot.step({"script": [[0, 0]]})["next_memory"][0, -2:]):
        assert_allclose(seen, [1, 0.9], 1e-6)


def test_the_fingerprint_covers_what_is_held_and_the_robots_record_the_actuators(written):
    def layout(actions, **options):
        return envspec.load(written(actions, **options)).layout

    assert layout("select: '*'").fingerprint == layout("").fingerprint
    first = layout("select: elbow")
    assert layout_changes(first, layout("select: elbow", xml=sliders('qpos="0.1 0.2 0 0.4"')))[0].startswith(
        "actions: held"
    )
    assert layout_changes(first, layout("select: elbow", xml=sliders(motor="elbow"))) == [
        "actuator elbow: type was position and is motor"
    ]


def test_show_lists_the_held_controls_and_check_passes(written):
    path = written("select: [grip, wrist], clip: ctrlrange, offset: {keyframe: home}, delay: 1")
    shown = json.loads(cli("show", path, "--format", "json").stdout)
    assert shown["held_actuators"] == {"base": 0.4, "elbow": 0.2}
    assert_array_equal(shown["actions"]["offset"], [0.3, 0.1])
    assert cli("check", path).exit_code == 0


@pytest.mark.parametrize(
    ("actions", "place", "words"),
    [
        ("select: [elbo]", "actions.select[0]", "no actuator matches 'elbo'"),
        ("select: [grip], order: [grip, base]", "actions.order", "base, which `select` leaves out"),
        ("select: [grip, base], order: [grip]", "actions.order", "leaves out base"),
        ("select: [grip], scale: [1, 2, 3, 4]", "actions.scale", "4 numbers, for 1 values"),
        ("select: [grip], scale: {grip: 1, base: 2}", "actions.scale.base", "no slot matches"),
    ],
)
def test_a_mistake_is_named(written, actions, place, words):
    diagnostic = only_diagnostic(lambda: envspec.load(written(actions)))
    assert diagnostic.path == place and words in diagnostic.message


def test_another_kind_refuses_it():
    data = yaml.safe_load(spec_text("gymnasium", "actions: {select: [0]}"))
    assert "only `kind: mujoco`" in only_diagnostic(lambda: envspec.load(data)).message
