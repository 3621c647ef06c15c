"""Randomize terms whose target is not in the model: functions, options of a reset, and attributes."""

import dataclasses
import functools
import importlib
import types
import typing

import gymnasium
import numpy as np
import pytest
from helpers import ENVS, Rig, cli, only_diagnostic, python
from numpy.testing import assert_allclose

import envspec
from envspec.kinds.attributes import read

SHIFT = """
episode: {length: 2}
randomize:
  shift: {target: "host_envs:set_shift", nominal: 3, %s}
  mass: {target: body.mass, scale: {uniform: [1, 2]}}
eval: {far: {held_out: true, randomize: {shift: {%s}}}}
"""


@pytest.mark.parametrize(
    ("draw", "far", "combined"),
    [
        ("set: {uniform: [4, 5]}", "set: 30", lambda draw: draw),
        ("scale: {uniform: [1, 2]}", "scale: 10", lambda draw: 3 * draw),
    ],
)
def test_a_function_gets_each_episodes_value_and_the_nominal_one_while_it_is_off(load, kind, draw, far, combined):
    pipeline = load(kind, SHIFT % (draw, far))
    rig = Rig(pipeline, 4)
    views = [rig.first, *rig.run(3)]
    for step, view in zip([0, 1, 0, 1], views, strict=True):
        assert_allclose(view.obs[:, 0], step + combined(view.params["shift"][:, 0]), rtol=1e-6)
        assert_allclose(view.obs[:, 1], 2 * view.params["mass"][:, 0], rtol=1e-6)
    assert len(np.unique([view.params["shift"] for view in views])) == 8
    assert [Rig(pipeline, 1, name).first.obs[0, 0] for name in ("far", "nominal")] == [30, 3]
    assert {verdict.status for verdict in envspec.check(pipeline)} == {"pass"}


def remember(env, value):
    assert env is env.unwrapped
    env.given = value


@pytest.mark.parametrize(
    ("term", "form", "values"),
    [
        ("nominal: 1, set: {integers: [5, 6]}", int, {5, 6}),
        ("nominal: 1, set: 5", int, {5}),
        ("nominal: 1.0, set: 5", float, {5}),
        ("nominal: 1, set: 5.5", float, {5.5}),
        ("nominal: 0.5, add: {choice: [1, 2]}", float, {1.5, 2.5}),
        ("nominal: [1, 2, 3], select: 1, scale: 0.5", np.ndarray, {(1, 1, 3)}),
        ("nominal: [1, 2, 3], add: {x: 1, z: 2}", np.ndarray, {(2, 2, 5)}),
    ],
)
def test_a_function_gets_numbers_integers_or_arrays(load, term, form, values):
    body = f"wrappers: [{{factory: 'host_envs:Bonus'}}]\nrandomize: {{t: {{target: '{__name__}:remember', {term}}}}}"
    env = load("gymnasium", body).make_train(16)
    env.reset(seed=0)
    assert set(map(type, env.get_attr("given"))) == {form}
    assert {tuple(each) if form is np.ndarray else each for each in env.get_attr("given")} == values


def test_a_package_with_a_function_target_runs_on_workers(write, tmp_path):
    assert cli("build", write("gymnasium", SHIFT % ("set: 4", "set: 9"))).exit_code == 0
    code = "import toy_env; print(toy_env.make_eval('far', 2, workers=2).reset(seed=0)[0][:, 0].tolist())"
    assert python(code, cwd=tmp_path).strip() == "[9.0, 9.0]"


SHARED = types.SimpleNamespace()


def write_to_shared(env, value):
    SHARED.value = value


def fail(env, value):
    raise ValueError("too windy")


@pytest.mark.slow
def test_a_function_that_would_leak_a_tracer_is_refused(load):
    found = only_diagnostic(
        lambda: load("brax", f"randomize: {{t: {{target: '{__name__}:write_to_shared', nominal: 0, add: 1}}}}")
    )
    assert (found.path, "all lanes would get one draw" in found.message) == ("randomize.t.target", True)


@pytest.mark.parametrize(
    ("terms", "path", "words"),
    [
        ("t: {target: 'host_envs:set_shift', add: 1}", "randomize.t", "needs `nominal`"),
        (
            "t: {target: options.a, nominal: 0, add: 1}, u: {target: options.a.b, nominal: 0, add: 1}",
            "randomize.u.target",
            "lies within",
        ),
        ("t: {target: body.mass, nominal: [1], add: 1}", "randomize.t.nominal", "only a function"),
        ("t: {target: 'host_envs:set_shift', nominal: [], add: 1}", "randomize.t.nominal", "expected a number"),
        ("t: {target: 'host_envs:set_shfit', nominal: 0, add: 1}", "randomize.t.target", "set_shfit"),
        (f"t: {{target: '{__name__}:fail', nominal: 0, add: 1}}", "randomize.t.target", "too windy"),
        (
            "t: {target: 'host_envs:set_shift', nominal: 0, add: 1}, u: {target: 'host_envs:set_shift', nominal: 1, add: 1}",
            "randomize.u.nominal",
            "another term",
        ),
    ],
)
def test_a_faulty_function_target_is_refused(load, terms, path, words):
    found = only_diagnostic(lambda: load("gymnasium", f"randomize: {{{terms}}}"))
    assert (found.path, words in found.message) == (path, True)


PENDULUM = """
version: 1
name: swing
env: {kind: gymnasium, id: Pendulum-v1}
episode: {length: 1}
randomize:
  angle: {target: options.x_init, nominal: 0.1, scale: {uniform: [0.5, 2]}}
"""


@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_an_option_reaches_every_reset_of_gymnasiums_own_pendulum(tmp_path, mode):
    (spec := tmp_path / "spec.yaml").write_text(PENDULUM)
    pipeline = envspec.load(spec)
    env = pipeline.make_train(50, autoreset_mode=mode)
    obs, info = env.reset(seed=0, options={"y_init": 0})
    assert not obs[:, 2].any()  # the caller's own option
    starts = [(obs, info)]
    for _ in range(2):
        obs, *_, info = env.step(np.zeros((50, 1)))
    for obs, info in [*starts, (obs, info)]:  # noqa: B020
        share = np.abs(np.arcsin(obs[:, 1])) / (0.1 * info["params"]["angle"][:, 0])
        assert 0.9 < share.max() <= 1
    assert 0.09 < np.abs(pipeline.make_eval("nominal", 50).reset(seed=0)[0][:, 1]).max() <= 0.1
    assert {verdict.status for verdict in envspec.check(pipeline)} == {"pass"}
    with pytest.raises(envspec.EnvspecError, match=r"options\.x_init is drawn by the spec"):
        env.reset(options={"x_init": 1})


class Remembers(gymnasium.Wrapper):
    def reset(self, *, seed=None, options=None):
        self.options = options
        return self.env.reset(seed=seed)


def test_dotted_options_are_nested_and_one_that_the_env_ignores_fails_the_check(load):
    terms = "a: {target: options.goal.x, nominal: 0, set: 2}, b: {target: options.size, nominal: 1, add: 3}"
    pipeline = load(
        "gymnasium", f"episode: {{length: 2}}\nwrappers: [{{factory: '{__name__}:Remembers'}}]\nrandomize: {{{terms}}}"
    )
    env, own = pipeline.make_train(), {"goal": {"y": 1}}
    env.reset(options=own)
    assert (env.get_attr("options")[0], own) == ({"goal": {"x": 2, "y": 1}, "size": 4}, {"goal": {"y": 1}})
    with pytest.raises(envspec.EnvspecError, match=r"effect randomize\.a: no effect seen"):
        envspec.check(pipeline)


@pytest.mark.slow
def test_a_jax_env_has_no_options(load):
    found = only_diagnostic(lambda: load("brax", "randomize: {t: {target: options.x, nominal: 0, add: 1}}"))
    assert (found.path, found.message) == ("randomize.t.target", "a JAX env's reset takes no options")


@dataclasses.dataclass(frozen=True)
class Frozen:
    drag: float = 2.0


class Named(typing.NamedTuple):
    drag: float = 2.0


def configured(kind, config):
    """A `Toy` whose observation starts at `config["water"].drag`, in one of several kinds of container."""
    from ml_collections import ConfigDict

    base = importlib.import_module(ENVS[kind]).Toy

    class Configured(base):
        shift = property(lambda self: read(self.config["water"], "drag"), lambda self, value: None)

    env = Configured()
    water = {"dict": {"drag": 2.0}, "frozen": Frozen(), "named": Named(), "config": ConfigDict({"drag": 2.0}).lock()}
    env.config = {"water": water[config], "name": "lake"}
    return env


def deep(load, kind, config, target="config.water.drag"):
    body = f"episode: {{length: 2}}\nrandomize: {{t: {{target: attr.{target}, scale: {{uniform: [1, 2]}}}}}}"
    return load(kind, body, f"{__name__}:configured_{kind}", config=config)


configured_brax, configured_gymnasium = (functools.partial(configured, kind) for kind in ("brax", "gymnasium"))


@pytest.mark.parametrize("config", ["dict", "frozen", "config", "named"])
def test_an_attribute_goes_through_dicts_and_configs(load, kind, config):
    if (kind, config) == ("gymnasium", "named"):  # it cannot be changed in place
        assert only_diagnostic(lambda: deep(load, kind, config)).path == "randomize.t.target"
        return
    pipeline = deep(load, kind, config)
    rig = Rig(pipeline, 3)
    for step, view in zip([0, 1, 0], [rig.first, *rig.run(2)], strict=True):
        assert_allclose(view.obs[:, 0], step + 2 * view.params["t"][:, 0], rtol=1e-6)
    assert Rig(pipeline, 1, "nominal").first.obs[0, 0] == 2  # so the user's own env still has its value
    assert {verdict.status for verdict in envspec.check(pipeline)} == {"pass"}


@pytest.mark.parametrize(
    ("target", "words"),
    [("config.water.drg", "did you mean 'drag'"), ("config.name", "not a number"), ("confg.x", "no attribute")],
)
def test_a_path_that_leads_nowhere_is_refused(load, kind, target, words):
    assert words in str(only_diagnostic(lambda: deep(load, kind, "dict", target)))


def real(tmp_path, env, term):
    (spec := tmp_path / "spec.yaml").write_text(f"version: 1\nname: x\nenv: {env}\nrandomize: {{t: {term}}}")
    return envspec.load(spec)


HOPPER = "{kind: brax, id: hopper, kwargs: {backend: spring}}"


@pytest.mark.slow
def test_an_attribute_of_braxs_own_hopper_is_drawn_for_each_lane(tmp_path):
    pipeline = real(tmp_path, HOPPER, "{target: attr._healthy_reward, set: {uniform: [5, 6]}}")
    view = Rig(pipeline, 3).step()
    assert_allclose(view.metrics["reward_healthy"], view.params["t"][:, 0], rtol=1e-6)


@pytest.mark.slow
def test_an_attribute_that_jax_cannot_trace_or_that_lies_in_the_model_is_handled(tmp_path, load):
    assert (
        "cannot take a traced value"
        in only_diagnostic(lambda: real(tmp_path, HOPPER, "{target: attr._n_frames, scale: 2}")).message
    )
    assert (
        "constants would not follow"
        in only_diagnostic(lambda: real(tmp_path, HOPPER, "{target: attr.sys.link.inertia.mass, scale: 2}")).message
    )
    view = Rig(load("brax", "randomize: {t: {target: attr.sys.body_mass, select: 1, scale: 3}}"), 1).first
    assert view.obs[0, 1] == 6
    with pytest.warns(UserWarning, match="sets the control period"):
        load("brax", "randomize: {t: {target: attr.dt, scale: 2}}")
    conflict = "tasks: {from: 'jax_envs:goals'}\nrandomize: {t: {target: attr.goal, add: 1}}"
    assert "set_task changes attr.goal" in only_diagnostic(lambda: load("brax", conflict, "Point")).message
