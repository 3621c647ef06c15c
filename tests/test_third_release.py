"""What envspec 0.3 stored opens whole, and gives what it gave then. The files in `samples/v0.3` are never written again."""

import csv
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from graphs import Robot
from helpers import TESTS, cli, python
from numpy.testing import assert_allclose
from third_release import draws, drive

import envspec

SAMPLES = TESTS / "samples/v0.3"
STORED = json.loads((SAMPLES / "values.json").read_text())
SHORT = "--set", "episode.length=10"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def assert_keeps(now, then, place="the file"):
    """A later release may add keys to a JSON file, and must keep the others with their values."""
    if isinstance(then, dict):
        for key in then:
            assert key in now, f"{place} has lost {key}"
            assert_keeps(now[key], then[key], f"{place}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, item in enumerate(then):
            assert_keeps(now[position], item, f"{place}[{position}]")
    elif isinstance(then, float):
        assert now == pytest.approx(then, rel=1e-3, abs=1e-5), place
    else:
        assert now == then, place


def json_in(path):
    return json.loads(Path(path).read_text())


def rows_in(path):
    with Path(path).open() as file:
        return [{key: number_or_text(text) for key, text in row.items()} for row in csv.DictReader(file)]


def number_or_text(text):
    try:
        return float(text)
    except ValueError:
        return text


def succeeds(*arguments):
    result = cli(*arguments)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("name", ["arm", "hills", "fitted"])
def test_a_spec_keeps_its_fingerprint_and_its_draws(name):
    pipeline = envspec.load(SAMPLES / f"{name}.yaml")
    assert pipeline.layout.fingerprint == STORED[name]["fingerprint"]
    assert_allclose(draws(pipeline.make_train(6)), STORED[name]["draws"], atol=1e-5)


def test_the_worst_case_keeps_its_values():
    env = envspec.load(SAMPLES / "arm_report/worst.yaml").make_eval(
        "worst", 2, stats=envspec.load_stats(SAMPLES / "run")
    )
    assert_allclose(draws(env), STORED["worst"], atol=1e-4)


def test_packages_with_a_urdf_a_scene_and_a_terrain_load_without_a_warning(folder):
    code = """
    import json, warnings
    from third_release import draws, drive
    warnings.simplefilter("error", UserWarning)
    import arm_env, envspec, hills_env
    runtime = arm_env.make_runtime(envspec.load_stats("run"))
    print(json.dumps([draws(arm_env.make_train(6)), draws(hills_env.make_train(6)), drive(runtime)]))
    """
    found = json.loads(python(code, cwd=folder).splitlines()[-1])
    assert_keeps(found, [STORED["arm"]["draws"], STORED["hills"]["draws"], STORED["first_steps"]])


def test_a_pickled_runtime_goes_on_from_its_last_targets():
    runtime = pickle.loads((SAMPLES / "runtime.pkl").read_bytes())
    assert_allclose(drive(runtime), STORED["next_steps"], atol=1e-5)


def test_a_pickled_report_keeps_its_margins_and_its_worst_case(tmp_path):
    report = pickle.loads((SAMPLES / "report.pkl").read_bytes())
    means = {name: list(report[name].mean) for name in report.variants}
    assert_keeps({"means": means, "margins": report.margins, "worst": report.worst}, STORED["report"])
    assert "angle" in str(report)
    assert report.to_data()["by"] == "angle"


def test_a_report_on_a_terrain_comes_out_the_same(folder):
    succeeds("eval", "hills.yaml", "--policy", "zero", "--episodes", 6, "--variant", "default", "--out", "hills_report")
    assert_keeps(rows_in("hills_report/episodes.csv"), rows_in(SAMPLES / "hills_report/episodes.csv"))


def test_a_fit_comes_out_the_same_and_replaces_the_stored_one(folder):
    succeeds("fit", "arm.yaml", "log.csv", "--out", "fitted.yaml")
    stored = json_in(SAMPLES / "fitted_fit/fit.json")
    found = json_in("fitted_fit/fit.json")
    assert len(found["warnings"]) == len(stored.pop("warnings"))  # their words may change
    assert_keeps(found, stored)


@pytest.mark.slow
def test_a_run_gives_the_stored_results_and_the_stored_trace(folder):
    common = "arm.yaml", *SHORT, "--policy", "run", "--episodes", 4
    variants = "--variant", "default", "--variant", "ball"
    succeeds("eval", *common, *variants, "--by", "miss", "--margins", 0.3, "--worst", "--out", "arm_report")
    stored = json_in(SAMPLES / "arm_report/results.json")
    del stored["libraries"]
    assert_keeps(json_in("arm_report/results.json"), stored)
    assert_keeps(rows_in("arm_report/episodes.csv"), rows_in(SAMPLES / "arm_report/episodes.csv"))

    succeeds("replay", *common, "--trace", "again.csv")
    assert_keeps(rows_in("again.csv"), rows_in("trace.csv"))


@pytest.mark.slow
def test_a_run_goes_on_with_its_flags_and_its_levels(folder):
    succeeds("train", "arm.yaml", "--out", "run", "--resume", "--steps", 96)
    assert_keeps(json_in("run/run.json"), json_in(SAMPLES / "run/run.json") | {"steps": 96})
    stats = envspec.load_stats("run")
    assert stats.steps == 96
    assert_allclose(stats.levels["env.reward.effort.weight"], 0.75)


@pytest.mark.slow
def test_a_new_export_has_the_stored_graphs_metadata_and_gives_its_controls(folder):
    succeeds("export", "arm.yaml", "--policy", "run", "--out", "again.onnx")
    stored = Robot(folder / "policy.onnx")
    new = Robot(folder / "again.onnx")
    stored.assert_passes_its_self_test()
    for key in ("version", "layout", "actuators", "joints", "control_period"):
        assert_keeps(json.loads(new.metadata[key]), json.loads(stored.metadata[key]), key)
    for step in json.loads(stored.metadata["self_test"]):
        sensors = {name[4:]: values for name, values in step["inputs"].items() if name.startswith("obs.")}
        assert_allclose(new.step(sensors)["control"], stored.step(sensors)["control"], atol=1e-5)


@pytest.mark.slow
def test_the_folder_of_one_of_braxs_steps_gives_its_policy_and_its_statistics():
    from envspec.adapters import brax

    policy, stats = brax.load(SAMPLES / "brax_step")
    assert stats.steps == 16
    assert_allclose(policy(np.full(4, 0.5, np.float32)), STORED["brax"], atol=1e-5)


@pytest.mark.slow
def test_a_state_that_flax_saved_goes_on_alike():
    import jax
    from flax import serialization

    env = envspec.load(SAMPLES / "state.yaml").make_train(2)
    state = serialization.from_bytes(env.reset(jax.random.key(0)), (SAMPLES / "state.msgpack").read_bytes())
    for _ in range(2):
        state = env.step(state, np.full((2, 1), 0.3, np.float32))
    assert_allclose(state.obs, STORED["state"], atol=1e-4)
