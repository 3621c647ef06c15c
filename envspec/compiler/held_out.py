"""The proof of a `held_out` claim, with the nominal values: something in the variant that training never gives."""

import numpy as np

from envspec.compiler.binding import Binding
from envspec.compiler.planning import episode_length
from envspec.compiler.ranges import Reach
from envspec.physics.contacts import contacts_of, geom_names
from envspec.spec.models import Spec
from envspec.spec.ranges import disturbed_beyond
from envspec.spec.variants import Variant


def why_not_held_out(spec: Spec, before: Binding, training: Variant, after: Binding, variant: Variant) -> str | None:
    """Return why a variant is not held out, or None if it is.

    Args:
        spec: The spec.
        before: The binding of training's env.
        training: Training's settings.
        after: The binding of the variant's env.
        variant: The variant that makes the claim.
    """
    reason = "each element's final range meets its range in training"
    # A term that the variant adds may aim at a field that training leaves nominal.
    for field in sorted({edit.field for edit in after.edits(variant)}):
        trained, tested = before.reach(training, field), after.reach(variant, field)
        if trained.low.shape != tested.low.shape or not len(cells := np.flatnonzero(_are_apart(trained, tested))):
            continue
        if field != "geom_friction":
            return None
        model, (geoms, columns) = after.source.require_simulator(field).model, np.divmod(cells, 3)
        for column in np.unique(columns):
            contacts = contacts_of(model, geoms[columns == column], column)
            felt = (Reach(*(contacts.friction(end[column::3]) for end in each)) for each in (trained, tested))
            if _are_apart(*felt).any():
                return None
            rivals = geom_names(model, contacts.partner)
            why = f"it is outranked by {rivals}" if rivals else "nothing touches it with friction"
            reason = f"the contacts of {geom_names(model, geoms)} get a friction that training gives too, as {why}"
    length = episode_length(spec, after, variant)
    for address in disturbed_beyond(training, variant):
        wait = variant.settings[*address[:2], "every"].distribution.range[0] if address[0] == "pushes" else 0
        if not length or wait < length:
            return None
        reason = f"the push {address[1]} waits {wait:g} steps or more, and episodes end after {length}"
    return reason


def _are_apart(first: Reach, second: Reach) -> np.ndarray:
    """Say for each cell whether its two ranges have no value in common, beyond rounding."""
    pairs = ((first.high, second.low), (second.high, first.low))
    return np.any([(below < above) & ~np.isclose(below, above, rtol=1e-9, atol=0) for below, above in pairs], axis=0)
