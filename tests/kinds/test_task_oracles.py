"""Tasks that are written as data equal other people's envs, which are written as code."""

import gymnasium
import mujoco
import numpy as np
import pytest
import yaml
from helpers import EXAMPLES, Rig
from numpy.testing import assert_allclose

import envspec

RAW_STATE = {"observations.state": {"flatten": False, "terms": [{"name": "state", "from": "obs"}]}}


@pytest.mark.parametrize(
    ("name", "env_id", "kwargs"),
    [
        ("hopper", "Hopper-v5", {}),
        # These two need `cfrc_ext`, which is no source.
        ("ant", "Ant-v5", {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}),
    ],
)
def test_a_task_equals_gymnasiums_env_step_by_step(name, env_id, kwargs):
    rig, bare = Rig(envspec.load(EXAMPLES / f"{name}_task.yaml", RAW_STATE), 1), gymnasium.make(env_id, **kwargs)
    simulate = bare.unwrapped.do_simulation

    def simulate_and_update(*arguments):  # Ant itself reads a torso that is a physics step late
        simulate(*arguments)
        mujoco.mj_forward(bare.unwrapped.model, bare.unwrapped.data)

    bare.unwrapped.do_simulation = simulate_and_update
    view, rng, ends = rig.first, np.random.default_rng(0), 0
    for step in range(1500):
        if step == 0 or view.done[0]:
            bare.reset()
            bare.unwrapped.set_state(*np.split(view.obs["state"][0], [bare.unwrapped.model.nq]))
        action = rng.uniform(-1, 1, bare.action_space.shape).astype(np.float32)
        view, (obs, reward, terminated, truncated, _) = rig.step([action]), bare.step(action)
        assert_allclose(view.final_obs["policy"][0], obs.astype(np.float32), rtol=0, atol=0)
        assert view.reward[0] == pytest.approx(reward, abs=1e-6)
        assert (view.terminated[0], view.truncated[0]) == (terminated, truncated)
        ends += terminated
    assert ends >= 5


GO1 = """
version: 1
name: joystick
env:
  kind: mujoco
  factory: "bare_models:go1"
  keyframe: home
  substeps: 5
  terminations: {fallen: "up[2] < 0"}
  reward:
    tracking_lin_vel: exp(-sum(square(twist[:2] - local_velocity[:2])) / 0.25)
    tracking_ang_vel: {value: "exp(-square(twist.yaw - gyro[2]) / 0.25)", weight: 0.5}
    lin_vel_z: {value: "square(velocity[2])", weight: -0.5}
    ang_vel_xy: {value: "sum(square(spin[:2]))", weight: -0.05}
    orientation: {value: "sum(square(up[:2]))", weight: -5}
    dof_pos_limits: {value: "sum(maximum(0.95 * lowest - q, 0) + maximum(q - 0.95 * highest, 0))", weight: -1}
    pose: {value: "exp(-sum(square(pose)) + 0.9 * sum(square(pose[2::3])))", weight: 0.5}
    termination: {value: terminated, weight: -1}
    stand_still: {value: sum(abs(pose)) * (norm(twist) < 0.01), weight: -1}
    torques: {value: norm(torque) + sum(abs(torque)), weight: -0.0002}
    action_rate: {value: sum(square(action - previous(action))), weight: -0.01}
    energy: {value: sum(abs(dq * torque)), weight: -0.001}
    feet_clearance: {value: "sum(abs(feet[2::3] - 0.1) * foot_speed ** 0.5)", weight: -2}
    feet_height: {value: sum(square(peak / 0.1 - 1) * lands) * is_moving, weight: -0.2}
    feet_slip: {value: sum(square(foot_speed) * touching) * is_moving, weight: -0.1}
    feet_air_time: {value: sum((previous(air_time) + dt - 0.1) * lands) * is_moving, weight: 0.1}
scene:
  options: {timestep: 0.004, ccd_iterations: 20}
  edits:
    damping: {element: joint, select: "*_joint", set: {damping: 0.5}}
    gains: {element: actuator, select: "*", set: {gainprm: 35, biasprm: [0, -35, 0]}}
commands:
  twist: {values: {vx: {uniform: [-1, 1]}, vy: {uniform: [-1, 1]}, yaw: {uniform: [-1, 1]}}, every: 9, zero: 0.3}
signals:
  local_velocity: {from: sensor, select: local_linvel}
  gyro: {from: sensor, select: gyro}
  velocity: {from: sensor, select: global_linvel}
  spin: {from: sensor, select: global_angvel}
  up: {from: sensor, select: upvector}
  q: {from: joint.position, select: "*"}
  dq: {from: joint.velocity, select: "*"}
  pose: {from: joint.position, select: "*", offset: {keyframe: home}}
  torque: {from: actuator.force}
  feet: {from: site.position, select: [FR, FL, RR, RL]}
  feet_velocity: {from: site.linear_velocity, select: [FR, FL, RR, RL]}
  aloft: {from: contact.air_time, select: [FR, FL, RR, RL], against: floor}
  lowest: {from: joint.low, select: "*"}
  highest: {from: joint.high, select: "*"}
  foot_speed: sqrt(square(feet_velocity[0::3]) + square(feet_velocity[1::3]))
  is_moving: norm(twist) > 0.01
  touching: time > 0 and aloft == 0
  # Playground looks for a touch only once in a policy step, and counts those.
  air_time: where(touching or time == 0, 0, previous(air_time) + dt)
  lands: previous(air_time) > 0 and (touching or previous(touching))
  peak: (time > 0) * maximum(previous(peak * (not touching)), feet[2::3])
actions: {scale: 0.5, offset: {keyframe: home}}
observations: {policy: {terms: [{name: twist, from: command.twist}]}}
"""


@pytest.mark.slow
def test_playgrounds_go1_rewards_can_be_written_as_expressions(monkeypatch):
    """Playground's own `step` keeps its books and computes each term, on the states that C MuJoCo gives."""
    import jax
    import jax_envs
    from mujoco_playground._src import mjx_env

    theirs, pipeline = jax_envs.go1(), envspec.load(yaml.safe_load(GO1))
    model, rng = theirs.mj_model, np.random.default_rng(0)
    rig, data = Rig(pipeline, 1), mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, model.key("home").id)
    state = jax.tree.map(
        lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(theirs.reset, jax.random.PRNGKey(0))
    )
    is_of_contacts = np.repeat(model.sensor_type == mujoco.mjtSensor.mjSENS_CONTACT.value, model.sensor_dim)
    monkeypatch.setattr(mjx_env, "step", lambda model, data, *_: data)
    step, view, paid = jax.jit(theirs.step), rig.first, []
    while not view.done[0]:
        crouch = np.tile([0, 0, -2.0], 4) * (10 < len(paid) < 25)  # far enough to meet the knees' limits
        action = (crouch + rng.uniform(-1, 1, 12) * min(0.3 + len(paid) / 60, 4)).astype(np.float32)
        state.info["command"], view = view.obs[0], rig.step([action])
        data.ctrl = model.key("home").ctrl.astype(np.float32) + 0.5 * action  # rounded alike, as contacts amplify it
        mujoco.mj_step(model, data, 5)
        touches = data.sensordata[is_of_contacts]
        mujoco.mj_step1(model, data)  # Playground itself reads frames and sensors that are a physics step late
        data.sensordata[is_of_contacts] = touches
        read = ("qpos", "qvel", "sensordata", "site_xpos", "actuator_force")
        state = step(state.replace(data=state.data.replace(**{name: getattr(data, name) for name in read})), action)
        paid.append({name: float(value) for name, value in state.metrics.items() if name.startswith("reward/")})
        assert view.reward[0] == pytest.approx(sum(paid[-1].values()), rel=1e-4, abs=1e-5), len(paid)
        assert view.terminated[0] == state.done
    totals = {name: sum(each[name] for each in paid) for name in paid[0]}
    assert len(totals) == 16 and [name for name, total in totals.items() if not total] == []
    assert {name: view.metrics[name][0] for name in totals} == pytest.approx(totals, rel=1e-4)
