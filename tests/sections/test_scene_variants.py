"""Variants that change a scene, and the files of its objects on their way through locks and pickles."""

import json
import pickle
import shutil

import numpy as np
import pytest
import yaml
from helpers import cli, only_diagnostic, python
from scenes import TETRAHEDRON, leg, model_of, refusal, spec_of

import envspec
from envspec.frontend import document

pytestmark = pytest.mark.filterwarnings("error")

CUBE = {"shape": "box", "size": [0.02, 0.02, 0.02], "mass": 0.05, "position": [1, 0, 0.02]}
SCENE = {"ground": True, "options": {"timestep": 0.004}, "objects": {"cube": CUBE}}
MUG = """<mujoco><asset><mesh file="mug.obj"/></asset>
  <worldbody><body><geom type="mesh" mesh="mug" mass="{}"/></body></worldbody></mujoco>"""


def write_mug(folder, mass=0.3):
    folder.mkdir(parents=True)
    (folder / "mug.obj").write_text(TETRAHEDRON)
    (folder / "mug.xml").write_text(MUG.format(mass))


def cube(**keys):
    return {"scene": {"objects": {"cube": keys}}}


def test_variants_change_replace_add_and_sweep_objects(tmp_path):
    write_mug(tmp_path / "things")
    variants = {
        "heavy": cube(mass=2),
        "ball": {"extends": "heavy"} | cube(shape="sphere", size=0.1, position=None),
        "mug": cube(model=str(tmp_path / "things/mug.xml")),
        "wall": {"scene": {"objects": {"a": CUBE | {"fixed": True}}}},
        "open": {"extends": "wall", "scene": {"objects": {"a": None}}},
        "each": {"sweep": {"scene.objects.cube.shape": ["box", "ellipsoid"], "scene.objects.cube.mass": [1]}},
    }
    grip = {"target": "geom.friction", "select": "cube", "set": 2}
    pipeline = envspec.load(spec_of(tmp_path, SCENE, eval=variants, randomize={"grip": grip}))
    point = "each/scene.objects.cube.mass=1,scene.objects.cube.shape=ellipsoid"
    expected = {"nominal": (0.05, 6, 1), "heavy": (2, 6, 1), "ball": (2, 2, 0), "mug": (0.3, 7, 1), point: (1, 4, 1)}
    for name, (mass, shape, x) in expected.items():
        env = pipeline.make_eval(name, 1)
        env.reset(seed=0)
        model = env.get_attr("model")[0]
        assert (model.body("cube").mass, model.geom_type[-1], model.body("cube").pos[0]) == (mass, shape, x)
    assert model_of(pipeline, "wall").nbody == model_of(pipeline, "open").nbody + 1


def test_a_selector_that_fails_only_in_a_variant_names_that_variant(tmp_path):
    signals = {"cube": {"from": "body.position", "select": "cube"}}
    with pytest.raises(envspec.SpecError) as caught:
        envspec.load(spec_of(tmp_path, SCENE, signals=signals, eval={"empty": {"scene": {"objects": None}}}))
    assert {each.path for each in caught.value.diagnostics} == {"signals.cube.select", "eval.empty"}


@pytest.mark.parametrize("select", ["cube", "cube*"])
def test_a_mesh_replaces_an_object_of_drawn_size_once_that_term_is_off(tmp_path, select):
    write_mug(tmp_path / "things")
    randomize = {"size": {"target": "geom.size", "select": select, "scale": {"uniform": [0.5, 0.9]}}}
    mug = {"held_out": True} | cube(model=str(tmp_path / "things/mug.xml"))
    with pytest.raises(envspec.SpecError, match="turn sizes off"):
        envspec.load(spec_of(tmp_path, SCENE, randomize=randomize, eval={"mug": mug}))

    variants = {"mug": mug | {"randomize": {"size": None}}}
    drawing = envspec.load(spec_of(tmp_path, SCENE, randomize=randomize, eval=variants))
    plain = envspec.load(spec_of(tmp_path, SCENE, eval={"mug": mug}))
    ends = []
    for env in (drawing.make_eval("mug", 1), plain.make_eval("mug", 1)):
        env.reset(seed=0)
        ends.append([env.step(np.zeros((1, 2), np.float32))[0].tobytes() for _ in range(9)])
    assert ends[0] == ends[1]


def test_diff_takes_two_spellings_of_one_file_for_no_change(tmp_path):
    write_mug(tmp_path / "things")
    (tmp_path / "leg.xml").write_text(leg())
    for folder, way in ((tmp_path, ""), (tmp_path / "things", "../")):
        scene = {"objects": {"mug": {"model": f"{way}things/mug.xml"}}}
        spec = {"version": 1, "name": "leg", "env": {"kind": "mujoco", "model": f"{way}leg.xml"}, "scene": scene}
        scene["servos"] = {"all": {"select": "*", "kp": 1}}
        (folder / "spec.yaml").write_text(json.dumps(spec | {"actions": {"range": [-1, 1]}}))
    said = cli("diff", tmp_path / "spec.yaml", tmp_path / "things/spec.yaml").stdout
    assert "keys and values are the same" in said and "differs" not in said


def test_no_variant_plays_a_model_that_was_saved_after_loading(tmp_path):
    masses = {"each": {"sweep": {"scene.objects.cube.mass": [1, 2, 3, 4, 5, 6]}}}  # more models than are kept
    pipeline = envspec.load(spec_of(tmp_path, SCENE, eval=masses))
    assert model_of(pipeline, "each/scene.objects.cube.mass=1").body("cube").mass == 1
    (tmp_path / "robot.xml").write_text(leg(foot='mass="9"'))
    with pytest.raises(envspec.EnvspecError, match="has changed since the spec was loaded"):
        pipeline.make_eval("each/scene.objects.cube.mass=2")


def test_a_spec_in_a_linked_folder_finds_the_files_above_it(tmp_path):
    write_mug(tmp_path / "things")
    spec = spec_of(tmp_path, {"objects": {"mug": {"model": "../../things/mug.xml"}}}, env={"model": "../../robot.xml"})
    (tmp_path / "scratch/run").mkdir(parents=True)
    (tmp_path / "scratch/run/spec.yaml").write_text(json.dumps(spec))
    (tmp_path / "run").symlink_to(tmp_path / "scratch/run")
    assert model_of(envspec.load(tmp_path / "run/spec.yaml")).body("mug").mass == 0.3


def test_a_faulty_scene_is_not_also_blamed_on_its_variants(tmp_path):
    variants = {"heavy": {"held_out": True} | cube(mass=2)}
    assert refusal(tmp_path, SCENE | {"grund": True}, eval=variants).path == "scene.grund"


def test_a_finer_timestep_plays_as_a_spec_that_trains_with_it(tmp_path):
    actions = {"latency": 0.006}
    fine = {"env": {"substeps": 10}, "scene": {"options": {"timestep": 0.002}}}
    pipeline = envspec.load(spec_of(tmp_path, SCENE, env={"substeps": 5}, actions=actions, eval={"fine": fine}))
    itself = envspec.load(spec_of(tmp_path, SCENE | fine["scene"], env=fine["env"], actions=actions))
    ends = []
    for env in (pipeline.make_eval("fine", 1), itself.make_eval("default", 1), pipeline.make_eval("default", 1)):
        env.reset(seed=0)
        ends.append([env.step(np.full((1, 2), -step / 9, np.float32))[0].tobytes() for step in range(9)])
    assert ends[0] == ends[1] != ends[2]


@pytest.mark.parametrize(
    ("variant", "path", "words"),
    [
        ({"env": {"substeps": 2}}, "env.substeps", "another control period"),
        ({"scene": {"options": {"timestep": 0.001}}}, "scene.options.timestep", "another control period"),
        ({"scene": {"options": None}}, "scene.options", "another control period"),
        ({"scene": {"options": {"cone": "round"}}}, "scene.options.cone", "elliptic"),
        ({"scene": {"ground": False}}, "scene.ground", "cannot change"),
        ({"scene": {"objects": {"cub": {"mass": 1}}}}, "scene.objects.cub", "did you mean 'cube'"),
        (cube(shape="sphere"), "scene.objects.cube", "the radius"),
        (cube(fixed=True), "scene.objects.cube", "another layout"),
        (cube(model="nowhere.xml"), "scene.objects.cube.model", "check the path"),
    ],
)
def test_a_variants_mistake_is_reported_in_it(tmp_path, variant, path, words):
    found = refusal(tmp_path, SCENE, eval={"odd": variant})
    assert found.path == f"eval.odd.{path}"
    assert words in f"{found.message} {found.hint}"


@pytest.mark.parametrize(
    ("change", "is_new"),
    [
        ({"shape": "sphere", "size": 0.02}, True),
        ({"model": "things/mug.xml"}, True),
        ({"size": [0.02, 0.02, 0.03]}, True),
        ({"mass": 0.5}, True),
        ({"mass": 0.06}, False),
        ({"mass": 0.05}, False),
        ({"position": [1.05, 0, 0.02]}, False),
    ],
)
def test_an_object_is_held_out_unless_training_can_draw_it(tmp_path, monkeypatch, change, is_new):
    monkeypatch.chdir(tmp_path)
    write_mug(tmp_path / "things")
    spec = spec_of(
        tmp_path,
        SCENE,
        randomize={"mass": {"target": "body.mass", "select": "cube", "scale": {"uniform": [0.5, 2]}}},
        start={"x": {"target": "joint.position", "select": "cube", "add": {"x": {"uniform": [-0.1, 0.1]}}}},
        eval={"new": {"held_out": True} | cube(**change)},
    )
    if is_new:
        assert "new" in envspec.load(spec).variants
    else:
        assert only_diagnostic(lambda: envspec.load(spec)).code == "not-held-out"


@pytest.fixture
def project(tmp_path):
    """A spec that extends one in another folder. Each names a file from where it lies itself."""
    write_mug(tmp_path / "lab/shared/own")
    write_mug(tmp_path / "lab/task/a", mass=1)
    write_mug(tmp_path / "lab/task/b", mass=2)
    base = spec_of(
        tmp_path / "lab/shared", {"objects": {"cube": {"model": "own/mug.xml"}}}, leg(), {"model": "robot.xml"}
    )
    sweep = {"sweep": {"scene.objects.cube.model": ["a/mug.xml", "b/mug.xml"]}}
    (tmp_path / "lab/shared/base.yaml").write_text(yaml.safe_dump(base))
    (tmp_path / "lab/task/robot.yaml").write_text(
        yaml.safe_dump({"extends": "../shared/base.yaml", "eval": {"mugs": sweep}})
    )
    return tmp_path / "lab/task/robot.yaml"


def test_files_are_found_from_the_spec_that_names_them_also_in_a_pickle(project):
    pipeline = pickle.loads(pickle.dumps(envspec.load(project)))
    assert model_of(pipeline).body("cube").mass == 0.3
    assert model_of(pipeline, "mugs/scene.objects.cube.model=b/mug.xml").body("cube").mass == 2
    shown = json.loads(cli("show", project, "--format", "json").stdout)
    changes = shown["variants"]["mugs/scene.objects.cube.model=a/mug.xml"]["changes"]
    assert changes == {"scene.objects.cube.model": ["../shared/own/mug.xml", "a/mug.xml"]}


def test_a_package_moves_with_its_files_and_notices_their_change(project, tmp_path):
    assert cli("build", project, "--out", tmp_path / "lab/out").exit_code == 0
    lab = tmp_path / "moved"
    shutil.copytree(tmp_path / "lab", lab)
    for mesh in ("shared/own/mug.obj", "task/b/mug.obj"):
        (lab / mesh).write_text(TETRAHEDRON.replace("0.1", "0.2"))

    code = """
        import sys
        sys.stderr = sys.stdout
        import robot_env
        robot_env.make_eval("mugs/scene.objects.cube.model=a/mug.xml").reset(seed=0)
    """
    warned = python(code, cwd=lab / "out")
    assert "the compiled model is another" in warned
    assert "variant mugs/scene.objects.cube.model=b/mug.xml is another" in warned
    assert cli("build", project, "--out", tmp_path / "lab/out", "--check").exit_code == 0
    assert "the compiled model of mugs/" in cli("diff", project, lab / "task/robot.yaml").stdout


def test_validate_sees_another_control_period_without_the_model(tmp_path):
    variants = {
        "fine": {"env": {"substeps": 2}, "scene": {"options": {"timestep": 0.002}}},
        "odd": {"env": {"substeps": 2}},
    }
    spec = spec_of(tmp_path, SCENE, env={"model": "nowhere.xml"}, eval=variants)
    (tmp_path / "robot.yaml").write_text(yaml.safe_dump(spec))
    assert [each.path for each in document.validate(tmp_path / "robot.yaml")[0]] == ["eval.odd.env.substeps"]
