"""The base of the bound sections whose terms set, scale or add to cells of an array: `randomize` and `start`."""

from collections.abc import Iterable

from envspec.plan.edits import Edit
from envspec.sections.base.bound_terms import BoundTermSection
from envspec.sections.base.terms import Term
from envspec.sections.randomize.model import SET
from envspec.sections.randomize.stage import switch_of
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant


class BoundChanges(BoundTermSection[Term, list[Edit]]):
    """A section whose terms each `set`, `scale` or `add` to some cells."""

    def edits(self, variant: Variant, among: Iterable[Address] | None = None) -> list[Edit]:
        """List the edits of a variant's `terms`, also of those that are off, sorted by the terms' names."""
        return [edit for edits in self.terms(variant, among).values() for edit in edits]

    def draws_when_off(self, variant: Variant, address: Address) -> dict[Address, float]:
        if variant.settings[address].type == SET:
            return {switch_of(address): 0.0}
        return super().draws_when_off(variant, address)

    def _inherits_judged_terms(self, variant: Variant) -> bool:
        """Whether training's terms are judged in this env before a variant's, so that only its changes need to be."""
        first = self.binding.variants[0]
        return variant is not first and not first.changed_addresses()

    def _edit_at(self, variant: Variant, address: Address) -> Edit:
        return next(edit for edit in self.term_at(variant, address) if edit.address == address)
