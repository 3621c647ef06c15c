"""A start term's `apart`, judged by MuJoCo's own distances."""

import itertools

import mujoco
import numpy as np
import pytest
import yaml
from helpers import Rig, only_diagnostic, spec_text
from numpy.testing import assert_allclose, assert_array_equal
from start_models import FLOOR, LEG, LEG_REST, STONE, TABLE, cube, lanes_of, on, scene

import envspec

GEOMS = [
    'size="0.05"',
    'type="capsule" size="0.03 0.06"',
    'type="ellipsoid" size="0.03 0.05 0.07"',
    'type="cylinder" size="0.06 0.03"',
    'type="box" size="0.03 0.05 0.07"',
    'type="mesh" mesh="stone"',
]
CUBES = scene(FLOOR + TABLE + "".join(cube(name, "0 0 0.42") for name in "abc"))
BACKENDS = ["native", *(pytest.param(name, marks=[pytest.mark.slow, pytest.mark.all_envs]) for name in ("mjx", "warp"))]
SIZES = "randomize: {size: {target: geom.size, select: [a, b, c], scale: {uniform: [0.5, 1.5]}}}\n"


def scatter(reach, more="rest: true, apart: true"):
    draw = f"{{uniform: [-{reach}, {reach}]}}"
    add = f"{{x: {draw}, y: {draw}, yaw: {{uniform: [-3, 3]}}}}"
    return f"start: {{s: {{target: joint.position, select: [a, b, c], add: {add}, {more}}}}}\n"


def gaps(model, data, pairs):
    return np.array([mujoco.mj_geomDistance(model, data, *(model.geom(n).id for n in pair), 1, None) for pair in pairs])


def between_cubes(model, data):
    return gaps(model, data, itertools.combinations("abc", 2)).min()


@pytest.mark.parametrize("moved", GEOMS)
def test_the_count_agrees_with_mujoco_for_every_two_shapes_and_a_plane(moved, monkeypatch):
    """`apart` is on a term that cannot help, so the other terms' draws stay, and more attempts would only take time."""
    monkeypatch.setattr("envspec.episodes.redraws.MOST_REDRAWS", 1)
    body = """
    start:
      stay: {target: joint.position, select: cube, add: {x: 0}, apart: true}
      turn: {target: joint.position, select: cube, orientation: 3.15}
      move: {target: joint.position, select: cube, axes: [x, y, z], add: {uniform: [-0.1, 0.1]}}
    """
    for other in [*GEOMS, 'type="plane" size="1 1 1"']:
        xml = scene(f'<geom name="other" {other} euler="1 2 3"/>' + cube(pos="0 0 0", geom=moved), STONE)
        env = on(xml, body).make_train(48)
        env.reset(seed=0)
        lanes = zip(env.get_attr("model"), env.get_attr("data"), strict=True)
        found = np.concatenate([gaps(*lane, [("cube", "other")]) for lane in lanes])
        is_clear = np.abs(found) > 1e-4
        assert_array_equal(env.errors["overlap"][is_clear], found[is_clear] < 0, other)
        assert 2 < (found < 0).sum() < 46


@pytest.mark.parametrize("backend", BACKENDS)
def test_cubes_of_drawn_sizes_rest_on_the_table_and_apart(backend):
    seen = "observations: {policy: {terms: [{name: q, from: joint.position, select: [a, b, c]}]}}\nepisode: {length: 1}"
    rig = Rig(on(CUBES, SIZES + scatter(0.08) + seen, backend), 32)
    model = mujoco.MjModel.from_xml_string(CUBES)
    data = mujoco.MjData(model)
    for view in (rig.first, *rig.run(2)):
        for qpos, size in zip(view.obs, view.params["size"], strict=True):
            model.geom_size[2:5] = 0.02 * size.reshape(3, -1)
            data.qpos[:21] = qpos
            mujoco.mj_kinematics(model, data)
            assert between_cubes(model, data) > -3e-5
            assert_allclose(gaps(model, data, [(name, "table") for name in "abc"]), 0, atol=2e-5)
        assert not view.errors["overlap"].any()


def test_objects_of_any_height_and_turn_stay_side_by_side_and_a_stack_stays_a_stack():
    big = cube("b", "0 0 0.03", 'type="box" size="0.03 0.03 0.03"')
    xml = scene(FLOOR + cube("a", "0 0 0.02") + big + cube("c", "0 0 0.04", 'size="0.04"'))
    turn = "start: {turn: {target: joint.position, select: [a, b], orientation: 3.15}, "
    for lane in lanes_of(on(xml, SIZES + scatter(0.15).replace("start: {", turn)), 32):
        assert_allclose(gaps(*lane, [(name, "floor") for name in "abc"]), 0, atol=2e-5)
        assert between_cubes(*lane) > -3e-5

    tower = scene(FLOOR + cube("a", "0 0 0.02") + cube("b", "0 0 0.06") + cube("c", "0 0 0.1"))
    for lane in lanes_of(on(tower, SIZES + scatter(0.002)), 8):
        assert_allclose(gaps(*lane, [("floor", "a"), ("a", "b"), ("b", "c")]), 0, atol=2e-5)


def test_only_the_draws_that_overlap_change_and_at_any_number_of_lanes():
    plain = lanes_of(on(CUBES, SIZES + scatter(0.08, "rest: true")), 64)
    pipeline = on(CUBES, SIZES + scatter(0.08))
    apart = lanes_of(pipeline, 64)
    overlapped = [between_cubes(*lane) < 0 for lane in plain]
    assert 10 < sum(overlapped) < 54
    for (model, data), (own_model, own), was_bad in zip(plain, apart, overlapped, strict=True):
        assert_array_equal(own_model.geom_size, model.geom_size)
        assert np.array_equal(own.qpos, data.qpos) != was_bad
    assert_array_equal([data.qpos for _, data in lanes_of(pipeline, 5)], [data.qpos for _, data in apart[:5]])


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_start_that_still_overlaps_is_counted_once(backend):
    seen = "observations: {policy: {terms: [{name: q, from: joint.position, select: [a, b, c]}]}}\nepisode: {length: 2}"
    rig = Rig(on(CUBES, scatter(0.04) + seen, backend), 32)
    model = mujoco.MjModel.from_xml_string(CUBES)
    data = mujoco.MjData(model)
    expected = np.zeros(32, int)
    for step, view in enumerate((rig.first, *rig.run(4))):
        for lane in range(32 * (step % 2 == 0)):
            data.qpos[:21] = view.obs[lane]
            mujoco.mj_kinematics(model, data)
            expected[lane] += between_cubes(model, data) < -2e-5
        assert_array_equal(view.errors["overlap"], expected)
    assert 5 < expected.sum() < 90


def test_a_body_that_only_touches_the_floor_and_a_wall_is_apart():
    wall = '<geom type="box" size="0.1 1 1" pos="0.12 0 0"/>'
    body = "start: {s: {target: joint.position, select: cube, add: {y: {uniform: [-0.5, 0.5]}}, apart: true}}"
    assert not Rig(on(scene(FLOOR + wall + cube()), body), 16).first.errors["overlap"].any()


def test_a_robots_joints_are_drawn_again_and_parent_and_child_do_not_count():
    xml = scene(FLOOR + LEG, LEG_REST)
    body = "env: {keyframe: home}\nstart: {s: {target: joint.position, add: {uniform: [-0.8, 0.8]}, apart: APART}}"
    for apart, is_clear in (("false", False), ("true", True)):
        lanes = lanes_of(on(xml, body.replace("APART", apart)), 32)
        assert (min(gaps(*lane, [("foot", "floor")])[0] for lane in lanes) > -3e-5) == is_clear


def test_an_orientation_is_drawn_again():
    body = "start: {s: {target: joint.position, select: cube, orientation: 3.15, apart: true}}"
    lanes = lanes_of(on(scene(FLOOR + cube(pos="0 0 0.032")), body), 32)
    assert min(gaps(*lane, [("cube", "floor")])[0] for lane in lanes) > -3e-5


def test_a_variant_turns_it_off_and_the_report_counts_the_starts():
    variants = "eval: {free: {start: {s: {apart: false}}}, tight: {start: {s: {add: {x: 0, y: 0}}}}}"
    pipeline = on(CUBES, scatter(0.08) + "episode: {length: 3}\nenv: {reward: {t: time}}\n" + variants)
    assert min(between_cubes(*lane) for lane in lanes_of(pipeline, 32, "free")) < -0.005
    report = envspec.evaluate(pipeline, lambda obs: obs[:, :1], 8, variants=["default", "free", "tight"])
    counts = {name: report[name].episodes.faults["overlap"].tolist() for name in ("default", "free", "tight")}
    assert counts == {"default": [0] * 8, "free": [0] * 8, "tight": [1] * 8}


def test_check_fails_bodies_that_can_seldom_be_placed_apart():
    tiny = CUBES.replace("0.02 0.02 0.02", "0.02 0.02 0.002")  # whose overlaps are too shallow to fail by themselves
    assert {verdict.status for verdict in envspec.check(on(tiny, scatter(0.1)))} == {"pass"}
    with pytest.raises(envspec.EnvspecError, match=r"start\.s found no place apart in 20 more draws, and the geom"):
        envspec.check(on(tiny, scatter(0.03)))


FIELD = '<asset><hfield name="h" nrow="2" ncol="2" size="1 1 1 1"/></asset>'


@pytest.mark.parametrize(
    ("xml", "keys", "place", "words"),
    [
        (CUBES, "target: joint.velocity, add: 1", "apart", "is about a pose"),
        (CUBES, "target: joint.position, rest: true", "apart", "has no draw"),
        (CUBES, "target: joint.position, add: 1, per: env", "per", "once for each env"),
        (scene(cube("a")), "target: joint.position, add: 1", "apart", "no geom can collide with it"),
        (scene(cube("a") + '<geom type="hfield" hfield="h"/>', FIELD), "target: joint.position, add: 1", "apart", "height field"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(xml, keys, place, words):
    diagnostic = only_diagnostic(lambda: on(xml, f"start: {{s: {{select: a, apart: true, {keys}}}}}"))
    assert diagnostic.path == f"start.s.{place}" and words in diagnostic.message


def test_another_kind_refuses_it():
    data = yaml.safe_load(spec_text("gymnasium", "start: {s: {target: joint.position, add: 1, apart: true}}"))
    assert "`apart` must know the pose" in only_diagnostic(lambda: envspec.load(data)).message
