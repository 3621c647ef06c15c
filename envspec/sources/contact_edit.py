"""Gives a bare model the sensors for a source of contacts, and warns of a `select` that misleads."""

from collections.abc import Iterator
from typing import Protocol

import mujoco

from envspec.errors import listing
from envspec.physics.contact_sensors import ADDED, Pair, Side, add_contact_sensor, geoms_of, sensed_pairs
from envspec.physics.contacts import can_touch
from envspec.physics.selection import select, select_of_one_type
from envspec.sources.contacts import other_side, pairs_of
from envspec.sources.keys import SourceKeys, element_types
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
    scene.warnings += [*_never_touching(model, keys), *_partly_read(model, keys)]


def _require_sensible(model: mujoco.MjModel, pairs: list[Pair]) -> None:
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_SENSOR.value:
        message = "contacts are read by sensors, and the model turns all sensors off"
        raise Mistake(Code.UNSUPPORTED, message, 'remove sensor="disable" from its <flag>', ("from",))
    if len(pairs) > _MOST_PAIRS:
        message = f"this pairs {len(pairs):,} elements with the other side, and the limit is {_MOST_PAIRS:,}"
        raise Mistake(Code.LIMIT, message, "select fewer; without `against`, all contacts count", ("select",))


def _never_touching(model: mujoco.MjModel, keys: SourceKeys) -> Iterator[Mistake]:
    """Find the selectors whose elements would all read zero newtons for ever."""
    elements, _ = select_of_one_type(model, element_types(keys), keys.select)
    touches = can_touch(model, geoms_of(model, other_side(model, keys)))
    for selector in keys.select or ["*"]:
        chosen = select(elements, [selector])
        if touches[geoms_of(model, [Side(elements.noun, number) for number in chosen])].any() or model.nflex:
            continue
        other = "what it is `against`" if keys.against else "anything"
        message = f"the {elements.noun} {listing(map(elements.label, chosen))} can never touch {other}"
        hint = "select what collides: a body has only its own geoms, and contype and conaffinity must match"
        yield Mistake(Code.DEAD_TERM, message, hint, ("select",))


def _partly_read(model: mujoco.MjModel, keys: SourceKeys) -> Iterator[Mistake]:
    """Find the geoms that a reader would take for their whole body, as the first geom of a URDF's link has its name."""
    elements, chosen = select_of_one_type(model, element_types(keys), keys.select)
    if elements.noun != "geom" or keys.element:
        return
    is_left_out = can_touch(model, geoms_of(model, other_side(model, keys)))
    is_left_out[chosen] = False
    bodies = {model.body(body).name for body in model.geom_bodyid[is_left_out]}
    shared = [name for name in map(elements.label, chosen) if name in bodies]
    if shared:
        message = f"this reads only the geom {listing(shared)}, and the body of that name has more geoms"
        hint = "add `element: body` to read the whole body, or else `element: geom`"
        yield Mistake(Code.AMBIGUOUS, message, hint, ("select",))
