"""Training and each eval variant as one flat table of settings.

Everything that a variant may change is a setting with a path, so deriving, comparing and sweeping are all dict work.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from envspec.errors import suggest
from envspec.spec import rules
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution, Range
from envspec.spec.models import OPERATIONS, ActionCorruption, Changes, Corruption, Push, Randomization, Spec
from envspec.spec.nodes import Address, KeyPath

NEUTRAL = {"scale": 1.0, "add": 0.0}
_DRAWN_KEYS = {"randomize": OPERATIONS, "pushes": ("force", "velocity", "every", "duration")}


class Setting(NamedTuple):
    distribution: Distribution
    origin: KeyPath  # where the spec gives it
    on: bool = True


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    settings: ChainMap[Address, Setting]
    terms: ChainMap[Address, Any]  # each Randomization and Push as it was first declared, also when it is off
    kwargs: dict[str, Any]
    length: int | None
    split: Literal["train", "test"] = "train"
    training: bool = False
    held_out: bool = False
    origin: KeyPath = ()
    point: dict[str, Any] = field(default_factory=dict)  # of a sweep

    @property
    def randomize(self) -> dict[str, Randomization]:
        return {name: self.terms[kind, name] for kind, name in sorted(self.terms) if kind == "randomize"}

    @property
    def pushes(self) -> dict[str, Push]:
        return {name: self.terms[kind, name] for kind, name in sorted(self.terms) if kind == "pushes"}

    @property
    def sweep(self) -> str | None:
        return str(self.origin[1]) if self.point else None

    def distribution(self, address: Address) -> Distribution | None:
        setting = self.settings.get(address)
        return setting.distribution if setting and setting.on else None

    def declared_at(self, address: Address) -> KeyPath:
        """Where the term or push at `address` got its target and selection."""
        first = address if address[0] == "randomize" else (*address, "every")
        return next(layer[first] for layer in reversed(self.settings.maps) if first in layer).origin[:-1]

    def range(self, address: Address, operation: str = "add") -> Range | None:
        """What a setting can draw, also when it is off. None for a `set` that is off: that needs the model."""
        if distribution := self.distribution(address):
            return distribution.range
        return (NEUTRAL[operation],) * 2 if operation in NEUTRAL else None

    def derived(self, **changes: Any) -> Variant:
        """A child with a layer of its own to write to."""
        return replace(self, settings=self.settings.new_child(), terms=self.terms.new_child(), **changes)


def is_schedule(address: Address) -> bool:
    """A push's timing stays when the push is off."""
    return address[0] == "pushes" and address[2] in ("every", "duration")


def training_variant(spec: Spec, findings: Findings) -> Variant:
    variant = Variant("train", ChainMap(), ChainMap(), spec.env.kwargs, spec.episode.length, training=True)
    for section in _DRAWN_KEYS:
        for name, term in getattr(spec, section).items():
            with findings.at(section, name):
                _declare(variant, spec, (section, name), term, (section, name))
    for group_name, group in spec.observations.items():
        for index, term in enumerate(group.terms):
            origin = ("observations", group_name, "terms", index)
            _corrupt(variant, ("observations", group_name, term.name), term, origin)
    _corrupt(variant, ("actions",), spec.actions, ("actions",))
    return variant


def amend(parent: Variant, spec: Spec, changes: Changes, origin: KeyPath, findings: Findings) -> Variant:
    """The parent with a variant's changes, or one value of a sweep, laid over it."""
    variant = parent.derived()
    for section in ("randomize", "pushes", "observations", "actions"):
        if section in changes.model_fields_set and getattr(changes, section) is None:
            turn_off(variant, (section,))
    for section in _DRAWN_KEYS:
        for name, term in (getattr(changes, section) or {}).items():
            with findings.at(*origin, section, name):
                _amend_term(variant, spec, (section, name), term, (*origin, section, name))
    for address, corruption in _corruptions(spec, changes, origin, findings):
        if corruption is None:
            turn_off(variant, address)
        else:
            _corrupt(variant, address, corruption, (*origin, *address))
    if changes.actions and changes.actions.delay and spec.actions.mask:
        findings.add(rules.mask_conflict("a delay"), (*origin, "actions", "delay"))
    if _gives(changes, "episode", "length"):
        variant = replace(variant, length=changes.episode.length if changes.episode else None)
    if _gives(changes, "env", "kwargs"):
        kwargs = changes.env.kwargs if changes.env else None
        variant = replace(variant, kwargs={} if kwargs is None else _merge_kwargs(parent.kwargs, kwargs))
    return variant


def turn_off(variant: Variant, prefix: Address = ()) -> None:
    addresses = [prefix] if prefix in variant.settings else [a for a in variant.settings if a[: len(prefix)] == prefix]
    for address in addresses:
        if not is_schedule(address):
            variant.settings[address] = variant.settings[address]._replace(on=False)


def _gives(changes: Changes, section: str, key: str) -> bool:
    """A null section stands for a null key."""
    part = getattr(changes, section)
    return section in changes.model_fields_set and (part is None or key in part.model_fields_set)


def _declare(variant: Variant, spec: Spec, address: Address, term: Randomization | Push, origin: KeyPath) -> None:
    variant.terms[address] = None  # stays None if the term is faulty, so that naming it is no second mistake
    if isinstance(term, Randomization):
        rules.check_randomization(term, spec, added=not variant.training)
    else:
        rules.check_push(term)
    variant.terms[address] = term
    _set_draws(variant, address, term, origin)


def _amend_term(variant: Variant, spec: Spec, address: Address, change: Any, origin: KeyPath) -> None:
    section, name = address
    if address not in variant.terms:
        if change is None or not change.given("target" if section == "randomize" else "select"):
            known = [known for kind, known in variant.terms if kind == section]
            hint = suggest(name, known) + ". A new one needs all of its keys"
            raise Mistake(Code.UNKNOWN_NAME, f"{section} has no {name!r} to change", hint, on_key=True)
        _declare(variant, spec, address, change, origin)
    elif term := variant.terms[address]:
        main = address if section == "randomize" else (*address, term.operation)
        if change is not None:
            _refuse_new_structure(term, change, _DRAWN_KEYS[section])
            _set_draws(variant, address, change, origin)
            _remove_nulls(variant, address, change)
        is_off = change is None or (term.operation in change.model_fields_set and not change.given(term.operation))
        variant.settings[main] = variant.settings[main]._replace(on=not is_off)


def _refuse_new_structure(term: Any, change: Any, drawn_keys: tuple[str, ...]) -> None:
    open_keys = {term.operation, "every", *(["duration"] if term.operation == "force" else [])}
    for key in sorted(change.model_fields_set - open_keys):
        if getattr(change, key) != getattr(term, key):
            what = f"the operation from `{term.operation}` to `{key}`" if key in drawn_keys else f"`{key}`"
            hint = "turn this one off with null, and add another under a new name"
            raise Mistake(Code.VARIANT_CHANGE, f"a variant cannot change {what}", hint, (key,), on_key=True)


def _remove_nulls(variant: Variant, address: Address, change: Any) -> None:
    nulls = {key for key in change.model_fields_set if not change.given(key)}
    if "every" in nulls:
        hint = "give a wait, or turn the whole push off with null"
        raise Mistake(Code.MISSING_KEY, "a push needs `every`", hint, ("every",), on_key=True)
    if "duration" in nulls and (setting := variant.settings.get((*address, "duration"))):
        variant.settings[*address, "duration"] = setting._replace(distribution=Distribution.constant(1.0))


def _set_draws(variant: Variant, address: Address, term: Any, origin: KeyPath) -> None:
    for key in term.given(*_DRAWN_KEYS[address[0]]):
        setting = Setting(getattr(term, key), (*origin, key))
        variant.settings[address if address[0] == "randomize" else (*address, key)] = setting


def _corrupt(variant: Variant, address: Address, corruption: Corruption | ActionCorruption, origin: KeyPath) -> None:
    for key in corruption.model_fields_set & Corruption.model_fields.keys():
        value = getattr(corruption, key)
        if value is not None:
            distribution = Distribution.constant(value) if key == "dropout" else value
            variant.settings[*address, key] = Setting(distribution, (*origin, key))
        elif (*address, key) in variant.settings:
            turn_off(variant, (*address, key))


def _corruptions(spec: Spec, changes: Changes, origin: KeyPath, findings: Findings) -> Iterator[tuple[Address, Any]]:
    def exists(name: str, known: list[str], noun: str, *path: str) -> bool:
        if name not in known:
            hint = suggest(name, known, f"{noun}s") if known else "list the terms under the spec's own `observations`"
            mistake = Mistake(Code.UNKNOWN_NAME, f"there is no {noun} {name!r}", hint, on_key=True)
            findings.add(mistake, (*origin, "observations", *path, name))
        return name in known

    for group, terms in (changes.observations or {}).items():
        if not exists(group, list(spec.observations), "group"):
            continue
        if terms is None:
            yield ("observations", group), None
        for name, corruption in (terms or {}).items():
            if exists(name, [term.name for term in spec.observations[group].terms], "term", group):
                yield ("observations", group, name), corruption
    if changes.actions:
        yield ("actions",), changes.actions


def _merge_kwargs(base: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in new.items():
        if value is None and key in base:
            del merged[key]
        else:
            both_map = isinstance(value, dict) and isinstance(base.get(key), dict)
            merged[key] = _merge_kwargs(base[key], value) if both_map else value
    return dict(sorted(merged.items()))


def differences(old: Variant, new: Variant) -> dict[str, tuple[str, str]]:
    """Each value that differs, by its dotted path, as the old and the new text."""

    def texts(variant: Variant) -> dict[str, str]:
        drawn = {".".join(address): str(s.distribution) for address, s in variant.settings.items() if s.on}
        kwargs = {f"env.kwargs.{key}": repr(value) for key, value in variant.kwargs.items()}
        return drawn | kwargs | {"episode.length": str(variant.length or "default")}

    before, after = texts(old), texts(new)
    paths = sorted(path for path in before | after if before.get(path) != after.get(path))
    absent = {path: "default" if path.startswith("env.") else "off" for path in paths}
    return {path: (before.get(path, absent[path]), after.get(path, absent[path])) for path in paths}
