"""The table of the built-in sources. The spec's keys, its schema and the manual are all made from it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple

from envspec.spec.fields import Model, Selection, doc
from envspec.spec.grid import GridKeys

if TYPE_CHECKING:
    from envspec.sources.view import Physics
    from envspec.types import Array

Over = Literal["last", "max", "min", "mean"]


class SourceType(NamedTuple):
    """One built-in source.

    Attributes:
        elements: What `select` chooses from, as a name for `physics.elements.owners`: "body", "jnt", "tendon" and so
            on, or "qpos" and "dof" for joints that have several rows. Of several names, the first one that has a
            match for every selector is taken.
        read: The name of an array of MuJoCo's data with rows for those elements, or a function that computes such an
            array from the `Physics`. For a source that needs more, it is the "module:class" of an `ElementSource`.
        meaning: What the manual says of it.
        keys: The keys that only it takes, beside `select` and `over`. Each has the default None.
        over: How the physics steps combine, unless the spec says.
        edit: The "module:function" that adds to a bare model what the source needs, such as a sensor. It gets the
            `Scene` and the `keys` beside the `from`.
    """

    elements: str | tuple[str, ...]
    read: str | Callable[[Physics], Array]
    meaning: str
    keys: type[Model] | None = None
    over: Over = "last"
    edit: str | None = None


class ContactKeys(Model):
    """The keys of the sources of contacts."""

    against: Selection | None = doc("For a source of contacts: the geoms, or else bodies, on the other side.")
    element: Literal["geom", "body"] | None = doc("What `select` chooses from, if geoms and bodies share names.")


TOUCHING = ("geom", "body")
"""What either side of a contact is chosen from."""


def _of_contacts(name: str, meaning: str, over: Over) -> SourceType:
    edit = "envspec.sources.contact_edit:add_sensors"
    return SourceType(TOUCHING, f"envspec.sources.contacts:{name}", meaning, ContactKeys, over, edit)


def _joint_limit(end: int) -> Callable[[Physics], Array]:
    def read(physics: Physics) -> Array:
        no_limit = (-math.inf, math.inf)[end]
        return physics.xp.where(physics.model.jnt_limited, physics.drawn("jnt_range")[:, :, end], no_limit)

    return read


_BODY_FRAMES = "envspec.sources.body_frames"
_SITES = "envspec.sources.sites"

SOURCES = {
    "joint.position": SourceType("qpos", "qpos", "a joint's angle or travel; 4 values for a ball, and 7 if it is free"),
    "joint.velocity": SourceType("dof", "qvel", "its speed; 3 values for a ball, and 6 if it is free"),
    "joint.torque": SourceType("dof", "qfrc_actuator", "what the actuators apply to it, after gears and limits"),
    "joint.low": SourceType("jnt", _joint_limit(0), "its lower limit in this episode, or -inf if it has none"),
    "joint.high": SourceType("jnt", _joint_limit(1), "its upper limit, or inf"),
    "sensor": SourceType("sensor_data", "sensordata", "the reading of one of the model's sensors"),
    "body.position": SourceType("body", "xpos", "a body's origin, in the world's frame"),
    "body.orientation": SourceType("body", "xquat", "its orientation in the world's frame, as w, x, y, z"),
    "body.linear_velocity": SourceType(
        "body", f"{_BODY_FRAMES}:LinearVelocity", "the velocity of its origin, in its own frame"
    ),
    "body.angular_velocity": SourceType("body", f"{_BODY_FRAMES}:AngularVelocity", "its spin, in its own frame"),
    "body.gravity": SourceType(
        "body", f"{_BODY_FRAMES}:Gravity", "the direction of gravity (without any, of -z), in its own frame"
    ),
    "site.position": SourceType("site", "site_xpos", "a site's position, in the world's frame"),
    "site.orientation": SourceType("site", f"{_SITES}:Orientation", "its orientation there, as w, x, y, z"),
    "site.linear_velocity": SourceType("site", f"{_SITES}:LinearVelocity", "its velocity, in the world's frame"),
    "contact.force": _of_contacts("Force", "the size of the net contact force on a geom or a body, in newtons", "max"),
    "contact.air_time": _of_contacts("AirTime", "the seconds since it last touched", "last"),
    "terrain.height": SourceType(
        ("body", "site", "geom"),
        "envspec.sources.terrain:Height",
        "the ground's height less that of a body, a site or a geom: under it, or on a `grid` around it",
        GridKeys,
    ),
    "tendon.length": SourceType("tendon", "ten_length", "a tendon's length"),
    "actuator.control": SourceType("actuator_ctrlrange", "ctrl", "the control that an actuator has been given"),
    "actuator.force": SourceType(
        "actuator_gear", "actuator_force", "an actuator's own force, before its gear and the joint's limit"
    ),
}
