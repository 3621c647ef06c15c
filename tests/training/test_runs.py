"""`envspec train` with the real trainers on a toy env: the run's folder, and going on with it."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import EXAMPLES, TESTS, cli, spec_text
from hypothesis import given
from hypothesis import strategies as st
from runs import BODY, RAMP, files_in, gradient_steps, logged, refusal, small_run, torch_entry, train, weights_of

import envspec
from envspec.frontend import document
from envspec.frontend.reader import read_value
from envspec.frontend.yaml_text import yaml_text
from envspec.training.folder import RunFolder

pytestmark = pytest.mark.slow

RUN = Path("runs/toy")


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("trainer", ["rsl_rl", "sb3", "brax"])
def test_a_run_goes_on_with_its_weights_statistics_levels_steps_and_settings(tmp_path, trainer):
    first = train(*small_run(tmp_path, trainer), "--steps", 64, "--seed", 3)
    assert f"with {trainer}'s PPO on cpu: 4 lanes, seed 3" in first.stdout
    assert "100%  64 steps" in first.stderr and "left  return 3  length 3  count 13" in first.stderr
    assert ("the group critic is not used" in first.stderr) == (trainer == "sb3")
    shutil.copy(RUN / "latest.zip", "before.zip")
    settings = (RUN / "settings.yaml").read_text()

    second = train("spec.yaml", "--resume", "--steps", 96)
    assert "4 lanes, seed 3" in second.stdout and (RUN / "settings.yaml").read_text() == settings
    before = envspec.load_stats("before.zip")
    after = envspec.load_stats(RUN)
    assert (before.steps, after.steps) == (64, 96)
    assert [before.levels[RAMP][1], after.levels[RAMP][1]] == pytest.approx([0.2, 0.3])
    assert 32 <= after.observations["policy"].count - before.observations["policy"].count <= 36
    # One more step of Adam moves a weight by about the learning rate.
    moved = np.abs(weights_of(RUN / "latest.zip", trainer) - weights_of("before.zip", trainer))
    assert 0 < moved.max() < 0.003
    if trainer != "brax":
        assert gradient_steps(RUN / "latest.zip", trainer) == 3

    assert (RUN / "step_0000000096.zip").read_bytes() == (RUN / "latest.zip").read_bytes()
    log = logged(RUN)
    assert (log["episode/raw_return"][64], log["episode/raw_return"][96], log["episode/count"][96]) == (3, 3, 13)
    assert any("loss" in name.lower() for name in log) and f"curriculum/{RAMP}/high" in log


def test_the_commands_that_it_prints_run_and_a_folder_plays_as_its_latest_checkpoint(tmp_path):
    out = tmp_path / "my runs" / "é"
    printed = train(*small_run(tmp_path), "--steps", 64, "--out", out, "--set", "episode.length=5").stdout
    evaluate, play, export = (shlex.split(line)[1:] for line in printed.splitlines()[-3:])
    assert play == ["play", *evaluate[1:]]
    assert cli(*evaluate, "--episodes", 2).exit_code == cli(*export).exit_code == 0
    results = json.loads(Path("toy_report/results.json").read_text())["results"]
    assert results[0]["return"]["mean"]["value"] == 5 and (out / "policy.onnx").exists()

    for name, policy in {"folder": out, "latest": out / "latest.zip", "first": out / "step_0000000032.zip"}.items():
        assert cli("replay", "spec.yaml", "--policy", policy, "--trace", f"{name}.csv").exit_code == 0
    assert Path("folder.csv").read_text() == Path("latest.csv").read_text() != Path("first.csv").read_text()

    (longer,) = re.findall("to train for longer: envspec train (.*)", printed)
    train(*shlex.split(longer), "--minutes", 1e-9)  # the last of the two counts, and allows one update
    assert envspec.load_stats(out).steps == 96


def test_a_seed_gives_the_same_run_and_another_seed_another(tmp_path):
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        train(*small_run(tmp_path), "--steps", 32, "--seed", seed, "--out", name)
    first, same, other = (weights_of(f"{name}/latest.zip", "rsl_rl") for name in "abc")
    assert (first == same).all() and (first != other).any()


def test_the_limits_of_a_call_that_resumes(tmp_path):
    def steps_after(*flags):
        train(*flags)
        return envspec.load_stats(RUN).steps

    a_moment = ["--minutes", 1e-9]  # which allows one update
    assert steps_after(*small_run(tmp_path), "--steps", 96, *a_moment) == 32
    assert steps_after("spec.yaml", "--resume", *a_moment) == 64
    assert steps_after("spec.yaml", "--resume") == 96  # the total stays, and the minutes do not
    before = files_in(RUN)
    assert "has 96 steps already" in train("spec.yaml", "--resume").stdout and files_in(RUN) == before
    assert steps_after("spec.yaml", "--resume", *a_moment) == 128  # past the total that it had reached
    assert steps_after("spec.yaml", "--resume") == 160  # with no total, the same time again
    assert [cli("train", "spec.yaml", "--minutes", bad).exit_code for bad in (0, -1, "nan", "inf")] == [2] * 4


def test_without_a_limit_it_takes_200_updates_and_keeps_20_checkpoints_over_all_of_them(tmp_path):
    arguments = small_run(tmp_path, settings="save_interval: 4")
    Path("small.yaml").write_text(Path("small.yaml").read_text().replace("per_env: 8", "per_env: 1"))
    train(*arguments)
    steps = list(RunFolder(RUN).checkpoints())
    assert (len(steps), steps[0], steps[-1]) == (20, 4, 800) and np.diff(steps).max() <= 2 * 800 / 20


def test_nothing_is_overwritten(tmp_path):
    arguments = [*small_run(tmp_path), "--steps", 32]
    assert "holds no run to resume" in refusal(*arguments, "--resume") and not RUN.exists()
    assert "has its own spec.yaml" in refusal(*arguments, "--out", ".")
    assert "cannot write small.yaml" in refusal(*arguments, "--out", "small.yaml")
    train(*arguments)
    before = files_in(RUN)
    assert "holds a run already; go on with --resume" in refusal(*arguments)
    assert "this is a run of rsl_rl" in refusal("spec.yaml", "--resume", "--trainer", "sb3")
    resume = ["spec.yaml", "--resume", "--steps", 64]
    assert "group policy: history was 1 and is 2" in refusal(*resume, "--set", "observations.policy.history=2")
    Path("wider.yaml").write_text("actor: {hidden_dims: [8]}")
    assert "must keep its networks" in refusal(*resume, "--config", "wider.yaml")
    with RunFolder(RUN).locked():
        assert "another train is running" in refusal(*resume)
    assert files_in(RUN) == before


def test_a_run_keeps_its_overrides_and_what_a_later_call_changes(tmp_path):
    train(*small_run(tmp_path), "--steps", 32, "--set", "episode.length=5")
    first = files_in(RUN)
    train("spec.yaml", "--resume", "--steps", 64)
    train(RUN / "spec.yaml", "--resume", "--steps", 96)
    assert logged(RUN)["episode/episode_length"] == {32: 5, 64: 5, 96: 5} and not list(RUN.glob("*until*"))

    Path("slow.yaml").write_text("algorithm: {schedule: fixed, learning_rate: 1e-6}")
    changed = train("spec.yaml", "--resume", "--steps", 128, "--set", "episode.length=2", "--config", "slow.yaml")
    assert "spec_until_96.yaml" in changed.stderr and logged(RUN)["episode/episode_length"][128] == 2
    assert [(RUN / f"{name}_until_96.yaml").read_bytes() for name in ("spec", "settings")] == [
        first["spec.yaml"],
        first["settings.yaml"],
    ]
    assert torch_entry(RUN / "latest.zip", "runner.pt")["optimizer_state_dict"]["param_groups"][0]["lr"] == 1e-6


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_the_log_forgets_what_is_lost(tmp_path):
    train(*small_run(tmp_path), "--steps", 96)
    for name in ("latest.zip", "step_0000000096.zip"):
        (RUN / name).write_bytes((RUN / name).read_bytes()[:-100])
    resumed = train("spec.yaml", "--resume", "--steps", 64)
    assert "latest.zip is damaged" in resumed.stderr and "goes on from step_0000000032.zip" in resumed.stderr
    assert gradient_steps(RUN / "latest.zip") == 2

    (RUN / "run.json").write_text((RUN / "run.json").read_text().replace('"seed": 0', '"seed": "none"'))
    assert "run.json is damaged" in refusal("spec.yaml", "--resume")
    (RUN / "run.json").write_text((RUN / "run.json").read_text().replace('"version": 1', '"version": 2'))
    assert "upgrade envspec" in refusal("spec.yaml", "--resume")


def test_a_run_that_never_saved_may_begin_again(tmp_path):
    arguments = [*small_run(tmp_path), "--steps", 32]
    train(*arguments)
    for flags in (arguments, ["spec.yaml", "--resume"]):
        for file in RUN.glob("*.zip"):
            file.unlink()
        assert "has no latest.zip" in cli("eval", "spec.yaml", "--policy", RUN).stderr
        assert "starts at step 0, and stops at 32 steps" in train(*flags).stdout


def test_weights_that_have_diverged_are_not_saved(tmp_path):
    train(*small_run(tmp_path, "sb3"), "--steps", 32)
    before = (RUN / "latest.zip").read_bytes()
    assert "has diverged" in refusal("spec.yaml", "--resume", "--steps", 96, "--set", "rewards.scale=1e30")
    assert (RUN / "latest.zip").read_bytes() == before
    train("spec.yaml", "--resume", "--steps", 64)  # the run has not taken that override on


def test_the_merged_spec_finds_its_model_and_its_modules_and_needs_no_parent(tmp_path):
    home = tmp_path / "project" / "robot parts"
    home.mkdir(parents=True)
    shutil.copy(EXAMPLES / "quadruped.xml", home)
    (home / "own_sensors.py").write_text("def height(physics):\n    return physics.qpos[:, 2:3]\n")
    (home / "base.yaml").write_text("""
        version: 1
        name: toy
        env: {kind: mujoco, model: quadruped.xml, reward: {up: height, shove: "shove[0]"}}
        signals: {height: {from: "own_sensors:height"}, shove: {from: param.shove}}
        randomize: {shove: {target: body.com, select: trunk, add: {x: {uniform: [0, 0.01]}, y: 0, z: 0}}}
        episode: {length: 3}
    """)
    small_run(tmp_path)
    Path("project/task.yaml").write_text("extends: robot parts/base.yaml\nepisode: {length: 4}")
    train("project/task.yaml", "--num-envs", 4, "--config", "small.yaml", "--steps", 32, "--out", "project/runs/a")
    assert logged("project/runs/a")["episode/reward/up"][32] > 0
    expected = cli("replay", "project/task.yaml", "--policy", "project/runs/a").stdout
    assert cli("validate", "project").exit_code == 0  # the run's settings.yaml is no spec

    (home / "base.yaml").unlink()
    shutil.move("project", "moved")
    assert cli("replay", "moved/runs/a/spec.yaml", "--policy", "moved/runs/a").stdout == expected != ""


_SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
_SCALARS |= st.sampled_from(["1e-3", "no", "0o7", "~", "<<", "*", "inherited", "1_000", "a: b", "2026-01-01"])


@given(st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(_SCALARS.map(str), inner), max_leaves=8))
def test_data_is_read_back_as_it_was_written(data):
    assert read_value(yaml_text({"data": data}), "text", ()) == ({"data": data}, [])


def test_the_first_releases_run_plays_and_goes_on(tmp_path):
    shutil.copytree(TESTS / "samples" / "run_1", "sample")
    run = Path("sample/run")
    assert document.validate(run / "spec.yaml")[0] == []
    assert cli("replay", run / "spec.yaml", "--policy", run).stdout.startswith("return: ")
    train("sample/spec.yaml", "--out", run, "--resume")
    assert (envspec.load_stats(run).steps, gradient_steps(run / "latest.zip")) == (64, 2)
    assert yaml.safe_load((run / "spec.yaml").read_text())["episode"] == {"length": 5}


@pytest.mark.parametrize("normalizes", [True, False])
def test_rsl_rl_normalizes_only_what_the_spec_does_not(tmp_path, normalizes):
    arguments = small_run(tmp_path)
    body = BODY if normalizes else BODY.replace("policy: {normalize: true, ", "policy: {")
    Path("spec.yaml").write_text(spec_text("gymnasium", body))
    train(*arguments, "--steps", 32)
    saved = torch_entry(RUN / "latest.zip", "runner.pt")
    assert ("obs_normalizer._mean" in saved["actor_state_dict"]) != normalizes
    assert "obs_normalizer._mean" not in saved["critic_state_dict"]
    widths = [saved[f"{role}_state_dict"]["mlp.0.weight"].shape[1] for role in ("actor", "critic")]
    assert widths == [5, 4]
