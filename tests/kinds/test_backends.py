"""Each backend simulates the whole model and reads it at the same moment, or refuses it."""

import carts
import mujoco
import numpy as np
import pytest
from bare_models import observing, task
from carts import MOVING, SENSING, cart, sensors
from helpers import EXAMPLES, Rig, only_diagnostic, python, series
from numpy.testing import assert_allclose

import envspec
from envspec.checks.suite import run_checks

BACKENDS = ["native", pytest.param("mjx", marks=pytest.mark.slow), pytest.param("warp", marks=pytest.mark.slow)]

CRATE = carts.floor('pos="0 0 -1"') + '<body pos="0 5 -0.901"><freejoint/><geom type="box" size="0.1 0.1 0.1"/></body>'


def stepped_in_c(model, actions, substeps=1):
    """Yields MuJoCo's data after each action, worked out again for that state, and as the step has left it."""
    data = mujoco.MjData(model)
    for action in actions:
        data.ctrl = action
        mujoco.mj_step(model, data, substeps)
        current = mujoco.MjData(model)
        mujoco.mj_copyData(current, model, data)
        mujoco.mj_forward(model, current)
        yield current, data


def verdict_of(pipeline, name):
    return next(verdict for verdict in run_checks(pipeline, 0) if verdict.check == name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_reward_for_a_bodys_speed_is_paid_in_the_step_that_gave_it(backend):
    body = 'env: {reward: {speed: "v[0]"}}\nsignals: {v: {from: body.linear_velocity, select: cart}}'
    rig = Rig(cart(body, backend), 1)
    assert_allclose([rig.step([[force]]).reward[0] for force in (1, -1, 1, -1)], [0.01, 0, 0.01, 0], atol=1e-8)


@pytest.mark.parametrize("latency", ["", "actions: {latency: 0}\n"])
def test_frames_and_their_sensors_are_those_after_the_step(latency):
    sources = "body.position hand", "body.orientation arm", "site.position tip", "sensor arm_spin", "body.angular_velocity arm"  # fmt: skip
    rig = Rig(task("env: {substeps: 3}\n" + latency + observing(*sources), "TUMBLER"), 1)
    actions = np.random.default_rng(0).uniform(-1, 1, (10, 2)).astype(np.float32)
    for action, (data, _) in zip(actions, stepped_in_c(rig.env.get_attr("model")[0], actions, 3), strict=True):
        spin = data.sensor("arm_spin").data
        expected = [*data.body("hand").xpos, *data.body("arm").xquat, *data.site("tip").xpos, *spin, *spin]
        assert_allclose(rig.step([action]).obs[0], expected, atol=1e-5)


BUSY_CART = carts.DOWN | {
    "option": 'integrator="RK4"',
    "actuator": '<position name="push" joint="x" kp="100"/>',
    "body": '<joint name="tilt" axis="0 1 0" pos="0 0 0.05"/>',
    "world": carts.floor(carts.GHOST),
    "more": sensors(
        '<jointpos joint="x"/><gyro site="eye"/><framelinvel objtype="site" objname="eye"/><rangefinder site="eye"/>',
        '<accelerometer site="eye"/><actuatorfrc actuator="push"/>' if mujoco.mj_version() >= 4_000_000 else "",
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
def test_sensors_of_motion_are_current_and_forces_are_those_that_acted_also_under_rk4(backend):
    rig = Rig(cart("env: {substeps: 2}\n" + observing("sensor", "actuator.force"), backend, **BUSY_CART), 1)
    actions = [[1], [-1], [0.5], [0.2]]
    for action, (current, stepped) in zip(actions, stepped_in_c(carts.model(**BUSY_CART), actions, 2), strict=True):
        expected = [*current.sensordata[:8], *stepped.sensordata[8:], *stepped.actuator_force]
        assert_allclose(rig.step([action]).obs[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_a_servo_at_its_limit_moves_on_mjx_as_on_c_mujoco():
    parts = {
        "option": 'integrator="implicitfast"',
        "body": '<joint name="y" type="slide" axis="0 1 0" actuatorfrcrange="-1 1"/>' + carts.ALSO_Z,
        "actuator": '<position joint="x" kp="100" kv="30" forcerange="-1 1"/><position joint="y" kp="100" kv="30"/>'
        '<damper joint="z" kv="30" ctrlrange="0 0.1"/><motor joint="z"/>',
    }
    rig, actions = Rig(cart("", "mjx", **parts), 1), [[1] * 4] * 3 + [[0.01] * 4] * 3
    for action, (data, _) in zip(actions, stepped_in_c(carts.model(**parts), actions), strict=True):
        assert_allclose(rig.step([action]).obs[0, 3:], data.qvel, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", MOVING)
def test_mjx_refuses_a_part_of_the_model_that_it_would_ignore(name):
    parts, words = MOVING[name]
    found = only_diagnostic(lambda: cart("", "mjx", **parts))
    assert words in found.message and "native" in found.hint


@pytest.mark.slow
@pytest.mark.parametrize("name", SENSING)
def test_mjx_refuses_a_sensor_that_it_would_get_wrong_but_only_if_it_is_read(name):
    parts, words = SENSING[name]
    found = only_diagnostic(lambda: cart(observing("sensor s"), "mjx", **parts))
    assert words in found.message and "the sensor s" in found.message


@pytest.mark.slow
def test_a_sensor_that_nothing_reads_is_no_reason_to_refuse_a_model():
    assert cart("", "mjx", **SENSING["delay"][0]).layout.fingerprint == cart().layout.fingerprint


@pytest.mark.slow
@pytest.mark.all_envs
@pytest.mark.parametrize("name", [*MOVING, *SENSING])
def test_bare_mjx_really_differs_from_c_mujoco_in_each_part_that_is_refused(name):
    import jax
    from mujoco import mjx

    model = carts.model(**(MOVING | SENSING)[name][0])
    on_device = mjx.put_model(model).replace(mat_rgba=jax.numpy.ones((1, 4)))
    step, found = jax.jit(mjx.step), mjx.make_data(model).replace(ctrl=jax.numpy.ones(1))
    for _, expected in stepped_in_c(model, [1] * 6):  # noqa: B007
        found = step(on_device, found)
    assert not np.allclose([*found.qvel, *found.sensordata], [*expected.qvel, *expected.sensordata], atol=1e-3)


@pytest.mark.slow
def test_warp_delays_an_actuator_and_its_sensors_as_c_mujoco_does():
    parts = {
        "actuator": carts.motor('delay="0.03" nsample="4"'),
        "more": sensors('<jointvel joint="x" delay="0.02" nsample="5"/><jointvel joint="x" interval="0.04" nsample="5"/>'),
    }  # fmt: skip
    body = observing("joint.velocity x", "sensor")
    native, warp = (Rig(cart(body, backend, **parts), 1) for backend in ("native", "warp"))
    native, warp = (series([rig.step([[1]]) for _ in range(6)], "obs")[:, 0] for rig in (native, warp))
    assert_allclose(native[-1], [0.03, 0.01, 0.01], atol=1e-8)
    assert_allclose(warp, native, atol=1e-6)


@pytest.mark.slow
def test_an_env_with_code_of_its_own_is_refused_alike():
    data = {"version": 1, "name": "x", "env": {"kind": "playground", "factory": "carts:DelayedCart"}}
    assert "`delay` of the actuator push" in only_diagnostic(lambda: envspec.load(data)).message
    on_warp = only_diagnostic(lambda: envspec.load(data, {"env.kwargs": {"impl": "warp"}}))
    assert "history" in on_warp.hint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "parts", "words"),
    [
        ("", MOVING["actuator damping"][0] | carts.DOWN | {"world": CRATE}, "the joint x"),
        (observing("sensor"), SENSING["delay"][0], "the sensor s"),
    ],
    ids=["damping, beside a box that always touches", "a sensor's delay"],
)
def test_check_finds_an_ignored_part_that_no_list_knows(body, parts, words, monkeypatch):
    monkeypatch.setattr("envspec.physics.coverage.GAPS", ())
    monkeypatch.setattr("envspec.physics.coverage.SENSOR_GAPS", ())
    verdict = verdict_of(cart(body, "mjx", **parts), "agreement")
    assert verdict.status == "fail" and words in verdict.message and "solver" not in verdict.message


def quadruped(iterations=None):
    model = mujoco.MjModel.from_xml_path(str(EXAMPLES / "quadruped.xml"))
    if iterations:
        model.opt.iterations, model.opt.ls_iterations = iterations, 8
    return model


@pytest.mark.slow
@pytest.mark.all_envs
def test_check_names_a_solver_limit_that_makes_warp_differ_and_the_example_has_none():
    def verdict(iterations):
        env = {"kind": "mujoco", "factory": "test_backends:quadruped", "kwargs": {"iterations": iterations}}
        env |= {"backend": "warp", "keyframe": "home", "substeps": 4}
        actions = {"scale": 0.3, "offset": {"keyframe": "home"}}
        data = {"version": 1, "name": "x", "env": env, "actions": actions}
        return verdict_of(envspec.load(data), "agreement")

    limited = verdict(4)
    assert limited.status == "fail" and 'iterations="4"' in limited.message
    assert verdict(None).status == "pass"


@pytest.mark.slow
def test_the_physics_multiplies_in_full_precision_and_the_users_program_as_it_likes():
    import jax

    env = task("", "TUMBLER", "mjx").make_train(2)
    state, weights = jax.eval_shape(env.reset, jax.random.key(0)), np.ones((22, 2), np.float32)
    text = jax.jit(lambda state: env.step(state, state.obs @ weights)).lower(state).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert len(products) > 20
    assert len([line for line in products if "HIGHEST" not in line]) == 1


@pytest.mark.slow
def test_check_runs_on_the_cpu_whatever_the_default_device_is():
    code = """
    import jax, carts
    from envspec.checks.suite import run_checks
    from envspec.engines.jax.runner import JaxRunner

    jax.config.update("jax_default_device", jax.devices()[1])  # it stands in for a GPU
    used, step = set(), JaxRunner.step

    def noting_the_device(*arguments):
        lanes, outcome = step(*arguments)
        used.update(device.id for leaf in jax.tree.leaves(lanes.simulation) for device in leaf.devices())
        return lanes, outcome

    JaxRunner.step = noting_the_device
    pipeline = carts.cart("episode: {length: 3}\\nrandomize: {idle: {target: geom.friction, scale: {uniform: [1, 2]}}}", "mjx")
    failed = [verdict.subject for verdict in run_checks(pipeline, 0) if verdict.status == "fail"]
    print(*used, *failed, *(device.id for device in pipeline.make_train(1).reset(jax.random.key(0)).obs.devices()))
    """
    assert python(code, JAX_NUM_CPU_DEVICES="2").split() == ["0", "randomize.idle", "1"]
