"""Rendering needs OpenGL, so `make test-render` runs this file by name."""

import jax
import numpy as np
from bare_models import task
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


def test_a_bare_model_is_rendered_on_both_backends():
    body = "randomize: {size: {target: geom.size, scale: {uniform: [1, 3]}}}"
    rig = Rig(task(body, "TUMBLER"), 2, render_mode="rgb_array")
    first, other = rig.env.render()
    rig.run(20)
    assert (first.shape, first.dtype) == ((480, 480, 3), np.uint8)
    assert (first != other).any() and (first != rig.env.render()[0]).any()
    on_mjx = Rig(task("", "TUMBLER", "mjx"), 1)
    (native,) = Rig(task("", "TUMBLER"), 1, render_mode="rgb_array").env.render()
    assert (
        np.abs(on_mjx.env.render(on_mjx.state, height=480, width=480)[0] - native.astype(int)).mean()
        < 0.1
        < native.mean()
    )
