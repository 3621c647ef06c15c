"""Logs as people save them give the same numbers, and one that is ambiguous or wrong gets a message with the cause."""

import re

import numpy as np
import pytest
from logged_robots import HEADER, TRUTH, Bench, as_text, by_label, logged

import envspec
from envspec.fitting.logs import Log, LogReader
from envspec.pipeline import program_of

ROWS = logged(seconds=2).round(6)
TEXT = as_text(ROWS)
LINES = TEXT.splitlines()


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def read(bench, content):
    program = program_of(envspec.load(bench.spec))
    log = LogReader(program.binding(program.training), program.opened_env(program.training)).read(bench.log(content))
    return np.column_stack([log.times, log.controls, log.positions])


def with_line(number, line):
    return "\n".join([*LINES[: number - 1], line, *LINES[number:]])


SAME = {
    "semicolons and decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', TEXT),
    "tabs in UTF-16": TEXT.replace(",", "\t").encode("utf-16"),
    "bars": TEXT.replace(",", " | "),
    "NumPy's savetxt": "# " + TEXT.replace(",", "  "),
    "a BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": TEXT.replace("\n", "\r"),
    "a title": ('Arm 2, "cold, at 20 °C; time in s\nsep=,\n\n' + TEXT).encode("latin-1"),
    "capitals": TEXT.replace(HEADER, HEADER.upper()),
    "units": TEXT.replace("\n", "\ns,rad,N m,rad,rad\n", 1),
    "empty rows and comments": TEXT.replace("\n", "\n\n,,,,\n# ok\n"),
    "extra columns": "\n".join(f"{'note' if line == HEADER else 'a b'},{line}," for line in LINES),
    "another order": "\n".join(",".join(reversed(line.split(","))) for line in LINES),
    "a row twice": with_line(9, f"{LINES[8]}\n{LINES[8]}"),
    "the clock's time": as_text(ROWS + np.array([1.7e9, 0, 0, 0, 0])),
}


@pytest.mark.parametrize("form", SAME)
def test_a_log_as_people_save_it_gives_the_same_numbers(bench, form):
    np.testing.assert_allclose(read(bench, SAME[form]), ROWS, atol=2e-6)


def test_an_encoder_may_start_again_after_a_turn(bench):
    turned = ROWS + np.array([0, 0, 0, 3, 0])
    wrapped = turned.copy()
    wrapped[:, 3] = np.angle(np.exp(1j * turned[:, 3]))
    assert wrapped[:, 3].min() < -2
    np.testing.assert_allclose(read(bench, wrapped), turned, atol=2e-6)


WRONG = {
    "log.csv:1: the header has no column q_elbow": TEXT.replace("q_elbow", "q_elbw"),
    "log.csv:2: the header has no column time, u_shoulder": "Run number one of many\na,b,c\n1,2,3",
    "has no header": "\n".join(LINES[1:]),
    "is empty": "\n",
    "has only 0 samples": HEADER,
    "column time twice": TEXT.replace("time", "time,time"),
    "log.csv:2: this row has 10 cells": TEXT.replace(".", ","),
    "with a point and with a comma": with_line(9, '0.07,"1,234",0,0,0'),
    "log.csv:9: q_elbow has no value": with_line(9, "0.07,0,0,0"),
    "log.csv:9: u_elbow has 'nan'": with_line(9, "0.07,0,nan,0,0"),
    "log.csv:9: time has '#VALUE!'": with_line(9, "#VALUE!,0,0,0,0"),
    "log.csv:9: time runs backwards": with_line(9, "0.01,0,0,0,0"),
    "log.csv:9: time stands still": with_line(9, "0.06,0,0,0,0"),
    "log.csv:52: time has a gap of 0.31 s": as_text(np.delete(ROWS, range(50, 80), axis=0)),
    "looks like milliseconds": as_text(ROWS * [1000, 1, 1, 1, 1]),
    "q_elbow looks like degrees": as_text(ROWS * [1, 1, 1, 1, 57.3]),
    "q_shoulder looks like degrees": as_text(ROWS * [1, 1, 1, 57.3, 1]),
    "q_elbow looks like degrees, as it reaches 5,": as_text(ROWS * [1, 1, 1, 1, 5 / abs(ROWS[:, 4]).max()]),
    "u_shoulder looks like degrees": as_text(ROWS * [1, 57.3, 1, 1, 1]),
    "save it as CSV": b"PK\x03\x04\x00\xff" * 9,
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_or_ambiguous_log_is_refused_with_the_cause(bench, words):
    assert words in bench.refusal(bench.log(WRONG[words]))


def test_a_log_must_exist_and_be_given_once(bench):
    log = bench.log(TEXT)
    assert "cannot read" in bench.refusal(bench.folder / "none.csv")
    assert "given twice" in bench.refusal(log, log)
    assert "every log is held out" in bench.refusal(log, "--hold-out", log)


def test_uneven_time_steps_give_the_same_fit(bench):
    rows = logged(seconds=6, noise=0)
    rows = rows[np.sort(np.random.default_rng(0).permutation(600)[:540])]
    found = by_label(bench.fit(bench.log(rows)))
    assert all(found[label]["value"] == pytest.approx(TRUTH[label], rel=0.1) for label in TRUTH)


def test_controls_hold_until_the_next_and_the_noise_is_told_from_the_motion():
    random = np.random.default_rng(0)
    times = np.cumsum(random.uniform(0.002, 0.02, 4000))
    log = Log("", times, times[:, None], np.sin(5 * times)[:, None] + random.normal(0, [0.001, 0.01], (4000, 2)))
    np.testing.assert_allclose(log.noise, [0.001, 0.01], rtol=0.1)
    steps = Log("", np.array([0.0, 1, 3]), np.array([[2.0], [4], [8]]), np.zeros((3, 1)))
    assert steps.mean_controls(np.array([-1, 0, 2, 4])).ravel().tolist() == [2, 3, 6]
