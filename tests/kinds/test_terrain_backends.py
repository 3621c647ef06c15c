"""MJX and Warp have the ground that `native` has for the same draws."""

import copy

import jax
import mujoco
import numpy as np
import pytest
from terrains import GRID, depth_in_ground, ground_at, load, scattered, seeing

from envspec.episodes.lanes import drawn_start
from envspec.physics.elements import write_field
from envspec.pipeline import program_of

LANES = 12


def on_native(pipeline, columns):
    """Give each lane's model as `native` makes it."""
    program = program_of(pipeline)
    fields = drawn_start(np, program.plan(program.training), np.asarray(columns, float)).fields
    for lane in range(len(columns)):
        model = copy.copy(program.opened_env(program.training).model)
        for name, values in fields.items():
            write_field(model, name, values[lane])
        mujoco.mj_setConst(model, mujoco.MjData(model))
        yield model


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.parametrize("backend", ["mjx", "warp"])
def test_a_foot_starts_on_the_ground_that_native_has_and_is_held_up_by_it(tmp_path, backend):
    foot = {"from": "terrain.height", "select": "foot", "grid": GRID | {"step": 0.2}}
    sections = {
        "size": 4,
        "start": scattered(1.8, rest=True),
        "observations": seeing(
            scan=foot,
            pose={"from": "joint.position", "select": ["trunk", "hip"]},
            load={"from": "contact.force", "select": "foot", "against": "floor"},
        ),
    }
    tiles = ["blocks", "slope", "stairs", "stones"]
    pipeline = load(tmp_path, tiles, env={"backend": backend, "substeps": 10}, **sections)
    env = pipeline.make_train(LANES)
    state = jax.jit(env.reset)(jax.random.key(0))
    stepped = jax.block_until_ready(jax.jit(env.step)(state, np.zeros((LANES, 1), np.float32)))
    assert set(np.asarray(state.params["terrain.tile"][:, 0]).tolist()) == {0, 1, 2, 3}

    columns = state._lanes.current.episode.draws.columns
    for model, first, later in zip(
        on_native(load(tmp_path, tiles, **sections), columns), state.obs, stepped.obs, strict=True
    ):
        data = mujoco.MjData(model)
        data.qpos = first[-9:-1]
        mujoco.mj_forward(model, data)
        assert depth_in_ground(model, data) < 1e-4 < depth_in_ground(model, data, lift=-2e-3)

        centre = data.geom("foot")
        offsets = np.array([(x / 5, y / 5 + 0.1, 0) for x in range(-4, 5) for y in range(-3, 3)])
        places = centre.xpos + offsets @ centre.xmat.reshape(3, 3).T
        np.testing.assert_allclose(first[:-9], ground_at(model, data, places[:, :2]) - centre.xpos[2], atol=1e-4)

        mujoco.mj_step(model, data, 10)
        np.testing.assert_allclose(later[-9:-6], data.qpos[:3], atol=1e-3)
        assert later[-1] > 1
