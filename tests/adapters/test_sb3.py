"""Stable-Baselines3's real trainers, on the examples."""

import json
import runpy

import numpy as np
import pytest
from helpers import END, EXAMPLES, cli, commands
from numpy.testing import assert_array_equal
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.evaluation import evaluate_policy

import envspec
from envspec.adapters import sb3
from envspec.adapters.gymnasium import make_env

pytestmark = pytest.mark.slow


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_ppo_learns_the_randomized_cartpole_and_its_checkpoint_carries_the_statistics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pipeline = envspec.load(EXAMPLES / "cartpole.yaml")
    train, evaluation = sb3.make_pair(pipeline, num_envs=16, num_eval_envs=5, variant="default")
    model = PPO("MlpPolicy", train, n_steps=32, batch_size=256, learning_rate=1e-3, gamma=0.98, gae_lambda=0.8, seed=0)
    keep_best = sb3.SaveCheckpoint("out/cartpole.zip")
    model.learn(60_000, callback=EvalCallback(evaluation, eval_freq=500, callback_on_new_best=keep_best))
    assert evaluation.stats is train.stats
    assert train.stats.observations["policy"].count == model.num_timesteps + 16  # evaluation added nothing
    assert (
        cli(
            "eval", EXAMPLES / "cartpole.yaml", "--policy", "out/cartpole.zip", "--variant", "default", "--episodes", 20
        ).exit_code
        == 0
    )
    assert (
        json.loads((tmp_path / "cartpole_report/results.json").read_text())["results"][0]["return"]["mean"]["value"]
        > 150
    )

    sb3.save(model, "last.zip")
    resumed = sb3.load_model("last.zip", pipeline, num_envs=2)
    assert_array_equal(resumed.get_env().stats.observations["policy"].mean, train.stats.observations["policy"].mean)
    assert PPO.load("last.zip").num_timesteps == model.num_timesteps
    (tmp_path / "other.yaml").write_text((EXAMPLES / "cartpole.yaml").read_text().replace("history: 4", "history: 2"))
    refused = cli("eval", "other.yaml", "--policy", "last.zip")
    assert (refused.exit_code, "pole[0]@t-1 from 8 to 0" in refused.stderr) == (1, True)


def test_maskable_ppo_takes_no_illegal_action_in_training_or_evaluation():
    train, evaluation = sb3.make_pair(envspec.load(EXAMPLES / "taxi.yaml"), num_envs=16, num_eval_envs=5)
    model = MaskablePPO("MlpPolicy", train, n_steps=64, batch_size=256, n_epochs=4, learning_rate=3e-3, seed=0)
    model.learn(10_000, callback=MaskableEvalCallback(evaluation, eval_freq=300))
    for env in (train, evaluation):
        assert env._batch.lanes.upcoming.number.all()  # every lane has played a whole episode
        assert not env._env.errors["illegal_action"].any()
    with pytest.raises(
        envspec.EnvspecError, match="illegal action"
    ):  # the plain helper knows no masks, and is not let off
        evaluate_policy(model, evaluation, deterministic=False)


def test_sac_with_her_takes_steps_on_a_goal_env(example):
    script = example("sb3_her")
    assert script["model"]._n_updates > 900
    assert (script["model"].replay_buffer.sample(256).rewards == 0).any()
    assert (
        envspec.evaluate(script["pipeline"], script["policy"], 50, stats=script["stats"])["default"]
        .metrics["success"]
        .value
        > 0.3
    )


@pytest.mark.parametrize("name", ["cartpole", "hopper_mujoco", "reach"])
def test_sb3s_env_checker_passes(name):
    check_env(make_env(envspec.load(EXAMPLES / f"{name}.yaml")))


def test_the_vec_env_keeps_sb3s_conventions(load):
    train, evaluation = sb3.make_pair(load("gymnasium", "episode: {length: 2}\nrewards: {scale: 5}"), 2)
    train.seed(3)
    train.reset()
    first = train.step(commands(0, 0))[0]
    obs, reward, done, infos = train.step(commands(END, 0))
    assert (first[:, 0].tolist(), obs[:, 0].tolist(), reward.tolist(), done.tolist()) == (
        [1, 1],
        [0, 0],
        [5, 5],
        [True, True],
    )
    assert [
        (i["terminal_observation"][0], i["TimeLimit.truncated"], i["episode"]["r"], i["counter"]) for i in infos
    ] == [(2, False, 2, 12), (2, True, 2, 12)]
    assert (train.has_attr("action_masks"), train.has_attr("goal"), train.env_method("render", indices=1)) == (
        False,
        True,
        ["step 0"],
    )
    assert_array_equal(evaluation.reset(), evaluation._env.reset(seed=3)[0])  # the model's seed reaches the eval env


def test_groups_stay_sorted_and_the_actor_can_be_kept_from_the_critics(load):
    body = "episode: {length: 3}\nobservations: {policy: {terms: [{name: t, from: time}]}, critic: {terms: [{name: o, from: obs}]}}"
    pipeline = load("gymnasium", body, "Game")
    with pytest.warns(UserWarning, match="critic"):
        both, _ = sb3.make_pair(pipeline)
    assert list(both.reset()) == list(both.observation_space) == ["critic", "policy"]
    model = RecurrentPPO("MlpLstmPolicy", sb3.make_pair(pipeline, 2, group="policy")[0], n_steps=8, batch_size=8).learn(
        16
    )
    policy, stats = sb3.to_policy(model)
    assert policy.act({"policy": np.zeros((5, 1))}, None, None, None)[1][0].shape[0] == 5
    assert envspec.evaluate(pipeline, policy, 3, stats=stats)["default"].mean.value == 3


@pytest.mark.parametrize("size", [32, 10])
def test_the_mask_never_takes_the_observations_place_in_sb3(load, size):
    train, _ = sb3.make_pair(load("gymnasium", "actions: {mask: {from: obs.action_mask}}", "MaskLast", size=size))
    assert train.reset()[0].tolist() == list(range(size))
    assert train.env_method("action_masks")[0].tolist() == [0, 1] * 5
    both, _ = sb3.make_pair(load("gymnasium", "", "MaskLast", size=size))
    assert list(both.reset()) == list(both.observation_space) == ["action_mask", "observations"]


def test_each_lane_gets_its_own_reset_options(load):
    train, _ = sb3.make_pair(load("gymnasium", "tasks: {from: 'host_envs:goals'}", "Point"), 2)
    for options, tasks in (([{"tasks": 0}, {"tasks": 3, "x": 0.7}], [0, 3]), ({"tasks": [2, 1], "x": 0.7}, [2, 1])):
        train.set_options(options)
        starts = train.reset()[:, 0]
        assert [info["task"] for info in train.reset_infos] == tasks
        assert (starts > 0.5).tolist() == [isinstance(options, dict), True]
    train.set_options([{}, {"tasks": 1}])
    with pytest.raises(envspec.EnvspecError, match="only some lanes"):
        train.reset()
