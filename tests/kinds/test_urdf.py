"""A URDF's links, joints and masses. The oracles are the format's own definitions, and what C MuJoCo then simulates."""

import mujoco
import numpy as np
import pytest
from helpers import cli, only_diagnostic
from scipy.spatial.transform import Rotation
from urdf_oracle import differences
from urdfs import BALL, collision, compiled, inertial, joint, link, mesh, put, robot, visual

import envspec
from envspec.kinds.mujoco.model import read_model
from envspec.kinds.mujoco.urdf import velocity_limits
from envspec.physics.elements import owners
from envspec.physics.selection import select

BASE = link("base", inertial())
ARM = link("arm", inertial())
HINGE = joint("hinge", "base", "arm")
SPEC = """version: 1
name: x
env: {kind: mujoco, model: robot.urdf, reward: {alive: 1}}
scene: {servos: {all: {select: "*", kp: 10, kd: 1}}}
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "robot.urdf"


def words(values):
    return " ".join(map(str, values))


def random_robot(random):
    def origin():
        return f'<origin xyz="{words(random.normal(size=3))}" rpy="{words(random.uniform(-3, 3, 3))}"/>'

    elements = []
    for index in range(8):
        spreads = random.uniform(0.01, 0.1, 3)
        axes = Rotation.from_rotvec(random.normal(size=3)).as_matrix()
        tensor = axes @ np.diag(spreads.sum() - spreads) @ axes.T
        mass = inertial(random.uniform(0.1, 5), np.diag(tensor), tensor[[0, 0, 1], [1, 2, 2]], origin())
        elements.append(link(f"link{index}", mass, visual()))
        if index:
            kind = random.choice(["fixed", "revolute", "continuous", "prismatic"])
            more = origin() + f'<axis xyz="{words(random.normal(size=3))}"/><limit lower="-1" upper="1"/>'
            elements.append(joint(f"joint{index}", f"link{random.integers(index)}", f"link{index}", kind, more))
    return random.permutation(elements)


@pytest.mark.parametrize("seed", range(10))
def test_each_link_is_a_body_with_the_pose_mass_and_inertia_of_the_urdf(file, seed):
    model, warnings = compiled(file, *random_robot(np.random.default_rng(seed)))
    assert differences(file.read_text(), model, seed) == []
    assert warnings == []


def test_geoms_take_their_links_names_and_no_glob_selects_a_visual(file):
    model, _ = compiled(
        file,
        link("left_foot", inertial(), visual(), collision(), collision()),
        link("right_foot", visual(), collision(attributes='name="sole"'), collision(attributes='name="sole"')),
        link("named_foot", visual(), collision(attributes='name="toe"')),
        link("painted_foot", visual()),
        *(joint(name, "left_foot", f"{name}_foot", "fixed") for name in ("right", "named", "painted")),
    )
    geoms = owners(model, "geom")
    colliding = [name for name in geoms.names if model.geom(name).contype or model.geom(name).conaffinity]
    assert colliding == ["left_foot", "left_foot_2", "sole", "right_foot", "toe"]
    assert set(geoms.names) - set(colliding) == {"left_foot_3", "right_foot_2", "named_foot_2", "painted_foot"}
    assert [geoms.names[index] for index in select(geoms, ["*"])] == colliding
    assert model.body_mass.sum() == 1


@pytest.mark.parametrize("root", ["world", "odom"])
def test_a_floating_joint_on_the_root_link_is_a_free_joint(file, root):
    more = '<origin xyz="0 0 2"/><limit effort="1" velocity="1"/>'
    model, warnings = compiled(file, link(root), BASE, joint("free", root, "base", "floating", more))
    assert model.qpos0.tolist() == [0, 0, 2, 1, 0, 0, 0]
    assert model.body(root).mass == 0 and warnings == []


def test_what_has_no_meaning_on_the_world_a_fixed_joint_or_a_texture_is_passed_over(file):
    textured = link("base", inertial(), visual(more='<material><texture filename="a.png"/></material>'))
    weld = joint("weld", "world", "base", "fixed", '<axis/><limit lower=""/>')
    model, warnings = compiled(file, link("world", inertial()), textured, weld)
    assert model.body_mass.tolist() == [0, 1] and model.ngeom == 1 and warnings == []


def test_a_planar_joint_is_two_slides_and_a_hinge(file):
    model, _ = compiled(file, BASE, ARM, joint("table", "base", "arm", "planar", '<axis xyz="0 0 1"/>'))
    assert owners(model, "jnt").names == ["table_TX", "table_TY", "table_RZ"]


@pytest.mark.parametrize(
    ("kind", "ends", "expected", "warns"),
    [
        ("revolute", 'lower="-1" upper="2"', [-1, 2], False),
        ("prismatic", 'upper="2"', [0, 2], False),
        ("continuous", 'lower="-1" upper="2"', None, False),
        ("revolute", 'lower="0" upper="0"', None, True),
        ("revolute", 'lower="-inf" upper="1"', None, True),
        ("revolute", 'lower="1" upper="-1"', None, True),
    ],
)
def test_a_joint_keeps_its_limits_and_its_dynamics(file, capfd, kind, ends, expected, warns):
    more = f'<limit {ends} effort="7" velocity="9"/><dynamics damping="0.5" friction="0.25"/>'
    model, warnings = compiled(file, BASE, ARM, joint("hinge", "base", "arm", kind, more))
    assert (model.jnt_range[0].tolist() if model.jnt_limited[0] else None) == expected
    assert [*model.jnt_actfrcrange[0], *model.dof_damping, *model.dof_frictionloss] == [-7, 7, 0.5, 0.25]
    assert velocity_limits(model) == {"hinge": 9}
    assert len(warnings) == warns
    assert capfd.readouterr() == ("", "")


def test_a_mimic_joint_follows_under_load(file):
    mimic = '<mimic joint="hinge" multiplier="-2" offset="0.1"/><dynamics damping="0.1"/>'
    model, warnings = compiled(
        file, BASE, ARM, HINGE, link("twin", inertial()), joint("copy", "base", "twin", more=mimic)
    )
    data = mujoco.MjData(model)
    data.joint("hinge").qfrc_applied = 1
    mujoco.mj_step(model, data, 500)
    assert data.joint("hinge").qpos > 1
    assert data.joint("copy").qpos == pytest.approx(0.1 - 2 * data.joint("hinge").qpos, abs=1e-3)
    assert model.neq == 1 and warnings == []


def test_a_mimic_of_no_joint_is_reported(file):
    model, (warning,) = compiled(file, BASE, ARM, joint("hinge", "base", "arm", more='<mimic joint="gone"/>'))
    assert model.neq == 0 and "robot.urdf:4" in warning and "hinge (after gone)" in warning


@pytest.mark.parametrize(
    ("children", "mass", "moments", "said"),
    [
        ([collision()], 4.18879, [0.4 * 4.18879 * 0.01] * 3, "full of water"),
        ([inertial(0, (0, 0, 0)), collision()], 4.18879, [0.4 * 4.18879 * 0.01] * 3, "full of water"),
        ([visual()], 0.001, [0.4 * 0.001 * 0.0062035**2] * 3, "1 g"),
        ([inertial(4.18879, (0, 0, 0))], 4.18879, [0.4 * 4.18879 * 0.01] * 3, "no inertia"),
        ([inertial(1, (1, 1, 3))], 1, [1.5, 1.5, 3], "no body can have"),
        ([inertial(1, (-1, 2, 2))], 1, [0, 2.5, 2.5], "no body can have"),
    ],
)
def test_a_moving_link_that_cannot_be_simulated_is_mended_and_named(file, children, mass, moments, said):
    model, (warning,) = compiled(file, BASE, link("arm", *children), HINGE)
    assert model.body("arm").mass == pytest.approx(mass, rel=1e-4)
    assert sorted(model.body("arm").inertia) == pytest.approx(moments, abs=1e-4 * max(moments))
    assert "robot.urdf:3" in warning and said in warning and warning.endswith(": arm")


def test_a_link_needs_no_mass_where_one_that_is_fixed_to_it_has_some(file):
    tool = link("tool", inertial(2, (0.3333, 0.3333, 0.6667)))  # a plate, rounded
    model, warnings = compiled(file, BASE, link("arm", collision()), tool, HINGE, joint("weld", "arm", "tool", "fixed"))
    assert model.body_mass.tolist() == [0, 1, 0, 2]
    assert warnings == []


def touching(model, **positions):
    data = mujoco.MjData(model)
    for name, position in positions.items():
        data.joint(name).qpos = position
    mujoco.mj_forward(model, data)
    return {frozenset(model.geom(geom).name for geom in contact.geom) for contact in data.contact}


def test_a_fixed_root_does_not_collide_with_its_neighbours(file):
    plate = link("plate", collision())
    model, warnings = compiled(
        file, BASE, plate, link("arm", inertial(), collision()), HINGE, joint("weld", "base", "plate", "fixed")
    )
    assert touching(model) == set() and warnings == []


@pytest.mark.parametrize(("reach", "is_excluded"), [(0.3, True), (5, False)])
def test_links_stop_colliding_only_if_they_overlap_in_many_poses(file, reach, is_excluded):
    ends = [link(name, inertial(), collision()) for name in ("base", "hand")]
    slide = joint("slide", "arm", "hand", "prismatic", f'<limit lower="0" upper="{reach}"/>')
    model, warnings = compiled(file, *ends, ARM, HINGE, slide)
    assert touching(model, slide=0.1) == (set() if is_excluded else {frozenset(["base", "hand"])})
    assert [warning.endswith("base with hand") for warning in warnings] == [True] * is_excluded


def test_the_mujoco_element_applies_and_what_is_not_used_is_named(file):
    own = '<mujoco><option timestep="0.01"/><compiler fusestatic="true" discardvisual="true"/><actuator/></mujoco>'
    gazebo = '<gazebo><sensor:camera topic="${name}"/></gazebo>'
    model, (warning,) = compiled(file, own, gazebo, link("base", inertial(), "<colision/>", visual(mesh("gone.stl"))))
    assert (model.opt.timestep, model.nbody, model.ngeom) == (0.01, 2, 0)
    assert warning.endswith("<gazebo>, <colision>, <actuator>, fusestatic")


def test_an_empty_shape_is_left_out_and_named(file):
    model, (warning,) = compiled(
        file, link("base", inertial(), collision(), visual('<sphere radius="0"/>'), visual(""), collision(mesh("")))
    )
    assert model.ngeom == 1 and warning.endswith("base_2, base_3, base_4")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["robot.urdf", "robot.URDF", "robot.xml", "robot.urdf.xacro"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding, name):
    text = '<!-- a -- <b> -->\n<?xml version="0.0"?>\n' + robot(link("hüfte &amp; co", inertial()))
    file = put(tmp_path / "ein Ordner ü" / name, text.replace("\n", "\r\n").encode(encoding))
    assert read_model(file).spec.compile().body(1).name == "hüfte & co"


BROKEN = [
    ("", 1, "the XML is broken"),
    (robot(BASE, "<link name='arm'>"), 4, "mismatched tag"),
    (robot(BASE, link("h\xfcfte")).encode("latin-1"), 3, "not UTF-8"),
    ("<sdf/>", 1, "not <robot>"),
    (robot(), 1, "no <link>"),
    (robot(BASE, '<xacro:leg side="left"/>'), 3, "xacro robot.urdf -o"),
    (robot(BASE, link("arm", inertial("${mass}")), HINGE), 3, "${mass}"),
    (robot(BASE, "<link/>"), 3, "has no `name`"),
    (robot(BASE, BASE), 3, "a second link"),
    (robot(BASE, ARM), 3, "only one can be the root"),
    (robot(BASE, ARM, joint("hinge", "base", "amr")), 4, "'arm'"),
    (robot(BASE, ARM, '<joint name="hinge" type="fixed"/>'), 4, "has no <child>"),
    (robot(BASE, ARM, HINGE, joint("again", "base", "arm")), 5, "no closed loops"),
    (robot(BASE, ARM, HINGE, joint("back", "arm", "base")), 5, "in a circle"),
    (robot(BASE, link("world"), joint("weld", "base", "world", "fixed")), 4, "cannot be a child"),
    (robot(BASE, ARM, link("x"), HINGE, joint("free", "arm", "x", "floating")), 6, "root link"),
    (robot(BASE, ARM, joint("hinge", "base", "arm", "hinge")), 4, "invalid joint type"),
    (robot(BASE, ARM, joint("hinge", "base", "arm", more='<axis xyz="0 0 0"/>')), 4, "axis"),
    (robot(BASE, ARM, joint("hinge", "base", "arm", more='\n<origin xyz="0,0,1"/>')), 5, "write 3 numbers"),
    (robot(BASE, link("arm", inertial("nan")), HINGE), 3, "write a number"),
    (robot(BASE, link("arm", inertial(-1)), HINGE), 3, "a mass of -1"),
    (robot(BASE, link("arm", inertial(), collision("<cone/>")), HINGE), 3, "0 shapes"),
    (robot(BASE, link("arm", inertial(), visual(BALL + BALL)), HINGE), 3, "2 shapes"),
    (robot(BASE, link("arm", "<inertial><mass>2</mass></inertial>"), HINGE), 3, "has no `value`"),
    (robot(BASE, ARM, joint("hinge", "base", "arm", more='<dynamics damping="nan"/>')), 4, "damping"),
    (robot(BASE, link("arm", inertial(), collision("\n<sphere/>")), HINGE), 4, "radius"),
    (robot(BASE, link("arm", inertial(), collision('<sphere radius="-1"/>')), HINGE), 3, "size"),
    (robot(BASE, link("arm", collision(mesh("package://parts/a.stl"))), HINGE), 3, "ROS_PACKAGE_PATH"),
    (robot(BASE, link("arm", collision(mesh("robot.urdf"))), HINGE), 3, "cannot be read"),
]


@pytest.mark.parametrize(("content", "line", "said"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_urdf_is_a_diagnostic_with_its_line(file, content, line, said):
    put(file, content)
    found = only_diagnostic(lambda: envspec.load(put(file.with_name("spec.yaml"), SPEC)))
    assert found.path == "env.model" and f"robot.urdf:{line}: " in found.message
    assert said in f"{found.message} {found.hint}"


def test_each_warning_is_shown_once_whatever_the_variants(file):
    put(file, robot(BASE, link("arm", visual(mesh("a.dae")), visual(mesh("b.dae"))), HINGE))
    spec = put(file.with_name("spec.yaml"), SPEC + "eval: {moon: {scene: {options: {gravity: [0, 0, -1.6]}}}}")
    result = cli("show", spec)
    assert result.exit_code == 0, result.output
    assert result.output.count("warning[adapted]") == 2
    assert "a.dae, b.dae" in result.output and "1 g: arm" in result.output
