"""The check `starts`: each impossible start fails with its cause and its fix, and the fix passes."""

import re

import pytest
from start_models import FLOOR, LEG, LEG_REST, TABLE, cube, on, scene

from envspec.checks import starts
from envspec.checks.probe import Probe
from envspec.checks.suite import _verdict, run_checks
from envspec.pipeline import compiled_spec


def verdicts(xml, body="", backend="native"):
    """Those of this check alone, by their subjects. It plays no rollout, so it needs no runner."""
    compiled = compiled_spec(on(xml, body, backend))
    probe = Probe(compiled, None, 0)
    return {each[1]: _verdict(*each, probe) for each in starts.checks_of(compiled.program)}


def assert_fails(verdict, *words):
    assert verdict.status == "fail", verdict
    assert [word for word in words if word not in str(verdict)] == [], verdict


STANDING_LEG = scene(FLOOR + LEG, LEG_REST)
SCALED = """
env: {keyframe: home}
start:
  angles: {target: joint.position, scale: {uniform: [0.5, 1.5]}}
  heading: {target: joint.position, select: trunk, add: {yaw: {uniform: [-3, 3]}}}
"""


def test_a_leg_in_the_floor_fails_and_the_hints_own_term_mends_it():
    (verdict,) = (each for each in run_checks(on(STANDING_LEG, SCALED), 0) if each.status != "pass")
    assert_fails(verdict, "starts", "the geom foot is", "cm inside the geom floor", "(from start.angles)")
    term = re.search(r"\{.*\}", verdict.hint)[0]
    assert {each.status for each in run_checks(on(STANDING_LEG, f"{SCALED}  drop: {term}"), 0)} == {"pass"}


@pytest.mark.parametrize("backend", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_drawn_sizes_are_judged_in_training_and_in_each_variant_that_changes_them(backend):
    body = """
    randomize:
      size: {target: geom.size, select: cube, scale: {uniform: [0.9, 1.1]}}
      mass: {target: body.mass, select: cube, scale: {uniform: [0.9, 1.1]}}
    eval:
      big: {randomize: {size: {scale: 2}}}
      heavy: {randomize: {mass: {scale: 2}}}
      sizes: {sweep: {size: [1.5, 3]}}
      mended: {extends: big, start: {drop: {target: joint.position, select: cube, rest: true}}}
    """
    found = verdicts(scene(FLOOR + cube()), body, backend)
    assert [subject for subject, each in found.items() if each.status == "fail"] == ["in big", "in sizes"]
    assert set(found) == {"", "in nominal", "in big", "in sizes", "in mended"}
    assert "at worst, the geom cube is 0.2 cm inside" in found[""].message
    assert_fails(found["in big"], "256 of 256", "cube is 2 cm inside", "(from randomize.size)", "rest: true")
    assert_fails(found["in sizes"], "of sizes/size=3", "4 cm")


def test_a_size_and_a_start_that_are_only_too_much_together_are_both_named():
    body = """
    randomize: {size: {target: geom.size, select: cube, scale: 1.5}}
    start: {low: {target: joint.position, select: cube, add: {z: -0.01}}}
    """
    assert_fails(verdicts(scene(FLOOR + cube()), body)[""], "2 cm", "randomize.size", "start.low")


@pytest.mark.parametrize(("lowest", "status"), [(-0.016, "pass"), (-0.025, "fail")])
def test_up_to_one_impossible_start_in_ten_is_only_reported(lowest, status):
    body = f"start: {{low: {{target: joint.position, select: cube, add: {{z: {{uniform: [{lowest}, 0.02]}}}}}}}}"
    verdict = verdicts(scene(FLOOR + cube()), body)[""]
    count = int(re.match(r"(\d+) of 256 starts are impossible", verdict.message)[1])
    assert verdict.status == status
    assert count / 256 == pytest.approx((-0.015 - lowest) / (0.02 - lowest), abs=0.05)


HAND = FLOOR + '<body name="target" mocap="true" pos="0 0 1"/>' + cube("hand", "0 0 1")
WELD = '<equality><weld name="grip" body1="target" body2="hand"/></equality>'
ARM = """
<body name="upper" pos="0 0 1"><joint name="a" axis="0 1 0" {}/><geom size="0.05" pos="0.3 0 0"/><site name="base"/>
  <body name="lower" pos="0.5 0 0"><joint name="b" axis="0 1 0"/><geom size="0.05"/><site name="tip" pos="0.5 0 0"/></body>
</body><site name="hook" pos="1 0 1.2"/>"""
SWING = "start: {swing: {target: joint.position, select: a, add: 0.3}}"


@pytest.mark.parametrize(
    ("world", "rest", "body", "words"),
    [
        (
            HAND,
            WELD,
            "start: {swing: {target: joint.position, select: hand, add: {x: 0.2}}}",
            "target and hand is 20 cm",
        ),
        (HAND, WELD, "start: {swing: {target: joint.position, select: hand, add: {yaw: 0.4}}}", "is 0.4 rad"),
        (ARM, '<equality><connect body1="lower" anchor="0.5 0 0"/></equality>', SWING, "lower and world is 30 cm"),
        (ARM, '<equality><joint joint1="a" joint2="b"/></equality>', SWING, "of a and b is 0.3 rad"),
        (
            ARM,
            '<tendon><spatial name="rope" range="0 0.2"><site site="hook"/><site site="tip"/></spatial></tendon>',
            SWING,
            "the tendon rope is 30 cm beyond",
        ),
        (
            ARM,
            '<tendon><fixed name="belt" range="-0.001 0.001"><joint joint="a" coef="0.01"/></fixed></tendon>',
            SWING,
            "the tendon belt is 0.2 rad beyond",
        ),
    ],
)
def test_a_broken_constraint_fails(world, rest, body, words):
    xml = scene(world.format(""), rest)
    assert_fails(verdicts(xml, body)[""], words, "(from start.swing)", "`exclude`")
    assert verdicts(xml)[""].message == "all 256 starts are possible"


def test_a_pose_outside_a_limit_fails_also_where_a_draw_is_clipped_until_a_term_moves_it_inside():
    xml = scene(ARM.format('range="0.8 2"'))
    term = "start: {{s: {{target: joint.position, select: a, {}}}}}".format
    assert_fails(verdicts(xml)[""], "joint a is 0.8 rad outside its range [0.8, 2]", "model's own pose", "`set`")
    assert_fails(verdicts(xml, term("add: {uniform: [-0.02, 0.02]}"))[""], "0.8 rad", "only puts it on the limit")
    assert verdicts(xml, term("set: {uniform: [0, 3]}"))[""].status == "pass"
    assert verdicts(xml, term("add: 1"))[""].status == "pass"


def test_a_drawn_range_a_slide_and_a_ball_joint_are_judged_too():
    drawn = "randomize: {r: {target: model.jnt_range, select: a, axes: [0], add: 0.7}}"
    assert_fails(verdicts(scene(ARM.format('range="-0.5 2"')), drawn)[""], "0.2 rad", "(from randomize.r)")
    assert_fails(verdicts(scene(ARM.format('type="slide" range="0.02 1"')))[""], "2 cm outside")
    turned = '<keyframe><key name="k" qpos="0.8 0.6 0 0 0 0"/></keyframe>'
    xml = scene(ARM.format('type="ball" range="0 1"'), turned)
    assert_fails(verdicts(xml, "env: {keyframe: k}")[""], "0.29 rad", "the keyframe k")


def test_a_start_that_is_kept_on_purpose_is_acknowledged_and_no_other():
    xml = scene(ARM.format('range="0.8 2"'))
    assert verdicts(xml, "env: {allow_starts: [limit]}")[""].status == "acknowledged"
    assert verdicts(xml, "env: {allow_starts: [overlap]}")[""].status == "fail"


FLYER = """<body name="robot" pos="0 0 1" {}><freejoint/><geom size="0.1" mass="1"/><site name="rotor"/>
  <body><joint name="arm"/><geom size="0.01" mass="0.001"/></body></body><site name="hook" pos="0 0 2"/>""".format
ARM_MOTOR = '<actuator><motor joint="arm"/></actuator>'
ROTOR = '<actuator><motor site="rotor" gear="0 0 1 0 0 0" ctrlrange="0 {}"/></actuator>'.format
PLANAR = FLYER("").replace("<freejoint/>", '<joint type="slide" axis="1 0 0"/><joint type="slide" name="z"/>')
ROPE = '<tendon><spatial range="0 1"><site site="hook"/><site site="rotor"/></spatial></tendon>'


@pytest.mark.parametrize(
    ("world", "rest", "falls"),
    [
        (FLYER(""), ARM_MOTOR, True),
        (FLYER(""), ROTOR(9), True),
        (FLYER(""), ARM_MOTOR + '<option density="1.2" viscosity="0.00002"/>', True),
        (FLYER("") + FLOOR.replace("/>", ' contype="0" conaffinity="0"/>'), ARM_MOTOR, True),
        (FLYER("") + TABLE.replace("0 0 0.39", "1 0 0"), ARM_MOTOR, True),
        (FLYER("") + TABLE.replace("0 0 0.39", "0 0 2"), ARM_MOTOR, True),
        (PLANAR, ARM_MOTOR, True),
        (PLANAR, '<actuator><position joint="z" kp="100"/></actuator>', False),
        (FLYER("") + FLOOR, ARM_MOTOR, False),
        (FLYER("") + TABLE, ARM_MOTOR, False),
        (FLYER(""), ROTOR(11), False),
        (FLYER('gravcomp="1.01"'), ARM_MOTOR, False),
        (FLYER(""), ARM_MOTOR + '<option gravity="0 0 0"/>', False),
        (FLYER(""), ARM_MOTOR + '<option><flag gravity="disable"/></option>', False),
        (FLYER(""), ARM_MOTOR + '<option density="1000"/>', False),
        (FLYER(""), ARM_MOTOR + '<equality><weld body1="robot"/></equality>', False),
        (FLYER(""), ARM_MOTOR + ROPE, False),
    ],
)
def test_a_robot_fails_if_nothing_is_under_it_holds_it_or_can_lift_it(world, rest, falls):
    verdict = verdicts(scene(world, rest))[""]
    if falls:
        assert_fails(verdict, "the body robot has nothing under it", "add a floor")
    else:
        assert verdict.status == "pass", verdict


@pytest.mark.parametrize(
    ("thrust", "term", "status"),
    [
        (20, "target: body.mass, select: drone, scale: 3", "fail"),
        (20, "target: actuator.kp, scale: 0.3", "fail"),
        (20, "target: actuator.gear, scale: 0.3", "fail"),
        (5, "target: body.mass, select: drone, scale: 0.2", "pass"),
    ],
)
def test_a_drone_is_judged_with_its_drawn_mass_and_strength(thrust, term, status):
    drone = '<body name="drone"><freejoint/><geom size="0.1" mass="1"/><site name="rotor"/></body>'
    rotor = f'<actuator><motor site="rotor" gear="0 0 1 0 0 0" ctrlrange="0 {thrust}"/></actuator>'
    assert verdicts(scene(drone, rotor), f"randomize: {{drawn: {{{term}}}}}")[""].status == status


@pytest.mark.parametrize(("pose", "status"), [("1 1 0 0", "fail"), ("1 0.1 0 0", "pass")])
def test_a_draw_around_a_pose_outside_a_ball_joints_limit_fails(pose, status):
    arm = '<body><joint name="hip" type="ball" range="0 0.3"/><geom size="0.1"/></body>'
    xml = scene(arm, f'<keyframe><key name="home" qpos="{pose} 0"/></keyframe>')
    jitter = "start: {jitter: {target: joint.position, select: hip, add: {uniform: [-0.02, 0.02]}}}"
    assert verdicts(xml, f"env: {{keyframe: home}}\n{jitter}")[""].status == status
