"""A whole spec, bound and proved: the compiler's entry point."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from envspec.compiler import ranges
from envspec.compiler.binding import Binding
from envspec.compiler.planning import Needs, make_plan
from envspec.errors import EnvspecError, listing, suggest
from envspec.plan.changes import layout_changes
from envspec.plan.plan import Plan
from envspec.sources import open_source
from envspec.sources.base import Recipe, Source
from envspec.spec.diagnostics import Code, Findings, Mistake, SpecError
from envspec.spec.document import Document
from envspec.spec.fields import dump
from envspec.spec.ranges import is_disturbed_beyond, not_held_out
from envspec.spec.variants import Variant


class Program:
    def __init__(self, document: Document) -> None:
        """Raises `SpecError` with every mistake that binding finds."""
        self.document, self.spec, self.training = document, document.spec, document.training
        # Training without its train-only wrappers, which is what they are compared with.
        self.bare_training = replace(self.training, name="evaluation", training=False)
        self.training_and_variants = [self.training, *document.variants.values()]
        self._all = [self.training, self.bare_training, *document.variants.values()]
        findings = Findings(document.root, document.warnings)
        users: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            users.setdefault(self._env_key(variant), []).append(variant)
        self._bindings: dict[Hashable, Binding] = {}
        for key, variants in users.items():
            self._bindings[key] = self._bind(variants, findings)
            self._require_training_layout(variants[0], findings)
        for variant in document.variants.values():
            if variant.held_out and not self._is_held_out(variant):
                findings.add(not_held_out(variant, "each element's final range meets its range in training"))
        findings.raise_errors()
        self.warnings = findings.diagnostics
        self.layout = self.binding(self.training).wiring.layout
        self._needs: dict[Hashable, Needs] = {}

    def variant(self, name: str) -> Variant:
        variants = self.document.variants
        if not isinstance(name, str):
            raise EnvspecError(f'the variant comes first, by name, as in make_eval("default", 8); got {name!r}')
        if name not in variants:
            points = [point for point, variant in variants.items() if variant.sweep == name]
            if points:
                raise EnvspecError(f"{name!r} is a sweep; name one of its points: {listing(points)}")
            raise EnvspecError(f"there is no variant {name!r}; {suggest(name, variants, 'variants')}")
        return variants[name]

    def variant_or_training(self, name: str | None) -> Variant:
        return self.training if name is None else self.variant(name)

    def binding(self, variant: Variant) -> Binding:
        return self._bindings[self._env_key(variant)]

    def source(self, variant: Variant) -> Source:
        return self.binding(variant).source

    def plan(self, variant: Variant) -> Plan:
        """The leanest plan: it has only the stages that this variant uses."""
        return make_plan(self.spec, self.binding(variant), variant, Needs.of([variant], shared=False))

    def family_plan(self, variant: Variant) -> Plan:
        """A plan that differs from those of its `family` in its values alone. Its rewards are raw."""
        family = self.family(variant)
        if family not in self._needs:
            self._needs[family] = Needs.of(self._families[family], shared=True)
        return make_plan(self.spec, self.binding(variant), variant, self._needs[family])

    def family(self, variant: Variant) -> Hashable:
        """Equal for variants with the same env and the same terms, whatever their values and whichever are on."""
        added = {address: term for layer in variant.terms.maps[:-1] for address, term in layer.items()}
        forms = {
            address: {key: value for key, value in dump(term).items() if not isinstance(value, dict)}
            | {"": term.operation}
            for address, term in added.items()
        }
        return self._env_key(variant), json.dumps(sorted(forms.items()), sort_keys=True)

    @cached_property
    def _families(self) -> dict[Hashable, list[Variant]]:
        families: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            families.setdefault(self.family(variant), []).append(variant)
        return families

    def _env_key(self, variant: Variant) -> Hashable:
        has_extra_wrappers = variant.training and any(wrapper.train_only for wrapper in self.spec.wrappers)
        return json.dumps(variant.kwargs, sort_keys=True), has_extra_wrappers

    def _bind(self, variants: list[Variant], findings: Findings) -> Binding:
        first = variants[0]
        wrappers = tuple(
            (i, wrapper) for i, wrapper in enumerate(self.spec.wrappers) if first.training or not wrapper.train_only
        )
        recipe = Recipe(self.spec.env.model_copy(update={"kwargs": first.kwargs}), wrappers, self.document.folders)
        try:
            source = open_source(recipe)
        except Mistake as mistake:
            findings.add(mistake if first.kwargs == self.training.kwargs else mistake.at(*_kwargs_origin(first)))
            raise SpecError(findings.diagnostics) from mistake.__cause__
        try:
            return Binding(self.spec, source, self.training, variants, findings)
        finally:
            source.close()

    def _require_training_layout(self, variant: Variant, findings: Findings) -> None:
        layouts = [self.binding(each).wiring.layout for each in (self.training, variant)]
        changes = layout_changes(*layouts)
        dtypes = [[group.dtype for group in layout.groups] for layout in layouts]
        if changes or dtypes[0] != dtypes[1]:
            culprits = [index for index, wrapper in enumerate(self.spec.wrappers) if wrapper.train_only]
            same_arguments = variant.kwargs == self.training.kwargs
            path = ("wrappers", culprits[0], "train_only") if same_arguments else _kwargs_origin(variant)
            message = f"{variant.name} has another layout than training: {'; '.join(changes) or 'the dtypes differ'}"
            hint = "a policy must see the same slots in both; put this change in a spec of its own"
            findings.add(Mistake(Code.VARIANT_CHANGE, message, hint, path))
            findings.raise_errors()

    def _is_held_out(self, variant: Variant) -> bool:
        before, after = self.binding(self.training), self.binding(variant)
        # A term that the variant adds may aim at a field that training leaves nominal.
        fields = {edit.field for edit in after.edits(variant)}
        pairs = ((before.reach(self.training, field), after.reach(variant, field)) for field in fields)
        return any(ranges.are_disjoint(*pair) for pair in pairs) or is_disturbed_beyond(self.training, variant)


def _kwargs_origin(variant: Variant) -> tuple[str | int, ...]:
    swept = [key for key in variant.point if key.startswith("env.")]
    return (*variant.origin, "sweep", swept[0]) if swept else (*variant.origin, "env", "kwargs")
