"""What MuJoCo's parser lacks, or does differently from one version to the next, for a URDF's joints."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco

from envspec.kinds.mujoco.urdf.document import Urdf, child_of

_WITH_RANGE = ("revolute", "prismatic")
_WITH_ONE_AXIS = (*_WITH_RANGE, "continuous")
_VELOCITY_LIMIT = ":velocity_limit"  # after a joint's name, names a custom number of the model
# Gears and linkages hardly give. With MuJoCo's defaults, a gripper's second finger would yield to what it holds.
_MIMIC_SOLREF = (0.005, 1)
_MIMIC_SOLIMP = (0.99, 0.999, 0.001, 0.5, 2)


class Mimic(NamedTuple):
    """The `follower`'s position is the `leader`'s times `multiplier`, plus `offset`."""

    follower: str
    leader: str
    multiplier: float
    offset: float


def mend_joints(urdf: Urdf) -> None:
    """Leave each joint that moves with both ends of a range or with neither, and a fixed one with only its place."""
    without_range = {}
    for joint in urdf.joints:
        if joint.get("type") == "fixed":
            joint[:] = [child for child in joint if child.tag in ("parent", "child", "origin")]
            continue
        limit = child_of(joint, "limit")
        _drop_infinite(limit)
        lower = urdf.number(limit, "lower")
        upper = urdf.number(limit, "upper")
        if joint.get("type") in _WITH_RANGE and lower < upper:
            limit.attrib.update(lower=repr(lower), upper=repr(upper))
            continue
        limit.attrib.pop("lower", None)
        limit.attrib.pop("upper", None)
        if joint.get("type") == "floating":
            joint.remove(limit)  # a free joint takes no effort either
        if joint.get("type") in _WITH_RANGE or (lower < upper and joint.get("type") != "continuous"):
            without_range[urdf.text(joint, "name")] = joint
    hint = "make each revolute or prismatic, with a `lower` limit below its `upper`, or else continuous or fixed"
    urdf.warn(without_range, "these joints have no range that can be used, so they move without limits", hint)


def _drop_infinite(limit: Element) -> None:
    infinite = {name for name, value in limit.attrib.items() if "inf" in value.lower()}
    if infinite & {"lower", "upper"}:
        infinite |= {"lower", "upper"}
    limit.attrib = {name: value for name, value in limit.attrib.items() if name not in infinite}


def take_mimics(urdf: Urdf) -> list[Mimic]:
    """Remove the <mimic> elements, and list those that join two joints with one axis each."""
    moving = [urdf.text(joint, "name") for joint in urdf.joints if joint.get("type") in _WITH_ONE_AXIS]
    mimics = []
    without_leader = {}
    for joint in urdf.joints:
        follower = urdf.text(joint, "name")
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
            leader = urdf.text(mimic, "joint")
            if follower in moving and leader in moving and leader != follower:
                mimics.append(
                    Mimic(follower, leader, urdf.number(mimic, "multiplier", 1), urdf.number(mimic, "offset"))
                )
            else:
                without_leader[f"{follower} (after {leader})"] = mimic
    message = "these joints mimic no other joint that moves, so they move by themselves"
    urdf.warn(without_leader, message, "name a revolute, continuous or prismatic joint in <mimic>")
    return mimics


def add_mimics(spec: mujoco.MjSpec, mimics: list[Mimic]) -> None:
    """Hold each follower to its leader by an equality constraint with the follower's name."""
    for mimic in mimics:
        equality = spec.add_equality(
            name=mimic.follower,
            type=mujoco.mjtEq.mjEQ_JOINT,
            objtype=mujoco.mjtObj.mjOBJ_JOINT,
            name1=mimic.follower,
            name2=mimic.leader,
            solref=_MIMIC_SOLREF,
            solimp=_MIMIC_SOLIMP,
        )
        equality.data[:5] = [mimic.offset, mimic.multiplier, 0, 0, 0]


def add_velocity_limits(spec: mujoco.MjSpec, urdf: Urdf) -> None:
    """MuJoCo's joints have no top speed, so the model only carries the numbers, for `velocity_limits`."""
    for joint in urdf.joints:
        if joint.get("type") in _WITH_ONE_AXIS:
            velocity = urdf.number(child_of(joint, "limit"), "velocity")
            if velocity > 0:
                spec.add_numeric(name=urdf.text(joint, "name") + _VELOCITY_LIMIT, data=[velocity], size=1)


def velocity_limits(model: mujoco.MjModel) -> dict[str, float]:
    """Give the top speed, by name, of each joint for which the model's URDF states one."""
    numbers = [model.numeric(index) for index in range(model.nnumeric)]
    limits = [number for number in numbers if number.name.endswith(_VELOCITY_LIMIT)]
    return {limit.name.removesuffix(_VELOCITY_LIMIT): float(limit.data[0]) for limit in limits}
