"""Actions that are no choice of the action space: out of range, or NaN."""

import numpy as np
import pytest
from helpers import Rig, twin

import envspec
from envspec.tasks import make_collector

ALLOW = "actions: {mask: {from: info.action_mask, on_illegal: allow}}"
PUSH = np.zeros((2, 1), np.float32)
CASES = [
    ("discrete", "", [0, -1], "action of lane 1 is -1, .* from 0 to 2"),
    ("discrete", ALLOW, [0, 3], "action of lane 1 is 3, .* from 0 to 2"),
    ("from_five", "", [5, 0], "is 0, .* from 5 to 7"),
    ("multi", "", [[1, -1], [1, 2]], r"action\[1\] of lane 1 is 2, .* from -1 to 1"),
    ("binary", "", np.array([[1, 0], [256.0, 0]]), r"action\[0\] of lane 1 is 256, .* from 0 to 1"),
    ("nested", "", {"gear": np.array([2, 3]), "push": PUSH}, "action.gear of lane 1 is 3"),
]


@pytest.mark.parametrize(("space", "body", "action", "words"), CASES)
def test_an_action_out_of_range_is_refused_before_anything_moves(load, space, body, action, words):
    env = load("gymnasium", body, "engine_envs:Chooser", space=space).make_train(2)
    env.reset(seed=0)
    with pytest.raises(envspec.EnvspecError, match=words):
        env.step(action)
    assert env.step(env.action_space.sample())[0].tolist() == [[1], [1]]


def test_the_action_of_a_lane_that_starts_again_is_not_judged(load):
    env = load("gymnasium", "episode: {length: 1}", "engine_envs:Chooser").make_train(1)
    env.reset(seed=0)
    env.step([0])
    assert env.step([-1])[0].tolist() == [[0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "body", "action", "words"), [*CASES[:2], CASES[3], ("discrete", "", [1, np.nan], "not whole numbers")]
)
def test_under_jit_an_action_out_of_range_terminates_and_is_counted(load, space, body, action, words):
    import jax

    env = load("brax", body, "engine_envs:JaxChooser", space=space).make_train(2)
    state = env.reset(jax.random.key(0))
    with pytest.raises(envspec.EnvspecError, match=words):
        env.step(state, np.array(action))
    state = jax.jit(env.step)(state, np.array(action))
    assert (state.terminated.tolist(), state.reward.tolist()) == ([False, True], [1, 0])
    assert (state.errors["illegal_action"].tolist(), state.errors["nan"].tolist()) == ([0, 1], [0, 0])


def test_evaluation_and_the_collector_refuse_an_action_out_of_range(load, kind):
    pipeline = load(kind, "episode: {length: 2}\ntasks: {from: 'engine_envs:tasks'}", twin(kind, "Chooser"))

    def policy(obs):
        return (-obs[:, 0]).astype(np.int32)

    with pytest.raises(envspec.EnvspecError, match=r"is -1, .* from 0 to 2"):
        envspec.evaluate(pipeline, policy, 2, variants=["default"])
    with pytest.raises(envspec.EnvspecError, match=r"is -1, .* from 0 to 2"):
        make_collector(pipeline, lambda params: policy, 1)(None, [0, 1], 0)


def test_a_nan_action_counts_as_a_nan_even_if_the_env_would_hide_it(load, kind):
    view = Rig(load(kind, "", twin(kind, "Chooser"), space="box"), 2).step([[0.0], [np.nan]])
    assert (view.terminated.tolist(), view.reward.tolist(), view.errors["nan"].tolist()) == ([0, 1], [1, 0], [0, 1])


def test_the_runtime_refuses_a_multi_binary_action_that_is_not_binary(load):
    with pytest.raises(envspec.EnvspecError, match="from 0 to 1"):
        load("gymnasium", "", "engine_envs:Chooser", space="binary").make_runtime().act([0, 2])
