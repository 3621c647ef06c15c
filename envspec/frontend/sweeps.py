"""Reads the axes of a sweep. Each value on an axis becomes the changes that a variant would write for it."""

import json
from typing import NamedTuple

from pydantic import ValidationError

from envspec.errors import suggest
from envspec.frontend.explain import explain
from envspec.frontend.file_paths import names_a_file, without_shared_folder
from envspec.frontend.places import is_distribution, model_at
from envspec.frontend.reader import MAX_DEPTH
from envspec.sections.table import BARE_TERMS, SECTIONS, Changes, Evaluation, Spec
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.fields import Model, dump, number, shown
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.scalars import one_line
from envspec.spec.variants import SweptValue, Variant

_TAKE_WORDS = ("env", "scene")  # under the other keys, any text is a number in quotes


class SweepStep(NamedTuple):
    """One value on the axis `key` of a sweep, with what a variant would write to get it, and its place in the spec."""

    key: str
    value: SweptValue
    changes: Changes
    origin: KeyPath


class Swept(NamedTuple):
    """What one axis of a sweep varies: the value at `path` in a variant, or one `parameter` of its distribution.

    A parameter is given as in ("normal", "std").
    """

    path: Address
    parameter: tuple[str, str] | None = None

    @property
    def address(self) -> Address:
        """Its key in `Variant.settings`."""
        section = SECTIONS.get(self.path[0])
        return section.address_of(self.path) if section else self.path


def sweep_axes(base: Variant, entry: Evaluation, spec: Spec, findings: Findings) -> list[list[SweepStep]] | None:
    """Read the values of each axis of a sweep that starts from `base`. None if an axis has a mistake."""
    axes: dict[Address, list[SweepStep]] = {}
    for key, values in entry.sweep.items():
        origin = (*base.origin, "sweep", key)
        with findings.at(*origin):
            swept = swept_by(key, base, spec)
            if swept.path in axes:
                hint = "keep one of the two"
                raise Mistake(Code.CONFLICT, "the sweep already varies this setting", hint, on_key=True)
            axes[swept.path] = [_step(key, swept, value, (*origin, i), base) for i, value in enumerate(values)]
            if names_a_file(swept.path) and None not in values:
                labels = without_shared_folder(values)
                axes[swept.path] = [step._replace(value=labels[i]) for i, step in enumerate(axes[swept.path])]
    return list(axes.values()) if len(axes) == len(entry.sweep) else None


def swept_by(key: str, base: Variant, spec: Spec) -> Swept:
    """Find what a key of a sweep varies. `base` is the variant that the sweep starts from, or any of its points."""
    path = (BARE_TERMS, key) if (BARE_TERMS, key) in base.terms else _split(key, base, spec)
    if len(path) == 1 or path[0] not in Changes.model_fields or len(path) > MAX_DEPTH:
        terms = sorted(name for section, name in base.terms if section == BARE_TERMS)
        hint = suggest(key, terms, "terms") + ". A path such as actions.delay works too"
        raise Mistake(Code.UNKNOWN_NAME, f"there is no term {key!r} to sweep", hint, on_key=True)
    if path[0] in SECTIONS:
        path = SECTIONS[path[0]].full_path(path, base)
    if is_distribution(path[:-2], Changes) and model_at(Distribution, path[-2:-1]):
        return Swept(path[:-2], (path[-2], path[-1]))
    return Swept(path)


def value_label(value: SweptValue) -> str:
    """Spell a sweep's value as the names of its points do. Two values of an axis with one text are refused."""
    if isinstance(value, str):
        return one_line(value)
    return json.dumps(value) if value is None or isinstance(value, bool) else f"{value:g}"


def _split(key: str, base: Variant, spec: Spec) -> Address:
    """Split a dotted path, but not within the name of a term or a group, which may hold dots too."""
    known = [part for section in SECTIONS.values() for part in section.named_parts(spec, base)]
    starts = [start for start in known if f"{key}.".startswith(".".join(start) + ".")]
    start = min(starts, key=lambda start: (-len(start), len(".".join(start))), default=())
    return (*start, *key.split(".")[sum(name.count(".") + 1 for name in start) :])


def _step(key: str, swept: Swept, value: SweptValue, origin: KeyPath, base: Variant) -> SweepStep:
    index = origin[-1]
    if isinstance(value, dict | list):
        raise Mistake(Code.WRONG_TYPE, f"a sweep takes single values, not {shown(value)}", "list numbers", (index,))

    written: object = value
    if swept.parameter:  # the distribution's other parameters stay
        family, parameter = swept.parameter
        setting = base.settings.get(swept.address)
        inherited = getattr(setting.distribution, family) if setting else None
        others = dump(inherited) if isinstance(inherited, Model) else {}
        written = {family: others | {parameter: value}}
    for name in reversed(swept.path):
        written = {name: written}

    try:
        changes = Changes.model_validate(written)
    except ValidationError as error:
        first = explain(error, Changes)[0]
        raise (first.at() if first.on_key else first.at(index)) from None
    is_quoted_number = isinstance(value, str) and swept.path[0] not in _TAKE_WORDS
    return SweepStep(key, number(value) if is_quoted_number else value, changes, origin)
