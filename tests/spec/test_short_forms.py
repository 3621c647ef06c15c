"""A short form merges as the mapping that it stands for, and a hint offers only what the kind has."""

import pytest
import yaml
from bare_models import spec, task
from helpers import Rig, only_diagnostic

import envspec

LONG = {"value": "sum(square(action))", "weight": -0.01}


def paid(pipeline):
    return Rig(pipeline, 1).step([[2, 0]]).reward[0]


@pytest.mark.parametrize(
    ("base", "new", "expected"),
    [
        (LONG, "sum(abs(action))", -0.02),
        (LONG, 3, -0.03),
        ("sum(abs(action))", {"weight": -0.01}, -0.02),
        ("sum(abs(action))", "sum(square(action))", 4),
        (LONG, None, 0),
    ],
)
def test_a_reward_terms_short_form_is_its_value_in_an_override_and_in_a_file(tmp_path, base, new, expected):
    data = spec()
    data["env"]["reward"] = {"effort": base}
    assert paid(envspec.load(data, overrides={"env.reward.effort": new})) == pytest.approx(expected)
    (tmp_path / "base.yaml").write_text(yaml.safe_dump(data))
    child = {"extends": str(tmp_path / "base.yaml"), "env": {"reward": {"effort": new}}}
    assert paid(envspec.load(child)) == pytest.approx(expected)


def test_the_weight_of_a_short_term_can_be_set():
    data = spec("env: {reward: {effort: sum(abs(action))}}")
    assert paid(envspec.load(data, overrides={"env.reward.effort.weight": -0.5})) == -1


@pytest.mark.parametrize(
    ("history", "path", "new"), [({"length": 2, "order": "term"}, "history.length", 3), (3, "history.order", "term")]
)
def test_a_historys_short_form_is_its_length(history, path, new):
    data = spec() | {"observations": {"policy": {"history": history, "terms": [{"name": "own", "from": "obs"}]}}}
    group = envspec.load(data, overrides={f"observations.policy.{path}": new}).layout.group("policy")
    assert (group.history, group.order) == (3, "term")


def test_a_number_replaces_a_whole_history_so_that_released_specs_keep_their_fingerprints():
    def with_history(history):
        return spec() | {"observations": {"policy": {"history": history, "terms": [{"name": "own", "from": "obs"}]}}}

    merged = envspec.load(with_history({"length": 2, "order": "term"}), overrides={"observations.policy.history": 3})
    assert merged.layout.group("policy").order == "frame"
    assert merged.layout.fingerprint == envspec.load(with_history(3)).layout.fingerprint


@pytest.mark.parametrize(
    ("body", "offered"),
    [
        ("signals: {s: {from: joint.speed}}", "joint.velocity"),
        ("observations: {policy: {terms: [{name: t, from: joint.speed}]}}", "joint.velocity"),
        ("metrics: {m: {from: height}}", "signal.NAME"),
        ("metrics: {m: {from: 'body.position[2]'}}", "make a signal of it"),
        ("metrics: {m: {reduce: max}}", "signal."),
        ("actions: {mask: {from: legal}}", "remove it"),
    ],
)
def test_a_hint_on_a_bare_model_offers_no_source_that_needs_an_envs_code(body, offered):
    hint = only_diagnostic(lambda: task(body)).hint
    assert offered in hint
    assert "info" not in hint and "env.METHOD" not in hint
    assert ("module:function" in hint) == (offered in ("joint.velocity", "signal.NAME"))


def test_a_hint_on_another_kind_offers_the_envs_info(load):
    assert "info.KEY" in only_diagnostic(lambda: load("gymnasium", "metrics: {m: {from: height}}")).hint
