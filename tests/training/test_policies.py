"""`zero` and `--stats`, wherever `--policy` is taken."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import EXAMPLES, cli
from runs import small_run, train

import envspec
from envspec.adapters.loading import load_policy
from envspec.engines.random_policy import zero_policy
from envspec.stages.moments import Moments


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def controls(file):
    session = onnxruntime.InferenceSession(file)
    inputs = {each.name: np.zeros((3, *each.shape[1:]), np.float32) for each in session.get_inputs()}
    return session.run(["control"], inputs)[0]


def test_zero_is_the_action_nearest_to_zero_or_the_first_legal_choice():
    keys = np.zeros((2, 2), np.uint32)
    nested = spaces.Dict(push=spaces.Box(np.float32([-1, 2]), np.float32([1, 3])), turn=spaces.Discrete(3, start=1))
    action = zero_policy(nested)(None, key=keys)
    assert (action["push"].tolist(), action["turn"].tolist()) == ([[0, 2]] * 2, [1, 1])
    mask = np.array([[0, 1, 0, 0, 1], [1, 1, 0, 1, 1]], bool)
    assert zero_policy(spaces.MultiDiscrete([2, 3]))(None, mask, keys).tolist() == [[1, 2], [0, 1]]


def test_zero_needs_no_statistics_and_obeys_a_mask():
    for name in ("cartpole", "taxi"):  # an illegal action is an error in Taxi
        assert cli("replay", EXAMPLES / f"{name}.yaml", "--policy", "zero").stdout.startswith("return: ")
    assert "no one action is always legal" in cli("export", EXAMPLES / "taxi.yaml", "--policy", "zero").stderr
    assert "random cannot be exported" in cli("export", EXAMPLES / "taxi.yaml", "--policy", "random").stderr


@pytest.mark.slow
def test_the_graph_of_zero_gives_the_offset(write):
    spec = write("gymnasium", "episode: {length: 9}\nactions: {offset: 0.25}")
    assert cli("export", spec, "--policy", "zero").exit_code == 0
    assert controls("policy.onnx").tolist() == [[0.25, 0.25]] * 3


@pytest.mark.slow
def test_an_export_takes_other_statistics(tmp_path):
    from envspec.adapters import rsl_rl

    train(*small_run(tmp_path), "--steps", 32)
    policy, own = rsl_rl.load(Path("runs/toy"))
    shifted = Moments.of(np.full(5, 2.0), np.ones(5), 9)
    envspec.save_stats("other.json", replace(own, observations=own.observations | {"policy": shifted}))
    assert cli("export", "spec.yaml", "--policy", "runs/toy", "--stats", "other.json").exit_code == 0
    np.testing.assert_allclose(controls("policy.onnx"), policy(np.full((3, 5), -2, np.float32)), atol=1e-5)


@pytest.mark.slow
def test_a_checkpoint_that_is_replaced_as_it_is_read_gives_weights_and_statistics_of_one_step(tmp_path, monkeypatch):
    from envspec.adapters.rsl_rl import checkpoints

    train(*small_run(tmp_path), "--steps", 64)
    obs = np.ones((1, 5), np.float32)
    expected = load_policy("runs/toy")[0](obs)
    stored_actor = checkpoints.stored_actor

    def after_a_save(path, checkpoint):
        shutil.copy("runs/toy/step_0000000032.zip", "runs/toy/latest.zip")
        return stored_actor(path, checkpoint)

    monkeypatch.setattr(checkpoints, "stored_actor", after_a_save)
    policy, stats = load_policy("runs/toy")
    assert stats.steps == 64 and (policy(obs) == expected).all()
