"""The quantities that a randomize term can aim at.

A `Target` says where a quantity is stored, which values are possible for it, and which elements have it. The named
ones are the rows of `TARGETS`, from which the schema and the manual's table are made. The open forms, such as
`model.FIELD`, stand for whatever else an env has. What follows from a change of a field, such as inertia from mass,
does not depend on the target that made it, and is in `physics`.
"""

import re
from typing import Literal, NamedTuple

from envspec.errors import suggest
from envspec.plan.edits import IN_MODEL, Attribute, Function, InModel, ResetOption, Storage
from envspec.sources.references import FUNCTION
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import IMPORT_PATH

Floor = Literal["positive", "non-negative"] | None


class OnlyTypes(NamedTuple):
    """Limits a target to the elements of some types. A glob passes over the others, and naming one is an error.

    Attributes:
        field: The model's array of types, such as "jnt_type".
        enumeration: The name of MuJoCo's enumeration of those types, such as "mjtJoint".
        types: The types that have the quantity, by MuJoCo's names.
        reason: Why the others do not.
    """

    field: str
    enumeration: str
    types: tuple[str, ...]
    reason: str


class Target(NamedTuple):
    """One quantity that can be drawn.

    Attributes:
        field: Where it is stored: a field of MuJoCo's model, or else the target as the spec writes it.
        floor: The values that are physically possible, or None for all.
        vector: Whether it has the axes x, y and z.
        column: The column that it takes, if it is only one column of its field.
        sign: -1 if the field stores it negated.
        only: The types of element that have it, if not all do.
        columns: For a target that takes one column of its field, what all the columns mean.
    """

    field: str
    description: str = ""
    floor: Floor = None
    vector: bool = False
    column: int | None = None
    sign: int = 1
    only: OnlyTypes | None = None
    columns: str = ""
    storage: Storage = IN_MODEL

    def is_impossible(self, value: float) -> bool:
        """Say whether a value is below the target's floor, so that no real system could have it."""
        if self.floor == "positive":
            return value <= 0
        return self.floor == "non-negative" and value < 0


_SIZED_GEOMS = OnlyTypes(
    "geom_type",
    "mjtGeom",
    ("mjGEOM_SPHERE", "mjGEOM_CAPSULE", "mjGEOM_ELLIPSOID", "mjGEOM_CYLINDER", "mjGEOM_BOX"),
    "planes, meshes and height fields do not collide by their size",
)
_SCALAR_JOINTS = OnlyTypes("jnt_type", "mjtJoint", ("mjJNT_HINGE", "mjJNT_SLIDE"), "only hinges and slides have a zero")
_GEOM_FRICTIONS = "0 for sliding, 1 for torsional and 2 for rolling friction"
_PAIR_FRICTIONS = "0 and 1 for sliding, 2 for torsional, and 3 and 4 for rolling friction"

TARGETS = {
    "body.mass": Target("body_mass", "mass", "positive"),
    "body.inertia": Target("body_inertia", "principal moments of inertia", "positive", vector=True),
    "body.com": Target("body_ipos", "centre of mass, in the body's frame", vector=True),
    "geom.friction": Target("geom_friction", "sliding friction", "non-negative", column=0, columns=_GEOM_FRICTIONS),
    "pair.friction": Target(
        "pair_friction", "sliding friction of a contact pair", "non-negative", column=0, columns=_PAIR_FRICTIONS
    ),
    "geom.size": Target("geom_size", "radius and half-lengths", "positive", vector=True, only=_SIZED_GEOMS),
    "joint.damping": Target("dof_damping", "viscous damping", "non-negative"),
    "joint.armature": Target("dof_armature", "rotor inertia", "non-negative"),
    "joint.friction": Target("dof_frictionloss", "dry friction", "non-negative"),
    "joint.stiffness": Target("jnt_stiffness", "spring stiffness", "non-negative"),
    "joint.zero": Target("qpos0", "the position read in the reference pose", only=_SCALAR_JOINTS),
    "actuator.kp": Target("actuator_gainprm", "position gain", "non-negative", column=0),
    "actuator.kd": Target("actuator_biasprm", "velocity gain", "non-negative", column=2, sign=-1),
    "actuator.gear": Target("actuator_gear", "gear ratio", column=0, columns="0 to 5, as in the XML's `gear`"),
    "actuator.force_limit": Target(
        "actuator_forcerange",
        "largest force",
        "positive",
        column=1,
        columns="0 for the lower limit and 1 for the upper",
    ),
    "world.gravity": Target("opt.gravity", "gravity", vector=True),
    "world.density": Target("opt.density", "density of the medium", "non-negative"),
    "world.viscosity": Target("opt.viscosity", "viscosity of the medium", "non-negative"),
}
"""The table of named targets."""

OPEN_TARGETS: dict[str, tuple[str, type[Storage]]] = {
    "model.FIELD": (r"model\.(opt\.)?[A-Za-z]\w*", InModel),
    "attr.NAME": (r"attr\.[^\W\d]\w*(\.[\w-]+)*", Attribute),
    "options.KEY": (r"options(\.[\w-]+)+", ResetOption),
    FUNCTION: (IMPORT_PATH.pattern, Function),
}
"""The forms of target whose names depend on the env, as the manual writes them, each with its pattern and storage."""
OPEN_TARGET = re.compile("|".join(pattern for pattern, _ in OPEN_TARGETS.values()))

_NON_NEGATIVE_FIELDS = ("friction", "frictionloss", "damping", "armature", "delay", "adhesion")
_POSITIVE_FIELDS = ("cranklength", "hfield_size", "impratio")


def check_target(name: str) -> str:
    """Validate a term's `target`: it must be a named one, or of one of the open forms."""
    if name not in TARGETS and not OPEN_TARGET.fullmatch(name):
        hint = suggest(name, [*TARGETS, *OPEN_TARGETS], "targets")
        raise Mistake(Code.UNKNOWN_NAME, f"there is no target {name!r}", hint)
    return name


def named_storage(name: str) -> Storage:
    """Read from a valid target's name where it is stored. Only the env can tell that an attribute is in its model."""
    for pattern, kind in OPEN_TARGETS.values():
        if kind is not InModel and re.fullmatch(pattern, name):
            return kind(name.removeprefix(kind.prefix))
    return IN_MODEL


def field_target(field: str) -> Target:
    """Describe a whole field of MuJoCo's model: as the named target that covers it, or else from its name's end."""
    for target in TARGETS.values():
        if target.field == field and target.column is None:
            # All of qpos0 can be drawn, although only some joints have a zero.
            if target.only is _SCALAR_JOINTS:
                return target._replace(only=None)
            return target
    if field.endswith(_POSITIVE_FIELDS):
        return Target(field, floor="positive")
    if field.endswith(_NON_NEGATIVE_FIELDS):
        return Target(field, floor="non-negative")
    return Target(field)
