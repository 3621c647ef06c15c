"""`eval:` to named variants: the two built-in ones, `extends`, and the points of sweeps."""

import itertools
import json
import math
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from pydantic import ValidationError

from envspec.errors import suggest
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.explain import explain
from envspec.spec.fields import dump, number, shown
from envspec.spec.models import Changes, Evaluation, Spec
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.places import is_distribution
from envspec.spec.reader import MAX_DEPTH
from envspec.spec.scalars import one_line
from envspec.spec.variants import Variant, amend, turn_off

MAX_VARIANTS = 10_000
BUILT_IN = ("default", "nominal")


def derive_variants(spec: Spec, training: Variant, findings: Findings) -> dict[str, Variant]:
    """Every variant by name: the built-in ones, the other single ones, then the sweeps' points."""
    entries = dict.fromkeys(BUILT_IN, Evaluation.model_construct()) | spec.eval
    count = sum(math.prod(map(len, entry.sweep.values())) for entry in entries.values())
    if count > MAX_VARIANTS:
        message = f"the spec has more than {MAX_VARIANTS:,} variants, counting the points of its sweeps"
        findings.add(Mistake(Code.LIMIT, message, "sweep fewer values", ("eval",)))
        return {}
    family = _Family(spec, entries, training, findings)
    variants: dict[str, Variant] = {}
    for name, entry in sorted(entries.items(), key=lambda item: bool(item[1].sweep)):
        if base := family.variant(name):
            for variant in _points(base, entry, spec, findings) if entry.sweep else [base]:
                if variants.setdefault(variant.name, variant) is not variant:
                    hint = "rename one, or sweep values that differ within six digits"
                    findings.add(Mistake(Code.CONFLICT, f"two variants are named {variant.name!r}", hint), base.origin)
    return variants


class _Family:
    def __init__(self, spec: Spec, entries: dict[str, Evaluation], training: Variant, findings: Findings) -> None:
        self._spec, self._entries, self._training, self._findings = spec, entries, training, findings
        self._made: dict[str, Variant | None] = {}

    def variant(self, name: str, descendants: tuple[str, ...] = ()) -> Variant | None:
        """None if it, or an ancestor, is faulty."""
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
        parent, path = entry.extends, ("extends",)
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
        entry, origin = self._entries[name], ("eval", name)
        if name == "nominal":
            turn_off(parent := parent.derived())
        if entry.split and not self._spec.tasks:
            self._findings.add(
                Mistake(Code.CONFLICT, "the spec has no tasks to split", "add `tasks`", ("split",)), origin
            )
        variant = amend(parent, self._spec, entry, origin, self._findings)
        return replace(variant, name=name, origin=origin, held_out=entry.held_out, split=entry.split or parent.split)


class _Step(NamedTuple):
    """One value on one axis of a sweep."""

    key: str
    value: Any
    changes: Changes
    origin: KeyPath


def _points(base: Variant, entry: Evaluation, spec: Spec, findings: Findings) -> list[Variant]:
    axes: dict[Address, list[_Step]] = {}
    for key, values in entry.sweep.items():
        origin = (*base.origin, "sweep", key)
        with findings.at(*origin):
            swept = swept_by(key, base, spec)
            if swept.setting in axes:
                raise Mistake(
                    Code.CONFLICT, "the sweep already varies this setting", "keep one of the two", on_key=True
                )
            axes[swept.setting] = [_step(key, swept, value, (*origin, i), base) for i, value in enumerate(values)]
    if len(axes) < len(entry.sweep):
        return []
    points = []
    for steps in itertools.product(*axes.values()):
        variant = reduce(lambda parent, step: amend(parent, spec, step.changes, step.origin, findings), steps, base)
        name = f"{base.name}/" + ",".join(f"{step.key}={value_label(step.value)}" for step in steps)
        points.append(replace(variant, name=name, point={step.key: step.value for step in steps}))
    return points


class Swept(NamedTuple):
    """What one axis of a sweep varies."""

    setting: Address
    """The keys that lead to it within a variant."""
    parameter: str | None = None
    """`mean` or `std`, if the axis varies only that parameter of a normal distribution."""

    @property
    def address(self) -> Address:
        """Its key in `Variant.settings`, where a randomize term goes without its operation."""
        return self.setting[:2] if self.setting[0] == "randomize" else self.setting


def swept_by(key: str, base: Variant, spec: Spec) -> Swept:
    """Find what a key of a sweep varies.

    Args:
        key: The key: a randomize term's name, or a dotted path.
        base: The variant that the sweep starts from, or any of its points.
        spec: The spec that has the sweep.

    Returns:
        The setting, and the parameter of it if the key goes that deep.

    Raises:
        Mistake: If the key names no term and no section.
    """
    path = ("randomize", key) if ("randomize", key) in base.terms else _split(key, base, spec)
    if len(path) == 1 or path[0] not in Changes.model_fields or len(path) > MAX_DEPTH:
        hint = suggest(key, base.randomize, "terms") + ". A path such as actions.delay works too"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no term {key!r} to sweep", hint, on_key=True)
    if len(path) == 2 and path[0] in ("randomize", "pushes"):
        if path not in base.terms:
            hint = suggest(path[1], [name for section, name in base.terms if section == path[0]])
            raise Mistake(Code.UNKNOWN_NAME, f"{path[0]} has no {path[1]!r} to sweep", hint, on_key=True)
        if term := base.terms[path]:
            return Swept((*path, term.operation))
        return Swept((*path, "add" if path[0] == "randomize" else "force"))
    if path[-2] == "normal" and is_distribution(path[:-2], Changes):
        return Swept(path[:-2], path[-1])
    return Swept(path)


def _split(key: str, base: Variant, spec: Spec) -> Address:
    """Split a dotted path, but not within the name of a term or a group, which may hold dots too."""
    terms = [("observations", name, term.name) for name, group in spec.observations.items() for term in group.terms]
    known = [*base.terms, *terms, *(("observations", name) for name in spec.observations)]
    starts = [start for start in known if f"{key}.".startswith(".".join(start) + ".")]
    start = min(starts, key=lambda start: (-len(start), len(".".join(start))), default=())
    return (*start, *key.split(".")[sum(name.count(".") + 1 for name in start) :])


def _step(key: str, swept: Swept, value: Any, origin: KeyPath, base: Variant) -> _Step:
    index, leaf = origin[-1], value
    if isinstance(value, dict | list):
        raise Mistake(Code.WRONG_TYPE, f"a sweep takes single values, not {shown(value)}", "list numbers", (index,))
    if swept.parameter is not None:  # the normal's other keys stay
        setting = base.settings.get(swept.address)
        leaf = {"normal": (dump(setting.distribution.normal) or {} if setting else {}) | {swept.parameter: value}}
    try:
        changes = Changes.model_validate(reduce(lambda inner, name: {name: inner}, reversed(swept.setting), leaf))
    except ValidationError as error:
        first = explain(error, Changes)[0]
        raise (first.at() if first.on_key else first.at(index)) from None
    is_number = isinstance(value, str) and swept.setting[0] != "env"
    return _Step(key, number(value) if is_number else value, changes, origin)


def value_label(value: str | float | None) -> str:
    """One of a sweep's values as the names of its points spell it. The values of one axis all have different labels."""
    if isinstance(value, str):
        return one_line(value)
    return json.dumps(value) if value is None or isinstance(value, bool) else f"{value:g}"
