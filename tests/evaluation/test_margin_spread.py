"""Margins of the paths that have several draws in an episode, or only a few values."""

import numpy as np
import pytest
from bare_models import task
from hypothesis import given
from hypothesis import strategies as st

import envspec
from envspec.evaluation.breaks import Bar, find_breaks


def push(obs):
    return np.ones((len(obs), 2), np.float32)


def search(body, bar, episodes=100, backend="native"):
    report = envspec.evaluate(task(body, backend=backend), push, episodes, variants=["nominal"], margins=bar)
    (margin,) = report.margins
    return margin, str(report)


# Both motors push with 1, and it pays for the two speeds being equal. Their difference is that of the two draws.
TWO_MOTORS = """
env: {reward: {alike: "-square(100 * (v[0] - v[1]))"}}
episode: {length: 1}
signals: {v: {from: joint.velocity}}
"""


@pytest.mark.parametrize(
    ("term", "centre", "backend"),
    [
        ("randomize: {gear: {target: actuator.gear, scale: {uniform: [0.8, 1.2]}}}", 1, "native"),
        ("actions: {bias: {uniform: [-0.2, 0.2]}}", 0, "native"),
        pytest.param("actions: {bias: {uniform: [-0.2, 0.2]}}", 0, "mjx", marks=pytest.mark.slow),
    ],
)
def test_draws_that_cancel_when_they_move_together_are_searched_by_their_spread(term, centre, backend):
    # Two uniform draws within a of the centre differ by a mean square of 2 a^2 / 3.
    margin, text = search(TWO_MOTORS + term, -2 * 0.1**2 / 3, 200, backend)
    assert (margin["low"], margin["high"]) == pytest.approx((centre - 0.1, centre + 0.1), abs=0.02)
    assert margin["by_spread"] == ["low", "high"]
    assert "within the trained range of" in text and "(spread)" in text


def test_the_verdict_names_the_spread_of_a_term_that_goes_with_low_returns():
    report = envspec.evaluate(task(TWO_MOTORS + "actions: {bias: {uniform: [-0.2, 0.2]}}"), push, variants="default")
    assert "Worse where the spread of actions.bias is " in str(report)


def test_a_push_that_hurts_by_changing_is_searched_by_its_spread():
    body = """
    env: {reward: {steady: "-(time == 4) * square(shove[0] - previous(shove)[0])"}}
    episode: {length: 4}
    signals: {shove: {from: push.shove}}
    pushes: {shove: {select: puck, axes: [x], force: {uniform: [-2, 2]}, every: 1}}
    """
    margin, _ = search(body, -2 / 3, 200)
    assert (margin["low"], margin["high"]) == pytest.approx((-1, 1), abs=0.2)


def test_a_break_of_all_draws_together_stays_if_it_is_the_nearer():
    body = TWO_MOTORS.replace("-square(100 * (v[0] - v[1]))", "100 * (v[0] + v[1]) < 2.2")
    margin, _ = search(body + "actions: {bias: {uniform: [-0.2, 0.2]}}", 0.9, 20)
    assert margin["low"] is None and margin["high"] == pytest.approx(0.1, abs=0.024) and "by_spread" not in margin


def test_each_value_of_a_choice_is_played():
    body = TWO_MOTORS.replace("-square(100 * (v[0] - v[1]))", "abs(0.01 / v[0] - 1.37) > 0.001")
    margin, text = search(body + "randomize: {m: {target: body.mass, scale: {choice: [0.5, 1, 1.37, 2]}}}", 0.5, 2)
    assert margin["high"] == pytest.approx(1.37, abs=0.07) and "within the trained range of m" in text


@given(st.floats(0.3, 0.9), st.floats(-0.03, 0.03), st.integers(1, 40))
def test_a_break_is_never_put_on_the_wrong_side_of_the_trained_ranges_end(end, offset, starts):
    def play(values, _):
        return 1.0 * (values < end + offset)

    _, high = find_breaks(play, Bar(0.5, starts, 0), 0.2, (0, 1), edges=[end])
    assert (high <= end) == (end + offset <= end) and high == pytest.approx(end + offset, abs=0.02)


def test_a_dip_that_the_scan_has_seen_is_confirmed_also_behind_a_false_alarm():
    def play(values, starts):
        is_unlucky = (abs(values - 0.2) < 0.02) & (starts < 4)
        return 1.0 - (is_unlucky | (abs(values - 0.4) < 0.03))

    assert find_breaks(play, Bar(0.5, 30, 0), 0, (0, 1))[1] == pytest.approx(0.37, abs=0.02)
