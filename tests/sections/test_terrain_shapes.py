"""The ground of each shape, measured with MuJoCo's rays, and what it takes over from the plane."""

import mujoco
import numpy as np
import pytest
from PIL import Image
from terrains import BALL, FLOOR, TILES, ground_at, lanes_of, load, profile, scattered, seeing, walker

AROUND = np.random.default_rng(0).uniform(-4, 4, (1500, 2))


def played(folder, tile, lanes=1, **more):
    """Give each lane with the values that it reports."""
    env = load(folder, {"tile": tile}, **more).make_train(lanes)
    params = env.reset(seed=0)[1]["params"]
    prefix = "terrain.tiles.tile."
    values = {path.removeprefix(prefix): own[:, 0] for path, own in params.items() if path.startswith(prefix)}
    return [(lane, {key: own[row] for key, own in values.items()}) for row, lane in enumerate(lanes_of(env))]


def test_every_tile_has_a_flat_platform_and_a_metre_of_ground_beyond_its_edge(tmp_path):
    env = load(tmp_path, list(TILES), size=5.3).make_train(40)
    tiles = env.reset(seed=0)[1]["params"]["terrain.tile"][:, 0]
    lanes = lanes_of(env)
    for tile in range(len(TILES)):
        lane = lanes[tiles.tolist().index(tile)]
        np.testing.assert_allclose(ground_at(*lane, AROUND[:100] / 4), 0, atol=2e-6)
        assert np.isfinite(ground_at(*lane, [[3.64, 0], [-3.64, 3.64], [0.1, -3.64]])).all()


def test_stairs_have_exactly_the_drawn_height_and_width_and_upright_risers(tmp_path):
    for lane, drawn in played(tmp_path, TILES["stairs"], 4):
        risers = np.arange(1, 4, drawn["width"])
        steps = drawn["height"] * np.arange(len(risers))
        for side in (1, -1):
            np.testing.assert_allclose(profile(lane, side * (risers - 1e-6), 0.7), steps, atol=1e-9)
            np.testing.assert_allclose(profile(lane, 0.7, side * (risers + 1e-6)), steps + drawn["height"], atol=1e-9)
        assert profile(lane, 4.9, 4.9) == pytest.approx(steps[-1] + drawn["height"])


def test_a_foot_that_is_pushed_against_a_low_step_does_not_slide_up(tmp_path):
    slides = "".join(
        f'<joint name="{axis}" type="slide" axis="{own}"/>' for axis, own in (("x", "1 0 0"), ("z", "0 0 1"))
    )
    xml = walker(FLOOR.replace("/>", ' condim="1"/>'), root=slides).replace('"hip" axis="0 1 0"', '"hip" axis="0 0 1"')
    [((model, data), _)] = played(tmp_path, {"shape": "stairs", "height": 0.04}, xml=xml)
    data.qpos[0] = 0.96
    data.qfrc_applied[0] = 30  # three times its weight
    mujoco.mj_step(model, data, 500)
    np.testing.assert_allclose(data.geom("foot").xpos, [0.97, 0, 0.03], atol=3e-3)


def test_a_slope_has_the_grade_that_it_reports(tmp_path):
    lanes = played(tmp_path, TILES["slope"], 6)
    assert {np.sign(drawn["grade"]) for _, drawn in lanes} == {-1, 1}
    outwards = np.linspace(1, 5, 9) - 0.01
    for lane, drawn in lanes:
        expected = drawn["grade"] * np.maximum(outwards - 1, 0)
        np.testing.assert_allclose([profile(lane, outwards), profile(lane, 0.5, -outwards)], [expected] * 2, atol=2e-6)


@pytest.mark.parametrize("shape", ["bumps", "waves"])
def test_the_height_is_from_the_lowest_to_the_highest_point(tmp_path, shape):
    points = np.linspace(-2.5, 2.5, 51)
    for lane, drawn in played(tmp_path, TILES[shape], 2, size=5):
        assert np.ptp(profile(lane, points, points[:, None])) == pytest.approx(drawn["height"], abs=1e-6)


def test_the_width_is_that_of_a_whole_wave(tmp_path):
    for lane, drawn in played(tmp_path, TILES["waves"], 3):
        x = np.linspace(1, 3, 30)
        np.testing.assert_allclose(profile(lane, x), profile(lane, x + drawn["width"]), atol=0.05 * drawn["height"])
        assert np.ptp(profile(lane, x)) > 0.9 * drawn["height"]


def test_blocks_are_level_squares_up_to_the_height(tmp_path):
    [(lane, drawn)] = played(tmp_path, {"shape": "blocks", "height": 0.1, "width": 0.6})
    centres = 1.3 + 0.6 * np.arange(4)
    levels = profile(lane, centres, centres[:, None])
    for corner in (-0.24, 0.29):
        np.testing.assert_allclose(profile(lane, centres + corner, centres[:, None] + corner), levels, atol=1e-7)
    assert len(np.unique(levels.round(6))) == 16
    heights = ground_at(*lane, AROUND)
    assert heights.min() > -1e-6
    assert 0.09 < heights.max() <= drawn["height"]


def test_stones_have_the_drawn_width_gap_and_depth(tmp_path):
    x = np.arange(-4, 4, 0.002)
    for lane, drawn in played(tmp_path, TILES["stones"] | {"width": {"uniform": [0.5, 0.7]}}, 2):
        heights = max((profile(lane, x, y) for y in (2, 2.25)), key=np.mean)
        assert set(heights.round(9)) == {0, -round(drawn["depth"], 9)}
        lengths = np.diff(x[1:][np.abs(np.diff(heights)) > 0.1])[1:-1]
        np.testing.assert_allclose(sorted(lengths[:2]), [drawn["gap"], drawn["width"]], atol=0.0021)
        np.testing.assert_allclose(lengths[2:], lengths[:-2], atol=0.0021)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535)])
def test_an_image_lies_over_the_tile_as_seen_from_above_with_white_at_the_height(tmp_path, dtype, white):
    greys = np.zeros((40, 40), dtype)
    greys[:20, 20:] = white
    greys[20:, :20] = white // 5
    Image.fromarray(greys).save(tmp_path / "hills ä.png")
    [(lane, _)] = played(tmp_path, {"shape": "image", "file": str(tmp_path / "hills ä.png"), "height": 0.5})
    np.testing.assert_allclose(ground_at(*lane, [[3, 3], [-3, -3], [3, -3], [-3, 3]]), [0.5, 0.1, 0, 0], atol=2e-6)


@pytest.mark.parametrize(
    "tile", [{"shape": "bumps", "height": 0.1}, {"shape": "blocks", "height": 0.1}, {"shape": "stones", "gap": 0.3}]
)
def test_random_shapes_differ_from_episode_to_episode(tmp_path, tile):
    env = load(tmp_path, {"tile": tile}, episode={"length": 1}).make_train()
    env.reset(seed=0)
    grounds = set()
    for _ in range(8):
        grounds.add(ground_at(*lanes_of(env)[0], AROUND[:40]).round(6).tobytes())
        env.step([[0.0]])
        env.step([[0.0]])
    assert len(grounds) >= 7


WALL = '<geom name="wall" type="box" size="0.1 0.1 0.1" pos="0 0 3"/>'
PAIR = '<contact><pair name="sole" geom1="foot" geom2="floor" friction="0.3 0.3"/></contact>'


@pytest.mark.parametrize(
    ("xml", "target", "select"),
    [
        (walker(), "model.geom_friction", "floor"),
        (walker(FLOOR + WALL), "model.geom_friction", "floor"),
        (walker(foot=BALL.replace("/>", ' contype="0" conaffinity="0"/>'), after=PAIR), "model.pair_friction", "sole"),
    ],
    ids=["alone", "beside a wall", "by a pair"],
)
def test_all_of_the_ground_has_the_planes_name_for_frictions_and_sensors(tmp_path, xml, target, select):
    own_sensor = '<sensor><contact name="touch" geom1="foot" geom2="floor"/></sensor></mujoco>'
    load_on_floor = {"from": "contact.force", "select": "foot", "against": "floor"}
    sections = {
        "start": scattered(3, rest=True),
        "randomize": {"grip": {"target": target, "select": select, "set": {"uniform": [0.2, 0.9]}, "axes": [0]}},
        "observations": seeing(load=load_on_floor, touch={"from": "sensor", "select": "touch"}),
    }
    env = load(tmp_path, ["stairs", "bumps"], xml.replace("</mujoco>", own_sensor), **sections).make_train(8)
    grips = env.reset(seed=0)[1]["params"]["grip"][:, 0]
    for _ in range(3):
        obs = env.step(np.zeros((8, 1)))[0]
    assert (obs > 0).all()
    lanes = lanes_of(env)
    assert len({geom for _, data in lanes for geom in data.contact.geom.ravel()}) > 3
    np.testing.assert_allclose([data.contact.friction[0, 0] for _, data in lanes], grips)


def test_a_glob_selects_the_ground_once_and_the_plane_may_have_no_name(tmp_path):
    grip = {"grip": {"target": "geom.friction", "scale": {"uniform": [0.5, 1]}}}
    xml = walker('<body pos="0 0 -1"><geom type="plane" size="0 0 1" euler="0 0 30" solref="0.03 1"/></body>')
    env = load(tmp_path, ["stairs"], xml, randomize=grip).make_train()
    assert env.reset(seed=0)[1]["params"]["grip"].shape == (1, 2)
    [(model, data)] = lanes_of(env)
    assert model.geom("ground").solref[0] == 0.03
    assert profile((model, data), 0.95, 0.95) == -1


def test_a_lane_steps_as_a_model_that_is_compiled_with_its_field_alone(tmp_path):
    """MuJoCo does not document that `geom_dataid` may differ between lanes, nor that fields may share their data."""
    env = load(tmp_path, ["waves", "blocks", "slope"], start=scattered(3, rest=True)).make_train(5)
    env.reset(seed=0)
    twins = []
    for model, data in lanes_of(env):
        floor = model.geom("floor")
        field = model.hfield(floor.dataid[0])
        spec = mujoco.MjSpec.from_string(walker())
        spec.add_hfield(
            name="own", nrow=field.nrow[0], ncol=field.ncol[0], size=field.size, userdata=field.data.ravel()
        )
        spec.geom("floor").type = mujoco.mjtGeom.mjGEOM_HFIELD
        spec.geom("floor").hfieldname = "own"
        spec.geom("floor").pos = floor.pos
        twin = spec.compile()
        twins.append(mujoco.MjData(twin))
        twins[-1].qpos = data.qpos
        mujoco.mj_step(twin, twins[-1], 30)
        assert np.count_nonzero(model.hfield_nrow > 2) == 1  # so that it can be rendered
    for _ in range(30):
        env.step(np.zeros((5, 1)))
    np.testing.assert_allclose([data.qpos for data in env.get_attr("data")], [data.qpos for data in twins], atol=1e-9)
