"""Playground's LEAP cube reorientation, written as data, equals the env that is written as code."""

from pathlib import Path

import mujoco
import numpy as np
import pytest
from helpers import Rig
from numpy.testing import assert_allclose

import envspec

EASY = 1.5  # an error within which random actions often succeed
SHOWN = {
    "signals.success": f"error < {EASY}",
    "observations.goal": {"terms": [{"name": "goal", "from": "command.goal"}]},
    "observations.raw": {"flatten": False, "terms": [{"name": "state", "from": "obs"}]},
}


@pytest.mark.slow
def test_the_observations_rewards_and_terminations_are_playgrounds(monkeypatch):
    """Playground's own `step` makes the controls and keeps its books, and C MuJoCo gives it the states."""
    import jax
    import leap
    from mujoco_playground._src import mjx_env

    theirs = leap.reorientation({"obs_noise.level": 0.0, "success_threshold": EASY})
    rig = Rig(envspec.load(Path(__file__).with_name("leap_reorient.yaml"), SHOWN), 1)
    model = theirs.mj_model
    data = mujoco.MjData(model)
    form = jax.eval_shape(theirs.reset, jax.random.PRNGKey(0))
    blank = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), form)
    monkeypatch.setattr(mjx_env, "step", lambda model, data, *_: data)
    step = jax.jit(theirs.step)
    observe = jax.jit(theirs._get_obs)

    def with_goal(state, goal):
        """Playground itself reads sensors that are a physics step late, and its goal among them."""
        mujoco.mj_step1(model, data)
        data.sensor("cube_goal_orientation").data = goal  # the body that shows it could touch a finger
        read = {name: getattr(data, name).copy() for name in ("qpos", "qvel", "sensordata", "actuator_force")}
        return state.replace(data=state.data.replace(ctrl=state.info["motor_targets"], **read))

    def assert_same(found, expected):
        for group in ("state", "privileged_state"):
            assert_allclose(found[group][0], expected[group], atol=1e-4, rtol=1e-4, err_msg=group)

    limits = model.actuator_ctrlrange.round(3).T  # to the bit as ours, since contacts amplify the last digit
    rng = np.random.default_rng(0)
    paid = []
    view = rig.first
    for _ in range(4):
        mujoco.mj_resetDataKeyframe(model, data, 0)
        data.qpos, data.qvel = np.split(view.obs["raw"][0], [model.nq])
        targets = data.qpos[:16].copy()
        state = with_goal(blank.replace(info=blank.info | {"motor_targets": targets}), view.obs["goal"][0])
        assert_same(view.obs, observe(state.data, state.info))
        while not state.done:
            action = rng.uniform(-1, 1, 16).astype(np.float32)
            goal = view.obs["goal"][0]
            view = rig.step([action])
            data.ctrl = targets = np.clip(targets + 0.5 * action, *limits)
            mujoco.mj_step(model, data, 5)
            before = with_goal(state, goal)
            state = step(before, action)
            assert_allclose(state.info["motor_targets"], targets, atol=1e-5)
            # Playground takes the angle from an arc sine in float32, which is off by up to a milliradian at half a turn.
            is_half_a_turn = abs(goal @ data.qpos[19:23]) < 0.002
            assert view.reward[0] == pytest.approx(float(state.reward), rel=1e-4, abs=1e-4 if is_half_a_turn else 1e-5)
            assert view.terminated[0] == state.done

            # After a success, our observation has the new goal already.
            new_goal = view.final_obs["goal"][0]
            assert (new_goal != goal).any() == state.metrics["reward/success"]
            if state.metrics["reward/success"]:
                info = state.info | {"last_act": before.info["last_act"]}
                state = state.replace(obs=observe(with_goal(state, new_goal).data, info))
            assert_same(view.final_obs, state.obs)
            paid.append({name: float(value) for name, value in state.metrics.items() if name.startswith("reward/")})
    assert [name for name in paid[0] if not any(each[name] for each in paid)] == ["reward/joint_vel"]  # its weight is 0
