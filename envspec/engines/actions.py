"""Converts the actions that a caller passes to `step`, and checks them against the action space.

Both engines call `as_action` and then use `ActionRanges`, before any action stage runs, so they accept and refuse the
same actions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.arrays import any_in_lane, dig, flat, join, tree_map
from envspec.engines.arguments import is_traced
from envspec.errors import EnvspecError
from envspec.kinds.spaces import joined, space_leaves
from envspec.plan.plan import Plan
from envspec.types import Array, ArrayTree, Namespace

_NOT_A_CHOICE = -(2**31)
_FEW_CHOICES = 4096


class _Range(NamedTuple):
    """The choices of one discrete part of an action. Both ends are included."""

    path: tuple[str | int, ...]  # within a nested action
    low: np.ndarray
    high: np.ndarray

    def excludes(self, values: Array) -> Array:
        """Flag the values that are not among the choices.

        Args:
            values: This part of a batch of actions, with the lanes first.

        Returns:
            Flags of the same shape.
        """
        return (values < self.low) | (values > self.high)


class ActionRanges:
    """Checks that the Discrete, MultiDiscrete and MultiBinary parts of an action are within their ranges.

    Envs seldom check this themselves: one that indexes a list would read -1 as its last choice.

    Attributes:
        is_discrete: Whether there is any such part.
    """

    def __init__(self, plan: Plan) -> None:
        """Collect the ranges.

        Args:
            plan: The plan, for its action space and for what it does with an illegal action.
        """
        space = plan.wiring.action_space
        mask = plan.wiring.mask
        self._ranges = [_Range(path, *ends) for path, part in space_leaves(space) if (ends := _ends(part))]
        self.is_discrete = bool(self._ranges)
        self._terminates = mask is not None and mask.on_illegal == "terminate"
        # For the usual space, Python checks a batch several times as fast as NumPy.
        self._choices: frozenset[int] | None = None
        if isinstance(space, spaces.Discrete) and (size := int(space.n)) <= _FEW_CHOICES:
            self._choices = frozenset(range(int(space.start), int(space.start) + size))

    def outside(self, xp: Namespace, action: ArrayTree) -> Array | None:
        """Find the lanes whose action is out of range. This never raises, so JAX can trace it.

        Args:
            xp: The array library: `numpy` or `jax.numpy`.
            action: A batch from `as_action`.

        Returns:
            Flags of shape (lanes,), or None if the action space has no discrete part.
        """
        parts = [flat(part.excludes(dig(action, part.path))) for part in self._ranges]
        return any_in_lane(join(xp, parts)) if parts else None

    def require(self, action: Any, idle: Array | None, name_of: Callable[[int], str]) -> np.ndarray | None:
        """Refuse an action that is beyond its range, unless the spec says that illegal actions terminate.

        Args:
            action: A batch from `as_action`, which JAX is not tracing.
            idle: The lanes whose action does not count, or None if all do.
            name_of: A row in words, such as "lane 3".

        Returns:
            None if all is in range, and otherwise the lanes that are to terminate.

        Raises:
            EnvspecError: With the lane, the action and its range.
        """
        if not self._ranges or (self._choices is not None and self._choices.issuperset(action.tolist())):
            return None
        action = tree_map(np.asarray, action)
        if self._terminates:
            return np.asarray(self.outside(np, action))
        for part in self._ranges:
            values = dig(action, part.path)
            wrong = part.excludes(values)
            if not np.count_nonzero(wrong):
                continue
            for row, *cell in np.argwhere(wrong).tolist():
                if idle is None or not idle[row]:
                    name = joined(("action", *part.path)) + (str(cell) if cell else "")
                    raise EnvspecError(
                        f"the {name} of {name_of(row)} is {values[row, *cell]}, and must be a whole number from "
                        f"{part.low[*cell]} to {part.high[*cell]}; check the policy against the action space"
                    )
        return None


def _ends(space: spaces.Space[object]) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the lowest and the highest choice of a discrete space, or None for any other space."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.ones(space.shape, int)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        low = np.asarray(space.start, int)
        return low, np.asarray(low + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1, int)
    return None


def as_action(xp: Namespace, plan: Plan, action: object, lanes: int) -> Any:
    """The caller's batch of actions as arrays, checked against the form of the action space.

    Args:
        xp: The array library of the result.
        plan: The plan whose action space counts.
        action: What the caller gave.
        lanes: How many lanes it must have.

    Returns:
        The same values. Whole numbers keep a type that is wide enough to show one that is out of range.

    Raises:
        EnvspecError: If the structure or a shape is wrong, or a discrete action is not whole numbers.
    """
    blank = plan.wiring.zero_action
    try:
        if type(blank) is np.ndarray:
            return _converted(xp, lanes, blank, action)
        return tree_map(lambda own, values: _converted(xp, lanes, own, values), blank, action)
    except EnvspecError:
        raise
    except (KeyError, TypeError, IndexError, ValueError, OverflowError) as error:
        raise EnvspecError(f"the action does not have the form of {plan.wiring.action_space}: {error!r}") from None


def _converted(xp: Namespace, lanes: int, blank: np.ndarray, given: object) -> Array:
    """Convert one array of a batch of actions. `blank` has the shape and the dtype of one lane's."""
    if xp is not np and isinstance(given, np.ndarray) and given.dtype.kind == "i" and given.itemsize == 8:
        given = given.clip(*_limits(xp.result_type(int)))  # JAX would wrap 2**32 round to 0
    values = xp.asarray(given)
    if values.shape != (lanes, *blank.shape):
        raise EnvspecError(f"the action has shape {values.shape}, and {lanes} lanes need {(lanes, *blank.shape)}")
    if values.dtype.kind == blank.dtype.kind:
        return values
    if blank.dtype.kind == "f":
        return values.astype(xp.asarray(blank).dtype)
    if values.dtype.kind == "f":
        is_whole = (values == xp.round(values)) & xp.isfinite(values)
        if not is_traced(values) and not is_whole.all():
            raise EnvspecError(f"the actions are discrete, and this one is not whole numbers: {values!s:.80}")
        values = xp.where(is_whole, values, _NOT_A_CHOICE)
    wide = values.astype(int)
    narrow = values.astype(xp.asarray(blank).dtype)
    return wide if is_traced(values) or (wide != narrow).any() else narrow


def _limits(dtype: np.dtype[np.signedinteger]) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max
