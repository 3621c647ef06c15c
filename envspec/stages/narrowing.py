"""Narrows a table of draws to the curriculum's levels.

Training always draws from the full range, and then moves each draw to `centre + level * (draw - centre)`. So the
distributions stay as they are, and a new level needs no new compilation. `curriculum` explains ends and pinning.
"""

from typing import NamedTuple

import numpy as np

from envspec.arrays import spread
from envspec.types import Array, Namespace


class OwnValues(NamedTuple):
    """The places of one `choice` among the narrowed columns, and its sorted values. No draw may fall between them."""

    columns: np.ndarray
    values: np.ndarray

    def nearest(self, xp: Namespace, narrowed: Array, is_below: Array, centre: np.ndarray) -> Array:
        """Move each of its draws to the nearest value on that draw's side of the centre, so that a sign stays."""
        last_below = self.values[np.searchsorted(self.values, centre[self.columns], "right") - 1]
        first_above = self.values[np.searchsorted(self.values, centre[self.columns], "left")]

        own = narrowed[:, self.columns]
        own = xp.where(is_below[:, self.columns], xp.minimum(own, last_below), xp.maximum(own, first_above))
        midpoints = (self.values[1:] + self.values[:-1]) / 2
        nearest = xp.asarray(self.values)[xp.searchsorted(midpoints, own)]
        return spread(xp, nearest, self.columns, narrowed)


class NarrowedColumns(NamedTuple):
    """The columns of one table of draws that a curriculum moves. Each array has an entry for each of them.

    Attributes:
        columns: Their places in the table.
        path: The index of each one's path.
        centre: What its draws move towards.
        ends: Its lowest and its highest draw at level 1, as two rows. An open end has a finite stand-in.
        is_whole: Whether it draws every whole number of its range, so that rounding gives one of its own values.
        choices: The other discrete distributions among them.
    """

    columns: np.ndarray
    path: np.ndarray
    centre: np.ndarray
    ends: np.ndarray
    is_whole: np.ndarray
    is_noise: np.ndarray = np.zeros((), bool)
    choices: tuple[OwnValues, ...] = ()

    def narrowed(self, xp: Namespace, draws: Array, levels: Array, pinned: Array | None) -> Array:
        """Narrow a whole table's draws. `pinned` has the end that each row's episode is pinned to."""
        if not len(self.columns):
            return draws
        full = draws[:, self.columns]
        level = self._level_of(xp, full, levels)
        if pinned is not None:
            for side in (0, 1):
                is_pinned = xp.asarray(pinned)[:, None] == 2 * self.path + side
                level = xp.where(is_pinned, levels[self.path, side], level)
                # A noise that is held at one value is a mere offset. Its edge is all of it, at that end's level.
                full = xp.where(is_pinned & ~self.is_noise, self.ends[side], full)
        return spread(xp, self._moved(xp, full, level), self.columns, draws)

    def ends_at(self, levels: np.ndarray) -> np.ndarray:
        """Return each column's lowest and highest draw at some levels, as two rows."""
        return np.asarray(self._moved(np, self.ends, self._level_of(np, self.ends, levels)))

    def _level_of(self, xp: Namespace, full: Array, levels: Array) -> Array:
        return xp.where(full < self.centre, levels[self.path, 0], levels[self.path, 1])

    def _moved(self, xp: Namespace, full: Array, level: Array) -> Array:
        """Move draws towards the centre, and then to a value that they can have. At level 1 they keep their bits."""
        values = xp.where(level == 1, full, self.centre + level * (full - self.centre))
        if self.is_whole.any():
            values = xp.where(self.is_whole, xp.round(values), values)
        for choice in self.choices:
            values = choice.nearest(xp, values, full < self.centre, self.centre)
        return values
