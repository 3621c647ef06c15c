"""The edit of each of `edits`. Their order means nothing, so no two may contradict each other."""

import math
from collections.abc import Mapping
from itertools import product

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.mujoco.scene import Scene
from envspec.physics.selection import select
from envspec.sections.scene.attributes import ORIENTATIONS, set_attribute
from envspec.sections.scene.elements import MjsElement, elements_in
from envspec.sections.scene.keys import ElementEdit
from envspec.spec.diagnostics import Code, Mistake

_ALWAYS_FROM_GEOMS = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
_HINGE_ANGLES = ("range", "ref", "springref")
_FROM_FROMTO = ("pos", *ORIENTATIONS)


def edit_elements(scene: Scene, edit: ElementEdit, earlier: Mapping[str, ElementEdit]) -> None:
    """Set the attributes of the elements that an edit selects. The `earlier` edits, by name, have been made."""
    if not edit.set:
        raise Mistake(Code.MISSING_KEY, "this sets nothing", "add an attribute, or remove the edit", ("set",))
    turns = sorted(edit.set.keys() & set(ORIENTATIONS))
    if len(turns) > 1:
        raise Mistake(Code.CONFLICT, f"{listing(turns)} each give the orientation", "keep one", ("set",))
    elements, named = elements_in(scene.spec, edit.element)
    chosen = select(named, edit.select, edit.exclude)
    for name, other in earlier.items():
        if other.element == edit.element:
            shared = [named.label(index) for index in select(named, other.select, other.exclude) if index in chosen]
            _require_agreement(edit, name, other, shared)
    chosen_elements = [elements[index] for index in chosen]
    if edit.element == "inertial":
        _write_out_inertials(scene, chosen_elements)

    for attribute, value in sorted(edit.set.items()):
        try:
            for index in chosen:
                _clear_rivals(elements[index], edit, attribute, named.label(index))
                set_attribute(elements[index], edit.element, attribute, value)
        except Mistake as mistake:
            raise mistake.at("set", attribute) from None
        if edit.element == "geom" and attribute in ("mass", "density") and not any(map(_weighs, chosen_elements)):
            message = "this changes nothing, as the bodies of these geoms each have an <inertial>"
            scene.warnings.append(Mistake(Code.DEAD_TERM, message, "write `element: inertial`", ("set", attribute)))
        if any(_looks_like_radians(element, edit.element, attribute) for element in chosen_elements):
            message = "the model's file gives angles in degrees, so these are degrees too"
            hint = "if they are radians, multiply them by 57.296"
            scene.warnings.append(Mistake(Code.AMBIGUOUS, message, hint, ("set", attribute)))


def _require_agreement(edit: ElementEdit, name: str, other: ElementEdit, shared: list[str]) -> None:
    for (attribute, value), (rival, rival_value) in product(edit.set.items(), other.set.items()):
        is_same_quantity = attribute == rival or {attribute, rival} <= set(ORIENTATIONS)
        if shared and is_same_quantity and (attribute, value) != (rival, rival_value):
            message = f"`{name}` gives {listing(shared, 5)} another `{rival}`, and edits have no order"
            raise Mistake(Code.CONFLICT, message, "`exclude` them from one edit", ("set", attribute), on_key=True)


def _write_out_inertials(scene: Scene, bodies: list[mujoco.MjsBody]) -> None:
    """Give each body an <inertial> with the values that it has, so that those which the edit leaves out stay."""
    if scene.spec.compiler.inertiafromgeom == _ALWAYS_FROM_GEOMS:
        message = 'the model has inertiafromgeom="true", so MuJoCo ignores each <inertial>'
        raise Mistake(Code.CONFLICT, message, "set the `mass` or the `density` of the geoms", ("element",))
    implicit = [body for body in bodies if not body.explicitinertial]
    if not implicit:
        return
    model = scene.compiled()
    for body in implicit:
        own = model.body(body.name or scene.spec.bodies.index(body))
        body.mass = own.mass.item()
        body.ipos = own.ipos
        body.iquat = own.iquat
        body.inertia = own.inertia
        body.explicitinertial = True


def _clear_rivals(element: MjsElement, edit: ElementEdit, attribute: str, label: str) -> None:
    """Where two attributes give one quantity, MuJoCo would let the model's own win over the edit, or refuse both."""
    if edit.element == "geom" and attribute == "density" and "mass" not in edit.set:
        element.mass = math.nan
    elif edit.element == "inertial" and attribute == "diaginertia":
        element.fullinertia[0] = math.nan
    elif edit.element == "inertial" and attribute == "fullinertia":
        element.inertia = [0, 0, 0]
        element.iquat = [1, 0, 0, 0]
    elif edit.element in ("geom", "site") and attribute == "fromto":
        element.pos = [0, 0, 0]
    elif edit.element in ("geom", "site") and attribute in _FROM_FROMTO and not math.isnan(element.fromto[0]):
        raise Mistake(Code.CONFLICT, f"{label} is placed by `fromto`", "set `fromto` instead", on_key=True)


def _weighs(geom: mujoco.MjsGeom) -> bool:
    return not geom.parent.explicitinertial or geom.compiler.inertiafromgeom == _ALWAYS_FROM_GEOMS


def _looks_like_radians(element: MjsElement, noun: str, attribute: str) -> bool:
    if attribute == "euler":
        angles = (element.ialt if noun == "inertial" else element.alt).euler
    elif noun == "joint" and attribute in _HINGE_ANGLES and element.type != mujoco.mjtJoint.mjJNT_SLIDE:
        angles = getattr(element, attribute)
    else:
        return False
    return bool(element.compiler.degree) and 0 < np.abs(angles).max() < 3.2
