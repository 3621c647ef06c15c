"""Turns the state that a reset gives into an episode's start, on MJX and Warp. `starting` does so on C MuJoCo."""

from functools import partial

import jax.numpy as jnp
from mujoco import mjx

from envspec.compat.warp import with_zeros
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.set_points import held_state, holding_controls, kept_set_points
from envspec.physics.starts import changed_state
from envspec.physics.timing import TIMING, sample_cells
from envspec.stages.simulation import GivenState, JointChanges


def started_data(
    opened: OpenedModel, lane_model: mjx.Model, data: mjx.Data, joints: JointChanges | GivenState | None
) -> mjx.Data:
    """Apply the `start` terms or a given state to a lane that has just been reset, and let its servos hold the pose."""
    model = opened.model
    controls = holding_controls(model, opened.keyframe)
    if controls is not None:
        data = data.replace(ctrl=jnp.asarray(controls, data.ctrl.dtype))

    if isinstance(joints, GivenState):
        data = data.replace(qpos=joints.qpos, qvel=joints.qvel)
    elif joints:
        qpos, qvel = changed_state(jnp, model, joints, data.qpos, data.qvel)
        data = data.replace(qpos=qpos, qvel=qvel)

    if kept_set_points(model):
        lengths = mjx.forward(lane_model, data).actuator_length  # Warp offers no smaller part that has them
        state = {name: getattr(data, name) for name in kept_set_points(model)}
        held = held_state(jnp, model, opened.keyframe, partial(getattr, lane_model), lengths, state)
        data = data.replace(**{name: values.astype(state[name].dtype) for name, values in held.items()})
    if isinstance(joints, GivenState) and joints.act is not None:
        data = data.replace(act=joints.act)
    return data


def started_sensors(opened: OpenedModel, lane_model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Let the delayed sensors of a lane that has just started hold their first reading. MJX has none."""
    cells, readings = sample_cells(opened.model)
    if not len(cells) or lane_model.impl != mjx.Impl.WARP:
        return data
    present = mjx.forward(with_zeros(lane_model, TIMING), data).sensordata
    return data.replace(history=data.history.at[cells].set(present[readings]))
