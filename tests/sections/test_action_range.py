"""`actions.range`: the policy's action space, to which its action is clipped before anything else."""

import json

import numpy as np
import pytest
from gymnasium import spaces
from helpers import Rig, cli, only_diagnostic, spec_text
from numpy.testing import assert_allclose

from envspec.layout.stored import layout_from_data, layout_to_data

SEES_ITS_ACTION = """
actions: {range: [-1, 0.5], scale: 2, offset: 0.25}
signals: {last: {from: action}, doubled: 2 * last}
observations:
  policy:
    terms: [{name: applied, from: "obs[3]"}, {name: last, from: action}, {name: doubled, from: "signal.doubled[0]"}]
"""


def test_the_action_is_clipped_to_the_range_before_its_scale_and_its_source(load, kind):
    pipeline = load(kind, SEES_ITS_ACTION)
    rig = Rig(pipeline, 3)
    assert rig.env.single_action_space == spaces.Box(-1, 0.5, (2,))
    seen = rig.step(np.array([[7, 0], [-7, 0], [0.25, 0]], np.float32)).obs
    assert_allclose(seen, [[1.25, 0.5, 0, 1], [-1.75, -1, 0, -2], [0.75, 0.25, 0, 0.5]])

    runtime = pipeline.make_runtime()
    runtime.observe({"applied": 0})
    assert_allclose(runtime.act([7, -7]), [1.25, -1.75])
    assert_allclose(runtime.observe({"applied": 0}), [0, 0.5, -1, 1])


def test_a_range_is_stored_shown_and_breaks_a_policy(load, tmp_path):
    plain = load("gymnasium", "").layout
    ranged = load("gymnasium", "actions: {range: [-2, 2]}").layout
    assert "range" not in layout_to_data(plain)["actions"]
    assert layout_from_data(json.loads(json.dumps(layout_to_data(ranged)))).actions.range == (-2, 2)

    (tmp_path / "old.yaml").write_text(spec_text("gymnasium"))
    (tmp_path / "new.yaml").write_text(spec_text("gymnasium", "actions: {range: [-2, 2]}"))
    diff = cli("diff", tmp_path / "old.yaml", tmp_path / "new.yaml")
    assert diff.exit_code == 1 and "range was None and is (-2.0, 2.0)" in diff.output
    shown = json.loads(cli("show", tmp_path / "new.yaml", "--format", "json").stdout)["actions"]
    assert (shown["low"], shown["high"]) == ([-2, -2], [2, 2])


@pytest.mark.parametrize(
    ("ends", "env", "complaint"),
    [
        ("[1, -1]", "Toy", "above the high end"),
        ("[1, 1]", "Toy", "only ever give 1"),
        ("[0, .inf]", "Toy", "too large"),
        ("[-1, 1]", "Game", "needs continuous"),
    ],
)
def test_a_range_that_is_no_action_space_is_refused(load, ends, env, complaint):
    diagnostic = only_diagnostic(lambda: load("gymnasium", f"actions: {{range: {ends}}}", env))
    assert complaint in diagnostic.message and diagnostic.path.startswith("actions.range")
