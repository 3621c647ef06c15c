"""A command's `order`, and the refusal of positions that a reader would take for others."""

import textwrap

import numpy as np
import pytest
import yaml
from bare_models import spec
from helpers import Rig, only_diagnostic, series
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import envspec

WRITTEN = {"vx": 1, "vy": 2, "turn": 3}
DRAWN = {name: {"uniform": [number, number + 1]} for name, number in WRITTEN.items()}
SEEN = {"from": "signal.s"}


def twist(term, signal="0", values=WRITTEN, **keys):
    """A spec whose policy sees one term. It has the command `twist`, and the signals `s`, `v` and `scaled`."""
    signals = {"s": signal, "v": "[time, 2 * time, 7]", "scaled": {"from": "command.twist", "scale": 2}}
    return spec() | {
        "commands": {"twist": {"values": values} | keys},
        "signals": signals,
        "observations": {"policy": {"terms": [{"name": "seen"} | term]}},
    }


def first_observation(data):
    return Rig(envspec.load(data), 1).first.obs[0].tolist()


BY_POSITION = [
    ({"from": "command.twist", "scale": [2, 2, 0.25]}, "0", [2, 4, 0.75]),
    ({"from": "command.twist", "offset": [1, 0, 0]}, "0", [0, 2, 3]),
    ({"from": "command.twist[:2]"}, "0", [1, 2]),
    ({"from": "signal.scaled[-1]"}, "0", [6]),
    (SEEN | {"scale": {"0": 1, "1": 1, "2": 0}}, "abs(twist)", [1, 2, 0]),
    (SEEN, {"from": "command.twist", "scale": [1, 1, 0]}, [1, 2, 0]),
    (SEEN, {"from": "command.twist[::-1]"}, [3, 2, 1]),
    (SEEN, "twist[:2]", [1, 2]),
    (SEEN, "twist - [1, 2, 3]", [0, 0, 0]),
    (SEEN, "sum(twist * v)", [21]),
    (SEEN, "dot(scaled, [1, 0, 0])", [2]),
    (SEEN, "cross(twist, [1, 1, 1])", [-1, 2, -1]),
    (SEEN, "(twist + previous(twist))[0]", [1]),
    (SEEN, "previous(s)[0] + twist", [1, 2, 3]),
    (SEEN, "[9, twist][1]", [1]),
    (SEEN, "[twist, 0] * [1, 0, 0, 0]", [1, 0, 0, 0]),
]


@pytest.mark.parametrize(("term", "signal", "expected"), BY_POSITION)
def test_a_position_in_an_unsorted_command_is_refused_and_order_mends_it(term, signal, expected):
    found = only_diagnostic(lambda: envspec.load(twist(term, signal)))
    assert "its vector is turn, vx, vy" in found.message
    assert "`order: [vx, vy, turn]`" in found.hint
    assert first_observation(twist(term, signal, order=list(WRITTEN))) == expected


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ("env: {reward: {r: 'twist[0]'}}", "env.reward.r"),
        ("env: {terminations: {t: 'any(twist > [1, 2, 3])'}}", "env.terminations.t"),
        ("metrics: {m: {from: 'command.twist[0]'}}", "metrics.m.from"),
    ],
)
def test_every_reader_is_refused_a_position(body, path):
    data = twist({"from": "command.twist"}) | spec(body)
    assert only_diagnostic(lambda: envspec.load(data)).path == path


@pytest.mark.parametrize(
    ("term", "signal", "expected"),
    [
        ({"from": "command.twist"}, "0", [3, 1, 2]),
        ({"from": "command.twist", "scale": [2, 2, 2]}, "0", [6, 2, 4]),
        ({"from": "signal.scaled", "scale": {"v*": 1, "turn": 0}}, "0", [0, 2, 4]),
        (SEEN, "[twist.vx, twist.turn] - [1, 2]", [0, 1]),
        (SEEN, "sum(square(scaled - previous(twist)))", [56]),
        (SEEN, "where(time > 0, 0.5 * previous(s) + twist, [0, 0, 0])", [0, 0, 0]),
        (SEEN, "[twist, 9][3]", [9]),
    ],
)
def test_an_unsorted_command_loads_where_no_position_matters(term, signal, expected):
    assert first_observation(twist(term, signal)) == expected


def test_numbered_values_are_not_sorted_as_they_are_counted():
    joints = {f"j{number}": number for number in range(1, 13)}
    term = {"from": "command.twist[:3]"}
    assert "j1, j10, j11, j12, j2" in only_diagnostic(lambda: envspec.load(twist(term, values=joints))).message
    assert first_observation(twist(term, values=joints, order=list(joints))) == [1, 2, 3]


@pytest.mark.parametrize(
    ("order", "words"),
    [(["vx", "vy"], "leaves out turn"), (["vx", "vy", "vy"], "vy twice"), (["vx", "vy", "trun"], "mean 'turn'")],
)
def test_an_order_lists_each_value_once(order, words):
    assert words in str(only_diagnostic(lambda: envspec.load(twist({"from": "command.twist"}, order=order))))


def test_order_moves_the_slots_and_each_value_keeps_its_draws():
    def observations(**keys):
        pipeline = envspec.load(twist({"from": "command.twist"}, "0", DRAWN, every=2, zero=0.2, **keys))
        rig = Rig(pipeline, 5)
        return pipeline.layout, series([rig.first, *rig.run(5)], "obs")

    sorted_layout, sorted_obs = observations()
    layout, obs = observations(order=list(WRITTEN))
    assert_array_equal(obs, sorted_obs[..., [1, 2, 0]])
    assert layout.slots("policy") == ("seen[vx]", "seen[vy]", "seen[turn]")
    assert layout.fingerprint != sorted_layout.fingerprint


@settings(max_examples=40)
@given(
    st.permutations(list(WRITTEN)),
    st.sampled_from(
        [
            "twist",
            "twist.vx - time",
            "[twist.vy, twist.turn]",
            "twist[0]",
            "twist[1:]",
            "norm(scaled - previous(twist))",
            "0.5 * previous(s) + twist",
            "max([twist, 1] + previous([twist, 1]))",
            "dot(twist, [1, 5, 5])",
            "sum(twist * v)",
            "cross(twist, v)",
        ]
    ),
)
def test_order_changes_a_signals_fingerprint_just_where_it_changes_the_slots(order, signal):
    in_sorted = dict(sorted(DRAWN.items()))
    pipelines = [envspec.load(twist(SEEN, signal, in_sorted, every=1, **keys)) for keys in ({}, {"order": order})]
    before, after = (series(Rig(pipeline, 2).run(3), "obs") for pipeline in pipelines)
    assert (pipelines[0].layout.fingerprint == pipelines[1].layout.fingerprint) == np.allclose(before, after)


def test_a_value_that_a_later_file_adds_counts_as_written_last(tmp_path):
    base = twist({"from": "command.twist[0]"}, values={"vx": 1, "vy": 2})
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(base))
    (tmp_path / "child.yaml").write_text("extends: base.yaml\ncommands: {twist: {values: {turn: 3}}}")
    assert "written as vx, vy, turn" in only_diagnostic(lambda: envspec.load(tmp_path / "child.yaml")).message


@pytest.mark.parametrize(
    ("section", "source"),
    [
        ("randomize: {t: {target: world.gravity, set: {AXES}}}", "param.t"),
        ("pushes: {t: {select: puck, every: 1, force: {AXES}}}", "push.t"),
    ],
)
def test_a_position_among_axes_is_refused_unless_they_are_written_in_their_order(section, source):
    def load(axes, index):
        terms = f"observations: {{policy: {{terms: [{{name: seen, from: '{source}{index}'}}]}}}}"
        return envspec.load(spec(textwrap.dedent(section).replace("AXES", axes) + "\n" + terms))

    assert "in the order x, y" in only_diagnostic(lambda: load("y: 2, x: 1", "[0]")).hint
    assert_allclose(Rig(load("y: 2, x: 1", ""), 1).run(2)[-1].obs, [[1, 2]])
    assert_allclose(Rig(load("x: 1, y: 2", "[0]"), 1).run(2)[-1].obs, [[1]])


def test_a_position_in_a_group_that_holds_an_unsorted_command_is_refused():
    def load(index):
        data = twist({"from": "command.twist"})
        data["observations"]["policy"]["terms"].insert(0, {"name": "time", "from": "time"})
        data["observations"]["critic"] = {"terms": [{"name": "seen", "from": f"group.policy{index}"}]}
        return envspec.load(data)

    assert "`order: [vx, vy, turn]`" in only_diagnostic(lambda: load("[1]")).hint
    assert load("[0]").layout.group("critic").width == 1


def test_the_runtime_takes_a_command_in_its_order_and_refuses_an_unsorted_one():
    with pytest.raises(envspec.EnvspecError, match=r"add `order: \[turn, vx, vy\]`"):
        envspec.load(twist(SEEN, "twist.vx")).make_runtime()
    runtime = envspec.load(twist(SEEN, "[twist.vx, twist.turn]", order=list(WRITTEN))).make_runtime()
    assert runtime.observe({"twist": [7, 8, 9]}).tolist() == [7, 9]


def test_an_order_that_leaves_an_indexed_terms_slots_alone_keeps_the_fingerprint():
    def fingerprint(index, order):
        return envspec.load(twist({"from": f"command.twist{index}"}, order=order)).layout.fingerprint

    assert fingerprint("[:2]", list(WRITTEN)) == fingerprint("[1:]", sorted(WRITTEN))
    assert fingerprint("[:2]", list(WRITTEN)) != fingerprint("[:2]", sorted(WRITTEN))
    assert fingerprint("[::2]", sorted(WRITTEN)) != fingerprint("", sorted(WRITTEN))
