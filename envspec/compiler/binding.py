"""A spec bound to one env: training's, or that of the variants with the same arguments."""

from collections.abc import Sequence
from typing import Any

from envspec.compiler import actions, cautions, ranges, tasks
from envspec.compiler.tables import Entry
from envspec.compiler.terms import bind_edit, bind_push
from envspec.compiler.wiring import bind_wiring
from envspec.kinds.base import Source
from envspec.plan.plan import BoundPush, Edit
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.models import Spec
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Variant


class Binding:
    def __init__(
        self, spec: Spec, source: Source, training: Variant, variants: Sequence[Variant], findings: Findings
    ) -> None:
        self.source = source
        self._bound: dict[tuple[Address, int], Any] = {}
        checked: set[tuple[Any, ...]] = set()
        for variant in [training, *variants]:
            self._bind_terms(variant, findings)
        for variant in variants:
            self._check_ranges(variant, checked, findings)
            if (noise := variant.settings.get(("actions", "noise"))) and not actions.is_continuous(source.action_space):
                findings.add(actions.needs_continuous("noise", source.action_space), noise.origin[:-1])

        if source.own_repeat != 1 and "action_repeat" not in spec.episode.model_fields_set:
            message = (
                f"the env's config asks for an action_repeat of {source.own_repeat}, which only the spec can apply"
            )
            hint = f"write `episode: {{action_repeat: {source.own_repeat}}}`, or 1 if you mean that"
            findings.add(Mistake(Code.AMBIGUOUS, message, hint, source.recipe.path))

        edits = self.edits(training)
        self.tasks = None
        with findings.at("tasks"):
            if spec.tasks and spec.tasks.source:
                self.tasks = tasks.listed_tasks(spec.tasks.source, source, [edit.field for edit in edits])
            elif spec.tasks and len(edits) == len(spec.randomize):
                terms = [(edit, spec.randomize[edit.name]) for edit in edits]
                entries = [
                    Entry(("randomize", e.name), e.width, term.distribution) for e, term in terms if term.per == "task"
                ]
                self.tasks = tasks.drawn_tasks(spec.tasks, entries)
        self.wiring = bind_wiring(spec, source, {edit.name: edit.width for edit in edits}, findings)

    def edits(self, variant: Variant) -> list[Edit]:
        """All of a variant's randomize terms by name, also those that are off."""
        return self._section(variant, "randomize")

    def pushes(self, variant: Variant) -> list[BoundPush]:
        return self._section(variant, "pushes")

    def reach(self, variant: Variant, field: str) -> ranges.Reach:
        return ranges.reach(self.source, variant, self.edits(variant), field)

    def _section(self, variant: Variant, section: str) -> list[Any]:
        found = (
            self._bound[address, id(variant.terms[address])]
            for address in sorted(variant.terms)
            if address[0] == section
        )
        return [bound for bound in found if bound]

    def _bind_terms(self, variant: Variant, findings: Findings) -> None:
        for address, term in variant.terms.items():
            if (key := (address, id(term))) not in self._bound:
                self._bound[key] = None
                with findings.at(*variant.declared_at(address)):
                    bind: Any = bind_edit if address[0] == "randomize" else bind_push
                    self._bound[key] = bind(address[1], term, self.source)

    def _check_ranges(self, variant: Variant, checked: set[tuple[Any, ...]], findings: Findings) -> None:
        by_field: dict[str, list[Edit]] = {}
        for edit in self.edits(variant):
            if variant.distribution(("randomize", edit.name)):
                by_field.setdefault(edit.field, []).append(edit)
        for edits in by_field.values():
            origins = tuple(variant.settings["randomize", edit.name].origin for edit in edits)
            if origins in checked:
                continue
            checked.add(origins)
            ranges.check_field(self.source, variant, edits, findings)
            for edit, origin in zip(edits, origins, strict=True):
                if variant.training or origin[0] == "eval":  # each value is judged where the spec gives it
                    self._caution(variant, edits, edit, origin, findings)

    def _caution(self, variant: Variant, edits: list[Edit], edit: Edit, origin: KeyPath, findings: Findings) -> None:
        source, is_declaration = self.source, origin[:-1] == variant.declared_at(("randomize", edit.name))
        cause = None
        if is_declaration or edit.field == "geom_friction":  # only friction is dead for some values and not others
            cause = cautions.why_dead(source, variant, edits, edit)
        cause = cause or cautions.why_partly_masked(source, variant, edits, edit)
        cause = cause or (source.why_period_moves(edit.field) if is_declaration else None)
        if cause := cause or (cautions.why_set_point_moves(source, edit) if is_declaration else None):
            findings.add(cause, origin)
