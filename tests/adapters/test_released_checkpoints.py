"""Pickles that the first release wrote still load, and give what they gave then.

A pickle names the module and the class of each object in it, and holds its attributes by name. The files in
`samples/v1/pickles` were written by the first release, and must never be written again. SB3's and Brax's checkpoints
pickle nothing of envspec's; `test_promises.py` loads those. garage's sample is loaded by `tests/garage`.
"""

import importlib
import json
import os
import pickle
import shutil

# Ray reads these when it is imported. The last keeps it from ever starting by itself in this process.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_AUTO_CONNECT="0")

import numpy as np
import pytest
from helpers import TESTS
from numpy.testing import assert_allclose, assert_array_equal
from released_values import moments, numbers, rollout

import envspec

PICKLES = TESTS / "samples/v1/pickles"
STORED = json.loads((PICKLES / "values.json").read_text())


def unpickled(name):
    return pickle.loads((PICKLES / f"{name}.pkl").read_bytes())


def assert_as_stored(found, stored):
    assert_allclose(found, stored, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["every_key", "robot", "doors"])
def test_a_pipeline_makes_the_same_training_env_and_can_be_pickled_again(name):
    pipeline, stored = unpickled(f"{name}_pipeline"), STORED[name]
    assert (pipeline.layout.fingerprint, list(pipeline.variants)) == (stored["fingerprint"], stored["variants"])
    assert_as_stored(rollout(pipeline), stored["training"])
    assert_as_stored(rollout(pickle.loads(pickle.dumps(pipeline))), stored["training"])


def test_statistics_normalize_a_variant_of_an_old_pipeline_and_of_a_new_one(tmp_path):
    stats = unpickled("stats")
    assert_as_stored(moments(stats), STORED["stats"])
    for pipeline in (unpickled("every_key_pipeline"), envspec.load(TESTS / "samples/every_key.yaml")):
        assert_as_stored(rollout(pipeline, "heavy", stats), STORED["every_key"]["heavy"])
    envspec.save_stats(tmp_path / "stats.json", stats)
    assert_as_stored(moments(envspec.load_stats(tmp_path / "stats.json")), STORED["stats"])


def test_a_layout_makes_the_same_runtime():
    layout = unpickled("layout")
    assert layout == envspec.load(TESTS / "samples/every_key.yaml").layout
    assert layout.fingerprint == STORED["every_key"]["fingerprint"]
    runtime = envspec.Runtime(layout, unpickled("stats"))
    found = [runtime.observe({"speed": [0.1] * 6, "angles": [0.2, 0.3]}), runtime.act([1, 2, -1])]
    assert_as_stored(numbers(found), STORED["runtime"])


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """The folder that RLlib's `save_to_path` wrote after one iteration of PPO on the `doors` pipeline."""
    folder = tmp_path_factory.mktemp("checkpoint")
    shutil.unpack_archive(PICKLES / "rllib_checkpoint.zip", folder)
    return folder


@pytest.mark.slow
def test_every_pickle_in_an_rllib_checkpoint_loads(checkpoint):
    # RLlib itself only logs a pickle that does not load, and goes on with its defaults.
    paths = list(checkpoint.rglob("*.pkl"))
    assert len(paths) > 20
    for path in paths:
        pickle.loads(path.read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize(("part", "length"), [("env_runner", 5), ("eval_env_runner", 3)])
def test_an_rllib_runner_comes_back_with_its_statistics_and_its_masked_policy(checkpoint, part, length):
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    from envspec.adapters.rllib.policy import module_policy

    runner = SingleAgentEnvRunner.from_checkpoint(checkpoint / part)
    stats = runner.env.unwrapped.stats
    assert_as_stored(moments(stats), STORED["rllib"]["stats"])

    runner.module.restore_from_path(checkpoint / "learner_group/learner/rl_module/default_policy")
    obs, info = runner.setup.pipeline.make_eval("short", 8, stats=stats).reset(seed=0)
    policy = module_policy(runner.module, runner.setup, runner.config)
    assert_array_equal(numbers(policy(obs, info["action_mask"])), STORED["rllib"]["actions"])

    (episode,) = runner.sample(num_episodes=1)
    assert len(episode) == length
    assert list(runner.env.unwrapped.get_attr("illegal")) == [0]


@pytest.mark.slow
def test_an_rllib_config_with_every_key_trains_and_evaluates_from_its_statistics():
    from ray.rllib.algorithms.ppo import PPOConfig

    config = PPOConfig.from_state(unpickled("rllib_every_key_config"))
    evaluation = config.env_runner_cls(config=config.get_evaluation_config_object(), worker_index=0)
    assert_as_stored(numbers(evaluation.env.reset()[0]), STORED["rllib_every_key"])
    training = config.env_runner_cls(config=config, worker_index=0)
    assert_as_stored(moments(training.env.unwrapped.stats), STORED["stats"])
    assert len(training.sample(num_episodes=1)) == 1
    assert "distance" in training.get_metrics()["metrics"]


@pytest.mark.slow
def test_an_rllib_runner_of_the_third_release_comes_back_with_its_statistics(tmp_path):
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    samples = TESTS / "samples/v0.3"
    shutil.unpack_archive(samples / "rllib_runner.zip", tmp_path)
    runner = SingleAgentEnvRunner.from_checkpoint(tmp_path)
    found = runner.env.unwrapped.stats.observations["policy"]
    assert_as_stored([found.count, *found.mean], json.loads((samples / "values.json").read_text())["rllib"])
    (episode,) = runner.sample(num_episodes=1)
    assert len(episode) == 5


@pytest.mark.slow
@pytest.mark.parametrize(("trainer", "name"), [("rsl_rl", "model_1.pt"), ("sb3", "sb3.zip")])
def test_a_trainers_own_file_gives_its_policy_and_its_statistics(trainer, name):
    folder = TESTS / "samples/own_checkpoints"
    stored = json.loads((folder / "values.json").read_text())[name]
    policy, stats = importlib.import_module(f"envspec.adapters.{trainer}").load(folder / name)
    assert_as_stored(policy(np.array([0.5, -1], np.float32)), stored["action"])
    assert_as_stored(stats.observations["policy"].mean, stored["mean"])
    assert (stats.steps, stats.levels["m"][0]) == (stored["steps"], stored["level"])
