"""`check` fails an `actions.offset` from a keyframe whose `ctrl` does not hold its pose."""

import pytest
from arms import FIRST, SECOND, arm, edited

from envspec.checks.suite import run_checks

UNLIMITED = (' ctrlrange="-0.6 0.6"', "", ' ctrlrange="-1 2"', "")


def verdict(ctrl, *changes, kind="mujoco", **kwargs):
    key = f'<keyframe><key name="home" qpos="1.1 -0.5" {ctrl}/></keyframe></mujoco>'
    xml = edited("</mujoco>", key, *changes, *UNLIMITED)
    pipeline = arm("actions: {offset: {keyframe: home}}\nepisode: {length: 3}", xml, kind, **kwargs)
    return next(each for each in run_checks(pipeline, 0) if each.check == "keyframe")


@pytest.mark.parametrize("options", [{}, {"kind": "gymnasium", "bound": 3}])
def test_a_ctrl_in_the_order_of_the_joints_fails_with_the_right_one(options):
    found = verdict('ctrl="1.1 -0.5"', FIRST + SECOND, SECOND + FIRST, **options)
    assert (found.status, found.subject) == ("fail", "actions.offset")
    assert "b settles 1.6 rad away, a settles 1.6 rad away" in found.message
    assert 'ctrl="-0.5 1.1"' in found.hint


def test_a_short_ctrl_fails_for_the_servo_that_it_leaves_out():
    found = verdict('ctrl="1.1"')
    assert found.status == "fail" and found.message.endswith("its pose: b settles 0.5 rad away")


@pytest.mark.parametrize("ctrl", ["", 'ctrl="1.1 -0.5"', 'ctrl="1.15 -0.5"'])
def test_a_ctrl_that_holds_the_pose_passes(ctrl):
    assert verdict(ctrl).status == "pass"


def test_a_target_that_is_away_from_the_pose_to_carry_a_load_passes():
    spring = '<joint name="shoulder" stiffness="8"'  # 8 * 1.1 N m, which takes 0.55 rad at a kp of 16
    assert verdict('ctrl="1.65 -0.5"', '<joint name="shoulder"', spring).status == "pass"
