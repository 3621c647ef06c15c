"""What travels between a worker and its parent arrives as pickle alone would bring it."""

import collections
import pickle

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from envspec.kinds.packing import pack, unpack

Pair = collections.namedtuple("Pair", "first second")
LEAVES = [
    st.floats().map(np.float64),
    st.integers(0, 9).map(np.float32) | st.integers(0, 9).map(np.int8),
    st.booleans().map(np.bool_),
    st.text(max_size=2).map(np.str_),
    st.integers(0, 9).map(np.array),
    st.builds(np.full, st.sampled_from([0, 2, 2, 2]), st.integers(0, 9), st.sampled_from([float, float, int])),
    st.builds(np.full, st.just((2, 1)), st.integers(0, 9), st.just(np.uint8)),
    st.none() | st.integers() | st.just(()) | st.just({}),
]
FORMS = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        st.builds(lambda a, b: st.tuples(a, b), inner, inner),
        st.builds(lambda a, b: st.builds(Pair, a, b), inner, inner),
        st.builds(lambda a, b: st.fixed_dictionaries({"a": a}, optional={"b": b}), inner, inner),
        st.builds(lambda a: st.builds(collections.OrderedDict, a=a), inner),
    ),
    max_leaves=5,
)


@given(FORMS.flatmap(lambda form: st.lists(form, max_size=4)))
def test_packing_keeps_every_value_with_its_type(values):
    assert repr(unpack(pickle.loads(pickle.dumps(pack(values))))) == repr(values)


def test_the_steps_of_many_lanes_travel_as_a_few_arrays_and_an_info_may_hold_itself():
    steps = [(np.zeros(3), np.float64(lane), False, {"x": np.float64(lane)}) for lane in range(100)]
    assert len(pickle.dumps(pack(steps))) < 0.6 * len(pickle.dumps(steps))
    info = {}
    info["itself"] = info
    assert len(unpack(pickle.loads(pickle.dumps(pack([info, info]))))) == 2
