"""MuJoCo Warp, on a CPU, against C MuJoCo and MJX."""

from functools import cache

import mujoco
import numpy as np
import pytest
from bare_models import observing, spec
from helpers import Rig, only_diagnostic, series
from numpy.testing import assert_allclose, assert_array_equal

import envspec
from envspec.checks.suite import run_checks
from envspec.compat.warp import ready_to_step
from envspec.pipeline import program_of

pytestmark = pytest.mark.slow

# A ball with an arm bounces and slides on the floor. Its joint has no friction loss until one is drawn.
ROLLER = """
<mujoco>
  <option timestep="0.005"/>{size}
  <worldbody>
    <geom name="floor" type="plane" size="9 9 1" pos="0 0 0.02" priority="1"/>
    <body name="post" pos="5 0 0"><body name="sign"><geom size="0.1" contype="0" conaffinity="0"/></body></body>
    <body name="ball" pos="0 0 0.125">
      <freejoint/><geom size="0.1" mass="2"/>
      <body name="arm" pos="0.1 0 0">
        <joint name="elbow" axis="0 1 0" armature="0.01"/><geom size="0.1" pos="0.15 0 0" mass="0.5"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor name="elbow" joint="elbow" ctrlrange="-1 1"/><motor name="drive" joint="elbow" gear="0.1"/></actuator>
</mujoco>
"""
# A lane ends when its second action is large, so that the test can reset single lanes.
TASK = """
env:
  factory: "test_warp:roller"
  substeps: 2
  reward: {height: "where_[2]"}
  terminations: {asked: "action[1] > 5"}
signals: {where_: {from: body.position, select: ball}}
start:
  speed: {target: joint.velocity, select: ball, axes: [x], add: {uniform: [0.5, 1]}}
randomize:
  mass: {target: body.mass, select: [ball, arm], scale: {uniform: [0.5, 3]}}
  floor: {target: geom.friction, select: floor, set: {uniform: [0.1, 1]}}
  dry: {target: joint.friction, select: elbow, set: {uniform: [0.05, 0.3]}}
  reach: {target: model.body_pos, select: arm, axes: [0], add: {uniform: [0, 0.05]}}
  lift: {target: model.body_gravcomp, select: arm, set: {uniform: [0.1, 0.5]}}
pushes:
  shove: {select: arm, axes: [y], force: 3, every: 4, duration: 2}
  kick: {select: ball, axes: [z], velocity: -0.2, every: 7}
""" + observing("obs")
LANES = 4
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (24, LANES, 2)).astype(np.float32)
ACTIONS[[5, 9, 10, 15], [1, 2, 1, 0], 1] = 9


def roller(size="", for_mjx=False):
    made = mujoco.MjSpec.from_string(ROLLER.format(size=size))
    made.joint("elbow").frictionloss = made.body("arm").gravcomp = 0.01 * for_mjx  # MJX cannot draw them from zero
    return made


def sleeper():
    made = roller()
    made.option.enableflags |= mujoco.mjtEnableBit.mjENBL_SLEEP.value
    made.option.sleep_tolerance = 0.01
    for actuator in made.actuators:  # a tree with an actuator never sleeps
        actuator.target = "spin"
    wheel = made.worldbody.add_body(pos=[9, 9, 9])
    wheel.add_joint(name="spin")
    wheel.add_geom(size=[0.1, 0, 0])
    return made


def rolling(backend, body=TASK, **kwargs):
    data = spec(body, backend=backend)
    return data | {"env": data["env"] | {"kwargs": kwargs}}


@cache
def rig(backend):
    return Rig(envspec.load(rolling(backend, for_mjx=backend == "mjx")), LANES)


def rollout(rig, actions=ACTIONS):
    return [rig.reset(0), *map(rig.step, actions)]


@pytest.mark.long
def test_warp_has_mjxs_draws_and_steps_as_it_does_across_resets_of_single_lanes():
    warp, mjx = rollout(rig("warp")), rollout(rig("mjx"))
    assert series(warp, "done").sum(0).tolist() == [1, 2, 1, 0]
    assert len(np.unique([view.params["floor"] for view in warp])) == LANES + 4
    assert_array_equal(*([view.params["mass"] for view in views] for views in (warp, mjx)))
    assert_allclose(series(warp, "obs"), series(mjx, "obs"), atol=5e-3)
    assert warp[-1].errors["overflow"].tolist() == [0] * LANES and "overflow" not in mjx[-1].errors


def test_each_episode_steps_as_c_mujoco_does_on_the_recompiled_model():
    views, touched = rollout(rig("warp")), 0
    for lane in range(LANES):
        for step, (view, action) in enumerate(zip(views, ACTIONS[:, lane], strict=False)):
            if step == 0 or view.done[lane]:
                drawn, edited, age = {name: values[lane] for name, values in view.params.items()}, roller(), 0
                for name, scale in zip(("ball", "arm"), drawn["mass"], strict=True):
                    edited.body(name).geoms[0].mass *= scale
                edited.geom("floor").friction[0], edited.joint("elbow").frictionloss = *drawn["floor"], *drawn["dry"]
                edited.body("arm").pos[0] += drawn["reach"][0]
                edited.body("arm").gravcomp = drawn["lift"][0]
                data = mujoco.MjData(model := edited.compile())
                data.qpos, data.qvel = np.split(view.obs[lane], [model.nq])
            data.ctrl, data.body("arm").xfrc_applied[1] = action, 3 * (age >= 4 and age % 4 < 2)
            data.qvel[2] -= 0.2 * (age > 0 and age % 7 == 0)
            mujoco.mj_step(model, data, 2)
            age, touched = age + 1, touched + (data.ncon > 0)
            assert_allclose(views[step + 1].final_obs[lane], [*data.qpos, *data.qvel], atol=5e-3)
    assert touched > 40


def test_a_nan_stays_in_its_lane():
    wild = ACTIONS.copy()
    wild[7, 3, 1] = -1e38
    calm, hit = rollout(rig("warp")), rollout(rig("warp"), wild)
    assert hit[-1].errors["nan"].tolist() == [0, 0, 0, 1] and np.isfinite(series(hit, "obs")).all()
    assert_allclose(series(hit, "obs")[:, :3], series(calm, "obs")[:, :3], atol=1e-5)


def test_an_overflow_is_counted_in_each_step_that_has_one_and_named_by_check_and_the_report(capfd):
    # Both spheres touch the floor after the fourth step, and each lane has room for one contact.
    body = 'env: {factory: "test_warp:roller"}\nepisode: {length: 12}'
    pipeline = envspec.load(rolling("warp", body, size='<size nconmax="1"/>'))
    model = roller().compile()
    data, expected = mujoco.MjData(model), 0
    for _ in range(12):
        mujoco.mj_step(model, data)
        expected += data.ncon > 1
    views = Rig(pipeline, 8).run(24)
    assert 0 < expected < 12 and not series(views, "terminated").any()
    assert [views[step].errors["overflow"].tolist() for step in (11, 23)] == [[expected] * 8, [2 * expected] * 8]
    failed = [verdict for verdict in run_checks(pipeline, 0) if verdict.status == "fail"]
    assert [verdict.check for verdict in failed] == ["finite"] and "nconmax" in failed[0].hint
    report = envspec.evaluate(pipeline, lambda obs: 0 * obs[:, :2], 8, variants=["default"])
    assert report["default"].episodes.faults["overflow"].tolist() == [expected] * 8
    assert "Warp had no room" in str(report) and "overflow - please" not in capfd.readouterr().out


@pytest.mark.parametrize(("target", "select"), [("geom_pos", "floor"), ("body_quat", "post")])
def test_a_draw_that_warp_would_pass_over_is_refused(target, select):
    term = {"target": f"model.{target}", "select": select, "add": 0.01}
    found = only_diagnostic(lambda: envspec.load(rolling("warp") | {"randomize": {"moved": term}}))
    assert "fixed to the world" in found.message


@pytest.mark.long
def test_playground_on_warp_steps_as_its_own_env_does_with_the_drawn_model_and_stays_on_mjx_by_default():
    import jax
    from mujoco import mjx
    from mujoco_playground import registry

    kwargs = {"impl": "warp", "naconmax": 200}
    data = {"version": 1, "name": "hopper", "env": {"kind": "playground", "id": "HopperStand"}}
    data |= {"randomize": {"mass": {"target": "body.mass", "scale": 2}}, "episode": {"length": 25, "stagger": True}}
    default, on_warp = envspec.load(data), envspec.load(data, {"env.kwargs": kwargs})
    assert default.layout.fingerprint == on_warp.layout.fingerprint
    assert not program_of(default).opened_env(program_of(default).training).can_overflow

    own = registry.load("HopperStand", config_overrides=kwargs)
    own.mj_model.body_mass, own.mj_model.body_inertia = 2 * own.mj_model.body_mass, 2 * own.mj_model.body_inertia
    mujoco.mj_setConst(own.mj_model, mujoco.MjData(own.mj_model))
    own._mjx_model = ready_to_step(mjx.put_model(own.mj_model, impl="warp"), ())  # or MuJoCo 4.2 fails on its sensors
    blank = mjx.make_data(own.mj_model, impl="warp", naconmax=200, njmax=50)

    @jax.jit
    @jax.vmap
    def step(state, starts, qpos):
        state = state.replace(data=state.data.where(starts, blank.replace(qpos=qpos)))
        return own.step(state, jax.numpy.zeros(4))

    rig, views = Rig(on_warp, LANES), []
    state, starts = jax.jit(jax.vmap(own.reset))(jax.random.split(jax.random.key(0), LANES)), np.ones(LANES, bool)
    for _ in range(40):
        state = step(state, starts, rig.env.qpos(rig.state))
        views.append(rig.step())
        starts = views[-1].done
        assert_allclose(views[-1].final_obs, state.obs, atol=2e-2)
    assert len(set(series(views, "done").argmax(0))) > 1 and series(views, "obs")[..., -2:].any()  # a foot has touched


def test_a_missing_warp_names_the_install_command(monkeypatch):
    monkeypatch.setattr("envspec.kinds.imports.installed", lambda name: None)
    playground = {"kind": "playground", "id": "HopperStand", "kwargs": {"impl": "warp"}}
    for data in (rolling("warp"), {"version": 1, "name": "x", "env": playground}):
        assert 'pip install ".[warp]"' in only_diagnostic(lambda data=data: envspec.load(data)).hint


def test_a_step_depends_on_its_state_alone_and_not_on_what_warp_has_computed_before():
    import jax

    before = rollout(rig("warp"))
    state = rig("warp").state
    for poison in (1e30, np.inf, np.nan):  # a step from there leaves such values all over Warp's data
        spoilt = jax.tree.map(lambda leaf, by=poison: leaf * by, state._lanes.current.simulation)
        lanes = state._lanes._replace(current=state._lanes.current._replace(simulation=spoilt))
        assert rig("warp").env.step(state.replace(_lanes=lanes), ACTIONS[0]).errors["nan"].all()
    after = rollout(rig("warp"))
    assert after[-1].errors["nan"].tolist() == [0] * LANES
    assert_allclose(series(after, "obs"), series(before, "obs"), atol=1e-4)


def test_the_state_has_few_arrays_and_an_outer_vmap_adds_to_the_lanes():
    import jax

    env = rig("warp").env
    states = [env.reset(jax.random.key(seed)) for seed in (0, 1)]
    assert len(jax.tree.leaves(states[0]._lanes.current.simulation)) < 30
    stack = jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *states)
    together = jax.vmap(env.step)(stack, ACTIONS[:2])
    apart = [env.step(state, action).obs for state, action in zip(states, ACTIONS, strict=False)]
    assert_allclose(together.obs, apart, atol=1e-5)


@pytest.mark.all_envs
def test_a_model_with_more_state_than_its_vector_keeps_that_between_steps():
    body = 'env: {factory: "test_warp:sleeper", substeps: 5}\n' + observing("obs")
    on_warp, native = (Rig(envspec.load(rolling(backend, body)), 2).run(24) for backend in ("warp", "native"))
    velocities = slice(9, 16)
    assert native[0].obs[:, velocities].any() and not native[-1].obs[:, velocities].any()  # it has gone to sleep
    assert on_warp[0].obs[:, velocities].any() and not on_warp[-1].obs[:, velocities].any()
