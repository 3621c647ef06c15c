"""`evaluate`, the report, and the runtime."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from helpers import END, EXAMPLES, NAN_REWARD, Rig, cli, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.evaluation.results import Episodes, result_of
from envspec.pipeline import compiled_spec
from envspec.stats.statistics import Moments, Stats

SWEPT = """
episode: {length: 12}
randomize:
  mass: {target: body.mass, set: {integers: [1, 9]}}
observations:
  policy: {terms: [{name: all, from: obs, noise: {normal: {std: 0.1}}}]}
metrics:
  goal: {from: "obs[2]"}
eval:
  heavier: {randomize: {mass: {set: {integers: [3, 11]}}}}
  grid: {sweep: {mass: [1, 2, 3, 4, 5], observations.policy.all.delay: [0, 1, 2, 3, 4]}}
"""


def idle(obs):
    return np.zeros((len(obs), 2))


def fickle(obs, mask, key, carry):
    """Ends its episode at a moment that depends on the noise, its key and its memory."""
    stop = (np.asarray(obs)[:, 3] > 0.12) | (key[:, 0] % 7 == 0) | (carry > 6)
    return np.stack([0 * carry, END * stop], axis=1), carry + 1


def test_results_depend_on_the_seed_and_not_on_the_batch_size(load, kind):
    pipeline, policy = load(kind, SWEPT), envspec.Policy(fickle, np.zeros)
    runs = [
        envspec.evaluate(pipeline, policy, 20, seed, variants=["default"], num_envs=lanes)
        for seed, lanes in ((0, 20), (0, 3), (1, 3))
    ]
    whole, batched, other = (run["default"].episodes.returns.tolist() for run in runs)
    assert whole == batched != other
    assert (len(whole), max(whole)) == (20, 8)


def test_short_episodes_are_not_favoured(load):
    report = envspec.evaluate(load("gymnasium", env="alternating"), idle, episodes=4, variants=["default"], num_envs=2)
    assert sorted(report["default"].episodes.lengths) == [1, 1, 10, 10]
    assert report["default"].mean.value == 5.5


def test_variants_are_paired_and_equal_their_eval_envs(load, kind):
    pipeline = load(kind, SWEPT, ends_at="mass")
    report = envspec.evaluate(pipeline, idle, episodes=16, seed=5, variants=["default", "heavier", "nominal"])
    assert report["heavier"].change == (2, 2, 2)
    assert report["nominal"].mean == (2, 2, 2)
    assert report["default"].change is None
    first = Rig(pipeline, 16, "heavier", seed=5).first
    assert_array_equal(report["heavier"].episodes.params["mass"], first.params["mass"])
    assert_allclose(report["heavier"].episodes.metrics["goal"], first.obs[:, 2], atol=0.5)
    assert_array_equal(report["heavier"].episodes.metrics["goal"], report["default"].episodes.metrics["goal"])


def test_a_whole_sweep_is_compiled_once(load):
    pipeline = load("brax", SWEPT, ends_at="mass")
    report = envspec.evaluate(pipeline, idle, episodes=4)
    (runner,) = compiled_spec(pipeline)._kept_runners.values()
    assert (len(report.variants), runner._step._cache_size(), runner._reset._cache_size()) == (28, 1, 1)
    assert report["grid/mass=4,observations.policy.all.delay=2"].mean.value == 4


def test_nan_ends_are_counted_and_trials_give_exactly_n_episodes(load, kind):
    body = "episode: {length: 3}\nrandomize: {m: {target: body.mass, add: {uniform: [0, 1]}, per: task}}\ntasks: {train: 2, test: 9, episodes: 2}"
    policy = envspec.Policy(
        lambda obs, mask, key, carry: (np.stack([carry, NAN_REWARD * (carry == 4)], 1), carry + 1), np.zeros
    )
    with pytest.warns(UserWarning, match="only 3 trials"):
        result = envspec.evaluate(load(kind, body), policy, episodes=5, variants="default")["default"]
    assert (result.episodes.lengths.tolist(), result.nan_ends) == ([3, 2, 3, 2, 3], 2)
    assert result.episodes.tasks[0] == result.episodes.tasks[1] >= 2


def test_an_episode_that_cannot_end_is_an_error(load, monkeypatch):
    monkeypatch.setattr("envspec.engines.arguments._ENDLESS", 50)
    swallowed = "wrappers: [{factory: 'host_envs:Swallows'}]\n"
    with pytest.raises(envspec.EnvspecError, match=r"set episode.length"):
        envspec.evaluate(load("gymnasium", swallowed, ends_at=2), idle, episodes=1)
    with pytest.raises(envspec.EnvspecError, match=r"set episode.length"):
        Rig(load("gymnasium", swallowed, ends_at=2), 1, "default").run(50)
    assert (
        envspec.evaluate(load("gymnasium", swallowed + "episode: {length: 7}", ends_at=2), idle, 1)[
            "default"
        ].mean.value
        == 7
    )


def summary_of(returns, seed=0):
    return result_of(Episodes(returns, returns, None, {}, {}, {}), None, seed)


def test_the_statistics_are_what_their_names_say():
    result = summary_of(np.array([*range(19, 0, -1), 1000.0]))
    assert (result.mean.value, result.iqm.value, result.worst_tenth.value) == (59.5, 10.5, 1.5)


def test_intervals_cover_a_known_mean_at_about_their_stated_rate():
    from envspec.evaluation.results import estimate

    samples = np.random.default_rng(0).gamma(4, 25, (400, 100))
    covered = [
        found.low <= 100 <= found.high
        for found in (estimate(sample, np.mean, seed) for seed, sample in enumerate(samples))
    ]
    assert 0.92 <= np.mean(covered) <= 0.975


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text_in_the_page_and_the_csv(load, tmp_path):
    names = ['<script>alert("x")</script>', "=1+1", "$\\broken{$"]
    variants = {name: {"randomize": {"<b>": {"add": 2}}} for name in names} | {"<i>": {"sweep": {"<b>": [1, 2]}}}
    body = f'episode: {{length: 2}}\nrandomize: {{"<b>": {{target: body.mass, add: {{uniform: [0, 1]}}}}}}\neval: {json.dumps(variants)}'
    envspec.evaluate(load("gymnasium", body), {"@a": idle, "<u>": idle}, episodes=3).save(tmp_path)
    page = Page((tmp_path / "report.html").read_text())
    assert not page.tags & {"script", "b", "i", "u"}
    assert [name for name in names if name not in "".join(page.texts)] == []
    assert [source[:5] for source in page.sources] == ["data:"] * 3
    rows = list(csv.DictReader((tmp_path / "episodes.csv").open()))
    assert list(rows[0]) == ["variant", "episode", "return", "length", "policy", "nan", "param.<b>"]
    assert {(row["variant"], row["policy"], row["param.<b>"]) for row in rows} >= {
        ("'=1+1", "'@a", "2.0"),
        (names[0], "<u>", "2.0"),
    }


def test_an_interrupted_save_leaves_the_old_report_whole(load, tmp_path, monkeypatch):
    pipeline, folder = load("gymnasium", "episode: {length: 2}"), tmp_path / "report"
    envspec.evaluate(pipeline, idle, episodes=2).save(folder)
    before, write_bytes = {path: path.read_bytes() for path in folder.iterdir()}, Path.write_bytes

    def interrupted(path, data):
        write_bytes(path, data[:9])
        if "episodes" in path.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        envspec.evaluate(pipeline, idle, episodes=3).save(folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_eval_command_compares_policies_and_gates_on_a_threshold(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("def lean(obs):\n    return (obs[:, -4] + obs[:, -3] > 0).astype(int)\n")
    pipeline = envspec.load(EXAMPLES / "cartpole.yaml")
    envspec.save_stats("stats.json", Rig(pipeline, 64).run(3)[-1].stats)

    def run(*arguments):
        return cli("eval", EXAMPLES / "cartpole.yaml", "--episodes", 4, "--variant", "default", *arguments)

    assert "pass --stats" in run("--policy", "mine:lean").stderr
    both = ("--policy", "random", "--policy", "tilt=mine:lean", "--stats", "stats.json", "--variant", "lengths")
    assert run(*both, "--threshold", "5").exit_code == 0
    data = json.loads(Path("cartpole_report/results.json").read_text())
    assert (data["fingerprint"], data["seed"], len(data["results"])) == (pipeline.layout.fingerprint, 0, 12)
    assert [result["policy"] for result in data["results"][:2]] == ["random", "tilt"]
    failed = run("--policy", "random", "--threshold", "default=400")
    assert (failed.exit_code, "needs 400" in failed.stderr) == (1, True)
    assert [
        run("--policy", "random", *flags).exit_code for flags in (["--threshold", "high"], ["--threshold", "nominal=1"])
    ] == [2, 2]
    for wrong in (["--policy", "stats.json"], ["--policy", "mine:other"], ["--policy", "random", "--out", "mine.py/x"]):
        assert run(*wrong).stderr.startswith("error: ")


def test_nan_ends_fail_a_threshold_however_good_the_return(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lost.py").write_text("def policy(obs):\n    return obs[:, :1] * float('nan')\n")
    result = cli(
        "eval", EXAMPLES / "pendulum_tasks.yaml", "--policy", "lost:policy", "--episodes", 2, "--threshold=-200"
    )
    assert (result.exit_code, "end in NaN" in result.stderr) == (1, True)


DEPLOYED = """
episode: {length: 50}
actions: {scale: [2, 0], offset: [1, 0], clip: [-2, 2], noise: {normal: {}}, delay: 1}
observations:
  raw: {terms: [{name: sensed, from: "obs[0:4]"}]}
  policy:
    history: {length: 3, order: term}
    normalize: true
    terms:
      - {name: sensed, from: obs, noise: {normal: {}}, delay: 2, offset: 1, scale: 0.5, clip: [-1, 2]}
      - {name: last, from: action}
      - {name: clock, from: time}
      - {name: again, from: "group.raw[1:3]"}
"""


def test_the_runtime_replays_a_nominal_episode(load, kind):
    pipeline = load(kind, DEPLOYED)
    stats = Rig(pipeline, 8).run(5)[-1].stats
    rig, runtime = Rig(pipeline, 1, "nominal", stats=stats), envspec.Runtime(pipeline.layout, stats)
    for seed in range(2):
        view = rig.reset(seed)
        runtime.reset()
        for action in np.random.default_rng(seed).normal(size=(10, 2)):
            assert_allclose(
                runtime.observe({"sensed": view.obs["raw"][0]}), view.obs["policy"][0], atol=1e-5, rtol=1e-4
            )
            view = rig.step(action[None])
            assert_allclose(runtime.act(action), [view.obs["raw"][0, 3], 0], rtol=1e-6)


def test_one_raw_observation_is_normalized_once_in_training_evaluation_and_deployment(load, kind):
    pipeline = load(
        kind, "episode: {length: 3}\nobservations: {policy: {normalize: true, terms: [{name: t, from: 'obs[0]'}]}}"
    )
    views = Rig(pipeline, 1).run(5)
    stats, seen = views[-1].stats, np.array([0, 1, 2, 0, 1, 2])
    three = [
        views[-1].obs[0],
        series(Rig(pipeline, 1, "default", stats=stats).run(2), "obs")[-1, 0],
        envspec.Runtime(pipeline.layout, stats).observe({"t": 2}),
    ]
    assert_allclose(three, [[(2 - seen.mean()) / seen.std()]] * 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "'sensed' is missing"),
        ({"sensed": [1, 2, 3]}, r"'sensed' has shape \(3,\)"),
        ({"sensed": [1, 2, np.nan, 4]}, "'sensed' is not finite: value 2"),
        ({"sensed": "high"}, "'sensed' must be numbers"),
        ({"sensd": [1, 2, 3, 4]}, "did you mean 'sensed'"),
    ],
)
def test_the_runtime_refuses_bad_input_by_name_and_is_unchanged_by_it(load, values, words):
    pipeline = load("gymnasium", DEPLOYED)
    runtime, twin = (envspec.Runtime(pipeline.layout, Rig(pipeline, 8).first.stats) for _ in range(2))
    with pytest.raises(envspec.EnvspecError, match=words):
        runtime.observe(values)
    with pytest.raises(envspec.EnvspecError, match="the action is not finite"):
        runtime.act([np.inf, 0])
    assert_array_equal(*(each.observe({"sensed": [1, 2, 3, 4]}) for each in (runtime, twin)))


def test_the_eval_command_obeys_its_seed_and_statistics_and_repeats_itself(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    body = """
    episode: {length: 9}
    observations: {policy: {normalize: true, terms: [{name: t, from: "obs[0]"}]}}
    metrics: {goal: {from: "obs[2]"}}
    """
    spec = write("gymnasium", body)
    Path("quits.py").write_text(f"def policy(obs):\n    return (obs > 0) * [0, {END}]\n")
    envspec.save_stats("stats.json", Stats({"policy": Moments.of([3.5], [1], 5)}, None, envspec.load(spec).layout))

    def table(seed, out):
        flags = ("--stats", "stats.json", "--variant", "default", "--episodes", 3, "--seed", seed, "--out", out)
        assert cli("eval", spec, "--policy", "quits:policy", *flags).exit_code == 0
        return Path(out, "episodes.csv").read_text()

    first = table(0, "a")
    assert first == table(0, "b") != table(1, "c")
    assert [line.split(",")[3] for line in first.splitlines()] == ["length", "5", "5", "5"]
    assert json.loads(Path("c/results.json").read_text())["seed"] == 1


def test_statistics_that_no_policy_would_use_are_refused(write, tmp_path):
    policies = [flag for label in "ab" for flag in ("--policy", f"{label}=random")]
    result = cli("eval", write("gymnasium"), *policies, "--stats", "stats.json", "--out", tmp_path)
    assert (result.exit_code, "each policy has its own" in result.output) == (2, True)


def test_a_policy_can_be_called_unless_it_is_recurrent():
    assert envspec.Policy(lambda obs, mask, key, carry: (obs + mask, None))(1, 2) == 3
    with pytest.raises(envspec.EnvspecError, match="recurrent"):
        envspec.Policy(lambda obs, mask, key, carry: (obs, 1))(1)
