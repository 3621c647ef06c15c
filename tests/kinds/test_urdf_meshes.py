"""A URDF's meshes are found where ROS's users put them, and arrive with the size and the place that their files give."""

import re

import mujoco
import numpy as np
import pytest
import trimesh
from helpers import cli
from urdfs import collision, compiled, inertial, joint, link, mesh, put, put_box, robot, visual

import envspec
from envspec.spec.diagnostics import Mistake

HALF = np.array([0.5, 1, 1.5])
SHEET = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3\nf 1 3 4\n"


def bounds(model, name):
    """The corners of the box around a mesh geom, in the world."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    own = model.mesh(model.geom(name).dataid[0])
    vertices = model.mesh_vert[own.vertadr[0] :][: own.vertnum[0]]
    points = vertices @ data.geom(name).xmat.reshape(3, 3).T + data.geom(name).xpos
    return np.array([points.min(axis=0), points.max(axis=0)])


def box_at(centre, scale=1):
    return pytest.approx(scale * np.array([centre - HALF, centre + HALF]), abs=1e-5)


def with_mesh(file, filename, *more):
    return compiled(file, link("base", inertial(), collision(mesh(filename))), *more)


@pytest.mark.parametrize(
    ("filename", "folder", "packages"),
    [
        ("package://bot/meshes/a b.stl", "src/bot/meshes", {}),
        ("package://parts/meshes/a b.stl", "src/bot/meshes", {"src/bot": "parts"}),
        ("package://renamed/meshes/a b.stl", "src/bot/meshes", {}),
        ("package://parts/a b.stl", "src/parts", {"src/bot": "bot"}),
        ("package://parts/a b.stl", "src/vendor/parts-main", {"src/vendor/parts-main": "parts"}),
        ("package://parts/a b.stl", "ros1/deep/parts-main", {"ros1/deep/parts-main": "parts"}),
        ("package://parts/a b.stl", "ros1/parts", {}),
        ("package://parts/a b.stl", "ros2/share/parts", {}),
        ("file://$(find bot)/meshes/a b.stl", "src/bot/meshes", {}),
        ("file://ROOT/elsewhere/a%20b.stl", "elsewhere", {}),
        ("../meshes/a b.stl", "src/bot/meshes", {}),
        ("meshes\\a b.stl", "src/bot/meshes", {}),
    ],
)
def test_a_mesh_is_found(tmp_path, monkeypatch, filename, folder, packages):
    root = tmp_path / "räume"
    monkeypatch.setenv("ROS_PACKAGE_PATH", str(root / "ros1"))
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(root / "ros2"))
    put_box(root / folder / "a b.stl")
    for place, name in packages.items():
        put(root / place / "package.xml", f"<package><name>{name}</name></package>")
    model, warnings = with_mesh(root / "src/bot/urdf/bot.urdf", filename.replace("ROOT", str(root)))
    assert bounds(model, "base") == box_at(0) and warnings == []


def test_a_mesh_of_another_package_is_not_taken_for_a_missing_one(tmp_path):
    put(tmp_path / "bot/package.xml", "<package><name>bot</name></package>")
    put_box(tmp_path / "bot/meshes/base.stl")
    with pytest.raises(Mistake, match="put the package gripper beside"):
        with_mesh(tmp_path / "bot/urdf/bot.urdf", "package://gripper/meshes/base.stl")


@pytest.mark.parametrize("filename", ["a.stl", "package://gone/meshes/a.stl"])
def test_the_meshdir_of_a_mujoco_element_is_searched(tmp_path, filename):
    put_box(tmp_path / "assets/a.stl")
    model, _ = with_mesh(tmp_path / "bot.urdf", filename, '<mujoco><compiler meshdir="assets"/></mujoco>')
    assert bounds(model, "base") == box_at(0)


@pytest.mark.parametrize("shape", [collision, visual])
@pytest.mark.parametrize(
    ("name", "form"),
    [("a.STL", None), ("a.stl", "stl_ascii"), *((f"a.{each}", None) for each in ("obj", "dae", "glb", "ply"))],
)
def test_equal_names_and_mirrored_scales_stay_apart_in_each_format(tmp_path, shape, name, form):
    put_box(tmp_path / "left" / name, (1, 2, 3), form)
    put_box(tmp_path / "right" / name, (4, 5, 6), form)
    meshes = [mesh(f"left/{name}"), mesh(f"right/{name}"), *[mesh(f"right/{name}", "1 -1 1")] * 2]
    model, warnings = compiled(tmp_path / "bot.urdf", link("base", inertial(), *map(shape, meshes)))
    assert [bounds(model, geom) for geom in range(4)] == [
        box_at((1, 2, 3)),
        box_at((4, 5, 6)),
        *[box_at((4, -5, 6))] * 2,
    ]
    assert model.nmesh == 3 and warnings == []

    # A mirrored mesh still faces outwards.
    vertices = model.mesh_vert[model.mesh_vertadr[2] :]
    assert trimesh.Trimesh(vertices, model.mesh_face[model.mesh_faceadr[2] :]).volume == pytest.approx(6)


def test_a_collada_file_has_its_unit_and_may_lack_its_materials(tmp_path):
    text = put_box(tmp_path / "a.dae").read_text()
    text = text.replace("<up_axis>", '<unit name="centimeter" meter="0.01"/><up_axis>')
    text, materials = re.subn(r'(<instance_material [^>]*target=")[^"]*', r"\1#gone", text)
    assert materials == 1
    put(tmp_path / "a.dae", text)
    assert bounds(with_mesh(tmp_path / "bot.urdf", "a.dae")[0], "base") == box_at(0, 0.01)


@pytest.mark.parametrize(
    ("content", "said"),
    [(SHEET, "is flat"), ("version https://git-lfs.github.com/spec/v1", "git lfs pull"), ("", "cannot be read")],
)
def test_a_collision_mesh_that_is_no_solid_is_refused_with_the_fix(tmp_path, content, said):
    put(tmp_path / "a.obj", content)
    with pytest.raises(Mistake, match=rf"bot\.urdf:2: the collision mesh a\.obj .*{said}"):
        with_mesh(tmp_path / "bot.urdf", "a.obj")


def test_visuals_that_cannot_be_had_are_left_out_and_their_parts_show_their_collision_shapes(tmp_path):
    put_box(tmp_path / "good.stl")
    bad = ["junk.stl", "junk.dae", "junk.obj", "ogre.mesh"]
    for name in bad:
        put(tmp_path / name, "this is no mesh")
    model, (warning,) = compiled(
        tmp_path / "bot.urdf",
        link("base", inertial(), collision(), visual(mesh("good.stl"))),
        link("arm", inertial(), collision(), *(visual(mesh(name)) for name in ["gone.stl", *bad])),
        joint("hinge", "base", "arm"),
    )
    assert [model.geom(index).name for index in np.flatnonzero(model.geom_group < 3)] == ["base_2", "arm"]
    assert "bot.urdf:3" in warning and warning.endswith(", ".join(["gone.stl", *bad]))


def test_a_large_visual_is_made_coarser_and_a_flat_one_is_kept(tmp_path):
    put(tmp_path / "ball.stl", trimesh.creation.icosphere(7).export(file_type="stl"))  # more than MuJoCo reads
    put(tmp_path / "sheet.obj", SHEET)
    visuals = [visual(mesh(name)) for name in ("ball.stl", "sheet.obj")]
    model, warnings = compiled(tmp_path / "bot.urdf", link("base", inertial(), *visuals))
    assert 20_000 < model.mesh_facenum[0] <= 100_000 and model.mesh_facenum[1] == 2
    assert bounds(model, "base") == pytest.approx(np.array([[-1] * 3, [1] * 3]), abs=0.01)
    assert warnings == []


def spec_with_mesh(folder, name, backend="native"):
    put_box(folder / name)
    arm = link("arm", inertial(origin='<origin xyz="0 1 0"/>'), collision(mesh(name)), visual())
    twin = joint("copy", "base", "twin", more='<mimic joint="hinge"/>')
    put(folder / "bot.urdf", robot(link("base"), arm, link("twin", inertial()), joint("hinge", "base", "arm"), twin))
    env = f"env: {{kind: mujoco, backend: {backend}, model: bot.urdf, reward: {{alive: 1}}}}"
    return put(
        folder / "spec.yaml", f"version: 1\nname: x\n{env}\nscene: {{servos: {{all: {{select: '*', kp: 10, kd: 1}}}}}}"
    )


@pytest.mark.parametrize("name", ["a.stl", "a.dae"])
def test_a_built_package_notices_a_changed_mesh(tmp_path, name):
    build = ("build", spec_with_mesh(tmp_path, name), "--out", tmp_path / "built")
    assert cli(*build).exit_code == 0
    assert cli(*build, "--check").exit_code == 0
    put_box(tmp_path / name, (0, 0, 0.01))
    assert cli(*build, "--check").exit_code == 1


@pytest.mark.slow
def test_mjx_moves_a_urdf_as_c_mujoco_does(tmp_path):
    import jax

    native = envspec.load(spec_with_mesh(tmp_path, "a.stl")).make_train(1)
    native.reset(seed=0)
    on_mjx = envspec.load(spec_with_mesh(tmp_path, "a.stl", "mjx")).make_train(1)
    state = on_mjx.reset(jax.random.key(0))
    action = np.ones((1, 1), np.float32)
    assert jax.jit(on_mjx.step)(state, action).obs == pytest.approx(native.step(action)[0], abs=1e-4)
