"""A delayed sensor begins with the reading of the episode's start."""

import carts
import pytest
from helpers import Rig
from numpy.testing import assert_allclose

SENSORS = """<sensor>
  <jointpos joint="x" delay="0.03" nsample="4"/><jointpos joint="x" interval="0.04 -0.02" nsample="2"/>
  <framequat objtype="site" objname="post" delay="0.02" nsample="3"/>
</sensor>"""
SECTIONS = """
episode: {length: 4}
start: {away: {target: joint.position, add: 1}}
observations: {policy: {terms: [{name: readings, from: sensor, select: "*"}]}}
"""


@pytest.mark.parametrize("backend", ["native", pytest.param("warp", marks=[pytest.mark.slow, pytest.mark.long])])
def test_delayed_sensors_of_a_cart_at_rest_read_its_pose_from_the_start(backend):
    rig = Rig(carts.cart(SECTIONS, backend, more=SENSORS), 2)
    for view in (rig.first, *rig.run(6)):
        assert_allclose(view.obs, [[1, 1, 1, 0, 0, 0]] * 2, atol=1e-6)
