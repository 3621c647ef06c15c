"""A `from` takes the indices that an expression takes, and no index or join can fill the memory."""

import numpy as np
import pytest
from bare_models import observing, spec, task
from helpers import Rig, only_diagnostic
from numpy.testing import assert_array_equal

import envspec
from envspec.sources import references

SLICES = ["2::3", "::2", "1:-1:2", "::-1", "-2::-2", "4:0:-3", "1:4:1", "3::9"]


def taken(values, index):
    return values[:, slice(*(int(end) if end else None for end in index.split(":")))]


@pytest.mark.parametrize("source", ["signal.feet", "obs", "body.position"])
def test_a_source_takes_a_slice_with_a_step(source):
    data = spec("signals: {feet: '[1, 2, 3, 4, 5, 6] + time'}", "TUMBLER")
    term = {"select": ["trunk", "hand"]} if source == "body.position" else {}
    groups = {f"[{index}]": f"{source}[{index}]" for index in SLICES} | {"all": source}
    data["observations"] = {name: {"terms": [term | {"name": "t", "from": text}]} for name, text in groups.items()}
    obs = Rig(envspec.load(data), 2).step([[1, 1], [-1, 2]]).obs
    for index in SLICES:
        assert_array_equal(obs[f"[{index}]"], taken(obs["all"], index))


def test_a_slice_runs_over_the_joined_parts_of_an_observation_and_keeps_their_levels():
    def observed(index):
        env = {"kind": "gymnasium", "id": "Blackjack-v1"}
        terms = [{"name": "t", "from": f"obs{index}"}]
        pipeline = envspec.load({"version": 1, "name": "x", "env": env, "observations": {"policy": {"terms": terms}}})
        return Rig(pipeline, 4).first.obs

    assert_array_equal(observed("[::-2]"), np.hstack([observed("[2]"), observed("[0]")]))


@pytest.mark.parametrize("index", ["[::0]", "[1:2:3:4]", "[]", "[1 2]", "[a]", "[0][1]"])
def test_an_index_that_is_no_slice_is_refused(index):
    assert references.parse("obs[ 1 : : 2 ]").span == slice(1, None, 2)
    with pytest.raises(Exception, match=r"cannot read the index|step of 0"):
        references.parse(f"obs{index}")


def test_a_previous_that_would_fill_the_memory_is_refused_at_its_place():
    found = only_diagnostic(lambda: envspec.load(spec() | {"signals": {"a": "previous(a)[:2000000000]"}}))
    assert (found.path, found.code) == ("signals.a", "limit")
    assert Rig(task("signals: {a: 'previous(a)[:3] + 1'}\n" + observing("signal.a")), 1).step().obs.tolist() == [
        [2] * 3
    ]


@pytest.mark.parametrize("joined", ["[previous(a), previous(a)][::1]", "[1, previous(a)]"])
def test_a_signal_that_joins_itself_is_refused_beside_many_other_memories(joined):
    signals = {f"s{number}": f"previous(s{number}) + 1" for number in range(60)} | {"a": joined}
    with pytest.raises(envspec.SpecError) as caught:
        envspec.load(spec() | {"signals": signals})
    assert {each.path for each in caught.value.diagnostics} == {"signals.a"}
    assert "wider at every step" in str(caught.value)
