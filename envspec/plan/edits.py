"""A randomize term as a plan has it: bound to the cells of the array that it changes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from envspec.spec.nodes import Address


@dataclass(frozen=True, eq=False)
class Edit:
    """One distribution of a randomize term, bound to the cells that it changes.

    Attributes:
        name: The term's name.
        address: The address of its draws.
        target: The target as the spec writes it.
        field: The array that it changes: a field of the MuJoCo model, or else the target itself.
        operation: "set", "scale" or "add".
        cells: Flat indices into that array.
        labels: A name for each of the cells.
        shared: Whether all the cells get one draw.
        sign: -1 if the field stores the quantity negated.
        scales_inertia: Whether it changes masses, and their inertia follows.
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

    @property
    def width(self) -> int:
        """How many numbers are drawn for it."""
        return 1 if self.shared else len(self.cells)
