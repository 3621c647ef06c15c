"""The edit of `edits`. Their order means nothing, so no two may give one attribute of an element different values."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from envspec.kinds.mujoco.scene import Scene
from envspec.physics.selection import select
from envspec.sections.scene.attributes import ORIENTATIONS, set_attribute
from envspec.sections.scene.elements import MjsElement, elements_in
from envspec.sections.scene.keys import AttributeValue, ElementEdit
from envspec.spec.diagnostics import Code, Mistake

_HINGE_ANGLES = ("range", "ref", "springref")
_FROM_FROMTO = ("pos", *ORIENTATIONS)

Written = dict[tuple[str, int, str], tuple[str, str, AttributeValue]]
"""For an element's type, its index and a quantity: the edit that has set it, the attribute and the value."""


def edit_elements(scene: Scene, edits: Mapping[str, ElementEdit]) -> None:
    """Set the attributes of the elements that each edit selects."""
    written: Written = {}
    # An <inertial> starts from what the body's geoms weigh, so theirs come first.
    for name, edit in sorted(edits.items(), key=lambda item: (item[1].element == "inertial", item[0])):
        try:
            _edit(scene, name, edit, written)
        except Mistake as mistake:
            raise mistake.at(name, *mistake.path) from None


def _edit(scene: Scene, name: str, edit: ElementEdit, written: Written) -> None:
    if not edit.set:
        raise Mistake(Code.MISSING_KEY, "this sets nothing", "add an attribute, or remove the edit", ("set",))
    elements, named = elements_in(scene.spec, edit.element)
    chosen = select(named, edit.select, edit.exclude)
    if edit.element == "inertial":
        _write_out_inertials(scene, [elements[index] for index in chosen], edit)

    for attribute, value in sorted(edit.set.items()):
        quantity = "orientation" if attribute in ORIENTATIONS else attribute
        try:
            for index in chosen:
                other, *earlier = written.setdefault((edit.element, index, quantity), (name, attribute, value))
                if earlier != [attribute, value]:
                    message = f"`{other}` gives {named.label(index)} another {quantity}, and edits have no order"
                    raise Mistake(Code.CONFLICT, message, "`exclude` it from one of them", on_key=True)
                _clear_rivals(elements[index], edit, attribute, named.label(index))
                set_attribute(elements[index], edit.element, attribute, value)
        except Mistake as mistake:
            raise mistake.at("set", attribute) from None
        if any(_looks_like_radians(elements[index], edit.element, attribute) for index in chosen):
            message = "the model's file gives angles in degrees, so these are degrees too"
            hint = "if they are radians, multiply them by 57.296"
            scene.warnings.append(Mistake(Code.AMBIGUOUS, message, hint, (name, "set", attribute)))


def _write_out_inertials(scene: Scene, bodies: list[mujoco.MjsBody], edit: ElementEdit) -> None:
    """Give each body an <inertial> with the values that it has, so that those which the edit leaves out stay."""
    if scene.spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE:
        message = 'the model has inertiafromgeom="true", so MuJoCo ignores each <inertial>'
        raise Mistake(Code.CONFLICT, message, "set the `mass` or the `density` of the geoms", ("element",))
    implicit = [body for body in bodies if not body.explicitinertial]
    if "mass" in edit.set and edit.set.keys() & {"diaginertia", "fullinertia"} and "pos" in edit.set:
        compiled = None  # nothing is left out, and the model may need this edit to compile at all
    else:
        compiled = scene.compiled() if implicit else None
    for body in implicit:
        if compiled:
            own = compiled.body(body.name or scene.spec.bodies.index(body))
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


def _looks_like_radians(element: MjsElement, noun: str, attribute: str) -> bool:
    if attribute == "euler":
        angles = (element.ialt if noun == "inertial" else element.alt).euler
    elif noun == "joint" and attribute in _HINGE_ANGLES and element.type != mujoco.mjtJoint.mjJNT_SLIDE:
        angles = getattr(element, attribute)
    else:
        return False
    return bool(element.compiler.degree) and 0 < np.abs(angles).max() < 3.2
