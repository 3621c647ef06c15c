"""Brings a bare model's arrays up to date after a step of MJX or Warp. `sources.data_arrays` says why."""

import jax.numpy as jnp
import mujoco
from mujoco import mjx

from envspec.physics.elements import subtrees
from envspec.sources.data_arrays import KINEMATIC
from envspec.types import Array


def refreshed_data(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data, late: frozenset[str]) -> mjx.Data:
    """Work out at least the `late` arrays for the state that a step has reached."""
    if late <= KINEMATIC:
        current = mjx.com_pos(lane_model, mjx.kinematics(lane_model, data))
        return current.replace(cvel=_body_velocities(model, current))
    if lane_model.impl == mjx.Impl.WARP:
        return mjx.forward(lane_model, data)  # MJX offers no smaller part of Warp that has the sensors
    current = mjx.sensor_pos(lane_model, mjx.fwd_position(lane_model, data))
    return mjx.sensor_vel(lane_model, mjx.fwd_velocity(lane_model, current))


def _body_velocities(model: mujoco.MjModel, data: mjx.Data) -> Array:
    """Each body moves with the sum of the joints above it. This is MJX's `com_vel`, which Warp lacks."""
    moves = subtrees(model)[model.dof_bodyid].T  # whether each body is moved by each degree of freedom
    return jnp.asarray(moves, float) @ (data.cdof * data.qvel[:, None])
