"""What a draw must leave alone and what must follow it, on small models with an answer that is known."""

import json
import warnings

import mujoco
import numpy as np
import pytest
from helpers import Rig, only_diagnostic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from odd_envs import INERTIAL, Sim, slider, wheel, world

import envspec
from envspec.physics.kicks import kick

SERVO = '<position name="a" joint="j" kp="20" kv="3" %s/>'
HOME = '<keyframe><key name="home" qpos="0.3"/></keyframe>'
HOLD = "actions: {offset: {keyframe: home}}"


@pytest.fixture
def sim(load):
    """Loads one term, given as the inside of a YAML mapping, or a whole body of a spec, on a model."""

    def sim(body, xml, kind="gymnasium", **kwargs):
        body = f"randomize: {{t: {{{body}}}}}" if body.startswith("target") else body
        return load(kind, body, "odd_envs:Sim" if kind == "gymnasium" else "odd_envs:MjxSim", xml=xml, **kwargs)

    return sim


def played(pipeline, control=0.0, steps=1):
    """The model and the data of one lane after some steps at a constant control."""
    env = pipeline.make_train()
    env.reset(seed=0)
    for _ in range(steps):
        env.step(np.broadcast_to(np.float32(control), env.action_space.shape))
    parts = env.get_attr("parts")[0]
    return parts.model, parts.data


def bare(xml, control=0.0, steps=1, **kwargs):
    env = Sim(xml, **kwargs)
    env.reset(seed=0)
    for _ in range(steps):
        env.step(np.broadcast_to(control, env.action_space.shape))
    return env.model, env.data


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize(
    ("equality", "eq_data"),
    [("<weld %s/>", [0, 0, 0, 0, 0, 0, 1, 0, 0, 0]), ('<connect %s anchor="0 0 0"/>', [0, 0, 0, 0, 0, 0])],
)
def test_a_constraint_stays_as_the_env_set_it(sim, equality, eq_data, scale):
    bodies = f'<body name="m" mocap="true" pos="0 0 1"/><body name="b" pos=".3 0 1"><freejoint/>{INERTIAL}</body>'
    xml = world(bodies, "<equality>%s</equality>" % (equality % 'body1="m" body2="b"'), gravity=True)
    model, data = played(sim(f"target: body.mass, select: b, scale: {scale}", xml, eq_data=eq_data), steps=100)
    assert model.eq_data[0, : len(eq_data)].tolist() == eq_data
    assert data.qpos[0] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize(
    "other",
    ['<general joint="j" gainprm="0" biastype="affine" biasprm="0 -5 0"/>', '<pid joint="j" kp="5" input="pos"/>'],
)
def test_an_actuator_that_is_not_selected_keeps_its_bias(sim, other, scale):
    model, _ = played(sim(f"target: actuator.kp, select: a, scale: {scale}", wheel(SERVO % "" + other)))
    assert model.actuator_biasprm[:, 1].tolist() == [-20 * scale, -5]


def test_the_centre_of_mass_of_a_simple_free_body_is_refused_until_the_xml_allows_it(sim, kind):
    xml, term = (
        world('<body %s><freejoint/><geom size="0.1" mass="1"/></body>', gravity=True),
        "target: body.com, axes: [x], add: 0.03",
    )
    assert 'simple="false"' in only_diagnostic(lambda: sim(term, xml % "", kind)).hint
    rig = Rig(sim(term, xml % 'simple="false"', kind, qvel=[0, 0, 0, 0, 3, 0]), 1)
    obs = rig.run(50 if kind == "gymnasium" else 250)[-1].obs[0]
    assert_allclose(obs[2:7], [-1.246, 0.732, 0, 0.682, 0], atol=2e-3)


@pytest.mark.parametrize("joint", ["", 'type="slide" range="-.01 .01"'])
def test_the_centre_of_mass_of_a_simple_body_with_one_joint_moves(sim, joint):
    xml = wheel('<motor joint="j"/>', joint)
    found = played(sim("target: body.com, axes: [x], add: 0.3", xml), 1, 50)[1]
    assert_allclose(found.qpos, bare(xml.replace('pos="0 0 0"', 'pos=".3 0 0"'), 1, 50)[1].qpos, rtol=1e-12)


def test_a_muscles_range_of_lengths_follows_its_gear_unless_the_xml_gives_it(sim):
    xml = wheel('<muscle joint="j" force="10" %s/>', 'range="-1 1"')
    model, data = played(sim("target: actuator.gear, scale: 3", xml % "", qpos=[-0.5]), steps=0)
    data.act = 1
    mujoco.mj_forward(model, data)
    assert_allclose([*model.actuator_lengthrange[0], *data.actuator_force], [-3, 3, -7.55], rtol=1e-3)
    given = played(sim("target: actuator.gear, scale: 3", xml % 'lengthrange="-2 2"'))[0]
    assert given.actuator_lengthrange.tolist() == [[-2, 2]]


@pytest.mark.parametrize("term", ["model.site_pos, select: w, axes: x", "model.jnt_range, axes: [1]", "joint.zero"])
def test_a_draw_that_would_leave_a_tendon_muscles_range_stale_is_refused(sim, term):
    xml = slider(joint='range="-.2 .2"').replace(
        "</mujoco>", '<actuator><muscle name="m" tendon="t" %s/></actuator></mujoco>'
    )
    assert "the muscle m" in only_diagnostic(lambda: sim(f"target: {term}, add: 0.1", xml % "")).message
    assert sim(f"target: {term}, add: 0.1", xml % 'lengthrange=".8 1.2"').variants


@pytest.mark.parametrize("term", ["joint.zero", "model.site_pos, select: w, axes: [x]"])
def test_a_tendons_resting_length_follows_unless_the_xml_gives_it(sim, term):
    model, data = played(sim(f"target: {term}, add: 0.2", slider()), steps=300)
    assert_allclose([*model.tendon_lengthspring[0], *data.qpos], [0.8, 0.8, 0], atol=1e-4)
    assert played(sim(f"target: {term}, add: 0.2", slider('springlength=".9"')))[0].tendon_lengthspring[0, 0] == 0.9


@pytest.mark.parametrize("target", ["body.mass", "actuator.kp"])
def test_gains_and_springs_stay_when_what_the_compiler_made_them_from_is_drawn(sim, target):
    xml = wheel('<position joint="j" kp="20" dampratio="1"/>', 'springdamper="0.1 1"')
    model, _ = played(sim(f"target: {target}, scale: 4", xml))
    assert_allclose([model.actuator_biasprm[0, 2], *model.jnt_stiffness, *model.dof_damping], [-(8**0.5), 10, 2])


def test_a_drawn_quaternion_is_normalized(sim, kind):
    xml = wheel(inside='<site name="s"/>', rest='<sensor><gyro site="s"/></sensor>')
    body = "randomize: {t: {target: model.site_quat, axes: [1], add: 0.5}}\nobservations: {policy: {terms: [{name: g, from: sensor}]}}"
    assert_allclose(Rig(sim(body, xml, kind, qvel=[1]), 1).first.obs[0], [0, 0.8, 0.6], atol=1e-6)


def test_a_direction_that_can_vanish_is_refused(sim):
    assert "no direction" in only_diagnostic(lambda: sim("target: model.jnt_axis, axes: z, add: -1", wheel())).message


@settings(max_examples=40)
@given(st.lists(st.tuples(st.sampled_from(["scale", "add"]), st.sampled_from([[0], [1], [0, 1]]), st.booleans(), st.integers(-3, 3), st.integers(0, 3)), min_size=1, max_size=3))  # fmt: skip
def test_a_limit_is_refused_exactly_if_its_ends_can_cross(tmp_path_factory, terms):
    corners, randomize = {(-2, 2)}, {}
    for index, (operation, axes, shared, low, width) in enumerate(sorted(terms, reverse=True)):  # scales, then adds
        randomize[f"t{index}"] = {
            "target": "model.jnt_range",
            "axes": axes,
            "shared": shared,
            operation: {"uniform": [low, low + width]},
        }
        draws = [(a, b) for a in (low, low + width) for b in (low, low + width) if a == b or not shared]
        corners = {
            tuple(
                end if i not in axes else end * d[i] if operation == "scale" else end + d[i]
                for i, end in enumerate(ends)
            )
            for ends in corners
            for d in draws
        }
    env = {"kind": "gymnasium", "factory": "odd_envs:Sim", "kwargs": {"xml": wheel(joint='range="-2 2"')}}
    (path := tmp_path_factory.mktemp("limit") / "s.json").write_text(
        json.dumps({"version": 1, "name": "s", "env": env, "randomize": randomize})
    )
    if any(lower >= upper for lower, upper in corners):
        assert only_diagnostic(lambda: envspec.load(path)).code == "impossible-range"
    else:
        with warnings.catch_warnings(action="ignore"):
            assert envspec.load(path).variants


def test_a_limit_that_the_model_does_not_apply_is_refused(sim):
    assert (
        "does not apply" in only_diagnostic(lambda: sim("target: model.jnt_range, axes: [1], add: 1", wheel())).message
    )


@pytest.mark.slow
def test_an_env_on_mjx_that_reads_braxs_own_names_sees_the_draw(tmp_path):
    import jax

    spec = "version: 1\nname: h\nenv: {kind: brax, id: humanoid}\nrandomize: {t: {target: body.mass, select: torso, scale: 2}}"
    (path := tmp_path / "h.yaml").write_text(spec)
    env = envspec.load(path).make_train()
    assert jax.jit(lambda key: env.reset(key).obs[0, 54])(jax.random.key(0)) == pytest.approx(17.815, abs=1e-3)


@pytest.mark.parametrize("push", ["force: 100", "velocity: 1"])
@pytest.mark.parametrize("select", ["m", "child", "[b, m]"])
def test_a_push_on_a_mocap_body_is_refused(sim, push, select):
    xml = world(f'<body name="m" mocap="true"><body name="child"/></body><body name="b"><freejoint/>{INERTIAL}</body>')
    found = only_diagnostic(lambda: sim(f"pushes: {{p: {{select: {select}, {push}, axes: [x], every: 2}}}}", xml))
    assert "mocap" in found.message
    assert "force" not in found.hint


@pytest.mark.slow
def test_a_mocap_body_on_mjx_moves_or_is_refused_by_name(sim):
    xml = world(f'<body><joint/>{INERTIAL}</body><body name="m" mocap="true" pos="0 0 1"/>')
    body = """
    randomize: {t: {target: model.body_pos, select: m, axes: [x], add: 0.2}}
    observations: {policy: {terms: [{name: x, from: info.xpos}]}}
    """
    assert "m is a mocap body" in only_diagnostic(lambda: sim(body, xml, "brax")).message
    assert_allclose(Rig(sim(body, xml, "brax", habit="data from its MJX model"), 1).first.obs[0], [0.2, 0, 1])


@pytest.mark.slow
@pytest.mark.parametrize(("field", "column"), [("body_pos", 0), ("body_quat", 1)])
def test_a_free_body_on_mjx_moves_or_is_refused_by_name(sim, field, column):
    xml = world(f'<body name="f" pos="0 0 1"><freejoint/>{INERTIAL}</body>')
    term = f"target: model.{field}, select: f, axes: [{column}], add: 0.75"
    assert "f is a free body" in only_diagnostic(lambda: sim(term, xml, "brax")).message
    expected = [0.75, 0, 1, 1, 0, 0, 0] if field == "body_pos" else [0, 0, 1, 0.8, 0.6, 0, 0]
    assert_allclose(Rig(sim(term, xml, "brax", habit="data from its MJX model"), 1).first.obs[0, :7], expected, 1e-6)


@pytest.mark.parametrize(
    ("joints", "axis"),
    [
        ('<joint type="slide" axis="1 0 0"/><joint type="slide" axis="1 1 0"/>', "x"),
        ('<joint axis="1 0 0"/><joint axis="1 1 0"/>', "roll"),
        ('<joint axis="1 0 0"/><joint type="ball"/>', "roll"),
    ],
    ids=["slides", "hinges", "hinge and ball"],
)
def test_a_velocity_push_is_shared_out_among_joints_whose_axes_are_not_orthogonal(sim, kind, joints, axis):
    xml = world(f'<body name="b">{joints}{INERTIAL}</body>')
    xml = xml.replace('axis="1 0 0"', 'axis="1 0 0" armature="1e-6"')
    rig = Rig(sim(f"pushes: {{p: {{select: b, velocity: 0.01, axes: [{axis}], every: 2}}}}", xml, kind), 1)
    model = mujoco.MjModel.from_xml_string(xml)
    data, twist = mujoco.MjData(model), np.zeros(6)
    obs = next(step.obs[0] for step in rig.run(4) if step.obs[0, model.nq : -1].any())
    data.qpos, data.qvel = obs[: model.nq], obs[model.nq : -1]
    mujoco.mj_forward(model, data)
    mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, 1, twist, 0)  # which has the angular part first
    assert_allclose(np.abs(twist), 0.01 * np.eye(6)[3 if axis == "x" else 0], atol=1e-5)


def test_a_velocity_push_stays_bounded_where_two_axes_line_up():
    model = mujoco.MjModel.from_xml_string(
        world(f'<body><joint axis="1 0 0"/><joint axis="1 1e-4 0"/>{INERTIAL}</body>')
    )
    change = kick(np, model, 1, np.array([0, 0, 0, 1.0, 1, 0]), model.qpos0, model.jnt_axis)
    assert_allclose(change, [0.5, 0.5], atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("draw", ["scale: 4", "set: 80"])
@pytest.mark.parametrize("ki", [0, 3])
def test_a_pid_servo_gets_its_position_gain_and_keeps_its_integral_gain(sim, draw, ki):
    pid = f'<pid joint="j" kp="%d" kv="2" ki="{ki}" input="pos"/><position joint="j" kp="%d"/>'
    model, data = played(sim(f"target: actuator.kp, {draw}", wheel(pid % (20, 20))), 1, 200)
    expected, settled = bare(wheel(pid % (80, 80)), 1, 200)
    assert (model.actuator_gainprm == expected.actuator_gainprm).all()
    assert (model.actuator_biasprm == expected.actuator_biasprm).all()
    assert data.qpos == settled.qpos == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("target", "actuator", "words"),
    [
        ("kp", '<muscle joint="j" force="10"/>', "a muscle has no position gain"),
        ("kp", '<velocity joint="j"/>', "a velocity servo has no position gain"),
        ("kp", '<damper joint="j" kv="1" ctrlrange="0 1"/>', "a damper has no position gain"),
        ("kp", '<cylinder joint="j"/>', "a cylinder has no position gain"),
        ("kp", '<adhesion body="b" ctrlrange="0 1"/>', "an adhesion actuator has no position gain"),
        ("kp", '<dcmotor joint="j" motorconst=".1" resistance="2"/>', "without a controller has no position gain"),
        ("kp", '<general joint="j" gaintype="user"/>', "a callback's actuator"),
        ("kd", '<muscle joint="j" force="10"/>', "a muscle, not a servo"),
        ("gear", '<adhesion body="b" ctrlrange="0 1"/>', "has no gear"),
        ("force_limit", '<motor joint="j" forcerange="-3 0"/>', "not above zero"),
    ],
)
def test_an_actuator_without_the_quantity_is_refused_by_its_kind(sim, target, actuator, words):
    assert (
        words
        in only_diagnostic(lambda: sim(f"target: actuator.{target}, scale: 4", wheel(actuator, 'range="-1 1"'))).message
    )


def test_an_actuator_with_several_controls_has_a_slot_for_each(sim):
    xml = wheel('<pid name="p" joint="j" kp="20"/><motor name="m" joint="j"/>')
    assert sim("", xml).layout.actions.slots == ("p.pos", "p.vel", "m")
    assert played(sim("actions: {order: [m, p]}", xml), [0.25, 0.5, 0.75])[1].ctrl.tolist() == [0.5, 0.75, 0.25]


@pytest.mark.parametrize(
    ("actuator", "controls"),
    [
        (SERVO % 'gear="2"', [0.6]),
        (SERVO % 'gear="-1"', [-0.3]),
        ('<general joint="j" gainprm="10" biastype="affine" biasprm="1 -20 -3"/>', [0.5]),
        ('<position tendon="t" kp="20" kv="3"/>', [0.9]),
        ('<pid joint="j" kp="20" kv="3" gear="2" input="pos vel ff"/>', [0.6, 0, 0]),
        ('<dcmotor joint="j" motorconst=".1" resistance="2" controller="5 0 2" input="pos"/>', [0.3]),
        ('<velocity joint="j" kv="3"/>', [0]),
    ],
)
def test_a_keyframe_offset_holds_the_keyframe(sim, actuator, controls):
    xml = wheel(actuator, rest=f'<tendon><fixed name="t"><joint joint="j" coef="3"/></fixed></tendon>{HOME}')
    data = played(sim(HOLD, xml, qpos=[0.3]), steps=200)[1]
    assert_allclose([*data.ctrl, *data.qpos], [*controls, 0.3], atol=1e-6)


@pytest.mark.parametrize("inputs", ["expmap", "quat"])
def test_a_keyframe_offset_holds_an_orientation_servo(sim, inputs):
    xml = wheel(
        f'<orientation joint="j" kp="20" kv="3" input="{inputs}"/>', 'type="ball"', HOME.replace("0.3", ".96 0 .28 0")
    )
    assert_allclose(played(sim(HOLD, xml), steps=200)[1].qpos, [0.96, 0, 0.28, 0], atol=1e-4)


def test_a_keyframe_offset_is_refused_for_a_motor_unless_the_keyframe_has_controls(sim):
    assert "the motor j" in only_diagnostic(lambda: sim(HOLD, wheel('<motor joint="j"/>', rest=HOME))).message
    assert sim(HOLD, wheel('<motor joint="j"/>', rest=HOME.replace("/>", ' ctrl=".5"/>'))).layout.actions.offset == (
        0.5,
    )


def test_a_servos_gear_gets_a_warning_and_a_motors_none(sim):
    with pytest.warns(UserWarning, match="(?s)set point of the servo a.*actuator.kp and actuator.force_limit"):
        pipeline = sim("target: actuator.gear, scale: 2", wheel(SERVO % ""))
    assert played(pipeline, 0.5, 200)[1].qpos == pytest.approx(0.25, abs=1e-4)
    with warnings.catch_warnings(action="error"):
        sim("target: actuator.gear, scale: 2", wheel('<motor joint="j"/>'))


def test_a_thrusters_gear_keeps_its_direction(sim):
    xml = wheel('<motor site="s" gear="0 0 1 0 0 .25"/>', inside='<site name="s"/>')
    assert played(sim("target: actuator.gear, scale: 2", xml))[0].actuator_gear.tolist() == [[0, 0, 2, 0, 0, 0.5]]


def test_a_policys_space_that_leaves_out_zero_gets_a_warning(sim, kind):
    with pytest.warns(UserWarning, match=r"(?s)\[-5, -1\], which leaves out 0.*`action_space`"):
        sim("actions: {scale: 0.5, offset: 1.5}", wheel(SERVO % 'ctrlrange="-2 3"'), kind)


@pytest.mark.parametrize("body", ["", 'euler=".3 .5 1"'])
def test_a_ball_joint_takes_a_kick_about_a_world_axis(sim, body):
    pipeline = sim(
        "pushes: {p: {select: b, velocity: 1, axes: [roll], every: 2}}",
        wheel(joint='type="ball"', body=body),
        qvel=[0, 2, 0],
    )
    spins = []
    for steps in (2, 3, 5):
        model, data = played(pipeline, steps=steps)
        mujoco.mj_forward(model, data)
        spins.append(data.cvel[1, :3].copy())
    assert_allclose(np.diff(spins, axis=0), [[1, 0, 0], [1, 0, 0]], atol=1e-9)


@pytest.mark.parametrize(("damping", "gain"), [(3, 6), (2, 3)])
def test_the_gain_of_a_general_actuator_follows_kd_only_if_it_equals_a_velocity_servo(sim, damping, gain):
    xml = wheel(f'<general joint="j" gainprm="3" biastype="affine" biasprm="0 0 -{damping}"/>')
    model, _ = played(sim("target: actuator.kd, scale: 2", xml))
    assert (model.actuator_gainprm[0, 0], model.actuator_biasprm[0, 2]) == (gain, -2 * damping)


def test_a_drawn_mass_is_not_raised_to_the_compilers_bound(sim):
    xml = wheel().replace("<compiler", '<compiler boundmass="0.5" boundinertia="0.05"')
    model, _ = played(sim("target: body.mass, scale: 0.1", xml))
    assert_allclose([model.body_mass[1], model.body_inertia[1, 0]], [0.1, 0.01])
