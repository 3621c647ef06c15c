"""Warnings about terms that the model alone shows to do nothing, or something other than they seem to."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.physics import contacts
from envspec.physics.actuators import saturating_limits, tracks_a_position
from envspec.physics.elements import owners
from envspec.plan.edits import Edit
from envspec.sections.randomize.ranges import ValueRange, value_range
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.variants import Variant

FRICTION = "geom_friction"
FORCE_LIMIT = "actuator.force_limit"
_GIVE_IT_THE_CONTACT = "select both geoms with `shared: true`, raise this geom's `priority`, or draw pair.friction"

_SWITCHES = {
    "opt.gravity": ("gravity",),
    **dict.fromkeys((FRICTION, "geom_solref", "geom_solimp", "pair_friction"), ("contact", "constraint")),
    **dict.fromkeys(("dof_frictionloss", "tendon_frictionloss"), ("frictionloss", "constraint")),
    **dict.fromkeys(("dof_damping", "tendon_damping"), ("damper",)),
    **dict.fromkeys(("jnt_stiffness", "tendon_stiffness"), ("spring",)),
}
"""For some fields, the attributes of MJCF's `<flag>` that make MuJoCo ignore them."""


class DrawnField(NamedTuple):
    """One field as a variant draws it, for judging one edit.

    Attributes:
        model: None if the env has none.
        others: The variant's other edits of the field, or at least those that share a cell with that one.
        final: The field's ranges under all of the variant's edits.
    """

    model: mujoco.MjModel | None
    nominal: np.ndarray
    variant: Variant
    others: Sequence[Edit]
    final: ValueRange


def why_dead(field: DrawnField, edit: Edit) -> Mistake | None:
    """Warn, with the cause, if the model alone shows that a term can do nothing."""
    dead = f"{edit.name} is dead"
    if not field.variant.training:
        dead += f" in {field.variant.name}"

    for flag in _SWITCHES.get(edit.field, ()):
        if field.model and field.model.opt.disableflags & getattr(mujoco.mjtDisableBit, f"mjDSBL_{flag.upper()}").value:
            message = f'{dead}: the model has <flag {flag}="disable"/>'
            return Mistake(Code.DEAD_TERM, message, "enable that in the model, or remove the term")

    if edit.operation == "scale" and not np.any(value_range(field.nominal, field.variant, field.others).of(edit)):
        message = f"{dead}: it scales {edit.target}, which is zero"
        return Mistake(Code.DEAD_TERM, message, "use `set` or `add`, or give the model a value to scale")

    causes = [contacts.why_friction_is_unused(field.model, *found) for found in _contacts(field, edit)]
    if causes and all(causes):
        return Mistake(Code.DEAD_TERM, f"{dead}: {causes[0]}", _GIVE_IT_THE_CONTACT)
    return None


def why_partly_masked(field: DrawnField, edit: Edit) -> Mistake | None:
    """Warn, with the range that the contacts really get, if other geoms' friction hides an end of a term's range."""
    for touching, low, high in _contacts(field, edit):
        masked = contacts.masked_contacts(field.model, touching, low, high)
        if masked is not None:
            message = (
                f"{edit.name} draws a friction of {low[masked.geom].min():g} to {high[masked.geom].max():g}, but its "
                f"contacts get {masked.friction(low).min():g} to {masked.friction(high).max():g}: beyond that it is "
                f"outranked by {contacts.geom_names(field.model, masked.partner)}"
            )
            return Mistake(Code.DEAD_TERM, message, _GIVE_IT_THE_CONTACT)
    return None


def why_set_point_moves(field: DrawnField, edit: Edit) -> Mistake | None:
    """Warn if a term draws the gear of a servo, which tracks gear times its joint's position."""
    if edit.field != "actuator.gear":
        return None
    geared = zip(edit.cells, edit.labels, strict=True)
    servos = [label for index, label in geared if tracks_a_position(field.model, index)]
    if not servos:
        return None
    message = f"the gear moves the set point of the servo {listing(servos)}: it settles at its control over its gear"
    return Mistake(Code.AMBIGUOUS, message, "for a weaker or stronger servo, draw actuator.kp and actuator.force_limit")


def why_contacts_feel_the_same(model: mujoco.MjModel, trained: ValueRange, tested: ValueRange) -> str | None:
    """Say why a variant's ranges of `geom_friction` are new only on paper, if other geoms decide its contacts."""
    geoms, columns = np.divmod(np.flatnonzero(trained.is_apart_from(tested)), 3)
    for column in np.unique(columns):
        touching = contacts.contacts_of(model, geoms[columns == column], column)
        before = ValueRange(*(touching.friction(end[column::3]) for end in trained))
        after = ValueRange(*(touching.friction(end[column::3]) for end in tested))
        if before.is_apart_from(after).any():
            return None
    rivals = contacts.geom_names(model, touching.partner)
    why = f"it is outranked by {rivals}" if rivals else "nothing touches it with friction"
    return f"the contacts of {contacts.geom_names(model, geoms)} get a friction that training gives too, as {why}"


def why_actuators_are_as_strong(model: mujoco.MjModel, trained: ValueRange, tested: ValueRange) -> str | None:
    """Find out whether a variant's force limits are new only on paper, because another limit acts first."""
    caps = saturating_limits(model)
    before = ValueRange(*np.minimum(trained, caps))
    after = ValueRange(*np.minimum(tested, caps))
    if before.is_apart_from(after).any():
        return None
    first = int(trained.is_apart_from(tested).argmax())
    return (
        f"every force limit from {caps[first]:g} up acts alike on {owners(model, 'actuator').label(first)}, "
        "as its ctrlrange or an actuatorfrcrange allows no more"
    )


def _contacts(field: DrawnField, edit: Edit) -> list[tuple[contacts.Contacts, np.ndarray, np.ndarray]]:
    """For each kind of geom friction that a term draws: its contacts, and each geom's lowest and highest value."""
    if edit.field != FRICTION:
        return []
    low, high = field.final
    geoms, columns = np.divmod(edit.cells, 3)
    return [
        (contacts.contacts_of(field.model, geoms[columns == column], column), low[column::3], high[column::3])
        for column in np.unique(columns)
    ]
