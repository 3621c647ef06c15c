"""Turns a spec into the settings of training and of each variant: the two built-in ones, `extends`, and sweeps.

Each section declares its own settings, and applies a variant's changes to them. This module only decides which
changes are laid over which parent.
"""

import itertools
import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace

from envspec.errors import suggest
from envspec.frontend.reader import MAX_DEPTH
from envspec.frontend.sweeps import sweep_axes, value_label
from envspec.kinds.keys import RANDOM_OPPONENT
from envspec.kinds.table import GAME_KIND, MODEL_KIND
from envspec.sections.scene.model import SUBSTEPS
from envspec.sections.table import SECTIONS, Changes, Evaluation, Spec
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.nodes import KeyPath
from envspec.spec.variants import Value, Variant

MAX_VARIANTS = 10_000
BUILT_IN = ("default", "nominal")


def training_variant(spec: Spec, findings: Findings) -> Variant:
    """Let each section check its keys, and declare the settings of training."""
    env = spec.env
    training = Variant("train", ChainMap(), ChainMap(), env.kwargs, spec.episode.length, env.opponent, training=True)
    for section in SECTIONS.values():
        section.declare(spec, training, findings)
    return training


def derive_variants(spec: Spec, training: Variant, findings: Findings) -> dict[str, Variant]:
    """Derive every eval variant from training: the built-in ones, the other single ones, and then the sweeps' points.

    A variant with a faulty ancestor is left out.
    """
    entries = dict.fromkeys(BUILT_IN, Evaluation.model_construct()) | spec.eval
    count = sum(math.prod(map(len, entry.sweep.values())) for entry in entries.values())
    if count > MAX_VARIANTS:
        message = f"the spec has more than {MAX_VARIANTS:,} variants, counting the points of its sweeps"
        findings.add(Mistake(Code.LIMIT, message, "sweep fewer values", ("eval",)))
        return {}

    ancestry = _Ancestry(spec, entries, training, findings)
    variants: dict[str, Variant] = {}
    for name, entry in sorted(entries.items(), key=lambda item: bool(item[1].sweep)):
        base = ancestry.variant(name)
        if not base:
            continue
        for variant in _points(base, entry, spec, findings) if entry.sweep else [base]:
            if variants.setdefault(variant.name, variant) is not variant:
                hint = "rename one, or sweep values that differ within six digits"
                findings.add(Mistake(Code.CONFLICT, f"two variants are named {variant.name!r}", hint), base.origin)
    return variants


class _Ancestry:
    """Makes each variant once, after the one that it extends."""

    def __init__(self, spec: Spec, entries: dict[str, Evaluation], training: Variant, findings: Findings) -> None:
        self._spec = spec
        self._entries = entries
        self._training = training
        self._findings = findings
        self._made: dict[str, Variant | None] = {}

    def variant(self, name: str, descendants: tuple[str, ...] = ()) -> Variant | None:
        """Make a variant once, or give None if it or an ancestor is faulty. `descendants` are waiting for it."""
        if name not in self._made:
            parent = None
            with self._findings.at("eval", name):
                parent = self._parent(name, (*descendants, name))
            self._made[name] = self._child(name, parent) if parent else None
        return self._made[name]

    def _parent(self, name: str, line: tuple[str, ...]) -> Variant | None:
        entry = self._entries[name]
        if name in BUILT_IN and (entry.sweep or entry.extends != "default"):
            key = "sweep" if entry.sweep else "extends"
            raise Mistake(Code.VARIANT_CHANGE, f"{name} cannot have `{key}`", "give this variant another name", (key,))
        if name == "default":
            return replace(self._training, training=False, split="test")

        parent = entry.extends
        path = ("extends",)
        if parent not in self._entries:
            hint = suggest(parent, self._entries, "variants")
            raise Mistake(Code.UNKNOWN_NAME, f"there is no variant {parent!r}", hint, path)
        if parent in line:
            message = f"the variants extend each other: {' -> '.join([*line[line.index(parent) :], parent])}"
            raise Mistake(Code.CYCLE, message, "let one of them extend default or nominal", path)
        if self._entries[parent].sweep and parent not in BUILT_IN:
            raise Mistake(Code.CONFLICT, f"{parent!r} is a sweep", "extend a single variant", path)

        found = self.variant(parent, line) if len(line) < MAX_DEPTH else None
        if len(line) >= MAX_DEPTH or (found and len(found.settings.maps) > MAX_DEPTH):
            message = f"more than {MAX_DEPTH} variants extend each other"
            self._findings.add(Mistake(Code.LIMIT, message, f"shorten the chain that {name!r} is in", ("eval",)))
            return None
        return found

    def _child(self, name: str, parent: Variant) -> Variant:
        entry = self._entries[name]
        origin = ("eval", name)
        if name == "nominal":
            parent = parent.child()
            for key, section in SECTIONS.items():
                if not section.stays_in_nominal:
                    parent.turn_off((key,))
        if entry.split and not self._spec.tasks:
            mistake = Mistake(Code.CONFLICT, "the spec has no tasks to split", "add `tasks`", ("split",))
            self._findings.add(mistake, origin)
        variant = _amended(parent, self._spec, entry, origin, self._findings)
        return replace(variant, name=name, origin=origin, held_out=entry.held_out, split=entry.split or parent.split)


def _points(base: Variant, entry: Evaluation, spec: Spec, findings: Findings) -> list[Variant]:
    """One variant for each combination of a sweep's values."""
    axes = sweep_axes(base, entry, spec, findings)
    if axes is None:
        return []
    points = []
    for steps in itertools.product(*axes):
        variant = base
        for step in steps:
            variant = _amended(variant, spec, step.changes, step.origin, findings)
        name = f"{base.name}/" + ",".join(f"{step.key}={value_label(step.value)}" for step in steps)
        points.append(replace(variant, name=name, point={step.key: step.value for step in steps}))
    return points


def _amended(parent: Variant, spec: Spec, changes: Changes, origin: KeyPath, findings: Findings) -> Variant:
    """The parent with a variant's changes, or one value of a sweep, laid over it."""
    variant = parent.child()
    for key, section in SECTIONS.items():
        if not section.variant_type or key not in changes.model_fields_set:
            continue
        if changes.is_null(key):
            variant.turn_off((key,))
            variant.remove_values((key,), (*origin, key))
        else:
            section.amend(spec, variant, getattr(changes, key), (*origin, key), findings)

    # For these, null stands for the default, and a null section for a null key.
    if changes.is_null("episode") or (changes.episode and "length" in changes.episode.model_fields_set):
        variant = replace(variant, length=changes.episode.length if changes.episode else None)
    if changes.is_null("env") or (changes.env and "kwargs" in changes.env.model_fields_set):
        kwargs = {}
        if changes.env and changes.env.kwargs is not None:
            kwargs = _merged_arguments(parent.kwargs, changes.env.kwargs)
        variant = replace(variant, kwargs=kwargs)
    if changes.is_null("env") or (changes.env and "opponent" in changes.env.model_fields_set):
        variant = replace(variant, opponent=(changes.env and changes.env.opponent) or RANDOM_OPPONENT)
        if changes.env and spec.env.kind != GAME_KIND:
            mistake = Mistake(Code.CONFLICT, f"only `kind: {GAME_KIND}` has an opponent", "remove it", on_key=True)
            findings.add(mistake, (*origin, "env", "opponent"))
    if changes.is_null("env") or (changes.env and "substeps" in changes.env.model_fields_set):
        place = (*origin, *SUBSTEPS)
        if spec.env.kind == MODEL_KIND:
            variant.values[SUBSTEPS] = Value((changes.env and changes.env.substeps) or spec.env.substeps, place)
        elif changes.env:
            findings.add(Mistake(Code.CONFLICT, f"only `kind: {MODEL_KIND}` has substeps", "remove it", place, True))
    return variant


def _merged_arguments(inherited: Mapping[str, object], new: Mapping[str, object]) -> dict[str, object]:
    merged = dict(inherited)
    for key, value in new.items():
        old = inherited.get(key)
        if value is None and key in inherited:
            del merged[key]
        elif isinstance(value, dict) and isinstance(old, dict):
            merged[key] = _merged_arguments(old, value)
        else:
            merged[key] = value
    return dict(sorted(merged.items()))
