"""Where episodes on a terrain begin and end, by C MuJoCo's own collisions."""

import numpy as np
import pytest
from terrains import BALL, FLOOR, depth_in_ground, ground_at, lanes_of, load, scattered, walker

FEET = {
    "sphere": BALL,
    "box": '<geom name="foot" type="box" size="0.1 0.04 0.01" pos="0 0 -0.22"/>',
    "capsule": '<geom name="foot" type="capsule" size="0.02" fromto="-0.1 0 -0.21 0.1 0 -0.21"/>',
    "cylinder": '<geom name="foot" type="cylinder" size="0.06 0.02" pos="0 0 -0.17" euler="90 0 0"/>',
    "mesh": '<geom name="foot" type="mesh" mesh="wedge" pos="0 0 -0.23"/>',
}
ROUGH = ["slope", "stairs", "stones", "waves", "image"]
SLIDES = '<joint name="x" type="slide" axis="1 0 0"/><joint name="z" type="slide" axis="0 0 -1"/>'


@pytest.mark.parametrize("foot", FEET)
def test_a_start_keeps_its_height_over_the_ground_unless_a_geom_would_be_inside(tmp_path, foot):
    xml = walker(foot=FEET[foot], trunk='<geom type="box" size="0.15 0.1 0.03"/>')
    env = load(tmp_path, ROUGH, xml, size=4, start=scattered(2, tilt=0.5)).make_train(24)
    env.reset(seed=0)
    raised = 0
    for model, data in lanes_of(env):
        further = data.qpos[2] - 0.24 - ground_at(model, data, data.qpos[:2])
        assert further > -1e-6
        assert depth_in_ground(model, data) < 1e-4
        if further > 1e-4:
            raised += 1
            assert depth_in_ground(model, data, lift=-1e-3) > 0
    assert 0 < raised < 22


@pytest.mark.parametrize("foot", ["sphere", "box", "mesh"])
def test_rest_sets_a_body_down_on_any_tile(tmp_path, foot):
    start = scattered(2, tilt=0.5, rest=True) | {"up": {"target": "joint.position", "select": "trunk", "add": {"z": 1}}}
    env = load(tmp_path, ROUGH, walker(foot=FEET[foot]), size=4, start=start).make_train(24)
    env.reset(seed=0)
    for lane in lanes_of(env):
        assert depth_in_ground(*lane) < 1e-4
        assert depth_in_ground(*lane, lift=-1e-3) > 0


def test_rest_still_finds_a_table_that_stands_on_the_terrain(tmp_path):
    table = '<geom type="box" size="0.3 0.3 0.05" pos="0 0 0.05"/>'
    start = {"down": {"target": "joint.position", "select": "trunk", "rest": True}}
    env = load(tmp_path, ["stairs", "bumps"], walker(FLOOR + table), start=start).make_train(4)
    env.reset(seed=0)
    np.testing.assert_allclose([data.qpos[2] for data in env.get_attr("data")], 0.33, atol=1e-5)


def test_a_planar_walker_is_raised_by_its_slide(tmp_path):
    start = {"ahead": {"target": "joint.position", "select": "x", "set": 2.05}}
    env = load(tmp_path, {"up": {"shape": "stairs", "height": 0.1}}, walker(root=SLIDES), start=start).make_train()
    env.reset(seed=0)
    np.testing.assert_allclose(env.get_attr("data")[0].body("trunk").xpos, [2.05, 0, 0.64], atol=1e-9)


@pytest.mark.parametrize("tile", ["stairs", "stones", "slope"])
def test_an_episode_that_leaves_its_tile_is_truncated_with_ground_still_under_its_feet(tmp_path, tile):
    start = {
        "near": {"target": "joint.position", "select": "trunk", "add": {"y": -2.48, "z": 1}},
        "fast": {"target": "joint.velocity", "select": "trunk", "add": {"y": -2}},
    }
    env = load(tmp_path, [tile], size=5, start=start).make_train()
    env.reset(seed=0)
    edge = ground_at(*lanes_of(env)[0], [[0.3, -3.49], [3.49, 3.49]])
    steps = [env.step([[0.0]]) for _ in range(3)]
    assert [bool(step[3][0]) for step in steps] == [False, False, True]
    assert not any(step[2][0] for step in steps)
    assert np.isfinite(edge).all()
