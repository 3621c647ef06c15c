"""`contact.force` and `contact.air_time`, and the edit that gives a model their sensors."""

from __future__ import annotations

from itertools import product
from typing import Any

import mujoco
import numpy as np

from envspec.physics.contact_sensors import ADDED, CONTACTS, WIDTH, Pair, Side, add_contact_sensor, sensed_pairs
from envspec.physics.selection import select_of_one_type
from envspec.sources.base import ElementSource, Remembering, Request
from envspec.sources.keys import element_types
from envspec.sources.table import TOUCHING
from envspec.sources.view import Physics, arrays_of
from envspec.spec.diagnostics import Mistake
from envspec.types import Array, Namespace


class _Contacts(ElementSource):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        known = {pair: row for row, pair in enumerate(sensed_pairs(request.model))}
        self._rows = np.array([known[pair] for pair in _pairs(request.model, request.keys)])

    def totals(self, physics: Physics) -> Array:
        """Give each element's number of contacts and their net force, as (lanes, elements, 4)."""
        sensors = arrays_of(physics)[CONTACTS].reshape(len(physics), -1, WIDTH)
        return sensors[:, self._rows].reshape(len(physics), len(self.chosen), -1, WIDTH).sum(axis=2)


class Force(_Contacts):
    """`contact.force`."""

    def read(self, physics: Physics) -> Array:
        force = self.totals(physics)[..., 1:]
        return physics.xp.sqrt((force * force).sum(axis=2))


class AirTime(_Contacts, Remembering):
    """`contact.air_time`. Its reading says whether each element touches."""

    def read(self, physics: Physics) -> Array:
        return self.totals(physics)[..., 0]

    def first(self, xp: Namespace, reading: Array) -> Array:
        return xp.zeros_like(reading)

    def advance(self, xp: Namespace, before: Array, reading: Array) -> Array:
        return xp.where(reading > 0, 0, before + self.model.opt.timestep)


def add_sensors(scene: Any, keys: Any) -> None:
    """Give a `Scene` the sensors that it lacks for one source."""
    # A sensor refers to its elements by name, so those that have none borrow one.
    elements = [*scene.spec.geoms, *scene.spec.bodies]
    unnamed = {f"{ADDED}{place}": element for place, element in enumerate(elements) if not element.name}
    for name, element in unnamed.items():
        element.name = name

    model = scene.compiled()
    known = set(sensed_pairs(model))
    for pair in _pairs(model, keys):
        if pair not in known:
            add_contact_sensor(scene.spec, model, pair)

    needed = {name for sensor in scene.spec.sensors for name in (sensor.objname, sensor.refname)}
    for name in unnamed.keys() - needed:
        unnamed[name].name = ""


def _pairs(model: mujoco.MjModel, keys: Any) -> list[Pair]:
    """Pair each selected element with each that it is `against`."""
    others = _sides(model, TOUCHING, keys.against, "against") if keys.against else [None]
    return list(product(_sides(model, element_types(keys), keys.select, "select"), others))


def _sides(model: mujoco.MjModel, types: Any, selectors: Any, key: str) -> list[Side]:
    try:
        elements, chosen = select_of_one_type(model, types, selectors)
    except Mistake as mistake:
        raise mistake.at(key, *mistake.path[1:]) from None
    return [Side(elements.noun, number) for number in chosen]
