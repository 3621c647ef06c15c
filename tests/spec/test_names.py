"""A user's name is never taken for a key of the language, and YAML's tags mean what they say."""

import json
import re
import string

import pytest
from helpers import cli
from hypothesis import example, given, settings
from hypothesis import strategies as st

import envspec
from envspec.cli.changes import spec_changes
from envspec.frontend import document
from envspec.frontend.schema import schema_text
from envspec.spec.variants import differences

HEAD = "version: 1\nname: x\nenv: {kind: gymnasium, factory: 'tool_envs:Counter'}\n"
KEYWORDS = sorted({key for model in json.loads(schema_text())["$defs"].values() for key in model["properties"]})
ROLES = ("TERM", "GROUP", "SENSOR", "VARIANT", "KWARG", "INNER")

BASE = string.Template("""
version: 1
name: x
env: {kind: gymnasium, factory: 'tool_envs:Counter', kwargs: {"$KWARG": {"$INNER": [1], other: 1}}}
randomize:
  "$TERM": {target: attr.a, scale: {normal: {mean: 1, std: 0.1, bounds: [0.5, 1.5]}}}
observations:
  "$GROUP": {normalize: {clip: 3}, terms: [{name: "$SENSOR", from: obs, clip: [0, 1], noise: {normal: {mean: 2}}}, {name: other, from: time}]}
eval:
  "$VARIANT": {episode: {length: 5}, observations: {"$GROUP": {other: {delay: 2}}}, randomize: {"$TERM": {scale: {uniform: [1, 2]}}}}
  grid:
    sweep:
      "$TERM": [2]
      "observations.$GROUP.$SENSOR.delay": [1]
      "observations.$GROUP.$SENSOR.dropout": [0.5]
      "observations.$GROUP.$SENSOR.noise.normal.std": [3]
      "observations.$GROUP.other.delay": [4]
      "env.kwargs.$KWARG.$INNER": [7]
      "env.kwargs.$KWARG.other": [8]
""")
CHILD = string.Template("""
extends: base.yaml
env: {kwargs: {"$KWARG": {"$INNER": [2]}}}
randomize: {"$TERM": {shared: yes}}
observations: {"$GROUP": {normalize: {clip: 4}}}
eval:
  "$VARIANT": {episode: {length: 6}, observations: {"$GROUP": {"$SENSOR": {delay: 1}}}, randomize: {"$TERM": {scale: {choice: [3, 4]}}}}
""")


def meaning(names, folder):
    """The warnings, what each variant changes, and the lines of `diff`, for the two specs under these names."""
    (folder / "base.yaml").write_text(BASE.substitute(names))
    (folder / "child.yaml").write_text(CHILD.substitute(names))
    base, child = envspec.load(folder / "base.yaml"), envspec.load(folder / "child.yaml")
    read = document.read(folder / "child.yaml")
    lines = [str(warning) for warning in read.warnings] + spec_changes(base, child)
    for variant in read.variants.values():
        changes = differences(read.training, variant).items()
        lines += [f"{variant.sweep or variant.name} {path} {new}" for path, (_, new) in changes if path[:4] != "env."]
        kwargs = variant.kwargs[names["KWARG"]]
        lines.append(f"{variant.sweep or variant.name} {kwargs[names['INNER']]} {kwargs['other']}")
    return lines


@settings(max_examples=40)
@given(st.tuples(*[st.sampled_from(KEYWORDS) | st.sampled_from(["normal", "choice", "noise", "kwargs", "terms"])] * 6))
@example(("normal",) * 6)
@example(("choice",) * 6)
@example(("kwargs",) * 6)
@example(("a.b", "noise", "normal", "<<", "terms", "choice"))
@example(("[key]", "c.d", "e.f", "train", "noise", "uniform"))
def test_renaming_terms_groups_variants_and_kwargs_changes_nothing_else(tmp_path, chosen):
    names = dict(zip(ROLES, chosen, strict=True))
    plain = meaning({role: role for role in ROLES}, tmp_path)
    assert {"~ eval.VARIANT.episode.length: 5 -> 6", "VARIANT observations.GROUP.other.delay 2"} <= set(plain)
    renamed = [re.sub("|".join(ROLES), lambda role: names[role[0]], line) for line in plain]
    assert sorted(meaning(names, tmp_path)) == sorted(renamed)


@pytest.fixture
def spec(tmp_path):
    def spec(text, name="spec.yaml"):
        (tmp_path / name).write_text(text if text.startswith("version") else HEAD + text)
        return tmp_path / name

    return spec


@pytest.mark.parametrize("name", ["normal", "choice"])
def test_diff_gives_a_line_for_each_key_of_a_lone_variant_named_like_a_distribution(spec, name):
    old, new = (spec(f"eval: {{{name}: {{episode: {{length: {n}}}}}}}", f"{n}.yaml") for n in (5, 6))
    assert cli("diff", old, new).stdout.splitlines()[0] == f"~ eval.{name}.episode.length: 5 -> 6"
    assert cli("diff", old, old).stdout.startswith("the specs' keys and values are the same")


def with_kwargs(text):
    return HEAD.replace("'}", f"', kwargs: {text}}}")


def test_diff_tells_a_number_from_a_flag_and_from_text(spec):
    old, new = spec(with_kwargs("{a: 1, b: 1}"), "old.yaml"), spec(with_kwargs("{a: true, b: '1'}"))
    assert cli("diff", old, new).stdout.splitlines()[:2] == ["~ env.kwargs.a: 1 -> True", "~ env.kwargs.b: 1 -> '1'"]


def test_a_core_tag_gives_its_type(spec):
    text = (
        "!!map {a: !!float 1, b: !!int '2', c: !!str 3, d: !!bool true, e: !!null '', !!str f: !!seq [!!float -.inf]}"
    )
    kwargs = document.read(spec(with_kwargs(text))).spec.env.kwargs
    assert repr(kwargs) == "{'a': 1.0, 'b': 2, 'c': '3', 'd': True, 'e': None, 'f': [-inf]}"


@pytest.mark.parametrize(
    "entry",
    [
        "a: !!int 1.5",
        "a: !!null 3",
        "a: !!bool 1",
        "a: !!int true",
        "a: !!float x",
        "a: !!map 1",
        "a: !!str [1]",
        "a: !!seq {}",
        "!!int 1: a",
    ],
)
def test_a_core_tag_that_does_not_fit_is_refused(spec, entry):
    (found,) = document.validate(spec(with_kwargs(f"{{{entry}}}")))[0]
    assert (found.severity, found.line, "does not fit" in found.message) == ("error", 3, True)
