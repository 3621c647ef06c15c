"""A whole spec, bound and proved: the compiler's entry point."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from envspec.compiler import cautions
from envspec.compiler.binding import Binding
from envspec.compiler.held_out import why_not_held_out
from envspec.compiler.planning import Needs, make_plan
from envspec.errors import EnvspecError, listing, suggest
from envspec.kinds import open_source
from envspec.kinds.base import Recipe, Source
from envspec.plan.changes import layout_changes
from envspec.plan.plan import Plan
from envspec.spec.diagnostics import Code, Findings, Mistake, SpecError
from envspec.spec.document import Document
from envspec.spec.fields import dump
from envspec.spec.nodes import KeyPath
from envspec.spec.ranges import arguments_origin, is_set_by_training, not_held_out
from envspec.spec.variants import Variant

_MOST_BINDINGS = 4  # besides training's. Each holds a model, and a sweep of `env.kwargs` has one for each point.


class Program:
    def __init__(self, document: Document) -> None:
        """Raises `SpecError` with every mistake that binding finds."""
        self.document, self.spec, self.training = document, document.spec, document.training
        # Training without its train-only wrappers, which is what they are compared with.
        self.bare_training = replace(self.training, name="evaluation", training=False)
        self.training_and_variants = [self.training, *document.variants.values()]
        self._all = [self.training, self.bare_training, *document.variants.values()]
        findings = Findings(document.root, document.warnings)
        self._users: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            self._users.setdefault(self.env_key(variant), []).append(variant)
        self._training_binding: Binding | None = None
        self._bindings: dict[Hashable, Binding] = {}
        for variants in self._users.values():
            self._binding(variants[0], findings)
            self._require_training_layout(variants[0], findings)
            for variant in variants:
                self._compare_with_training(variant, findings)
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
        """Return the spec bound to a variant's env. One that has not been asked for lately is bound again."""
        return self._binding(variant, None)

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

    def family(self, variant: Variant) -> tuple[Hashable, str]:
        """Equal for variants with the same env and the same terms, whatever their values and whichever are on."""
        added = {address: term for layer in variant.terms.maps[:-1] for address, term in layer.items()}
        forms = {
            address: {key: value for key, value in dump(term).items() if not isinstance(value, dict)}
            | {"": term.operation}
            for address, term in added.items()
        }
        return self.env_key(variant), json.dumps(sorted(forms.items()), sort_keys=True)

    @cached_property
    def _families(self) -> dict[Hashable, list[Variant]]:
        families: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            families.setdefault(self.family(variant), []).append(variant)
        return families

    def env_key(self, variant: Variant) -> Hashable:
        """Equal for variants whose envs are made alike."""
        has_extra_wrappers = variant.training and any(wrapper.train_only for wrapper in self.spec.wrappers)
        return json.dumps(variant.kwargs, sort_keys=True), has_extra_wrappers, self._length_for_wrappers(variant)

    def _length_for_wrappers(self, variant: Variant) -> int | None:
        """Gymnasium's wrappers may read the time limit when they are made."""
        return variant.length if self.spec.wrappers and self.spec.env.kind == "gymnasium" else None

    def _binding(self, variant: Variant, findings: Findings | None) -> Binding:
        key = self.env_key(variant)
        if self._training_binding and self._users[key][0].training:
            return self._training_binding
        binding = self._bindings.pop(key, None) or self._bind(
            self._users[key], findings or Findings(self.document.root)
        )
        if self._training_binding is None:
            self._training_binding = binding
        else:
            self._bindings[key] = binding
            if len(self._bindings) > _MOST_BINDINGS:
                del self._bindings[next(iter(self._bindings))]
        return binding

    def _bind(self, variants: list[Variant], findings: Findings) -> Binding:
        first, spec = variants[0], self.spec
        wrappers = tuple(
            (i, wrapper) for i, wrapper in enumerate(spec.wrappers) if first.training or not wrapper.train_only
        )
        env = spec.env.model_copy(update={"kwargs": first.kwargs})
        recipe = Recipe(
            env, wrappers, self.document.folders, self._length_for_wrappers(first), spec.episode.action_repeat
        )
        try:
            source = open_source(recipe)
        except Mistake as mistake:
            findings.add(mistake if first.kwargs == self.training.kwargs else mistake.at(*arguments_origin(first)))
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
            culprits = [
                ("wrappers", i, "train_only") for i, wrapper in enumerate(self.spec.wrappers) if wrapper.train_only
            ]
            path: KeyPath = culprits[0] if culprits else (*variant.origin, "episode", "length")
            path = path if variant.kwargs == self.training.kwargs else arguments_origin(variant)
            message = f"{variant.name} has another layout than training: {'; '.join(changes) or 'the dtypes differ'}"
            hint = "a policy must see the same slots in both; put this change in a spec of its own"
            findings.add(Mistake(Code.VARIANT_CHANGE, message, hint, path))
            findings.raise_errors()

    def _compare_with_training(self, variant: Variant, findings: Findings) -> None:
        before, after = self.binding(self.training), self.binding(variant)
        if variant.held_out and (reason := why_not_held_out(self.spec, before, self.training, after, variant)):
            findings.add(not_held_out(variant, reason))
        for edit in after.edits(variant) if variant.kwargs != self.training.kwargs else ():
            is_overwritten = is_set_by_training(self.training, variant, edit.name)
            if is_overwritten and (
                cause := cautions.why_arguments_are_lost(before.source, after.source, variant, edit)
            ):
                findings.add(cause)
        before.source.close()  # a question about a term that the variant adds may have opened it again
