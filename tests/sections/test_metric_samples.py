"""With `action_repeat`, a metric of a signal sees each env step, as a metric of its source does."""

import gymnasium
import numpy as np
import pytest
from bare_models import task
from helpers import NAN_SENSOR, Rig
from numpy.testing import assert_allclose

import envspec

REDUCTIONS = ("sum", "max", "mean", "last")


class Countdown(gymnasium.Env):
    """Its info's `x` runs 3, 2, 1, 0 again and again, and `odd` is there only while that is odd."""

    observation_space = action_space = gymnasium.spaces.Box(-1, 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return np.zeros(1, np.float32), {"x": 0, "odd": 0}

    def step(self, action):
        self.x = (self.x - 1) % 4
        return np.zeros(1, np.float32), 0.0, False, False, {"x": self.x} | ({"odd": self.x} if self.x % 2 else {})


def metrics_of(*sources):
    return {f"{source} {reduce}": {"from": source, "reduce": reduce} for source in sources for reduce in REDUCTIONS}


@pytest.mark.parametrize(("repeat", "length"), [(4, 3), (1, 12)])
def test_a_signal_of_an_info_is_sampled_as_the_info_is(load, repeat, length):
    body = f"""
    episode: {{action_repeat: {repeat}, length: {length}}}
    signals: {{x: {{from: info.x}}}}
    metrics: {metrics_of("info.x", "signal.x", "info.odd")}
    """
    metrics = Rig(load("gymnasium", body, f"{__name__}:Countdown"), 2).run(length)[-1].metrics
    for source, expected in {"info.x": [18, 3, 1.5, 0], "signal.x": [18, 3, 1.5, 0], "info.odd": [12, 3, 2, 1]}.items():
        assert_allclose([metrics[f"{source} {reduce}"][0] for reduce in REDUCTIONS], expected)


def test_each_env_step_that_is_taken_counts_once(load, kind):
    sums = ("first", "paid", "over", "held", "moved", "seconds", "root")
    body = f"""
    episode: {{action_repeat: 4}}
    commands: {{c: {{values: {{a: 2}}}}}}
    signals:
      t: {{from: "obs[0]"}}
      first: {{from: info.first}}
      paid: {{from: reward}}
      over: {{from: done}}
      held: c.a * action[0]
      moved: t - previous(t)
      seconds: dt
      root: sqrt(t - 1) > 9
    metrics: {metrics_of("signal.t", "command.c") | {name: {"from": f"signal.{name}", "reduce": "sum"} for name in sums}}
    """
    rig = Rig(load(kind, body, ends_at=6), 1)
    view = [rig.step([[0.5, 0]]) for _ in range(2)][-1]
    expected = {"signal.t sum": 21, "signal.t max": 6, "signal.t mean": 3.5, "signal.t last": 6, "command.c sum": 12}
    expected |= dict(zip(sums, (1, 6, 1, 6, 6, 6 * 0.02, 0), strict=True))
    assert {name: view.metrics[name][0] for name in expected} == pytest.approx(expected)
    assert view.errors["nan"].tolist() == [0]


def test_a_source_in_a_bodys_frame_is_sampled_at_each_env_step():
    def metrics(repeat):
        data = {"version": 1, "name": "hopper", "env": {"kind": "gymnasium", "id": "Hopper-v5"}}
        data["episode"] = {"action_repeat": repeat, "length": 6 // repeat}
        data["signals"] = {"v": {"from": "body.linear_velocity", "select": "foot"}, "speed": "norm(v)"}
        rig = Rig(envspec.load(data | {"metrics": metrics_of("signal.speed")}), 2)
        return [rig.step(np.full((2, 3), 0.2, np.float32)) for _ in range(6 // repeat)][-1].metrics

    single, repeated = metrics(1), metrics(3)
    for name in single:
        assert_allclose(repeated[name], single[name])


@pytest.mark.parametrize(("source", "repeat"), [("signal.root", 1), ("signal.large", 2), ("obs[3]", 2)])
def test_a_nan_in_a_metric_is_counted_and_ends_its_lane_unpaid(load, kind, source, repeat):
    body = f"""
    episode: {{action_repeat: {repeat}}}
    signals: {{pushed: {{from: "obs[3]"}}, root: sqrt(pushed), large: root > 5}}
    observations: {{policy: {{terms: [{{name: t, from: "obs[0]"}}]}}}}
    metrics: {{m: {{from: "{source}"}}}}
    """
    view = Rig(load(kind, body), 2).step([[1, NAN_SENSOR] if source == "obs[3]" else [-1, 0], [1, 0]])
    assert (view.terminated.tolist(), view.errors["nan"].tolist()) == ([True, False], [1, 0])
    assert view.reward.tolist() == [0, repeat]


def test_a_nan_in_a_bare_models_metric_is_counted():
    rig = Rig(task("signals: {root: 'sqrt(action[0])'}\nmetrics: {root: {from: signal.root}}"), 2)
    assert rig.step([[-1, 0], [1, 0]]).errors["nan"].tolist() == [1, 0]
