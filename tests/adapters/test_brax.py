"""Brax's own trainers, unmodified."""

import functools
import json

import jax
import jax.numpy as jnp
import jax_envs
import numpy as np
import pytest
from brax.envs import training as stock
from brax.training.agents.ppo import train as ppo
from brax.training.agents.sac import train as sac
from helpers import END, EXAMPLES, cli, commands
from numpy.testing import assert_allclose

import envspec
from envspec.adapters import brax

GROUPS = """
episode: {length: 4}
randomize: {mass: {target: body.mass, scale: {uniform: [0.5, 2]}}}
rewards: {scale: 10}
metrics: {peak: {from: "obs[0]", reduce: max}}
observations:
  policy: {normalize: {clip: 3}, terms: [{name: seen, from: "obs[0:3]"}, {name: constant, from: "info.friction[0]"}]}
  critic: {terms: [{name: mass, from: param.mass}]}
eval: {short: {episode: {length: 2}}}
"""
SMALL = {"policy_hidden_layer_sizes": (32, 32), "value_hidden_layer_sizes": (32, 32)}


@pytest.mark.slow
@pytest.mark.smoke
@pytest.mark.long
def test_ppo_learns_and_its_checkpoint_can_be_evaluated(tmp_path):
    pipeline, returns = envspec.load(EXAMPLES / "pendulum.yaml"), []
    training = brax.ppo(pipeline, **SMALL)
    settings = {
        "num_envs": 64,
        "batch_size": 16,
        "num_minibatches": 4,
        "num_updates_per_batch": 4,
        "learning_rate": 1e-3,
    }
    _, params, _ = ppo.train(
        **training.arguments,
        **settings,
        num_timesteps=50_000,
        discounting=0.97,
        reward_scaling=0.1,
        max_grad_norm=1.0,
        num_evals=5,
        num_eval_envs=16,
        progress_fn=lambda _, metrics: returns.append(metrics["eval/episode_reward"]),
    )
    assert returns[-1] > 5 * returns[0]
    training.save(tmp_path / "policy.zip", params)
    arguments = ("--policy", tmp_path / "policy.zip", "--episodes", 16, "--variant", "default", "--out", tmp_path)
    assert cli("eval", EXAMPLES / "pendulum.yaml", *arguments).exit_code == 0
    assert json.loads((tmp_path / "results.json").read_text())["results"][0]["return"]["mean"]["value"] > 5 * returns[0]


@pytest.mark.slow
def test_training_normalizes_once_leaks_nothing_and_moves_to_the_other_engine(load, tmp_path):
    pipeline = load("brax", GROUPS + "wrappers: [{factory: 'jax_envs:Bonus'}]")
    training = brax.ppo(pipeline, "short", activation="relu", **SMALL)
    with jax.checking_leaks():
        make_policy, params, metrics = ppo.train(
            **training.arguments,
            num_timesteps=320,
            num_envs=8,
            batch_size=8,
            num_minibatches=1,
            num_eval_envs=4,
            bootstrap_on_timeout=True,
        )
    assert [metrics[f"eval/{name}"] for name in ("episode_reward", "avg_episode_length", "episode_peak")] == [4, 2, 2]
    assert params[1]["params"]["hidden_0"]["kernel"].shape[0] == 4
    assert params[2]["params"]["hidden_0"]["kernel"].shape[0] == 1

    training.save(tmp_path / "policy.zip", params)
    policy, stats = brax.load(tmp_path / "policy.zip", on_host := load("gymnasium", GROUPS))
    moments = stats.observations["policy"]
    assert (list(stats.observations), moments.count) == (["policy"], 320)
    assert_allclose([moments.mean[0], moments.variance[0]], [1.5, 1.25], rtol=1e-4)
    # A column that was constant in training is clipped, where Brax's own formula would give 100,000.
    raw = {"policy": np.array([[2.0, 3.0, 0.5, 1.1]]), "critic": np.ones((1, 1))}
    once = np.clip((raw["policy"] - moments.mean) / np.sqrt(moments.variance + 1e-8), -3, 3)
    inside = make_policy(params, deterministic=True)(raw, jax.random.key(0))[0]
    assert_allclose(policy.act({"policy": once}, None, None, None)[0], inside, atol=1e-5)
    assert envspec.evaluate(on_host, policy, 4, stats=stats)["short"].mean.value == 2
    with pytest.raises(envspec.EnvspecError, match="slots gone: constant"):
        brax.load(
            tmp_path / "policy.zip",
            load("gymnasium", GROUPS.replace(', {name: constant, from: "info.friction[0]"}', "")),
        )


@pytest.mark.slow
@pytest.mark.smoke
def test_sac_trains_on_one_group(load):
    pipeline = load(
        "brax", "episode: {length: 4}\nobservations: {policy: {normalize: true, terms: [{name: o, from: obs}]}}"
    )
    training = brax.sac(pipeline, hidden_layer_sizes=(8,))
    _, params, metrics = sac.train(
        **training.arguments, num_timesteps=256, num_envs=4, batch_size=8, min_replay_size=16, num_eval_envs=2
    )
    policy, stats = training.to_policy(params, deterministic=False)
    assert (
        metrics["eval/episode_reward"] == envspec.evaluate(pipeline, policy, 2, stats=stats)["default"].mean.value == 4
    )
    assert_allclose(stats.observations["policy"].mean[0], 1.5, rtol=1e-4)


def test_the_trainers_get_truncation_and_raw_returns(load):
    env = brax.ppo(load("brax", GROUPS)).arguments["environment"]
    state = env.reset(jax.random.split(jax.random.PRNGKey(0), 2))
    for step in range(1, 5):
        state = env.step(state, commands(END * (step == 4), 0))
    assert (state.done.tolist(), state.info["truncation"].tolist(), state.reward.tolist()) == ([1, 1], [0, 1], [10, 10])
    assert state.info["episode_metrics"]["sum_reward"].tolist() == [4, 4]


def test_the_randomization_fn_works_with_the_stock_wrappers(load):
    pipeline = load("brax", "randomize: {mass: {target: body.mass, set: {uniform: [3, 4]}}}")
    keys = jax.random.split(jax.random.PRNGKey(0), 5)
    env = stock.wrap(jax_envs.StockToy(), randomization_fn=functools.partial(brax.randomization_fn(pipeline), rng=keys))
    mass = jax.jit(env.reset)(keys).obs[:, 1]
    assert len(set(mass.tolist())) == 5
    assert ((mass > 3) & (mass < 4)).all()


def test_what_brax_cannot_take_is_refused(load):
    for make, words in [
        (lambda: brax.sac(load("brax", GROUPS)), "one observation group"),
        (lambda: brax.ppo(load("brax", env="Game")), "continuous actions"),
        (lambda: brax.ppo(load("brax", env="Board"), policy_obs_key="turn"), "the group image is not one"),
        (lambda: brax.ppo(load("gymnasium")), "needs the kind brax or playground"),
        (lambda: brax.ppo(load("brax", GROUPS), value_obs_key="value"), "set value_obs_key"),
        (lambda: brax.ppo(load("brax"), activation="rleu"), "has no activation 'rleu'"),
        (lambda: brax.ppo(load("brax"), preprocess_observations_fn=jnp.add), "take the place of"),
    ]:
        with pytest.raises(envspec.EnvspecError, match=words):
            make()


def test_the_randomization_fn_names_what_it_leaves_out(load):
    pipeline = load("brax", "rewards: {scale: 2}\neval: {late: {actions: {delay: 1}}}")
    with pytest.warns(UserWarning, match=r"not the spec's rewards, actions\.delay"):
        brax.randomization_fn(pipeline, "late")
