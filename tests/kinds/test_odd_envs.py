"""Envs that do what real ones do: replace their model, keep it elsewhere, skip a forward pass, read the time limit."""

import copy
import json
import pickle
import warnings

import gymnasium
import numpy as np
import pytest
from helpers import Rig, cli, only_diagnostic, python, series
from numpy.testing import assert_allclose
from odd_envs import Bulky, skate, wheel, world

import envspec

MOTOR = wheel('<motor name="m" joint="j"/>')
MASS = "episode: {length: 2}\nrandomize: {m: {target: body.mass, scale: {uniform: [2, 3]}}}"
GRIP = "episode: {length: 20}\nrandomize: {grip: {target: geom.friction, select: %s, set: {uniform: [%s, 1.1]}}}\n"


def failures(pipeline):
    with pytest.raises(envspec.EnvspecError) as caught:
        envspec.check(pipeline)
    return {
        f"{v.check} {v.subject}".strip(): f"{v.message}; {v.hint}" for v in caught.value.verdicts if v.status == "fail"
    }


@pytest.fixture
def by_id(tmp_path):
    def by_id(env_id, body=""):
        (path := tmp_path / "spec.yaml").write_text(
            f"version: 1\nname: s\nenv: {{kind: gymnasium, id: {env_id}}}\n{body}"
        )
        return path

    return by_id


@pytest.mark.parametrize("holder", [None, "sim", "physics"])
def test_each_episode_has_its_draw_although_some_resets_replace_the_model(load, holder):
    steps = Rig(load("gymnasium", MASS, "odd_envs:Sim", xml=MOTOR, habit="sometimes compiles", holder=holder), 2).run(
        24
    )
    assert_allclose(series(steps, "obs")[..., -1], [step.params["m"][:, 0] for step in steps])


@pytest.mark.parametrize(
    ("habit", "words"), [("always compiles", "replaced the model"), ("sets its mass", "overwrote body_mass")]
)
def test_a_reset_that_always_loses_the_draw_is_an_error_and_nominal_still_runs(load, habit, words):
    pipeline = load("gymnasium", MASS, "odd_envs:Sim", xml=MOTOR, habit=habit)
    assert words in failures(pipeline)["layout"]
    assert envspec.evaluate(pipeline, lambda obs: obs[:, :1], 2, variants=["nominal"])["nominal"].nan_ends == 0


def test_a_reset_that_replaces_the_owner_of_an_attribute_is_an_error(load):
    pipeline = load(
        "gymnasium", "randomize: {b: {target: attr.settings.bonus, scale: 2}}", "odd_envs:Counter", habit="new settings"
    )
    with pytest.raises(envspec.EnvspecError, match="reset replaced settings"):
        pipeline.make_train().reset(seed=0)


def test_a_model_that_the_envs_share_cannot_be_drawn(load):
    found = only_diagnostic(lambda: load("gymnasium", MASS, "odd_envs:Sim", xml=MOTOR, habit="shares its model"))
    assert ("share one MjModel" in found.message, "copy.copy" in found.hint) == (True, True)
    Rig(load("gymnasium", "", "odd_envs:Sim", xml=MOTOR, habit="shares its model"), 2).step()


def test_a_new_model_or_owner_with_other_nominal_values_is_an_error_if_those_are_drawn(load):
    def run(body, env, **kwargs):
        Rig(load("gymnasium", body, env, **kwargs), 1).run(24)

    heavier = {"xml": wheel(joint='damping="1"'), "habit": "sometimes compiles a heavier model"}
    with pytest.raises(envspec.EnvspecError, match="body_mass is 10 and not 1"):
        run(MASS, "odd_envs:Sim", **heavier)
    run(MASS.replace("body.mass", "joint.damping"), "odd_envs:Sim", **heavier)
    with pytest.raises(envspec.EnvspecError, match=r"attr\.settings\.bonus is 10 and not 1"):
        run(MASS.replace("body.mass", "attr.settings.bonus"), "odd_envs:Counter", habit="sometimes has other settings")


@pytest.mark.parametrize("habit", ["sometimes restores", "sometimes overwrites"])
@pytest.mark.parametrize("target", ["a0", "table, select: 0", "settings.bonus"])
def test_each_episode_has_its_draw_although_some_resets_write_the_attribute(load, habit, target):
    body = f"episode: {{length: 1}}\nrandomize: {{t: {{target: attr.{target}, scale: {{uniform: [2, 3]}}}}}}"
    rig = Rig(load("gymnasium", body, "odd_envs:Counter", habit=habit), 1)
    for _ in range(9):
        drawn, (value,) = rig.step().params["t"], rig.env.get_attr(target.replace(".", ",").partition(",")[0])
        assert np.ravel(getattr(value, "bonus", value))[0] == pytest.approx(drawn.item())


def test_a_reset_that_always_restores_an_attribute_is_an_error_and_one_that_works_from_the_draw_is_not(load):
    body = "episode: {length: 1}\nrandomize: {a: {target: attr.a0, scale: 3}}"
    with pytest.raises(envspec.EnvspecError, match=r"reset restored attr\.a0"):
        Rig(load("gymnasium", body, "odd_envs:Counter", habit="restores"), 1)
    rig = Rig(load("gymnasium", body, "odd_envs:Counter", habit="spends"), 1)
    assert series(rig.run(4), "reward").ravel().tolist() == [2.5 + 1] * 4
    assert rig.env.get_attr("resets") == (5 + 1,)  # only the first is repeated


@pytest.mark.parametrize(
    ("env_id", "name"), [("Hopper-v5", "frame_skip"), ("CartPole-v1", "tau"), ("Pendulum-v1", "dt")]
)
def test_an_attribute_that_sets_the_control_period_gets_a_warning(by_id, env_id, name):
    with pytest.warns(UserWarning, match=rf"(?s)spec.yaml:4.*attr\.{name} sets the control period.*actions.delay"):
        pipeline = envspec.load(by_id(env_id, f"randomize: {{t: {{target: attr.{name}, scale: 2}}}}"))
    rig = Rig(pipeline, 1)
    assert rig.env.get_attr(name) == (2 * getattr(gymnasium.make(env_id).unwrapped, name),)
    with warnings.catch_warnings(action="error"):
        envspec.load(by_id("CartPole-v1", "randomize: {t: {target: attr.length, scale: 2}}"))


def test_a_drawn_attribute_that_the_user_sets_lasts_until_the_next_reset(by_id):
    env = envspec.load(by_id("CartPole-v1", "randomize: {l: {target: attr.length, scale: 2}}")).make_train()
    env.reset(seed=0)
    env.set_attr("length", 7.0)
    env.set_attr("gravity", 7.0)
    env.step([0])
    assert env.get_attr("length") == (7,)
    env.reset()
    assert (env.get_attr("length"), env.get_attr("gravity")) == ((1,), (7,))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_of_an_env_that_pickles_only_its_arguments_has_its_state(load, duplicate):
    body = "episode: {length: 5}\nrandomize: {m: {target: body.mass, select: body0, scale: {uniform: [2, 3]}}}"
    env, action = load("gymnasium", body, "odd_envs:Wanderer").make_train(2), np.full((2, 2), 0.3, np.float32)
    env.reset(seed=0)
    for _ in range(3):
        env.step(action)
    twin = duplicate(duplicate(env))
    for _ in range(12):
        for found, expected in zip(twin.step(action)[:4], env.step(action)[:4], strict=True):
            assert found.tolist() == expected.tolist()


def test_the_cells_of_an_attribute_that_are_not_selected_stay_the_envs_own(load):
    body = "episode: {length: 1}\nrandomize: {t: {target: attr.table, select: 0, scale: 3}}"
    rig = Rig(load("gymnasium", body, "odd_envs:Counter", habit="grows"), 1)
    rig.run(3)
    assert rig.env.get_attr("table")[0].tolist() == [3, 5]


def test_a_derived_attribute_that_the_env_has_changed_follows_only_what_it_is_derived_from(by_id):
    env = envspec.load(by_id("CartPole-v1", "randomize: {l: {target: attr.length, scale: 2}}")).make_train()
    env.set_attr("total_mass", 7.0)
    env.reset(seed=0)
    assert (env.get_attr("total_mass"), env.get_attr("polemass_length")) == ((7,), (0.1,))


@pytest.mark.parametrize(
    ("kind", "habit"),
    [
        ("gymnasium", "no forward pass"),
        ("gymnasium", "keeps its data"),
        pytest.param("brax", "no forward pass", marks=pytest.mark.slow),
    ],
)
def test_sensors_are_current_in_an_episodes_first_observation(load, kind, habit):
    body = "episode: {length: 3}\nobservations: {policy: {terms: [{name: s, from: sensor}, {name: q, from: joint.position}]}}"
    xml = wheel(rest='<sensor><jointpos joint="j"/></sensor>')
    rig = Rig(
        load(
            kind,
            body,
            f"odd_envs:{'Sim' if kind == 'gymnasium' else 'MjxSim'}",
            xml=xml,
            qpos=[0.3],
            qvel=[9],
            habit=habit,
        ),
        1,
    )
    assert_allclose([rig.first.obs[0], rig.run(3)[-1].obs[0]], 0.3)


def test_a_model_in_another_place_is_drawn_and_leaves_the_fingerprint_as_it_is_without_one(load):
    found, hidden = (load("gymnasium", "", "odd_envs:Sim", xml=MOTOR, holder=holder) for holder in ("sim", "elsewhere"))
    assert found.layout.fingerprint == hidden.layout.fingerprint
    assert load("gymnasium", "actions: {order: [m]}", "odd_envs:Sim", xml=MOTOR, holder="sim").layout.actions.slots == (
        "m",
    )
    assert (
        "`model` and `data`"
        in only_diagnostic(lambda: load("gymnasium", MASS, "odd_envs:Sim", xml=MOTOR, holder="elsewhere")).hint
    )


def test_an_attribute_that_leads_into_the_model_is_followed_by_its_constants_or_refused(load):
    xml = world(
        '<body><joint name="j"/><geom size=".1" pos=".1 0 0" mass="1"/></body>',
        '<actuator><motor joint="j" gear=".01"/></actuator>',
    )
    body = "randomize: {m: {target: attr.%s.model.body_mass, select: 1, scale: 4}}"
    rig = Rig(load("gymnasium", body % "sim", "odd_envs:Sim", xml=xml, holder="sim"), 1)
    obs, model = [rig.step([[1]]) for _ in range(100)][-1].obs[0], rig.env.get_attr("sim")[0].model
    assert_allclose(
        [model.body_inertia[1, 0], model.body_subtreemass[1], *model.dof_invweight0, obs[0]],
        [0.016, 4, 17.9, 0.089],
        rtol=6e-3,
    )
    found = only_diagnostic(lambda: load("gymnasium", body % "elsewhere", "odd_envs:Sim", xml=xml, holder="elsewhere"))
    assert "is in a MuJoCo model" in found.message


@pytest.mark.parametrize(
    ("episode", "steps"), [("{}", 200), ("{length: 50}", 50), ("{length: 30, action_repeat: 2}", 30)]
)
@pytest.mark.parametrize(
    ("wrapper", "last"),
    [
        pytest.param("{factory: 'sb3_contrib.common.wrappers:TimeFeatureWrapper'}", 0, marks=pytest.mark.slow),
        ("{factory: 'gymnasium.wrappers:TimeAwareObservation', kwargs: {normalize_time: true}}", 1),
    ],
)
def test_a_wrapper_reads_the_time_limit_of_its_own_variant(by_id, wrapper, last, episode, steps):
    pipeline = envspec.load(
        by_id("Pendulum-v1", f"wrappers: [{wrapper}]\nepisode: {episode}\neval: {{short: {{episode: {{length: 7}}}}}}")
    )
    for variant, length in ((None, steps), ("short", 7)):
        end = Rig(pipeline, 1, variant).run(length)[-1]
        assert (end.truncated[0], end.final_obs[0, -1]) == (True, pytest.approx(last, abs=1e-6))


@pytest.mark.slow
def test_a_time_out_in_the_info_is_a_truncation(load):
    end = Rig(load("brax", "", "odd_envs:TimesOut"), 1).run(3)[-1]
    assert (end.truncated[0], end.terminated[0]) == (True, False)


@pytest.mark.slow
def test_a_fall_of_braxs_pendulum_is_a_termination_although_its_info_calls_it_a_time_out(tmp_path):
    (spec := tmp_path / "spec.yaml").write_text("version: 1\nname: s\nenv: {kind: brax, id: inverted_pendulum}")
    rig = Rig(envspec.load(spec), 1)
    steps = [rig.step(np.ones((1, 1), np.float32)) for _ in range(20)]
    assert (series(steps, "terminated").any(), series(steps, "truncated").any()) == (True, False)


@pytest.mark.parametrize(("habit", "name"), [("numpy", "NumPy"), ("random", "Python's random")])
def test_check_names_an_env_that_sets_a_global_seed(load, habit, name):
    assert f"global seed of {name}," in failures(load("gymnasium", "", "odd_envs:Counter", habit=habit))["global-seed"]


def test_check_leaves_the_global_generator_as_it_was(load):
    pipeline, before = load("gymnasium", "episode: {length: 2}", "odd_envs:Counter"), np.random.get_state()[1].copy()
    envspec.check(pipeline)
    assert (np.random.get_state()[1] == before).all()


def test_a_variant_whose_friction_is_outranked_is_named_and_is_not_held_out(load):
    def skating(ice, foot=""):
        return load(
            "gymnasium",
            GRIP % ("foot", 1) + f"eval: {{ice: {{{ice}randomize: {{grip: {{set: 0.1}}}}}}}}",
            "odd_envs:Sim",
            xml=skate(foot),
        )

    with pytest.warns(UserWarning, match=r"grip is dead in ice.*outranked by floor"):
        assert list(failures(skating(""))) == ["effect randomize.grip in ice"]
    with pytest.raises(envspec.SpecError, match=r"ice is not held out: .*outranked by floor"):
        skating("held_out: true, ")
    with warnings.catch_warnings(action="error"):
        assert envspec.check(skating("held_out: true, ", 'priority="1"'))[-1].subject == "randomize.grip in ice"


def test_a_range_that_the_floor_partly_hides_gets_a_warning_with_what_contacts_get(load):
    with pytest.warns(UserWarning, match=r"(?s)0.3 to 1.1, but its contacts get 1 to 1.1.*both geoms.*priority"):
        load("gymnasium", GRIP % ("foot", 0.3), "odd_envs:Sim", xml=skate())
    with warnings.catch_warnings(action="error"):
        load("gymnasium", GRIP % ("[foot, floor]", 0.3), "odd_envs:Sim", xml=skate())


def test_a_variant_that_changes_nothing_that_the_env_feels_fails_the_check(load):
    body = """
    episode: {length: 5}
    randomize: {limit: {target: actuator.force_limit, set: {uniform: [0.1, 0.5]}}}
    eval: {strong: {randomize: {limit: {set: 9}}}, limits: {sweep: {limit: [0.2, 2, 9]}}}
    """
    pipeline = load("gymnasium", body, "odd_envs:Sim", xml=wheel('<motor joint="j" forcerange="-2 2"/>'))
    assert list(failures(pipeline)) == ["effect randomize.limit in strong"]


def test_a_push_that_never_comes_does_not_make_a_variant_held_out(load):
    body = "episode: {length: 5}\neval: {v: {held_out: true, pushes: {p: {select: b, force: 9, every: %d}}}}"
    assert "waits 5 steps" in only_diagnostic(lambda: load("gymnasium", body % 5, "odd_envs:Sim", xml=MOTOR)).message
    assert "v" in load("gymnasium", body % 4, "odd_envs:Sim", xml=MOTOR).variants


def test_an_argument_that_a_term_overwrites_gets_a_warning_and_its_variant_cannot_be_played(by_id, load):
    spec = by_id(
        "Pendulum-v1",
        "randomize: {g: {target: attr.g, set: {uniform: [9, 11]}}}\neval: {moon: {env: {kwargs: {g: 1.6}}}}",
    )
    result = cli("validate", spec, "--strict")
    assert (result.exit_code, "randomize: {g: {set: 1.6}}" in result.stdout) == (1, True)
    body = "randomize: {a: {target: attr.a0, %s: 2}}\neval: {v: {env: {kwargs: {gain: 5.0}}}}"
    with pytest.warns(UserWarning, match=r"make attr\.a0 5 in v, and the term a overwrites that"):
        pipeline = load("gymnasium", body % "set", "odd_envs:Counter")
    with pytest.raises(envspec.EnvspecError, match=r"v cannot be played.*randomize: \{a: \{set: 5\}\}"):
        pipeline.make_eval("v")
    result = cli("eval", spec, "--policy", "random", "--episodes", 1, "--out", spec.parent / "report")
    assert result.exit_code == 1 and "moon cannot be played" in result.output
    assert "default," in (spec.parent / "report/episodes.csv").read_text()
    with warnings.catch_warnings(action="error"):
        load("gymnasium", body % "scale", "odd_envs:Counter")


def test_a_change_that_only_the_specs_own_sources_show_is_an_effect(load, kind):
    body = """
    episode: {length: 3}
    randomize: {tip: {target: model.site_pos, select: tip, add: {uniform: [-0.05, 0.05]}}}
    observations: {policy: {terms: [{name: s, from: sensor}]}}
    """
    xml = wheel(inside='<site name="tip"/>', rest='<sensor><framepos objtype="site" objname="tip"/></sensor>')
    assert (
        envspec.check(load(kind, body, f"odd_envs:{'Sim' if kind == 'gymnasium' else 'MjxSim'}", xml=xml))[-1].status
        == "pass"
    )


def test_check_passes_over_what_has_no_fixed_size(load):
    body = "episode: {length: 5}\nobservations: {policy: {terms: [{name: x, from: obs.x}]}}"
    assert {v.status for v in envspec.check(load("gymnasium", body, "odd_envs:Counter", habit="has a sequence"))} == {
        "pass"
    }


def test_check_does_not_blame_the_env_for_an_error_of_its_own(load, monkeypatch):
    monkeypatch.setattr("envspec.kinds.spaces.SIMPLE_SPACES", gymnasium.Space)
    body = "episode: {length: 5}\nobservations: {policy: {terms: [{name: x, from: obs.x}]}}"
    assert failures(load("gymnasium", body, "odd_envs:Counter", habit="has a sequence"))["layout"].startswith(
        "envspec failed"
    )


def test_a_reset_that_carries_state_over_is_told_from_one_that_ignores_its_seed(load):
    body = "wrappers: [{factory: 'odd_envs:EpisodicLife', train_only: %s}]\nrandomize: {a: {target: attr.a0, scale: 2}}"
    found = failures(load("gymnasium", body % "false", "odd_envs:Counter", habit="lives"))
    assert (list(found), "carries state over" in found["reset"], "`train_only`" in found["reset"]) == (
        ["reset"],
        True,
        True,
    )
    assert (
        envspec.check(load("gymnasium", body % "true", "odd_envs:Counter", habit="lives"))[-1].subject == "randomize.a"
    )


def test_check_finds_an_env_that_differs_from_the_bare_one_under_a_neutral_draw(load, monkeypatch):
    body = "episode: {length: 3}\nrandomize: {a: {target: attr.a0, scale: {uniform: [2, 3]}}}"
    assert (
        "step 1 differs" in failures(load("gymnasium", body, "odd_envs:Counter", habit="remembers a change"))["neutral"]
    )
    monkeypatch.setattr("envspec.kinds.gymnasium.editing.EnvEditor.undo", lambda self: None)
    assert "neutral" in failures(load("gymnasium", body, "odd_envs:Counter"))


@pytest.mark.slow
def test_check_finds_a_neutral_draw_that_changes_a_jax_envs_model(load, monkeypatch):
    monkeypatch.setattr(
        "envspec.physics.geometry.RULES", [lambda drawn: drawn.fields.update(body_mass=drawn["body_mass"] * 1.001)]
    )
    assert "body_mass" in failures(load("brax", MASS))["neutral"]


def test_each_of_many_terms_is_judged_without_drawing_all_the_others(load, monkeypatch):
    from envspec.kinds.gymnasium.editing import EnvEditor

    writes, write = [], EnvEditor._write_attribute
    monkeypatch.setattr(EnvEditor, "_write_attribute", lambda *arguments: writes.append(1) or write(*arguments))

    def count(terms):
        randomize = {f"t{i}": {"target": f"attr.a{i}", "scale": {"uniform": [0.5, 1.5]}} for i in range(terms)}
        writes.clear()
        verdicts = envspec.check(
            load(
                "gymnasium",
                f"episode: {{length: 2}}\nrandomize: {json.dumps(randomize)}",
                "odd_envs:Counter",
                attributes=terms,
            )
        )
        assert sum(verdict.check == "effect" for verdict in verdicts) == terms
        return len(writes)

    assert count(80) == 2 * count(40)


def test_a_sweep_of_arguments_does_not_keep_its_envs(load):
    Bulky.most_alive = Bulky.alive
    pipeline = load(
        "gymnasium",
        f"episode: {{length: 1}}\neval: {{s: {{sweep: {{env.kwargs.gain: {list(range(2, 42))}}}}}}}",
        "odd_envs:Bulky",
    )
    assert Bulky.most_alive < 8
    assert Rig(pipeline, 1, "s/env.kwargs.gain=2").step().reward == 3


@pytest.mark.slow
def test_nothing_prints_mjxs_notice_about_warp_and_mjxs_private_module_is_not_needed(write):
    code = """
    import sys, envspec
    envspec.load(sys.argv[1])
    import mujoco.mjx._src
    del mujoco.mjx._src.io, sys.modules["envspec.kinds.jax_env.opened"]
    sys.modules["mujoco.mjx._src.io"] = None
    print(envspec.load(sys.argv[1]).name)
    """
    assert python(code, write("brax", env="Point")) == "toy\n"
    for importer in (
        "import envspec.adapters.brax",
        f"import envspec; envspec.load({str(write('gymnasium', env='jax_envs:gymnasium.make', id='Pendulum-v1'))!r})",
    ):
        assert python(importer) == ""


def seeded_when_made():
    np.random.seed(0)
    return gymnasium.make("CartPole-v1")


def test_check_sees_a_global_seed_that_is_set_when_the_env_is_made(load):
    assert (
        "making the env sets the global seed of NumPy"
        in failures(load("gymnasium", "", f"{__name__}:seeded_when_made"))["global-seed"]
    )


class FarFromZero(gymnasium.Env):
    """Its position is a map coordinate in metres, which the wind moves by a millionth."""

    observation_space, action_space = gymnasium.spaces.Box(0, np.inf, (1,), np.float64), gymnasium.spaces.Discrete(2)
    wind = 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.array([5.4e6]), {}

    def step(self, action):
        return np.array([5.4e6 + self.wind]), 0.0, False, False, {}


def test_check_sees_an_effect_that_only_the_offset_brings_out(load):
    body = """
    episode: {length: 3}
    randomize: {wind: {target: attr.wind, scale: {uniform: [1, 5]}}}
    observations: {policy: {terms: [{name: x, from: obs, offset: 5.4e6}]}}
    """
    assert envspec.check(load("gymnasium", body, f"{__name__}:FarFromZero"))[-1].status == "pass"
