"""Judging by a metric. Pushed with 1 N for n steps, a puck of mass m goes 1e-4 n (n + 1) / 2 m metres."""

import json
import pickle
import re

import numpy as np
import pytest
import yaml
from bare_models import spec, task
from helpers import cli
from scipy import stats
from verdicts import listed, text_of_page, verdict_of

import envspec

# The return says the opposite of the distance: a heavy puck is paid best.
PUSHED = """
env: {reward: {stay: 1 - x}}
episode: {length: 20}
signals: {x: {from: joint.position, select: x}, short: 0.1 - x, far: x > 0.0209, one: 1 + 0 * x}
metrics:
  distance: {from: signal.x}
  short: {from: signal.short, better: lower}
  far: {from: signal.far}
  steps: {from: signal.one, reduce: sum}
  cost: {from: signal.one, reduce: sum, better: lower}
randomize: {mass: {target: body.mass, scale: {uniform: [0.7, 1.3]}}}
eval:
  heavy: {randomize: {mass: {scale: 4}}}
  light: {randomize: {mass: {scale: 0.25}}}
  brief: {episode: {length: 10}}
  long: {episode: {length: 40}}
  masses: {sweep: {mass: [1, 2]}}
"""
WEIGHTS = ["default", "heavy", "light"]


def push(obs):
    return np.tile(np.float32([1, 0]), (len(obs), 1))


@pytest.fixture(scope="module")
def pushed():
    return task(PUSHED)


def outcomes(report):
    return {each["variant"]: each["verdict"] for each in report.to_data()["results"]}


@pytest.mark.parametrize(("by", "side", "draw"), [("distance", "below", "lower"), ("short", "above", "higher")])
def test_the_verdict_goes_by_the_metric_in_its_own_direction(pushed, by, side, draw):
    report = envspec.evaluate(pushed, push, 40, variants=WEIGHTS, by=by)
    verdict = verdict_of(report)
    assert outcomes(report) == {"default": None, "heavy": "fails", "light": "holds"}
    assert re.fullmatch(rf"Fails on heavy: its mean {by} is .* {side} default's.", listed(report)[0])
    assert re.search(rf"Worse where mass is 1\.\d+ or more: .* {draw} there", verdict)
    assert "return" not in verdict

    by_return = envspec.evaluate(pushed, push, 40, variants=WEIGHTS)
    assert outcomes(by_return)["heavy"] == "holds"
    assert report["heavy"].mean == by_return["heavy"].mean and report["heavy"].change == by_return["heavy"].change
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


@pytest.mark.parametrize(("by", "bar"), [("distance", 0.014), ("short", 0.086)])
def test_margins_go_by_the_metric(pushed, by, bar):
    report = envspec.evaluate(pushed, push, 2, variants=["nominal"], margins=bar, by=by)
    (margin,) = report.margins
    assert margin["low"] is None
    assert margin["high"] == pytest.approx(0.021 / 0.014, abs=0.02 * np.ptp(margin["searched"]))
    data = report.to_data()
    assert (data["by"], data["margin_metric"]) == (by, bar) and "margin_return" not in data


def test_a_rate_gets_wilsons_interval(pushed):
    report = envspec.evaluate(pushed, push, 30, variants=["default"], by="far")
    far = int(report["default"].episodes.metrics["far"].sum())
    low, high = stats.binomtest(far, 30).proportion_ci(method="wilson")
    assert 0 < far < 30
    assert f"On default: its mean far is {far / 30:.3f} [{low:.3f}, {high:.3f}]" in str(report)


@pytest.mark.parametrize("by", ["steps", "cost"])
def test_a_sum_is_compared_over_as_many_steps(pushed, by):
    report = envspec.evaluate(pushed, push, 12, variants=["default", "brief", "long"], by=by)
    assert outcomes(report) == {"default": None, "brief": "holds", "long": "holds"}
    assert [each["judged_change"]["value"] for each in report.to_data()["results"][1:]] == [0, 0]


def test_any_other_metric_is_compared_as_it_stands(pushed):
    report = envspec.evaluate(pushed, push, 12, variants=["default", "brief"], by="distance")
    assert outcomes(report)["brief"] == "fails"
    assert "distance is compared as it stands" in str(report)


@pytest.mark.parametrize(
    ("by", "bar", "complaint"),
    [("distance", 0.01, "below the threshold"), ("short", 0.09, "above the threshold"), ("short", 0.099, None)],
)
def test_a_threshold_is_the_worst_mean_that_passes(tmp_path, by, bar, complaint):
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec(PUSHED)))
    flags = ["--policy", f"{__name__}:push", "--episodes", 3, "--out", tmp_path / "out", "--by", by, "--threshold", bar]
    result = cli("eval", tmp_path / "spec.yaml", *flags, "--variant", "heavy", "--variant", "masses")
    assert result.exit_code == bool(complaint)
    assert not complaint or f"{complaint}: {__name__}:push has a mean of" in result.output
    assert json.loads((tmp_path / "out/results.json").read_text())["by"] == by
    page = text_of_page((tmp_path / "out/report.html").read_text())
    assert f"judged by {by}" in page and f"Mean {by} with its 95% interval." in page and "Mean return" not in page


def test_an_unknown_metric_is_refused_before_anything_is_played(pushed):
    with pytest.raises(envspec.EnvspecError, match=r"no metric 'distnace' to judge by; did you mean 'distance'"):
        envspec.evaluate(pushed, lambda obs: 1 / 0, 2, by="distnace")


def test_a_curriculum_does_not_rise_with_a_metric_that_is_better_lower():
    with pytest.raises(envspec.SpecError, match="better when it is lower"):
        task(PUSHED + "curriculum: {c: {of: [mass], adaptive: {metric: short, above: 0.05}}}")
