"""The record of a step, against sums that are kept by hand for each lane."""

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_array_equal

from envspec.engines.host.vector import batch_of

LANES = 7
SPEC = """
episode: {length: 6, stagger: true}
rewards: {scale: 0.5}
metrics: {best: {from: reward, reduce: max}}
"""


def on_host(load):
    batch = batch_of(load("gymnasium", SPEC, "engine_envs:Echo").make_train(LANES))
    batch.reset(seed=0)
    return lambda action: batch.advance(action, AutoresetMode.SAME_STEP)[1:3]


def on_jax(load):
    import jax

    from envspec.engines.jax.env import step_with_record

    env = load("brax", SPEC, "engine_envs:JaxEcho").make_train(LANES)
    state = env.reset(jax.random.key(0))

    def step(action):
        nonlocal state
        state, record = step_with_record(env, state, action)
        return state.reward, jax.tree.map(np.asarray, record)

    return step


@pytest.mark.parametrize("make_step", [on_host, pytest.param(on_jax, marks=pytest.mark.slow)])
def test_it_counts_all_but_each_lanes_first_episode_with_raw_returns(load, make_step):
    step = make_step(load)
    rng = np.random.default_rng(0)
    returns, lengths, best, number = np.zeros((4, LANES))
    for _ in range(60):
        offered = rng.integers(1, 9, LANES)
        is_nan = rng.random(LANES) < 0.1
        reward, record = step(np.column_stack([np.where(is_nan, np.nan, 0), offered]))

        paid = offered * ~is_nan
        returns = returns + paid
        lengths = lengths + 1
        best = np.maximum(best, paid)
        assert_array_equal([record.reward, 2 * reward], [paid, paid])
        assert_array_equal([record.faults["nan"], record.terminated, record.unpaid], [is_nan] * 3)
        assert_array_equal(record.truncated, record.done & ~is_nan)
        assert_array_equal(record.counts, (is_nan | (lengths == 6)) & (number > 0))
        assert_array_equal(record.counts, record.done & (number > 0))
        assert_array_equal([record.episode_return, record.episode_length], [returns, lengths])
        assert_array_equal(record.metrics["best"], best)

        number = number + record.done
        returns, lengths, best = np.array([returns, lengths, best]) * ~record.done
    assert number.min() > 5
