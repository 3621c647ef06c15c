"""Specs as mappings, and overrides by path."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import cli, only_diagnostic, python
from hypothesis import given
from hypothesis import strategies as st
from verdicts import text_of_page

import envspec
from envspec.frontend import document
from envspec.pipeline import program_of

BASE = yaml.safe_load("""
version: 1
name: toy
env: {kind: gymnasium, factory: "host_envs:Toy", kwargs: {shift: 1.0}}
randomize:
  payload: {target: body.mass, add: {uniform: [0, 1]}}
  g.z: {target: world.gravity, add: {z: {normal: {mean: 1, std: 2}}}}
pushes: {shove: {select: cart, force: 1, every: 2}}
observations: {policy: {history: 2, terms: [{name: a, from: obs}, {name: b.c, from: time}]}}
""")
TERMS = ("observations", "policy", "terms")


def merged(overrides):
    return document.read(BASE, overrides).data


@pytest.mark.parametrize(
    ("overrides", "path", "expected"),
    [
        ({"randomize.payload.add": 3}, ("randomize", "payload", "add"), {"choice": [3]}),
        ({"payload": 3}, ("randomize", "payload", "add"), {"choice": [3]}),
        ({"payload": {"integers": (1, np.int64(2))}}, ("randomize", "payload", "add"), {"integers": [1, 2]}),
        ({"randomize.payload.add.choice": np.ones(2)}, ("randomize", "payload", "add"), {"choice": [1, 1]}),
        ({"randomize.payload": {"shared": True}}, ("randomize", "payload", "shared"), True),
        ({"randomize.payload": None, "g.z": None}, ("randomize",), {}),
        ({"randomize.g.z.add.z.normal.std": 5}, ("randomize", "g.z", "add", "z"), {"normal": {"mean": 1, "std": 5}}),
        ({"g.z.x": 4}, ("randomize", "g.z", "add", "x"), {"choice": [4]}),
        ({"pushes.shove": 7}, ("pushes", "shove", "force"), {"choice": [7]}),
        ({"observations.policy.b.c.scale": 2}, (*TERMS, 1, "scale"), 2),
        ({"observations.policy.terms[0].delay": 1}, (*TERMS, 0, "delay"), {"choice": [1]}),
        ({"observations.policy.a": None}, TERMS, [{"name": "b.c", "from": "time"}]),
        ({"observations.policy.history": 3}, ("observations", "policy", "history"), {"length": 3}),
        ({"g.z": 4}, ("randomize", "g.z", "add"), {"z": {"choice": [4]}}),
        (
            {"observations.policy.terms.0": None, "observations.policy.terms.1.scale": 2},
            TERMS,
            [{"name": "b.c", "from": "time", "scale": 2}],
        ),
        ({"eval.s.sweep.actions.delay": [1]}, ("eval", "s", "sweep"), {"actions.delay": [1]}),
        ({"episode.length": 5}, ("episode",), {"length": 5}),
        ({"env.kwargs.xml": Path("TOY"), "env.factory": "host_envs:Robot"}, ("env", "kwargs"), {"xml": "TOY"}),
        ({"eval.heavy.randomize.payload.add": 9}, ("eval", "heavy", "randomize", "payload"), {"add": {"choice": [9]}}),
    ],
)
def test_an_override_merges_as_a_file_would(overrides, path, expected):
    found = merged(overrides)
    assert found == merged(dict(reversed(overrides.items())))
    for key in path:
        found = found[key]
    assert found == expected


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("episode.lenght", 5, "did you mean 'length'"),
        ("randomize.payload.add", [1, 2], "a bare list"),
        ("randomize.payload.add", -5, "must stay positive"),
        ("randomize.payload.select", "crat", "no body matches"),
        ("observations.policy.aa.noise", 1, "no entry 'aa'"),
        ("observations.policy.terms.2.noise", 1, "no entry '2'"),
        ("extends", "other.yaml", "cannot be overridden"),
        ("env.kwargs.shift", print, "cannot hold a builtin_function"),
        ("env.kwargs.shift", float("nan"), "NaN"),
        ("env.kwargs.shift", CYCLE, "nested more than"),
    ],
)
def test_a_diagnostic_names_the_override(key, value, words):
    found = only_diagnostic(lambda: envspec.load(BASE, {key: value}))
    assert (found.file, words in str(found)) == (f"override {key}", True)


WORDS = st.sampled_from(
    re.split(
        ",",
        "randomize,payload,g,z,x,add,uniform,normal,observations,policy,terms,a,0,9,env,kwargs,eval,name,pushes,shove,",
    )
)
VALUES = st.recursive(
    st.none() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(st.lists(WORDS, min_size=1, max_size=5).map(".".join), VALUES, max_size=3))
def test_any_override_gives_a_spec_or_diagnostics_and_leaves_the_mapping_alone(overrides):
    before = json.dumps(BASE)
    try:
        assert merged(overrides)["version"] == 1
    except envspec.SpecError as error:
        assert all(diagnostic.hint for diagnostic in error.diagnostics)
    assert json.dumps(BASE) == before


def test_a_mapping_extends_files_from_the_working_directory_and_reports_each_mistake(tmp_path, monkeypatch):
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(BASE))
    monkeypatch.chdir(tmp_path)
    pipeline = pickle.loads(pickle.dumps(envspec.load({"extends": "base.yaml", "name": "other"}, {"payload": 3})))
    assert (pipeline.name, program_of(pipeline).document.overrides) == ("other", {"payload": 3})
    assert pipeline.make_train().reset(seed=0)[1]["params"]["payload"].tolist() == [[3]]
    with pytest.raises(envspec.SpecError) as caught:
        envspec.load(BASE | {"episode": {"length": 0, "action_repeat": 0}})
    assert {(d.file, d.path) for d in caught.value.diagnostics} == {
        ("<mapping>", "episode.length"),
        ("<mapping>", "episode.action_repeat"),
    }


def test_the_commands_take_set_and_a_lock_records_it(write, tmp_path):
    spec = write("gymnasium", "episode: {length: 2}\nrandomize: {payload: {target: body.mass, add: {uniform: [0, 1]}}}")
    sets = ("--set", "randomize.payload.add={choice: [3]}", "--set", "episode.length=4")
    assert cli("build", spec, *sets).exit_code == cli("build", spec, "--check", *sets).exit_code == 0
    assert cli("build", spec, "--check").exit_code == 1
    lock = json.loads((tmp_path / "toy_env" / "envspec.lock").read_text())
    assert lock["overrides"] == {"episode.length": 4, "randomize.payload.add": {"choice": [3]}}
    assert python("import toy_env; print(toy_env.make_train().reset()[0][0, 1])", cwd=tmp_path).strip() == "5.0"
    assert json.loads(cli("show", spec, "--format", "json", *sets).output)["episode_length"] == 4
    assert "dead: it is 0" in cli("check", spec, "--set", "payload=0").output
    evaluate = ("eval", spec, "--policy", "random", "--episodes", 2, "--out", tmp_path / "out", "--threshold", "3")
    assert (cli(*evaluate).exit_code, cli(*evaluate, *sets).exit_code) == (1, 0)
    assert json.loads((tmp_path / "out" / "results.json").read_text())["overrides"] == lock["overrides"]
    assert "episode.length set to 4" in text_of_page((tmp_path / "out" / "report.html").read_text())
    refused = cli("show", spec, "--set", "episode.length=soon")
    assert refused.exit_code == 1 and refused.stderr.startswith("override episode.length:")
    assert cli("show", spec, "--set", "episode.length").exit_code == 2


def test_a_value_cannot_be_overridden_twice_and_a_mistake_elsewhere_names_the_overrides():
    twice = only_diagnostic(lambda: merged({"payload": 1, "randomize.payload.add": 2}))
    assert (twice.file, twice.message) == ("override randomize.payload.add", "payload overrides this too")
    spec = BASE | {"eval": {"heavy": {"held_out": True, "randomize": {"payload": {"add": 3}}}}}
    assert "with overrides of payload" in only_diagnostic(lambda: envspec.load(spec, {"payload": 3})).hint
