"""The compiler's entry point: a whole spec, bound to each env that it makes, with its claims proved."""

import json
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from envspec.compiler.binding import bind
from envspec.compiler.planning import make_plan
from envspec.compiler.robot import with_measured_controls
from envspec.errors import EnvspecError, listing, suggest
from envspec.frontend.document import Document
from envspec.frontend.held_out import held_out_candidates, not_held_out
from envspec.kinds.base import OpenedEnv
from envspec.kinds.making import open_env
from envspec.kinds.recipe import Recipe
from envspec.kinds.scene import SceneEdit, scene_identity
from envspec.layout.changes import fingerprint_changes, shortened
from envspec.layout.layout import Layout
from envspec.layout.robot_changes import robot_changes
from envspec.plan.plan import Plan
from envspec.sections.base.binding import Binding
from envspec.sections.base.draft import UsedSettings
from envspec.sections.scene.model import SUBSTEPS, TIMESTEP, another_period
from envspec.sections.table import SECTIONS
from envspec.spec.diagnostics import Code, Findings, Mistake, SpecError
from envspec.spec.nodes import KeyPath
from envspec.spec.variants import Variant, arguments_origin

_MOST_BINDINGS = 4  # besides training's. Each holds a model, and a sweep of `env.kwargs` has one for each point.


class Program:
    """A spec that is known to fit its env. It makes the plan of training and of each variant.

    Attributes:
        bare_training: Training without its `train_only` wrappers, which is what those are compared with.
    """

    def __init__(self, document: Document) -> None:
        """Make each different env once, and bind the spec to it. A `SpecError` has every mistake that this finds."""
        self.document = document
        self.spec = document.spec
        self.training = document.training
        self.kind = self.spec.env.runs_as
        self.bare_training = replace(self.training, name="evaluation", training=False)
        self.training_and_variants = [self.training, *document.variants.values()]
        self._all = [self.training, self.bare_training, *document.variants.values()]

        self._variants_by_env: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            self._variants_by_env.setdefault(self.env_key(variant), []).append(variant)

        self._training_binding: Binding | None = None
        self._recent_bindings: dict[Hashable, Binding] = {}
        self._model_hashes: dict[Hashable, str | None] = {}
        self._used_by_family: dict[Hashable, UsedSettings] = {}
        self._unplayable: dict[str, Mistake] = {}

        findings = Findings(document.root, document.warnings, document.overrides)
        for variants in self._variants_by_env.values():
            tested = self._binding(variants[0], findings)
            trained = self.binding(self.training)
            self._require_training_layout(variants[0], findings)
            for variant in variants:
                self._compare_with_training(trained, tested, variant, findings)
        findings.raise_errors()
        self.warnings = findings.diagnostics
        self.layout = self.binding(self.training).wiring.layout

    @cached_property
    def layout_for_robot(self) -> Layout:
        """The layout for a runtime, a graph or a package. It takes a step of the env to be sure of its controls."""
        if not self.layout.robot:
            return self.layout
        return replace(self.layout, robot=with_measured_controls(self.layout.robot, self.opened_env(self.training)))

    def variant(self, name: str) -> Variant:
        """Look up an eval variant by the name that a user has given."""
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
        """Look up an eval variant, or training for None."""
        return self.training if name is None else self.variant(name)

    def binding(self, variant: Variant) -> Binding:
        """Get the spec as it is bound to a variant's env. One that has not been asked for lately is bound again."""
        return self._binding(variant, None)

    def opened_env(self, variant: Variant) -> OpenedEnv:
        """Get a variant's env, as its kind has opened it."""
        return self.binding(variant).opened_env

    def plan(self, variant: Variant) -> Plan:
        """Make the leanest plan of a variant, which has only the stages that it uses."""
        self._require_playable(variant)
        return make_plan(self.binding(variant), variant, UsedSettings.of([variant], is_shared=False))

    def family_plan(self, variant: Variant) -> Plan:
        """Make a plan that differs from its `family`'s others only in its values, so that they share a compilation.

        Its rewards are raw.
        """
        self._require_playable(variant)
        family = self.family(variant)
        if family not in self._used_by_family:
            self._used_by_family[family] = UsedSettings.of(self._families[family], is_shared=True)
        return make_plan(self.binding(variant), variant, self._used_by_family[family])

    def family(self, variant: Variant) -> tuple[Hashable, str]:
        """Tell which variants can share one compiled plan.

        The pair is equal for variants with the same env (its first part) and the same terms (its second), whatever
        their values and whichever of them are on.
        """
        added = {address: declared.term.structure() for address, declared in variant.added_terms().items() if declared}
        return self.env_key(variant), json.dumps(sorted(added.items()), sort_keys=True)

    def env_key(self, variant: Variant) -> Hashable:
        """Return a value that is equal for variants whose envs are made alike, so that they can share one."""
        has_extra_wrappers = variant.training and any(wrapper.train_only for wrapper in self.spec.wrappers)
        arguments = json.dumps(variant.kwargs, sort_keys=True)
        edits = self._scene(variant)
        scene = scene_identity(edits) if edits else None
        length = self._length_for_wrappers(variant)
        return arguments, variant.opponent, has_extra_wrappers, length, scene, variant.value(SUBSTEPS)

    def _scene(self, variant: Variant) -> tuple[SceneEdit, ...]:
        return tuple(edit for section in SECTIONS.values() for edit in section.scene_edits(self.spec, variant))

    @cached_property
    def _families(self) -> dict[Hashable, list[Variant]]:
        families: dict[Hashable, list[Variant]] = {}
        for variant in self._all:
            families.setdefault(self.family(variant), []).append(variant)
        return families

    def _require_playable(self, variant: Variant) -> None:
        """Its results would be training's under another name. The rest of the spec is sound, and may be used."""
        mistake = self._unplayable.get(variant.name)
        if mistake:
            raise EnvspecError(f"{variant.name} cannot be played: {mistake.message}; {mistake.hint}")

    def _length_for_wrappers(self, variant: Variant) -> int | None:
        return variant.length if self.spec.wrappers and self.kind.wrappers_read_time_limit else None

    def _binding(self, variant: Variant, findings: Findings | None) -> Binding:
        key = self.env_key(variant)
        variants = self._variants_by_env[key]
        if variants[0].training:
            self._training_binding = self._training_binding or self._bind(variants, findings)
            return self._training_binding

        # The dict keeps the order of use, so the first entry is the one that was needed longest ago.
        binding = self._recent_bindings.pop(key, None) or self._bind(variants, findings)
        self._recent_bindings[key] = binding
        if len(self._recent_bindings) > _MOST_BINDINGS:
            del self._recent_bindings[next(iter(self._recent_bindings))]
        return binding

    def _bind(self, variants: list[Variant], findings: Findings | None) -> Binding:
        findings = findings or Findings(self.document.root)
        first = variants[0]
        spec = self.spec
        if first.value(SUBSTEPS) != self.training.value(SUBSTEPS):  # the sections read it from the spec
            spec = spec.model_copy(update={"env": spec.env.model_copy(update={"substeps": first.value(SUBSTEPS)})})
        recipe = Recipe(
            env=spec.env.model_copy(update={"kwargs": first.kwargs, "opponent": first.opponent}),
            wrappers=tuple((i, each) for i, each in enumerate(spec.wrappers) if first.training or not each.train_only),
            folders=self.document.folders,
            length=self._length_for_wrappers(first),
            action_repeat=spec.episode.action_repeat,
            model_file=self.document.model_file,
            scene=self._scene(first),
        )
        try:
            opened = open_env(recipe)
        except Mistake as mistake:
            findings.add(self._at_its_cause(mistake, first))
            raise SpecError(findings.diagnostics) from mistake.__cause__
        for warning in opened.warnings:
            findings.add(warning)
        try:
            self._require_same_model(first, opened)
            return bind(spec, opened, self.training, variants, findings, self._training_binding)
        except SpecError:
            if self._scene(first) == self._scene(self.training):
                raise
            message = f"the spec fits training's model, and not the one that {first.name} makes"
            hint = "let the selectors in the other errors match in both, as a glob can; for a mesh, turn sizes off here"
            findings.add(Mistake(Code.VARIANT_CHANGE, message, hint, self._why_env_differs(first), on_key=True))
            raise SpecError(findings.diagnostics) from None
        finally:
            opened.close()

    def _require_same_model(self, variant: Variant, opened: OpenedEnv) -> None:
        """An env that is bound again reads its files again. It must not then play another robot than the rest do."""
        loaded = self._model_hashes.setdefault(self.env_key(variant), opened.model_hash)
        if self.document.model_file and opened.model_hash != loaded:
            raise EnvspecError(
                f"a file of the model of {variant.name} has changed since the spec was loaded; load the spec again"
            )

    def _at_its_cause(self, mistake: Mistake, variant: Variant) -> Mistake:
        """Training's env has been made, so a variant's fails because of what the variant changes."""
        if mistake.path[:1] == ("eval",):  # as that of its own scene edit is
            return mistake
        if variant.opponent != self.training.opponent:
            return mistake.at(*arguments_origin(variant, "opponent"))
        if variant.kwargs != self.training.kwargs:
            return mistake.at(*arguments_origin(variant, "kwargs"))
        if self._scene(variant) != self._scene(self.training):
            return Mistake(mistake.code, f"in {variant.name}, {mistake.message}", mistake.hint, mistake.path)
        return mistake

    def _require_training_layout(self, variant: Variant, findings: Findings) -> None:
        if variant.training:
            return
        trained = self.binding(self.training).wiring.layout
        tested = self.binding(variant).wiring.layout
        if trained.period_us != tested.period_us and {SUBSTEPS, TIMESTEP} & set(variant.changed_values()):
            findings.add(another_period(self.training, variant))
            findings.raise_errors()
        changes = fingerprint_changes(trained, tested)
        if not changes:  # its model may have other gears and gains, but each slot must stay with its element
            with_own_robot = replace(tested, robot=self.binding(variant).robot)
            changes = shortened(robot_changes(trained, with_own_robot).moved)
        if changes or [group.dtype for group in trained.groups] != [group.dtype for group in tested.groups]:
            message = f"{variant.name} has another layout than training: {'; '.join(changes) or 'the dtypes differ'}"
            hint = "a policy must see the same slots in both; put this change in a spec of its own"
            findings.add(Mistake(Code.VARIANT_CHANGE, message, hint, self._why_env_differs(variant)))
            findings.raise_errors()

    def _why_env_differs(self, variant: Variant) -> KeyPath:
        """The key that gives a variant another env than training's."""
        if variant.kwargs != self.training.kwargs:
            return arguments_origin(variant)
        edits = self._scene(variant)
        trained = self._scene(self.training)
        if edits != trained:
            own = [edit.origin for edit in edits if edit not in trained and edit.origin[0] == "eval"]
            return own[0] if own else variant.origin
        for index, wrapper in enumerate(self.spec.wrappers):
            if wrapper.train_only:
                return ("wrappers", index, "train_only")
        return (*variant.origin, "episode", "length")

    def _compare_with_training(self, trained: Binding, tested: Binding, variant: Variant, findings: Findings) -> None:
        reason = variant.held_out and self._why_not_held_out(trained, tested, variant)
        if reason:
            findings.add(not_held_out(variant, reason))
        for key, section in tested.sections.items():
            for mistake in section.compare_with_training(trained.sections[key], variant):
                findings.add(mistake)
                self._unplayable[variant.name] = mistake
        trained.opened_env.close()  # a question about a term that the variant adds may have opened it again

    def _why_not_held_out(self, trained: Binding, tested: Binding, variant: Variant) -> str | None:
        """The claim is true if any one section proves it, or the opponent is another one."""
        if variant.opponent != self.training.opponent:
            return None
        candidates = held_out_candidates(self.training, variant)
        reason = "each element's final range meets its range in training"
        for key, section in tested.sections.items():
            own = [address for address in candidates if address[0] == key]
            objection = section.why_not_held_out(trained.sections[key], variant, own)
            if objection is None:
                return None
            reason = objection or reason
        return reason
