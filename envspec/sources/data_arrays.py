"""The arrays of MuJoCo's data that a source can read, by the moment that they describe.

A step of MuJoCo works out the bodies' frames and the sensors first, and then moves the joints. So it leaves them a
physics step late. On a bare model, all that follows from the positions and the velocities is worked out again for the
state after the step. The forces and accelerations that depend on the controls stay those that acted in it.

The rest of `MjData` is left out: either MuJoCo computes it only for a sensor, or each backend has its own form of it.
"""

from functools import lru_cache

import mujoco
import numpy as np

from envspec.physics.backends import BRAX_OWN, MJX
from envspec.physics.contact_sensors import CONTACTS, contact_columns
from envspec.physics.terrain.ground import NO_TILE, TILE_ROW

STATE = frozenset(
    {"time", "qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat"}
    | {"eq_active", "userdata"}
)
"""A reset sets these, and all others follow from them."""

KINEMATIC = frozenset(
    {"xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "subtree_com", "cinert", "cdof", "cvel"}
    | {"geom_xpos", "geom_xmat", "site_xpos", "site_xmat"}
)
"""These follow from the joints alone, so they need no collisions, no mass matrix and no solver."""

_NOT_ON_MJX = frozenset(
    {"xiquat", "geom_xquat", "site_xquat", "light_xpos", "light_xdir", "qfrc_spring", "qfrc_damper"}
    | {"qfrc_fluid", "flexvert_xpos", "flexedge_length"}
)
"""MJX lacks these, or leaves them at zero."""

CURRENT = (
    KINEMATIC
    | _NOT_ON_MJX
    | {"cam_xpos", "cam_xmat", "ten_length", "ten_velocity", "actuator_length", "actuator_velocity", "cdof_dot", "crb"}
    | {"qfrc_bias", "qfrc_passive", "qfrc_gravcomp", "sensordata"}
)
"""These are worked out again after a step, but for the `sensors_of_forces`."""

ACTED = frozenset(
    {"actuator_force", "qfrc_actuator", "qfrc_smooth", "qfrc_constraint", "qacc", "qacc_smooth", "act_dot"}
)
"""These stay as the last physics step has left them."""

READABLE = frozenset(name for name in STATE | CURRENT | ACTED if hasattr(mujoco.MjData, name))
"""All of them that this version of MuJoCo has."""


def has_array(backend: str, name: str) -> bool:
    """Say whether a backend computes one of the readable arrays."""
    if backend in BRAX_OWN:
        return name in ("qpos", "qvel")
    return backend != MJX or name not in _NOT_ON_MJX


@lru_cache(8)
def blank_arrays(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Make zeros in the shape and the dtype of each readable array, of `CONTACTS` and of a terrain's tile."""
    data = mujoco.MjData(model)
    arrays = {name: np.zeros_like(getattr(data, name)) for name in READABLE}
    return arrays | {CONTACTS: np.zeros_like(data.sensordata[contact_columns(model)]), TILE_ROW: NO_TILE}


def sensors_of_forces(model: mujoco.MjModel) -> np.ndarray:
    """Mark the values of `sensordata` that depend on forces or accelerations."""
    return np.repeat(model.sensor_needstage == mujoco.mjtStage.mjSTAGE_ACC.value, model.sensor_dim)
