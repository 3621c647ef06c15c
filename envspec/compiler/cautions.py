"""Warnings about terms that the model alone shows to do nothing, or something other than they seem to."""

from collections.abc import Sequence

import numpy as np

from envspec.compiler.ranges import reach
from envspec.errors import listing
from envspec.kinds.base import Source
from envspec.physics import contacts
from envspec.physics.actuators import tracks_a_position
from envspec.plan.plan import Edit
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.ranges import lost_arguments
from envspec.spec.variants import Variant

_GIVE_IT_THE_CONTACT = "select both geoms with `shared: true`, raise this geom's `priority`, or draw pair.friction"


def why_dead(source: Source, variant: Variant, edits: Sequence[Edit], edit: Edit) -> Mistake | None:
    """Return the cause, where the model alone shows that a term can do nothing in a variant.

    Args:
        source: The variant's env.
        variant: The variant, or training.
        edits: Its terms, at least all those on the same field.
        edit: The term to judge.
    """
    dead = f"{edit.name} is dead" + ("" if variant.training else f" in {variant.name}")
    others = reach(source, variant, [other for other in edits if other is not edit], edit.field)
    if edit.operation == "scale" and not np.any(others.of(edit)):
        message = f"{dead}: it scales {edit.target}, which is zero"
        return Mistake(Code.DEAD_TERM, message, "use `set` or `add`, or give the model a value to scale")
    causes = [
        contacts.why_friction_is_unused(source.require_simulator(edit.target).model, *found)
        for found in _contacts(source, variant, edits, edit)
    ]
    if causes and all(causes):
        return Mistake(Code.DEAD_TERM, f"{dead}: {causes[0]}", _GIVE_IT_THE_CONTACT)
    return None


def why_partly_masked(source: Source, variant: Variant, edits: Sequence[Edit], edit: Edit) -> Mistake | None:
    """Return a warning if other geoms' friction hides the low end of a term's range. It takes what `why_dead` takes."""
    for touching, low, high in _contacts(source, variant, edits, edit):
        model = source.require_simulator(edit.target).model
        if (masked := contacts.masked_contacts(model, touching, low)) is not None:
            message = (
                f"{edit.name} draws a friction of {low[masked.geom].min():g} to {high[masked.geom].max():g}, but its "
                f"contacts get {masked.friction(low).min():g} to {masked.friction(high).max():g}: below that it is "
                f"outranked by {contacts.geom_names(model, masked.partner)}"
            )
            return Mistake(Code.DEAD_TERM, message, _GIVE_IT_THE_CONTACT)
    return None


def why_set_point_moves(source: Source, edit: Edit) -> Mistake | None:
    """Return a warning if a term draws the gear of a servo, which tracks gear times its joint's position."""
    if edit.field != "actuator.gear":
        return None
    model = source.require_simulator(edit.target).model
    servos = [label for index, label in zip(edit.cells, edit.labels, strict=True) if tracks_a_position(model, index)]
    if not servos:
        return None
    message = f"the gear moves the set point of the servo {listing(servos)}: it settles at its control over its gear"
    return Mistake(Code.AMBIGUOUS, message, "for a weaker or stronger servo, draw actuator.kp and actuator.force_limit")


def why_arguments_are_lost(training: Source, source: Source, variant: Variant, edit: Edit) -> Mistake | None:
    """Return a warning if a `set` overwrites a value in which the variant's env differs from training's."""
    before, after = (each.nominal(edit.field).ravel() for each in (training, source))
    if before.shape != after.shape or not (changed := edit.cells[before[edit.cells] != after[edit.cells]]).size:
        return None
    return lost_arguments(variant, edit.name, edit.target, f"{after[changed[0]] * edit.sign:g}")


def _contacts(
    source: Source, variant: Variant, edits: Sequence[Edit], edit: Edit
) -> list[tuple[contacts.Contacts, np.ndarray, np.ndarray]]:
    """For each kind of geom friction that a term draws: its contacts, and each geom's lowest and highest value."""
    if edit.field != "geom_friction":
        return []
    model, (low, high) = source.require_simulator(edit.target).model, reach(source, variant, edits, edit.field)
    geoms, columns = np.divmod(edit.cells, 3)
    return [
        (contacts.contacts_of(model, geoms[columns == column], column), low[column::3], high[column::3])
        for column in np.unique(columns)
    ]
