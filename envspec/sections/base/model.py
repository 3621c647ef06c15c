"""The base of a section as the front end sees it: its keys and its rules, without the env.

Variants, sweeps, `show`, `diff` and `check` work on the settings that a `Section` declares, and need no code for any
one section. Every method has a default, so a section overrides only what it needs.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

if TYPE_CHECKING:
    from envspec.kinds.scene import SceneEdit
    from envspec.sections.table import Spec
    from envspec.spec.diagnostics import Findings
    from envspec.spec.nodes import Address, KeyPath
    from envspec.spec.variants import Variant

Changes = TypeVar("Changes")


class Section(Generic[Changes]):
    """A section as the front end sees it, without the env. `Changes` is what a variant may write under its key.

    Attributes:
        key: The section's key in a spec.
        binding: The section's `BoundSection`, as "module:name". It is imported only when an env is bound.
        variant_type: The type of the section in a variant, or None if variants cannot change it.
        variant_description: What the schema and the manual say of the section in a variant.
        stays_in_nominal: Whether its settings say what the task is, and do not disturb it. `nominal` then keeps them.
    """

    key: ClassVar[str]
    binding: ClassVar[str]
    variant_type: ClassVar[object] = None
    variant_description: ClassVar[str] = ""
    stays_in_nominal: ClassVar[bool] = False

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        """Check the rules that join the section's keys, and add its distributions to training's settings.

        Args:
            spec: The validated spec.
            training: The settings of training, which this writes to.
            findings: Collects the mistakes.
        """

    def amend(self, spec: Spec, variant: Variant, changes: Changes, origin: KeyPath, findings: Findings) -> None:
        """Lay a variant's changes to this section over the settings that it inherits.

        Args:
            spec: The validated spec.
            variant: The new variant, which this writes to.
            changes: What the variant gives under the section's key.
            origin: The place of `changes` in the spec.
            findings: Collects the mistakes.
        """

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        """List the section's groups and terms. Their names may hold dots, at which a path must not be split.

        Args:
            spec: The validated spec.
            variant: The variant whose terms count.

        Returns:
            The address of each.
        """
        return ()

    def full_path(self, path: Address, variant: Variant) -> Address:
        """Complete a path that stops at a term, as a sweep's may, with the key of the term's distribution.

        Args:
            path: Keys within a variant, starting with the section's.
            variant: The variant whose terms count.

        Returns:
            The keys that lead to one value.

        Raises:
            Mistake: If the path names a term that does not exist.
        """
        return path

    def address_of(self, path: Address) -> Address:
        """Find a setting from the place where a variant writes it.

        Args:
            path: Keys within a variant that lead to a distribution.

        Returns:
            The setting's address. Its text seeds the draws, so it must never change once it is released.
        """
        return path

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """Judge, without the env, whether a setting can prove a variant's `held_out` claim.

        Args:
            training: The settings of training.
            variant: The variant that makes the claim.
            address: One of this section's settings that the variant changes.

        Returns:
            Whether the setting is on, and has no value in common with training's.
        """
        distribution = variant.distribution(address)
        trained = training.range(address) or (0, 0)
        return distribution is not None and not distribution.overlaps(trained)

    def scene_edits(self, spec: Spec, variant: Variant) -> Iterable[SceneEdit]:
        """List what the section changes in a bare model before it is compiled. The sections' order is the edits'.

        Args:
            spec: The validated spec.
            variant: Training, or a variant. One whose edits are other ones gets an env of its own.

        Returns:
            The edits, in order.
        """
        return ()

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        """Report what is bound to fail on any env. Only `validate` calls this: binding says it with the real names.

        Args:
            training: The settings of training.
            variants: Every eval variant.
            findings: Collects the mistakes.
        """
