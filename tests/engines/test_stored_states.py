"""States that 0.2 wrote with `flax.serialization` go on as they did then, though they now have another form."""

import json

import jax
import numpy as np
import pytest
from flax import serialization
from helpers import TESTS
from numpy.testing import assert_allclose

import envspec

STATES = TESTS / "samples/v0.2/states"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["previous", "adaptive"])
def test_a_stored_state_goes_on_alike_in_a_scan(name):
    env = envspec.load(STATES / f"{name}.yaml").make_train(2)
    state = serialization.from_bytes(env.reset(jax.random.key(0)), (STATES / f"{name}.msgpack").read_bytes())
    actions = np.full((1, 2, *env.single_action_space.shape), -0.5, np.float32)
    state, _ = jax.lax.scan(lambda old, action: (env.step(old, action), None), state, actions)
    stored = json.loads((STATES / f"{name}.json").read_text())
    assert_allclose(state.obs, stored["obs"], atol=1e-5)
    assert_allclose(state.reward, stored["reward"], atol=1e-4)
    for metric, values in stored["metrics"].items():
        assert_allclose(state.metrics[metric], values, atol=1e-5)
