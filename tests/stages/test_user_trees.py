"""Carries and parameters in the containers that policies use."""

from dataclasses import dataclass

import numpy as np
import pytest
from helpers import twin

import envspec
from envspec.tasks import make_collector, meta_evaluate

TRIALS = "episode: {length: 3}\ntasks: {from: 'engine_envs:tasks', episodes: 2}"


@dataclass(frozen=True)
class Pair:
    first: object
    second: object


def flax_pair():
    import flax.struct

    @flax.struct.dataclass
    class Tagged:
        first: object
        second: object
        tag: str = flax.struct.field(pytree_node=False, default="static")

    return Tagged


def containers(name):
    """A function that packs two values, and one that takes them out again."""
    if name == "list":
        return lambda a, b: [a, b], lambda tree: tree + []  # noqa: RUF005 - it fails on a tuple
    if name == "nested":
        return lambda a, b: {"layers": [{"w": a}, (b,)]}, lambda t: (t["layers"][0]["w"], t["layers"][1][0])
    return Pair if name == "dataclass" else flax_pair(), lambda tree: (tree.first, tree.second)


@pytest.mark.parametrize("name", ["list", "nested", "dataclass", pytest.param("pytree", marks=pytest.mark.slow)])
def test_carries_and_parameters_work_in_any_container(load, kind, name):
    pipeline, (pack, unpack) = load(kind, TRIALS, twin(kind, "Echo")), containers(name)

    def policy(params):
        def act(obs, mask, key, carry):
            (count, one), (gain, bonus) = unpack(carry), unpack(params)
            return (gain * count + bonus)[:, None].repeat(2, axis=1), pack(count + one, one)

        return envspec.Policy(act, lambda lanes: pack(np.zeros(lanes, np.float32), np.ones(lanes, np.float32)))

    batch = make_collector(pipeline, policy, 2, per_task=True)(pack(np.array([1, 2]), np.array([10, 20])), [0, 1], 0)
    assert batch.reward.reshape(2, 6).tolist() == [[10, 11, 12, 13, 14, 15], [20, 22, 24, 26, 28, 30]]


@pytest.mark.parametrize("name", ["list", "dataclass"])
def test_a_lane_that_ends_early_keeps_its_carry_for_the_trials_next_episode(load, kind, name):
    pipeline, (pack, unpack) = load(kind, TRIALS, twin(kind, "Echo")), containers(name)

    def act(obs, mask, key, carry):
        count, lane = map(np.asarray, unpack(carry))
        fails = (count == 0) & (lane == 0)
        return np.stack([np.where(fails, np.nan, 0), count], axis=1), pack(count + 1, lane)

    policy = envspec.Policy(act, lambda lanes: pack(np.zeros(lanes), np.arange(lanes)))
    returns = envspec.evaluate(pipeline, policy, 4, variants=["default"])["default"].episodes.returns
    assert returns.tolist() == [0, 1 + 2 + 3, 0 + 1 + 2, 3 + 4 + 5]


def paying(amount):
    return lambda obs: 0 * obs.repeat(2, axis=1) + amount


def test_per_task_parameters_need_an_entry_for_each_task(load, kind):
    collect = make_collector(load(kind, TRIALS, twin(kind, "Echo")), paying, 1, per_task=True)
    assert collect([1.0, 2.0], [0, 1], 0).episodes.returns.tolist() == [[3], [6]]
    for params in (np.ones(3), 1.0, [np.ones(3), np.ones(3)]):
        with pytest.raises(envspec.EnvspecError, match="an entry for each of the 2 tasks"):
            collect(params, [0, 1], 0)


def test_meta_evaluation_takes_parameters_in_a_list(load):
    pipeline = load("gymnasium", TRIALS, "engine_envs:Echo")
    params = [np.ones(2), np.zeros(2)]
    report = meta_evaluate(pipeline, lambda p: paying(p[0]), params, lambda p, batch: [2 * p[0], p[1]], episodes=1)
    assert report.results["after"]["default"].episodes.returns.tolist() == [6, 6]


def test_a_policy_that_writes_to_its_observation_does_not_change_the_batch(load):
    def scribble(obs):
        obs[:] = 7
        return np.zeros((len(obs), 2))

    batch = make_collector(load("gymnasium", TRIALS, "engine_envs:Echo"), lambda params: scribble, 1)(None, [0], 0)
    assert not batch.obs.any()
