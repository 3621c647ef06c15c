"""The public objects pickle as plain data, and the pickles of earlier releases open or say why they cannot."""

import copy
import gzip
import io
import json
import pickle
import pickletools
import shutil

import cloudpickle
import numpy as np
import pytest
from helpers import TESTS, python
from numpy.testing import assert_allclose
from released_values import numbers
from stored_objects import objects_of, values_of
from zoo import IS_MUJOCO_4

import envspec
from envspec.pipeline import program_of

SAMPLES = TESTS / "samples"
CURRENT = SAMPLES / "pickles_1"
RELEASED = SAMPLES / "v0.2/pickles"
KINDS = ["pipeline", "layout", "stats", "runtime"]


def unpickled(path):
    return pickle.loads(path.read_bytes())


def stored_values(folder):
    return json.loads((folder / "values.json").read_text())


@pytest.fixture(scope="module")
def objects():
    return objects_of(envspec.load(CURRENT / "hopper.yaml", {"episode.length": 6}))


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_names_one_global_of_envspec(objects, kind):
    stored = pickle.dumps(objects[kind], protocol=3)  # the last protocol that gives a global as one argument
    names = {name for operation, name, _ in pickletools.genops(stored) if operation.name == "GLOBAL"}
    assert {name for name in names if not name.startswith("numpy")} == {"envspec.pickling restore"}


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: pickle.loads(cloudpickle.dumps(x))],
    ids=["copy", "deepcopy", "pickle", "cloudpickle"],
)
def test_a_copy_goes_on_as_its_original_does(objects, duplicate):
    copies = {kind: duplicate(each) for kind, each in objects.items()}
    assert values_of(copies) == values_of(objects)
    assert vars(copies["layout"].robot) | {"control_limits": 0} == vars(objects["layout"].robot) | {"control_limits": 0}
    assert copies["layout"] == objects["layout"]


def test_a_later_version_is_refused_with_the_fix(objects):
    restore, (kind, version, data) = objects["stats"].__reduce__()
    for later in [(kind, version + 1, data), ("Terrain", 1, {})]:
        with pytest.raises(envspec.EnvspecError, match=f"{later[0]} has format version {later[1]}.*upgrade envspec"):
            restore(*later)


def test_an_unpickled_pipeline_points_at_its_mistakes_though_its_files_are_gone(tmp_path):
    model = shutil.copy(SAMPLES / "v0.2/arm.xml", tmp_path / "arm.xml")
    spec = shutil.copy(SAMPLES / "v0.2/arm.yaml", tmp_path / "arm.yaml")
    stored = pickle.dumps(envspec.load(spec))
    model.write_text(model.read_text().replace('"lower"', '"forearm"'))
    with pytest.raises(envspec.SpecError) as expected:
        envspec.load(spec)
    spec.unlink()
    with pytest.raises(envspec.SpecError, match=r"arm.yaml:13:\d+(?s:.*)select: lower") as found:
        pickle.loads(stored)
    assert str(found.value) == str(expected.value)


def test_a_robot_opens_a_runtime_with_numpy_alone(objects, tmp_path):
    (tmp_path / "runtime.pkl").write_bytes(pickle.dumps(objects["runtime"]))
    code = """
    import pickle, sys
    print(pickle.load(open("runtime.pkl", "rb")), {"jax", "mujoco", "gymnasium", "pydantic"} & sys.modules.keys())
    """
    assert python(code, cwd=tmp_path).strip() == f"{objects['runtime']} set()"


@pytest.mark.parametrize("folder", [CURRENT, RELEASED], ids=["format 1", "0.2"])
def test_stored_objects_give_what_they_gave(folder):
    stored = unpickled(folder / "objects.pkl")
    again = pickle.loads(pickle.dumps(stored))
    for found in (values_of(stored), values_of(again)):
        for kind in KINDS:
            assert_allclose(found[kind], stored_values(folder)[kind], rtol=1e-4, atol=1e-4)
    document = program_of(again["pipeline"]).document
    assert document.overrides == {"episode.length": 6}
    assert document.root.descend(("rewards",))[0].key_place.text == "rewards: {normalize: true}"


def test_a_runtime_of_the_first_release_goes_on_with_its_episode():
    runtime = unpickled(SAMPLES / "v1/pickles/runtime.pkl")
    seen = []
    for size in (1, 2):
        seen.append(runtime.observe({"speed": [0.1 * size] * 6, "angles": [0.2 * size, 0.3 * size]}))
        seen.append(runtime.act([1, 2, -1]))
    assert_allclose(numbers(seen), json.loads((SAMPLES / "v1/pickles/runtime_values.json").read_text()), atol=1e-5)


@pytest.mark.skipif(not IS_MUJOCO_4, reason="0.2 put MuJoCo's binary model into it, which an older MuJoCo refuses")
def test_a_released_report_keeps_its_results_and_can_be_printed_and_pickled_again():
    stored = stored_values(RELEASED)
    report = pickle.loads(gzip.decompress((RELEASED / "report.pkl.gz").read_bytes()))
    for each in (report, pickle.loads(pickle.dumps(report))):
        assert {name: list(each[name].mean) for name in each.variants} == stored["report"]
        assert each.to_data()["curriculum"] == stored["reached"]
        assert "heavy" in str(each)


def test_a_report_is_pickled_though_its_env_holds_a_lambda():
    pipeline = envspec.load(SAMPLES / "every_key.yaml")  # Gymnasium's ClipReward has one
    stats = pipeline.make_train().stats
    report = envspec.evaluate(pipeline, lambda obs: np.zeros((len(obs["policy"]), 3)), 40, 0, stats, ["heavy"])
    assert pickle.loads(pickle.dumps(report)).to_data() == report.to_data()


def test_a_released_error_reads_as_it_did():
    error = unpickled(RELEASED / "error.pkl")
    assert isinstance(error, envspec.SpecError)
    assert str(error) == stored_values(RELEASED)["error"]


def test_a_pipeline_from_before_the_refusal_of_unsorted_commands_keeps_its_slots():
    pipeline = pickle.loads(pickle.dumps(unpickled(RELEASED / "unsorted_pipeline.pkl")))
    assert pipeline.make_train().reset(seed=0)[0].tolist() == [[6, 2, 0.5]]


@pytest.mark.slow
def test_a_released_state_steps_on():
    env = envspec.load(SAMPLES / "v0.2/states/adaptive.yaml").make_train(2)
    state = env.step(unpickled(RELEASED / "adaptive_state.pkl"), np.full((2, 1), 0.3, np.float32))
    assert_allclose(state.obs, stored_values(RELEASED)["adaptive_state"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("host_env", "an env"),
        ("jax_env", "an env"),
        ("previous_state", "a JAX State"),
        ("observed_previous_state", "a JAX State"),
    ],
)
def test_what_cannot_be_opened_gives_the_cause_and_the_fix(name, words):
    with pytest.raises(envspec.EnvspecError, match=f"holds {words} of an earlier envspec.*open it with that version"):
        unpickled(RELEASED / f"{name}.pkl")


@pytest.mark.slow
def test_the_plan_in_a_released_rllib_checkpoint_does_not_keep_its_statistics_from_opening():
    _, arguments = unpickled(RELEASED / "rllib_connector.pkl")["ctor_args_and_kwargs"]
    stats = arguments["stats"]
    assert stats.observations["policy"].mean.shape == stats.layout.group("policy").shape
    with pytest.raises(envspec.EnvspecError, match="earlier envspec"):
        print(arguments["plan"].layout)


def test_a_name_that_no_release_had_is_still_missing():
    with pytest.raises(ModuleNotFoundError):
        pickle.load(io.BytesIO(b"cenvspec.spec.modells\nSpec\n."))
    with pytest.raises(AttributeError):
        pickle.load(io.BytesIO(b"cenvspec.spec.models\nSpecc\n."))
