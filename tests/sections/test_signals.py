"""Expressions: what they compute, against plain NumPy; what is refused, and where; and what the fingerprint covers."""

import textwrap

import numpy as np
import pytest
from bare_models import observing, spec, task
from expressions import EXPRESSIONS, every_form, vector
from helpers import Rig, only_diagnostic, series
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import envspec
from envspec.expressions.operators import FUNCTIONS
from envspec.frontend import document


def assert_computed(expressions, backend, tolerance):
    body = spec(observing(*(f"signal.s{index}" for index in range(len(expressions)))), backend=backend)
    pipeline = envspec.load(body | {"signals": {f"s{index}": text for index, (text, _) in enumerate(expressions)}})
    rig, runtime = Rig(pipeline, 3), pipeline.make_runtime()
    actions = np.random.default_rng(0).uniform(-2, 2, (4, 3, 2)).astype(np.float32)
    for step, view in enumerate([rig.first, *map(rig.step, actions)]):
        for lane in range(3):
            past = [np.zeros(2), *actions[:step, lane].astype(float)]
            expected = np.concatenate([vector(function(past)) for _, function in expressions])
            assert_allclose(
                view.obs[lane], expected, tolerance, tolerance, err_msg=str(pipeline.layout.slots("policy"))
            )
        assert_allclose(runtime.observe({}), view.obs[0], tolerance, tolerance)
        runtime.act(actions[step % 4, 0])


@settings(max_examples=80)
@given(st.lists(EXPRESSIONS, min_size=1, max_size=3))
def test_a_random_expression_equals_plain_numpy_in_the_env_and_in_the_runtime(expressions):
    assert_computed(expressions, "native", 1e-6)


def test_every_operator_and_function_equals_plain_numpy(backend):
    forms = every_form()
    assert all(f"{key.partition('/')[0]}(" in " ".join(text for text, _ in forms) for key in FUNCTIONS)
    assert_computed(forms, backend, 1e-5)


def test_a_signal_can_remember_itself_and_forgets_at_each_episodes_start(backend):
    body = """
    episode: {length: 4}
    signals:
      streak: where(action > 0, previous(streak) + 1, 0)
      longest: maximum(previous(longest), streak[0])
    metrics: {longest: {from: signal.longest}}
    env: {reward: {streak: "streak[1]"}}
    """
    rig = Rig(task(textwrap.dedent(body) + observing("signal.streak"), backend=backend), 1)
    views = [rig.step([[x, 1]]) for x in (1, 1, -1, 1, 1, 1)]
    assert series(views, "obs")[:, 0].tolist() == [[1, 1], [2, 2], [0, 3], [0, 0], [1, 1], [2, 2]]
    assert series(views, "reward")[:, 0].tolist() == [1, 2, 3, 4, 1, 2]
    assert (views[3].final_obs.tolist(), views[3].metrics["longest"].tolist()) == ([[1, 4]], [2])


def test_signals_read_any_kinds_sources_without_the_terms_noise(load, kind):
    body = """
    signals:
      seen: {from: obs, offset: 1, scale: 2}
      size: norm(seen / 2 + 1)
    observations:
      policy: {terms: [{name: own, from: obs}, {name: size, from: signal.size}, {name: seen, from: "signal.seen[0]"}]}
      noisy: {terms: [{name: size, from: signal.size, noise: {normal: {std: 1}}}]}
    """
    view = Rig(load(kind, body), 4).run(3)[-1]
    own, size, seen = np.split(view.obs["policy"], [-2, -1], axis=1)
    assert_allclose([size[:, 0], seen[:, 0]], [np.linalg.norm(own, axis=1), 2 * (own[:, 0] - 1)], 1e-5, 1e-5)
    assert (view.obs["noisy"] != size).all()


HEADER = (
    'version: 1\nname: x\nenv: {kind: mujoco, factory: "bare_models:model"}\nsignals:\n  q: {from: joint.position}\n'
)


@pytest.mark.parametrize(
    ("written", "at", "words"),
    [
        ("1 + qq", "qq", "no signal or command 'qq'"),
        ('"1 + q[2]"', "q[2]", "there are 2 values"),
        ("'sum(q + [1, 2, 3])'", "q + [1, 2, 3]", "2 and 3 values"),
        ("2 * cross(q, q)", "cross(q, q)", "vectors of 3"),
        ("1 + norm(q, 3)", "norm(q, 3)", "groups of 3"),
        ("1 + norm(q, time)", "time", "plain whole number"),
        ("1 + norm(q, 1, 1)", "norm(q, 1, 1)", "1 or 2 arguments"),
        ("1 + previous(q, [1, 2, 3])", "previous(q, [1, 2, 3])", "do not fit"),
        ("1 + previous(q, s)", "s", "previous(s)"),
        ("1 + sqr(q)", "sqr", "no function 'sqr'"),
        ("1 + max(q, 0)", "max(q, 0)", "maximum(a, b)"),
        ("1 + s", "s", "previous(s)"),
        ("'[1, previous(s)]'", "previous(s)", "wider at every step"),
        ("2 * (q if time else 0)", "q if time else 0", "where("),
        ("q ^ 2", "q ^ 2", "**"),
        ("1 + q[time]", "time", "plain whole number"),
        ("1 + __import__('os')", "__import__", "no function"),
        ("1 + q.__class__", "q.__class__", "has no value"),
        ("1 + signal.q", "signal.q", "write just q"),
        ("1 + terminated", "terminated", "only a reward"),
        ("time + 9**9**9", "9**9**9", "not a finite number"),
        ("time + 1 / (1 - 1)", "1 / (1 - 1)", "not a finite number"),
        ("lab.sensors:tip", ":", '{from: "lab.sensors:tip"}'),
        ("1 + $q", "$", "no expression"),
        (">\n    1 +\n    2 * größe", "größe", "no signal or command"),
    ],
)
def test_a_mistake_points_at_its_column(tmp_path, written, at, words):
    (path := tmp_path / "spec.yaml").write_text(text := f"{HEADER}  s: {written}\n", encoding="utf-8")
    found = only_diagnostic(lambda: envspec.load(path))
    last = text.splitlines()[-1]
    assert (found.line, found.column) == (len(text.splitlines()), last.rindex(at) + 1), found
    assert words in str(found) and f" {'^' * len(at)}\n" in str(found)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1+" * 1000 + "1", "at most 2,000 characters"),
        ("(" * 900 + "1" + ")" * 900, "parenthes"),
        ("9" * 1999, "too large"),
        ("", "empty"),
    ],
)
def test_an_expression_past_a_limit_is_refused(text, words):
    assert words in str(only_diagnostic(lambda: envspec.load(spec() | {"signals": {"s": text}})))


@pytest.mark.parametrize(("text", "value"), [("time+" * 399 + "time", 400), ("-" * 1000 + "time", 1)])
def test_the_deepest_expressions_are_computed(text, value):
    pipeline = envspec.load(spec(observing("signal.s")) | {"signals": {"s": text}})
    assert Rig(pipeline, 1).step().obs.tolist() == [[value]]


def test_signals_that_double_each_other_are_refused_before_they_fill_the_memory():
    signals = {"s0": "[time, time]"} | {f"s{n}": f"[s{n - 1}, s{n - 1}]" for n in range(1, 60)}
    assert "more than 100,000" in str(only_diagnostic(lambda: envspec.load(spec() | {"signals": signals})))


TOKENS = [
    *FUNCTIONS,
    *[
        "previous",
        "q",
        "s",
        "action",
        "time",
        "lambda",
        "if",
        "else",
        "for",
        "in",
        "is",
        "not",
        "and",
        "or",
        "None",
        "9",
        "0",
        "1e308",
        "1j",
        "'a'",
        "f'{q}'",
        "**",
    ],
]
TOKENS += [*"()[]{}+-*/%<>=.,:;@~!#\\\n\t\0 é", "()", "[:]", "[-9]", ":=", "...", "\u2028", "(q)", "(s)"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=12))
def test_malformed_text_loads_or_gives_diagnostics(text):
    try:
        pipeline = envspec.load(spec(observing("signal.s")) | {"signals": {"q": {"from": "obs"}, "s": text}})
    except envspec.SpecError as error:
        assert all(each.path.startswith("signals.s") and each.hint for each in error.diagnostics), error
    else:
        assert np.isfinite(Rig(pipeline, 1).step().obs).all()


def test_validate_finds_names_and_cycles_without_the_model(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(
        HEADER.replace("bare_models", "missing") + "  a: b\n  b: a + 1\n  c: d\n"
    )
    assert sorted(each.code for each in document.validate(path)[0]) == ["cycle", "unknown-name"]


@pytest.mark.parametrize(
    ("signals", "is_same"),
    [
        ({"s": "( 2.0*q[0] )+previous(s)"}, True),
        ({"s": "previous(s) + q[0] * (1 + 1)"}, True),
        ({"s": "twice + previous(s)", "twice": "2 * p[-2]", "p": {"from": "joint.position"}, "unused": "time"}, True),
        ({"s": "2 * q[1] + previous(s)"}, False),
        ({"s": "2 * q[0] - previous(s)"}, False),
        ({"s": "2 * q[0] + previous(previous(s))"}, False),
        ({"q": {"from": "joint.velocity"}}, False),
        ({"q": {"from": "joint.position", "select": ["y", "x"]}}, False),
        ({"q": {"from": "joint.position", "offset": 1}}, False),
    ],
)
def test_the_fingerprint_covers_an_expressions_meaning_and_not_its_spelling(signals, is_same):
    first = {"q": {"from": "joint.position"}, "s": "2 * q[0] + previous(s)"}
    before, after = (envspec.load(spec(observing("signal.s")) | {"signals": each}) for each in (first, first | signals))
    assert (before.layout.fingerprint == after.layout.fingerprint) == is_same


ROBOT = """
env: {keyframe: away}
commands: {goal: {values: {x: {uniform: [-1, 1]}, y: 2}, every: 2}}
signals:
  q: {from: joint.position, offset: {keyframe: away}, scale: 2}
  error: goal - q
  smoothed: 0.9 * previous(smoothed) + 0.1 * norm(error)
observations:
  policy:
    history: 2
    terms:
      - {name: q, from: "signal.q[1:]"}
      - {name: smoothed, from: signal.smoothed, scale: 3}
      - {name: wish, from: "command.goal[0]"}
      - {name: speed, from: joint.velocity}
  critic:
    terms: [{name: raw, from: obs}, {name: goal, from: command.goal}]
"""


def test_the_runtime_computes_signals_from_raw_values_and_a_refused_call_changes_nothing():
    pipeline = task(ROBOT)
    rig, runtime = Rig(pipeline, 1), pipeline.make_runtime()
    for view in [rig.first, *(rig.step([[3, -2]]) for _ in range(5))]:
        position, speed, goal = view.obs["critic"].reshape(3, 2)
        for wrong, words in [
            ({"q": position, "goal": goal}, "'speed' is missing"),
            ({"goal": goal, "speed": speed}, r"'q' is missing.*joint.position\(x, y\)"),
            ({"q": position[1:], "goal": goal, "speed": speed}, r"signal.q has shape \(1,\)"),
            ({"qq": position}, "no term 'qq'"),
        ]:
            with pytest.raises(envspec.EnvspecError, match=words):
                runtime.observe(wrong)
        found = runtime.observe({"q": position, "command.goal": goal, "speed": speed})
        assert_allclose(found, view.obs["policy"][0], atol=1e-5)
    runtime.reset()
    found = runtime.observe({"policy.q": 4, "smoothed": 5, "wish": 6, "speed": [7, 8]})
    assert found.tolist() == [4, 15, 6, 7, 8] * 2


def test_the_runtime_refuses_a_name_that_a_signal_and_another_term_share():
    runtime = task(ROBOT.replace("name: speed", "name: goal")).make_runtime()
    with pytest.raises(envspec.EnvspecError, match=r"'command\.goal' and as 'policy\.goal'"):
        runtime.observe({"q": [1, 2], "goal": [3, 4]})
    assert runtime.observe({"q": [1, 2], "command.goal": [3, 4], "policy.goal": [5, 6]})[2:5].tolist() == [3, 5, 6]
