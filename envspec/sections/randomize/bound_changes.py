"""The base of the bound sections whose terms set, scale or add to cells of an array: `randomize` and `start`."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from envspec.plan.edits import Edit
from envspec.resolving.parts import NOMINAL, nominal_draws, places_by_part
from envspec.sections.base.bound_terms import BoundTermSection
from envspec.sections.base.draft import PlanDraft
from envspec.sections.base.terms import Term
from envspec.sections.randomize.model import SET, ChangesSection
from envspec.sections.randomize.stage import switch_of
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant
from envspec.types import Array


class BoundChanges(BoundTermSection[Term, list[Edit]]):
    """A section whose terms each `set`, `scale` or `add` to some cells."""

    section: ChangesSection[Term]

    @abstractmethod
    def own_values(self, edit: Edit) -> np.ndarray:
        """Look up the value that each of an edit's cells has without any term."""

    def edits(self, variant: Variant, among: Iterable[Address] | None = None) -> list[Edit]:
        """List the edits of a variant's `terms`, also of those that are off, sorted by the terms' names."""
        return [edit for edits in self.terms(variant, among).values() for edit in edits]

    def neutral_draw(self, variant: Variant, address: Address) -> Array | float:
        """It is what the term draws while it is off."""
        if variant.settings[address].type.is_timing:
            return super().neutral_draw(variant, address)
        return self.draw_while_off(self._edit_at(variant, address))

    def draw_while_off(self, edit: Edit) -> np.ndarray:
        """Find what an edit draws while it is off: its term's `nominal`, or else what changes nothing."""
        return self._unchanging_draw(edit) if edit.off_draw is None else edit.off_draw

    def draws_when_off(self, variant: Variant, address: Address) -> dict[Address, float]:
        """They leave out the term's `nominal` too, as `check` compares with the bare env."""
        if variant.settings[address].type == SET:
            return {switch_of(address): 0.0}
        return super().draws_when_off(variant, address)

    def _split(self, term: Term, whole: Edit) -> list[Edit]:
        """Make an edit for each of a term's distributions, from one that has all the cells that the term selects."""
        by_part = places_by_part(term, whole.labels)
        edits = []
        for part, address in zip(term.parts, self.section.main_addresses(whole.name, term), strict=True):
            places = by_part[part].tolist()
            labels = tuple(whole.labels[place] for place in places)
            edits.append(
                replace(whole, address=address, cells=whole.cells[places], labels=labels, places=tuple(places))
            )
        return self._with_off_draws(term, edits)

    def _with_off_draws(self, term: Term, edits: list[Edit]) -> list[Edit]:
        """An element that a `nominal` by name leaves out stays as it is without the term."""
        stated = self.section.stated_draw(term)
        if stated is None:
            return edits
        unchanging = [np.broadcast_to(self._unchanging_draw(edit), len(edit.cells)) for edit in edits]
        together = nominal_draws(stated, [label for edit in edits for label in edit.labels], np.concatenate(unchanging))
        starts = np.cumsum([len(edit.cells) for edit in edits[:-1]], dtype=int)

        found = []
        for edit, draws in zip(edits, np.split(together, starts), strict=True):
            if edit.shared and np.ptp(draws) > 0:
                message = "the term is `shared`, so its elements have one draw, and these differ"
                raise Mistake(Code.CONFLICT, message, "write one number", (NOMINAL,))
            found.append(replace(edit, off_draw=draws[: edit.width]))
        return found

    def _unchanging_draw(self, edit: Edit) -> np.ndarray:
        """The draws that change nothing. A shared `set` comes nearest to that with its cells' mean."""
        if edit.operation != SET.key:
            return np.full(edit.width, float(edit.operation == "scale"))
        values = self.own_values(edit)
        return values.mean(keepdims=True) if edit.shared else values

    def _draw(self, draft: PlanDraft, variant: Variant, edit: Edit) -> None:
        """Add an edit's columns to a plan, also if it is off."""
        distribution = variant.distribution(edit.address) or self.draw_while_off(edit)
        draft.draw(edit.address, edit.width, distribution, per="episode")
        if getattr(variant.term_at(edit.address), "per", None) == "env":
            draft.lasting.add(edit.address)

    def _draw_switch(self, draft: PlanDraft, variant: Variant, edit: Edit) -> None:
        while_off = 0.0 if edit.off_draw is None else -1.0
        switch = 1.0 if variant.settings[edit.address].on else while_off
        draft.draw(switch_of(edit.address), 1, Distribution.constant(switch), per="episode")

    def _inherits_judged_terms(self, variant: Variant) -> bool:
        """Whether training's terms are judged in this env before a variant's, so that only its changes need to be."""
        first = self.binding.variants[0]
        return variant is not first and not first.changed_addresses()

    def _edit_at(self, variant: Variant, address: Address) -> Edit:
        return next(edit for edit in self.term_at(variant, address) if edit.address == address)
