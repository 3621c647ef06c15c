"""The first half of the proof of a `held_out` claim: what the ranges show without the env.

`validate` stops here. The compiler finishes the proof with the env's nominal values.
"""

from envspec.sections.table import SECTIONS
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant


def held_out_candidates(training: Variant, variant: Variant) -> list[Address]:
    """Find the settings and the values of a variant that may have nothing in common with training's.

    Without any, only another opponent can prove its claim.
    """
    changed = [address for address in variant.changed_addresses() if not variant.settings[address].type.is_timing]
    changed += [path for path in variant.changed_values() if path[0] in SECTIONS]
    return [address for address in changed if SECTIONS[address[0]].may_be_held_out(training, variant, address)]


def not_held_out(variant: Variant, reason: str) -> Mistake:
    """Describe a false claim, at the variant's `held_out`."""
    hint = "move a term wholly outside training's range, or remove the claim"
    return Mistake(Code.NOT_HELD_OUT, f"{variant.name} is not held out: {reason}", hint, (*variant.origin, "held_out"))
