"""Measurements: signals with `from: signal.NAME`. The oracle is a plain loop over one lane's lists of values."""

import json
import pickle
import re
import textwrap

import numpy as np
import pytest
from bare_models import observing, spec, task
from graphs import echoing_robot
from helpers import TESTS, Rig, cli, only_diagnostic, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.layout.changes import layout_changes

# `smooth` filters its own measurement, and `second` measures a measurement. `error` reads the command and the action.
CHAINS = """
episode: {length: 7}
start: {anywhere: {target: joint.position, add: {uniform: [-1, 1]}}}
commands: {goal: {values: {x: {uniform: [-1, 1]}}, every: 2}}
signals:
  second: {from: "signal.first[1]", delay: 1, offset: 0.5, scale: 3}
  first: {from: signal.q, bias: 0.25, delay: 2, scale: {x: 1, y: -2}}
  q: {from: joint.position}
  smooth: 0.5 * previous(fed_back) + q[0]
  fed_back: {from: signal.smooth, bias: 0.125, delay: 1}
  error: goal.x - q[0] + action[1]
  now: {from: signal.error, bias: 1}
  late: {from: signal.error, delay: 1}
  all: "[first, second, fed_back, now, late]"
  paid: dot(all, [1, 2, 3, 4, 5, 6])
env: {reward: {paid: paid}}
metrics: {paid: {from: signal.paid, reduce: sum}}
observations:
  policy: {terms: [{name: all, from: signal.all}]}
  truth: {terms: [{name: q, from: joint.position}, {name: goal, from: command.goal}]}
"""


def naive_episode(truths, actions, errors):
    """One episode's observations, and what its rewards read. Without `errors` there is no bias and no delay."""
    q = [truth[:2] for truth in truths]
    goals = [truth[2] for truth in truths]
    first, smooth, fed_back, error, observed, paid = [], [], [], [], [], []

    def late(values, steps):
        return values[max(len(values) - 1 - steps * errors, 0)]

    for step, action in enumerate([np.zeros(2), *actions]):
        first.append((late(q[: step + 1], 2) + 0.25 * errors) * [1, -2])
        second = (late(first, 1)[1] - 0.5) * 3
        smooth.append(0.5 * (fed_back[-1] if step else 0) + q[step][0])
        fed_back.append(late(smooth, 1) + 0.125 * errors)
        for values, goal in ((paid, goals[step - 1]), (observed, goals[step])):
            newest = goal - q[step][0] + action[1]
            values.append([*first[-1], second, fed_back[-1], newest + errors, late([*error, newest], 1)])
        error.append(newest)
    return np.array(observed), np.array(paid[1:])


def assert_follows_the_naive_loop(rig, errors, episodes):
    rng = np.random.default_rng(0)
    start = rig.first
    for _ in range(episodes):
        actions = rng.uniform(-5, 5, (7, 2, 2)).astype(np.float32)
        views = list(map(rig.step, actions))
        frames = [start.obs, *(view.final_obs for view in views)]
        for lane in range(2):
            observed, paid = naive_episode([frame["truth"][lane] for frame in frames], actions[:, lane], errors)
            rewards = paid @ np.arange(1, 7)
            assert_allclose([frame["policy"][lane] for frame in frames], observed, 1e-4, 1e-5)
            assert_allclose(series(views, "reward")[:, lane], rewards, 1e-4, 1e-4)
            assert_allclose(views[-1].metrics["paid"][lane], rewards.sum(), 1e-4, 1e-3)
        start = views[-1]


def test_chains_commands_and_previous_follow_a_naive_loop_from_the_first_to_the_final_observation(backend):
    # The host traces its steps and its resets after 32 of each.
    assert_follows_the_naive_loop(Rig(task(CHAINS, backend=backend), 2), errors=1, episodes=36)


def test_in_nominal_a_measurement_is_its_signal():
    assert_follows_the_naive_loop(Rig(task(CHAINS), 2, "nominal"), errors=0, episodes=2)


NOISY = """
episode: {length: 6}
signals:
  clock: "[time, time]"
  sensor: {from: signal.clock, noise: {normal: {std: 0.01}}, bias: {uniform: [-0.2, 0.2]}, delay: {integers: [0, 2]}}
  before: previous(sensor, sensor)
env: {reward: {seen: "sensor[0]"}}
metrics: {seen: {from: "signal.sensor[1]", reduce: sum}}
observations:
  policy: {terms: [{name: sensor, from: signal.sensor}, {name: before, from: signal.before}]}
  critic: {terms: [{name: sensor, from: signal.sensor}]}
"""


def test_all_readers_share_one_draw_of_the_given_distributions(backend):
    rig = Rig(task(NOISY, backend=backend), 300)
    views = rig.run(6)
    frames = [rig.first.obs, *(view.final_obs for view in views)]
    sensor, before = np.split(np.array([frame["policy"] for frame in frames]), 2, axis=2)
    assert_array_equal([frame["critic"] for frame in frames], sensor)
    assert_array_equal(before, [sensor[0], *sensor[:-1]])
    assert_allclose(series(views, "reward"), sensor[1:, :, 0], 1e-6, 1e-7)
    assert_allclose(views[-1].metrics["seen"], sensor[1:, :, 1].sum(axis=0), 1e-5)

    delay = np.round(6 - sensor[6, :, 0])
    assert_allclose(np.bincount(delay.astype(int)) / 300, [1 / 3] * 3, atol=0.1)
    errors = sensor - np.maximum(np.arange(7)[:, None] - delay, 0)[:, :, None]
    assert errors[2:].std(axis=0, ddof=1).mean() == pytest.approx(0.01, rel=0.15)
    assert errors.mean(axis=0).std() == pytest.approx(0.2 / 3**0.5, rel=0.1)
    assert (sensor[2, delay == 2] == sensor[0, delay == 2]).all()  # a late value keeps the noise that it was taken with
    assert np.abs(views[-1].obs["critic"] - sensor[0]).mean() > 0.05  # the next episode has another bias


@pytest.mark.parametrize("measured", ["{from: obs}", "{from: action}", "{from: param.mass}"])
def test_the_hosts_two_ways_to_start_an_episode_agree(load, measured):
    body = f"""
    episode: {{length: 3}}
    randomize: {{mass: {{target: body.mass, scale: {{uniform: [1, 2]}}}}}}
    signals:
      value: {measured}
      sensor: {{from: signal.value, noise: {{normal: {{std: 0.1}}}}, bias: {{uniform: [1, 2]}}}}
    """
    pipeline = load("gymnasium", textwrap.dedent(body) + observing("signal.sensor"))
    starts = {}
    for mode, length in (("same_step", 3), ("next_step", 4)):
        env = pipeline.make_train(3, autoreset_mode=mode)
        env.reset(seed=0)
        starts[mode] = [env.step(np.full((3, 2), 0.5))[0] for _ in range(12 * length)][length - 1 :: length]
    assert_array_equal(starts["same_step"], starts["next_step"])


def test_under_action_repeat_a_metric_samples_a_measurement_once_in_a_policy_step(load, kind):
    body = """
    episode: {length: 2, action_repeat: 3}
    signals: {one: 1, sensor: {from: signal.one, bias: 0.5}, inverse: 3 / sensor}
    metrics: {total: {from: signal.inverse, reduce: sum}}
    """
    assert Rig(load(kind, body), 1).run(2)[-1].metrics["total"] == 4


ROBOT = """
env: {keyframe: away}
signals:
  q: {from: joint.position}
  v: {from: joint.velocity}
  speed: norm(v)
  encoder: {from: signal.q, noise: {normal: {std: 0.01}}, delay: {integers: [0, 1]}}
  odometer: {from: signal.speed, bias: {uniform: [0, 1]}, offset: 1, scale: 2}
  rate: (encoder - previous(encoder, encoder)) / dt
observations:
  policy:
    terms:
      - {name: pose, from: signal.encoder, offset: {keyframe: away}}
      - {name: rate, from: signal.rate}
      - {name: speed, from: signal.odometer}
  script: {terms: [{name: script, from: signal.encoder}]}
  critic: {terms: [{name: q, from: signal.q}, {name: speed, from: signal.speed}]}
"""


def test_the_runtime_and_the_graph_take_the_measurements_and_not_what_they_measure():
    pipeline = task(ROBOT)
    runtime = pickle.loads(pickle.dumps(pipeline.make_runtime()))
    robot = echoing_robot(pipeline.layout, "script")
    inputs = {each.name for each in robot.session.get_inputs()}
    assert inputs == {"obs.encoder", "obs.odometer", "memory"}
    with pytest.raises(envspec.EnvspecError, match=r"'encoder' is missing.* joint.position\(x, y\)"):
        runtime.observe({"q": [0, 0], "odometer": 0})
    with pytest.raises(envspec.EnvspecError, match=r"'odometer' is missing.* signal.speed, as measured"):
        runtime.observe({"encoder": [0, 0], "v": [0, 0]})

    for encoder, expected in (([1, 2.5], [0, 0.5, 0, 0, 4]), ([1.25, 2], [0.25, 0, 25, -50, 4])):
        assert_allclose(runtime.observe({"encoder": encoder, "odometer": 3}), expected)
        assert_allclose(robot.step({"encoder": [encoder], "odometer": [[3]]})["next_memory"][0, -5:], expected)


def test_the_runtime_makes_trainings_observation_of_trainings_measurements():
    pipeline = task(ROBOT)
    rig = Rig(pipeline, 1)
    runtime = pipeline.make_runtime()
    for view in [rig.first, *(rig.step([[5, -3]]) for _ in range(5))]:
        seen = view.obs["policy"][0]
        assert_allclose(runtime.observe({"encoder": view.obs["script"][0], "odometer": seen[4] / 2 + 1}), seen, 0, 1e-4)


def test_the_fingerprint_covers_what_is_measured_but_neither_names_nor_errors():
    layout = task(ROBOT).layout
    for old, new in [("odometer", "wheel"), ("std: 0.01", "std: 0.5"), ("norm(v)", "norm(v[:])")]:
        assert task(ROBOT.replace(old, new)).layout.fingerprint == layout.fingerprint
    for old, new in [("norm(v)", "sum(v)"), ("scale: 2", "scale: 3")]:
        changes = layout_changes(layout, task(ROBOT.replace(old, new)).layout)
        assert changes[-1] == "group policy: speed: signal.odometer is computed in another way"
    unmeasured = ROBOT.replace("script, from: signal.encoder", "script, from: signal.q")
    assert task(unmeasured).layout.fingerprint == layout.fingerprint


VARIED = """
episode: {length: 4}
signals:
  clock: time
  sensor: {from: signal.clock, bias: {uniform: [0, 1]}, delay: 1}
curriculum: {slowly: {of: [signals.sensor.bias], schedule: [{step: 0, level: 0}, {step: 1e9, level: 1}]}}
eval:
  quiet: {signals: {sensor: null}}
  punctual: {signals: {sensor: {delay: null, bias: 0.5}}}
  biased: {extends: nominal, held_out: true, signals: {sensor: {bias: 2}}}
  lag: {extends: nominal, sweep: {signals.sensor.delay: [2, 3]}}
""" + observing("signal.sensor")


def test_variants_sweeps_and_curricula_reach_a_measurement():
    pipeline = task(VARIED)
    expected = {None: 2, "quiet": 3, "punctual": 3.5, "biased": 5, "lag/signals.sensor.delay=2": 1}
    for variant, third in expected.items():
        assert_allclose(Rig(pipeline, 4, variant).run(3)[-1].obs, third, atol=1e-6)
    assert only_diagnostic(lambda: task(VARIED.replace("bias: 2", "bias: 1"))).code == "not-held-out"


def test_check_sees_each_effect_and_show_lists_the_settings(tmp_path):
    body = spec(NOISY)
    body["signals"] |= {
        "unread": {"from": "signal.clock", "delay": 1},
        "hidden": {"from": "signal.clock", "bias": 1, "rare": True},
    }
    body["env"]["terminations"] = {"never": "hidden[0] > 99"}
    path = tmp_path / "spec.yaml"
    path.write_text(json.dumps(body))
    checked = cli("check", path).output
    assert all(f"pass  effect signals.sensor.{key}: " in checked for key in ("noise", "bias", "delay"))
    assert "fail  effect signals.unread.delay: dead: nothing reads it" in checked
    assert re.search(r"signals.hidden.bias: no effect seen .* the spec says `rare`", checked)
    shown = json.loads(cli("show", path, "--format", "json").stdout)
    assert shown["signals"]["sensor"] == {"value": "signal.clock", "width": 2}
    assert "signals.sensor.noise" in shown["disturbances"]


@pytest.mark.parametrize(
    ("signals", "more", "place", "words"),
    [
        ("m: {from: signal.z}", "", "signals.m.from", "there is no signal 'z'"),
        ("m: {from: signal.m}", "", "signals.m", "m needs itself"),
        ("m: {from: signal.a}, a: m + 1", "", None, "need each other"),
        ("m: {from: 'signal.q[2]'}, a: m + 1", "", "signals.m.from", "there are 2 values here"),
        ("m: {from: signal.q, scale: [1, 2, 3]}, n: {from: signal.m}", "", "signals.m.scale", "3 numbers, for 2"),
        ("m: {from: signal.q, select: x}", "", "signals.m.select", "goes only with"),
        ("m: {from: signal.q, dropout: 0.1}", "", "signals.m.dropout", "unknown key"),
        ("m: {from: signal.a}, a: 'previous(m) + q + [1, 2, 3]'", "", "signals.a", "do not fit"),
        ("m: {from: signal.a, offset: {keyframe: away}}, a: q", "", "signals.m.offset", "a keyframe has values only"),
        ("m: {from: joint.velocity, delay: 1}", "", "signals.m.delay", "only a measurement can have `delay`"),
        ("m: {from: signal.r}, r: {from: reward}", "", "signals.m.from", "this measures `reward`"),
        ("m: {from: signal.a}, a: goal", "commands: {goal: {values: {y: 1, x: 2}}}", "signals.m.from", "a measurement"),
        ("", "eval: {v: {signals: {q: {delay: 1}}}}", "eval.v.signals.q", "there is no measurement 'q'"),
        ("m: {from: signal.q}", "eval: {v: {signals: {m: {scale: 2}}}}", "eval.v.signals.m.scale", "cannot change"),
        ("m: {from: signal.q, delay: -1}", "eval: {v: {signals: {m: {delay: 2}}}}", "signals.m.delay", "out of range"),
    ],
)
def test_a_mistake_is_reported_once(signals, more, place, words):
    diagnostic = only_diagnostic(lambda: task(f"signals: {{q: {{from: joint.position}}, {signals}}}\n{more}"))
    assert words in diagnostic.message and place in (None, diagnostic.path)


def test_stored_statistics_keep_their_measurements_and_held_actuators():
    stats = envspec.load_stats(TESTS / "samples/sensing_1/stats.json")
    runtime = envspec.Runtime(stats.layout, stats)
    with pytest.raises(envspec.EnvspecError, match=r"'odometer' is missing.* signal.speed, as measured"):
        runtime.observe({"encoder": [0, 0]})
    assert_allclose(runtime.observe({"encoder": [1, 2], "odometer": 3}), [0, 0, 3])
    assert_allclose(runtime.observe({"encoder": [1.5, 1], "odometer": 4}), [50, -100, 4])
    assert_allclose(runtime.act([1]), [0.25, 0.5])
    assert envspec.load(TESTS / "samples/sensing_1/spec.yaml").layout.fingerprint == stats.layout.fingerprint
