"""A trace gives what its function gives, bit for bit, or gives up. The function itself is the oracle."""

import copy
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from envspec.arrays import known_all_false, leaves
from envspec.tracing.program import MISMATCH
from envspec.tracing.tracer import Trace, Untraceable, untraced
from envspec.tracing.traces import PATIENCE, Traces


class Pair(NamedTuple):
    first: object
    second: object


def bits(tree):
    return [(leaf.dtype, leaf.shape, leaf.tobytes()) for leaf in leaves(tree)]


STEPS = [
    lambda x, y: x + y,
    lambda x, y: 0.1 * x - 1,
    lambda x, y: x * -0.0,
    lambda x, y: x * 0.0,
    lambda x, y: x / np.array([3.0]),
    lambda x, y: x + np.arange(9, dtype=np.float32),
    lambda x, y: abs(x) ** 0.5,
    lambda x, y: np.exp(-np.square(x)),
    lambda x, y: np.where(x > 0.1, 0.1, y),
    lambda x, y: np.where(y <= x, 1, 0),
    lambda x, y: x.astype(np.float32, copy=False),
    lambda x, y: x[:, ::-1],
    lambda x, y: x[:, :].reshape(-1, 9),
    lambda x, y: x[:, np.array([3, 1, 2, 0, 8, 8, 7, 6, 5])],
    lambda x, y: x - y.sum(axis=1, keepdims=True),
    lambda x, y: np.concatenate([x[:, 4:], y[:, :4]], axis=1),
    lambda x, y: np.divmod(x, 2)[1] + np.zeros_like(y),
]


@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=12),
    st.sampled_from([1, 3]),
)
def test_random_programs_keep_their_bits(steps, lanes):
    def function(given):
        values = [given["wide"], given["narrow"]]
        for step, first, second in steps:
            values.append(step(values[first % len(values)], values[second % len(values)]))
        return Pair(tuple(values[2:]), None)

    def arguments(seed):
        wide, narrow = np.random.default_rng(seed).normal(size=(2, lanes, 9))
        return ({"wide": wide, "narrow": narrow.astype(np.float32)},)

    result = Trace().of(function, arguments(0))(arguments(1))
    assert type(result) is Pair
    assert bits(result) == bits(function(*arguments(1)))


def test_arguments_of_another_form_do_not_fit():
    one = np.ones(2)
    traced = Trace().of(lambda tree, number: tree["a"].first * number, ({"a": Pair(one, None)}, 2))
    assert traced(({"a": Pair(3 * one, None)}, 2)).tolist() == [6, 6]
    others = [Pair(np.ones(3), None), Pair(np.ones(2, int), None), Pair(one, one), (one, None), Pair([1.0, 1.0], None)]
    for other in others:
        assert traced(({"a": other}, 2)) is MISMATCH
    assert traced(({"b": Pair(one, None)}, 2)) is MISMATCH
    assert traced(({"a": Pair(one, None)}, 3)) is MISMATCH
    assert traced(({"a": Pair(one, None)}, 2.0)) is MISMATCH


def test_each_way_through_a_function_is_followed_and_most_calls_are_spared():
    calls = []

    def function(values):
        calls.append(values)
        return values + 1 if known_all_false(np, values < 0) else values - 1

    traces = Traces()
    for number in [1, -1] * 10 * PATIENCE:
        assert traces.run(function, np.array([number])) == 2 * number
    assert len(calls) < 4 * PATIENCE
    assert pickle.loads(pickle.dumps(traces)).run(function, np.array([5])) == 6
    assert copy.deepcopy(traces).run(function, np.array([5])) == 6


def test_the_results_are_the_callers_own():
    traced = Trace().of(lambda x: (np.zeros(2), x + 1, x + 1), (np.ones(2),))
    constant, once, again = traced((np.ones(2),))
    constant += 7
    once += 7
    assert again.tolist() == [2, 2]
    assert traced((np.ones(2),))[0].tolist() == [0, 0]


def test_an_untraced_function_runs_every_time_even_if_its_result_is_not_used():
    seen = []
    note = untraced(lambda values: seen.append(values.item()))
    traced = Trace().of(lambda x: (note(2 * x), note(np.zeros(1))), (np.ones(1),))
    traced((np.full(1, 4.0),))
    assert seen == [2, 0, 8, 0]


def in_place(x):
    x = x + 1
    x += 1
    return x


@pytest.mark.parametrize(
    "function",
    [np.asarray, np.flatnonzero, np.unique, lambda x: x[x > 0], lambda x: x if x[:1] > 0 else -x, in_place],
)
def test_what_a_trace_could_not_repeat_is_refused_and_runs_as_it_is(function):
    with pytest.raises(Untraceable):
        Trace().of(function, (np.ones(2),))
    traces = Traces()
    for values in np.random.default_rng(0).integers(-1, 2, (2 * PATIENCE, 2)):
        assert bits(traces.run(function, values)) == bits(function(values))


def test_no_key_becomes_code():
    key = "{0}'\"\nraise SystemExit"
    traced = Trace().of(lambda tree: {key: -tree[key]}, ({key: np.ones(1)},))
    assert traced(({key: np.full(1, 2.0)},)) == {key: -2}
