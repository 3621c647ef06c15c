"""Each target against C MuJoCo's compiler, and against closed-form physics."""

import json

import jax
import jax.numpy as jnp
import models
import mujoco
import numpy as np
import pytest
from helpers import EXAMPLES, Rig, only_diagnostic, series
from numpy.testing import assert_allclose

import envspec
from envspec.engines.jax.random import JAX
from envspec.episodes.lanes import initial_state
from envspec.physics.elements import field_of
from envspec.pipeline import program_of
from envspec.sections.randomize.targets import TARGETS
from envspec.stages.draws import EpisodeDraws

WORST_ERROR = 1e-9


def jointed(spec):
    return [joint for joint in spec.joints if joint.type != mujoco.mjtJoint.mjJNT_FREE]


def scale_first(owner, name, factor):
    """Newer MuJoCo keeps a polynomial's coefficients where older has one number."""
    value = np.array(getattr(owner, name), float)
    value.flat[0] *= factor
    setattr(owner, name, value if value.ndim else float(value))


def edit_xml(spec, target):
    """What the term in TERMS means, said again in terms of the XML."""
    bodies, geoms = spec.bodies[1:], [geom for geom in spec.geoms if geom.type != mujoco.mjtGeom.mjGEOM_PLANE]
    for body in bodies:
        body.mass *= 1.5 if target == "body.mass" else 1
        body.inertia *= {"body.mass": 1.5, "body.inertia": 1.25}.get(target, 1)
        body.ipos += [0.01, 0, 0.01] if target == "body.com" else 0
        body.pos += [0, 0.02, 0] if target == "model.body_pos" and body == bodies[-1] else 0
    for geom in spec.geoms:
        geom.friction[0] *= 0.5 if target == "geom.friction" else 1
    for geom in geoms:
        geom.size *= 1.05 if target == "geom.size" else 1
    for pair in spec.pairs:
        pair.friction[:2] *= 2 if target == "pair.friction" else 1
    for joint in jointed(spec):
        name = {
            "joint.damping": "damping",
            "joint.armature": "armature",
            "joint.friction": "frictionloss",
            "joint.stiffness": "stiffness",
        }
        if target in name:
            scale_first(joint, name[target], 2)
        joint.ref += np.degrees(0.05) if target == "joint.zero" and joint.type == mujoco.mjtJoint.mjJNT_HINGE else 0
    for actuator in spec.actuators:
        actuator.gainprm[0] *= 2 if target == "actuator.kp" else 1
        actuator.biasprm[1:3] *= {"actuator.kp": [2, 1], "actuator.kd": [1, 3]}.get(target, 1)
        actuator.gear[0] *= 1.2 if target == "actuator.gear" else 1
        actuator.forcerange *= 0.5 if target == "actuator.force_limit" else 1
    spec.option.gravity += [0.5, 0, 0] if target == "world.gravity" else 0
    spec.option.density *= 100 if target == "world.density" else 1
    spec.option.viscosity *= 10 if target == "world.viscosity" else 1


TERMS = {
    "body.mass": {"scale": 1.5},
    "body.inertia": {"scale": 1.25},
    "body.com": {"add": 0.01, "axes": ["x", "z"]},
    "geom.friction": {"scale": 0.5},
    "pair.friction": {"scale": 2},
    "geom.size": {"scale": 1.05},
    "joint.damping": {"scale": 2},
    "joint.armature": {"scale": 2},
    "joint.friction": {"scale": 2},
    "joint.stiffness": {"scale": 2},
    "joint.zero": {"add": 0.05},
    "actuator.kp": {"scale": 2},
    "actuator.kd": {"scale": 3},
    "actuator.gear": {"scale": 1.2},
    "actuator.force_limit": {"scale": 0.5},
    "world.gravity": {"add": 0.5, "axes": "x"},
    "world.density": {"scale": 100},
    "world.viscosity": {"scale": 10},
    "model.body_pos": {"add": 0.02, "axes": "y"},
}
MODELS = {"FREE": "hand", "SERVOS": "tip", "TENDONS": "lower"}  # with the last body of each


def recompiled(name, targets):
    spec = mujoco.MjSpec.from_string(getattr(models, name))
    nominal = spec.compile()
    for body in spec.bodies[1:]:  # pin each inertia, so that it does not follow the geoms
        found = nominal.body(body.name)
        body.explicitinertial, body.mass, body.inertia, body.ipos, body.iquat = (
            True,
            found.mass[0],
            found.inertia,
            found.ipos,
            found.iquat,
        )
    for geom in spec.geoms:
        found = nominal.geom(geom.name)
        if not np.isnan(geom.fromto[0]):
            geom.fromto[0], geom.size, geom.pos, geom.quat = np.nan, found.size, found.pos, found.quat
    for target in targets:
        edit_xml(spec, target)
    return spec.compile()


def drawing(name, targets):
    terms = {t: {"target": t} | TERMS[t] | ({"select": MODELS[name]} if t == "model.body_pos" else {}) for t in targets}
    return f"randomize: {json.dumps(terms)}\n"


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


def test_the_oracle_covers_every_target():
    assert TARGETS.keys() < TERMS.keys()


def lane_model(pipeline, variant):
    """The MJX model that the env is given."""
    plan, opened = program_of(pipeline).plan(variant), program_of(pipeline).opened_env(variant)
    draws = EpisodeDraws(jnp.zeros((1, 2), np.uint32), None, jnp.asarray(plan.values.episode.low)[None])
    fields = initial_state(JAX, plan, plan.values, draws).fields
    return opened.twin(jax.jit(opened.completed)({name: values[0] for name, values in fields.items()}))._mjx_model


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*(dead-term|set point)")
@pytest.mark.parametrize("name", MODELS)
def test_each_target_gives_the_model_that_the_compiler_gives(load, float64, name):
    alone = {t: {"extends": "nominal", "randomize": {t: {}}} for t in TERMS}
    pipeline = load("playground", drawing(name, TERMS) + f"eval: {json.dumps(alone)}", "Robot", xml=name)
    fields = program_of(pipeline).opened_env(program_of(pipeline).training).simulator.batchable
    nominal, worst = recompiled(name, []), 0
    for variant, targets in ({t: [t] for t in TERMS} | {"default": list(TERMS)}).items():
        found, expected = lane_model(pipeline, program_of(pipeline).variant(variant)), recompiled(name, targets)
        assert any((field_of(expected, field) != field_of(nominal, field)).any() for field in fields), variant
        for field in [*fields, "stat.meaninertia"]:
            wanted = field_of(expected, field).ravel()
            error = np.max(np.abs(field_of(found, field).ravel() - wanted) / np.maximum(1, np.abs(wanted)), initial=0)
            assert error < WORST_ERROR, (variant, field)
            worst = max(worst, error)
    print(f"worst error of a field: {worst:.1e}")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:(?s).*(dead-term|set point)")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_trajectories_equal_those_of_the_recompiled_model(load, float64, kind, name):
    model = recompiled(name, TERMS)
    data, actions = mujoco.MjData(model), np.random.default_rng(0).uniform(-1, 1, (50, 1, model.nu))
    data.qpos = recompiled(name, []).qpos0
    rig, worst = Rig(load(kind, drawing(name, TERMS), "Robot", xml=name), 1), 0
    for action in actions:
        data.ctrl = action[0]
        mujoco.mj_step(model, data)
        worst = max(worst, np.abs(rig.step(action).obs[0, : model.nq] - data.qpos).max())
    print(f"worst error of qpos: {worst:.1e}")
    assert worst < WORST_ERROR
    assert data.ncon > 0 or name != "FREE"


def test_a_doubled_mass_halves_the_angular_acceleration_unless_inertia_is_fixed(load, kind):
    body = """
    randomize:
      heavy: {target: body.mass, scale: 2}
    pushes: {twist: {select: box, force: 0.02, axes: [yaw, x], every: 1}}
    eval:
      light: {randomize: {heavy: null}}
      ballast: {randomize: {heavy: null, ballast: {target: body.mass, scale: 2, inertia: fixed}}}
    """
    pipeline = load(kind, body, "Robot", xml="FLOATING")
    gains = [Rig(pipeline, 1, name).run(2)[-1].obs[0, [7, 12]] for name in ("light", "default", "ballast")]
    inertia = 3 * 0.2**2 / 6
    assert_allclose(gains, 0.02 * 0.01 / np.array([[3, inertia], [6, 2 * inertia], [6, inertia]]), rtol=1e-4)


def test_pushes_come_after_a_wait_last_their_duration_and_are_in_the_world_frame(load, kind):
    body = """
    episode: {action_repeat: 2}
    pushes:
      shove: {select: box, force: 150, axes: x, every: 4, duration: 2}
      kick: {select: box, velocity: 2, direction: random, axes: [y, z], every: 3}
      spin: {select: box, velocity: 0.5, axes: roll, every: 10}
    """
    qvel = series(Rig(load(kind, body, "Robot", xml="FLOATING"), 16).run(11), "obs")[..., 7:]
    change = np.diff(qvel, axis=0, prepend=0)
    assert_allclose(change[:, 0, 0], [0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0], atol=1e-4)
    assert_allclose(np.linalg.norm(change[..., 1:3], axis=2).T, [[0, 0, 0, 2, 0, 0, 2, 0, 0, 2, 0]] * 16, atol=1e-4)
    assert len({tuple(np.sign(direction)) for direction in change[3, :, 1:3]}) == 4
    assert_allclose(qvel[-1, 0, 3:], [0, -0.5, 0], atol=1e-4)  # the box is turned by 90 degrees


def test_a_kick_goes_through_the_bodys_own_joints(load):
    kick = "pushes: {kick: {select: box, velocity: 1, every: 1%s}}"
    obs = Rig(load("gymnasium", kick % "", "Robot", xml="BOX_ON_FLOOR"), 1).run(2)[-1].obs
    assert_allclose(obs[0, 2:], [1, 1], atol=0.1)
    found = only_diagnostic(lambda: load("gymnasium", kick % ", axes: [y]", "Robot", xml="BOX_ON_FLOOR"))
    assert "do not move it along y" in found.message


@pytest.mark.slow
def test_a_widened_box_catches_the_ball(load, kind):
    body = "randomize: {wide: {target: geom.size, select: ledge, set: 0.25, axes: x}}"
    assert Rig(load(kind, body, "Robot", xml="LEDGE"), 1).run(100)[-1].obs[0, 0] == pytest.approx(-0.05, abs=2e-3)


def test_a_servo_with_a_doubled_gain_settles_at_its_target(load, kind):
    rig = Rig(load(kind, "randomize: {kp: {target: actuator.kp, scale: 2}}", "Robot", xml="ONE_SERVO"), 1)
    assert [rig.step([[0.5]]) for _ in range(200)][-1].obs[0, 0] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.slow
def test_slots_follow_the_specs_order_in_observations_and_actions(load, kind):
    body = """
    actions: {order: [c, a, b], offset: {keyframe: home}, scale: [1, 2, 3]}
    observations:
      policy:
        terms:
          - {name: q, from: joint.position, select: [c, a, b], offset: {keyframe: home}}
          - {name: ctrl, from: info.ctrl}
          - {name: qd, from: joint.velocity, select: [c, "[ab]"]}
          - {name: raw, from: "obs[3:]"}
          - {name: s, from: sensor, select: [drift, angle]}
    """
    pipeline = load(kind, body, "Robot", xml="SERVOS")
    rig = Rig(pipeline, 1)
    obs = rig.step([[0.1, 0.1, 0.1]]).obs[0]
    assert pipeline.layout.actions.slots == ("c", "a", "b")
    assert pipeline.layout.slots("policy")[:3] + pipeline.layout.slots("policy")[-2:] == (
        "q[c]",
        "q[a]",
        "q[b]",
        "s[drift.2]",
        "s[angle]",
    )
    assert_allclose(rig.first.obs[0, :3], [-0.3, -0.1, -0.2])
    assert_allclose(obs[3:6], [0.1 + 0.2, 0.3 + 0.3, 0.3 + 0.1], rtol=1e-6)  # b has a gear of 1.5
    assert_allclose(obs[6:9], obs[[11, 9, 10]])
    assert_allclose(rig.env.single_action_space.high, [0.7, 0.45, 0.7 / 3], rtol=1e-6)


def host_model(pipeline, lane=0):
    env = pipeline.make_train(lane + 1)
    env.reset(seed=0)
    return env.get_attr("model")[lane]


def test_one_term_reaches_two_pairs_and_two_terms_reach_two_axes(load):
    xml = models.FREE.replace("</contact>", '<pair name="other" geom1="floor" geom2="box"/></contact>')
    body = """
    randomize:
      grip: {target: pair.friction, set: 0.7}
      long: {target: geom.size, select: box, axes: x, scale: 2}
      tall: {target: geom.size, select: box, axes: z, set: 0.5}
    """
    model = host_model(load("gymnasium", body, "Robot", xml=xml))
    assert_allclose(model.pair_friction[:, :2], 0.7)
    assert_allclose(model.geom("box").size, [0.06, 0.04, 0.5])


def test_globs_skip_the_world_and_free_joints_and_exclude_removes(load):
    body = """
    randomize:
      damping: {target: joint.damping, add: {uniform: [1, 2]}}
      mass: {target: body.mass, select: "*", exclude: arm, set: 9}
    """
    model = host_model(load("gymnasium", body, "Robot", xml="FREE"))
    assert (model.dof_damping > 1).tolist() == [False] * 6 + [True] * 4
    assert (model.body_mass == 9).tolist() == [False, True, False, True]


def test_inertia_stays_physically_possible(load):
    model = host_model(
        load("gymnasium", "randomize: {i: {target: body.inertia, scale: 5, axes: z}}", "Robot", xml="FLOATING")
    )
    assert_allclose(model.body_inertia[1], [0.02, 0.02, 0.04])


@pytest.mark.parametrize(
    ("draw", "lowest"), [("add: {uniform: [-5, 5]}", "-3"), ("scale: {normal: {mean: 1, std: 0.01}}", "-inf")]
)
def test_a_range_that_reaches_an_impossible_mass_is_refused(load, kind, draw, lowest):
    found = only_diagnostic(
        lambda: load(kind, f"randomize:\n  fine: {{target: body.mass, scale: 1}}\n  m: {{target: body.mass, {draw}}}")
    )
    assert (found.code, found.line) == ("impossible-range", 6)
    assert f"body.mass of cart can reach {lowest} " in found.message


REFUSALS = {
    "target: model.key_qpos, scale: 2": ("playground", "TENDONS", "static"),
    "target: model.body_subtreemass, scale: 2": ("playground", "TENDONS", "derived"),
    "target: model.body_mas, scale: 2": ("playground", "TENDONS", "did you mean 'body_mass'"),
    "target: model.opt.timestep, scale: 2": ("gymnasium", "TENDONS", "control period"),
    "target: joint.friction, set: 1": ("playground", "ONE_SERVO", "off when the XML's value is zero"),
    "target: world.density, scale: 2": ("playground", "ONE_SERVO", "off when the XML's value is zero"),
    "target: actuator.force_limit, set: 1": ("gymnasium", "ONE_SERVO", "has no force limit"),
    "target: actuator.kd, set: 1": ("gymnasium", "BOX_ON_FLOOR", "a motor"),
    "target: body.com, add: 0.1": ("gymnasium", "FLOATING", 'simple="false"'),
    "target: geom.size, select: floor, scale: 2": ("gymnasium", "FREE", "planes"),
    "target: geom.size, select: ball, axes: y, scale: 2": ("gymnasium", "FREE", "no such axis"),
    "target: body.mass, select: world, add: 2": ("gymnasium", "FREE", "world body"),
    "target: body.mass, select: bse, add: 2": ("gymnasium", "FREE", "did you mean 'base'"),
    "target: body.mass, select: 9, add: 2": ("gymnasium", "FREE", "there are 4"),
    "target: pair.friction, add: 2": ("gymnasium", "FLOATING", "no pair"),
    "target: attr.gravity, add: 2": ("gymnasium", "FLOATING", "no attribute 'gravity'"),
}


@pytest.mark.parametrize("term", REFUSALS)
def test_what_cannot_work_is_refused_with_the_reason(load, term):
    kind, xml, words = REFUSALS[term]
    found = only_diagnostic(lambda: load(kind, f"randomize:\n  t: {{{term}}}", "Robot", xml=xml))
    assert found.line == 5
    assert words in f"{found.message} {found.hint}"


def test_two_sets_on_one_element_are_refused(load):
    body = "randomize:\n  a: {target: body.mass, set: 1}\n  b: {target: body.mass, select: 'c*', set: 2}"
    assert only_diagnostic(lambda: load("gymnasium", body)).message == "a and b both `set` body.mass of cart"


def test_held_out_is_proved_on_final_ranges(load):
    body = """
    randomize:
      all: {target: body.mass, scale: {uniform: [0.5, 1.5]}}
      payload: {target: body.mass, add: {uniform: [0, 1]}}
    eval: {heavy: {extends: nominal, held_out: true, randomize: {payload: {add: %s}}}}
    """
    assert only_diagnostic(lambda: load("gymnasium", body % 2)).code == "not-held-out"  # 4 is training's very highest
    assert "heavy" in load("gymnasium", body % 2.01).variants


@pytest.mark.slow
@pytest.mark.parametrize(
    "backend",
    [pytest.param(name, marks=pytest.mark.long) for name in ("mjx", "spring")]
    + [pytest.param(name, marks=pytest.mark.all_envs) for name in ("generalized", "positional")],
)
def test_each_target_moves_the_dynamics_or_is_refused(load, backend):
    from envspec.physics.backends import has_field

    terms = {target: {"target": target} | TERMS[target] for target in TARGETS}
    terms["model.dof_solref"] = {"target": "model.dof_solref", "scale": 3}
    pushes = {kind: {"select": "base", kind: 5, "every": 2} for kind in ("force", "velocity")}

    def with_all():
        return load(
            "brax",
            f"randomize: {json.dumps(terms)}\npushes: {json.dumps(pushes)}",
            "BraxRobot",
            xml="UNIVERSAL",
            backend=backend,
        )

    unsupported = {name for name, target in TARGETS.items() if not has_field(backend, target.field)}
    if backend != "mjx":
        with pytest.raises(envspec.SpecError) as caught:
            with_all()
        refused = {
            d.path.removesuffix(".target").partition(".")[2] for d in caught.value.diagnostics if backend in d.message
        }
        assert refused == unsupported | {"model.dof_solref", "force", "velocity"}
        terms, pushes = {name: term for name, term in terms.items() if name not in refused}, {}
    verdicts = envspec.check(with_all())
    assert sum(verdict.check == "effect" for verdict in verdicts) == len(terms) + len(pushes)


def test_brax_backends_start_from_their_own_nominal_values_and_refuse_tempered_masses(tmp_path):
    def hopper(term, env="hopper"):
        (path := tmp_path / "spec.yaml").write_text(
            f"version: 1\nname: h\nenv: {{kind: brax, id: {env}, kwargs: {{backend: positional}}}}\nrandomize: {{t: {term}}}"
        )
        return program_of(envspec.load(path))

    assert "to the power 0" in only_diagnostic(lambda: hopper("{target: body.mass, scale: 2}")).message
    program = hopper("{target: actuator.gear, scale: 2}", "ant")
    assert set(program.opened_env(program.training).nominal("actuator_gear")[:, 0]) == {200}  # the XML says 150


@pytest.mark.slow
def test_go1_draws_what_playgrounds_own_randomizer_draws(tmp_path):
    from mujoco_playground._src.locomotion.go1.randomize import domain_randomize
    from scipy.stats import ks_2samp

    from envspec.adapters.brax import randomization_fn

    (path := tmp_path / "go1.yaml").write_text(f"extends: {EXAMPLES / 'go1.yaml'}\nenv: {{factory: 'jax_envs:go1'}}")
    pipeline, keys = envspec.load(path), jax.random.split(jax.random.PRNGKey(0), 2000)
    model = program_of(pipeline).opened_env(program_of(pipeline).training).env.mjx_model
    with pytest.warns(UserWarning, match="not the spec's observations"):
        ours, _ = jax.jit(lambda keys: randomization_fn(pipeline)(model, keys))(keys)
    theirs, _ = domain_randomize(model, keys)
    for field in ("geom_friction", "body_ipos", "body_mass", "qpos0", "dof_frictionloss", "dof_armature"):
        for mine, other in zip(*(field_of(each, field).reshape(2000, -1).T for each in (ours, theirs)), strict=True):
            spread = np.ptp(other)
            assert_allclose([mine.min(), mine.max()], [other.min(), other.max()], atol=0.05 * spread + 1e-7)
            assert spread == 0 or ks_2samp(mine, other).pvalue > 1e-4
    assert_allclose(ours.body_subtreemass[:, 0], ours.body_mass.sum(axis=1), rtol=1e-5)  # Playground leaves this stale
    assert pipeline.layout.slots("critic")[-3:] == (
        "privileged[122]",
        "floor[0]",
        "payload[0]",
    )  # test_check.py runs it


def test_outranked_friction_is_reported_on_either_engine(load, kind):
    body = "randomize: {grip: {target: geom.friction, select: box, set: {uniform: [0.2, 0.8]}}}"
    with pytest.warns(UserWarning, match="(?s)grip is dead.*outranked by floor.*priority"):
        load(kind, body, xml="BOX_ON_FLOOR")


def test_one_term_reaches_two_pairs_and_two_terms_reach_two_axes_on_jax(load):
    xml = """<mujoco><worldbody><geom name="floor" type="plane" size="1 1 1"/><body><joint/>
      <geom name="ball" size=".1"/><geom name="box" type="box" size=".03 .04 .05"/></body></worldbody>
      <contact><pair geom1="floor" geom2="ball"/><pair geom1="floor" geom2="box"/></contact></mujoco>"""
    body = """
    randomize:
      grip: {target: pair.friction, set: 0.7}
      long: {target: geom.size, select: box, axes: x, scale: 2}
      tall: {target: geom.size, select: box, axes: z, set: 0.5}
    """
    obs = Rig(load("brax", body, "jax_envs:Shapes", xml=xml), 1).first.obs
    assert_allclose(obs[0], [0.7, 0.7, 0.06, 0.04, 0.5], rtol=1e-6)


def test_each_push_draws_its_own_wait_and_strength(load):
    body = "pushes: {kick: {select: box, velocity: {uniform: [1, 2]}, axes: x, every: {integers: [2, 4]}}}"
    speed = series(Rig(load("gymnasium", body, "Robot", xml="FLOATING"), 1).run(60), "obs")[:, 0, 7]
    change = np.diff(speed, prepend=0)
    steps = np.flatnonzero(change > 0.5)
    assert set(np.diff(steps, prepend=0)) == {2, 3, 4}
    assert len(set(change[steps].round(4))) == len(steps)
