"""A user's function as a source on a bare model."""

import copy
import pickle

import numpy as np
import pytest
import sensing
import yaml
from helpers import Rig, cli, only_diagnostic, python
from numpy.testing import assert_allclose, assert_array_equal

import envspec

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (3, 3, 2)).astype(np.float32)


def _used_everywhere(function="sensing:reach"):
    terms = [
        {"name": "reach", "from": f"{function}[1:]", "noise": {"uniform": [-0.01, 0.01]}, "scale": 2},
        {"name": "rise", "from": "signal.rise"},
    ]
    return sensing.spec(
        env={"reward": {"high": "3 * tip"}},
        signals={"tip": {"from": "sensing:tip_height"}, "rise": "tip - previous(tip)"},
        observations={"policy": {"terms": terms}},
        metrics={"highest": {"from": "sensing:tip_height", "reduce": "max"}},
        episode={"length": 3},
    )


def _plain_loop(lane):
    model = sensing.model().compile()
    data = sensing.at_the_start(model)
    return [copy.copy(data), *list(sensing.after_each_step(model, data, np.repeat(ACTIONS[:, lane], 3, 0)))[2::3]]


def test_a_function_feeds_terms_expressions_rewards_and_metrics():
    rig = Rig(envspec.load(_used_everywhere()), 3)
    views = [rig.step(action) for action in ACTIONS]
    for lane in range(3):
        steps = _plain_loop(lane)
        heights = np.array([abs(step.site("tip").xpos[2]) for step in steps])
        reach = np.array([step.site("tip").xpos - step.body("trunk").xpos for step in steps])
        seen = np.array([view.final_obs[lane] for view in views])
        noise = seen[:, :2] / 2 - reach[1:, 1:]
        assert 1e-4 < np.abs(noise).max() < 0.0101
        assert_allclose(seen[:, 2], np.diff(heights), atol=1e-7)
        assert_allclose([view.reward[lane] for view in views], 3 * heights[1:], rtol=1e-6)
        assert_allclose(views[-1].metrics["highest"][lane], heights[1:].max(), rtol=1e-6)


def test_a_function_is_an_input_of_the_runtime_and_is_shown_and_checked(tmp_path):
    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(_used_everywhere()))
    runtime = envspec.load(path).make_runtime()
    runtime.reset()
    runtime.observe({"reach": [1, 2], "tip": [0.5]})
    assert_allclose(runtime.observe({"reach": [1, 2], "tip": [0.75]}), [2, 4, 0.25])
    assert "sensing:reach[1:3]" in cli("show", path).output
    assert cli("check", path).exit_code == 0


def test_an_env_and_a_package_find_a_function_beside_the_spec_in_another_process(tmp_path):
    (tmp_path / "beside.py").write_text("reach = lambda physics: physics.xpos[:, 3] * physics.model.opt.timestep\n")
    path = tmp_path / "spec.yaml"
    path.write_text(yaml.safe_dump(_used_everywhere("beside:reach")))
    env = envspec.load(path).make_train(3)
    env.reset(seed=0)
    (tmp_path / "env.pkl").write_bytes(pickle.dumps(env))
    assert cli("build", path, "--out", tmp_path).exit_code == 0
    code = """
    import pickle, sys, numpy as np
    print(pickle.load(open(sys.argv[1] + "/env.pkl", "rb")).step(np.ones((3, 2)))[0].tolist())
    sys.path.append(sys.argv[1])
    import sensing_env
    made = sensing_env.make_train(3)
    made.reset(seed=0)
    print(made.step(np.ones((3, 2)))[0].tolist())
    """
    expected = str(env.step(np.ones((3, 2)))[0].tolist())
    assert python(code, tmp_path).splitlines() == [expected] * 2


def test_validate_imports_neither_the_function_nor_an_array_library(tmp_path):
    (tmp_path / "loud.py").write_text("raise SystemExit(9)\n")
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(sensing.spec(signals={"x": {"from": "loud:f", "over": "max"}})))
    code = """
    import sys
    from envspec.cli.commands import app
    app(["validate", "spec.yaml"], standalone_mode=False)
    print({"loud", "numpy", "mujoco"} & set(sys.modules))
    """
    assert python(code, cwd=tmp_path).splitlines()[-1] == "set()"


@pytest.mark.parametrize(
    ("function", "cause", "fix"),
    [
        ("absent:f", "there is no module 'absent'", "install it"),
        ("sensing:tip_hieght", "has no 'tip_hieght'", "did you mean 'tip_height'"),
        ("sensing:NOT_CALLABLE", "is not a function", "takes `physics`"),
        ("sensing:raises", "KeyError: 'no such foot' (", "lanes first"),
        ("sensing:takes_nothing", "takes 0 positional arguments", "it gets `physics`"),
        ("sensing:flat", "shape (3,)", "values[:, None]"),
        ("sensing:deep", "shape (3, 5, 3)", "reshape"),
        ("sensing:transposed", "shape (3, 2) for a batch of 2", "keep the lanes first"),
        ("sensing:square", "shape (2, 2) for a batch of 2, and not (lanes, 3)", "same number"),
        ("sensing:squeezed", "shape (3,) for a batch of 1", "keep the lanes first"),
        ("sensing:first_lane", "shape (1, 9)", "keep the lanes first"),
        ("sensing:empty", "shape (3, 0)", "values"),
        ("sensing:nothing", "gives no numbers: it returned NoneType", "one array"),
        ("sensing:several", "gives no numbers: it returned dict", "concatenate"),
        ("sensing:words", "gives no numbers: it returned an array of <U", "one array"),
        ("sensing:misspelt", "physics.site_pos_x, which is no array", "did you mean 'site_xpos'"),
        ("sensing:of_the_model", "physics.body_mass", "physics.model.body_mass"),
        ("sensing:never_computed", "physics.cfrc_ext", "a sensor"),
        ("sensing:named_view", "physics.body", "physics.model.body("),
        ("sensing:assigns_cells", "writes to `physics`", "a new array"),
        ("sensing:adds_in_place", "writes to `physics`", "a new array"),
        ("sensing:replaces_an_array", "writes to `physics`", "a new array"),
        ("sensing:sets_an_option", "changes physics.model", "`randomize`"),
        ("sensing:sets_the_masses", "changes physics.model", "`randomize`"),
        ("sensing:reach[3]", "has 3 values", "[0:3]"),
    ],
)
def test_a_faulty_function_is_a_diagnostic_at_its_key(function, cause, fix):
    found = only_diagnostic(lambda: envspec.load(sensing.spec(signals={"x": {"from": function}})))
    assert found.path == "signals.x.from"
    assert cause in found.message and fix in found.hint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "cause", "fix"),
    [
        ("with_numpy", "JAX cannot trace sensing:with_numpy", "physics.xp"),
        ("in_a_branch", "JAX cannot trace sensing:in_a_branch", "xp.where"),
        ("spring", "qfrc_spring, which mjx does not compute", "native or warp"),
    ],
)
def test_a_function_that_only_mjx_cannot_run_is_refused_there(function, cause, fix):
    sensing.load(x={"from": f"sensing:{function}"})
    found = only_diagnostic(lambda: sensing.load("mjx", x={"from": f"sensing:{function}"}))
    assert found.path == "observations.x.terms[0].from"
    assert cause in found.message and fix in found.hint


def test_an_array_that_only_a_later_branch_names_is_fetched_all_the_same():
    rig = Rig(sensing.load(x={"from": "sensing:in_a_branch"}), 3)
    assert_allclose(rig.step(ACTIONS[0]).obs[0], _plain_loop(0)[1].actuator_force, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        ("by_a_computed_name", "reads physics.qacc, and did not when the spec was loaded; read every array"),
        ("writing_later", "writing_later writes to `physics`"),
        ("narrowing_later", r"returned the shape \(3, 1\) for a batch of 3, and not \(lanes, 2\)"),
    ],
)
def test_a_fault_that_shows_only_in_a_step_is_an_error_there(function, error):
    rig = Rig(sensing.load(x={"from": f"sensing:{function}"}), 3)
    with pytest.raises(envspec.EnvspecError, match=error):
        rig.step(ACTIONS[0])
    assert_array_equal(rig.env.get_attr("data")[0].qpos, _plain_loop(0)[1].qpos)


def test_a_change_of_the_model_that_the_trial_cannot_see_reaches_no_simulation():
    pipeline = sensing.load(x={"from": "sensing:changing_the_model_later"})
    for _ in range(2):  # the second env is made after the change
        rig = Rig(pipeline, 3)
        last = [rig.step(action) for action in ACTIONS][-1]
        assert_allclose(last.obs[0], _plain_loop(0)[-1].qpos, rtol=1e-6)


def test_a_function_may_keep_what_it_gets_and_use_its_own_array_again():
    signals = {"q": {"from": "sensing:keeping"}, "moved": "q - previous(q)"}
    pipeline = envspec.load(sensing.spec(signals=signals, observations=sensing.groups(x={"from": "signal.moved"})))
    rig = Rig(pipeline, 3)
    moved = [rig.step(action).obs[0] for action in ACTIONS]
    assert_allclose(moved, np.diff([step.qpos for step in _plain_loop(0)], axis=0), atol=1e-7)
    for kept, as_it_was in sensing.KEPT:
        assert_array_equal(kept, as_it_was)
