"""A randomize term as a plan has it: bound to the cells of the array that it changes, and to where that is stored.

`sections.randomize.targets` reads the storage from a target's name. Everything else asks the edit. The front end
imports this module, so it needs no NumPy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from envspec.spec.nodes import Address

if TYPE_CHECKING:
    import numpy as np

    from envspec.stages.simulation import Fields


@dataclass(frozen=True)
class Storage:
    """Where the values of a field go. Each subclass is one kind of place, and prints as the target that names it.

    A write-only value cannot be read from the env. The term states its `nominal`, which the env gets while it is off.
    """

    prefix: ClassVar[str] = ""
    is_write_only: ClassVar[bool] = False

    path: str = ""

    def __str__(self) -> str:
        return self.prefix + self.path


class InModel(Storage):
    """MuJoCo's own arrays, of which `Edit.field` says which."""


class Attribute(Storage):
    """A dotted attribute of the env or of a wrapper."""

    prefix = "attr."


class ResetOption(Storage):
    """A dotted key in the options of the env's reset."""

    prefix = "options."
    is_write_only = True


class Setter(Storage, ABC):
    """Code that puts a value into the env. Every kind runs it before each reset, after the attributes."""

    is_write_only = True

    @abstractmethod
    def give(self, env: Any, value: object, find: Callable[[str], Any]) -> None:
        """Put one episode's value, which on JAX is traced, into an unwrapped env. `find` imports a "module:name"."""


class Function(Setter):
    """The second argument of a user's function, whose first is the env."""

    def give(self, env: Any, value: object, find: Callable[[str], Any]) -> None:
        find(self.path)(env, value)


IN_MODEL = InModel()


@dataclass(frozen=True, eq=False)
class Edit:
    """One distribution of the randomize term `name`, bound to the cells that it changes.

    Attributes:
        target: The target as the spec writes it.
        field: The name of the array that it changes: MuJoCo's own for a field of the model, or else the target itself.
        operation: "set", "scale" or "add".
        cells: Flat indices into that array.
        labels: A name for each of the cells.
        shared: Whether all the cells get one draw.
        sign: -1 if the field stores the quantity negated.
        scales_inertia: Whether it changes masses, and their inertia follows.
        places: Where each of the cells stands among all of its term's.
        off_draw: If the term has `nominal`, what it draws while it is off: `width` numbers.
    """

    name: str
    address: Address
    target: str
    field: str
    operation: str
    cells: np.ndarray
    labels: tuple[str, ...]
    shared: bool
    sign: int = 1
    scales_inertia: bool = False
    storage: Storage = IN_MODEL
    places: tuple[int, ...] = ()
    off_draw: np.ndarray | None = None

    @property
    def width(self) -> int:
        """How many numbers are drawn for it."""
        return 1 if self.shared else len(self.cells)

    @property
    def acts_while_off(self) -> bool:
        """Whether the env gets its term's `nominal` then."""
        return self.off_draw is not None or self.storage.is_write_only

    @property
    def is_in_model(self) -> bool:
        """Whether it changes the MuJoCo model, and not the env around it."""
        return isinstance(self.storage, InModel)


def storages_outside_model(edits: Iterable[Edit]) -> dict[str, Storage]:
    """Say, by their fields, where those of the edits go that change the env around the model."""
    return {edit.field: edit.storage for edit in edits if not edit.is_in_model}


def in_model(fields: Fields, edits: Iterable[Edit]) -> Fields:
    """Keep the MuJoCo model's part of what some edits have made, with the fields that only follow from them."""
    outside = storages_outside_model(edits)
    return {name: values for name, values in fields.items() if name not in outside}
