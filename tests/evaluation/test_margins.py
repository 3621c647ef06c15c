"""`margins`, on tasks whose breaks are known in closed form."""

import json

import numpy as np
import pytest
from bare_models import spec, task
from helpers import cli
from hypothesis import given, settings
from hypothesis import strategies as st
from tool_envs import Counter
from verdicts import text_of_page

import envspec
from envspec.engines.jax.runner import JaxRunner
from envspec.evaluation.breaks import Bar, find_breaks

# A force of 1 for ten steps of 0.01 s gives a speed of 0.1 / mass, and each step pays for that at its end.
PUSHED = """
env: {reward: {fit: "(time == 10) * (0.06 < speed[0] < 0.25)"}}
episode: {length: 10}
signals: {speed: {from: joint.velocity}}
start: {anywhere: {target: joint.position, add: {uniform: [-1, 1]}}}
randomize:
  mass: {target: body.mass, scale: {uniform: [0.5, 1.5]}}
  drag: {target: joint.damping, select: y, set: {uniform: [0, 1]}}
actions: {bias: {uniform: [-0.2, 0.2]}}
observations: {policy: {terms: [{name: speed, from: signal.speed, delay: {integers: [0, 2]}, noise: {normal: {std: 0.001}}}]}}
"""


def push(obs):
    return np.tile(np.float32([1, 0]), (len(obs), 1))


def assert_breaks(margin, low, high):
    tolerance = 0.02 * (margin["searched"][1] - margin["searched"][0])
    for found, true in ((margin["low"], low), (margin["high"], high)):
        assert found is None if true is None else abs(found - true) <= tolerance, margin


def test_each_break_is_where_the_physics_puts_it_and_jax_compiles_the_search_once(backend, monkeypatch):
    runners, close = [], JaxRunner.close
    monkeypatch.setattr(JaxRunner, "close", lambda runner: (runners.append(runner), close(runner)))
    report = envspec.evaluate(task(PUSHED, backend=backend), push, 4, variants=["nominal"], margins=0.5)
    margins = {each["path"]: each for each in report.margins}
    noise, delay = "observations.policy.speed.noise.normal.std", "observations.policy.speed.delay"
    assert {path: (each["trained"], each["searched"]) for path, each in margins.items()} == {
        "actions.bias": ([-0.2, 0.2], [-0.6, 0.6]),
        "drag": ([0, 1], [0, 2]),
        "mass": ([0.5, 1.5], [0.01, 2.5]),
        delay: ([0, 2], [0, 4]),
        noise: ([0.001, 0.001], [0, 0.003]),
    }
    assert_breaks(margins["mass"], 0.1 / 0.25, 0.1 / 0.06)
    assert_breaks(margins["actions.bias"], -0.4, None)
    for path in ("drag", delay, noise):
        assert_breaks(margins[path], None, None)
    assert "Breaks beyond the trained range of actions.bias and mass: with one path moved" in str(report)
    assert "at the values tried within the trained ranges." in str(report)
    if backend == "mjx":
        assert (runners[-1]._step._cache_size(), runners[-1]._reset._cache_size()) == (1, 1)


def test_a_delay_and_a_noise_break_a_policy_that_looks():
    def watchful(obs):  # it stops pushing at a speed of 0.035, so it ends at 0.04 and 0.01 more for each step of delay
        return np.stack([obs[:, 0] < 0.035, 0 * obs[:, 0]], axis=1).astype(np.float32)

    changes = {
        "env.reward.fit": "(time == 10) * (0.035 < speed[0] < 0.065)",
        "observations.policy.speed.noise.normal.std": 0.02,
    }
    report = envspec.evaluate(envspec.load(spec(PUSHED), changes), watchful, 40, variants=["default"], margins=0.9)
    delay, noise = report.margins[-2:]
    assert (delay["low"], delay["high"], noise["low"]) == (None, 3, None)

    def mean_at(std):
        pipeline = envspec.load(spec(PUSHED), changes | {"eval.at": {"extends": "nominal", "observations": {"policy": {"speed": {"noise": {"normal": {"std": std}}}}}}})  # fmt: skip
        return envspec.evaluate(pipeline, watchful, 40, variants=["at"])["at"].mean.value

    assert mean_at(noise["high"] - 0.0012) >= 0.9 > mean_at(noise["high"] + 0.0012)


def test_the_search_plays_at_most_a_fifth_of_a_grids_episodes_and_fills_the_files(write, tmp_path):
    body = "randomize: {'<a>': {target: attr.a, set: {uniform: [0.5, 1.5]}}}"  # the return is 2 * a
    before, flags = Counter.steps_taken, ("--policy", "random", "--episodes", 6, "--variant", "nominal")
    result = cli("eval", write("gymnasium", body, "tool_envs:Counter"), *flags, "--margins", 1.5, "--out", tmp_path)
    assert 6 * 2 < Counter.steps_taken - before <= 6 * 2 * (1 + 51 / 5)
    (margin,) = json.loads((tmp_path / "results.json").read_text())["margins"]
    assert margin.keys() == {"policy", "path", "low", "high", "trained", "searched"}
    assert (margin["policy"], margin["path"], margin["searched"]) == ("random", "<a>", [0.01, 2.5])
    assert_breaks(margin, 0.75, None)
    page = (tmp_path / "report.html").read_text()
    assert "<a>" not in page and "within the trained range of <a>" in text_of_page(page)
    assert "breaks going down" in result.stdout


def test_a_policy_that_is_broken_at_nominal_has_no_margins_and_a_wrong_bar_is_refused():
    pipeline = task(PUSHED)
    report = envspec.evaluate(pipeline, {"idle": lambda obs: 0 * obs, "push": push}, 2, margins=0.5)
    mass = {each["policy"]: each for each in report.margins if each["path"] == "mass"}
    assert mass["idle"]["low"] == mass["idle"]["high"] == 1 > mass["push"]["low"]
    assert "It has no margins" in str(report)
    assert envspec.evaluate(pipeline, "random", 2).margins == []
    for bar in (float("nan"), True, "5"):
        with pytest.raises(envspec.EnvspecError, match="margins is the mean return"):
            envspec.evaluate(pipeline, push, 2, margins=bar)


def margins_of(body, bar, policy=push, episodes=4):
    report = envspec.evaluate(task(body), policy, episodes, variants=["nominal"], margins=bar)
    return report.margins, str(report)


def paid_for(condition):
    """After ten steps, the speed is 0.1 / mass."""
    return f'env: {{reward: {{fit: "(time == 10) * ({condition})"}}}}\nepisode: {{length: 10}}\nsignals: {{speed: {{from: joint.velocity}}}}\n'


def test_a_break_on_the_way_to_the_trained_range_is_not_said_to_be_within_it():
    body = paid_for("not 1.4 < 0.1 / speed[0] < 1.8") + "randomize: {m: {target: body.mass, scale: {uniform: [2, 3]}}}"
    (margin,), text = margins_of(body, 0.5, episodes=30)
    assert_breaks(margin, None, 1.4)
    assert "between nominal and the trained range of m:" in text and "within" not in text


def test_the_breaks_of_a_narrow_range_are_written_with_enough_digits():
    body = paid_for("0.998 < 0.1 / speed[0] < 1.002") + "randomize: {m: {target: body.mass, scale: {uniform: [0.999, 1.001]}}}"  # fmt: skip
    (row,) = (line.split() for line in margins_of(body, 0.5)[1].splitlines() if line.startswith("m "))
    assert [float(row[1]), float(row[2])] == pytest.approx([0.998, 1.002], abs=0.00012) and row[5] == "1.001"


def test_a_noise_with_a_mean_is_not_given_as_a_standard_deviation():
    body = """
    env: {reward: {fit: "abs(action[0]) < 1.5"}}
    episode: {length: 1}
    observations: {policy: {terms: [{name: s, from: joint.velocity, noise: {normal: {mean: 1, std: 0.001}}}]}}
    """
    (margin,), _ = margins_of(body, 0.5, policy=lambda obs: obs)
    assert margin["path"] == "observations.policy.s.noise"
    assert_breaks(margin, None, 1.5)


def test_a_nan_at_nominal_leaves_no_margins():
    body = PUSHED.replace("(time == 10) * (0.06 < speed[0] < 0.25)", "-1 + 0 * log(place[0] + 0.5)")
    margins, text = margins_of(
        body.replace("signals: {", "signals: {place: {from: joint.position}, "), -11, episodes=20
    )
    assert all(each["low"] == each["high"] is not None for each in margins) and "It has no margins" in text


def test_a_set_on_elements_that_differ_is_not_assumed_to_hold_at_their_mean(load):
    pipeline = load("gymnasium", "randomize: {k: {target: attr.k, set: {uniform: [1, 9]}}}", "tool_envs:Uneven")
    (margin,) = envspec.evaluate(pipeline, "random", 4, variants=["nominal"], margins=1).margins
    assert margin["low"] == margin["high"] == 6


def test_a_positive_attribute_stays_positive_and_an_error_names_the_value(load):
    def search(term):
        pipeline = load("gymnasium", f"randomize: {{t: {{target: attr.a, {term}}}}}", "tool_envs:Uneven")
        return envspec.evaluate(pipeline, "random", 2, variants=["nominal"], margins=1).margins[0]

    assert search("add: {uniform: [-0.5, 0.5]}")["searched"] == [-0.99, 1.5]
    with pytest.raises(ValueError, match=r"the search along t failed: at -\d.*ValueError: scale < 0"):
        search("set: {uniform: [0, 2]}")


def searched(holds, nominal, starts=30):
    calls = []

    def play(values, numbers):
        calls.append(numbers.tolist())
        return holds(values) * 1.0

    return find_breaks(play, Bar(0.5, starts, 0.0), nominal, (0, 1)), calls


@settings(max_examples=300)
@given(st.floats(0, 1), st.floats(-0.2, 1), st.floats(0, 1.2), st.integers(1, 40))
def test_a_monotone_break_is_found_to_two_percent_within_the_budget(nominal, low, high, starts):
    low, high = min(low, nominal), max(high, nominal)
    found, calls = searched(lambda values: (low <= values) & (values <= high), nominal, starts)
    assert_breaks({"low": found[0], "high": found[1], "searched": (0, 1)}, low if low > 0 else None, high if high < 1 else None)  # fmt: skip
    assert sum(map(len, calls)) <= 51 * starts / 5 and max(map(max, calls)) < starts


@settings(max_examples=200)
@given(st.floats(0.2, 0.8), st.floats(0.02, 0.6), st.floats(0.045, 0.2), st.sampled_from([-1, 1]))
def test_of_a_dip_and_a_later_break_the_nearer_is_given(nominal, distance, width, side):
    def holds(values):
        away = side * (values - nominal)
        return (away < distance) | ((distance + width < away) & (away < distance + width + 0.2))

    edge = nominal + side * distance
    found, calls = searched(holds, nominal)
    if 0.001 < edge < 0.999:
        assert found[side > 0] == pytest.approx(edge, abs=0.02)
    assert found[side < 0] is None and sum(map(len, calls)) <= 51 * 30 / 5
