"""What a spec leaves open: each number that its randomize terms draw, and the latency.

The solver sees each as a share of its range, from 0 to 1, so that one step size and one prior serve them all.
"""

from typing import NamedTuple

import numpy as np

from envspec.compiler.program import Program
from envspec.plan.edits import Edit
from envspec.sections.actions.model import ACTIONS, LATENCY
from envspec.sections.randomize.binding import BoundRandomize
from envspec.spec.axes import EACH
from envspec.spec.distributions import Distribution
from envspec.spec.families import LogUniform
from envspec.spec.nodes import Address

LATENCY_ADDRESS = LATENCY.at(ACTIONS)


class Unknown(NamedTuple):
    """One number that training draws.

    Attributes:
        edit: The edit that it is a draw of, or None for the latency.
        place: Its place among the draws of its address.
        guess: Its distribution in the spec.
        nominal: Its value in the spec's variant `nominal`.
    """

    address: Address
    edit: Edit | None
    place: int
    guess: Distribution
    nominal: float

    @property
    def path(self) -> str:
        """Its term, as a sweep names it."""
        return self.edit.name if self.edit else ".".join(self.address)

    @property
    def elements(self) -> tuple[str, ...]:
        """The elements that it is drawn for: one, all that share it, or none for the latency."""
        if not self.edit:
            return ()
        return self.edit.labels if self.edit.shared else (self.edit.labels[self.place],)

    @property
    def element(self) -> str | None:
        """Its one element; or else the axis or the glob that tells it from its term's other draws, if there is one."""
        if len(self.elements) == 1:
            return self.elements[0]
        return ".".join(key for key in self.address[2:] if key != EACH) or None

    @property
    def label(self) -> str:
        """What messages call it."""
        return f"{self.path}[{self.element}]" if self.element else self.path

    def value_at(self, share: np.ndarray) -> np.ndarray:
        """Find the values at some shares of its range."""
        return np.clip(self.guess.at_share(share), *self.guess.typical_range)

    def share_of(self, value: float) -> float:
        """Undo `value_at`. A value outside the range gives its nearer end."""
        low, high = self.guess.typical_range
        value = min(max(value, low), high)
        if isinstance(self.guess.family, LogUniform):
            return float(np.log(value / low) / np.log(high / low))
        return (value - low) / (high - low)


class Unknowns:
    """All that training draws of the physics. The `free` ones have a range, and the others are constants."""

    def __init__(self, program: Program) -> None:
        training = program.training
        randomize = program.binding(training).section(BoundRandomize)
        self.all = []
        for edit in randomize.edits(training):
            guess = training.settings[edit.address].distribution
            for place, nominal in enumerate(randomize.draw_while_off(edit).tolist()):
                self.all.append(Unknown(edit.address, edit, place, guess, nominal))
        latency = training.distribution(LATENCY_ADDRESS)
        if latency:
            self.all.append(Unknown(LATENCY_ADDRESS, None, 0, latency, 0.0))
        self.free = [unknown for unknown in self.all if unknown.guess.size > 1]
        self._is_free = np.array([unknown.guess.size > 1 for unknown in self.all], bool)

    def values(self, shares: np.ndarray) -> np.ndarray:
        """Turn rows of shares, one for each free unknown, into rows of values, one for each of `all`."""
        values = np.tile([unknown.guess.range[0] for unknown in self.all], (len(shares), 1)).astype(float)
        free = [unknown.value_at(column) for unknown, column in zip(self.free, shares.T, strict=True)]
        values[:, self._is_free] = np.transpose(free)
        return values

    def nominal_shares(self) -> np.ndarray:
        """Find the point of the ranges that is nearest to the spec's `nominal`."""
        return np.array([unknown.share_of(unknown.nominal) for unknown in self.free])
