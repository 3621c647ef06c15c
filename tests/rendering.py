"""Rendering needs OpenGL, so `make test-render` runs this file by name."""

import jax
import numpy as np
from support import Rig


def test_a_rollout_is_rendered_with_the_lanes_own_model(load):
    body = "randomize: {size: {target: geom.size, scale: {uniform: [1, 9]}}}\nepisode: {length: 9}"
    rig, states = Rig(load("brax", body), 8), []
    for _ in range(2):
        states.append(rig.state)
        rig.step()
    sizes = np.asarray(states[0].params["size"][:, 0])
    small, large = (rig.env.render(states, int(lane), height=60, width=80) for lane in (sizes.argmin(), sizes.argmax()))
    assert (len(small), small[0].shape, small[0].dtype) == (2, (60, 80, 3), np.uint8)
    assert (small[0] != large[0]).any()
    assert (large[0] != large[1]).any()  # the cart has moved
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *states)
    assert np.array_equal(rig.env.render(stacked, int(sizes.argmax()), height=60, width=80), large)
