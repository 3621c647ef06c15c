"""Finds and makes the elements of an `MjSpec`, for the edits of a scene."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from envspec.physics.elements import VISUALS, Elements, anonymous
from envspec.spec.diagnostics import Code, Mistake

MjsElement = Any
"""A body, a geom, a joint and so on of an `MjSpec`. They have no common base."""

_FREE = mujoco.mjtJoint.mjJNT_FREE
_LISTS = {"body": "bodies", "inertial": "bodies", "equality": "equalities", "mesh": "meshes"}
_IDENTITY = ("name", "id", "info", "signature")


def elements_in(spec: mujoco.MjSpec, noun: str) -> tuple[list[MjsElement], Elements]:
    """List the elements of one type, such as "geom", with their names for `select`, as a compiled model has those."""
    found = list(getattr(spec, _LISTS.get(noun, f"{noun}s")))
    named = anonymous(noun, len(found))._replace(names=[each.name for each in found])
    if noun in ("body", "inertial"):
        named = named._replace(noun="body", unglobbed=frozenset({0}))
    elif noun == "joint":
        free = [index for index, joint in enumerate(found) if joint.type == _FREE]
        named = named._replace(unglobbed=frozenset(free), aliases={found[index].parent.name: index for index in free})
    elif noun == "geom":
        visuals = {name for each in spec.tuples if each.name.endswith(VISUALS) for name in each.objname}
        named = named._replace(unglobbed=frozenset(index for index, geom in enumerate(found) if geom.name in visuals))
    elif noun == "actuator":
        named = named._replace(names=[each.name or each.target for each in found])
    return found, named


def require_new_name(spec: mujoco.MjSpec, noun: str, name: str, hint: str = "give this one another name") -> None:
    """Refuse a name that the model has already for an element of that type."""
    if getattr(spec, noun)(name) is not None:
        raise Mistake(Code.CONFLICT, f"the model has a {noun} named {name!r} already", hint, on_key=True)


def robot_roots(spec: mujoco.MjSpec, objects: Collection[str] = ()) -> list[mujoco.MjsBody]:
    """Find the world's children that are robots: those with joints in them, if any has, that are not `objects`."""
    roots = [body for body in spec.worldbody.bodies if body.name not in objects and not body.mocap]
    jointed = [body for body in roots if any(joint.type != _FREE for joint in body.find_all("joint"))]
    return jointed or roots


def free_joint_of(body: mujoco.MjsBody) -> mujoco.MjsJoint | None:
    """Find a body's own free joint."""
    return next((joint for joint in body.joints if joint.type == _FREE), None)


def couplings(model: mujoco.MjModel) -> list[int]:
    """Find the equalities by which one joint follows another, as a URDF's mimic joints do."""
    is_of_two_joints = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & (model.eq_obj2id >= 0)
    return np.flatnonzero(is_of_two_joints & model.eq_active0).tolist()


def mimic_joints(model: mujoco.MjModel) -> list[int]:
    """Find the joints that follow another."""
    return model.eq_obj1id[couplings(model)].tolist()


def reset(element: MjsElement, blank: MjsElement) -> None:
    """Give an element the values of a `blank` one. The model's own defaults are meant for the parts of its robot."""
    for name, value in plain_values(blank).items():
        setattr(element, name, value)


def plain_values(element: MjsElement) -> dict[str, object]:
    """Collect the numbers, words and lists of numbers that an element has, but for those that identify it."""
    values = {}
    for name in dir(element):
        if name.startswith("_") or name in _IDENTITY:
            continue
        value = getattr(element, name)
        if isinstance(value, np.ndarray):
            values[name] = value.tolist()
        elif isinstance(value, int | float | str) or hasattr(value, "__members__"):  # the last is one of an enum
            values[name] = value
    return values
