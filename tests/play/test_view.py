"""What is sent to the 3D scene, read back from viser's server."""

import numpy as np
import pytest
from bare_models import task
from helpers import EXAMPLES
from sessions import evaluated, outcomes, started

import envspec
from envspec.play.server import serving
from envspec.play.view import View

GOALS = """
env: {reward: {turned: "turn[0]", placed: place.x}}
episode: {length: 6}
commands:
  turn: {orientation: 0.5, when: time == 3, marker: hand}
  place: {values: {x: {uniform: [0, 1]}, y: 0, z: 2}, marker: hand}
observations: {policy: {terms: [{name: turn, from: command.turn}, {name: place, from: command.place}]}}
curriculum: {gentle: {of: [env.reward.placed.weight], from: 0, schedule: [{step: 0, level: 0}, {step: 9, level: 1}]}}
"""


@pytest.fixture(scope="module")
def server():
    with serving("127.0.0.1", 0) as server:
        yield server


def test_a_markers_ghost_follows_the_sliders_of_its_commands(server):
    pipeline = task(GOALS, "TUMBLER")
    session = started(pipeline, "zero")
    assert [address[-1] for address in session.sliders] == ["x", "y", "z", "orientation"]
    assert outcomes(session, 2) == evaluated(pipeline, "zero", "default", 2)

    session.hold(("commands", "place", "values", "x"), 1.5)
    session.hold(("commands", "turn", "orientation"), 0)
    session.step()
    View(server).draw(session)
    ghost = server.scene.get_handle_by_name("/fixed_bodies/ghost0")
    assert np.allclose(ghost.wxyz, [1, 0, 0, 0]) and np.allclose(ghost.position, [1.6, 0, 2])  # the geom is 0.1 m out


def test_a_drawn_size_shows_and_a_push_has_its_arrow(server):
    session = started(task("randomize: {big: {target: geom.size, scale: {uniform: [1, 2]}}}"), "zero")
    view = View(server)
    sent = []
    for size in (1, 1, 2.5):
        session.hold(("randomize", "big"), size)
        view.draw(session)
        sent.append(server.scene.get_handle_by_name("/bodies/puck/group0"))
    assert sent[0] is sent[1] and sent[1].glb_data != sent[2].glb_data

    session.push(1, np.array([0, 2, 0]))
    view.draw(session)
    ((tail, tip),) = server.scene.get_handle_by_name("/fixed_bodies/push").points
    assert np.sign(tip - tail).tolist() == [0, 1, 0]
    for _ in range(10):
        session.step()
    view.draw(session)
    assert server.scene.get_handle_by_name("/fixed_bodies/push") is None


def test_the_robot_fills_much_of_the_first_view(server):
    session = started(envspec.load(EXAMPLES / "quadruped.yaml"), "zero")
    View(server).draw(session)
    camera = server.initial_camera
    seen_height = 2 * np.linalg.norm(camera.position - camera.look_at) * np.tan(camera.fov / 2)
    assert 1 < seen_height < 1.6  # metres, for a robot that is over half a metre long


def test_an_env_whose_render_fails_plays_on_unseen(server, load):
    session = started(load("gymnasium", "episode: {length: 3}", "tool_envs:Sketched"), "zero")
    session.pictures.runner.attribute("unwrapped")[0].render = lambda: 1 / 0
    View(server).draw(session)
    assert "ZeroDivisionError" in session.pictures.why_none
    assert outcomes(session, 2) == evaluated(session.pipeline, "zero", "default", 2)
