"""A state of MJX or Warp that 0.2 wrote with `flax.serialization` goes on as it did then."""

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
def test_a_stored_state_of_mjx_goes_on_alike():
    env = envspec.load(STATES / "mjx.yaml").make_train(2)
    state = serialization.from_bytes(env.reset(jax.random.key(0)), (STATES / "mjx.msgpack").read_bytes())
    state = env.step(state, np.full((2, 2), -0.5, np.float32))
    stored = json.loads((STATES / "mjx.json").read_text())
    assert_allclose(state.obs, stored["obs"], atol=1e-5)
    assert_allclose(state.reward, stored["reward"], atol=1e-5)


@pytest.mark.slow
def test_a_stored_state_of_warp_goes_on_alike_and_into_its_next_episode():
    env = envspec.load(STATES / "warp.yaml").make_train(2)
    state = serialization.from_bytes(env.reset(jax.random.key(0)), (STATES / "warp.msgpack").read_bytes())
    for stored in json.loads((STATES / "warp.json").read_text())["obs"]:
        state = env.step(state, np.full((2, 2), -0.5, np.float32))
        assert_allclose(state.obs, stored, atol=1e-4)
