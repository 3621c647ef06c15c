"""`init --task walk` finds the legs, stands the robot up, adds only what the model lacks, and obeys `--set`."""

import re
from pathlib import Path

import gymnasium
import legged
import mujoco
import numpy as np
import pytest
import yaml
from helpers import EXAMPLES, cli
from numpy.testing import assert_allclose

import envspec
from envspec.physics.elements import anonymous
from envspec.physics.selection import select
from envspec.pipeline import program_of
from envspec.resolving.calibration import patterns_by_slot
from envspec.starter.spelling import by_globs, selectors_of

DOG = EXAMPLES / "dog.urdf"
GYMNASIUM = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
CROUCH = 'scene.pose.joints={"*_thigh_joint": 1.1, "*_calf_joint": -2.2}'


@pytest.fixture
def run(tmp_path):
    def run(model, *given, out="walk.yaml"):
        if isinstance(model, str):
            (tmp_path / "robot.xml").write_text(model)
            model = tmp_path / "robot.xml"
        flags = [part for each in given for part in ("--set", each)]
        return cli("init", "mujoco", model, "--task", "walk", "--out", tmp_path / out, *flags)

    return run


@pytest.fixture
def init(run, tmp_path):
    def init(model, *given, out="walk.yaml"):
        result = run(model, *given, out=out)
        assert result.exit_code == 0, result.stderr
        return tmp_path / out

    return init


def written(spec):
    return yaml.safe_load(spec.read_text())


def standing(spec):
    """The spec's nominal model in C MuJoCo, at its keyframe."""
    program = program_of(envspec.load(spec))
    model = program.opened_env(program.training).model
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    mujoco.mj_forward(model, data)
    return model, data


def soles(data, spec):
    return np.array([data.site(name).xpos for name in written(spec)["scene"]["sites"]])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "feet", "actions"),
    [
        (DOG, 4, 12),
        (GYMNASIUM / "ant.xml", 4, 8),
        (legged.biped(), 2, 12),
        (legged.hexapod(), 6, 18),
        (legged.quadruped(parts=legged.arm((0.1, 0, 0.05))), 4, 12),
    ],
    ids=["urdf", "motors", "biped", "hexapod", "with_an_arm"],
)
def test_the_task_passes_check_and_its_servos_hold_the_robot_up(init, model, feet, actions):
    spec = init(model)
    unproved = {verdict.subject for verdict in envspec.check(spec) if verdict.status != "pass"}
    assert unproved <= {"fall"}  # random actions never tip a robot that sprawls
    assert envspec.load(spec).make_train().single_action_space.shape == (actions,)

    model, data = standing(spec)
    assert_allclose(soles(data, spec)[:, 2], np.zeros(feet), atol=0.003)
    height = data.qpos[2]
    mujoco.mj_step(model, data, round(2 / model.opt.timestep))
    assert data.qpos[2] > 0.8 * height
    assert data.xmat[1, 8] > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_a_guessed_pose_has_the_feet_under_the_hips_and_the_knees_bent_as_they_can(init, seed):
    rng = np.random.default_rng(seed)
    thigh, calf = rng.uniform(0.8, 1.2, 2) * rng.uniform(0.1, 0.4)
    axis = (1, -1)[seed % 2]
    knee, is_ahead = [((-2.6, -0.5), axis < 0), ((0.3, 2.7), axis > 0), (None, False)][seed % 3]
    spec = init(legged.quadruped(thigh, calf, knee, axis))
    assert re.search(r"joints: +# a guess", spec.read_text())

    model, data = standing(spec)
    hips = data.xanchor[2::3]
    assert_allclose(soles(data, spec), hips * [1, 1, 0], atol=0.03 * thigh)
    assert_allclose(hips[:, 2] / (thigh + calf), 0.75, atol=0.03)
    assert ((data.xanchor[3::3, 0] > hips[:, 0]) == is_ahead).all()
    low, high = model.jnt_range[model.jnt_limited == 1].T
    angles = data.qpos[model.jnt_qposadr[model.jnt_limited == 1]]
    assert (low + 0.1 < angles).all() and (angles < high - 0.1).all()


def test_a_biped_stands_flat_under_its_centre_of_mass_with_its_arms_held(init):
    spec = init(legged.biped())
    model, data = standing(spec)
    assert_allclose([data.body(name).xmat[8] for name in ("j5", "j11")], 1, atol=1e-3)
    assert_allclose(soles(data, spec)[:, 0], data.subtree_com[1, 0], atol=0.01)
    assert data.joint("j3").xanchor[0] > data.joint("j2").xanchor[0] + 0.03
    assert data.joint("a4").qpos == 0.2  # the head's own pose is outside its range
    assert model.nu == 17
    assert np.count_nonzero(model.geom_contype) == 1 + 2 * 3  # the ground, and each foot's link with its two rails


def test_feet_that_overlap_in_the_pose_touch_only_the_ground(init):
    model, data = standing(init(legged.biped(hips=0.03), "scene.pose.height=0.6"))
    assert data.ncon and (model.geom_bodyid[data.contact.geom].min(axis=1) == 0).all()


def test_legs_that_cannot_step_sideways_are_not_asked_to(init):
    planar = re.sub(r'<joint name="j[0369]"[^>]*>', "", legged.quadruped())
    assert written(init(planar))["commands"]["twist"]["values"]["vy"] == 0


def test_diagonal_feet_swing_together_in_whatever_order_the_model_has_them(init):
    spec = init(GYMNASIUM / "ant.xml")
    places = soles(standing(spec)[1], spec)
    phases = re.search(r"phase \+ \[(.*?)\]", written(spec)["signals"]["lift"])[1].split(", ")
    assert phases == ["0" if x * y > 0 else "pi" for x, y, _ in places]


def test_a_model_keeps_its_own_floor_servos_keyframe_and_options(init):
    spec = written(init(EXAMPLES / "quadruped.xml"))
    assert list(spec["scene"]) == ["sites"]
    assert (spec["env"]["keyframe"], spec["env"]["substeps"]) == ("home", 4)


def test_a_keyframe_in_which_the_robot_lies_is_passed_over(init):
    keys = f'<key name="home" qpos="{"0 1.5 -2.6 " * 4}"/><key name="up" qpos="{"0 0.6 -1.2 " * 4}"/>'
    spec = written(init(legged.quadruped(more=f"<keyframe>{keys}</keyframe>")))
    assert (spec["env"]["keyframe"], "pose" in spec["scene"]) == ("up", False)
    assert spec["actions"]["offset"] == {"keyframe": "up"}


def test_stiff_servos_of_the_models_own_keep_a_step_at_which_they_are_stable(init):
    servos = "".join(f'<position joint="j{joint}" kp="300"/>' for joint in range(12))
    spec = init(legged.quadruped(more=f"<actuator>{servos}</actuator>"))
    model, _ = standing(spec)
    assert model.opt.timestep < 0.005
    assert model.opt.timestep * written(spec)["env"]["substeps"] == pytest.approx(0.02)


def test_gains_limits_and_loads_follow_the_urdf(init, tmp_path):
    heavy = tmp_path / "heavy.urdf"
    heavy.write_text(
        DOG.read_text().replace('mass value="2"', 'mass value="6.04"').replace('effort="6"', 'effort="12"')
    )
    light, heavy = written(init(DOG)), written(init(heavy, out="heavy.yaml"))
    assert heavy["scene"]["servos"]["legs"]["kp"] == pytest.approx(2 * light["scene"]["servos"]["legs"]["kp"], rel=0.1)
    assert heavy["eval"]["heavy"]["randomize"]["payload"]["add"] == 3.2
    assert light["scene"]["servos"]["legs"]["speed"] == 25


def test_a_robot_that_is_too_weak_to_stand_is_told_so(init):
    assert "too weak" not in init(DOG).read_text()
    weak = init(DOG, CROUCH, "scene.servos.legs.effort=0.5", out="weak.yaml")
    needed = re.search(r"takes (.*) N m of a knee, which has 0.5", weak.read_text())[1]
    assert float(needed) == pytest.approx(4.04 * 9.81 / 4 * 0.13 * np.sin(1.1), rel=0.1)


def test_the_root_may_be_a_frame_on_the_ground_that_faces_any_way(init):
    turned = legged.quadruped(knee=None).replace('<body name="b">', '<body euler="0 0 3"><body name="b" pos="0 0 0.4">')
    spec = init(turned.replace("</worldbody>", "</body></worldbody>"))
    assert written(spec)["scene"]["sites"]["front_left_sole"]["body"] == "j2"
    assert standing(spec)[1].joint("j2").qpos < -1


@pytest.mark.parametrize(
    ("euler", "axis"), [("0 0 1.5708", "y"), ("1.5708 0 0", "x"), ("0 -1.5708 0", "z"), ("3.1416 0 0", "x")]
)
def test_the_base_may_have_forwards_and_up_on_any_axes(init, euler, axis):
    root = " ".join(str(-float(angle)) for angle in euler.split())
    turned = legged.quadruped(knee=None).replace('<body name="b">', f'<body euler="{root}"><body euler="{euler}">')
    spec = init(turned.replace("</worldbody>", "</body></worldbody>"))
    assert f"along the {axis} of its base" in spec.read_text()
    assert written(spec)["scene"]["sites"]["front_left_sole"]["body"] == "j2"
    assert standing(spec)[1].joint("j2").qpos < -1

    # Thrown along the world's x, which is where it faces.
    throw = {"target": "joint.velocity", "select": 0, "set": {"x": 1}}
    seen = {"terms": [{"name": name, "from": f"signal.{name}"} for name in ("velocity", "down")]}
    pipeline = envspec.load(spec, overrides={"start.heading": None, "start.throw": throw, "observations.seen": seen})
    obs, _ = pipeline.make_train(1).reset(seed=0)
    assert_allclose(obs["seen"][0], [1, 0, 0, 0, 0, -1], atol=1e-3)


def test_a_given_pose_replaces_the_guess_and_the_heights_follow(init):
    guessed, given = init(DOG), init(DOG, CROUCH, out="given.yaml")
    assert written(given)["scene"]["pose"] == {"joints": {"*_thigh_joint": 1.1, "*_calf_joint": -2.2}}
    assert "# a guess" not in given.read_text()
    for spec in (guessed, given):
        sunk = float(written(spec)["env"]["terminations"]["sunk"].split("<")[1])
        assert sunk / standing(spec)[1].qpos[2] == pytest.approx(0.55, abs=0.03)
    assert written(given)["scene"]["servos"] != written(guessed)["scene"]["servos"]


def test_one_given_joint_leaves_the_others_guessed(init):
    _, data = standing(init(DOG, "scene.pose.joints.FL_hip_joint=0.1"))
    assert [data.joint(name).qpos for name in ("FL_hip_joint", "FR_hip_joint")] == [0.1, 0]
    assert data.joint("FL_calf_joint").qpos < -1


@pytest.mark.parametrize(
    ("given", "gains"),
    [
        ('scene.servos={all: {select: "*", kp: 7}}', {"all": 7}),
        ('scene={servos: {all: {select: "*", kp: 7}}}', {"all": 7}),
        ("scene.servos.legs.kp=7", {"legs": 7}),
        ('scene.servos.knees={select: "*_calf_joint", kp: 7}', {"legs": pytest.approx(9, abs=4), "knees": 7}),
    ],
)
def test_given_servos_take_the_place_of_guessed_ones(init, given, gains):
    spec = init(DOG, given)
    assert {name: servo["kp"] for name, servo in written(spec)["scene"]["servos"].items()} == gains
    assert standing(spec)[0].nu == 12


def test_any_other_value_may_be_given_and_the_rest_keeps_its_text(init):
    given = [
        "scene.options.timestep=0.002",
        "env.reward.speed.weight=4",
        "env.terminations={late: time > 900}",
        "payload={uniform: [0, 0.5]}",
        "pushes=null",
        "observations.policy.spin.noise=null",
        "episode.action_repeat=1",
        "curriculum={slow: {of: [payload], schedule: [{step: 0, level: 0}, {step: 1e6, level: 1}]}}",
    ]
    plain, changed = init(DOG), init(DOG, *given, out="changed.yaml")
    expected = written(plain)
    expected["scene"]["options"]["timestep"] = 0.002
    expected["env"] |= {"substeps": 10, "terminations": {"late": "time > 900"}}
    expected["env"]["reward"]["speed"]["weight"] = 4
    expected["randomize"]["payload"]["add"] = {"uniform": [0, 0.5]}
    del expected["eval"]["heavy"], expected["pushes"], expected["observations"]["policy"]["terms"][0]["noise"]
    expected["episode"]["action_repeat"] = 1
    expected["curriculum"] = {
        "slow": {"of": ["payload"], "schedule": [{"step": 0, "level": 0}, {"step": 1e6, "level": 1}]}
    }
    assert written(changed) == expected
    assert re.findall("#.*", changed.read_text()) == re.findall("#.*", plain.read_text())


@pytest.mark.parametrize(
    ("given", "variants"),
    [("randomize=null", ["sprint", "lag"]), ("commands.twist.values.vx={uniform: [0, 2]}", ["ice", "heavy", "lag"])],
)
def test_a_variant_is_left_out_if_the_range_that_it_would_lie_beyond_is_given(init, given, variants):
    assert list(written(init(DOG, given))["eval"]) == variants


@pytest.mark.slow
def test_the_task_for_mjx_has_no_top_speed_which_it_would_refuse(init):
    assert "speed" not in written(init(DOG, "env.backend=mjx"))["scene"]["servos"]["legs"]


@pytest.mark.parametrize(
    ("model", "given", "words"),
    [
        (legged.robot(legged.arm((0, 0, 0))), [], "finds no legs"),
        (legged.robot(legged.arm((0, 0.1, 0)), legged.arm((0, -0.1, 0), "b"), '<geom size="1"/>'), [], "finds no legs"),
        (legged.quadruped().replace('<body name="b"', '<body euler="0 1.57 0" name="b"'), [], "whose z is up"),
        (legged.robot(), [], "no joints"),
        (GYMNASIUM / "walker2d.xml", [], "rootx, rootz, rooty"),
        (legged.quadruped().replace('<joint name="j4"', "<joint"), [], "none for #5"),
        (Path("missing.urdf"), [], "missing.urdf"),
        (DOG, ['scene.pose.joints={"*_calf_joint": 1}'], "outside the range"),
        (DOG, ['scene.pose.joints={"*_thigh_joint": 2.4, "*_calf_joint": -0.5}'], "cannot stand"),
        (DOG, ["scene.pose.joints=3"], "scene.pose.joints"),
        (DOG, ["scene.servos.legs.kpp=3"], "did you mean 'kp'"),
        (DOG, ["scene.servos.mine={select: nothing, kp: 3}"], "no joint matches 'nothing'"),
        (DOG, ["scene.options.timestep=fast"], "timestep"),
        (DOG, ["scene.ground=false"], "over a ground"),
        (DOG, ["scene=null"], "scene"),
        (DOG, ["env.keyframe=sit"], "no keyframe 'sit'"),
        (DOG, ["env.reward.speed=spede"], "spede"),
    ],
    ids=range(17),
)
def test_what_cannot_walk_is_refused_and_nothing_is_written(run, tmp_path, model, given, words):
    result = run(model, *given)
    assert (result.exit_code, (tmp_path / "walk.yaml").exists()) == (1, False)
    assert words in result.stderr and "TRACEBACK" not in result.stderr, result.stderr


@pytest.mark.parametrize("flags", [["gymnasium", "Ant-v5", "--task", "walk"], ["mujoco", DOG, "--set", "name=a"]])
def test_a_task_is_for_a_bare_model_and_set_is_for_a_task(flags, tmp_path):
    assert cli("init", *flags, "--out", tmp_path / "walk.yaml").exit_code == 2


def test_names_that_mean_something_in_yaml_or_in_a_glob_stay_names(init):
    names = ["yes", "1e3", "a: b", "#c", "{{ d }}", "[e]", "f, g", 'h"', "null", "ü i", "&j", "front_left_sole"]
    spec = init(
        legged.quadruped(names=iter(names), name="k}\nversion: 2", parts=legged.arm((0, 0, 0.05))), out="a b/ü.yaml"
    )
    model, data = standing(spec)
    assert [model.actuator(index).name for index in range(12)] == names
    assert [data.joint(name).qpos < -1 for name in names] == [False, False, True] * 4
    assert envspec.load(spec).make_train().single_action_space.shape == (12,)


@pytest.mark.parametrize("seed", range(20))
def test_globs_select_just_what_they_stand_for(seed):
    rng = np.random.default_rng(seed)
    parts = ["left", "right", "Hip", "knee", "_", "_", "1", "12", "*", "[x]"]
    names = list(dict.fromkeys("".join(rng.choice(parts, rng.integers(1, 5))) for _ in range(25)))
    values = dict(zip(names, rng.integers(3, size=len(names)).tolist(), strict=True))
    short = by_globs(values)
    found = patterns_by_slot(short, [(name,) for name in names], "kp", "joint")
    assert {names[slot]: short[pattern] for slot, pattern in found.items()} == values

    elements = anonymous("joint", len(names) + 1)._replace(names=[*names, ""])
    chosen = np.flatnonzero(rng.random(len(names) + 1) < 0.6).tolist()
    assert sorted(select(elements, selectors_of(elements, chosen))) == chosen


@pytest.mark.slow
def test_the_terrain_works_once_it_is_uncommented_and_heights_are_from_its_ground(init):
    spec = init(DOG)
    section = re.search(r"^# terrain:\n(# .*\n)+", spec.read_text(), re.M)[0]
    spec.write_text(spec.read_text().replace(section, re.sub(r"^# ", "", section, flags=re.M)))
    assert len(written(spec)["terrain"]["tiles"]) == 4
    assert {verdict.status for verdict in envspec.check(spec)} == {"pass"}

    # It stands well below the platform, where its height in the world would count as sunk.
    in_a_pit = {
        "terrain.tiles": {"flat": None, "gravel": None, "steps": None, "hill": {"grade": -0.2}},
        "start.heading.add": {"x": 3.5},
        "pushes": None,
        "randomize.floor.set": 1,
    }
    env = envspec.load(spec, in_a_pit).make_train(4)
    env.reset(seed=0)
    assert not any(env.step(np.zeros((4, 12)))[2].any() for _ in range(20))
    assert all(data.qpos[2] < 0 for data in env.get_attr("data"))
