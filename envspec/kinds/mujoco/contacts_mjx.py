"""Works out the contact sensors that envspec adds, as MJX has neither their net force nor their matching by body."""

import copy

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.compat.mjx import contact_forces, internal_array
from envspec.physics.contact_sensors import contact_columns, geoms_of, own_sensors, sensed_pairs


def without_contact_sensors(model: mujoco.MjModel) -> mujoco.MjModel:
    """Make a model that MJX takes. The added sensors keep their room in `sensordata`."""
    if not sensed_pairs(model):
        return model
    plain = copy.copy(model)
    plain.sensor_type[own_sensors(model) :] = mujoco.mjtSensor.mjSENS_CLOCK
    return plain


def with_contact_readings(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Fill in those sensors after a forward pass, as C MuJoCo would."""
    pairs = sensed_pairs(model)
    if not pairs:
        return data
    anything = np.ones(model.ngeom, bool)
    own = jnp.array([geoms_of(model, [side]) for side, _ in pairs])
    other = jnp.array([geoms_of(model, [side]) if side else anything for _, side in pairs])

    # MJX lists every contact that may occur. These flags have a row for each sensor, and a column for each contact.
    contacts = internal_array(data, "contact")
    first, second = contacts.geom.T
    is_first = own[:, first] & other[:, second]
    is_second = own[:, second] & other[:, first]
    found = ((is_first | is_second) & (contacts.dist < contacts.includemargin)).sum(axis=1)

    # A contact's force acts on its second geom, and a sensor gives that on the other side.
    forces = jnp.einsum("ci,cij->cj", contact_forces(lane_model, data), contacts.frame)
    net_force = (is_first.astype(float) - is_second) @ forces
    readings = jnp.column_stack([found, net_force])
    return data.replace(sensordata=data.sensordata.at[contact_columns(model)].set(readings.ravel()))
