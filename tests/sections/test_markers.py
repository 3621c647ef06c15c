"""A command's `marker`. The oracle is MuJoCo's own placing of a free body."""

from contextlib import closing

import mujoco
import pytest
import yaml
from helpers import only_diagnostic, spec_text
from numpy.testing import assert_allclose
from start_models import FLOOR, LEG, LEG_REST, on, scene

import envspec
from envspec.evaluation.playing import player_of
from envspec.physics.ghosts import ghost_geoms
from envspec.physics.rendering import add_ghosts
from envspec.play.session import Session
from envspec.sections.commands.binding import BoundCommands
from envspec.sections.commands.markers import ghosts_of
from envspec.stats.statistics import fresh_stats

XML = scene(FLOOR + LEG + '<body name="unseen"><geom size="1" group="3" contype="0" conaffinity="0"/></body>', LEG_REST)
GOALS = """
env: {keyframe: home}
episode: {length: 3}
start: {turn: {target: joint.position, select: trunk, orientation: 1}}
commands:
  turn: {orientation: 3.15, every: 1, marker: TURN}
  place: {values: {z: 2, far: 9, x: {uniform: [0, 1]}, y: -1}, order: [z, far, x, y], marker: PLACE}
observations: {policy: {terms: [{name: turn, from: command.turn}, {name: place, from: command.place}]}}
"""


def playing(turn="trunk", place="trunk"):
    pipeline = on(XML, GOALS.replace("TURN", turn).replace("PLACE", place))
    session = Session(pipeline, "default", player_of(pipeline, lambda obs: obs[:, :2], fresh_stats(pipeline.layout)), 0)
    session.start(0)
    return closing(session)


def seen(session):
    return session.state.episode.observations.frames["policy"][0, -1]


@pytest.mark.parametrize(("turn", "place"), [("trunk", "null"), ("null", "trunk"), ("trunk", "trunk")])
def test_a_ghost_is_where_the_body_would_be_with_the_observed_command(turn, place):
    model = mujoco.MjModel.from_xml_string(XML)
    data = mujoco.MjData(model)
    drawn = mujoco.MjvScene(model, 20)
    with playing(turn, place) as session:
        session.step()
        data.qpos = session.pictures.pose(session.state)["qpos"]
        ghosts = ghosts_of(session.binding.section(BoundCommands).markers, session.state.episode, 0)
    mujoco.mj_kinematics(model, data)
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, mujoco.MjvCamera(), 7, drawn)
    count = drawn.ngeom
    add_ghosts(drawn, ghost_geoms(model, data, ghosts))

    if turn == "trunk":
        data.qpos[3:7] = seen(session)[:4]
    if place == "trunk":
        data.qpos[:3] = seen(session)[[6, 7, 4]]
    mujoco.mj_kinematics(model, data)
    added = drawn.geoms[count : drawn.ngeom]
    assert [model.geom(each.objid).name for each in added] == ["trunk", "thigh", "shin", "foot"]
    for each in added:
        assert_allclose(each.pos, data.geom_xpos[each.objid], atol=1e-5)
        assert_allclose(each.mat.ravel(), data.geom_xmat[each.objid], atol=1e-5)
        assert each.type == model.geom_type[each.objid] and 0 < each.rgba[3] < 0.5


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("orientation: 0, marker: trunc", "no body matches 'trunc'"),
        ("orientation: 0, marker: '*n*'", "this matches trunk, unseen"),
        ("values: {x: 1, y: 1}, marker: trunk", "the values x, y, z, and the command has x, y"),
    ],
)
def test_a_mistake_is_named(command, words):
    diagnostic = only_diagnostic(lambda: on(XML, f"commands: {{g: {{{command}}}}}"))
    assert diagnostic.path == "commands.g.marker" and words in diagnostic.message


def test_a_body_that_cannot_be_seen_is_a_warning():
    with pytest.warns(UserWarning, match="unseen has no geom that can be seen"):
        on(XML, "commands: {g: {orientation: 0, marker: unseen}}")


def test_another_kind_refuses_it():
    data = yaml.safe_load(spec_text("gymnasium", "commands: {g: {orientation: 0, marker: cart}}"))
    assert "cannot add a ghost" in only_diagnostic(lambda: envspec.load(data)).message
