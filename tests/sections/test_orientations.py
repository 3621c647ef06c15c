"""`orientation`, as a command and as a start term. The oracle is SciPy's uniform rotations, less those too large."""

import numpy as np
import pytest
from helpers import Rig, only_diagnostic
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.transform import Rotation
from start_models import cube, on, scene

import envspec

BALL = '<body pos="1 0 0"><joint name="ball" type="ball"/><geom size="0.1"/></body>'
XML = scene(cube().replace("<body ", '<body euler="1 0.5 0" ') + BALL)
SEEN = """
observations:
  policy:
    terms:
      - {name: goal, from: command.goal}
      - {name: cube, from: "joint.position[3:]", select: cube}
      - {name: ball, from: joint.position, select: ball}
"""
OWN_POSE = Rotation.from_euler("XYZ", [1, 0.5, 0])


def turning(angle, more="", term="", command="", backend="native"):
    start = f"start: {{turn: {{target: joint.position, select: [cube, ball], orientation: {angle}, {term}}}}}"
    return on(XML, f"commands: {{goal: {{orientation: {angle}, {command}}}}}\n{start}{SEEN}{more}", backend)


def drawn(obs):
    """The rotations of the command, the free joint and the ball."""
    assert_allclose(np.linalg.norm(obs.reshape(-1, 4), axis=1), 1, 1e-5)
    goal, free, ball = (Rotation.from_quat(part, scalar_first=True) for part in np.split(obs, 3, axis=1))
    return goal, free * OWN_POSE.inv(), ball


def assert_uniform(rotations, angle):
    expected = Rotation.random(200_000, rng=0)
    expected = expected[expected.magnitude() <= angle]
    assert rotations.magnitude().max() <= angle + 1e-5
    for measure in (Rotation.magnitude, Rotation.as_rotvec, Rotation.as_matrix):
        found, wanted = (measure(each).reshape(len(each), -1) for each in (rotations, expected))
        assert stats.ks_2samp(found, wanted).pvalue.min() > 1e-4


@pytest.mark.parametrize("angle", [1, 2.5, 3.15, 6])
def test_rotations_are_uniform_and_independent(angle):
    rotations = drawn(Rig(turning(angle), 3000).first.obs)
    for each in rotations:
        assert_uniform(each, angle)
    correlations = np.corrcoef(np.hstack([each.as_rotvec() for each in rotations]).T)
    assert np.abs(correlations - np.eye(9)).max() < 0.08


@pytest.mark.slow
def test_they_are_on_jax_too():
    for each in drawn(Rig(turning(2.5, backend="mjx"), 1000).first.obs):
        assert_uniform(each, 2.5)


def test_a_tiny_angle_fills_its_ball():
    for each in drawn(Rig(turning(1e-3), 10_000).first.obs):
        assert stats.kstest((each.magnitude() / 1e-3) ** 3, "uniform").pvalue > 1e-3


def test_a_start_is_turned_from_what_the_other_terms_make_of_it():
    yaw = "start: {yaw: {target: joint.position, select: cube, add: {yaw: 2}}, "
    pipeline = on(XML, "commands: {goal: {orientation: 0}}\n" + yaw + "a: {target: joint.position, select: cube, orientation: 0.2}}" + SEEN)  # fmt: skip
    goal, free, _ = drawn(Rig(pipeline, 200).first.obs)
    assert_array_equal(goal.magnitude(), 0)
    assert 0.19 < (free * Rotation.from_euler("z", -2)).magnitude().max() <= 0.2001


def test_shared_and_per_env_and_zero():
    rig = Rig(turning(3, "episode: {length: 1}", "shared: true, per: env", "zero: 0.5"), 200)
    goal, free, ball = drawn(rig.first.obs)
    assert (free * ball.inv()).magnitude().max() < 1e-5
    assert 70 < (goal.magnitude() == 0).sum() < 130
    assert_array_equal(rig.step().obs[:, 4:], rig.first.obs[:, 4:])


def test_variants_sweeps_and_curricula_move_the_angle():
    more = """
eval:
  none: {commands: {goal: null}, start: {turn: null}}
  grid: {sweep: {commands.goal.orientation: [0.5], start.turn: [0.5]}}
curriculum: {c: {of: [commands.goal, start.turn.orientation], level: 0.25}}"""
    pipeline = turning(2, more)
    (point,) = (name for name in pipeline.variants if name.startswith("grid"))
    for variant, angle in (("none", 0), (point, 0.5), (None, 0.5), ("nominal", 2)):
        for each in drawn(Rig(pipeline, 200, variant).first.obs):
            assert_allclose(each.magnitude().max(), angle, 0.02, 1e-6)
    assert {verdict.status for verdict in envspec.check(turning(2, "env: {allow_starts: [fall]}"))} <= {"pass", "acknowledged"}  # fmt: skip


@pytest.mark.parametrize("change", ["commands: {goal: {orientation: 3}}", "start: {turn: {orientation: 3}}"])
def test_a_larger_angle_is_not_held_out(change):
    assert only_diagnostic(lambda: turning(1, f"eval: {{v: {{held_out: true, {change}}}}}")).path == "eval.v.held_out"


def test_degrees_are_a_warning():
    with pytest.warns(UserWarning, match="if it is in degrees, write 1.57") as caught:
        turning(90)
    assert all(path in "".join(str(each.message) for each in caught) for path in ("commands.goal", "start.turn"))


START = "start: {s: {target: joint.position, "


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("commands: {g: {orientation: [1, 0, 0, 0]}}", "commands.g.orientation", "one number and not a list"),
        ("commands: {g: {orientation: -1}}", "commands.g.orientation", "at most -1"),
        ("commands: {g: {orientation: 1, values: {x: 1}}}", "commands.g.values", "always w, x, y, z"),
        ("commands: {g: {every: 3}}", "commands.g", "`values` is missing"),
        ("commands: {g: {orientation: 0}}\neval: {v: {commands: {g: {values: {x: 1}}}}}", "eval.v.commands.g.values", "has no"),
        ("commands: {g: {orientation: 0}}\nsignals: {e: 'quat_angle(g, g[1:])'}", "signals.e", "4"),
        (START + "orientation: 1}}", "start.s.orientation", "crank is neither"),
        (START + "select: cube, orientation: 1, add: 1}}", "start.s.orientation", "exclude each other"),
        (START + "select: cube, orientation: 1, axes: [yaw]}}", "start.s.axes", "about any axis"),
        ("start: {s: {target: joint.velocity, select: cube, orientation: 1}}", "start.s.orientation", "about a pose"),
    ],
)  # fmt: skip
def test_a_mistake_is_named(text, place, words):
    diagnostic = only_diagnostic(lambda: on(XML, text))
    assert diagnostic.path == place and words in diagnostic.message
