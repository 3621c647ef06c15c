"""The sentences at the top of a report, and the evidence that they need."""

import re

import numpy as np
import pytest
from bare_models import task
from helpers import cli

import envspec
from envspec.evaluation.draws import associations

COUNTER = "tool_envs:Counter"  # its return is 2 * (goal + a * b - c)
TERMS = """
randomize:
  a: {target: attr.a, set: {uniform: [0.5, 1.5]}}
  c: {target: attr.c, set: {uniform: [0, 1e-6]}}
eval:
  better: {randomize: {a: {set: {uniform: [1, 2]}}}}
  poor: {randomize: {a: {set: {uniform: [0.25, 1.25]}}}}
  "<awful>": {randomize: {a: {set: {uniform: [-0.5, 0.5]}}}}
"""


def verdict_of(report):
    return str(report).partition("\n")[0]


def test_the_verdict_names_what_holds_the_worst_and_the_draw_that_matters(load, tmp_path):
    report = envspec.evaluate(load("gymnasium", TERMS, COUNTER), "random", 200)
    verdict = verdict_of(report)
    assert "It holds on nominal and better, and fails on <awful> and poor." in verdict
    assert "The worst variant is <awful>, whose mean return is 2.00 [2.00, 2.00] below default's." in verdict
    ((loss, low, high, label, edge),) = re.findall(
        r"(\S+) \[(\S+), (\S+)\] lower where (\S+) is (\S+) or less", verdict
    )
    # The lowest quarter of a has a mean of 0.625, and the rest one of 1.125.
    assert label == "a" and abs(float(edge) - 0.75) < 0.08 and float(low) < 1 < float(high) and "or more" not in verdict
    assert float(low) < float(loss) < float(high)
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.index("fails on &lt;awful&gt; and poor") < page.index("<img")


def test_a_threshold_is_what_a_variant_must_hold_against(write, tmp_path):
    flags = ("--policy", "random", "--episodes", 50, "--threshold", 1, "--out", tmp_path)
    verdict = cli("eval", write("gymnasium", TERMS, COUNTER), *flags).stdout.partition("\n")[0]
    assert "holds on default, nominal, better and poor, and fails on <awful>." in verdict
    assert "reach a mean return of 1." in verdict


def test_with_few_episodes_no_claim_is_made(load):
    verdict = verdict_of(
        envspec.evaluate(load("gymnasium", TERMS, COUNTER), "random", 3, variants=["default", "nominal"])
    )
    assert "too few episodes to tell whether it holds on nominal" in verdict
    assert "It takes at least 12 episodes" in verdict and "lower where" not in verdict


def test_a_command_that_decides_the_return_is_named(backend):
    body = """
    env: {reward: {r: "-10 * (goal.x > 0.5)"}}
    episode: {length: 2}
    commands: {goal: {values: {x: {uniform: [-1, 1]}, a: {uniform: [5, 6]}}}}
    """
    verdict = verdict_of(envspec.evaluate(task(body, backend=backend), "random", 100, variants=["default"]))
    (edge,) = re.findall(r"lower where commands.goal.values.x at the start is (\S+) or more", verdict)
    assert abs(float(edge) - 0.5) < 0.2 and "values.a" not in verdict


def test_one_element_of_a_wide_term_is_named(load):
    pipeline = load("gymnasium", "randomize: {k: {target: attr.k, scale: {uniform: [0.5, 1.5]}}}", "tool_envs:Uneven")
    assert "lower where k[#11] is " in verdict_of(envspec.evaluate(pipeline, "random", 60, variants=["default"]))


def test_a_variant_fails_only_if_its_whole_interval_does(load):
    body = TERMS.partition("eval")[0] + "eval: {edge: {randomize: {a: {set: {uniform: [0.75, 1]}}}}}"
    report = envspec.evaluate(load("gymnasium", body, COUNTER), "random", 100, variants=["default", "edge"])
    change, line = report["edge"].change, -0.1 * report["default"].mean.value
    assert change.value < line < change.high < 0
    assert "too few episodes to tell whether it holds on edge" in verdict_of(report)


@pytest.mark.slow
def test_the_worst_of_many_equal_variants_is_seldom_taken_for_more_than_chance():
    body = f"""
    env: {{reward: {{r: "100 + sin(1e5 * m[0] * q[0])"}}}}
    signals: {{q: {{from: joint.position}}, m: {{from: param.mass}}}}
    episode: {{length: 1}}
    start: {{a: {{target: joint.position, add: {{uniform: [-10, 10]}}}}}}
    randomize: {{mass: {{target: body.mass, scale: {{uniform: [0.9, 1.1]}}}}}}
    eval: {{s: {{sweep: {{mass: {np.linspace(0.9, 1.1, 20).round(3).tolist()}}}}}}}
    """
    pipeline = task(body)
    verdicts = [verdict_of(envspec.evaluate(pipeline, "random", 40, seed)) for seed in range(20)]
    assert sum("below default's." in verdict for verdict in verdicts) <= 2


def test_draws_that_do_nothing_are_seldom_blamed_however_many_there_are():
    blamed = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        drawn = {str(index): rng.uniform(size=40) for index in range(20)}
        blamed += bool(associations(drawn, rng.exponential(size=40), seed))
    assert blamed <= 16  # 5% of 200, and two standard deviations


def test_a_draw_that_hurts_at_both_ends_is_found_at_both():
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 1, 300)
    found = associations({"x": values, "y": rng.uniform(size=300)}, rng.normal(0, 0.1, 300) - values**2, 0)
    assert sorted((each.label, each.is_high) for each in found) == [("x", False), ("x", True)]
