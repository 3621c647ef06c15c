"""How wide an operator's operands must be, and how wide its result is. Each row of `operators.py` names one rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from envspec.spec.diagnostics import Code, Mistake


class WidthRule(ABC):
    """One such rule. Its methods get the width of each operand, and then the operator's `sizes`.

    Attributes:
        description: What the manual says of the widths.
        sizes: How many of the last arguments are no operands but plain whole numbers, as 3 is in `norm(x, 3)`.
        is_positional: Whether a value's position has a meaning of its own, as in a cross product. If not, listing all
            the operands' values in another order must do no more than list the result's in that order.
    """

    description: str
    sizes = 0
    is_positional = True

    @abstractmethod
    def width(self, operands: Sequence[int], *sizes: int) -> int:
        """Give the result's width. It is also asked of operands that are too narrow, while a `previous` is sized."""

    @abstractmethod
    def check(self, name: str, operands: Sequence[int], *sizes: int) -> None:
        """Raise a `Mistake` if the operands of the operator `name` do not fit."""


class ByElement(WidthRule):
    """The operands and the result are equally wide, but a single number goes with any vector."""

    description = "by element"
    is_positional = False

    def width(self, operands: Sequence[int], *sizes: int) -> int:
        return max(operands)

    def check(self, name: str, operands: Sequence[int], *sizes: int) -> None:
        if len(set(operands) - {1}) > 1:
            raise _misfit(operands, "index the wider one, or make one of them a single number")


class ToOneNumber(WidthRule):
    """Operands that are equally wide give one number."""

    description = "to one number"
    is_positional = False

    def width(self, operands: Sequence[int], *sizes: int) -> int:
        return 1

    def check(self, name: str, operands: Sequence[int], *sizes: int) -> None:
        if len(set(operands)) > 1:
            raise _misfit(operands, "index the wider one")


class Fixed(WidthRule):
    """Each operand and the result have one width: `Fixed(4, 3, gives=3)` fits a quaternion that turns a vector."""

    def __init__(self, *takes: int, gives: int) -> None:
        self.description = f"{_listed(takes)} values to {gives}"
        self._takes = takes
        self._gives = gives

    def width(self, operands: Sequence[int], *sizes: int) -> int:
        return self._gives

    def check(self, name: str, operands: Sequence[int], *sizes: int) -> None:
        if tuple(operands) != self._takes:
            wanted = self._takes[:1] if len(set(self._takes)) == 1 else self._takes
            message = f"{name} takes vectors of {_listed(wanted)}, and these have {_listed(operands)} values"
            raise Mistake(Code.WRONG_SHAPE, message, "index them, or join more")


class InGroups(WidthRule):
    """One operand is cut into groups of a given size, and each group gives one number."""

    description = "each group to one number"
    sizes = 1

    def width(self, operands: Sequence[int], *sizes: int) -> int:
        return max(1, operands[0] // sizes[0])

    def check(self, name: str, operands: Sequence[int], *sizes: int) -> None:
        if operands[0] % sizes[0]:
            message = f"there are {operands[0]} values here, which {name} cannot cut into groups of {sizes[0]}"
            raise Mistake(Code.WRONG_SHAPE, message, "index them, or give another size")


def _misfit(operands: Sequence[int], hint: str) -> Mistake:
    return Mistake(Code.WRONG_SHAPE, f"these have {_listed(operands)} values, which do not fit together", hint)


def _listed(widths: Sequence[int]) -> str:
    return " and ".join(map(str, widths))
