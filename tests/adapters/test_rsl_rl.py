"""The rsl_rl adapter, with the stock runner, on both engines."""

import os
import pickle
import zipfile

import numpy as np
import pytest
import torch
import yaml
from bare_models import spec, task
from helpers import Rig, cli
from numpy.testing import assert_allclose, assert_array_equal
from rsl_rl.models import RNNModel
from rsl_rl_runners import runner_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import envspec
from envspec.adapters import rsl_rl

pytestmark = pytest.mark.slow

AIM = """
env:
  reward: {aim: "-square(action[0] - goal.x)"}
  terminations: {wild: "action[1] > 2"}
commands: {goal: {values: {x: {uniform: [-1, 1]}}}}
episode: {length: 8}
rewards: {scale: 0.1}
observations:
  policy: {normalize: true, terms: [{name: goal, from: command.goal, offset: -5, scale: 20}]}
  critic: {terms: [{name: goal, from: command.goal}, {name: time, from: time}]}
"""


def on_cpu(values):
    """A JAX env gives tensors on its own device, which NumPy does not take from a GPU."""
    if isinstance(values, dict):
        return {key: on_cpu(each) for key, each in values.items()}
    return tuple(map(on_cpu, values)) if isinstance(values, tuple) else values.cpu()


def test_the_env_shows_what_the_engine_does_and_never_changes_what_it_gave(backend):
    pipeline = task(AIM, backend=backend)
    env, rig = rsl_rl.make_env(pipeline, 5, seed=3), Rig(pipeline, 5, seed=3)
    kept, ends = [(env.get_observations(), rig.first.obs)], np.zeros(2)
    for action in np.random.default_rng(0).normal(0, 1.5, (20, 5, 2)).astype(np.float32):
        view, step = rig.step(action), env.step(torch.from_numpy(action))
        obs, reward, done, extras = on_cpu(step)
        kept += [(step[0], view.obs), (env.get_observations(), view.obs), (extras["final_obs"][done], {k: v[view.done] for k, v in view.final_obs.items()})]  # fmt: skip
        assert_allclose([reward, done, extras["time_outs"]], [view.reward, view.done, view.truncated], 1e-6)
        assert_array_equal(env.episode_length_buf.cpu(), obs["critic"][:, 1])
        assert ("raw_return" in extras["log"]) == view.done.any()
        if view.done.any():
            assert_allclose(extras["log"]["raw_return"], view.episode_return[view.done], 1e-5)
            assert_array_equal(extras["log"]["ended/wild"], view.terminated[view.done])
        ends += view.terminated.sum(), view.truncated.sum()
    assert ends.all()
    for found, expected in kept:
        assert sorted(found.keys()) == ["critic", "policy"]
        for name, values in expected.items():
            assert_allclose(found[name].cpu(), values, 1e-5, 1e-5)


def test_a_step_on_jax_passes_few_arrays_compiles_once_and_fetches_its_log_only_when_that_is_read():
    env = rsl_rl.make_env(task(AIM, backend="mjx"), 3)
    logs = [env.step(torch.zeros(3, 2))[3]["log"] for _ in range(9)]
    assert len(env._batch._flat.arrays) <= 4 and env._batch._step._cache_size() == 1
    assert not any("data" in vars(log) for log in logs)
    assert ["raw_return" in log for log in logs] == [False] * 7 + [True, False]
    assert dict(logs[7]).keys() == pickle.loads(pickle.dumps(logs[7])).keys() >= {"raw_return", "errors/nan"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, "false"),
        ({"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}, "true"),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": ".5"}, None),
    ],
)
def test_jax_leaves_room_on_the_card_unless_the_user_has_chosen(given, expected, monkeypatch):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("XLA_PYTHON")} | given
    monkeypatch.setattr(os, "environ", variables)
    task(AIM, backend="mjx")
    assert variables.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected


def test_a_runner_staggers_the_episodes_and_those_cut_short_enter_no_log(backend):
    env = rsl_rl.make_env(task(AIM, backend=backend), 3)
    env.episode_length_buf = torch.tensor([7, 5, 0])
    assert env.episode_length_buf.tolist() == [7, 5, 0]
    steps = [on_cpu(env.step(torch.zeros(3, 2))) for _ in range(11)]
    time_outs = np.array([extras["time_outs"] for *_, extras in steps])
    assert [(np.flatnonzero(lane) + 1).tolist() for lane in time_outs.T] == [[1, 9], [3, 11], [8]]
    assert [step for step, (*_, extras) in enumerate(steps, 1) if "raw_return" in extras["log"]] == [9, 11]
    assert steps[0][0]["critic"][:, 1].tolist() == [0, 1, 1]  # `time` stays true


def test_the_stock_runner_learns_logs_the_metrics_and_saves_what_eval_reads(backend, tmp_path):
    (path := tmp_path / "aim.yaml").write_text(yaml.safe_dump(spec(AIM)))
    runner = runner_of(
        rsl_rl.make_env(task(AIM, backend=backend), 32), tmp_path / "log", critic={"obs_normalization": True}
    )
    runner.learn(25, init_at_random_ep_len=True)
    events = EventAccumulator(str(tmp_path / "log")).Reload()
    returns, aims, shaped = ([e.value for e in events.Scalars(tag)] for tag in ("Episode/raw_return", "reward/aim", "Training/mean_reward"))  # fmt: skip
    assert_allclose(returns, aims, 1e-5)
    assert returns[0] < 3 * returns[-1] < 0 and shaped[-1] == pytest.approx(0.1 * returns[-1], rel=0.5)

    rsl_rl.save(runner, tmp_path / "aim.zip")
    result = cli("eval", path, "--policy", tmp_path / "aim.zip", "--episodes", 20, "--out", tmp_path / "report", "--threshold", -0.3)  # fmt: skip
    assert result.exit_code == 0, result.output
    policy, stats = rsl_rl.load(tmp_path / "aim.zip", pipeline := envspec.load(path))
    assert stats.observations["policy"].mean == pytest.approx(100, abs=2)
    seen = pipeline.make_runtime(stats).observe({"goal": 0.7})
    assert policy(seen[None])[0, 0] == pytest.approx(0.7, abs=0.2)

    resumed = runner_of(rsl_rl.make_env(pipeline, 4, stats=stats), critic={"obs_normalization": True})
    with zipfile.ZipFile(tmp_path / "aim.zip") as entries, entries.open("runner.pt") as own:
        resumed.load(own)
    assert resumed.current_learning_iteration == 24
    assert_array_equal(rsl_rl.to_policy(resumed)[0](seen[None]), policy(seen[None]))
    with pytest.raises(envspec.EnvspecError, match="scale"):
        rsl_rl.load(tmp_path / "aim.zip", task(AIM.replace("scale: 20", "scale: 2")))


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_a_recurrent_actor_with_its_own_normalizer_acts_as_in_the_runner(cell, tmp_path):
    pipeline = task(AIM.replace("normalize: true, ", ""))
    actor = {
        "class_name": RNNModel,
        "rnn_type": cell,
        "rnn_hidden_dim": 6,
        "rnn_num_layers": 2,
        "obs_normalization": True,
    }
    runner = runner_of(
        rsl_rl.make_env(pipeline, 4), actor=actor, critic={"class_name": "RNNModel", "rnn_hidden_dim": 6}
    )
    runner.learn(2)
    generator = torch.get_rng_state()
    rsl_rl.save(runner, tmp_path / "rnn.zip")
    assert torch.equal(generator, torch.get_rng_state()) and runner.alg.get_policy().training
    policy, stats = rsl_rl.load(tmp_path / "rnn.zip")

    env, theirs, total = rsl_rl.make_env(pipeline, 3, "default"), runner.get_inference_policy(), 0
    theirs.reset()
    with torch.inference_mode():
        for _ in range(8):
            total += env.step(theirs(env.get_observations()))[1]
    assert_allclose(envspec.evaluate(pipeline, policy, 3, stats=stats)["default"].episodes.returns, total, 1e-4)


def test_normalizing_twice_is_refused_before_any_step(tmp_path):
    runner = runner_of(env := rsl_rl.make_env(task(AIM), 2), actor={"obs_normalization": True})
    for call in (lambda: runner.learn(1), lambda: rsl_rl.save(runner, tmp_path / "twice.zip")):
        with pytest.raises(envspec.EnvspecError, match="group policy, and rsl_rl's actor would do so again"):
            call()
    assert env.episode_length_buf.tolist() == [0, 0] and not (tmp_path / "twice.zip").exists()


def test_a_wrapped_env_of_either_engine_gives_its_own_observation_as_the_policys(load, kind):
    pipeline = load(kind, "episode: {length: 3, stagger: true}")
    env, rig = rsl_rl.make_env(pipeline, 4), Rig(pipeline, 4)
    assert env.episode_length_buf.any()
    for _ in range(5):
        view, (obs, _, done, _) = rig.step(), on_cpu(env.step(torch.zeros(4, 2)))
        assert_allclose(obs["policy"], view.obs, 1e-6)
        assert_array_equal(done, view.done)


def test_discrete_actions_and_actions_of_another_shape_are_refused(load):
    with pytest.raises(envspec.EnvspecError, match="only continuous actions"):
        rsl_rl.make_env(load("gymnasium", env="Game"), 2)
    with pytest.raises(envspec.EnvspecError, match=r"shape \(2, 3\), and must have \(3, 2\)"):
        rsl_rl.make_env(task(), 3).step(torch.zeros(2, 3))


def test_a_recurrent_actor_is_refused_where_it_would_have_to_remember_a_trial():
    trials = "randomize: {m: {target: body.mass, per: task, scale: {uniform: [1, 2]}}}\ntasks: {train: 2, test: 2, episodes: 2}"
    runner = runner_of(rsl_rl.make_env(task(AIM + trials), 2), actor={"class_name": "RNNModel", "rnn_hidden_dim": 2})
    with pytest.raises(envspec.EnvspecError, match="clears a recurrent actor's state after each episode"):
        runner.learn(1)
