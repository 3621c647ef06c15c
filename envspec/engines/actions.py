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
_DISCRETE = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class _Range(NamedTuple):
    """The choices of one discrete part of an action. Both ends are included."""

    path: tuple[str | int, ...]  # within a nested action
    low: np.ndarray
    high: np.ndarray

    def excludes(self, values: Array) -> Array:
        """Flag the values of this part that are not among the choices."""
        return (values < self.low) | (values > self.high)


class ActionRanges:
    """Checks that the Discrete, MultiDiscrete and MultiBinary parts of an action are within their ranges.

    Envs seldom check this themselves: one that indexes a list would read -1 as its last choice. An action `is_discrete`
    if it has any such part.
    """

    def __init__(self, plan: Plan) -> None:
        space = plan.wiring.action_space
        self._ranges = [_range_of(path, part) for path, part in space_leaves(space) if isinstance(part, _DISCRETE)]
        self.is_discrete = bool(self._ranges)
        self._terminates = plan.wiring.mask is not None and plan.wiring.mask.on_illegal == "terminate"
        # For the usual space, Python checks a batch several times as fast as NumPy.
        self._choices: frozenset[int] | None = None
        if isinstance(space, spaces.Discrete) and int(space.n) <= _FEW_CHOICES:
            self._choices = frozenset(range(int(space.start), int(space.start) + int(space.n)))

    def outside(self, xp: Namespace, action: ArrayTree) -> Array | None:
        """Flag the lanes whose action is out of range, or give None without a discrete part. JAX can trace this."""
        parts = [flat(part.excludes(dig(action, part.path))) for part in self._ranges]
        return any_in_lane(join(xp, parts)) if parts else None

    def require(self, action: Any, idle: Array | None, name_of: Callable[[int], str]) -> np.ndarray | None:
        """Refuse an action that is out of range, except in the `idle` lanes. JAX must not be tracing it.

        If the spec says that illegal actions terminate, this flags their lanes instead. `name_of` puts a row in words.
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


def _range_of(path: tuple[str | int, ...], space: Any) -> _Range:
    if isinstance(space, spaces.MultiBinary):
        return _Range(path, np.zeros(space.shape, int), np.ones(space.shape, int))
    low = np.asarray(space.start, int)
    size = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return _Range(path, low, np.asarray(low + size - 1, int))


def as_action(xp: Namespace, plan: Plan, action: object, lanes: int) -> Any:
    """Convert the caller's batch of actions to arrays, and check it against the form of the action space.

    Whole numbers keep a type that is wide enough to show one that is out of range.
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
        limits = np.iinfo(xp.result_type(int))
        given = given.clip(limits.min, limits.max)  # JAX would wrap 2**32 round to 0
    values = xp.asarray(given)
    if values.shape != (lanes, *blank.shape):
        raise EnvspecError(f"the action has shape {values.shape}, and {lanes} lanes need {(lanes, *blank.shape)}")
    if values.dtype.kind == blank.dtype.kind:
        return values
    if blank.dtype.kind == "f":
        return values.astype(xp.asarray(blank).dtype)

    # A discrete action that came in another kind of number.
    if values.dtype.kind == "f":
        is_whole = (values == xp.round(values)) & xp.isfinite(values)
        if not is_traced(values) and not is_whole.all():
            raise EnvspecError(f"the actions are discrete, and this one is not whole numbers: {values!s:.80}")
        values = xp.where(is_whole, values, _NOT_A_CHOICE)
    wide = values.astype(int)
    narrow = values.astype(xp.asarray(blank).dtype)
    return wide if is_traced(values) or (wide != narrow).any() else narrow
