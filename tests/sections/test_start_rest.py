"""A start term's `rest`, judged by MuJoCo's own distances."""

import mujoco
import numpy as np
import pytest
from helpers import Rig, only_diagnostic
from numpy.testing import assert_allclose
from start_models import FLOOR, LEG, LEG_REST, STONE, TABLE, cube, lanes_of, on, scene

import envspec

REST = "start: {drop: {target: joint.position, select: cube, rest: true}}\n"
GEOMS = {
    "sphere": 'size="0.05"',
    "capsule": 'type="capsule" size="0.03 0.06"',
    "ellipsoid": 'type="ellipsoid" size="0.03 0.05 0.07"',
    "cylinder": 'type="cylinder" size="0.06 0.03"',
    "box": 'type="box" size="0.03 0.05 0.07"',
    "mesh": 'type="mesh" mesh="stone"',
}


def gap(model, data, body):
    """The least distance from a free body, or one that it carries, to anything else."""
    is_own = model.body_rootid[model.geom_bodyid] == model.body(body).id
    pairs = [(own, other) for own in np.flatnonzero(is_own) for other in np.flatnonzero(~is_own)]
    return min(mujoco.mj_geomDistance(model, data, *pair, 1, None) for pair in pairs)


def assert_just_touches(model, data, body, within=2e-5):
    """It is clear a little higher up, touches where it is, and would be inside something a little lower."""
    height = model.jnt_qposadr[model.body(body).jntadr[0]] + 2
    own = data.qpos[height]
    gaps = []
    for shift in (-1e-3, 0):
        data.qpos[height] = own + shift
        mujoco.mj_kinematics(model, data)
        gaps.append(gap(model, data, body))
    assert gaps[0] < 0 and abs(gaps[1]) < within, gaps


def heights(pipeline, *bodies, variant=None):
    ((_, data),) = lanes_of(pipeline, 1, variant)
    return [data.body(body).xpos[2] for body in bodies]


TUMBLING = """
start:
  turn: {target: joint.position, select: cube, axes: [roll, pitch, yaw], add: {uniform: [-3, 3]}, rest: true}
  move: {target: joint.position, select: cube, axes: [x, y], add: {uniform: [-0.12, 0.12]}}
  height: {target: joint.position, select: cube, axes: [z], set: {uniform: [0.33, 0.8]}}
"""


@pytest.mark.parametrize("upper", GEOMS)
def test_every_shape_comes_to_lie_on_every_other_or_on_the_plane_beside_it(upper):
    sizes = "" if upper == "mesh" else "randomize: {s: {target: geom.size, select: cube, scale: {uniform: [0.5, 2]}}}"
    on_top = 0
    for lower in GEOMS.values():
        ground = f'<geom type="plane" size="5 5 1" euler="0.1 0.2 0"/><geom {lower} pos="0 0 0.2" euler="1 2 3"/>'
        for model, data in lanes_of(on(scene(ground + cube(geom=GEOMS[upper]), STONE), TUMBLING + sizes), 24):
            assert_just_touches(model, data, "cube")
            on_top += mujoco.mj_geomDistance(model, data, 1, 2, 1, None) < 1e-4
    assert 30 < on_top < 140


@pytest.mark.parametrize("lower", GEOMS)
@pytest.mark.parametrize("upper", GEOMS)
def test_shapes_that_are_exactly_in_line_rest_on_each_other(upper, lower):
    xml = scene(f"<geom {GEOMS[lower]}/>" + cube(pos="0 0 1", geom=GEOMS[upper]), STONE)
    assert_just_touches(*lanes_of(on(xml, REST))[0], "cube")


SCALED_LEG = """
env: {keyframe: home}
start:
  legs: {target: joint.position, scale: {uniform: [0.5, 1.5]}}
  drop: {target: joint.position, select: trunk, add: {yaw: {uniform: [-3, 3]}}, rest: true}
randomize:
  foot: {target: geom.size, select: foot, scale: {uniform: [1, 2]}}
  shin: {target: model.body_pos, select: 2, axes: [2], add: {uniform: [-0.02, 0.02]}}
"""


@pytest.mark.parametrize("ground", [FLOOR, '<geom type="box" size="20 20 0.001" pos="0 0 -0.001"/>'])
def test_a_leg_with_drawn_angles_and_sizes_moves_up_or_down_onto_the_ground(ground):
    lanes = lanes_of(on(scene(ground + LEG, LEG_REST), SCALED_LEG), 64)
    for model, data in lanes:
        assert_just_touches(model, data, "trunk")
        assert data.geom("foot").xpos[2] > 0
    assert min(data.qpos[2] for _, data in lanes) < 0.35 and max(data.qpos[2] for _, data in lanes) > 0.45


def test_every_type_of_joint_and_a_keyframes_mocap_body_are_followed():
    world = """
    <body mocap="true"><geom type="box" size="2 2 0.1"/></body>
    <body name="cube" pos="0 0 2"><freejoint/><geom size="0.02"/>
      <body pos="0.1 0 -0.1" euler="1 0 1">
        <joint type="slide" axis="1 2 3" ref="0.1"/><joint pos="0.1 0.1 0" axis="1 1 0" ref="0.5"/><geom size="0.03"/>
        <body pos="0 0.1 0"><body pos="0.1 0 0" euler="0 1 0">
          <joint type="ball" pos="0 0 0.1"/><geom type="box" size="0.1 0.2 0.05" pos="0.1 0 0" euler="1 1 0"/>
        </body></body>
      </body>
    </body>"""
    key = '<keyframe><key name="up" mpos="0 0 0.5" mquat="2 0.1 0 0"/></keyframe>'
    terms = "{all: {target: joint.position, select: [cube, '*'], add: {uniform: [-0.5, 0.5]}, rest: true}}"
    for model, data in lanes_of(on(scene(world, key), f"env: {{keyframe: up}}\nstart: {terms}"), 32):
        assert_just_touches(model, data, "cube")


DOUBLED = "randomize: {size: {target: geom.size, select: cube, scale: 2}}\n"
BLOCK = '<geom type="box" size="0.3 0.3 0.2" pos="0 0 0.2"/>'
GRIPPER = '<body pos="0 0 0.06"><joint type="slide"/><geom type="box" size="0.05 0.05 0.015"/></body>'
WALL = (
    '<geom type="box" size="0.01 1 0.5" pos="0.045 0 0.5"/><geom type="plane" size="1 1 1" pos="1 0 0" zaxis="-1 0 0"/>'
)


@pytest.mark.parametrize(
    ("others", "start", "expected"),
    [
        ("", "0 0 0.02", 0.04),
        ("", "0 0 -3", 0.04),
        (TABLE, "0 0 0.42", 0.44),
        (TABLE, "0 0 2", 0.44),
        (TABLE, "0.33 0 2", 0.44),
        (TABLE, "0.341 0 2", 0.04),
        (TABLE, "0 0 0.3", 0.04),
        (TABLE.replace("/>", ' contype="0" conaffinity="0"/>'), "0 0 2", 0.04),
        (BLOCK, "0 0 0.02", 0.44),
        (GRIPPER, "0 0 0.02", 0.04),
        (WALL, "0 0 0.02", 0.04),
        (cube("other", "0.05 0 0.04", 'type="box" size="0.04 0.04 0.04"'), "0 0 0.02", 0.04),
    ],
)
def test_a_cube_lies_on_what_is_beneath_and_not_on_what_is_above_or_beside(others, start, expected):
    assert heights(on(scene(FLOOR + others + cube(pos=start)), REST + DOUBLED), "cube") == pytest.approx([expected])


def test_only_what_can_collide_holds_a_body_and_with_nothing_beneath_it_stays():
    ghost = cube(pos="0 0 1", geom='size="0.02" contype="0" conaffinity="0"')
    paired = scene(FLOOR + TABLE + ghost, '<contact><pair geom1="floor" geom2="cube"/></contact>')
    excluded = '<contact><exclude body1="cube" body2="desk"/></contact>'
    apart = scene(f'{FLOOR}<body name="desk">{TABLE}</body>{cube(pos="0 0 1")}', excluded)
    beside = scene(TABLE + cube(pos="2 0 1"))
    assert [heights(on(xml, REST), "cube")[0] for xml in (paired, apart, beside)] == pytest.approx([0.02, 0.02, 1])


def test_a_stack_of_drawn_sizes_rests_from_the_bottom_up_whatever_its_order_in_the_model():
    xml = scene(FLOOR + cube("top", "0 0 0.1") + cube("bottom") + cube("middle", "0.01 0 0.06"))
    body = """
    start: {drop: {target: joint.position, select: [top, bottom, middle], rest: true}}
    randomize: {size: {target: geom.size, select: [top, bottom, middle], scale: {uniform: [0.5, 4]}}}
    """
    for model, data in lanes_of(on(xml, body), 16):
        halves = np.array([model.geom(name).size[2] for name in ("bottom", "middle", "top")])
        found = [data.body(name).xpos[2] for name in ("bottom", "middle", "top")]
        assert_allclose(found, 2 * halves.cumsum() - halves, atol=1e-5)


def test_a_variant_turns_rest_off_or_adds_it_and_check_takes_it():
    body = """
    start: {drop: {target: joint.position, select: cube, add: {x: {uniform: [0, 1]}}, rest: true}}
    eval:
      gone: {start: {drop: null}}
      back: {extends: gone, start: {drop: {add: {x: 2}}}}
      in_the_air: {start: {drop: {rest: false}}}
      added: {extends: gone, start: {again: {target: joint.position, select: cube, rest: true}}}
      both: {sweep: {start.drop.rest: [true, false]}}
    """
    pipeline = on(scene(FLOOR + cube(pos="0 0 1")), body)
    found = [heights(pipeline, "cube", variant=name)[0] for name in pipeline.variants]
    assert dict(zip(pipeline.variants, np.round(found, 6), strict=True)) == {
        **dict.fromkeys(["default", "nominal", "back", "added", "both/start.drop.rest=true"], 0.02),
        **dict.fromkeys(["gone", "in_the_air", "both/start.drop.rest=false"], 1),
    }
    assert envspec.check(pipeline)


HILLS = '<asset><hfield name="hills" nrow="2" ncol="2" size="1 1 1 1" elevation="0 1 0 1"/></asset>'


@pytest.mark.parametrize(
    ("xml", "term", "words"),
    [
        (scene(FLOOR + cube()), "rest: true", "select` one by its body's name: cube"),
        (scene(FLOOR + cube()), "select: cube, rest: true, axes: [z]", "only rests"),
        (scene(FLOOR + cube()), "select: cube, rest: false", "one of set, scale, add is missing"),
        (scene(cube()), "select: cube, rest: true", "no geom of the model can collide"),
        (
            scene(f'<geom name="g" type="hfield" hfield="hills"/>{cube()}', HILLS),
            "select: cube, rest: true",
            "g, which",
        ),
    ],
)
def test_a_rest_that_cannot_work_is_refused(xml, term, words):
    assert words in str(only_diagnostic(lambda: on(xml, f"start: {{s: {{target: joint.position, {term}}}}}")))


def test_rest_is_refused_on_an_env_that_makes_its_own_pose():
    start = {"s": {"target": "joint.position", "select": "torso", "rest": True}}
    spec = {"version": 1, "name": "x", "env": {"kind": "gymnasium", "id": "Ant-v5"}, "start": start}
    assert "kind: mujoco" in str(only_diagnostic(lambda: envspec.load(spec)))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["mjx", "warp"])
def test_the_jax_backends_rest_as_native_does(backend):
    world = (
        FLOOR + '<geom size="0.1" pos="0 0 0.1"/>' + cube(geom=GEOMS["mesh"]) + cube("top", "0 0 2", GEOMS["capsule"])
    )
    xml = scene(world, STONE)
    body = f"""{TUMBLING}  top: {{target: joint.position, select: top, rest: true}}
randomize: {{size: {{target: geom.size, select: top, shared: true, scale: {{uniform: [0.5, 2]}}}}}}"""
    first = Rig(on(xml, body, backend), 32).first
    model = mujoco.MjModel.from_xml_string(xml)
    data = mujoco.MjData(model)
    size = model.geom("top").size.copy()
    for obs, factor in zip(first.obs, first.params["size"], strict=True):
        model.geom("top").size = size * factor
        data.qpos = obs[: model.nq]
        assert_just_touches(model, data, "cube", 5e-5)
        assert_just_touches(model, data, "top", 5e-5)
