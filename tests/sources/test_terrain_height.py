"""`terrain.height` against MuJoCo's rays."""

import numpy as np
import pytest
from helpers import only_diagnostic
from terrains import FLOOR, GRID, TILES, ground_at, lanes_of, load, scattered, seeing, walker

from envspec.pipeline import program_of
from envspec.sources.terrain import scan_points

SCAN = {"from": "terrain.height", "select": "trunk", "grid": GRID}


def grid_around(position, matrix):
    yaw = np.arctan2(matrix[3], matrix[0])
    turn = np.array([[np.cos(yaw), np.sin(yaw)], [-np.sin(yaw), np.cos(yaw)]])
    offsets = [(x / 10, y / 10) for x in range(-8, 9) for y in range(-5, 6)]
    return position[:2] + offsets @ turn


def by_rays(model, data):
    trunk = data.body("trunk")
    foot = data.geom("foot").xpos
    scan = ground_at(model, data, grid_around(trunk.xpos, trunk.xmat)) - trunk.xpos[2]
    return np.append(scan, ground_at(model, data, foot[:2]) - foot[2])


@pytest.mark.parametrize("tiles", [*([name] for name in TILES), list(TILES)], ids=[*TILES, "mixed"])
def test_it_equals_rays_on_the_simulated_ground_at_any_place_and_heading(tmp_path, tiles):
    seen = seeing(scan=SCAN, foot={"from": "terrain.height", "select": "foot"})
    xml = walker(FLOOR.replace("/>", ' pos="3 1 -0.02"/>'))
    env = load(tmp_path, tiles, xml, start=scattered(3.9, tilt=0.6), observations=seen).make_train(4 + 2 * len(tiles))
    obs, _ = env.reset(seed=1)
    np.testing.assert_allclose(obs, [by_rays(*lane) for lane in lanes_of(env)], atol=1e-5)


def test_it_stays_equal_over_many_steps_and_new_episodes(tmp_path):
    seen = seeing(scan=SCAN, foot={"from": "terrain.height", "select": "foot"})
    sections = {"start": scattered(3), "observations": seen, "episode": {"length": 7}}
    env = load(tmp_path, ["stairs", "bumps"], **sections).make_train(3)
    env.reset(seed=0)
    for _ in range(45):
        obs = env.step(np.zeros((3, 1)))[0]
    np.testing.assert_allclose(obs, [by_rays(*lane) for lane in lanes_of(env)], atol=1e-5)


def test_a_site_turns_its_grid_by_its_own_yaw_and_a_row_may_be_one_point(tmp_path):
    line = {"from": "terrain.height", "select": "head", "grid": {"x": [0, 2], "y": [0.3, 0.3], "step": 1}}
    env = load(tmp_path, {"hill": {"shape": "slope", "grade": 0.5}}, observations=seeing(line=line)).make_train()
    obs, _ = env.reset(seed=0)
    yaw = np.radians(40)
    x = 0.1 + np.arange(3) * np.cos(yaw) - 0.3 * np.sin(yaw)
    y = np.arange(3) * np.sin(yaw) + 0.3 * np.cos(yaw)
    np.testing.assert_allclose(obs[0], 0.5 * np.maximum(np.maximum(x, y) - 1, 0) - 0.29, atol=1e-6)


@pytest.mark.parametrize(
    ("tile", "edge"), [({"shape": "slope", "grade": 0.5}, 2), ({"shape": "stairs", "height": 0.1}, 1)]
)
def test_beyond_the_ground_it_gives_the_height_of_its_end(tmp_path, tile, edge):
    far = {"from": "terrain.height", "select": "trunk", "grid": {"x": [5, 50], "y": [0, 0], "step": 15}}
    obs, _ = load(tmp_path, {"tile": tile}, observations=seeing(far=far)).make_train().reset(seed=0)
    np.testing.assert_allclose(obs, edge - 0.24, atol=1e-6)


def test_without_a_terrain_it_reads_the_plane_of_each_lane(tmp_path):
    tilt = {"target": "model.geom_quat", "select": "floor", "axes": [1, 2], "add": {"uniform": [-0.1, 0.1]}}
    seen = seeing(scan=SCAN, foot={"from": "terrain.height", "select": "foot"})
    env = load(tmp_path, [], start=scattered(3), randomize={"tilt": tilt}, observations=seen).make_train(3)
    obs, _ = env.reset(seed=0)
    np.testing.assert_allclose(obs, [by_rays(*lane) for lane in lanes_of(env)], atol=1e-5)
    assert np.ptp(obs, axis=1).min() > 0.01


def test_it_can_be_taken_over_the_physics_steps(tmp_path):
    terms = {over: {"from": "terrain.height", "select": "trunk", "over": over} for over in ("min", "last")}
    start = {"up": {"target": "joint.position", "select": "trunk", "add": {"x": 2, "z": 1}}}
    env = load(tmp_path, ["slope"], env={"substeps": 10}, start=start, observations=seeing(**terms)).make_train()
    env.reset(seed=0)
    lowest, last = env.step([[0.0]])[0][0]
    fallen = 9.81 * 0.004**2 * np.array([1, 55])
    np.testing.assert_allclose([lowest, last], fallen - 1.24, atol=1e-6)


def test_the_points_for_a_picture_are_where_it_reads(tmp_path):
    pipeline = load(tmp_path, ["stairs", "bumps"], start=scattered(3), observations=seeing(scan=SCAN))
    env = pipeline.make_train(6)
    obs, _ = env.reset(seed=0)
    program = program_of(pipeline)
    sources = program.binding(program.training).reader.sources_stage()
    for (model, data), scan in zip(lanes_of(env), obs, strict=True):
        trunk = data.body("trunk")
        expected = np.column_stack([grid_around(trunk.xpos, trunk.xmat), scan + trunk.xpos[2]])
        np.testing.assert_allclose(scan_points(sources, model, data), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("term", "world", "words"),
    [
        (SCAN | {"grid": GRID | {"step": 0.001}}, FLOOR, "the limit is 10,000"),
        (SCAN | {"grid": GRID | {"step": 1e-300}}, FLOOR, "the limit is 10,000"),
        (SCAN | {"grid": GRID | {"x": [0, 0.25]}}, FLOOR, "do not end at 0.25"),
        (SCAN | {"from": "body.position"}, FLOOR, "`grid` goes only with terrain.height"),
        (SCAN, "", "the model has none"),
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, term, world, words):
    assert words in only_diagnostic(lambda: load(tmp_path, [], walker(world), observations=seeing(scan=term))).message
