"""`init --task reach` and `lift` find an arm and its gripper, write tasks that can be done, and obey `--set`."""

import mujoco
import numpy as np
import pytest
import yaml
from helpers import EXAMPLES, cli
from manipulators import Script, arm
from numpy.testing import assert_allclose

import envspec

TABLE = '<geom name="table" type="box" size="0.7 0.7 0.02" pos="0 0 0.78"/>'
PLANAR = """
<mujoco>
  <default><joint axis="0 0 1" range="-150 150"/><geom type="capsule" fromto="0 0 0 0.2 0 0" size="0.01"/></default>
  <worldbody>
    <body name="upper"><joint name="shoulder"/><geom/>
      <body name="lower" pos="0.2 0 0"><joint name="elbow"/><geom/><site name="end" pos="0.21 0 0"/></body>
    </body>
  </worldbody>
  <actuator><motor joint="shoulder" gear="5" ctrlrange="-1 1"/><motor joint="elbow" gear="5" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


@pytest.fixture
def run(tmp_path):
    def run(model, task, *given):
        if isinstance(model, str):
            (tmp_path / "robot.xml").write_text(model)
            model = tmp_path / "robot.xml"
        flags = [part for each in given for part in ("--set", each)]
        return cli("init", "mujoco", model, "--task", task, "--out", tmp_path / "task.yaml", *flags)

    return run


@pytest.fixture
def init(run, tmp_path):
    def init(model, task, *given):
        result = run(model, task, *given)
        assert result.exit_code == 0, result.stderr
        return tmp_path / "task.yaml"

    return init


def written(spec):
    return yaml.safe_load(spec.read_text())


@pytest.mark.parametrize("gripper", ["mimic", "two drives", "tendon", "linkage", "one jaw"])
def test_a_script_lifts_the_cubes_with_each_sort_of_gripper(init, gripper):
    script = Script(init(arm(gripper), "lift"))
    assert script.env.single_action_space.shape == (7 if gripper == "two drives" else 6,)
    assert script.lift().mean() >= 0.85


@pytest.mark.parametrize("gripper", ["none", "mimic", "one jaw"])
def test_a_script_reaches_every_goal_with_the_end_of_the_hand(init, gripper):
    spec = init(arm(gripper), "reach")
    end = 0.01 if gripper == "none" else 0.09
    assert_allclose(written(spec)["scene"]["sites"]["tip"]["position"], [0, 0, end], atol=0.006)
    script = Script(spec, lanes=16)
    assert script.env.single_action_space.shape == (5,)
    assert script.reach().all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "task"), [(EXAMPLES / "arm.xml", "reach"), (arm("mimic"), "lift")], ids=["own", "bare"]
)
def test_the_task_passes_check_and_doing_nothing_is_no_success(init, model, task):
    spec = init(model, task)
    envspec.check(spec)
    report = envspec.evaluate(envspec.load(spec), "zero", 16, variants=["default"], by="success")
    assert report["default"].metrics["success"].value == 0


def test_the_guessed_servos_hold_the_arm_in_plain_mujoco(init):
    script = Script(init(arm("mimic"), "lift"), lanes=1)
    start = script.tip.xpos.copy()
    mujoco.mj_step(script.model, script.data, 400)
    assert np.linalg.norm(script.tip.xpos - start) < 0.015
    assert np.abs(script.data.qvel).max() < 1e-3


def test_a_model_keeps_its_own_ground_servos_pose_and_site(init):
    spec = written(init(EXAMPLES / "arm.xml", "lift"))
    assert spec["env"]["keyframe"] == "home"
    assert spec["scene"].keys() == {"options", "objects", "edits"}
    assert spec["signals"]["tip"]["select"] == "grip"


def test_the_cube_is_half_as_wide_as_the_gripper_opens_and_lies_on_the_models_table(init):
    spec = init(arm("mimic", world=TABLE, height=0.8), "lift")
    cube = written(spec)["scene"]["objects"]["cube"]
    assert cube["size"] == [0.02] * 3
    assert cube["position"][2] == pytest.approx(0.82)
    assert Script(spec).lift().all()


def test_a_planar_arm_gets_goals_in_its_plane_and_servos_for_its_motors(init):
    spec = init(PLANAR, "reach")
    assert written(spec)["commands"]["goal"]["values"]["z"] == 0
    assert written(spec)["signals"]["tip"]["select"] == "end"
    assert Script(spec).reach().all()


def test_the_goals_follow_a_given_pose_and_tip(init):
    pose = {"pan": 1.5, "shoulder": 0.3, "elbow": 1.4, "pitch": 1}
    spec = init(
        arm("none"), "reach", f"scene.pose.joints={pose}", "scene.sites.tip={body: hand, position: [0, 0, 0.1]}"
    )
    assert written(spec)["scene"]["pose"]["joints"] == pose
    script = Script(spec)
    box = np.array([axis["uniform"] for axis in written(spec)["commands"]["goal"]["values"].values()])
    assert script.tip.xpos[1] > 0.3
    assert ((box[:, 0] <= script.tip.xpos) & (script.tip.xpos <= box[:, 1])).all()
    assert script.reach().all()


def test_the_pose_and_the_heights_follow_a_given_cube(init):
    given = ["scene.objects.cube.size=[0.012, 0.012, 0.012]", "scene.objects.cube.position=[0, 0.35, 0.012]"]
    script = Script(init(arm("mimic"), "lift", *given))
    assert_allclose(script.tip.xpos[:2], [0, 0.35], atol=0.01)
    assert script.written["signals"]["height"] == "cube[2] - 0.012"
    assert script.lift().all()


def test_an_object_of_ones_own_is_measured_from_its_middle(init, tmp_path):
    can = '<geom type="cylinder" size="0.02 0.03" pos="0 0 0.03"/>'
    (tmp_path / "can.xml").write_text(f"<mujoco><worldbody><body>{can}</body></worldbody></mujoco>")
    spec = init(arm("mimic"), "lift", "scene.objects.cube={model: can.xml, position: [0.35, 0, 0]}")
    height = {"observations.height": {"terms": [{"name": "height", "from": "signal.height"}]}}
    obs, _ = envspec.load(spec, height).make_train(2).reset(seed=0)
    assert_allclose(obs["height"], 0, atol=1e-4)


def test_names_that_the_model_has_are_not_taken(init):
    spec = init(
        arm("mimic", world='<site name="tip"/><geom name="cube" type="sphere" size="0.01" pos="2 0 0"/>'), "lift"
    )
    assert written(spec)["scene"]["sites"].keys() == {"tip_"}
    assert written(spec)["scene"]["objects"].keys() == {"cube_"}


@pytest.mark.parametrize(
    ("model", "task", "given", "words"),
    [
        (arm("none"), "lift", [], "found no gripper, as the arm ends at hand"),
        (EXAMPLES / "dog.urdf", "reach", [], "so it is not one arm"),
        (EXAMPLES / "quadruped.xml", "lift", ["scene.sites.tip={body: rear_left_calf}"], "the robot's base is free"),
        (PLANAR.replace('<motor joint="elbow" gear="5" ctrlrange="-1 1"/>', ""), "reach", [], "unlike elbow"),
        (PLANAR, "reach", ["scene.sites.tip={body: upper}"], "fewer than 2 joints lead to upper"),
        (arm("tendon").replace('biastype="affine"', ""), "lift", [], "no position servo drives the gripper's joint a"),
        (arm("mimic"), "lift", ["scene.objects.cube={shape: sphere, size: 0.02}"], "give it a `position` too"),
        (arm("mimic"), "reach", ["scene.sites={eye: {body: hand}}"], "has no `tip`"),
        (arm("mimic", height=2), "lift", [], "cannot point down at a cube on the ground"),
        (arm("mimic"), "lift", ["scene.objects.cube.size=[0.04, 0.04, 0.04]"], "cube is 0.08 m wide"),
        (arm("mimic"), "lift", ["scene.objects.cube.position=[3, 0, 0]"], "at a cube around [3, 0, 0]"),
        (arm("mimic"), "lift", ["scene.objects.cube.position=here"], "scene.objects.cube.position"),
        (arm("mimic"), "reach", ["scene.servos.arm.effort=0.1"], "cannot hold its pose: shoulder"),
        (arm("mimic"), "reach", ["scene.servos={one: {select: pan, kp: 9}}"], "no servo drives shoulder"),
    ],
    ids=lambda value: value if isinstance(value, str) and "<" not in value else "",
)
def test_what_cannot_be_done_is_refused_with_the_reason(run, tmp_path, model, task, given, words):
    result = run(model, task, *given)
    assert result.exit_code == 1
    assert words in result.stderr
    assert not (tmp_path / "task.yaml").exists()
