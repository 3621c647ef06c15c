"""The base of the sections that map names to terms, such as `randomize` and `pushes`.

A term has a structure, such as the bodies that it selects, and one or more distributions. A variant may change the
distributions, turn the term off, or add a new term. It cannot change the structure of one that it inherits.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar, cast

from envspec.errors import suggest
from envspec.sections.base.model import Section
from envspec.spec.axes import EACH, covers, is_part_key
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.drawn_terms import DrawnTerm
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Declaration, Setting, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec


Term = TypeVar("Term", bound=DrawnTerm)


class TermSection(Section[dict[str, Term | None]], ABC, Generic[Term]):
    """A section whose value maps names to terms.

    `defining_key` tells a variant's new term from a change to one whose name is misspelt.
    """

    term_type: type[Term]
    defining_key: ClassVar[str]

    @abstractmethod
    def check_term(self, term: Term, spec: Spec, is_added: bool) -> None:
        """Check the rules that join a term's keys, where it is first declared. `is_added` if a variant does that.

        A `Mistake` that this raises has a path within the term.
        """

    def open_keys(self, term: Term) -> set[str]:
        """List the keys of a term that a variant may change: its operation and its timing."""
        return {term.operation, *(timing.key for timing in term.TIMING)}

    def declarations(self, variant: Variant, among: Iterable[Address] | None = None) -> dict[str, Declaration[Term]]:
        """Find a variant's terms in this section, sorted by name, with those that are off and without faulty ones.

        `among` keeps to the terms that some addresses belong to.
        """
        addresses = variant.terms if among is None else {address[:2] for address in among}
        own = sorted(address for address in addresses if address[0] == self.key)
        found = ((address, variant.terms[address]) for address in own)
        return {address[1]: cast("Declaration[Term]", declared) for address, declared in found if declared}

    def main_addresses(self, name: str, term: Term) -> list[Address]:
        """Find the settings that turn a term on and off: its operation's, or one for each of its `parts`."""
        address = self.address_of((self.key, name, term.operation))
        return [(*address, *part) for part in term.parts]

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        for name, term in getattr(spec, self.key).items():
            with findings.at(self.key, name):
                self._declare_term(spec, training, name, term, (self.key, name))

    def amend(
        self, spec: Spec, variant: Variant, changes: dict[str, Term | None], origin: KeyPath, findings: Findings
    ) -> None:
        for name, change in changes.items():
            with findings.at(*origin, name):
                if (self.key, name) not in variant.terms:
                    self._add_term(spec, variant, name, change, (*origin, name))
                    continue
                declared = variant.terms[self.key, name]
                if declared:  # a faulty term has been reported already
                    self._change_term(variant, name, cast(Term, declared.term), change, (*origin, name))

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        named = [address for address in variant.terms if address[0] == self.key]
        for name, (term, _) in self.declarations(variant).items():
            for part in (part for part in term.parts if "." in "".join(part)):
                named += [(self.key, name, *part), (self.key, name, term.operation, *part)]
        return named

    def full_path(self, path: Address, variant: Variant) -> Address:
        if len(path) > 2 and not is_part_key(path[2]):
            return path
        if path[:2] not in variant.terms:
            hint = suggest(path[1], self._names(variant))
            raise Mistake(Code.UNKNOWN_NAME, f"{self.key} has no {path[1]!r} to sweep", hint, on_key=True)
        declared = variant.terms[path[:2]]
        # A faulty term has been reported already, so any operation will do for it.
        operation = declared.term.operation if declared else self.term_type.OPERATIONS[-1].key
        return (*path[:2], operation, *path[2:])

    def _names(self, variant: Variant) -> list[str]:
        return [name for section, name in variant.terms if section == self.key]

    def _declare_term(self, spec: Spec, variant: Variant, name: str, term: Term, origin: KeyPath) -> None:
        variant.terms[self.key, name] = None  # it stays None if it is faulty, so that naming it is no second mistake
        if term.own_axes and term.axes:
            message = "the term names its axes twice, in `axes` and by giving each a distribution"
            raise Mistake(Code.CONFLICT, message, "remove `axes`", ("axes",), on_key=True)
        if term.written_parts and not term.parts:
            noun = "element" if any(EACH in part for part in term.written_parts) else "axis"
            raise Mistake(Code.MISSING_KEY, f"every {noun} is null", "give one a distribution", (term.operation,))
        self.check_term(term, spec, is_added=not variant.training)
        variant.terms[self.key, name] = Declaration(term, origin)
        self._set_distributions(variant, name, term, term, origin)

    def _add_term(self, spec: Spec, variant: Variant, name: str, term: Term | None, origin: KeyPath) -> None:
        if term is None or not term.given(self.defining_key):
            hint = suggest(name, self._names(variant)) + ". A new one needs all of its keys"
            raise Mistake(Code.UNKNOWN_NAME, f"{self.key} has no {name!r} to change", hint, on_key=True)
        self._declare_term(spec, variant, name, term, origin)

    def _change_term(self, variant: Variant, name: str, term: Term, change: Term | None, origin: KeyPath) -> None:
        if change is not None:
            self._refuse_new_structure(term, change)
            self._set_distributions(variant, name, term, change, origin)
            self._restore_default_timing(variant, name, change)

        # A change of a part leaves the others as they are. Any other turns the whole term on or off.
        if change is None or not change.written_parts:
            is_on = change is not None and not change.is_null(term.operation)
            for address in self.main_addresses(name, term):
                variant.settings[address] = variant.settings[address]._replace(on=is_on)

    def _set_distributions(self, variant: Variant, name: str, term: Term, given: Term, origin: KeyPath) -> None:
        """`given` is the term itself, or a change of it. One distribution goes to all the parts that it covers."""
        addresses = dict(zip(term.parts, self.main_addresses(name, term), strict=True))
        written = given.written_parts
        for keys in sorted(written, key=addresses.__contains__):  # a part's own name comes after a glob, and wins
            distribution = written[keys]
            for address in (addresses[part] for part in _covered(keys, addresses)):
                if distribution:
                    place = (*origin, term.operation, *keys)
                    variant.settings[address] = Setting(distribution, place, type=term.operation_type)
                elif given is not term:
                    variant.settings[address] = variant.settings[address]._replace(on=False)

        for timing in given.TIMING:
            value = getattr(given, timing.key)
            if value:
                variant.settings[timing.at((self.key, name))] = Setting(value, (*origin, timing.key), type=timing)

    def _refuse_new_structure(self, term: Term, change: Term) -> None:
        drawn_keys = [setting_type.key for setting_type in (*term.OPERATIONS, *term.TIMING)]
        for key in sorted(change.model_fields_set - self.open_keys(term)):
            if getattr(change, key) != getattr(term, key):
                what = f"the operation from `{term.operation}` to `{key}`" if key in drawn_keys else f"`{key}`"
                hint = "turn this one off with null, and add another under a new name"
                raise Mistake(Code.VARIANT_CHANGE, f"a variant cannot change {what}", hint, (key,), on_key=True)
        parts = dict.fromkeys(term.parts)
        for keys in change.written_parts:
            if not _covered(keys, parts):
                noun = "element" if EACH in keys else "axis"
                message = f"the term has no distribution for the {noun} {keys[-1]} alone, and a variant cannot add one"
                hint = f"give each {noun} its own where the term is declared, or add another term"
                if term.has_each and EACH in keys:
                    hint = suggest(keys[-1], [part[-1] for part in parts], "elements")
                raise Mistake(Code.VARIANT_CHANGE, message, hint, (term.operation, *keys), on_key=True)

    def _restore_default_timing(self, variant: Variant, name: str, change: Term) -> None:
        for timing in change.TIMING:
            address = timing.at((self.key, name))
            if not change.is_null(timing.key) or address not in variant.settings:
                continue
            if timing.neutral is None:
                noun = self.term_type.__name__.lower()
                hint = f"give a wait, or turn the whole {noun} off with null"
                raise Mistake(Code.MISSING_KEY, f"a {noun} needs `{timing.key}`", hint, (timing.key,), on_key=True)
            default = Distribution.constant(timing.neutral)
            variant.settings[address] = variant.settings[address]._replace(distribution=default)


def _covered(keys: Address, parts: Collection[Address]) -> list[Address]:
    """Find the parts of a term that a distribution under `keys` is for. The keys of one part name only that."""
    return [keys] if keys in parts else [part for part in parts if covers(keys, part)]
