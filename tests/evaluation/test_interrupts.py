"""Ctrl-C and SIGTERM in `eval` and `replay`. The env sends the real signal to its own process."""

import json
import signal

import numpy as np
import pytest
from helpers import cli
from tool_envs import Sketched

import envspec


class Interrupted(Sketched):
    """It signals when it is made with `at="step"`, when `a` is beyond training's range, or when it renders."""

    def __init__(self, number, at="", then="", render_mode=None):
        super().__init__(render_mode)
        self.number = number
        self.at = at
        self.then = then

    def step(self, action):
        if self.at == "step" or (self.at == "margins" and self.b > 2):
            self.interrupt()
        return super().step(action)

    def render(self):
        self.interrupt()
        return super().render()

    def interrupt(self):
        try:
            signal.raise_signal(self.number)
        except KeyboardInterrupt:
            if self.then == "raises":
                raise RuntimeError("the simulator has lost its connection") from None
            if self.then != "swallows":
                raise


ENV = f"{__name__}:Interrupted"
LATE = "eval: {late: {env: {kwargs: {at: step}}}}"
TERMS = "randomize: {a: {target: attr.a, set: {uniform: [1, 1.1]}}, b: {target: attr.b, set: {uniform: [1, 2]}}}"
FLAGS = ("--policy", "random", "--episodes", 2)


@pytest.fixture(autouse=True)
def python_handles_ctrl_c():
    """A shell's background job inherits it as ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def saved(folder):
    data = json.loads((folder / "results.json").read_text())
    return data, [each["variant"] for each in data["results"]]


@pytest.mark.parametrize(
    ("number", "then"), [(signal.SIGINT, ""), (signal.SIGTERM, "swallows"), (signal.SIGTERM, "raises")]
)
def test_the_variants_before_an_interrupt_are_written_and_marked(write, tmp_path, number, then):
    spec = write("gymnasium", LATE, ENV, number=number, then=then)
    result = cli("eval", spec, *FLAGS, "--threshold", 0, "--out", tmp_path)
    data, variants = saved(tmp_path)
    assert (result.exit_code, variants) == (128 + number, ["default", "nominal"])
    assert (data["cut_short"], data["failures"]) == ("the variant late", [])
    for text in (result.stdout, (tmp_path / "report.html").read_text()):
        assert "Cut short during the variant late" in text and "No variant is worse" not in text


def test_the_margins_before_an_interrupt_are_written(write, tmp_path):
    spec = write("gymnasium", TERMS, ENV, number=signal.SIGTERM, at="margins")
    result = cli("eval", spec, *FLAGS, "--margins", -9, "--out", tmp_path)
    data, _ = saved(tmp_path)
    assert (result.exit_code, data["cut_short"]) == (143, "the search for margins")
    assert [each["path"] for each in data["margins"]] == ["a"] and "along a" in result.stdout


def test_an_interrupted_video_costs_neither_the_report_nor_the_trace(write, tmp_path):
    spec = write("gymnasium", "", ENV, number=signal.SIGTERM, then="raises")
    assert cli("eval", spec, *FLAGS, "--video", "--out", tmp_path).exit_code == 143
    assert saved(tmp_path)[0]["cut_short"] == "the videos"
    result = cli("replay", spec, *FLAGS, "--trace", tmp_path / "steps.csv", "--video", tmp_path / "a.gif")
    assert result.exit_code == 143 and "length: 2" in result.stdout and "a.gif was not written" in result.stderr
    assert (tmp_path / "steps.csv").exists() and not (tmp_path / "a.gif").exists()


def test_an_interrupt_before_any_result_says_that_nothing_was_written(write, tmp_path):
    spec = write("gymnasium", "", ENV, number=signal.SIGINT, at="step")
    result = cli("eval", spec, *FLAGS, "--out", tmp_path / "out")
    assert result.exit_code == 130 and "nothing was written" in result.stderr and not (tmp_path / "out").exists()


def test_a_signal_waits_until_the_report_is_saved(write, tmp_path, monkeypatch):
    save = envspec.Report.save

    def signal_and_save(report, folder):
        signal.raise_signal(signal.SIGINT)
        save(report, folder)

    monkeypatch.setattr(envspec.Report, "save", signal_and_save)
    result = cli("eval", write("gymnasium", "", ENV, number=0), *FLAGS, "--out", tmp_path)
    assert (result.exit_code, saved(tmp_path)[1]) == (130, ["default", "nominal"])


def test_in_python_the_interrupt_carries_the_report(load):
    with pytest.raises(KeyboardInterrupt) as caught:
        envspec.evaluate(load("gymnasium", LATE, ENV, number=signal.SIGINT), np.zeros_like, 2)
    assert caught.value.report.variants == ("default", "nominal") and "Cut short" in str(caught.value.report)
