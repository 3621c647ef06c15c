"""A delay or an interval in the XML keeps its number of physics steps, however the clock is rounded."""

import carts
import numpy as np
import pytest
from helpers import Rig
from numpy.testing import assert_allclose

STEPS = 3300  # past 32 s, where the clock's rounding changes sides
SECTIONS = """
episode: {length: 5000}
observations: {policy: {terms: [{name: force, from: joint.torque, select: x}, {name: times, from: sensor, select: "*"}]}}
"""
CLOCKS = '<sensor><clock delay="0.03" nsample="5"/><clock interval="0.04" nsample="5"/></sensor>'


@pytest.mark.parametrize("drawn", ["", "randomize: {lag: {target: model.actuator_delay, set: 0.03}}"])
def test_delays_and_intervals_keep_their_length_through_a_long_episode(drawn):
    rig = Rig(carts.cart(SECTIONS + drawn, actuator=carts.motor('delay="0.03" nsample="5"'), more=CLOCKS), 1)
    forces = np.random.default_rng(0).uniform(-1, 1, STEPS)
    force, delayed, sampled = np.concatenate([rig.step([[each]]).obs for each in forces]).T
    steps = np.arange(1, STEPS + 1)
    assert_allclose(force[3:], forces[:-3], atol=1e-6)
    assert_allclose(delayed[3:], 0.01 * (steps[3:] - 3), atol=1e-4)
    assert_allclose(sampled, 0.04 * (steps // 4), atol=1e-4)
