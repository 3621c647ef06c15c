"""Rewards, terminations, commands and latency on a puck whose motion has a closed form."""

import json

import numpy as np
import pytest
from bare_models import observing, spec, task
from helpers import Rig, cli, only_diagnostic, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec

RACE = """
env:
  substeps: 2
  reward:
    progress: {value: "(q[0] - previous(q[0])) / dt", weight: 2}
    crash: {value: terminated, weight: -5}
  terminations: {far: "q[0] > 0.005", never: "q[1] > 1"}
signals: {q: {from: joint.position}}
"""


def test_the_reward_is_the_weighted_sum_and_each_term_and_termination_is_a_metric(backend):
    rig = Rig(task(RACE, backend=backend), 2)
    views = [rig.step([[3, 0], [0, 0]]) for _ in range(3)]
    x = 3e-4 * np.array([0, 3, 10, 21])  # after n substeps, n (n + 1) / 2 times the force times 0.01 ** 2
    assert_allclose(series(views, "reward")[:, 0], 2 * np.diff(x) / 0.02 + [0, 0, -5], 1e-5)
    assert series(views, "terminated").tolist() == [[False, False], [False, False], [True, False]]
    metrics = {name: values[0] for name, values in views[-1].metrics.items()}
    expected = {"reward/progress": 2 * x[-1] / 0.02, "reward/crash": -5, "ended/far": 1, "ended/never": 0}
    assert metrics == pytest.approx(expected, 1e-5)
    assert_allclose(views[-1].final_obs[0], [x[-1], 0, 0.18, 0], 1e-5)


def test_a_reward_that_is_not_finite_ends_only_its_lane(backend):
    rig = Rig(task('env: {reward: {root: "sqrt(action[0])"}}', backend=backend), 2)
    view = rig.step([[-1, 0], [4, 0]])
    assert (view.reward.tolist(), view.terminated.tolist(), view.errors["nan"].tolist()) == ([0, 2], [1, 0], [1, 0])


GOALS = """
env: {reward: {seen: goal.b}, terminations: {big: goal.a > 99}}
commands:
  goal: {values: {b: {uniform: [1, 2]}, a: {uniform: [-2, -1]}}, order: [a, b], every: {integers: [2, 3]}, zero: 0.25}
  fixed: {values: {c: {uniform: [0, 1]}}}
episode: {length: 30}
metrics: {seen: {from: "command.goal[1]", reduce: sum}}
eval:
  sprint: {extends: nominal, held_out: true, commands: {goal: {values: {b: 5}, zero: 0}}}
""" + observing("command.goal", "command.fixed")


def test_the_reward_sees_the_command_that_the_policy_saw(backend):
    rig = Rig(task(GOALS, backend=backend), 200)
    views = [rig.first, *rig.run(30)]
    a, b, fixed = np.moveaxis(series(views, "obs"), 2, 0)
    assert_allclose(series(views, "reward")[1:], b[:-1], 1e-6)
    assert_allclose(views[-1].metrics["seen"], b[:-1].sum(axis=0), 1e-5)
    assert_array_equal(a == 0, b == 0)
    assert (a <= 0).all() and (b >= 0).all() and (b == 0).mean() == pytest.approx(0.25, abs=0.03)
    assert (fixed[:-1] == fixed[0]).all() and (fixed[-1] != fixed[0]).all()
    lasted = {len(run) for lane in b[:-1].T for run in np.split(lane, np.flatnonzero(np.diff(lane)) + 1)[:-1] if run[0]}
    assert lasted == {2, 3}


def test_nominal_keeps_the_commands_and_a_variant_changes_single_values():
    pipeline = task(GOALS)
    default, nominal, sprint = (Rig(pipeline, 50, name).first.obs for name in ("default", "nominal", "sprint"))
    assert_array_equal(default, nominal)
    assert (sprint[:, 1] == 5).all() and (sprint[:, 0] < 0).all()
    assert only_diagnostic(lambda: task(GOALS.replace("b: 5", "b: 0"))).code == "not-held-out"


@pytest.mark.parametrize(
    ("backend", "actions", "late"),
    [
        *(("native", f"latency: {seconds}", late) for seconds, late in [(0, 0), (0.014, 1), (0.025, 3), (0.04, 4)]),
        ("native", "latency: 0.09", 9),
        ("native", "latency: 0.01, delay: 2", 9),
        pytest.param("mjx", "latency: 0.065, delay: 1", 11, marks=pytest.mark.slow),
    ],
)
def test_a_latency_holds_the_old_action_for_whole_physics_steps(backend, actions, late):
    rig = Rig(task(f"env: {{substeps: 4}}\nactions: {{scale: 2, order: [y, x], {actions}}}", backend=backend), 1)
    forces = np.random.default_rng(0).uniform(-3, 3, (6, 2))
    found = [rig.step([force[::-1] / 2]).obs[0] for force in forces]
    applied = np.repeat(forces, 4, axis=0)[np.maximum(np.arange(24) - late, 0)]
    speed = np.cumsum(applied, axis=0) * 0.01
    assert_allclose(found, np.hstack([np.cumsum(speed, axis=0) * 0.01, speed])[3::4], 1e-4, 1e-7)


def test_each_episode_draws_its_own_latency(backend):
    rig = Rig(task("env: {substeps: 4}\nactions: {latency: {uniform: [0, 0.03]}}", backend=backend), 600)
    rig.step()
    late = 4 - rig.step(np.ones((600, 2))).obs[:, 2] / 0.01
    assert_allclose(np.bincount(late.round().astype(int)) / 600, [1 / 6, 1 / 3, 1 / 3, 1 / 6], atol=0.05)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("actions: {latency: -0.1}", "at least 0 s"),
        ("actions: {latency: {normal: {std: 0.01, bounds: [0, .inf]}}}", "bounded"),
        ("actions: {latency: 20}", "10 s here"),
        ("actions: {delay: 2}\neval: {v: {held_out: true, actions: {delay: null, latency: 0.02}}}", "2 to 2 physics"),
        ("actions: {latency: 0.011}\neval: {v: {held_out: true, actions: {latency: 0.012}}}", "1 to 1 physics"),
        ("env: {reward: {r: action}}", "one number, and this is 2"),
        ("env: {terminations: {t: terminated}}", "only a reward"),
        ("env: {reward: {r: last}}\nsignals: {last: {from: reward}}", "result of the task itself"),
        ("env: {reward: {r: time}}\nmetrics: {reward/r: {from: reward}}", "has a metric reward/r"),
        ("commands: {time: {values: {a: 1}}}", "built-in"),
        ("commands: {c: {values: {a: 1}}}\nsignals: {s: c.b}", "c has no value 'b'"),
        ("commands: {c: {values: {a: 1}}}\neval: {v: {commands: {c: {values: {b: 1}}}}}", "cannot add a value"),
        ("eval: {v: {env: {reward: {r: 1}}}}", "reward"),
    ],
)
def test_a_task_that_cannot_work_is_refused(body, words):
    assert words in str(only_diagnostic(lambda: task(body)))


@pytest.mark.parametrize(
    ("value", "observed", "is_hidden"),
    [
        ("{uniform: [0, 1]}", "obs", True),
        ("{uniform: [0, 1]}", "signal.q", True),
        ("{uniform: [0, 1]}", "command.goal", False),
        ("{uniform: [0, 1]}", "signal.error", False),
        ("1", "obs", False),
    ],
)
def test_a_drawn_command_that_the_policy_cannot_see_is_a_warning(recwarn, value, observed, is_hidden):
    task(f"""
env: {{reward: {{near: "-abs(error)"}}}}
commands: {{goal: {{values: {{x: {value}}}}}}}
signals: {{q: {{from: joint.position}}, error: "q[0] - goal.x"}}
observations: {{policy: {{terms: [{{name: seen, from: {observed}}}]}}}}
""")
    assert ["commands.goal: no observation reads goal" in str(each.message) for each in recwarn] == [True] * is_hidden


@pytest.mark.parametrize(("key", "value"), [("actions", {"latency": 0.01}), ("env", {"reward": {"r": 1}})])
def test_other_kinds_refuse_the_keys_of_a_bare_model(key, value):
    other = {"version": 1, "name": "x", "env": {"kind": "gymnasium", "id": "Hopper-v5"}}
    found = only_diagnostic(lambda: envspec.load(other | {key: other.get(key, {}) | value}))
    assert found.path == f"{key}.{next(iter(value))}" and "only `kind: mujoco`" in found.message


FAULTY = """
env:
  reward:
    fine: "-q[0]"
    flat: "minimum(q[0] + 100, 1)"
    root: "sqrt(q[0])"
    goal: {value: "q[0] > 100", rare: true}
  terminations: {far: "q[1] > 40", upside_down: "q[1] > 0.05"}
signals: {q: {from: joint.position}}
start: {spread: {target: joint.position, select: y, add: {uniform: [-0.1, 0.1]}}}
commands: {unread: {values: {a: {uniform: [0, 1]}}}}
actions: {latency: 0.002}
episode: {length: 20}
"""


def test_check_names_each_faulty_part_of_a_task(backend):
    with pytest.raises(envspec.EnvspecError) as caught:
        envspec.check(task(FAULTY, backend=backend))
    verdicts = {f"{each.check} {each.subject}".strip(): each for each in caught.value.verdicts}
    failed = {name: each.message for name, each in verdicts.items() if each.status == "fail"}
    expected = {
        "reward flat": "constant: it pays 1 ",
        "reward root": "not finite",
        "termination upside_down": "fires at the start",
        "finite": "NaN",
        "effect commands.unread.values.a": "nothing reads it",
        "effect actions.latency": "rounds to no physics step",
    }
    assert failed.keys() == expected.keys()
    assert all(words in failed[name] for name, words in expected.items()), failed
    assert [verdicts[name].status for name in ("reward goal", "reward fine", "termination far")] == [
        "acknowledged", "pass", "pass"
    ]  # fmt: skip


def test_show_lists_the_terms_and_the_report_their_shares(tmp_path):
    (path := tmp_path / "race.json").write_text(json.dumps(spec(RACE)))
    shown = " ".join(cli("show", path).output.split())
    assert "crash -5 terminated progress 2 (q[0] - previous(q[0])) / dt" in shown and "far q[0] > 0.005" in shown
    report = envspec.evaluate(envspec.load(path), lambda obs: np.tile([3.0, 0], (len(obs), 1)), 4)
    assert report["default"].metrics["reward/progress"].value == pytest.approx(0.63)
    *_, headings, _, nominal = str(report).splitlines()
    assert headings.split() == ["variant", "reward/crash", "reward/progress", "ended/far", "ended/never"]
    assert " ".join(nominal.split()) == "nominal -5 (-89%) 0.63 (11%) 100% [51%, 100%] 0% [0%, 49%]"
    report.save(tmp_path)
    assert "<td>-5 (-89%)</td><td>0.63 (11%)</td>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("flag", ["gravity", "contact", "constraint", "frictionloss", "damper", "spring"])
def test_a_term_is_called_dead_just_where_a_flag_of_the_model_makes_it_so(flag):
    targets = {"gravity": "world.gravity, axes: [z]", "grip": "geom.friction, select: runner"}
    targets |= {name: f"joint.{name}, select: x" for name in ("friction", "damping", "stiffness")}
    body = "episode: {length: 20}\nrandomize:" + "".join(
        f"\n  {n}: {{target: {t}, scale: 3}}" for n, t in targets.items()
    )
    body += "\neval:" + "".join(f"\n  {n}: {{extends: nominal, randomize: {{{n}: {{}}}}}}" for n in targets)
    with pytest.warns(UserWarning) as caught:
        pipeline = envspec.load(spec(body) | {"env": {"kind": "mujoco", "factory": "bare_models:sled", "kwargs": {"flag": flag}}})  # fmt: skip
    warned = " ".join(str(each.message) for each in caught)

    def end(variant):
        (env := pipeline.make_eval(variant, 1)).reset(seed=0)
        return [env.step(np.ones((1, 1)))[0] for _ in range(19)][-1].tolist()

    dead = {name for name in targets if end(name) == end("nominal")}
    assert dead == {name for name in targets if f'{name} is dead: the model has <flag {flag}="disable"/>' in warned}
    assert dead


def test_a_latency_in_milliseconds_gets_a_warning():
    with pytest.warns(UserWarning, match="longer than a whole episode, which lasts 0.5 s"):
        task("episode: {length: 50}\nactions: {latency: {uniform: [0, 5]}}")
