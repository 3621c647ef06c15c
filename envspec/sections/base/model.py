"""The base of a section as the front end sees it: its keys and its rules, without the env.

Variants, sweeps, `show`, `diff` and `check` work on the settings that a `Section` declares, and need no code for any
one section. Every method has a default, so a section overrides only what it needs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from envspec.kinds.scene import SceneEdit
from envspec.spec.diagnostics import Findings
from envspec.spec.distributions import overlap
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.variants import Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

Changes = TypeVar("Changes")


class Section(Generic[Changes]):
    """A section as the front end sees it, without the env. `Changes` is what a variant may write under its key.

    Attributes:
        binding: The section's `BoundSection`, as "module:name". It is imported only when an env is bound.
        variant_type: The type of the section in a variant, or None if variants cannot change it.
        variant_description: What the schema and the manual say of the section in a variant.
        stays_in_nominal: Whether `nominal` keeps its settings, as they say what is to be done and disturb nothing.
        file_paths: Globs for its keys that name files, such as "objects.*.model". `Scene.locate` finds such a file.
    """

    key: ClassVar[str]
    binding: ClassVar[str]
    variant_type: ClassVar[object] = None
    variant_description: ClassVar[str] = ""
    stays_in_nominal: ClassVar[bool] = False
    file_paths: ClassVar[tuple[str, ...]] = ()

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        """Check the rules that join the section's keys, and write its distributions into training's settings."""

    def amend(self, spec: Spec, variant: Variant, changes: Changes, origin: KeyPath, findings: Findings) -> None:
        """Write a variant's changes to this section over the settings that it inherits.

        `changes` is what the variant gives under the section's key, and `origin` is their place in the spec.
        """

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        """List the addresses of its groups and terms. Their names may hold dots, at which no path is split."""
        return ()

    def full_path(self, path: Address, variant: Variant) -> Address:
        """Complete a path that stops at a term, as a sweep's may, with the key of the term's distribution.

        The path starts with the section's key. If it names a term that `variant` lacks, this raises a `Mistake`.
        """
        return path

    def address_of(self, path: Address) -> Address:
        """Find a setting's address from the keys under which a variant writes it.

        The address seeds the draws, so it must never change once it is released.
        """
        return path

    def isolate(self, variant: Variant, address: Address) -> None:
        """Turn off what keeps a setting from acting in each of a variant's episodes, as a terrain's other tiles do."""

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Judge, without the env, whether a setting that a variant changes can prove its `held_out` claim.

        It can if it is on, and has no value in common with training's.
        """
        distribution = variant.distribution(address)
        trained = training.range(address) or (0, 0)
        return distribution is not None and not overlap(distribution.range, trained)

    def scene_edits(self, spec: Spec, variant: Variant) -> Iterable[SceneEdit]:
        """List what the section changes in a bare model before it is compiled. The sections' order is the edits'.

        A variant whose edits are not training's gets an env of its own.
        """
        return ()

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        """Report what is bound to fail on any env. Only `validate` calls this: binding says it with the real names."""
