"""`contact.force` and `contact.air_time`. They read the sensors that `contact_edit` has given the model."""

from itertools import product

import mujoco
import numpy as np

from envspec.arrays import as_index
from envspec.physics.contact_sensors import CONTACTS, WIDTH, Pair, Side, geoms_of, sensed_pairs
from envspec.physics.contacts import can_touch
from envspec.physics.selection import select_of_one_type
from envspec.physics.terrain.geoms import ground_geoms
from envspec.sources.base import ElementSource, Remembering, Request
from envspec.sources.keys import SourceKeys, element_types
from envspec.sources.table import TOUCHING
from envspec.sources.view import Physics, arrays_of
from envspec.types import Array, Namespace

_WORLD = Side("body", 0)


def pairs_of(model: mujoco.MjModel, keys: SourceKeys) -> list[Pair]:
    """Pair each selected element with each that it is `against`."""
    elements, chosen = select_of_one_type(model, element_types(keys), keys.select)
    own = [_side(model, elements.noun, number) for number in chosen]
    others = other_side(model, keys)

    # An `against` that leaves out nothing needs no sensors of its own, and each costs time in every physics step.
    touches_the_rest = can_touch(model, ~geoms_of(model, others)) & geoms_of(model, own)
    if not keys.against or not (touches_the_rest.any() or model.nflex):
        return [(side, None) for side in own]
    return list(product(own, others))


def other_side(model: mujoco.MjModel, keys: SourceKeys) -> list[Side]:
    """List what a source is `against`, which by default is every geom."""
    elements, chosen = select_of_one_type(model, TOUCHING, keys.against, "against")
    sides = [_side(model, elements.noun, number) for number in chosen]
    if _WORLD in sides:  # a terrain takes the place of the world's plane, but may have a body of its own
        sides += [Side("body", int(body)) for body in model.geom_bodyid[ground_geoms(model)]]
    return list(dict.fromkeys(sides))


def _side(model: mujoco.MjModel, noun: str, number: int) -> Side:
    """A terrain of several geoms goes by the name of its first, and they are all that can be touched of their body."""
    ground = ground_geoms(model)
    if noun == "geom" and len(ground) > 1 and number == ground[0]:
        return Side("body", int(model.geom_bodyid[number]))
    return Side(noun, number)


class _OfContacts(ElementSource):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        rows = {pair: row for row, pair in enumerate(sensed_pairs(request.model))}
        self._rows = as_index(np.array([rows[pair] for pair in pairs_of(request.model, request.keys)]))

    def count(self, physics: Physics) -> Array:
        """Count each element's contacts."""
        return self._total(physics, 0)

    def force(self, physics: Physics) -> Array:
        """Give the size of their net force."""
        x, y, z = (self._total(physics, column) for column in (1, 2, 3))
        return physics.xp.sqrt(x * x + y * y + z * z)

    def _total(self, physics: Physics, column: int) -> Array:
        """Add up one of the sensors' numbers over the other side's elements."""
        values = arrays_of(physics)[CONTACTS][:, column::WIDTH][:, self._rows]
        if values.shape[1] == len(self.chosen):
            return values
        return values.reshape(len(physics), len(self.chosen), -1).sum(axis=2)


class Force(_OfContacts):
    """`contact.force`."""

    def read(self, physics: Physics) -> Array:
        return self.force(physics)


class AirTime(_OfContacts, Remembering):
    """`contact.air_time`. Its reading is positive while an element touches."""

    def read(self, physics: Physics) -> Array:
        if self.model.geom_gap.any() or self.model.pair_gap.any():  # a sensor also counts the contacts within a gap
            return self.force(physics)
        return self.count(physics)

    def first(self, xp: Namespace, reading: Array) -> Array:
        return xp.zeros_like(reading)

    def advance(self, xp: Namespace, before: Array, reading: Array) -> Array:
        return xp.where(reading > 0, 0, before + self.model.opt.timestep)
