"""Gives a bare model the sensors for a source of contacts, and warns of a `select` that misleads."""

from collections.abc import Iterator
from typing import Protocol

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.physics.contact_sensors import ADDED, Pair, Side, add_contact_sensor, sensed_pairs
from envspec.physics.contacts import can_touch
from envspec.physics.elements import owners
from envspec.physics.selection import select
from envspec.sources.contacts import pairs_of
from envspec.sources.keys import SourceKeys
from envspec.spec.diagnostics import Code, Mistake

_MOST_PAIRS = 4096  # each is a sensor, which every physics step works out


class _Scene(Protocol):
    """What this needs of `kinds.mujoco.scene.Scene`."""

    spec: mujoco.MjSpec
    warnings: list[Mistake]

    def compiled(self) -> mujoco.MjModel: ...


def add_sensors(scene: _Scene, keys: SourceKeys) -> None:
    """Add the sensors that the model lacks. Sources that match the same contacts share them."""
    # A sensor refers to its elements by name, so those that have none borrow one.
    elements = [*scene.spec.geoms, *scene.spec.bodies]
    unnamed = {f"{ADDED}{place}": element for place, element in enumerate(elements) if not element.name}
    for name, element in unnamed.items():
        element.name = name

    model = scene.compiled()
    pairs = pairs_of(model, keys)
    _require_sensible(model, pairs)
    known = set(sensed_pairs(model))
    for pair in pairs:
        if pair not in known:
            add_contact_sensor(scene.spec, model, pair)

    needed = {name for sensor in scene.spec.sensors for name in (sensor.objname, sensor.refname)}
    for name in unnamed.keys() - needed:
        unnamed[name].name = ""
    scene.warnings.extend(_doubts(model, keys, pairs))


def _require_sensible(model: mujoco.MjModel, pairs: list[Pair]) -> None:
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        message = "contacts are read by sensors, and the model turns all sensors off"
        raise Mistake(Code.UNSUPPORTED, message, 'remove sensor="disable" from its <flag>', ("from",))
    if len(pairs) > _MOST_PAIRS:
        message = f"this pairs {len(pairs):,} elements with the other side, and the limit is {_MOST_PAIRS:,}"
        raise Mistake(Code.LIMIT, message, "select fewer; without `against`, all contacts count", ("select",))


def _doubts(model: mujoco.MjModel, keys: SourceKeys, pairs: list[Pair]) -> Iterator[Mistake]:
    noun = pairs[0][0].noun
    elements = owners(model, noun)
    other_side = np.ones(model.ngeom, bool)
    if keys.against:
        other_side = np.any([other.geoms_in(model) for _, other in pairs if other], axis=0)
    touches = can_touch(model, other_side)

    for selector in keys.select or ():
        chosen = select(elements, [selector])
        if not any(touches[Side(noun, number).geoms_in(model)].any() for number in chosen):
            names = listing(map(elements.label, chosen))
            other = "what it is `against`" if keys.against else "anything"
            hint = "select what collides: a body has only its own geoms, and contype and conaffinity must match"
            yield Mistake(Code.DEAD_TERM, f"the {noun} {names} can never touch {other}", hint, ("select",))

    # The first geom of a URDF's link has the link's name.
    if noun == "geom" and not keys.element:
        chosen = select(elements, keys.select)
        bodies = owners(model, "body").names
        partly_read = set(np.delete(model.geom_bodyid, chosen)[np.delete(touches, chosen)].tolist())
        shared = [bodies[body] for body in sorted(partly_read) if bodies[body] in map(elements.label, chosen)]
        if shared:
            message = f"this reads only the geom named {listing(shared)}, and the body of that name has others"
            hint = "add `element: body` for the whole body, or `element: geom`"
            yield Mistake(Code.AMBIGUOUS, message, hint, ("select",))
