"""What envspec 0.2 stored opens whole, and gives what it gave then. The files in `samples/v0.2` are never written again."""

import json
import pickle
import shutil

import numpy as np
import pytest
from graphs import Robot
from helpers import EXAMPLES, TESTS, cli, python
from numpy.testing import assert_allclose

import envspec

SAMPLES = TESTS / "samples/v0.2"
STORED = json.loads((SAMPLES / "values.json").read_text())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_examples_keep_their_fingerprints():
    found = {name: envspec.load(EXAMPLES / name).layout.fingerprint for name in STORED["examples"]}
    assert found == STORED["examples"]


@pytest.mark.parametrize("source", ["stats.json", "rsl_rl.zip", "objects.pkl"])
def test_training_resumes_from_stored_statistics_with_the_same_draws(source):
    if source.endswith(".pkl"):
        stats = pickle.loads((SAMPLES / source).read_bytes())["stats"]
    else:
        stats = envspec.load_stats(SAMPLES / source)
    assert stats.fingerprint == STORED["fingerprint"]
    assert stats.steps == STORED["steps"]
    env = envspec.load(SAMPLES / "arm.yaml").make_train(2, stats=stats, resume=True)
    assert_allclose(list(env.levels.values()), list(STORED["levels"].values()))
    seen = [env.reset(seed=0)[0]] + [env.step(np.full((2, 2), 0.5))[0] for _ in range(8)]
    assert_allclose([seen[0], seen[-1]], STORED["resumed"], atol=1e-5)


def test_built_packages_load_without_a_warning_and_keep_the_order_of_their_slots(folder):
    code = """
    import json, warnings
    warnings.simplefilter("error", UserWarning)
    import arm_env, unsorted_env
    arm_env.make_train(1).reset(seed=0)
    print(json.dumps([arm_env.FINGERPRINT, unsorted_env.FINGERPRINT, unsorted_env.make_train(1).reset(seed=0)[0][0].tolist()]))
    """
    found = json.loads(python(code, cwd=folder).splitlines()[-1])
    assert found == [STORED["fingerprint"], STORED["unsorted"]["fingerprint"], STORED["unsorted"]["observation"]]


@pytest.mark.slow
def test_stored_checkpoints_give_the_stored_results_and_the_stored_trace(folder):
    policies = "--policy", "rsl_rl=rsl_rl.zip", "--policy", "sb3=sb3.zip"
    assert cli("eval", "arm.yaml", *policies, "--episodes", 4, "--out", "again").exit_code == 0
    found, stored = (json.loads((folder / name / "results.json").read_text()) for name in ("again", "report"))
    assert found.keys() >= stored.keys()
    for now, then in zip(found["results"], stored["results"], strict=True):
        assert now.keys() >= then.keys()
        assert now["return"]["mean"] == pytest.approx(then["return"]["mean"], rel=1e-4)

    episode = "--variant", "default", "--episode", 1
    assert cli("replay", "arm.yaml", "--policy", "rsl_rl.zip", *episode, "--trace", "again.csv").exit_code == 0
    now, then = ((folder / name).read_text().splitlines() for name in ("again.csv", "trace.csv"))
    assert now[0] == then[0]
    assert_allclose(*(np.loadtxt(lines[1:], delimiter=",") for lines in (now, then)), rtol=1e-4, atol=1e-5)


@pytest.mark.slow
def test_a_new_export_of_a_stored_checkpoint_computes_what_the_stored_graph_does(folder):
    result = cli("export", "arm.yaml", "--policy", "rsl_rl.zip", "--out", "again.onnx")
    assert result.exit_code == 0, result.output
    stored, new = Robot(folder / "policy.onnx"), Robot(folder / "again.onnx")
    assert new.metadata.keys() >= stored.metadata.keys()
    for step in json.loads(stored.metadata["self_test"]):
        sensors = {name[4:]: values for name, values in step["inputs"].items() if name.startswith("obs.")}
        assert_allclose(new.step(sensors)["control"], stored.step(sensors)["control"], rtol=1e-5, atol=1e-5)
