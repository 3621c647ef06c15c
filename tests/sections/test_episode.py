"""The section `episode`: `stagger`."""

import numpy as np
import pytest
from helpers import Rig, only_diagnostic, series
from scipy import stats

from envspec.adapters.gymnasium import make_env
from envspec.pipeline import program_of
from envspec.tasks import make_collector

STAGGERED = "episode: {length: 10, stagger: true}\nrandomize: {m: {target: body.mass, scale: {uniform: [1, 2]}}}\n"


def test_only_each_training_lanes_first_episode_is_cut_at_a_uniform_share(load, kind):
    pipeline = load(kind, STAGGERED)
    rig = Rig(pipeline, 300)
    steps = rig.run(20)
    ends = series(steps, "truncated").T.nonzero()[1].reshape(300, 2) + 1
    assert not series(steps, "terminated").any()
    assert (ends[:, 1] - ends[:, 0] == 10).all()
    assert stats.chisquare(np.bincount(ends[:, 0], minlength=11)[1:]).pvalue > 0.01
    assert series(Rig(pipeline, 8, "default").run(10), "done").sum(axis=1).tolist() == [0] * 9 + [8]
    plain = load(kind, STAGGERED.replace("true", "false"))
    assert (Rig(plain, 300).first.params["m"] == rig.first.params["m"]).all()


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_the_cut_episode_enters_no_info(load, mode):
    env, returns = load("gymnasium", STAGGERED).make_train(6, autoreset_mode=mode), []
    env.reset(seed=0)
    for _ in range(21):
        info = env.step(np.zeros((6, 2)))[4]
        last = info.get("final_info", info)
        if "episode" in info:
            returns += info["episode"]["r"][info["_episode"]].tolist()
            assert (last["_episode_return"] == info["_episode"]).all()
    assert returns == [10] * 6


def test_a_single_env_is_staggered_once(load):
    env, seen = make_env(load("gymnasium", STAGGERED.replace("10", "50"))), []
    for seed in (0, None):
        env.reset(seed=seed)
        while not (result := env.step(np.zeros(2)))[3]:
            pass
        seen.append((result[0][0] < 50, result[4].get("episode_return")))
    assert seen == [(True, None), (False, 50)]


@pytest.mark.slow
def test_the_cut_episode_enters_no_log_of_sb3(load):
    from stable_baselines3 import PPO

    from envspec.adapters import sb3

    env = sb3.make_pair(load("gymnasium", "episode: {length: 10, stagger: true}", "Game"), 6)[0]
    model = PPO("MlpPolicy", env, n_steps=20, batch_size=120, n_epochs=1).learn(120)
    assert [info["r"] for info in model.ep_info_buffer] == [10] * 6


@pytest.mark.slow
def test_the_cut_episode_enters_no_log_of_brax(load):
    import jax

    from envspec.adapters.brax.env import BraxEnv

    pipeline = load("brax", STAGGERED)
    env, returns = BraxEnv(pipeline, program_of(pipeline).training), []
    state = env.reset(jax.random.split(jax.random.PRNGKey(0), 6))
    for _ in range(20):
        state = env.step(state, np.zeros((6, 2), np.float32))
        logged, totals = state.info["episode_done"] > 0, state.info["episode_metrics"]
        returns += zip(totals["sum_reward"][logged].tolist(), totals["first"][logged].tolist(), strict=True)
    assert returns == [(10, 1)] * 6


def test_the_collector_plays_whole_episodes(load):
    body = STAGGERED.replace("2]}}}", "2]}, per: task}}") + "tasks: {train: 3, test: 1}"
    batch = make_collector(load("gymnasium", body), lambda _: lambda obs: np.zeros((len(obs), 2)), 2)(None, [0, 1], 0)
    assert (batch.episodes.lengths == 10).all()


def test_it_needs_a_time_limit(load):
    found = only_diagnostic(lambda: load("gymnasium", "episode: {stagger: true}"))
    assert (found.path, found.hint) == ("episode.stagger", "set episode.length")
