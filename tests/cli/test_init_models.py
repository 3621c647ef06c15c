"""`init` on bare models: its start is possible, its actions span the actuators, and bad files get their place."""

import importlib.util
import re
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from helpers import cli
from numpy.testing import assert_allclose
from start_models import FLOOR, LEG, LEG_REST, cube, lanes_of, scene

import envspec


@pytest.fixture
def init(tmp_path):
    def init(model):
        if isinstance(model, str):
            (tmp_path / "robot.xml").write_text(model)
            model = tmp_path / "robot.xml"
        result = cli("init", "mujoco", model, "--out", tmp_path / "starter.yaml")
        assert result.exit_code == 0, result.stderr
        return tmp_path / "starter.yaml"

    return init


BAR = '<geom type="capsule" fromto="0 0 0 0.5 0 0" size="0.02" contype="0" conaffinity="0"/>'
# A loop with a ball joint, whose crank is outside its range: to clip that alone would open the loop.
LOOP = scene(
    f"""<body pos="0 0 1"><joint name="crank" axis="0 1 0" range="0.5 1.5" damping="1"/>{BAR}
      <body name="rod" pos="0.5 0 0" euler="0 1.57 0"><joint name="ball" type="ball" damping="1"/>{BAR}</body></body>
    <body name="rocker" pos="0 0 0.5"><joint axis="0 1 0" damping="1"/>{BAR}</body>
    <body pos="2 0 0"><joint name="spare" damping="1"/>{BAR}</body>""",
    """<equality><connect body1="rod" body2="rocker" anchor="0.5 0 0"/></equality>
    <actuator><motor joint="crank" ctrlrange="-1 1"/></actuator>""",
)
# The keyframe has the mocap body away from the hand that is welded to it.
HAND = scene(
    FLOOR + '<body name="target" mocap="true" pos="0 0 1"/>' + cube("hand", "0 0 1"),
    """<equality><weld body1="target" body2="hand"/></equality>
    <keyframe><key name="home" mpos="0.3 0 0.8" mquat="0.9 0 0 0.436"/></keyframe>""",
)
SUNK = scene(FLOOR + LEG, LEG_REST.replace("0.381", "0.3"))
HILL = '<asset><hfield name="hill" nrow="2" ncol="2" size="2 2 0.2 1" elevation="0 1 0 1"/></asset>'
ON_A_HILL = scene('<geom type="hfield" hfield="hill"/>' + cube(pos="0 0 0.08"), HILL)


@pytest.mark.parametrize(
    ("xml", "words"),
    [(LOOP, "place_ball"), (HAND, "yaw: 0.90"), (SUNK, "rest: true"), (ON_A_HILL, "set: {z: 0.1")],
    ids=range(4),
)
def test_the_starter_mends_an_impossible_pose_and_passes_check(init, xml, words):
    starter = init(xml)
    assert words in starter.read_text()
    assert {verdict.status for verdict in envspec.check(starter)} == {"pass"}
    for _, data in lanes_of(envspec.load(starter), 8):
        assert np.abs(data.efc_pos).max(initial=0) < 0.015


@pytest.mark.parametrize(
    "path",
    [
        "gymnasium/envs/mujoco/assets/ant.xml",
        "mujoco_playground/_src/dm_control_suite/xmls/ball_in_cup.xml",
    ],
)
def test_the_starter_of_another_librarys_model_passes_check(init, path):
    package, _, rest = path.partition("/")
    assert envspec.check(init(Path(importlib.util.find_spec(package).origin).parent / rest))


def test_the_starter_of_a_robot_without_a_floor_says_so(init):
    assert "the body trunk has nothing under it" in init(scene(LEG, LEG_REST)).read_text()


def test_an_action_of_one_reaches_the_limit_of_each_actuator_that_has_no_ctrlrange(init):
    limits = ['actuatorfrcrange="-139 139"', 'actuatorfrcrange="-50 50"', "", 'range="-0.5 2"', ""]
    world = "".join(f'<body><joint name="j{index}" {each}/>{BAR}</body>' for index, each in enumerate(limits))
    actuators = """<actuator>
      <motor joint="j0"/><motor joint="j1" gear="25"/><motor joint="j2" forcerange="-7 7"/>
      <position joint="j3" kp="1"/><motor joint="j4"/>
    </actuator>"""
    starter = init(scene(world, actuators))
    assert "from: joint.torque" in starter.read_text()
    env = envspec.load(starter).make_train(2)
    env.reset(seed=0)
    env.step(np.array([[1.0] * 5, [-0.5] * 5]))
    full, half = env.get_attr("data")
    assert_allclose(full.qfrc_actuator[[0, 1, 2, 4]], [139, 50, 7, 1], rtol=1e-6)
    assert_allclose(half.qfrc_actuator[[0, 1, 2, 4]], [-69.5, -25, -3.5, -0.5], rtol=1e-6)
    assert_allclose([full.ctrl[3], half.ctrl[3]], [2, 0.125])


@pytest.mark.parametrize("joint", ["j", "épaule"])
def test_a_latin_1_name_is_refused_with_its_place_also_in_an_included_file(tmp_path, joint):
    (tmp_path / "parts").mkdir()
    main = '<mujoco><!-- é --><include file="parts/arm.xml"/></mujoco>'
    (tmp_path / "robot.xml").write_text(main, "latin-1")
    arm = f'<mujoco>\n<worldbody><body name="bras é"><joint name="j"/>{BAR}</body></worldbody>\n'
    (tmp_path / "parts/arm.xml").write_text(f'{arm}<actuator><motor joint="{joint}"/></actuator></mujoco>', "latin-1")
    spec = {"version": 1, "name": "x", "env": {"kind": "mujoco", "model": str(tmp_path / "robot.xml")}}
    with pytest.raises(envspec.SpecError, match=r"(?s)env.model.*not UTF-8.*arm.xml:2:29.*save that file as UTF-8"):
        envspec.load(spec)


def test_a_latin_1_comment_does_no_harm(init, tmp_path):
    (tmp_path / "robot.xml").write_text(SUNK.replace("<worldbody>", "<!-- é --><worldbody>"), "latin-1")
    assert "keyframe: home" in init(tmp_path / "robot.xml").read_text()


@pytest.mark.parametrize(("name", "prefix"), [("ALE/Breakout-v5", "ale_py:"), ("Lab/Thing-v0", "MODULE:")])
def test_an_env_that_a_package_would_register_names_the_prefix(tmp_path, name, prefix, monkeypatch):
    for registered in [key for key in gymnasium.registry if key.startswith("ALE/")]:  # by another test's import
        monkeypatch.delitem(gymnasium.registry, registered)
    monkeypatch.delitem(sys.modules, "ale_py", raising=False)
    result = cli("init", "gymnasium", name, "--out", tmp_path / "starter.yaml")
    assert result.exit_code == 1 and re.search(prefix + name, result.stderr)
