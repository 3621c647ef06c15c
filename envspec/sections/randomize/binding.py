"""Binds `randomize` to an env's arrays, judges each term's range against the nominal values, and plans its draws."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from envspec.physics.actuators import OTHER_LIMITS
from envspec.plan.edits import Attribute, Edit
from envspec.sections.base.binding import Binding, Cause, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.randomize import cautions
from envspec.sections.randomize.bound_changes import BoundChanges
from envspec.sections.randomize.cautions import FORCE_LIMIT, FRICTION, DrawnField
from envspec.sections.randomize.elements import bind_edit, require_honoured
from envspec.sections.randomize.model import (
    ADD,
    SCALE,
    SET,
    Randomization,
    RandomizeSection,
    is_set_by_training,
    lost_arguments,
)
from envspec.sections.randomize.neighbours import Neighbours
from envspec.sections.randomize.ranges import ValueRange, acts, check_field, value_range
from envspec.sections.randomize.stage import RandomizeStage, by_field
from envspec.sections.randomize.targets import named_storage
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Variant

_MANY_TERMS = 32


class BoundRandomize(BoundChanges[Randomization]):
    """Finds the cells that each term changes, and provides its draws as the source `param.TERM`."""

    section = RandomizeSection()

    def __init__(self, binding: Binding, findings: Findings) -> None:
        self._stated_nominal: dict[str, np.ndarray] = {}
        self._integer_fields: set[str] = set()
        self._root = findings.root
        super().__init__(binding, findings)
        self._trained_edits = by_field(self.edits(binding.training))
        self._trained_neighbours: dict[str, Neighbours] = {}
        self._trained_ranges: dict[str, ValueRange] = {}
        self._last_by_field: tuple[Variant | None, dict[str, list[Edit]]] = (None, {})
        self._last_ranges: tuple[Variant | None, dict[str, ValueRange]] = (None, {})
        for name, edits in self.terms(binding.training).items():
            binding.reader.provided[f"param.{name}"] = sum(edit.width for edit in edits)
        self._try_inputs(findings)
        self._judge_variants(findings)

    def bind_term(self, name: str, term: Randomization) -> list[Edit]:
        is_write_only = named_storage(str(term.target)).is_write_only
        if is_write_only:
            stated = self._stated_nominal.setdefault(str(term.target), np.array(term.nominal, float))
            if not np.array_equal(stated, np.array(term.nominal)):
                message = f"another term gives {term.target} the nominal value {stated.tolist()}"
                raise Mistake(Code.CONFLICT, message, "give both the same", ("nominal",))

        opened = self.binding.opened_env
        try:
            whole = bind_edit(name, term, opened)
        except Mistake:
            if self._ever_acts(name, term):
                raise
            whole = bind_edit(name, term, opened, takes_misfits=True)  # a variant has replaced the term's object
        edits = self._split(term, whole)
        for edit in edits:
            require_honoured(edit, opened)
        storage = edits[0].storage
        is_stated_whole = is_write_only and np.array(term.nominal).dtype.kind == "i"
        if is_stated_whole or (isinstance(storage, Attribute) and opened.holds_integers(storage.path)):
            self._integer_fields.add(edits[0].field)
        return edits

    def nominal(self, field: str) -> np.ndarray:
        """Look up all the values that an edit's field has without any draw."""
        storage = named_storage(field)
        if storage.is_write_only:
            return self._stated_nominal[field]
        if isinstance(storage, Attribute):
            return self.binding.opened_env.attribute(storage.path)
        return self.binding.opened_env.nominal(field)

    def own_values(self, edit: Edit) -> np.ndarray:
        return self.nominal(edit.field).ravel()[edit.cells] * edit.sign

    def nominal_of(self, edit: Edit) -> np.ndarray:
        """Work out the value that each of an edit's cells has while training's terms are off, in its target's sign."""
        stating = [each for each in self._neighbours(edit.field).at(edit.cells) if each.off_draw is not None]
        return value_range(self.nominal(edit.field), self._all_off, stating).of(edit).low

    @cached_property
    def _all_off(self) -> Variant:
        variant = self.binding.training.child()
        variant.turn_off((self.section.key,))
        return variant

    def final_range(self, variant: Variant, field: str) -> ValueRange:
        """Work out the range of each cell of a field, once all of the variant's terms are combined."""
        if self._last_ranges[0] is not variant:
            self._last_ranges = (variant, {})
        ranges = self._last_ranges[1]
        if field not in ranges:
            ranges[field] = self._trained_range(field)
            edits = self._near_changes(variant).get(field)
            if edits:
                ranges[field] = ranges[field].with_cells_of(edits, value_range(self.nominal(field), variant, edits))
        return ranges[field]

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        edits = self.edits(variant)
        draft.edits = tuple(edit for edit in edits if draft.uses(edit.address) or edit.acts_while_off)
        for edit in edits:  # a term that is off still has columns, since a policy may observe it
            self._draw(draft, variant, edit)
        for name, own in self.terms(variant).items():
            labels = [label for edit in own for label in edit.labels[: edit.width]]
            order = np.argsort([place for edit in own for place in edit.places[: edit.width]])
            draft.params[name] = [edit.address for edit in own]
            draft.param_orders[name] = order
            draft.param_labels[name] = [labels[index] for index in order]

        switched = set()
        for edit in draft.edits:
            if edit.operation == SET.key and (draft.used.is_shared or not variant.settings[edit.address].on):
                self._draw_switch(draft, variant, edit)
                switched.add(edit.address)

        if draft.edits:
            draft.nominal = {edit.field: self.nominal(edit.field) for edit in draft.edits}
            counts = self._shared_counts if draft.used.is_shared else self._counts([variant])
            draft.stages[self.section.key] = RandomizeStage(
                draft.edits, draft.nominal, frozenset(switched), counts, self.binding.opened_env.simulator
            )

    def compare_with_training(self, trained: Self, variant: Variant) -> list[Mistake]:
        """Find where one of training's `set`s overwrites a value in which the variant's env differs."""
        training = self.binding.training
        if variant.kwargs == training.kwargs:
            return []
        mistakes = []
        for edit in self.edits(variant):
            is_at_nominal = edit.off_draw is not None and not variant.distribution(edit.address)
            if edit.operation != SET.key or not (is_at_nominal or is_set_by_training(training, variant, edit.address)):
                continue
            before = trained.nominal(edit.field).ravel()
            after = self.nominal(edit.field).ravel()
            if before.shape != after.shape:
                continue
            changed = edit.cells[before[edit.cells] != after[edit.cells]]
            if changed.size:
                value = f"{after[changed[0]] * edit.sign:g}"
                mistakes.append(lost_arguments(variant, edit.name, edit.target, value))
        return mistakes

    def why_not_held_out(self, trained: Self, variant: Variant, addresses: list[Address]) -> str | None:
        """What counts is each cell's final range, since one term can undo what another does."""
        reason = ""
        fields = self._near_changes(variant) if trained is self else self._by_field(variant)
        for field in sorted(fields):
            before = trained.final_range(self.binding.training, field)
            after = self.final_range(variant, field)
            if before.low.shape != after.low.shape or not before.is_apart_from(after).any():
                continue
            objection = None
            if field == FRICTION:
                model = self.binding.opened_env.require_simulator(field).model
                objection = cautions.why_contacts_feel_the_same(model, before, after)
            elif field == FORCE_LIMIT and self._by_field(variant).keys().isdisjoint(OTHER_LIMITS):
                model = self.binding.opened_env.require_simulator(field).model
                objection = cautions.why_actuators_are_as_strong(model, before, after)
            if objection is None:
                return None
            reason = objection
        return reason

    def is_possible(self, variant: Variant, address: Address, value: float) -> bool:
        """It must pass as a spec's own value would. Nor may it turn a sign that training never turns.

        For an attribute, such as a length, that is all that is known of what is possible.
        """
        edit = self._edit_at(variant, address)
        trained = self._trained_distribution(variant, address)
        least = self.own_values(edit).min()
        if edit.operation == SCALE.key or (least > 0 and not edit.is_in_model):
            at_zero = -least if edit.operation == ADD.key else 0
            if value <= at_zero < trained.typical_range[0]:
                return False

        findings = Findings(self._root)
        held = variant.with_distribution(address, Distribution.constant(value))
        edits = [each for each in self._by_field(variant)[edit.field] if acts(held, each)]
        check_field(self.binding.opened_env, self.nominal(edit.field), held, edits, findings)
        return not findings.diagnostics

    def takes_whole_numbers(self, variant: Variant, address: Address) -> bool:
        edit = self._edit_at(variant, address)
        is_drawn_whole = self._trained_distribution(variant, address).is_whole
        return is_drawn_whole and not edit.is_in_model and not (self.nominal_of(edit) % 1).any()

    def is_neutral(self, variant: Variant, address: Address) -> bool:
        setting = variant.settings[address]
        low, high = setting.distribution.range
        if low != high or variant.training:
            return super().is_neutral(variant, address)
        # A variant may well draw the nominal value, as the middle of a sweep does.
        edit = self._edit_at(variant, address)
        if edit.off_draw is not None and np.allclose(edit.off_draw, low, rtol=1e-5, atol=1e-6):
            return True
        if setting.type != SET:
            return super().is_neutral(variant, address)
        return np.allclose(self.own_values(edit), low, rtol=1e-5, atol=1e-6)

    def changed_field(self, variant: Variant, address: Address) -> str | None:
        return self._edit_at(variant, address).field

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """The other terms keep their draws, and this one goes to each of its ends. A constant is turned off instead."""
        low, high = variant.settings[address].distribution.typical_range
        values: list[float | None] = [None] if low == high else [low, high]
        if low != high and not is_first:
            values.append(None)  # a variant's range may lie wholly where only its distance from nominal matters
        has_many_terms = len(self.binding.spec.randomize) > _MANY_TERMS
        edit = self._edit_at(variant, address)
        only_field = edit.field if has_many_terms else None
        masked = cautions.why_partly_masked(self._drawn_field(variant, edit), edit)
        if masked:
            cause = Cause(masked.message, masked.hint, is_known=True)
        elif self.binding.opened_env.is_bare_model:
            cause = Cause("", "does the element come into play, as a friction does only in a contact that slips?")
        else:
            cause = Cause("", "does the env read this value, or a copy that it made or resets?")
        cases = [{address: value} for value in values]
        return Experiment({}, cases, beyond_rounding=True, only_field=only_field, cause=cause)

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        edit = self._edit_at(variant, address)
        warning = cautions.why_dead(self._drawn_field(variant, edit), edit)
        if warning:
            return Cause(warning.message.removeprefix(f"{edit.name} is "), warning.hint)
        return None

    def _ever_acts(self, name: str, term: Randomization) -> bool:
        """Whether one of training's terms, or one that a variant adds, changes anything in this env."""
        addresses = self.section.main_addresses(name, term)
        is_on = any(variant.distribution(address) for variant in self.binding.variants for address in addresses)
        return is_on or term.nominal is not None

    def _trained_distribution(self, variant: Variant, address: Address) -> Distribution:
        """A term that only the variant has goes by the variant's."""
        return self.binding.training.settings.get(address, variant.settings[address]).distribution

    def _try_inputs(self, findings: Findings) -> None:
        """Give the env the nominal value of each write-only target, to see that it can take it."""
        if not self._stated_nominal:
            return
        variants = [self.binding.training, *self.binding.variants]
        places = {term.target: origin for each in variants for term, origin in self.section.declarations(each).values()}
        counts = self._counts([self.binding.training]) | self._shared_counts
        for field, nominal in self._stated_nominal.items():
            value = nominal.astype(int) if field in counts else nominal
            with findings.at(*places[field], "target"):
                self.binding.opened_env.require_input(named_storage(field), value)

    def _counts(self, variants: Sequence[Variant]) -> frozenset[str]:
        """The fields that are integers in the env, as a size or an index is, and that some variants keep whole."""
        is_whole: dict[str, bool] = {}
        for variant in variants:
            for edit in self.edits(variant):
                if edit.field in self._integer_fields:
                    distribution = variant.settings[edit.address].distribution
                    stays_whole = distribution.is_whole and (edit.off_draw is None or not (edit.off_draw % 1).any())
                    is_whole[edit.field] = is_whole.get(edit.field, True) and stays_whole
        return frozenset(field for field in is_whole if is_whole[field])

    @cached_property
    def _shared_counts(self) -> frozenset[str]:
        if not self._integer_fields:
            return frozenset()
        return self._counts([self.binding.training, *self.binding.variants])

    def _by_field(self, variant: Variant) -> dict[str, list[Edit]]:
        """The last answer is kept, as the checks ask about one variant for each of its terms."""
        if self._last_by_field[0] is not variant:
            self._last_by_field = (variant, by_field(self.edits(variant)))
        return self._last_by_field[1]

    def _near_changes(self, variant: Variant) -> dict[str, list[Edit]]:
        """By field, the edits that a variant changes or adds, with all of training's that these bear on."""
        changed = by_field(self.edits(variant, variant.changed_addresses()))
        return {field: self._neighbours(field).linked_to(edits) for field, edits in changed.items()}

    def _neighbours(self, field: str) -> Neighbours:
        if field not in self._trained_neighbours:
            edits = self._trained_edits.get(field, [])
            self._trained_neighbours[field] = Neighbours(field, self.nominal(field), edits)
        return self._trained_neighbours[field]

    def _trained_range(self, field: str) -> ValueRange:
        if field not in self._trained_ranges:
            edits = self._trained_edits.get(field, [])
            self._trained_ranges[field] = value_range(self.nominal(field), self.binding.training, edits)
        return self._trained_ranges[field]

    def _drawn_field(self, variant: Variant, edit: Edit) -> DrawnField:
        added = by_field(self.edits(variant, variant.added_terms())).get(edit.field, [])
        others = [other for other in (*self._neighbours(edit.field).at(edit.cells), *added) if other is not edit]
        simulator = self.binding.opened_env.simulator
        final = self.final_range(variant, edit.field)
        return DrawnField(simulator and simulator.model, self.nominal(edit.field), variant, others, final)

    def _judge_variants(self, findings: Findings) -> None:
        judged: set[tuple[tuple[KeyPath, bool], ...]] = set()
        for variant in self.binding.variants:
            fields = self._near_changes(variant) if self._inherits_judged_terms(variant) else self._by_field(variant)
            for field, all_edits in fields.items():
                settings = [variant.settings[edit.address] for edit in all_edits]
                written = tuple((setting.origin, setting.on) for setting in settings)
                edits = [edit for edit in all_edits if acts(variant, edit)]
                if edits and written not in judged:
                    judged.add(written)
                    check_field(self.binding.opened_env, self.nominal(field), variant, edits, findings)
                    for edit in (edit for edit in edits if variant.settings[edit.address].on):
                        self._warn(variant, edit, findings)

    def _warn(self, variant: Variant, edit: Edit, findings: Findings) -> None:
        """Each value is judged where the spec gives it, and not again in the variants that inherit it."""
        origin = variant.settings[edit.address].origin
        if not (variant.training or origin[0] == "eval"):
            return
        declared = variant.terms[edit.address[:2]]
        is_declaration = declared is not None and origin[: len(declared.origin)] == declared.origin
        if not is_declaration and edit.field != FRICTION:  # only friction is dead for some values and not for others
            return

        field = self._drawn_field(variant, edit)
        warning = cautions.why_dead(field, edit) or cautions.why_partly_masked(field, edit)
        if is_declaration:
            if isinstance(edit.storage, Attribute):
                warning = warning or self.binding.opened_env.why_period_moves(edit.storage.path)
            warning = warning or cautions.why_set_point_moves(field, edit)
        if warning:
            findings.add(warning, origin)
