"""A value is the same for every reader: what `previous` gives, what a policy step pays, and what a NaN does."""

import csv
import json
import math

import numpy as np
import pytest
from bare_models import observing, spec, task
from helpers import Rig, cli, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec

GOAL = """
env: {reward: {goal: goal}, terminations: {stale: "abs(goal - previous(goal)) > 1e-6"}}
episode: {length: 13}
commands: {c: {values: {d: {uniform: [1, 2]}}, every: 4}}
signals:
  x: {from: joint.position, select: x}
  goal: where(c.d != previous(c.d), x + c.d, previous(goal))
metrics: {goal: {from: signal.goal, reduce: sum}}
""" + observing("signal.goal")


def test_the_reward_a_termination_and_a_metric_have_the_goal_that_the_policy_saw(backend):
    rig = Rig(task(GOAL, backend=backend), 2)
    views = [rig.first, *(rig.step([[9, 0], [-9, 0]]) for _ in range(13))]
    seen = series(views[:-1], "obs")[..., 0]
    assert len(np.unique(seen)) == 8
    assert_allclose(series(views[1:], "reward"), seen, 1e-6)
    assert_allclose(views[-1].metrics["goal"], seen.sum(axis=0), 1e-6)
    assert not series(views, "terminated").any()


def test_each_success_that_the_policy_sees_is_paid_when_a_goal_is_latched():
    body = """
env: {reward: {success: success}}
commands: {c: {values: {next: {uniform: [-1, 1]}}, every: 1}}
signals:
  success: time > 0 and abs(action[0] - previous(goal)) < 1e-4
  goal: where(success or time == 0, c.next, previous(goal))
"""
    rig = Rig(task(body + observing("signal.goal", "signal.success")), 1)
    views = [rig.first]
    for step in range(30):
        views.append(rig.step([[views[-1].obs[0, 0] + step % 2, 0]]))
    assert series(views, "reward").sum() == series(views, "obs")[..., 1].sum() == 15


def test_a_metric_remembers_the_reward_and_the_command_as_the_observation_has_them(load, kind):
    body = """
    episode: {length: 6}
    commands: {c: {values: {d: {uniform: [1, 2]}}, every: 2}}
    signals: {paid: {from: reward}, over: {from: done}, total: previous(total + c.d + paid + over)}
    observations: {policy: {terms: [{name: c, from: command.c}, {name: paid, from: reward}]}}
    metrics: {total: {from: signal.total}}
    """
    rig = Rig(load(kind, body), 2)
    views = [rig.first, *rig.run(6)]
    assert_allclose(views[-1].metrics["total"], series(views[:-1], "obs").sum(axis=(0, 2)), 1e-5)


CRASH = """
env:
  reward: {crash: -10 * terminated, distance: x - previous(x), driven: v * dt}
  terminations: {wall: x > 0.005}
signals: {x: {from: joint.position, select: x}, v: {from: joint.velocity, select: x}, moved: x - previous(x), hit: x > 0.005}
metrics: {moved: {from: signal.moved, reduce: sum}, hits: {from: signal.hit, reduce: sum}, paid: {from: reward, reduce: sum}}
episode: {action_repeat: 4, length: 20}
"""


def test_a_repeated_action_is_paid_once_as_with_substeps(backend):
    rig = Rig(task(CRASH, backend=backend), 1)
    views = [rig.step([[1, 0]]) for _ in range(3)]
    distance = 1e-4 * 12 * 13 / 2
    driven = (0.04 + 0.08 + 0.12) * 0.04
    total = -10 + distance + driven
    expected = {"reward/crash": -10, "reward/distance": distance, "reward/driven": driven, "ended/wall": 1}
    expected |= {"moved": distance, "hits": 1, "paid": total}
    assert {name: values[0] for name, values in views[-1].metrics.items()} == pytest.approx(expected, 1e-5)
    assert series(views, "reward").sum() == pytest.approx(total, 1e-6)


def test_the_terms_of_a_trace_add_up_to_its_reward(tmp_path):
    data = spec(CRASH) | {"start": {"push": {"target": "joint.velocity", "select": "x", "set": 0.05}}}
    (tmp_path / "crash.json").write_text(json.dumps(data))
    done = cli("replay", tmp_path / "crash.json", "--policy", "random", "--trace", tmp_path / "trace.csv")
    assert done.exit_code == 0, done.output
    rows = list(csv.DictReader((tmp_path / "trace.csv").read_text().splitlines()))
    terms = [sum(float(value) for name, value in row.items() if name.startswith("reward/")) for row in rows]
    assert any(terms)
    assert_allclose(terms, [float(row["reward"]) for row in rows], 1e-6)


NAN = math.nan
ROOT = "sqrt(action[0])"
# Each with its value where the root is a NaN.
LOGIC = {
    "R > 0.001": NAN, "R <= 9": NAN, "R == 1": NAN, "R != 1": NAN, "not R": NAN, "where(R, 1, 1)": NAN,
    "R and 1": NAN, "R or 0": NAN, "any([R, 0])": NAN, "all([R, 1])": NAN, "0 < R < 9": NAN,
    "action[0] > 0 and R > 1": 0, "action[0] < 0 or R > 1": 1, "any([R, 2])": 1, "all([R, 0])": 0,
    "where(action[0] > 0, R, 3)": 3, "1 / (action[0] + 1) > 9": 1,
}  # fmt: skip


def test_a_nan_passes_through_logic_unless_the_result_does_not_depend_on_it(backend):
    # The second action picks the expression, so one program has them all.
    cases = [f"where(action[1] == {lane}, {text.replace('R', ROOT)}, 0)" for lane, text in enumerate(LOGIC)]
    rig = Rig(task(f"env: {{reward: {{r: '{'+'.join(cases)}'}}}}", backend=backend), len(LOGIC))
    view = rig.step([[-1, lane] for lane in range(len(LOGIC))])
    assert_array_equal(np.where(view.errors["nan"], NAN, view.reward), list(LOGIC.values()))


@pytest.mark.parametrize("text", [ROOT, f"{ROOT} > 5"])
def test_a_nan_in_a_termination_is_counted_and_ends_its_lane_unpaid(backend, text):
    rig = Rig(task(f"env: {{reward: {{alive: 1}}, terminations: {{root: '{text}'}}}}", backend=backend), 2)
    view = rig.step([[-1, 0], [0, 0]])
    assert (view.reward.tolist(), view.terminated.tolist(), view.errors["nan"].tolist()) == ([0, 1], [1, 0], [1, 0])
    assert view.metrics["ended/root"][0] == 0


def test_a_nan_in_a_termination_stops_the_run_if_the_spec_says_so():
    rig = Rig(task(f"env: {{terminations: {{root: '{ROOT} > 5'}}}}\nepisode: {{on_nan: error}}"), 1)
    with pytest.raises(envspec.EnvspecError, match="a NaN or an infinity in lane 0"):
        rig.step([[-1, 0]])


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("signal", ["1e20 * action[0]", "1e20"])
def test_a_value_that_its_scale_takes_beyond_float32_counts_as_a_nan(signal):
    terms = "observations: {policy: {terms: [{name: s, from: signal.s, scale: 1.0e+20}]}}"
    rig = Rig(task(f"signals: {{s: '{signal}'}}\n{terms}"), 1)
    view = rig.step([[1, 0]])
    assert np.isfinite([rig.first.obs, view.final_obs]).all()
    assert (view.terminated.tolist(), view.errors["nan"].tolist()) == ([True], [1])


def test_a_nan_in_the_mask_is_counted(load):
    rig = Rig(load("gymnasium", "actions: {mask: {from: info.action_mask}}", "Game"), 1)
    rig.env.set_attr("mask", [[1, NAN, 1]])
    view = rig.step([0])
    assert (view.terminated.tolist(), view.errors["nan"].tolist()) == ([True], [1])
