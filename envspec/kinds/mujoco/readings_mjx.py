"""Brings a bare model's sources up to date after a step of MJX or Warp. `readings` says why."""

import jax.numpy as jnp
import mujoco
from mujoco import mjx

from envspec.kinds.mujoco.readings import sensors_of_forces
from envspec.physics.constants import subtrees
from envspec.types import Array

# These follow from the joints alone, so they need no collisions, no mass matrix and no solver.
_KINEMATIC = {"xpos", "xquat", "xmat", "xaxis", "site_xpos", "site_xmat", "subtree_com", "cvel"}


def refreshed(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data, arrays: frozenset[str]) -> mjx.Data:
    """Work out some arrays again for the state that a step has reached, and leave all else as it is."""
    if not arrays:
        return data
    if arrays <= _KINEMATIC:
        current = mjx.com_pos(lane_model, mjx.kinematics(lane_model, data))
        current = current.replace(cvel=_body_velocities(model, current))
    elif lane_model.impl == mjx.Impl.WARP:
        current = mjx.forward(lane_model, data)  # Warp offers no smaller part that has the sensors
    else:
        current = mjx.sensor_pos(lane_model, mjx.fwd_position(lane_model, data))
        current = mjx.sensor_vel(lane_model, mjx.fwd_velocity(lane_model, current))
    current = current.replace(sensordata=jnp.where(sensors_of_forces(model), data.sensordata, current.sensordata))
    return data.replace(**{name: getattr(current, name) for name in sorted(arrays)})


def _body_velocities(model: mujoco.MjModel, data: mjx.Data) -> Array:
    """Each body moves with the sum of the joints above it. This is MJX's `com_vel`, which Warp lacks."""
    moves = subtrees(model)[model.dof_bodyid].T  # whether each body is moved by each degree of freedom
    return jnp.asarray(moves, float) @ (data.cdof * data.qvel[:, None])
