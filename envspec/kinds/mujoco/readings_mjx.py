"""Brings a bare model's arrays up to date after a step of MJX or Warp. `sources.data_arrays` says why."""

from collections.abc import Collection

import jax.numpy as jnp
import mujoco
from mujoco import mjx

from envspec.kinds.jax_env.simulation import array_of
from envspec.physics.elements import subtrees
from envspec.sources.data_arrays import CURRENT, KINEMATIC, sensors_of_forces
from envspec.types import Array


def arrays_after_step(
    model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data, names: Collection[str]
) -> dict[str, Array]:
    """Read some arrays, and work out again those that the step has left late."""
    late = CURRENT.intersection(names)
    current = _refreshed(model, lane_model, data, late) if late else data
    return {name: array_of(current if name in late else data, name) for name in sorted(names)}


def _refreshed(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data, late: frozenset[str]) -> mjx.Data:
    if late <= KINEMATIC:
        current = mjx.com_pos(lane_model, mjx.kinematics(lane_model, data))
        return current.replace(cvel=_body_velocities(model, current))
    if lane_model.impl == mjx.Impl.WARP:
        current = mjx.forward(lane_model, data)  # Warp offers no smaller part that has the sensors
    else:
        current = mjx.sensor_pos(lane_model, mjx.fwd_position(lane_model, data))
        current = mjx.sensor_vel(lane_model, mjx.fwd_velocity(lane_model, current))
    return current.replace(sensordata=jnp.where(sensors_of_forces(model), data.sensordata, current.sensordata))


def _body_velocities(model: mujoco.MjModel, data: mjx.Data) -> Array:
    """Each body moves with the sum of the joints above it. This is MJX's `com_vel`, which Warp lacks."""
    moves = subtrees(model)[model.dof_bodyid].T  # whether each body is moved by each degree of freedom
    return jnp.asarray(moves, float) @ (data.cdof * data.qvel[:, None])
