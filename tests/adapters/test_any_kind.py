"""Any trainer on any kind: the manual's table, cell by cell, and a JAX env on the host against its Gymnasium twin."""

import copy
import re
from functools import cache

import gymnasium
import jax
import numpy as np
import pytest
import yaml
from helpers import END, NAN_SENSOR, ROOT

import envspec
from envspec.adapters.gymnasium import make_env, make_vector_env

pytestmark = pytest.mark.slow

FRAMES = """
randomize: {mass: {target: body.mass, select: [1], scale: {uniform: [1, 3]}}}
episode: {length: 6}
rewards: {normalize: {gamma: 0.9}}
observations:
  policy: {normalize: true, history: 2, terms: [{name: o, from: obs, noise: {normal: {std: 0.1}}}]}
"""
WITH_MEMORY = FRAMES + "actions: {delay: {integers: [0, 2]}}\nmetrics: {count: {from: info.counter, reduce: max}}\n"


def assert_alike(ours, theirs):
    if isinstance(theirs, dict):
        for key in theirs.keys() & {"params", "mass", "episode_return", "episode_length", "metrics", "count"}:
            lanes = theirs[f"_{key}"]  # what an info has for the other lanes means nothing
            assert (ours[f"_{key}"] == lanes).all()
            assert_alike(*(each[key] if key in ("params", "metrics") else each[key][lanes] for each in (ours, theirs)))
    else:
        np.testing.assert_allclose(ours, theirs, atol=2e-4)


@pytest.mark.parametrize(
    ("mode", "body"), [("next_step", FRAMES), ("next_step", WITH_MEMORY), ("same_step", WITH_MEMORY)], ids=range(3)
)
def test_a_jax_env_on_the_host_equals_its_gymnasium_twin(load, mode, body):
    lanes, random = 19, np.random.default_rng(0)  # more than one reset takes at a time, and no multiple of that
    ours, theirs = (
        make_vector_env(load(kind, body, random_goal=False), lanes, autoreset_mode=mode)
        for kind in ("brax", "gymnasium")
    )
    assert isinstance(ours, gymnasium.vector.VectorEnv) and ours.observation_space == theirs.observation_space
    for found, expected in zip(ours.reset(seed=3), theirs.reset(seed=3), strict=True):
        assert_alike(found, expected)
    for _ in range(30):
        orders = random.choice([0, END, NAN_SENSOR], lanes, p=[0.85, 0.1, 0.05])
        action = np.stack([random.uniform(-1, 1, lanes), orders], axis=1).astype(np.float32)
        found, expected = ours.step(action), theirs.step(action)
        for each in zip(found, expected, strict=True):
            assert_alike(*each)
        for lane in np.flatnonzero(expected[4].get("_final_obs", [])):
            assert_alike(found[4]["final_obs"][lane], expected[4]["final_obs"][lane])
    assert ours.errors["nan"].tolist() == theirs.errors["nan"].tolist() and ours.errors["nan"].any()
    assert_alike(ours.stats.observations["policy"].mean, theirs.stats.observations["policy"].mean)


def test_the_single_env_starts_as_the_bare_env_does_and_refuses_what_it_cannot_do(load):
    env = make_env(load("brax"))
    obs, info = env.reset(seed=5)
    assert obs[2] == jax.random.uniform(jax.random.PRNGKey(5)) != env.reset()[0][2]
    assert [env.step(np.zeros(2))[4]["first"] for _ in range(2)] == [1, 0] and info["first"] == 0
    with pytest.raises(AttributeError, match="its draws are in info"):
        env.vector_env.get_attr("shift")
    with pytest.raises(envspec.EnvspecError, match="takes no options"):
        env.reset(options={"level": 1})
    with pytest.raises(envspec.EnvspecError, match="cannot be copied"):
        copy.deepcopy(env)
    with pytest.raises(TypeError, match="no option workers"):
        make_vector_env(load("brax"), 2, workers=2)


PENDULUM = "{model: %s, reward: {up: '-square(action[0])'}, kind: mujoco, backend: %s}"
MODEL = "package://gymnasium/envs/mujoco/assets/inverted_pendulum.xml"
ENVS = {
    "`gymnasium`": ("{kind: gymnasium, id: Pendulum-v1}", "obs"),
    "`mujoco` on `native`": (PENDULUM % (MODEL, "native"), "obs"),
    "`mujoco` on `mjx`": (PENDULUM % (MODEL, "mjx"), "obs"),
    "`brax`": ("{kind: brax, factory: 'jax_envs:Toy'}", "obs"),
    "`playground`": ("{kind: playground, id: PendulumSwingup}", "obs"),
    "`gymnax`": ("{kind: gymnax, id: Pendulum-v1}", "obs"),
    "`jumanji`": ("{kind: jumanji, id: Game2048-v1}\nactions: {mask: {from: obs.action_mask}}", "obs.board"),
    "`pgx`": ("{kind: pgx, id: tic_tac_toe}\nactions: {mask: {from: info.action_mask}}", "obs"),
}


@cache
def pipeline_of(kind):
    env, source = ENVS[kind]
    group = f"{{normalize: true, terms: [{{name: o, from: {source}}}]}}"
    body = f"episode: {{length: 4}}\nobservations: {{policy: {group}, critic: {group}}}"
    return envspec.load(yaml.safe_load(f"version: 1\nname: any\nenv: {env}\n{body}"))


# Each trains a little, and returns the statistics. With a mask, one illegal action would be an error.
def with_gymnasium(pipeline):
    env = make_vector_env(pipeline, 4)
    info = env.reset(seed=0)[1]
    for _ in range(8):
        info = env.step(env.action_space.sample(tuple(info["action_mask"]) if "action_mask" in info else None))[4]
    return env.stats


def with_sb3(pipeline):
    from sb3_contrib import MaskablePPO
    from stable_baselines3 import PPO

    from envspec.adapters import sb3

    train, _ = sb3.make_pair(pipeline, 4, group="policy")
    model = (MaskablePPO if pipeline.layout.actions.masked else PPO)("MlpPolicy", train, n_steps=8, batch_size=32)
    return sb3.to_policy(model.learn(32))[1]


def with_rllib(pipeline):
    from rllib_runners import runner, small

    from envspec.adapters import rllib

    sampler = runner(rllib.configure(small(4), pipeline, group="policy"))
    assert sum(map(len, sampler.sample(num_timesteps=32))) >= 32
    return sampler.stats_sync.stats


def with_rsl_rl(pipeline):
    from rsl_rl_runners import runner_of

    from envspec.adapters import rsl_rl

    runner = runner_of(rsl_rl.make_env(pipeline, 4))
    runner.learn(1)
    return rsl_rl.to_policy(runner)[1]


def with_brax(pipeline):
    from brax.training.agents.ppo import train

    from envspec.adapters import brax

    training = brax.ppo(pipeline, policy_hidden_layer_sizes=(4,), value_hidden_layer_sizes=(4,))
    sizes = {"num_envs": 4, "batch_size": 4, "num_minibatches": 1, "unroll_length": 8, "num_updates_per_batch": 1}
    return training.to_policy(train.train(**training.arguments, **sizes, num_timesteps=32, run_evals=False)[1])[1]


TRAINERS = [with_gymnasium, with_sb3, with_rllib, with_rsl_rl, with_brax]
REASONS = {"no: a JAX trainer": "needs the (kind brax|backend mjx)", "no: discrete": "continuous actions|Box"}


def cells():
    table = (ROOT / "docs/trainers.md").read_text().partition("| kind |")[2].partition("\n\n")[0]
    rows = [re.split(r" ?\| ?", line)[1:-1] for line in table.splitlines()[2:]]
    assert [row[0] for row in rows] == list(ENVS)
    for kind, *answers in rows:
        for trainer, answer in zip(TRAINERS, answers, strict=True):
            compiles_long = answer == "yes" and ("mjx" in kind or "playground" in kind or trainer is with_brax)
            name = f"{kind}-{trainer.__name__}".replace("`", "")
            yield pytest.param(kind, trainer, answer, id=name, marks=[pytest.mark.all_envs] * compiles_long)


@pytest.mark.parametrize(("kind", "trainer", "answer"), cells())
def test_the_manuals_table_of_kinds_and_trainers(kind, trainer, answer):
    if answer != "yes":
        with pytest.raises(envspec.EnvspecError, match=REASONS[answer]):
            trainer(pipeline_of(kind))
        return
    moments = trainer(pipeline_of(kind)).observations["policy"]
    assert moments.count >= 32 and np.isfinite(moments.mean).all() and np.any(moments.mean != 0)
