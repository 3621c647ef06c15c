"""The section `actions`: its bias, its calibration by name, and its clip."""

import models
import numpy as np
import pytest
from helpers import Rig, cli, only_diagnostic, series
from numpy.testing import assert_allclose

import envspec
from envspec.pipeline import program_of


def test_a_bias_is_drawn_for_each_episode_and_added_after_the_scale(load, kind):
    body = "episode: {length: 3}\nactions: {scale: 2, bias: {uniform: [0.1, 0.2]}}\neval: {far: {actions: {bias: 5}}}"
    pipeline, action = load(kind, body), np.array([[1, 0]] * 4, np.float32)

    def arrived(variant=None):
        rig = Rig(pipeline, 4, variant)
        return series([rig.step(action) for _ in range(6)], "final_obs")[:, :, 3].reshape(2, 3, 4) - 2

    bias = arrived()
    assert_allclose(bias, bias[:, :1].repeat(3, axis=1))
    assert len(np.unique(bias)) == 8 and (bias > 0.1).all() and (bias < 0.2).all()
    assert_allclose(arrived("far"), 5)
    assert_allclose(arrived("nominal"), 0)
    assert_allclose(pipeline.make_runtime().act([1, 0]), [2, 0])
    assert pipeline.layout.fingerprint == load(kind, "actions: {scale: 2}").layout.fingerprint


def test_a_bias_is_checked_and_needs_continuous_actions(load):
    verdicts = envspec.check(load("gymnasium", "episode: {length: 3}\nactions: {bias: {uniform: [0.1, 0.2]}}"))
    assert (verdicts[-1].subject, verdicts[-1].status) == ("actions.bias", "pass")
    assert "needs continuous" in only_diagnostic(lambda: load("gymnasium", "actions: {bias: 1}", "Game")).message


def robot(load, body):
    return load("gymnasium", body, "Robot", xml="SERVOS")


def test_numbers_by_name_are_the_same_as_in_a_list(load):
    template = """
    actions: {order: [c, a, b], scale: %s, offset: %s}
    observations:
      policy:
        terms:
          - {name: q, from: joint.position, select: [b, a], offset: %s}
          - {name: s, from: sensor, scale: %s}
          - {name: last, from: "action[1:]", scale: %s}
          - {name: o, from: "obs[1:3]", scale: %s}
    """
    names = (
        "{'[ab]': 2, c: 3}",
        "{a: 0.1, b: 0.2, c: 0.3}",
        "{a: 4, b: 5}",
        "{angle: 6, drift: 7}",
        "{b: 8, a: 9}",
        "{0: 2, 1: 3}",
    )
    lists = "[3, 2, 2]", "[0.3, 0.1, 0.2]", "[5, 4]", "[6, 7, 7, 7]", "[9, 8]", "[2, 3]"
    by_name = robot(load, template % names)
    assert by_name.layout == robot(load, template % lists).layout
    assert_allclose(by_name.make_runtime().act([0.1, 0, 0]), [0.1, 0.2, 0.6], rtol=1e-6)


def test_names_reach_the_actuators_of_an_env_whose_slots_are_numbered(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text(
        "version: 1\nname: x\nenv: {kind: gymnasium, id: Hopper-v5}\nactions: {scale: {foot_joint: 0.5, '[tl]*': 1}}"
    )
    assert envspec.load(spec).layout.actions.scale == (1, 1, 0.5)


@pytest.mark.parametrize(
    ("scale", "path", "words"),
    [
        ("{a: 1, b: 2}", "actions.scale", "leaves out c"),
        ("{}", "actions.scale", "leaves out a, b, c"),
        ("{'*': 1, b: 2}", "actions.scale.b", "'*' and 'b' both match b"),
        ("{'*': 1, d: 2}", "actions.scale.d", "no slot matches 'd'"),
        ("{a: big}", "actions.scale.a", "expected a number"),
    ],
)
def test_a_mapping_must_cover_each_slot_once(load, scale, path, words):
    found = only_diagnostic(lambda: robot(load, f"actions: {{scale: {scale}}}"))
    assert (found.path, words in found.message) == (path, True)


def test_numbers_by_name_replace_an_inherited_keyframe(write, tmp_path):
    base = write("gymnasium", "actions: {offset: {keyframe: home}}", "Robot", xml="SERVOS")
    (child := tmp_path / "child.yaml").write_text(f"extends: {base.name}\nactions: {{offset: {{'*': 0.5}}}}")
    assert envspec.load(child).layout.actions.offset == (0.5, 0.5, 0.5)


LIMITED = models.SERVOS.replace('kp="10"', 'kp="10" ctrlrange="-0.3 0.1"').replace('kp="8"', 'kp="8" ctrlrange="0 0.7"')


def test_ctrlrange_clips_each_slot_to_its_own_actuator(load, kind, tmp_path):
    pipeline = load(
        kind,
        "actions: {order: [c, b, a], scale: 2, clip: ctrlrange}\nobservations: {policy: {terms: [{name: u, from: info.ctrl}]}}",
        "Robot",
        xml=LIMITED,
    )
    actions, expected = (
        np.array([[5, 5, 5], [-5, -5, -5], [0, 0.1, 0]], np.float32),
        [[0.1, 0.7, 10], [-0.3, 0, -10], [0, 0.2, 0]],
    )
    rig = Rig(pipeline, 3)
    assert_allclose(rig.step(actions).obs, expected, rtol=1e-6)
    assert_allclose(
        [rig.env.single_action_space.low, rig.env.single_action_space.high],
        [[-0.5, 0, -0.15], [0.5, 0.35, 0.05]],
        rtol=1e-6,
    )
    envspec.save_stats(tmp_path / "stats.json", rig.first.stats)
    stored = envspec.load_stats(tmp_path / "stats.json").layout
    assert stored == pipeline.layout
    assert_allclose(list(map(envspec.Runtime(stored).act, actions)), expected, rtol=1e-6)


def test_ctrlrange_enters_the_fingerprint_and_the_diff(write):
    old, new = (write("gymnasium", body, "Robot", xml=LIMITED) for body in ("", "actions: {clip: ctrlrange}"))
    result = cli("diff", old, new)
    assert (
        result.exit_code == 1 and "clip_by_slot was None and is ((-0.3, 0.1), (0.0, 0.7), (-inf, inf))" in result.output
    )


@pytest.mark.parametrize(
    ("clip", "env", "xml", "words"),
    [
        ("ctrlrange", "Robot", "SERVOS", "no actuator"),
        ("ctrlrange", "Toy", "TOY", "controls of"),
        ("ctrl", "Toy", "TOY", "no range"),
    ],
)
def test_a_ctrlrange_that_is_not_there_is_refused(load, clip, env, xml, words):
    found = only_diagnostic(lambda: load("gymnasium", f"actions: {{clip: {clip}}}", env, xml=xml))
    assert (found.path, words in found.message) == ("actions.clip", True)


@pytest.mark.slow
def test_ctrlrange_warns_if_the_env_rescales_its_action():
    spec = {"version": 1, "name": "x", "actions": {"clip": "ctrlrange"}}
    with pytest.warns(UserWarning, match="an action of 0.25 into a control of 0.75"):
        envspec.load(spec | {"env": {"kind": "brax", "id": "inverted_pendulum"}})
    hopper = spec | {"env": {"kind": "gymnasium", "id": "Hopper-v5"}}
    rescaled = {"factory": "gymnasium.wrappers:RescaleAction", "kwargs": {"min_action": -10, "max_action": 10}}
    with pytest.warns(UserWarning, match="an action of 0.25 into a control of 0.025"):
        envspec.load(hopper | {"wrappers": [rescaled]})
    assert program_of(envspec.load(hopper)).warnings == []
