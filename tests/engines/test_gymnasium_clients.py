"""The host engine as other libraries use it: Gymnasium's wrappers and attributes, TorchRL, and copies."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import RecordEpisodeStatistics, vector
from helpers import EXAMPLES
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.adapters.gymnasium import make_env

SCALED = "episode: {length: 10}\nrewards: {scale: 0.1}"


def last_info(env, action):
    env.reset(seed=0)
    infos = [env.step(action)[4] for _ in range(10)]
    assert not any("episode" in info for info in infos[:-1])
    return infos[-1]


@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_the_vector_env_reports_the_raw_return_as_episode(load, mode, recorded):
    env = load("gymnasium", SCALED, "engine_envs:Chooser").make_train(2, autoreset_mode=mode)
    info = last_info(vector.RecordEpisodeStatistics(env) if recorded else env, [0, 0])
    for own in [info, info["final_info"]] if mode == "same_step" else [info]:
        assert_array_equal([own["episode"]["r"], own["episode"]["l"], own["_episode"]], [[10, 10], [10, 10], [1, 1]])


@pytest.mark.parametrize("wrap", [lambda env: env, RecordEpisodeStatistics])
def test_the_single_env_reports_the_raw_return_as_episode(load, wrap):
    record = last_info(wrap(make_env(load("gymnasium", SCALED, "engine_envs:Chooser"))), 0)["episode"]
    assert (record["r"], record["l"]) == (10, 10)


def test_gymnasiums_recorder_still_works_from_further_out_and_under_another_key(load):
    pipeline = load("gymnasium", SCALED, "engine_envs:Chooser")
    env = vector.RecordEpisodeStatistics(gymnasium.vector.SyncVectorEnv([lambda: make_env(pipeline)]))
    assert last_info(env, [0])["episode"]["l"].tolist() == [10]
    info = last_info(RecordEpisodeStatistics(make_env(pipeline), stats_key="shaped"), 0)
    assert_allclose([info["episode"]["r"], info["shaped"]["r"]], [10, 1])


@pytest.mark.parametrize("wrap", [lambda env: env, gymnasium.Wrapper])
def test_an_attribute_that_is_set_reaches_the_env_inside(tmp_path, wrap):
    (path := tmp_path / "spec.yaml").write_text("version: 1\nname: x\nenv: {kind: gymnasium, id: CartPole-v1}")
    found = []
    for env in (wrap(make_env(envspec.load(path))), gymnasium.make("CartPole-v1")):
        assert env.set_wrapper_attr("force_mag", 0.0)
        assert not env.set_wrapper_attr("no_such_thing", 1, force=False)
        env.unwrapped.gravity = 1.0
        env.reset(seed=0)
        found.append(env.step(1)[0])
    assert_array_equal(*found)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["same_step", "disabled"])
def test_torchrl_rolls_out_in_both_of_its_modes(load, mode):
    from torchrl.envs import GymWrapper

    counter = GymWrapper(load("gymnasium", SCALED, "engine_envs:Chooser").make_train(2, autoreset_mode=mode))
    steps = counter.rollout(12, break_when_any_done=False)
    assert steps["observation"][1, :, 0].tolist() == [*range(10), 0, 1]
    assert steps["next", "observation"][1, :, 0].tolist() == [*range(1, 11), 1, 2]
    drawn = GymWrapper(envspec.load(EXAMPLES / "cartpole.yaml").make_train(2, autoreset_mode=mode))
    steps = drawn.rollout(100, break_when_any_done=False)
    assert steps["next", "done"].any()
    assert mode == "disabled" or len(steps["params/pole_length"].unique()) > 2


def scribble(value):
    if isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            scribble(part)
    elif isinstance(value, np.ndarray):
        scribble(list(value)) if value.dtype == object else value.fill(7)
    if isinstance(value, list):
        value.append(7)


@pytest.mark.parametrize("mode", ["next_step", "same_step", "disabled"])
def test_all_that_a_step_or_reset_hands_out_is_the_callers_to_change(load, mode):
    body = """
    episode: {length: 2}
    tasks: {from: 'engine_envs:tasks', episodes: 2}
    randomize: {size: {target: attr.size, scale: {uniform: [1, 2]}}}
    metrics: {paid: {from: reward}}
    actions: {mask: {from: info.action_mask}}
    observations:
      policy: {terms: [{name: r, from: reward}, {name: d, from: done}, {name: a, from: action}, {name: s, from: param.size}]}
    """
    pipeline = load("gymnasium", body, "engine_envs:Moody")
    clean, dirty = (pipeline.make_train(2, autoreset_mode=mode) for _ in range(2))
    for number in range(10):
        if number == 0 or (mode == "disabled" and number % 3 == 0):
            expected, found = (env.reset(seed=None if number else 0) for env in (clean, dirty))
        else:
            expected, found = (env.step([0, 1]) for env in (clean, dirty))
        assert data_equivalence((expected, clean.errors), (found, dirty.errors), exact=True)
        scribble((found, dirty.errors))


@pytest.mark.parametrize("name", ["cartpole", "hopper_mujoco"])
@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))], ids=["copy", "pickle"]
)
def test_a_copy_of_the_single_env_goes_on_identically(name, duplicate):
    env = make_env(envspec.load(EXAMPLES / f"{name}.yaml"))
    duplicate(env).reset(seed=0)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(3):
        env.step(env.action_space.sample())
    twin, ends = duplicate(env), 0
    while ends < 2:
        action = env.action_space.sample()
        expected, found = env.step(action), twin.step(action)
        assert data_equivalence(expected, found, exact=True)
        if expected[2] or expected[3]:
            ends += 1
            assert data_equivalence(env.reset(), twin.reset(), exact=True)
