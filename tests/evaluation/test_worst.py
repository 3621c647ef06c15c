"""`eval --worst`, on tasks whose worst case is known."""

import json
import pickle

import numpy as np
import pytest
import yaml
from bare_models import PUCK, spec, task
from helpers import cli

import envspec
from envspec.evaluation.worst.search import find_worst

# Eight numbers that change nothing but the reward. In a corner of four of them lies one in 10,000 of training's episodes.
KNOBS = {
    "randomize": {f"k{i}": {"target": "body.mass", "add": {"uniform": [0, 1]}} for i in range(8)},
    "signals": {f"k{i}": {"from": f"param.k{i}"} for i in range(8)},
    "episode": {"length": 1},
}
CLIFF = "1 - (k1 > 0.9) * (k3 < 0.1) * (k4 > 0.9) * (k6 < 0.1)"
SLOPE = "1 - k1 * (1 - k3) * k4 * (1 - k6)"


def push(obs):
    """It starts at 1, and grows with the first value that it sees."""
    return np.tile(1 + obs[:, :1], 2)


def knobs(reward, **keys):
    return spec(yaml.safe_dump(KNOBS | {"env": {"reward": {"all": reward}}} | keys))


def worst_of(pipeline, episodes=100, seed=0, **options):
    report = envspec.evaluate(pipeline, push, episodes, seed, variants="default", worst=True, **options)
    (case,) = report.worst
    return case, {each["path"]: each["value"] for each in case["values"] if each["matters"]}, report


def assert_repeats(report, folder, episodes=100, seed=0):
    """The saved spec gives the confirmed mean."""
    report.save(folder)
    again = envspec.evaluate(envspec.load(folder / "worst.yaml"), push, episodes, seed, variants="worst")["worst"]
    assert again.mean._asdict() == report.worst[0]["mean"]
    return again


@pytest.mark.parametrize("reward", [CLIFF, SLOPE])
def test_it_finds_a_corner_with_a_tenth_of_the_episodes_of_random_draws(reward):
    pipeline = envspec.load(knobs(reward))
    for seed in range(3):
        case, matter, _ = worst_of(pipeline, seed=seed)
        assert matter.keys() == {"k1", "k3", "k4", "k6"}
        assert min(matter["k1"], matter["k4"]) > 0.9 and max(matter["k3"], matter["k6"]) < 0.1
        assert case["mean"]["value"] < 0.05
        assert case["search_episodes"] + case["episodes"] < 10_000 / 10
        assert all(each["value"] is None for each in case["values"] if not each["matters"])


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_a_dip_inside_the_ranges_through_noise(seed):
    rng = np.random.default_rng(seed)

    def play(points, first_start):
        dip = np.exp(-np.square(points[..., :2] - [0.3, 0.6]).sum(axis=-1) / 0.05)
        return 10 * rng.normal(size=(len(points), 1)) + 0.05 * rng.normal(size=dip.shape) - dip

    assert find_worst(play, 8, 100, seed)[:2] == pytest.approx([0.3, 0.6], abs=0.08)


def test_a_corner_at_the_ends_of_the_ranges_needs_no_final_round():
    shapes = []

    def play(points, first_start):
        shapes.append(points.shape)
        return 1.0 - (points[..., :3] > 0.9).all(axis=-1)

    assert find_worst(play, 3, 100, 0).tolist() == [1, 1, 1]
    assert shapes == [(2, 16, 3)] * 4


def test_luck_in_the_search_does_not_reach_the_figure():
    # Each start has its own bad values, and all values have a mean of 0.
    start = {"x": {"target": "joint.position", "select": "x", "set": {"uniform": [0, 2 * np.pi]}}}
    signals = KNOBS["signals"] | {"x": {"from": "joint.position", "select": "x"}}
    case, matter, report = worst_of(envspec.load(knobs("sin(x + 40 * k1 + 70 * k2)", start=start, signals=signals)))
    assert case["mean"]["low"] < 0 < case["mean"]["high"] and not matter
    assert "not clearly worse than on default" in str(report)


def test_values_that_each_break_the_policy_matter_together():
    case, matter, report = worst_of(envspec.load(knobs("1 - maximum(k1 > 0.9, maximum(k2 > 0.9, k3 > 0.9))")))
    assert case["mean"]["value"] == 0
    assert matter or "none matters alone, but together" in str(report)


MOTORS = """
env: {reward: {alike: "-square(100 * (v[0] - v[1]))"}}
episode: {length: 1}
signals: {v: {from: joint.velocity}}
"""


@pytest.mark.parametrize(
    ("draw", "backend"),
    [
        ("{uniform: [0.8, 1.2]}", "native"),
        ("{each: {'*': {choice: [1.2, 1, 0.8]}}}", "native"),
        ("{each: {x: {log_uniform: [0.8, 1.2]}, 'y': {uniform: [0.8, 1.2]}}}", "native"),
        pytest.param("{uniform: [0.8, 1.2]}", "mjx", marks=[pytest.mark.slow, pytest.mark.all_envs]),
    ],
)
def test_each_element_gets_its_own_worst_value(tmp_path, draw, backend):
    pipeline = task(MOTORS + f"randomize: {{gear: {{target: actuator.gear, scale: {draw}}}}}", backend=backend)
    case, _, report = worst_of(pipeline, 20)
    assert case["mean"]["value"] == pytest.approx(-0.16, rel=1e-4)
    again = assert_repeats(report, tmp_path, 20)
    assert np.sort(again.episodes.params["gear"]) == pytest.approx(np.tile([0.8, 1.2], (20, 1)))
    assert envspec.load(tmp_path / "worst.yaml").layout.fingerprint == pipeline.layout.fingerprint


def test_a_glob_that_a_curriculum_names_keeps_one_value_and_is_drawn_if_that_is_worse(tmp_path):
    body = """
randomize: {gear: {target: actuator.gear, scale: {each: {'*': {uniform: [0.8, 1.2]}}}}}
curriculum: {wider: {of: [randomize.gear.each.*], level: 0}}
"""
    case, matter, report = worst_of(task(MOTORS + body), 60)
    assert not matter and case["values"][0]["value"] is None and case["mean"]["value"] < -0.01
    assert_repeats(report, tmp_path, 60)


def test_delays_latency_pushes_and_open_ends_are_searched_and_noise_is_not(tmp_path):
    body = """
    env: {substeps: 4, reward: {speed: "v[0]"}}
    episode: {length: 6}
    signals: {v: {from: joint.velocity}}
    actions: {delay: {integers: [0, 2]}, latency: {uniform: [0, 0.02]}, noise: {normal: {std: 0.01}}, bias: {normal: {std: 0.1}}}
    observations: {policy: {terms: [{name: time, from: time, scale: 0.5}]}}
    pushes: {wind: {select: puck, force: {x: {uniform: [-0.5, 0.2]}}, every: 1}}
    eval: {default: {actions: {delay: null}}}
    """
    _, matter, report = worst_of(task(body), 20)
    wanted = {"actions.delay": 2, "actions.latency": 0.02, "actions.bias": -0.3, "pushes.wind.force.x": -0.5}
    assert matter == pytest.approx(wanted)
    assert_repeats(report, tmp_path, 20)


def test_it_chooses_a_tile_and_its_value_by_a_metric(tmp_path):
    body = """
    env: {reward: {alive: 1}}
    episode: {length: 1}
    scene: {ground: true}
    signals: {ground: {from: terrain.height, select: puck, grid: {x: [2, 2], "y": [0, 0], step: 1}}}
    metrics: {rise: {from: signal.ground, better: lower}}
    terrain:
      tiles:
        a: {shape: flat}
        b: {shape: stairs, height: {uniform: [0.02, 0.1]}, share: 0.1}
        c: {shape: stairs, height: {uniform: [-0.1, 0.01]}}
    """
    case, matter, report = worst_of(task(body), 20, by="rise")
    assert matter == {"terrain.tile": "b", "terrain.tiles.b.height": 0.1}
    assert case["change"]["low"] > 0 and "above default's" in str(report)
    report.save(tmp_path)
    again = envspec.evaluate(envspec.load(tmp_path / "worst.yaml"), push, 20, variants="worst")["worst"]
    assert again.metrics["rise"]._asdict() == case["mean"]


def test_values_that_end_in_a_nan_are_the_worst_whatever_the_return():
    case, matter, report = worst_of(envspec.load(knobs("-k2 - 1 + 0 * sqrt(1.9 - k0 - k1)")), 20)
    assert case["spoiled_episodes"] == 20 and "has spoiled 20 of 20 episodes" in str(report)
    assert matter["k0"] + matter["k1"] > 1.9


def test_a_spec_with_nothing_to_search_says_so(tmp_path):
    case, _, report = worst_of(task(MOTORS + "actions: {noise: {normal: {std: 0.1}}}"), 5)
    assert case["search_episodes"] == 0 and "Its worst case is default" in str(report)
    assert_repeats(pickle.loads(pickle.dumps(report)), tmp_path, 5)


def test_the_lanes_change_no_result():
    pipeline = envspec.load(knobs(SLOPE))
    assert worst_of(pipeline, 10, num_envs=3)[0] == worst_of(pipeline, 10)[0]


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_in_the_search_keeps_the_variants(tmp_path, failure):
    calls = []

    def policy(obs):
        calls.append(len(obs))
        if len(calls) > 2:
            raise failure("no more")
        return push(obs)

    with pytest.raises(failure) as raised:
        envspec.evaluate(envspec.load(knobs(SLOPE)), policy, 10, variants="default", worst=True)
    report = raised.value.report
    assert report.variants == ("default",) and not report.worst
    assert (
        "the search for the worst case failed" if failure is RuntimeError else "Cut short during the search"
    ) in str(report)
    report.save(tmp_path)
    assert not (tmp_path / "worst.yaml").exists()


def test_the_command_writes_a_spec_that_has_the_overrides_and_loads_from_anywhere(tmp_path, monkeypatch):
    home = tmp_path / "my spécs"
    home.mkdir()
    (home / "puck.xml").write_text(PUCK)
    (home / "worst_pushers.py").write_text(
        "def ahead(obs): return obs[:, :2] * 0 + 1\ndef back(obs): return -ahead(obs)"
    )
    (home / "puck.yaml").write_text("""
version: 1
name: puck
env: {kind: mujoco, model: puck.xml, reward: {speed: "v[0]", cost: -1}}
signals: {v: {from: joint.velocity}}
randomize:
  mass: {target: body.mass, scale: {normal: {mean: 1, std: 0.1, bounds: [0.5, 2]}}}
  drag: {target: joint.damping, add: {uniform: [0, 9]}}
eval: {worst: {actions: {delay: 1}}}
""")
    monkeypatch.chdir(tmp_path)
    overrides = ["episode.length=3", "mass.scale.normal.bounds=[0.5, 4]", "randomize.drag=null", "env.reward.cost=null"]
    policies = ["--policy", "a=worst_pushers:ahead", "--policy", "b=worst_pushers:back", "--episodes", 10]
    result = cli("eval", "my spécs/puck.yaml", *policies, "--worst", *(f"--set={each}" for each in overrides))
    assert result.exit_code == 0, result.output
    assert "Worst case with mass at 4:" in result.output and "variant worst_2, worst_3" in result.output
    folder = tmp_path / "puck_report"
    assert "<h2>The worst case</h2>" in (folder / "report.html").read_text()
    cases = json.loads((folder / "results.json").read_text())["worst"]
    assert [case["values"][0]["value"] for case in cases] == [4, 0.5]
    written = yaml.safe_load((folder / "worst.yaml").read_text())
    assert written["extends"] == "../my spécs/puck.yaml" and written["env"] == {"reward": {"cost": None}}

    monkeypatch.chdir(home)
    assert cli("eval", folder / "worst.yaml", *policies, "--out", "again").exit_code == 0
    results = json.loads((home / "again" / "results.json").read_text())["results"]
    means = {(each["policy"], each["variant"]): each["return"]["mean"] for each in results}
    assert [means[case["policy"], case["variant"]] for case in cases] == [case["mean"] for case in cases]

    assert (
        "which this spec is made of" in cli("eval", folder / "worst.yaml", *policies, "--worst", "--out", folder).output
    )
    (folder / "worst.yaml").write_text("# my own")
    assert "has not written" in cli("eval", "puck.yaml", *policies, "--worst", "--out", folder).output
