"""SB3's own ways to save and load carry the statistics, and reading a policy runs none of a file's pickles."""

import base64
import copy
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from bare_models import spec, task
from helpers import TESTS, cli
from numpy.testing import assert_allclose, assert_array_equal
from sb3_contrib import ARS, TQC, CrossQ
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecMonitor

import envspec
from envspec import EnvspecError
from envspec.adapters import sb3
from envspec.adapters.gymnasium import make_env

pytestmark = pytest.mark.slow

RAW = """
env: {reward: {calm: "-square(action[0])"}}
episode: {length: 5}
actions: {range: [-1, 1]}
start: {x: {target: joint.position, add: {uniform: [-1, 1]}}}
randomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}
observations: {policy: {terms: [{name: x, from: joint.position, offset: -5, scale: 20}]}}
"""
BODY = RAW.replace("policy: {", "policy: {normalize: true, ")
BODY += "curriculum: {ramp: {of: m, schedule: [{step: 0, level: 0}, {step: 200, level: 1}]}}"
BRIEF = {"n_steps": 5, "batch_size": 10, "n_epochs": 1, "device": "cpu"}


class OwnActivation(torch.nn.Tanh):
    pass


def new_env(body=BODY, **options):
    return sb3.make_pair(task(body), 2, **options)[0]


def mean_of(stats):
    return stats.observations["policy"].mean


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run of 100 steps that never called envspec's `save`, and the folder of its files."""
    folder = tmp_path_factory.mktemp("sb3")
    train, evaluation = sb3.make_pair(task(BODY), 2)
    callbacks = [
        CheckpointCallback(20, str(folder)),
        EvalCallback(evaluation, eval_freq=30, n_eval_episodes=1, best_model_save_path=str(folder), verbose=0),
    ]
    options = {"activation_fn": torch.nn.ReLU, "net_arch": [8]}
    model = PPO("MlpPolicy", train, policy_kwargs=options, **BRIEF).learn(100, callbacks)
    model.save(folder / "last")
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec(BODY)))
    return model, folder


def test_a_stream_is_loaded_wherever_it_stands(trained):
    model, _ = trained
    stream = io.BytesIO()
    model.save(stream)
    assert_array_equal(mean_of(PPO.load(stream, env=new_env()).env.stats), mean_of(model.env.stats))


def test_a_deep_copy_of_the_parameters_keeps_their_statistics(trained):
    model, _ = trained
    other = PPO("MlpPolicy", new_env(), policy_kwargs=model.policy_kwargs, **BRIEF)
    other.set_parameters(copy.deepcopy(model.get_parameters()))
    assert_array_equal(mean_of(other.env.stats), mean_of(model.env.stats))


def test_load_sets_any_attribute_of_a_model_on_another_env(tmp_path):
    PPO("MlpPolicy", "CartPole-v1", **BRIEF).save(tmp_path / "pole")
    assert PPO.load(tmp_path / "pole", algorithm="mine").algorithm == "mine"


def rewritten(file, out, change):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(out, "w") as new:
        entries = {name: old.read(name) for name in old.namelist()}
        change(entries)
        for name, content in entries.items():
            new.writestr(name, content)
    return out


def test_the_files_of_save_and_of_the_callbacks_have_the_statistics_of_their_moment(trained):
    for name, steps in {"last": 100, "rl_model_40_steps": 40, "best_model": 60}.items():
        stats = envspec.load_stats(trained[1] / f"{name}.zip")
        assert (stats.steps, stats.observations["policy"].count) == (steps, steps + 2)


@pytest.mark.parametrize("way", ["load", "wrapped", "stream", "set_env", "saved again"])
def test_a_loaded_model_goes_on_with_the_statistics_and_the_levels(trained, way):
    first, folder = trained
    env, file = new_env(), folder / "last"
    if way == "saved again":
        PPO.load(file).save(file := folder / "again.zip")
    if way == "set_env":
        model = PPO.load(file)
        model.set_env(env)
    else:
        file = io.BytesIO(file.with_suffix(".zip").read_bytes()) if way == "stream" else file
        model = PPO.load(file, env=VecMonitor(env) if way == "wrapped" else env)
    assert_array_equal(mean_of(env.stats), mean_of(first.get_env().stats))
    model.learn(10)
    assert env.levels["m"] == pytest.approx((0.55, 0.55))


def test_weights_alone_bring_their_moments_and_no_levels(trained, tmp_path):
    first, folder = trained
    ways = [
        lambda env: PPO("MlpPolicy", env, policy_kwargs=first.policy_kwargs).set_parameters(str(folder / "last")),
        lambda env: PPO("MlpPolicy", env, policy_kwargs=first.policy_kwargs).set_parameters(first.get_parameters()),
    ]
    envs = [new_env(), new_env(), new_env(resume=False)]
    for way, env in zip([*ways, lambda env: PPO.load(folder / "last", env)], envs, strict=True):
        way(env)
        assert_array_equal(mean_of(env.stats), mean_of(first.get_env().stats))
        assert env.levels["m"] == (0, 0)
    torch.save(first.get_parameters(), tmp_path / "parameters.pt")
    assert torch.load(tmp_path / "parameters.pt", weights_only=True).keys() == first.get_parameters().keys()

    source = ARS("LinearPolicy", new_env())
    source.get_env().reset()
    source.save(tmp_path / "ars.zip")
    ARS("LinearPolicy", env := new_env()).set_parameters(str(tmp_path / "ars.zip"))
    assert_array_equal(mean_of(env.stats), mean_of(source.get_env().stats))


def test_evaluate_policy_shows_a_model_its_own_statistics_and_then_gives_the_pairs_back(trained):
    first, folder = trained
    policy, stats = sb3.to_policy(first)
    expected = envspec.evaluate(task(BODY), policy, 1, stats=stats, seed=3)["default"].mean.value
    train, evaluation = sb3.make_pair(task(BODY))
    for model in (PPO.load(folder / "last"), first):
        evaluation.seed(3)
        assert evaluate_policy(model, evaluation, 1)[0] == pytest.approx(expected, rel=1e-4)
    evaluation.reset()
    assert evaluation.stats is train.stats


def test_a_file_without_statistics_or_of_another_layout_is_refused(trained, tmp_path):
    first, folder = trained
    bare = rewritten(folder / "last.zip", tmp_path / "bare.zip", lambda entries: entries.pop("envspec.json"))
    with pytest.raises(EnvspecError, match=r"holds no envspec statistics.*stats="):
        PPO.load(bare, new_env())
    with pytest.raises(EnvspecError, match="scale was"):
        PPO.load(folder / "last", new_env(BODY.replace("scale: 20", "scale: 2")))
    assert PPO.load(bare, new_env(stats=first.get_env().stats)).num_timesteps == 100


def test_behind_a_refused_wrapper_the_own_save_works_and_the_policy_is_refused(tmp_path):
    PPO("MlpPolicy", VecFrameStack(new_env(), 2), **BRIEF).learn(10).save(tmp_path / "stacked.zip")
    assert PPO.load(tmp_path / "stacked.zip", VecFrameStack(new_env(), 2)).get_env().unwrapped.stats.steps == 10
    with pytest.raises(EnvspecError, match="the spec's `history`"):
        sb3.load(tmp_path / "stacked.zip")


def test_a_model_on_another_env_is_saved_as_sb3_saves_it(tmp_path):
    A2C("MlpPolicy", "CartPole-v1").save(tmp_path / "plain")
    assert "envspec.json" not in zipfile.ZipFile(tmp_path / "plain.zip").namelist()
    assert A2C.load(tmp_path / "plain").action_space.n == 2


class Touching:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def with_other_pickles(file, folder, spare=()):
    def change(entries):
        data = json.loads(entries["data"])
        for key, item in data.items():
            if isinstance(item, dict) and ":serialized:" in item and key not in spare:
                item[":serialized:"] = base64.b64encode(pickle.dumps(Touching(folder / "ran"))).decode()
        entries["data"] = json.dumps(data)

    return rewritten(file, folder / "changed.zip", change)


def test_the_commands_read_sb3s_own_policy_and_run_no_pickle(trained, tmp_path):
    model, folder = trained
    file = with_other_pickles(folder / "last.zip", tmp_path)
    obs = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)
    assert_array_equal(sb3.load(file)[0](obs), model.predict(obs, deterministic=True)[0])
    for command in (["eval", "--episodes", 2, "--out", tmp_path], ["export", "--out", tmp_path / "policy.onnx"]):
        result = cli(command[0], folder / "spec.yaml", "--policy", file, *command[1:])
        assert result.exit_code == 0 and "trust" not in result.stderr, result.output
    assert not (tmp_path / "ran").exists()


def test_a_released_file_gives_only_its_spaces_from_its_pickles(tmp_path):
    released = TESTS / "samples/v1/sb3.zip"
    policy, _ = sb3.load(with_other_pickles(released, tmp_path, ("observation_space", "action_space")))
    model = PPO.load(released)
    obs = model.observation_space.sample()
    assert_array_equal(policy(obs), model.predict(obs, deterministic=True)[0])
    with pytest.raises(EnvspecError, match=r"damaged.*a space names"):
        sb3.load(with_other_pickles(released, tmp_path))
    assert not (tmp_path / "ran").exists()


def test_the_commands_say_when_a_policy_needs_its_pickles(trained, tmp_path):
    model = PPO("MlpPolicy", new_env(), policy_kwargs={"activation_fn": OwnActivation}, **BRIEF).learn(10)
    model.save(file := tmp_path / "own.zip")
    for command in (["eval", "--episodes", 2, "--out", tmp_path], ["export", "--out", tmp_path / "policy.onnx"]):
        result = cli(command[0], trained[1] / "spec.yaml", "--policy", file, *command[1:])
        assert result.exit_code == 0 and "runs its pickles, for its activation_fn" in result.stderr, result.output


SQUASHING = [
    *((algorithm, {"buffer_size": 1}) for algorithm in (SAC, TD3, DDPG, TQC, CrossQ)),
    (PPO, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
    (ARS, {}),
]


@pytest.mark.parametrize(("algorithm", "options"), SQUASHING)
def test_an_algorithm_that_would_stretch_the_scale_away_is_refused_until_there_is_a_range(algorithm, options, tmp_path):
    for key in ("scale", "offset"):
        env = new_env(f"actions: {{{key}: 0.5, clip: [-1, 1]}}")
        with pytest.raises(EnvspecError, match=rf"undo actions\.{key}.*actions\.range"):
            algorithm("MlpPolicy", env, **options).learn(2)
    model = algorithm("MlpPolicy", new_env("actions: {scale: 0.05, range: [-1, 1]}"), **options)
    model.save(tmp_path / "model.zip")
    obs = np.full((1, *model.observation_space.shape), 3, np.float32)
    assert_allclose(sb3.load(tmp_path / "model.zip")[0](obs), model.predict(obs, deterministic=True)[0], atol=1e-6)


def test_ppo_takes_a_scale_but_needs_bounds_and_her_needs_a_goal_env():
    PPO("MlpPolicy", new_env("actions: {scale: 0.05, clip: [-1, 1]}"), **BRIEF).learn(10)
    with pytest.raises(EnvspecError, match=r"PPO needs an action space with bounds.*actions\.range"):
        PPO("MlpPolicy", VecMonitor(new_env("")))
    group = {"terms": [{"name": "x", "from": "joint.position"}]}
    groups = dict.fromkeys(("observation", "achieved_goal", "desired_goal"), group)
    env = new_env(json.dumps({"observations": groups, "actions": {"range": [-1, 1]}}))
    with pytest.raises(EnvspecError, match="`compute_reward`, and the kind mujoco has none"):
        SAC("MultiInputPolicy", env, replay_buffer_class=HerReplayBuffer, buffer_size=9).learn(2)


def test_a_gymnasium_env_without_statistics_does_not_take_trained_weights(trained):
    model, folder = trained
    with pytest.raises(EnvspecError, match="make_pair, or make this env with that run's stats="):
        PPO.load(folder / "last", env=make_env(task(BODY)))
    PPO.load(folder / "last", env=make_env(task(BODY), stats=model.env.stats))


def test_sac_does_not_undo_the_scale_of_a_gymnasium_env():
    env = make_env(task("actions: {scale: 0.05, clip: [-1, 1]}"))
    with pytest.raises(EnvspecError, match=r"would undo actions\.scale"):
        SAC("MlpPolicy", env, buffer_size=1)
