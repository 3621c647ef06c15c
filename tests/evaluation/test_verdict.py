"""The findings at the top of a report, and the evidence that they need."""

import re

import numpy as np
import pytest
from bare_models import task
from helpers import cli
from verdicts import listed, text_of_page, verdict_of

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


def test_the_verdict_names_what_holds_the_worst_and_the_draw_that_matters(load, tmp_path):
    report = envspec.evaluate(load("gymnasium", TERMS, COUNTER), "random", 200)
    verdict = verdict_of(report)
    awful, poor, draw, holds, default = listed(report)
    assert awful == "Fails on <awful>: its mean return is 2.00 [2.00, 2.00] below default's."
    assert poor.startswith("Fails on poor: its mean return is 0.500 ") and holds == "Holds on nominal and better."
    assert default == f"On default: its mean return is {report['default'].mean}."
    label, edge, loss, low, high = re.fullmatch(
        r"Worse where (\S+) is (\S+) or less: in default, its mean return is (\S+) \[(\S+), (\S+)\] lower there.", draw
    ).groups()
    # The lowest quarter of a has a mean of 0.625, and the rest one of 1.125.
    assert label == "a" and abs(float(edge) - 0.75) < 0.08 and float(low) < 1 < float(high) and "or more" not in verdict
    assert float(low) < float(loss) < float(high)
    report.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<awful>" not in page
    assert "\n".join(listed(report)) in text_of_page(page.partition("<img")[0])


def test_a_threshold_is_what_a_variant_must_hold_against(write, tmp_path):
    flags = ("--policy", "random", "--episodes", 50, "--threshold", 1, "--out", tmp_path)
    verdict = verdict_of(cli("eval", write("gymnasium", TERMS, COUNTER), *flags).stdout)
    assert "- Holds on default, nominal, better and poor." in verdict
    assert re.findall(r"ails on (.*): its mean return is .*, and needs to be 1\.", verdict) == ["<awful>"]
    assert "reach a mean return of 1." in verdict


CROWDED = f"""
env: {{reward: {{speed: "100 * v[0] + 0 * sqrt(50 - m[0])"}}}}
episode: {{length: 1}}
signals: {{v: {{from: joint.velocity}}, m: {{from: param.mass}}}}
actions: {{bias: {{uniform: [-0.1, 0.1]}}}}
randomize: {{mass: {{target: body.mass, scale: {{uniform: [0.7, 1.3]}}}}}}
eval:
  light: {{randomize: {{mass: {{scale: 0.5}}}}}}
  heavy: {{randomize: {{mass: {{scale: 3}}}}}}
  masses: {{sweep: {{mass: {np.linspace(0.125, 5, 40).tolist()}}}}}
  broken: {{randomize: {{mass: {{scale: 100}}}}}}
"""


def pushing(force):
    return lambda obs: np.full((len(obs), 2), force)


def headlines(findings):
    return [re.split(r": |\.$", each)[0] for each in findings]


def test_the_worst_finding_comes_first_and_the_points_of_a_sweep_are_counted():
    # The return is 1 / mass, so 10 points reach the bar, and it is missed within the trained range.
    report = envspec.evaluate(task(CROWDED), pushing(1), 12, margins=0.79, worst=True)
    found = headlines(listed(report))
    assert found[:4] == [
        "Fails on broken",
        "Fails on masses/mass=5",
        "Fails on masses/mass=4.875",
        "Also fails on 28 points of masses and heavy",
    ]
    assert found[4] == "Breaks within the trained range of mass" and found[5].startswith("Worst case with mass at 1.3")
    assert found[-2:] == ["Holds on default, nominal, light and 10 points of masses", "On default"]
    assert len(found) <= 10
    assert re.search(r"^masses/mass=3 +fails ", str(report), re.MULTILINE)


def test_several_policies_share_the_room_and_no_finding_is_lost():
    pipeline = task(CROWDED)
    options = {"variants": ["default", "heavy", "masses"], "margins": 0.79, "worst": True}
    forces = {"strong": 20, "weak": 1, "weaker": 0.9}
    report = envspec.evaluate(pipeline, {name: pushing(force) for name, force in forces.items()}, 12, **options)
    verdict, _, rest = str(report).partition("\n\n")
    assert re.findall(r"Verdict on (\w+):", verdict) == ["weak", "weaker", "strong"]
    assert len(listed(report)) <= 3 * 6 and 'more: see "Further findings" below.' in verdict
    assert "Holds on all 42 variants that are judged." in verdict

    alone = listed(envspec.evaluate(pipeline, pushing(1), 12, **options))
    assert [each for each in alone[3:] if each not in str(report)] == []
    assert "Further findings on weak:\n- Breaks within" in rest


def test_with_few_episodes_no_claim_is_made(load):
    verdict = verdict_of(
        envspec.evaluate(load("gymnasium", TERMS, COUNTER), "random", 3, variants=["default", "nominal"])
    )
    assert "Unclear on nominal: there are too few episodes" in verdict
    assert "it takes at least 12 episodes" in verdict and "Worse where" not in verdict


def test_a_command_that_decides_the_return_is_named(backend):
    body = """
    env: {reward: {r: "-10 * (goal.x > 0.5)"}}
    episode: {length: 2}
    commands: {goal: {values: {x: {uniform: [-1, 1]}, a: {uniform: [5, 6]}}}}
    """
    verdict = verdict_of(envspec.evaluate(task(body, backend=backend), "random", 100, variants=["default"]))
    (edge,) = re.findall(r"Worse where commands.goal.values.x at the start is (\S+) or more", verdict)
    assert abs(float(edge) - 0.5) < 0.2 and "values.a" not in verdict


def test_one_element_of_a_wide_term_is_named(load):
    pipeline = load("gymnasium", "randomize: {k: {target: attr.k, scale: {uniform: [0.5, 1.5]}}}", "tool_envs:Uneven")
    assert "Worse where k[#11] is " in verdict_of(envspec.evaluate(pipeline, "random", 60, variants=["default"]))


def test_a_variant_fails_only_if_its_whole_interval_does(load):
    body = TERMS.partition("eval")[0] + "eval: {edge: {randomize: {a: {set: {uniform: [0.75, 1]}}}}}"
    report = envspec.evaluate(load("gymnasium", body, COUNTER), "random", 100, variants=["default", "edge"])
    change, line = report["edge"].change, -0.1 * report["default"].mean.value
    assert change.value < line < change.high < 0
    assert "Unclear on edge: there are too few episodes" in verdict_of(report)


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
