"""A trainer or a policy may write into the arrays that are its own, and no result may change for that."""

import numpy as np
import pytest

import envspec
from envspec.evaluation.playing import Batches
from envspec.evaluation.run import Evaluation

CART = """
version: 1
name: cart
env: {kind: gymnasium, id: CartPole-v1}
"""
ADAPTIVE = """
randomize:
  pole: {target: attr.length, scale: {uniform: [0.5, 1.5]}}
curriculum:
  frontier: {of: [pole], adaptive: {metric: length, above: 1, episodes: 5}}
"""
TRIALS = """
randomize:
  pole: {target: attr.length, scale: {uniform: [0.5, 1.5]}, per: task}
tasks: {train: 4, test: 4, episodes: 2}
"""
SWEEP = """
randomize:
  pole: {target: attr.length, scale: {uniform: [0.5, 1.5]}}
eval:
  poles: {sweep: {pole: [0.5, 1, 2]}}
"""


@pytest.fixture
def cart(tmp_path):
    def load(sections):
        path = tmp_path / "cart.yaml"
        path.write_text(CART + sections)
        return envspec.load(path)

    return load


def counting(in_place):
    """A recurrent policy that pushes one way for three steps, and then the other."""

    def act(obs, mask, key, steps):
        steps = np.add(steps, 1, out=steps if in_place else None)
        return steps // 3 % 2, steps

    return envspec.Policy(act, lambda lanes: np.zeros(lanes, int))


def test_clearing_the_flags_of_an_info_does_not_hide_episodes_from_a_curriculum(cart):
    pipeline = cart(ADAPTIVE)

    def levels(clears):
        env = pipeline.make_train(4, autoreset_mode="same_step")
        env.reset(seed=0)
        for _ in range(150):
            info = env.step(np.zeros(4, int))[-1]
            if clears and "_final_obs" in info:
                info["_final_obs"][:] = False
        return env.levels["pole"]

    assert levels(clears=True) == levels(clears=False) != (0, 0)


@pytest.mark.filterwarnings("ignore::envspec.evaluation.run.TooFewTrials")
def test_a_carry_that_is_updated_in_place_stands_still_between_the_episodes_of_an_evaluation(cart):
    policies = {"pure": counting(in_place=False), "in_place": counting(in_place=True)}
    results = envspec.evaluate(cart(TRIALS), policies, episodes=16, variants=["default"]).results
    pure, in_place = (results[name]["default"].episodes.returns for name in policies)
    np.testing.assert_array_equal(in_place, pure)


def test_a_policy_may_give_the_same_array_for_each_block_of_a_shared_batch(cart):
    pipeline = cart(SWEEP)
    buffer = np.zeros(4, int)

    def reusing(obs):
        buffer[:] = obs[:, 2] > 0
        return buffer

    policies = {"fresh": lambda obs: reusing(obs).copy(), "reusing": reusing}
    evaluation = Evaluation(pipeline, policies, None, ["poles"], Batches.of(pipeline, 0, 4, num_envs=12))
    evaluation.play()
    fresh, reused = (
        [result.episodes.returns for result in results.values()] for results in evaluation.report().results.values()
    )
    np.testing.assert_array_equal(reused, fresh)
