"""Variants and margins' points in one batch: each episode is what it would be alone, and no row waits for long."""

import csv
import itertools
import json
from contextlib import closing

import numpy as np
import pytest
from bare_models import spec, task
from helpers import END, cli
from numpy.testing import assert_array_equal

import envspec
from envspec.arrays import tree_map
from envspec.evaluation.playing import player_of
from envspec.evaluation.requests import Request
from envspec.evaluation.scheduler import Scheduler
from envspec.pipeline import compiled_spec

# An episode lasts as many steps as its mass, and the policy sees that mass.
TIMED = """
env: {reward: {pay: "1 + action[0]"}, terminations: {over: time >= mass}}
episode: {length: 60}
signals: {mass: {from: param.mass}}
randomize: {mass: {target: body.mass, set: {integers: [2, 9]}}}
observations: {policy: {terms: [{name: mass, from: signal.mass}, {name: age, from: time}]}}
eval: {masses: {sweep: {mass: [3, 50, 4, 5]}}}
"""

VARIED = """
episode: {length: 30}
randomize: {mass: {target: body.mass, set: {choice: [1, 2, 5]}}}
observations: {policy: {terms: [{name: all, from: obs, noise: {normal: {std: 0.1}}, delay: {integers: [0, 2]}}]}}
eval:
  short: {episode: {length: 2}}
  tabled: {randomize: {mass: {set: {quantiles: [3, 4, 8, 9]}}}}
  loud: {observations: {policy: {all: {noise: {choice: [-0.3, 0.1, 0.2]}}}}}
"""
ON_A_MODEL = 'env: {reward: {pay: "action[0]"}, terminations: {quits: "action[1] > 1"}}'
TRIALS = "tasks: {train: 1, test: 2, episodes: 3}"


def still(obs):
    return np.zeros((len(obs), 2), np.float32)


def fickle(obs, mask, key, carry):
    """Its action, and the moment at which it ends its episode, depend on the noise, its key and its memory."""
    seen = np.asarray(obs)[:, -1]
    stop = (seen > 0.25) | ((key[:, 0] + carry) % 11 == 0)
    return np.stack([carry / 64 + seen / 4, END * stop], axis=1), carry + 1


def episodes(report):
    return {name: tree_map(np.ndarray.tolist, report[name].episodes) for name in report.variants}


def assert_as_alone(pipeline, sizes):
    policy = envspec.Policy(fickle, np.zeros)
    together = [envspec.evaluate(pipeline, policy, 14, num_envs=size) for size in sizes]
    alone = {}
    for name in together[0].variants:
        alone |= episodes(envspec.evaluate(pipeline, policy, 14, variants=[name], num_envs=1))
    assert len(set(alone["default"].lengths)) > 4
    for report in together:
        assert episodes(report) == alone


@pytest.mark.filterwarnings("ignore:.*trials")
@pytest.mark.parametrize("tasks", ["", TRIALS])
def test_on_a_model_each_episode_is_what_it_is_alone(tasks):
    body = VARIED.replace("[1, 2, 5]}", "[1, 2, 5]}, per: task") if tasks else VARIED
    assert_as_alone(task(body + ON_A_MODEL + "\n" + tasks), [None, 3, 16])


@pytest.mark.filterwarnings("ignore:.*trials")
def test_on_an_env_each_episode_of_a_trial_is_what_it_is_alone(load, kind, monkeypatch):
    monkeypatch.setattr("envspec.engines.jax.runner.JaxRunner.start_cost", 1)  # or such short episodes start together
    assert_as_alone(load(kind, VARIED.replace("[1, 2, 5]}", "[1, 2, 5]}, per: task") + TRIALS), [10])


def test_variants_share_a_batch_and_a_long_episode_holds_up_no_other():
    def batches(**arguments):
        sizes = []
        report = envspec.evaluate(task(TIMED), lambda obs: sizes.append(len(obs)) or still(obs), **arguments)
        assert report["masses/mass=50"].mean.value == 50
        return sizes

    assert batches(episodes=5) == [30] * 50
    # One row plays 3 steps and then 4 and 5, while the other plays its 50.
    assert batches(episodes=1, variants=["masses"], num_envs=2) == [2] * 50


def counted(carry, obs):
    """Pays the number of steps that the carry has seen."""
    return np.stack([np.broadcast_to(carry, len(obs)), np.zeros(len(obs))], axis=1) / 64


class Remembering:
    def clear(self, lanes):
        self.steps = itertools.count()

    def act(self, obs, mask, key, carry):
        return counted(next(self.steps), obs), None


def remembering():
    own = Remembering()
    return envspec.Policy(own.act, own.clear)


@pytest.mark.parametrize(
    "policy",
    [
        envspec.Policy(lambda obs, _, __, carry: (counted(carry["n"], obs), {"n": carry["n"] + 1}), lambda n: {"n": np.zeros(n)}),
        envspec.Policy(lambda obs, _, __, carry: (counted(carry, obs), carry + 1), lambda _: 0),
        envspec.Policy(lambda obs, _, __, carry: (counted(carry[0], obs), carry + 1), lambda n: np.zeros((5, n))),
        envspec.Policy(lambda obs, _, __, carry: (counted(carry or 0, obs), (carry or 0) + 1)),
        remembering(),
    ],
    ids=["by lane", "a number", "lanes second", "none at first", "kept by itself"],
)  # fmt: skip
def test_each_episode_begins_with_the_initial_carry_in_whatever_form(policy):
    report = envspec.evaluate(task(TIMED), policy, 2, num_envs=3)
    for name in report.variants:
        steps = report[name].episodes.lengths
        assert_array_equal(report[name].episodes.returns, steps + steps * (steps - 1) / 128)


def test_only_the_variants_that_raise_fail():
    def fragile(obs):
        if np.any((obs[:, 0] == 50) & (obs[:, 1] > 0)):
            raise ValueError("too heavy")
        return still(obs)

    with pytest.raises(ValueError, match="too heavy") as caught:
        envspec.evaluate(task(TIMED), fragile, 3)
    report = caught.value.report
    assert list(report.failures["policy"]) == ["masses/mass=50"]
    assert episodes(report) == episodes(envspec.evaluate(task(TIMED), still, 3, variants=report.variants))
    assert len(report.variants) == 5


def test_an_error_that_comes_only_once_is_not_lost():
    calls = itertools.count()
    with pytest.raises(ZeroDivisionError) as caught:
        envspec.evaluate(task(TIMED), lambda obs: still(obs) * (1 // next(calls)), 3)
    assert len(caught.value.report.failures["policy"]) == 1


@pytest.mark.parametrize("num_envs", [None, 1, 4])
def test_a_fatal_fault_names_the_first_episode_that_has_it(num_envs):
    masses = envspec.evaluate(task(TIMED), still, 12, variants=["default"])["default"].episodes.lengths
    first = np.flatnonzero(masses >= 6)[0]
    assert masses[first] > 7 and 7 in masses  # so a later one meets its NaN sooner

    def lost_at_the_end(obs):
        is_last = np.isclose(obs[:, 1] + 1, obs[:, 0])
        return np.where((is_last & (obs[:, 0] >= 6) & (obs[:, 0] < 50))[:, None], np.nan, still(obs))

    pipeline = envspec.load(spec(TIMED), {"episode.on_nan": "error"})
    with pytest.raises(envspec.EnvspecError, match=f"in episode {first} of default") as caught:
        envspec.evaluate(pipeline, lost_at_the_end, 12, num_envs=num_envs)
    assert list(caught.value.report.failures["policy"]) == ["default"]


def test_a_variant_without_a_time_limit_fails_alone(load, monkeypatch):
    monkeypatch.setattr("envspec.engines.arguments._ENDLESS", 20)
    pipeline = load("gymnasium", "eval: {long: {episode: {length: 30}}}", ends_at=99)
    with pytest.raises(envspec.EnvspecError, match=r"set episode\.length") as caught:
        envspec.evaluate(pipeline, still, 2, variants=["long", "default"], num_envs=4)
    assert caught.value.report["long"].mean.value == 30


def test_an_interrupt_keeps_the_variants_of_the_batch_that_have_finished():
    calls = itertools.count()

    def interrupted(obs):
        if next(calls) == 40:
            raise KeyboardInterrupt
        return still(obs)

    with pytest.raises(KeyboardInterrupt) as caught:
        envspec.evaluate(task(TIMED), interrupted, 3, variants=["masses"])
    assert caught.value.report.variants == ("masses/mass=3", "masses/mass=4", "masses/mass=5")
    assert "Cut short during the variant masses/mass=50" in str(caught.value.report)


def test_a_replay_gives_the_row_of_a_policy_that_rounds_by_its_batch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.json").write_text(json.dumps(spec(TIMED)))
    code = "import numpy as np\ndef policy(obs):\n    return np.arange(len(obs))[:, None] / 8 + [len(obs), 0]\n"
    (tmp_path / "by_its_row.py").write_text(code)
    flags = ("spec.json", "--policy", "by_its_row:policy", "--episodes", 7, "--num-envs", 16)
    assert cli("eval", *flags, "--out", "out").exit_code == 0
    with (tmp_path / "out/episodes.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["variant"] == "masses/mass=4"]
    for row in rows[1::5]:
        shown = cli("replay", *flags, "--variant", row["variant"], "--episode", row["episode"]).stdout
        assert f"return: {float(row['return'])}" in shown


SEARCHED = """
env: {reward: {fit: "(time == 10) * (0.06 < speed[0] < 0.25)"}}
episode: {length: 10}
signals: {speed: {from: joint.velocity}}
randomize:
  mass: {target: body.mass, scale: {uniform: [0.5, 1.5]}}
  drag: {target: joint.damping, select: x, set: {uniform: [0, 9]}}
  spare: {target: joint.damping, select: y, set: {uniform: [0, 1]}}
observations: {policy: {terms: [{name: spare, from: param.spare}]}}
"""


def test_all_paths_and_both_ends_are_searched_together_and_one_may_fail():
    calls = itertools.count()

    def margins(most_spare=np.inf, **arguments):
        def push(obs):
            next(calls)
            if obs.max() > most_spare:
                raise ValueError("too thick")
            return still(obs) + np.float32([1, 0])

        return envspec.evaluate(task(SEARCHED), push, 4, variants=["nominal"], margins=0.5, **arguments).margins

    together = margins()
    assert next(calls) <= 10 * 9  # nominal, a scan, and the steps of one bisection
    assert together == margins(num_envs=1)
    with pytest.raises(ValueError, match=r"along spare failed: at 1\.[5-9]\d*, ValueError") as caught:
        margins(most_spare=1.5)
    assert caught.value.report.margins == together[:2]


def test_requests_are_taken_only_as_rows_come_free():
    pipeline = task(TIMED)
    compiled = compiled_spec(pipeline)
    variant = compiled.program.variant("masses/mass=3")
    plan = compiled.program.family_plan(variant)
    numbers = itertools.count()
    endless = (Request(plan, np.arange(2), tag=number) for number in numbers)
    with closing(Scheduler(lambda _: closing(compiled.new_runner(variant, 4)), 4, seed=0)) as scheduler:
        answers = itertools.islice(scheduler.play(player_of(pipeline, still, None), endless), 6)
        assert [(request.tag, *played.episodes.returns) for request, played in answers] == [(n, 3, 3) for n in range(6)]
    assert next(numbers) == 6
