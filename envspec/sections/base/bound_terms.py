"""The base of the bound sections that map names to terms, such as `randomize` and `pushes`.

A variant inherits its parent's terms, and can change their distributions but not what they select. So each term is
bound only once, under the place where the spec declares it, however many variants have it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from envspec.sections.base.binding import Binding, BoundSection
from envspec.sections.base.terms import Term, TermSection
from envspec.spec.diagnostics import Findings
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Variant

BoundTerm = TypeVar("BoundTerm")


class BoundTermSection(BoundSection, ABC, Generic[Term, BoundTerm]):
    """A subclass names its front end's `section`, and implements `bind_term`."""

    section: TermSection[Term]

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        self._by_origin: dict[KeyPath, BoundTerm | None] = {}
        for variant in [binding.training, *binding.variants]:
            among = None if variant is binding.training else variant.added_terms()
            for name, (term, origin) in self.section.declarations(variant, among).items():
                if origin in self._by_origin:
                    continue
                self._by_origin[origin] = None  # stays if the term has a mistake, which is then reported once
                with findings.at(*origin):
                    self._by_origin[origin] = self.bind_term(name, term)

    @abstractmethod
    def bind_term(self, name: str, term: Term) -> BoundTerm:
        """Resolve one term against the env, for later use. A `Mistake` has a path within the term."""

    def terms(self, variant: Variant, among: Iterable[Address] | None = None) -> dict[str, BoundTerm]:
        """Find the terms of a variant's `declarations` as they are bound, without those that have a mistake."""
        declarations = self.section.declarations(variant, among)
        found = {name: self._by_origin[origin] for name, (_, origin) in declarations.items()}
        return {name: bound for name, bound in found.items() if bound is not None}

    def term_at(self, variant: Variant, address: Address) -> BoundTerm:
        """Find the term that a setting belongs to. It must have no mistake."""
        declared = variant.terms[address[:2]]
        bound = declared and self._by_origin[declared.origin]
        assert bound is not None
        return bound
