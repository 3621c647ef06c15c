"""The base of a term that draws something, such as one push."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from envspec.errors import listing
from envspec.spec.axes import EACH, Parts, axis_of, parts_of
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Model, dump
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.settings import SettingType

RARE = "It acts only in rare states, so `envspec check` accepts that it sees no effect."


class DrawnTerm(Model):
    """A term with exactly one of several operations, each of which takes a distribution."""

    OPERATIONS: ClassVar[tuple[SettingType, ...]]
    TIMING: ClassVar[tuple[SettingType, ...]] = ()
    if TYPE_CHECKING:
        rare: bool
        select: tuple[str | int, ...] | None
        axes: tuple[str | int, ...] | None

    @property
    def operation_type(self) -> SettingType:
        return next(operation for operation in self.OPERATIONS if self.given(operation.key))

    @property
    def operation(self) -> str:
        """The key of the operation that the term has."""
        return self.operation_type.key

    @property
    def written_parts(self) -> Parts:
        """What the term's operation has, with the parts that are null. It is empty if the term has no operation."""
        given = self.given(*(operation.key for operation in self.OPERATIONS))
        return parts_of(getattr(self, given[0])) if given else {}

    @property
    def parts(self) -> list[Address]:
        """The keys that lead from the term's operation to each of its distributions."""
        return [part for part, distribution in self.written_parts.items() if distribution]

    @property
    def has_each(self) -> bool:
        """Whether some of its distributions go by element."""
        return any(EACH in part for part in self.parts)

    @property
    def own_axes(self) -> tuple[str, ...]:
        """The keys of the axes that have distributions of their own."""
        return tuple(dict.fromkeys(part[0] for part in self.parts if part and part[0] != EACH))

    @property
    def axis_parts(self) -> list[Address]:
        """The keys that lead from the term's operation to each of `own_axes`. Without any, one empty path does."""
        return [(axis,) for axis in self.own_axes] or [()]

    def patterns_under(self, axis: Address) -> list[str]:
        """List the names and globs that `each` has at one of `axis_parts`."""
        return [part[-1] for part in self.parts if part[:-1] == (*axis, EACH)]

    @property
    def chosen_axes(self) -> tuple[str | int, ...] | None:
        """The axes that the term names in either way, or None if it names none."""
        return self.axes or tuple(map(axis_of, self.own_axes)) or None

    def axis_path(self, index: int) -> KeyPath:
        """Find the keys within the term that name the axis at this position of `chosen_axes`."""
        return (self.operation, self.own_axes[index]) if self.own_axes else ("axes", index)

    def check_axes(self, known: Sequence[str | int]) -> None:
        """Raise a `Mistake` at the first axis that the term names and cannot have."""
        for index, axis in enumerate(self.chosen_axes or ()):
            if axis not in known:
                hint = f"use {listing(known)}"
                raise Mistake(Code.UNKNOWN_NAME, f"there is no axis {axis!r}", hint, self.axis_path(index))

    def structure(self) -> dict[str, object]:
        """Return the term's operation and its keys other than distributions. Equal terms compile to the same code."""
        drawn_keys = [setting_type.key for setting_type in (*self.OPERATIONS, *self.TIMING)]
        fixed = {key: value for key, value in dump(self).items() if key not in drawn_keys}
        return fixed | {"": [self.operation, *map(".".join, filter(None, self.parts))]}
