"""The contact sensors that envspec adds to a bare model, as a batch's contacts can be read in no other way.

They come after the model's own sensors, and no `select` sees them. Each gives four numbers: how many contacts it has
matched, and their net force in the world's frame. A simulation hands them out as one more array, `CONTACTS`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.caching import per_model
from envspec.types import Array

ADDED = "envspec:"
"""This begins each name that envspec adds to a model for its own use. A spec cannot see such a name."""
CONTACTS = "contact_sensors"
WIDTH = 4

_FOUND_AND_FORCE = 1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value | 1 << mujoco.mjtConDataField.mjCONDATA_FORCE.value
_NET_FORCE = 3  # MJCF's reduce="netforce"
_TYPES = {"geom": mujoco.mjtObj.mjOBJ_GEOM, "body": mujoco.mjtObj.mjOBJ_BODY}


class Side(NamedTuple):
    """One side of a contact: a "geom" or a "body", by its number in the model."""

    noun: str
    number: int

    def name_in(self, model: mujoco.MjModel) -> str:
        """Give its name, also if envspec has added that."""
        return mujoco.mj_id2name(model, _TYPES[self.noun], self.number)


Pair = tuple[Side, Side | None]
"""What one sensor matches: the contacts of an element with another, or with anything."""


def geoms_of(model: mujoco.MjModel, sides: Sequence[Side]) -> np.ndarray:
    """Mark the geoms of some sides. A body has only its own, and none of its children's."""
    geoms = [side.number for side in sides if side.noun == "geom"]
    bodies = [side.number for side in sides if side.noun == "body"]
    return np.isin(np.arange(model.ngeom), geoms) | np.isin(model.geom_bodyid, bodies)


def add_contact_sensor(spec: mujoco.MjSpec, model: mujoco.MjModel, pair: Pair) -> None:
    """Add a sensor to the spec from which `model` was compiled. Both sides must have names."""
    own, other = pair
    sensor = spec.add_sensor(
        name=f"{ADDED}{own.name_in(model)} {len(spec.sensors)}",
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        intprm=[_FOUND_AND_FORCE, _NET_FORCE, 1],
        objtype=_TYPES[own.noun],
        objname=own.name_in(model),
    )
    if other:
        sensor.reftype = _TYPES[other.noun]
        sensor.refname = other.name_in(model)


@per_model
def own_sensors(model: mujoco.MjModel) -> int:
    """Count the sensors that the model came with. The added ones follow them."""
    return sum(not model.sensor(index).name.startswith(ADDED) for index in range(model.nsensor))


def sensed_pairs(model: mujoco.MjModel) -> list[Pair]:
    """List what each of the added sensors matches."""
    pairs = []
    for sensor in range(own_sensors(model), model.nsensor):
        own = Side(mujoco.mju_type2Str(model.sensor_objtype[sensor]), int(model.sensor_objid[sensor]))
        other = None
        if model.sensor_refid[sensor] >= 0:
            other = Side(mujoco.mju_type2Str(model.sensor_reftype[sensor]), int(model.sensor_refid[sensor]))
        pairs.append((own, other))
    return pairs


@per_model
def contact_columns(model: mujoco.MjModel) -> slice:
    """Find `CONTACTS` within `sensordata`."""
    return slice(int(model.sensor_dim[: own_sensors(model)].sum()), model.nsensordata)


def stored_in(array: str) -> str:
    """Name the array of MuJoCo's data that holds one which a source reads."""
    return "sensordata" if array == CONTACTS else array


def part_of(model: mujoco.MjModel, array: str, stored: Array) -> Array:
    """Take it out of the values of that array, which may have more axes in front."""
    return stored[..., contact_columns(model)] if array == CONTACTS else stored
