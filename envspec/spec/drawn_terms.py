"""The base of a term that draws something, such as one push."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from envspec.errors import listing
from envspec.spec.axes import DrawsByAxis, axis_of
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.fields import Model, dump
from envspec.spec.nodes import KeyPath
from envspec.spec.settings import SettingType

RARE = "It acts only in rare states, so `envspec check` accepts that it sees no effect."


class DrawnTerm(Model):
    """A term with exactly one of several operations, each of which takes a distribution."""

    OPERATIONS: ClassVar[tuple[SettingType, ...]]
    TIMING: ClassVar[tuple[SettingType, ...]] = ()
    if TYPE_CHECKING:
        rare: bool
        axes: tuple[str | int, ...] | None

    @property
    def operation_type(self) -> SettingType:
        return next(operation for operation in self.OPERATIONS if self.given(operation.key))

    @property
    def operation(self) -> str:
        """The key of the operation that the term has."""
        return self.operation_type.key

    @property
    def by_axis(self) -> DrawsByAxis | None:
        """The distribution of each axis, if the term's operation gives them one each."""
        given = (getattr(self, operation.key) for operation in self.OPERATIONS)
        return next((value for value in given if isinstance(value, dict)), None)

    @property
    def own_axes(self) -> tuple[str, ...]:
        """The keys of the axes that have a distribution of their own."""
        return tuple(key for key, distribution in (self.by_axis or {}).items() if distribution)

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
        return fixed | {"": [self.operation, *self.own_axes]}
