"""Cases in which a return alone would say that all is well. The puck moves by closed forms."""

import csv
import json
import re

import gymnasium
import numpy as np
import pytest
import yaml
from bare_models import spec, task
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from verdicts import listed, verdict_of

import envspec
from envspec.evaluation.intervals import Estimate, estimate_mean, negated
from envspec.evaluation.results import Episodes, result_of


def push(obs):
    return np.tile(np.float32([1, 0]), (len(obs), 1))


def judged(body, policy=push, episodes=20, **options):
    """The verdict's text, and each variant's outcome."""
    report = envspec.evaluate(task(body), policy, episodes, **options)
    return verdict_of(report), {each["variant"]: each["verdict"] for each in report.to_data()["results"]}


@pytest.fixture
def gate(tmp_path):
    def run(body, *flags):
        (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec(body)))
        common = ("--policy", f"{__name__}:push", "--episodes", 12, "--out", tmp_path / "out")
        return cli("eval", tmp_path / "spec.yaml", *common, *flags)

    return run


HEAVY = """
signals: {x: {from: joint.position, select: x}, v: {from: joint.velocity, select: x}, m: {from: param.mass}}
randomize: {mass: {target: body.mass, scale: {uniform: [0.99, 1.01]}}}
eval: {heavy: {randomize: {mass: {scale: 100}}}}
"""


def test_a_variant_with_a_nan_never_holds():
    body = "env: {reward: {cost: -1}}\nepisode: {length: 5}" + HEAVY
    verdict, outcomes = judged(body, lambda obs: push(obs) * np.nan)
    assert set(outcomes.values()) == {"fails"}
    assert "Fails on default, nominal and heavy: some episodes ended in a NaN." in verdict
    assert "holds" not in verdict.lower() and "No variant is worse" not in verdict


def test_a_variant_is_not_measured_against_episodes_of_default_that_a_nan_has_ended():
    # Half of default's episodes end at once and pay nothing. Its sound ones cost as much as nominal's.
    body = "env: {reward: {cost: '-1 + 0 * log(1.0001 - m[0])'}}\nepisode: {length: 5}" + HEAVY
    _, outcomes = judged(body, episodes=40, variants=["default", "nominal"])
    assert outcomes == {"default": "fails", "nominal": "holds"}


def test_a_failure_against_the_sound_episodes_of_default_is_not_given_as_a_negative_loss():
    # Half of default's episodes earn 0 and the others 5. All of heavy's earn 4.
    body = "env: {reward: {pay: '1 - 0.2 * (m[0] > 2) + 0 * log(abs(m[0] - 1.005) - 0.005)'}}\nepisode: {length: 5}"
    verdict, _ = judged(body + HEAVY, episodes=40, variants=["default", "heavy"])
    assert "Fails on heavy: its return is worse than in the sound episodes of default." in verdict


class Toll(gymnasium.Env):
    """Each of its five steps costs 1. The action 1 is legal only while the road is open."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)
    open = 1.0

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {"mask": np.array([True, self.open > 0.5])}

    def step(self, action):
        obs, info = self.reset()
        return obs, -1.0, False, False, info


@pytest.mark.parametrize(("reaction", "outcome", "low"), [("terminate", "fails", 0.5), ("allow", "holds", None)])
def test_an_illegal_action_that_ends_an_episode_fails_a_variant_and_a_margin(load, reaction, outcome, low):
    body = f"""
    episode: {{length: 5}}
    actions: {{mask: {{from: info.mask, on_illegal: {reaction}}}}}
    randomize: {{open: {{target: attr.open, set: {{uniform: [0.75, 1.25]}}}}}}
    eval: {{closed: {{randomize: {{open: {{set: 0.1}}}}}}}}
    """
    pipeline = load("gymnasium", body, f"{__name__}:Toll")
    report = envspec.evaluate(pipeline, lambda obs: np.ones(len(obs), int), 2, margins=-5)
    assert [each["verdict"] for each in report.to_data()["results"]] == ["holds", "holds", outcome]
    assert f"{'Fails' if outcome == 'fails' else 'Faults'} on closed: it took illegal actions." in listed(report)
    assert report.margins[0]["low"] == pytest.approx(low, abs=0.03)


def test_an_overflow_of_warps_buffers_fails_a_variant():
    pipeline = task("env: {reward: {cost: -1}}\nepisode: {length: 2}")
    played = envspec.evaluate(pipeline, push, 12)["default"].episodes
    cramped = played._replace(faults=played.faults | {"overflow": np.arange(12) == 3})
    report = envspec.Report(pipeline, 0, {"policy": {"default": cramped}})
    assert "Fails on default: Warp had no room" in str(report) and "overflows" in str(report)
    assert report.to_data()["results"][0]["faults"] == {"nan": 0, "overflow": 1}


LIMITS = """
episode: {length: 20}
eval: {short: {episode: {length: 5}}, long: {episode: {length: 200}}}
"""
ALIVE = "env: {reward: {alive: 1}, terminations: {fell: time >= %d}}" + LIMITS


@pytest.mark.parametrize(
    ("env", "long"),
    [
        ("{reward: {alive: 1}}", "holds"),
        ("{reward: {alive: 1}, terminations: {fell: time >= 25}}", "fails"),
        ("{reward: {alive: time < 25}}", "fails"),
        ("{reward: {cost: -1}}", "holds"),
        ("{reward: {settling: -(time < 4)}}", "holds"),
        ("{reward: {goal: 5 * (time == 3)}, terminations: {there: time >= 3}}", "holds"),
        ("{reward: {cost: -1}, terminations: {fell: time >= 25}}", "not judged"),
    ],
)
def test_returns_are_compared_over_as_many_steps(env, long):
    verdict, outcomes = judged(f"env: {env}{LIMITS}", episodes=12)
    assert (outcomes["short"], outcomes["long"]) == ("holds", long)
    assert ("No variant is worse" in verdict) == (long == "holds")


@pytest.mark.slow
def test_other_time_limits_are_compared_alike_on_jax():
    reports = [envspec.evaluate(task(ALIVE % 25, backend=backend), push, 2) for backend in ("native", "mjx")]
    assert [[report[name].change.value for name in ("short", "long")] for report in reports] == [[0, -175]] * 2


def test_a_threshold_for_all_is_carried_over_to_other_time_limits(gate):
    assert gate(ALIVE % 999, "--threshold", 18).exit_code == 0
    fallen = gate(ALIVE % 25, "--threshold", 18)
    assert fallen.exit_code == 1 and "a mean of 25 on long, and needs 180" in fallen.stderr
    assert listed(fallen.stdout)[0] == "Fails on long: its mean return is 25.0 [25.0, 25.0], and needs to be 180."
    assert "Holds on default, nominal and short." in listed(fallen.stdout)


def test_a_threshold_for_one_time_limit_is_taken_as_it_stands(gate):
    assert gate(ALIVE % 25, "--threshold", "long=18", "--variant", "long", "--variant", "default").exit_code == 0
    mixed = gate(ALIVE % 25, "--threshold", 4, "--variant", "long", "--variant", "short")
    assert mixed.exit_code == 1 and "--threshold long=X" in mixed.stderr


# It pays for being far from x = 1, so the heavy puck, which never arrives, is paid most.
REACH = """
env: {reward: {far: "1 - x[0]"}}
episode: {length: 10}
metrics: {%s: {from: signal.there, reduce: %s}}
""" + HEAVY.replace("signals: {", "signals: {there: 'x[0] > 0.002', ")


@pytest.mark.parametrize(
    ("name", "reduction"), [("success", "last"), ("is_success", "max"), ("success", "sum"), ("success", "mean")]
)
def test_a_clear_fall_of_success_is_a_failure_and_is_said(name, reduction):
    verdict, outcomes = judged(REACH % (name, reduction), episodes=12)
    assert (outcomes["nominal"], outcomes["heavy"]) == ("holds", "fails")
    assert f"its {name} is " in verdict and "Fails on heavy: it has no success in any episode." in verdict
    assert "No variant is worse" not in verdict


def test_a_fall_of_success_by_half_fails_a_threshold_and_a_few_episodes_leave_it_open(gate):
    body = (REACH % ("success", "last")).replace("scale: 100", "scale: {choice: [1, 100]}")
    result = gate(body, "--threshold", 0, "--episodes", 40)
    assert result.exit_code == 1 and "success falls clearly" in result.stderr
    assert listed(result.stdout)[0].startswith("Fails on heavy: its success falls from 1 to 0.")
    verdict, outcomes = judged(body, episodes=4)
    assert outcomes["heavy"] == "unclear" and re.search(r"Less success on heavy: .*, which may be chance", verdict)


def test_a_policy_that_never_succeeds_holds_nowhere():
    verdict, outcomes = judged(REACH % ("success", "last"), lambda obs: 0 * push(obs))
    assert set(outcomes.values()) == {"fails"} and "no success in any episode" in verdict


def test_a_termination_named_success_counts_as_the_metric():
    body = "env: {reward: {alive: 1}, terminations: {success: 'x[0] > 0.002'}}\nepisode: {length: 10}" + HEAVY
    assert judged(body)[1]["heavy"] == "fails"


def test_an_early_ending_that_saves_costs_is_not_taken_for_holding():
    body = "env: {reward: {cost: -1}, terminations: {fell: 'm[0] > 2'}}\nepisode: {length: 10}" + HEAVY
    verdict, outcomes = judged(body)
    assert (outcomes["nominal"], outcomes["heavy"]) == ("holds", "not judged")
    assert "Not judged on heavy: episodes end earlier" in verdict and "No variant is worse" not in verdict


def test_a_variant_that_raised_is_in_the_verdict(load):
    pipeline = load("gymnasium", "eval: {bad: {env: {kwargs: {raises: true}}}}", "tool_envs:Counter")
    with pytest.raises(RuntimeError) as caught:
        envspec.evaluate(pipeline, "random", 12)
    verdict = verdict_of(caught.value.report)
    assert "No result on bad" in verdict and "No variant is worse" not in verdict


def test_the_verdict_says_which_draws_it_has_not_tested():
    body = "env: {reward: {r: 'sign(v[0])'}}\nepisode: {length: 1}\nactions: {noise: {uniform: [-5, 5]}}" + HEAVY
    verdict, _ = judged(body, variants="default")
    assert "any draw at an episode's start" in verdict and "are not part of that test" in verdict


@given(st.integers(2, 300), st.floats(0, 1))
def test_a_rate_gets_wilsons_interval(count, share):
    successes = round(share * count)
    expected = stats.binomtest(successes, count).proportion_ci(method="wilson")
    assert estimate_mean(np.arange(count) < successes, 0) == pytest.approx((successes / count, *expected), abs=1e-12)


def test_a_rate_over_trials_counts_each_trial_once():
    assert estimate_mean(np.ones(100), 0, np.arange(100) // 5) == pytest.approx(estimate_mean(np.ones(20), 0))


def test_twenty_successes_of_twenty_leave_room_for_failure():
    ones = np.ones(20)
    result = result_of(Episodes(ones, ones, None, {}, {"success": ones}, {}), None, 0)
    assert str(result.metrics["success"]) == str(result.mean) == "1.00 [0.84, 1.00]"
    assert result.worst_tenth == (1, 0, 1)


def test_a_single_episode_has_no_interval_and_equal_returns_are_pointed_out(tmp_path):
    body = "env: {reward: {alive: 1}, terminations: {out: time > 9}}\nepisode: {length: 2}"
    report = envspec.evaluate(task(body), push, 1)
    assert str(report["default"].mean) == "2 [no interval]" and "0% [no interval]" in str(report)
    report.save(tmp_path)
    assert json.loads((tmp_path / "results.json").read_text())["results"][1]["change"]["low"] is None
    text = str(envspec.evaluate(task(body), push, 20))
    assert "Up to 16% of other episodes could still differ" in text and "0% [0%, 16%]" in text


def test_the_trace_pays_no_term_in_the_step_that_a_nan_ends(tmp_path):
    (tmp_path / "spec.yaml").write_text(
        yaml.safe_dump(spec("env: {reward: {a: 1, b: 0 * sqrt(1 - time)}}\nepisode: {length: 5}"))
    )
    assert cli("replay", tmp_path / "spec.yaml", "--policy", "random", "--trace", tmp_path / "t.csv").exit_code == 0
    steps = list(csv.DictReader((tmp_path / "t.csv").open()))
    assert [[float(step[key]) for key in ("reward", "reward/a", "reward/b")] for step in steps] == [
        [1, 1, 0],
        [0, 0, 0],
    ]


def test_a_loss_of_nothing_is_printed_without_a_sign():
    assert str(negated(Estimate(-0.125, -0.312, 0.0))) == "0.125 [0.000, 0.312]"
