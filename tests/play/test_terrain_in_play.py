"""A terrain's sliders against sweeps, and what is drawn of it against C MuJoCo's rays."""

import mujoco
import numpy as np
import pytest
import terrains
from sessions import evaluated, outcomes, started

from envspec.play.ground import ground_mesh
from envspec.play.server import serving
from envspec.play.view import View

STAIRS = ("terrain", "tiles", "stairs", "height")
SLOPE = ("terrain", "tiles", "slope", "grade")
SCAN = {"from": "terrain.height", "select": "trunk", "grid": terrains.GRID}


def rough(folder, tiles, **sections):
    env = {"reward": {"relief": "sum(scan)"}}
    start = terrains.scattered(2.5)
    return terrains.load(folder, tiles, env=env, signals={"scan": SCAN}, start=start, episode={"length": 5}, **sections)


def placed(session):
    model = session.pictures.model(session.state)
    data = mujoco.MjData(model)
    data.qpos = session.pictures.pose(session.state)["qpos"]
    mujoco.mj_kinematics(model, data)
    return model, data


def test_a_tiles_slider_plays_that_tile_alone_as_a_sweep_does(tmp_path):
    sweeps = {"high": {"sweep": {".".join(STAIRS): [0.3]}}, "steep": {"sweep": {".".join(SLOPE): [-0.7]}}}
    pipeline = rough(tmp_path, ["stairs", "slope", "bumps"], eval=sweeps)
    session = started(pipeline, "zero")
    assert outcomes(session, 6) == evaluated(pipeline, "zero", "default", 6)
    for address, value, sweep in ((STAIRS, 0.3, "high"), (SLOPE, -0.7, "steep")):
        session.hold(address, value)
        session.start(0)
        assert list(session.held) == [address]
        assert outcomes(session, 6) == evaluated(pipeline, "zero", sweep, 6)


@pytest.mark.parametrize("shape", ["stairs", "waves", "stones"])
def test_the_drawn_ground_is_the_one_that_rays_meet(tmp_path, shape):
    pipeline = rough(tmp_path, {"unused": terrains.TILES["bumps"] | {"share": 0}, shape: terrains.TILES[shape]})
    vertices, faces = ground_mesh(*placed(started(pipeline, "zero")))
    env = pipeline.make_eval()
    env.reset(seed=0)
    ((model, data),) = terrains.lanes_of(env)

    # A point within each upward triangle, off the edges where boxes meet. It is at the surface, or buried.
    corners = vertices[faces]
    is_upward = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2] > 1e-5
    points = np.einsum("c,tcx->tx", [0.21, 0.33, 0.46], corners[is_upward])
    some = points[:: max(1, len(points) // 300)]
    above = some[:, 2] - terrains.ground_at(model, data, some[:, :2])
    assert np.nanmax(above) < 1e-4
    assert np.ptp(points[:, 2]) > 0.1 and np.mean(abs(above) < 1e-4) > 0.3


def test_the_view_has_each_episodes_tile_and_scan_and_keeps_the_robot(tmp_path):
    session = started(rough(tmp_path, ["stairs", "waves"]), "zero")
    with serving("127.0.0.1", 0) as server:
        view = View(server)
        seen = []
        for _ in range(2):
            session.next_episode()
            session.step()
            view.draw(session)
            tile, scan, robot = map(
                server.scene.get_handle_by_name, ["/fixed_bodies/terrain", "/fixed_bodies/scan", "/bodies/leg/group0"]
            )
            read = np.concatenate(
                [session.curves.lines(name)[1][:, 0] for name in session.curves.plots if "scan" in name]
            )
            trunk = session.pictures.pose(session.state)["qpos"][2]
            assert np.allclose(scan.points[:, 2] - trunk, read, atol=1e-3)
            seen.append((tile.vertices.copy(), robot))
    assert not np.array_equal(seen[0][0], seen[1][0]) and seen[0][1] is seen[1][1] is not None
