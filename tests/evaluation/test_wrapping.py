"""Long names in the figures and on the terminal. report_in_browser.py has those on the page."""

import base64
import os
import re

import pytest
from helpers import cli
from hypothesis import given
from hypothesis import strategies as st
from long_names import LIMIT, long_report
from rich.cells import cell_len
from verdicts import text_of_page

from envspec.evaluation import plots
from envspec.evaluation.labels import fitted, text_width
from envspec.evaluation.report import as_text
from envspec.evaluation.wrapping import as_html, wrapped


def words(text):
    return re.findall(r"\d+\.\d+|[^\W_]+", text)


@pytest.fixture(scope="module")
def report():
    return long_report()


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (40, ["on lag/actions.latency=0.02 (held out)"]),
        (24, ["on", "lag/actions.latency=0.02", "(held out)"]),
        (20, ["on lag/", "actions.latency=0.02", "(held out)"]),
        (3, ["on", "lag/", "actions.", "latency=", "0.02", "(held", "out)"]),
    ],
)
def test_a_name_is_divided_no_further_than_it_must_be(width, lines):
    assert wrapped("on lag/actions.latency=0.02 (held out)", width, len) == lines


@pytest.mark.parametrize("name", [LIMIT, "observations.policy.joint_speed.noise", f"grid/{LIMIT}=0.125,mass=2.75"])
@pytest.mark.parametrize(("width", "lines"), [(1.2, 1), (1.2, 3), (2.5, 2)])
def test_a_figures_label_fits_and_has_only_whole_words(name, width, lines):
    with plots.style():
        label = fitted(name, width, lines)
        assert text_width(label) <= width and len(label.splitlines()) <= lines
    assert set(words(label)) <= set(words(name)) and words(label)[0] == words(name)[0]
    assert "…" in label or label.replace("\n", "") == name


def test_a_word_that_no_line_has_room_for_loses_its_middle():
    with plots.style():
        assert re.fullmatch(r"ab+…b+c", fitted("a" + "b" * 5000 + "c", 1, lines=3))


def test_letters_that_matplotlib_lacks_are_left_to_the_browser(report, tmp_path):
    report.save(tmp_path)
    images = re.findall(r'base64,([^"]*)" alt="(Variants|Margins)"', (tmp_path / "report.html").read_text())
    variants, margins = (base64.b64decode(image).decode() for image, _ in images)
    assert ">重い荷物</text>" in variants and "</text>" not in margins


@given(st.text("<>&\"' _/=.,()[]a1"))
def test_a_text_stays_text_on_the_page(text):
    marked = as_html(text)
    assert set(re.findall(r"<[^>]*>", marked)) <= {'<span class="whole">', "</span>", "<wbr>"}
    assert text_of_page(marked).split() == text.split()


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_printed_report_fits_a_terminal_and_keeps_every_word(report, width):
    printed = as_text(report, width)
    assert max(map(cell_len, printed.splitlines())) <= width < max(map(len, str(report).splitlines()))
    assert set(words(printed)) == set(words(str(report)))


def test_wide_letters_keep_the_columns_in_line(report):
    rows = str(report).split("\n\n")[1].splitlines()
    assert len({cell_len(row.partition("gentle")[0]) for row in rows if "gentle" in row}) == 1


def test_the_command_wraps_for_a_terminal_alone(write, tmp_path, monkeypatch):
    def widest():
        result = cli("eval", spec, "--policy", "random", "--episodes", 2, "--out", tmp_path / "out")
        return max(map(len, result.stdout.partition("\nwrote")[0].splitlines()))

    spec = write("gymnasium", env="tool_envs:Counter")
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr(os, "isatty", lambda _: False)
    assert widest() > 50
    monkeypatch.setattr(os, "isatty", lambda number: number == 1)
    assert widest() <= 50
