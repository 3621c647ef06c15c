"""A scene is a list of edits of an `MjSpec`. The oracle is the same model written by hand, compiled by MuJoCo itself."""

import pickle
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import scene_edits
from helpers import only_diagnostic

import envspec
from envspec.kinds.keys import Env
from envspec.kinds.making import open_env
from envspec.kinds.mujoco.model import load_model
from envspec.kinds.recipe import Recipe
from envspec.kinds.scene import SceneEdit, scene_identity
from envspec.pipeline import program_of
from envspec.sections.table import SECTIONS
from envspec.spec.diagnostics import Mistake

TETRAHEDRON = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


def pendulum(head="", world="", arm="", bodies="", actuators="", radius=0.1):
    return f"""<mujoco>{head}
      <worldbody>{world}
        <body name="arm"><joint name="hinge" axis="0 1 0"/><geom name="bob" size="{radius}" pos="0.5 0 0"/>{arm}</body>
        {bodies}
      </worldbody>
      <actuator><motor name="motor" joint="hinge"/>{actuators}</actuator>
    </mujoco>"""


def edit(function, key="key", **arguments):
    return SceneEdit(f"scene_edits:{function}", arguments, ("scene", key))


def from_file(file, *edits):
    return Recipe(Env(kind="mujoco", model=file.name), (), (), model_file=file, scene=edits)


def from_factory(factory, xml, *edits):
    return Recipe(Env(kind="mujoco", factory=f"scene_edits:{factory}", kwargs={"xml": xml}), (), (), scene=edits)


def bytes_of(model):
    buffer = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, buffer)
    return buffer.tobytes()


def mistake_of(recipe):
    with pytest.raises(Mistake) as caught:
        open_env(recipe)
    return caught.value


@pytest.fixture
def write(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/piece.obj").write_text(TETRAHEDRON)
    (tmp_path / "parts/assets.xml").write_text('<mujoco><asset><mesh file="parts/piece.obj"/></asset></mujoco>')

    def write(text, name="model.xml"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", ["model.xml", "model.mjcf", "model.XML", "model"])
def test_without_edits_a_file_compiles_to_the_bytes_of_mujocos_own_loader(write, name):
    file = write(pendulum('<include file="parts/assets.xml"/>', arm='<geom type="mesh" mesh="piece"/>'), name)
    assert bytes_of(load_model(from_file(file))) == bytes_of(mujoco.MjModel.from_xml_path(str(file)))


def test_edits_in_their_order_give_the_model_that_is_written_by_hand(write):
    edits = (
        edit("options", timestep=0.004),
        edit("ground"),
        edit("ball", name="ball", radius=0.3, free=True),
        edit("resize", geom="ball", radius=0.2),
        edit("servo", joint="hinge", kp=25),
        edit("site_at_centre_of_mass", body="arm"),
    )
    by_hand = pendulum(
        '<option timestep="0.004"/>',
        world='<geom name="ground" type="plane" size="0 0 1"/>',
        arm='<site name="centre" pos="0.5 0 0"/>',
        bodies='<body name="ball" pos="1 0 1"><freejoint/><geom name="ball" size="0.2"/></body>',
        actuators='<position name="hinge" joint="hinge" kp="25"/>',
    )
    expected = bytes_of(mujoco.MjModel.from_xml_string(by_hand))
    for recipe in (from_file(write(pendulum()), *edits), from_factory("kept_spec", pendulum(), *edits)):
        assert bytes_of(load_model(pickle.loads(pickle.dumps(recipe)))) == expected


def test_a_factorys_own_spec_is_changed_neither_by_edits_nor_by_compiling():
    xml = pendulum('<compiler fusestatic="true"/>', arm='<body name="welded"><geom size="0.1"/></body>')
    assert load_model(from_factory("kept_spec", xml)).nbody == 2
    assert load_model(from_factory("kept_spec", xml, edit("resize", geom="bob", radius=0.4))).geom("bob").size[0] == 0.4
    kept = scene_edits.KEPT[xml]
    assert ([body.name for body in kept.bodies], kept.geom("bob").size[0]) == (["world", "arm", "welded"], 0.1)


@pytest.mark.parametrize(
    "part",
    [
        '<actuator><motor joint="knee"/></actuator>',
        '<sensor><jointpos joint="knee"/></sensor>',
        '<contact><pair geom1="bob" geom2="knee"/></contact>',
        '<contact><exclude body1="arm" body2="knee"/></contact>',
        '<equality><joint joint1="knee"/></equality>',
        '<tendon><fixed><joint joint="knee" coef="1"/></fixed></tendon>',
        '<custom><tuple name="parts"><element objtype="body" objname="knee"/></tuple></custom>',
    ],
)
def test_what_refers_to_a_missing_name_is_not_lost_in_the_copy_of_a_factorys_spec(part):
    found = mistake_of(from_factory("kept_spec", pendulum(part)))
    assert "'knee'" in found.message
    assert found.path == ("env", "factory")


def test_a_file_may_refer_to_what_an_edit_adds(write):
    file = write(pendulum('<contact><pair geom1="bob" geom2="ground"/></contact>'))
    assert load_model(from_file(file, edit("site_at_centre_of_mass", body="arm"), edit("ground"))).npair == 1


def test_a_spec_that_is_attached_to_another_is_refused():
    assert "attached to another" in mistake_of(from_factory("attached_spec", pendulum())).message


def test_an_edit_warns_at_its_own_key(write):
    opened = open_env(from_file(write(pendulum(), "arm.xml"), edit("warn", "doubt", message="this is odd")))
    assert [(each.message, each.path) for each in opened.warnings] == [("this is odd", ("scene", "doubt"))]


@pytest.mark.parametrize(
    ("wrong", "cause", "path"),
    [
        (edit("resize", "wrong", geom="bop", radius=1), "there is no geom 'bop'", ("scene", "wrong", "select")),
        (edit("ball", "wrong", name="arm", radius=1), "repeated name 'arm'", ("scene", "wrong")),
        (edit("options", "wrong", gravity=[1, 2]), "MuJoCo refuses this change", ("scene", "wrong")),
        (edit("resize", "wrong", geom="bob", radius=0), "size 0 must be positive", ("scene", "wrong")),
        (edit("servo", "wrong", joint="knee", kp=1), "knee", ("scene", "wrong")),
    ],
)
def test_a_mistake_points_at_its_edit_also_if_only_the_compiler_finds_it(write, wrong, cause, path):
    found = mistake_of(from_file(write(pendulum()), edit("ground"), wrong, edit("ball", name="ball", radius=1)))
    assert cause in found.message
    assert found.path == path


def test_an_edit_is_not_blamed_for_the_models_own_fault_and_may_mend_it(write):
    file = write(pendulum(radius=0))
    found = mistake_of(from_file(file, edit("ground")))
    assert "MuJoCo cannot load the model: Error: size 0 must be positive" in found.message
    assert found.path == ("env", "model")
    mended = edit("resize", geom="bob", radius=1)
    assert mistake_of(from_file(file, mended, edit("servo", "wrong", joint="knee", kp=1))).path == ("scene", "wrong")


def test_what_has_no_spec_refuses_edits_with_the_fix(tmp_path):
    mujoco.mj_saveModel(mujoco.MjModel.from_xml_string(pendulum()), str(tmp_path / "model.mjb"))
    recipes = {
        "give the XML": from_file(tmp_path / "model.mjb"),
        "return its MjSpec": from_factory("compiled_model", pendulum()),
        "`env.kwargs`": Recipe(Env(kind="gymnasium", id="CartPole-v1"), (), ()),
    }
    for fix, recipe in recipes.items():
        open_env(recipe).close()
        found = mistake_of(replace(recipe, scene=(edit("ground", "ground"),)))
        assert fix in found.hint
        assert found.path == ("scene", "ground")


def test_edits_are_told_apart_by_their_values_and_order_and_not_by_their_keys():
    first = edit("ball", name="a", radius=1)
    second = edit("ground")
    assert first == edit("ball", "elsewhere", radius=1, name="a")
    assert scene_identity([first]) == scene_identity([edit("ball", "elsewhere", radius=1, name="a")])
    scenes = [[first], [edit("ball", name="a", radius=2)], [first, second], [second, first], []]
    assert len(set(map(scene_identity, scenes))) == len(scenes)


@pytest.fixture
def load_with(monkeypatch, write):
    """Let a section give the edits that are listed for each variant's name, or else those of training."""

    def load_with(**edits):
        def scene_of(spec, variant):
            origin = variant.origin if variant.name in edits and not variant.training else ("env", "substeps")
            return [replace(each, origin=origin) for each in edits.get(variant.name, edits["train"])]

        monkeypatch.setattr(SECTIONS["start"], "scene_edits", scene_of)
        env = {"kind": "mujoco", "model": str(write(pendulum())), "substeps": 1, "reward": {"alive": 1}}
        variants = {name: {"episode": {"length": 9}} for name in edits if name != "train"}
        return envspec.load({"version": 1, "name": "scene", "env": env, "eval": variants})

    return load_with


def test_a_variant_with_other_edits_gets_an_env_of_its_own(load_with):
    def gravity(z):
        return [edit("options", gravity=[0, 0, z])]

    pipeline = load_with(train=gravity(-5), same=gravity(-5), moon=gravity(-1))
    program = program_of(pipeline)
    assert program.opened_env(program.variant("same")) is program.opened_env(program.training)
    for name, z in (("same", -5), ("moon", -1)):
        model = mujoco.MjModel.from_xml_string(pendulum(f'<option gravity="0 0 {z}"/>'))
        data = mujoco.MjData(model)
        mujoco.mj_step(model, data)
        env = pipeline.make_eval(name, 1)
        env.reset(seed=0)
        np.testing.assert_allclose(env.step(np.zeros((1, 1), np.float32))[0][0], [*data.qpos, *data.qvel], rtol=1e-6)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [(edit("ball", name="ball", radius=0), "must be positive"), (edit("options", timestep=0.5), "another layout")],
)
def test_a_variants_edit_is_reported_in_the_variant(load_with, wrong, cause):
    found = only_diagnostic(lambda: load_with(train=[edit("ground")], odd=[edit("ground"), wrong]))
    assert cause in found.message
    assert "eval.odd" in str(found)
