"""Evaluation at its edges: failures, limits, trials, and the report's files and figures."""

import csv
import itertools
import json
import os

import numpy as np
import pytest
from helpers import cli, only_diagnostic
from matplotlib.figure import Figure
from tool_envs import Counter
from verdicts import text_of_page

import envspec
from envspec.evaluation.results import estimate, trial_ids

COUNTER = "tool_envs:Counter"
FAILING = "eval: {bad: {env: {kwargs: {raises: true}}}, good: {}, mixed: {sweep: {env.kwargs.raises: [true, false], env.kwargs.x: [1, 2]}}}"
TRIALS = "randomize: {goal: {target: attr.goal, set: {uniform: [0, 10]}, per: task}}\ntasks: {train: 20, test: 20, episodes: %d}"
TERMS = "randomize: {a: {target: attr.a, set: {uniform: [0.3, 0.6]}}, b: {target: attr.b, set: {uniform: [0.3, 0.6]}}, c: {target: attr.c, set: 0}}\n"
idle = np.zeros_like


def test_a_variant_that_raises_is_named_and_the_others_are_written(write, tmp_path):
    flags = ("--policy", "random", "--episodes", 2, "--threshold", 0, "--out", tmp_path / "out")
    result = cli("eval", write("gymnasium", FAILING, COUNTER), *flags)
    assert result.exit_code == 1
    for text in (result.stdout, result.stderr, text_of_page((tmp_path / "out/report.html").read_text())):
        assert "variant bad failed: RuntimeError: boom" in text
    data = json.loads((tmp_path / "out/results.json").read_text())
    assert [each["variant"] for each in data["results"]][:3] == ["default", "nominal", "good"]
    assert (len(data["results"]), len(data["failures"]), data["failures"][0]["variant"]) == (5, 3, "bad")


def test_evaluate_raises_for_a_failed_variant_and_keeps_the_other_results(load):
    pipeline = load("gymnasium", FAILING, COUNTER)
    with pytest.raises(RuntimeError, match="variant bad failed: RuntimeError: boom") as caught:
        envspec.evaluate(pipeline, idle, 2, variants=["bad", "good"])
    report = caught.value.report
    assert (str(caught.value), report.variants, report["good"].mean.value) == ("boom", ("good",), 2)
    with pytest.raises(envspec.EnvspecError, match=r"bad has no result.*boom"):
        report["bad"]
    with pytest.raises(RuntimeError, match="variant bad failed") as caught:
        envspec.evaluate(pipeline, idle, 2, variants="bad")
    assert caught.value.report is None


def test_a_policy_that_raises_does_not_cost_the_others_results(load, tmp_path):
    pipeline = load("gymnasium", TERMS + "eval: {line: {sweep: {a: [0, 1]}}}", COUNTER)
    with pytest.raises(ZeroDivisionError, match="with the policy lost: ZeroDivisionError") as caught:
        envspec.evaluate(pipeline, {"lost": lambda obs: 1 / 0, "fine": idle}, 2)
    caught.value.report.save(tmp_path / "out")
    assert [row["policy"] for row in csv.DictReader((tmp_path / "out/episodes.csv").open())] == ["fine"] * 8


@pytest.mark.parametrize(
    "files",
    [
        {"results.json": '{"mine": 1}', "report.html": "mine", "episodes.csv": "mine"},
        {"episodes.csv": "mine"},
        {"results.json": '{"format": "envspec-resu'},
    ],
)
def test_files_that_are_not_a_reports_are_spared(write, files, tmp_path):
    spec, folder = write("gymnasium", env=COUNTER), tmp_path / "out"
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    before = Counter.steps_taken
    result = cli("eval", spec, "--policy", "random", "--out", folder)
    assert (result.exit_code, "would replace" in result.stderr, Counter.steps_taken) == (1, True, before)
    with pytest.raises(envspec.EnvspecError, match="does not hold an earlier report"):
        envspec.evaluate(envspec.load(spec), idle, 1).save(folder)
    assert {path.name: path.read_text() for path in folder.iterdir()} == files


def test_control_characters_in_values_and_labels_are_escaped(load, tmp_path):
    pipeline = load("gymnasium", 'eval: {s: {sweep: {env.kwargs.kind: ["a\\rb", c]}}}', COUNTER)
    report = envspec.evaluate(pipeline, {"x\ry": idle, "\x1b[0m": idle}, 2, variants="s")
    report.save(tmp_path)
    rows = list(csv.reader((tmp_path / "episodes.csv").open(newline="")))
    assert (len(rows), rows[1][0], rows[1][4]) == (9, r"s/env.kwargs.kind=a\rb", r"x\ry")
    assert str(report).replace("\n", "").isprintable()
    assert pipeline.make_eval(rows[1][0]).get_attr("kwargs") == ({"kind": "a\rb"},)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--episodes", 10**9], "episodes is 1,000,000,000, above the limit of 1,000,000"),
        (["--num-envs", 10**12], "num_envs is 1,000,000,000,000, above the limit"),
        (["--episodes", 10**6], "over all variants and policies is 102,000,000, above the limit"),
    ],
)
def test_a_huge_evaluation_is_refused_at_once(write, tmp_path, flags, words):
    spec = write("gymnasium", TERMS + f"eval: {{s: {{sweep: {{a: {[*range(100)]}}}}}}}", COUNTER, raises=True)
    result = cli("eval", spec, "--policy", "random", "--out", tmp_path, *flags)
    assert (result.exit_code, words in result.stderr) == (1, True)


def test_a_huge_trial_is_refused_and_a_long_one_stops_when_the_episodes_are_played(load):
    assert "10000" in only_diagnostic(lambda: load("gymnasium", TRIALS % 10**9, COUNTER)).hint
    pipeline = load("gymnasium", TRIALS % 10_000, COUNTER)
    before = Counter.steps_taken
    with pytest.warns(UserWarning, match="only 1 trial"):
        result = envspec.evaluate(pipeline, idle, 3, variants="default")["default"]
    assert (len(result.episodes.returns), Counter.steps_taken - before) == (3, 6)


def test_one_trial_gets_a_warning_a_count_of_tasks_and_no_interval(write, tmp_path):
    def run(trial):
        flags = ("--policy", "random", "--variant", "default", "--episodes", 40, "--out", tmp_path)
        result = cli("eval", write("gymnasium", TRIALS % trial, COUNTER), *flags)
        return result, json.loads((tmp_path / "results.json").read_text())["results"][0]

    result, data = run(40)
    assert (result.exit_code, "1 of 20" in result.stdout, "[no interval]" in result.stdout) == (0, True, True)
    assert result.stderr.startswith("warning: ") and "--episodes 800" in result.stderr
    assert "--episodes 800" in text_of_page((tmp_path / "report.html").read_text())
    assert (data["tasks"], data["return"]["mean"]["low"]) == ({"played": 1, "in_split": 20, "trials": 1}, None)
    result, data = run(2)
    assert (result.stderr, data["tasks"]["trials"]) == ("", 20)


def test_intervals_are_taken_over_trials(load):
    # A trial's episodes all have one return here, so repeating them adds nothing to what is known.
    results = [
        envspec.evaluate(load("gymnasium", TRIALS % trial, COUNTER), idle, 20 * trial, variants="default")["default"]
        for trial in (2, 8)
    ]
    assert results[0].mean == pytest.approx(results[1].mean)
    assert results[0].mean == pytest.approx(estimate(results[0].episodes.returns[::2], np.mean, 0))


def test_trials_of_unequal_length_are_resampled_whole():
    trials = trial_ids(np.array([7, 7, 7, 7, 7, 3, 3, 3]), 2)
    assert trials.tolist() == [0, 0, 1, 1, 2, 3, 3, 4]
    rng, trials = np.random.default_rng(0), np.repeat(range(30), [9] * 15 + [1] * 15)
    values = rng.normal(size=30)[trials]
    parts = [values[trials == trial] for trial in range(30)]
    means = [np.concatenate([parts[trial] for trial in rng.integers(30, size=30)]).mean() for _ in range(4000)]
    assert estimate(values, np.mean, 0, trials)[1:] == pytest.approx(np.percentile(means, [2.5, 97.5]), abs=0.04)


def test_a_few_trials_that_agree_by_chance_do_not_give_a_narrow_interval():
    values = np.array([0, 10, 10, 0])
    assert estimate(values, np.mean, 0, np.array([0, 0, 1, 1])) == (5, 0, 10)


@pytest.fixture
def figures(monkeypatch):
    """Each figure as it is saved, with its texts."""
    saved, save = [], Figure.savefig

    def recording(figure, file, **options):
        save(figure, file, **options)
        save(figure, os.devnull, format="raw")  # text is measured as it was last drawn
        saved.append((figure, texts_of(figure)))

    monkeypatch.setattr(Figure, "savefig", recording)
    return saved


def texts_of(figure):
    """Each visible label, with its box."""
    texts = [text for legend in figure.legends for text in legend.get_texts()]
    for plot in figure.axes:
        texts += [plot.title, plot._left_title, plot.xaxis.label, plot.yaxis.label, plot.xaxis.offsetText, *plot.texts]
        for direction, axis in enumerate((plot.xaxis, plot.yaxis)):
            low, high = sorted(axis.get_view_interval())
            texts += [label for label in axis.get_ticklabels() if low <= label.get_position()[direction] <= high]
    return [(text.get_text(), text.get_window_extent()) for text in texts if text.get_visible() and text.get_text()]


def assert_readable(figures):
    for figure, texts in figures:
        assert [
            (a, b) for (a, one), (b, other) in itertools.combinations(texts, 2) if one.padded(-1).overlaps(other)
        ] == []
        page = figure.bbox.padded(2)
        assert [text for text, box in texts if not (page.contains(*box.p0) and page.contains(*box.p1))] == []


def test_the_labels_of_a_large_heat_map_do_not_overlap(load, figures, tmp_path):
    values = [round(0.05 * step, 2) for step in range(1, 21)]
    pipeline = load("gymnasium", TERMS + f"eval: {{grid: {{sweep: {{a: {values}, b: [0, 1]}}}}}}", COUNTER)
    envspec.evaluate(pipeline, idle, 1, variants="grid").save(tmp_path)
    assert_readable(figures)
    assert 5 <= len(figures[0][0].axes[0].get_xticklabels()) < 20


def test_many_margins_keep_their_labels_apart(load, figures, tmp_path):
    terms = {
        f"a rather long name, number {index}": {"target": "attr.a", "add": {"uniform": [-2, 2]}} for index in range(12)
    }
    pipeline = load("gymnasium", f"randomize: {json.dumps(terms)}", COUNTER)
    envspec.evaluate(pipeline, idle, 1, variants="nominal", margins=1).save(tmp_path)
    assert_readable(figures)
    assert sorted(plot.get_title("left") for plot in figures[1][0].axes) == sorted(terms)


def test_a_sweep_of_three_axes_has_a_heat_map_for_each_value_of_the_shortest(load, figures, tmp_path):
    pipeline = load("gymnasium", TERMS + "eval: {cube: {sweep: {a: [0, 1], b: [3, 1, 2], c: [0, 1, 2]}}}", COUNTER)
    envspec.evaluate(pipeline, idle, 1, variants="cube").save(tmp_path)
    panels = {plot.get_title(): plot.collections[0].get_array().tolist() for plot in figures[0][0].axes[:-1]}
    assert panels == {f"a={a}": [[2 * (a * b - c) for b in (1, 2, 3)] for c in (0, 1, 2)] for a in (0, 1)}


@pytest.mark.slow
def test_long_and_many_names_stay_readable_in_every_figure(write, figures, tmp_path):
    def long(count, word):
        return [f"{word}_{'with_a_very_long_name_' * 4}{index}_{'that_goes_on_and_on' * 4}" for index in range(count)]

    terms, words = long(4, "term"), long(12, "value")
    body = {
        "randomize": {name: {"target": "attr.a", "add": {"uniform": [100000, 100001]}} for name in terms},
        "eval": {name: {"randomize": {terms[0]: {"add": index}}} for index, name in enumerate(long(9, "variant"))}
        | {"words": {"sweep": {"env.kwargs.x": words}}, "logs": {"sweep": {terms[0]: [2**n for n in range(13)]}}}
        | {"grid": {"sweep": {"env.kwargs.x": words[:6], "env.kwargs.y": words[:2], terms[1]: [1]}}},
    }
    spec = write("gymnasium", "\n".join(f"{key}: {json.dumps(value)}" for key, value in body.items()), COUNTER)
    envspec.evaluate(envspec.load(spec), dict.fromkeys(["_first", *long(2, "policy")], idle), 2, margins=1).save(
        tmp_path
    )
    assert cli("show", spec, "--plot", tmp_path / "draws.png").exit_code == 0
    assert len(figures) == 7
    assert_readable(figures)
    for labels in (figures[0][0].axes[0].get_yticklabels(), figures[0][0].legends[0].get_texts()):
        assert len({label.get_text() for label in labels}) == len(labels) >= 3
    assert not any("$" in text for _, texts in figures for text, _ in texts)
