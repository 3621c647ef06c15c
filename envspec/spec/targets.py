"""The names that `randomize` can aim at, and what the files alone can know of them."""

import re
from typing import Literal, NamedTuple

from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Mistake

XYZ = ("x", "y", "z")
Floor = Literal["positive", "non-negative"] | None


class Target(NamedTuple):
    field: str  # in MuJoCo's spelling
    floor: Floor = None
    vector: bool = False
    column: int | None = None  # where the target is one column of its field
    sign: int = 1


TARGETS = {
    "body.mass": Target("body_mass", "positive"),
    "body.inertia": Target("body_inertia", "positive", vector=True),
    "body.com": Target("body_ipos", vector=True),
    "geom.friction": Target("geom_friction", "non-negative", column=0),
    "pair.friction": Target("pair_friction", "non-negative", column=0),
    "geom.size": Target("geom_size", "positive", vector=True),
    "joint.damping": Target("dof_damping", "non-negative"),
    "joint.armature": Target("dof_armature", "non-negative"),
    "joint.friction": Target("dof_frictionloss", "non-negative"),
    "joint.stiffness": Target("jnt_stiffness", "non-negative"),
    "joint.zero": Target("qpos0"),
    "actuator.kp": Target("actuator_gainprm", "non-negative", column=0),
    "actuator.kd": Target("actuator_biasprm", "non-negative", column=2, sign=-1),
    "actuator.gear": Target("actuator_gear", column=0),
    "actuator.force_limit": Target("actuator_forcerange", "positive", column=1),
    "world.gravity": Target("opt.gravity", vector=True),
    "world.density": Target("opt.density", "non-negative"),
    "world.viscosity": Target("opt.viscosity", "non-negative"),
}
OPEN_TARGET = re.compile(r"model\.(opt\.)?[A-Za-z]\w*|attr(\.[^\W\d]\w*)+")


def check_target(name: str) -> str:
    if name not in TARGETS and not OPEN_TARGET.fullmatch(name):
        hint = suggest(name, [*TARGETS, "model.FIELD", "attr.NAME"], "targets")
        raise Mistake(Code.UNKNOWN_NAME, f"there is no target {name!r}", hint)
    return name


def is_below(floor: Floor, value: float) -> bool:
    return floor is not None and (value <= 0 if floor == "positive" else value < 0)
