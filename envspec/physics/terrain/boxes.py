"""The shapes that are made of upright boxes. Each gives its boxes, and its height at any point without them."""

from typing import NamedTuple

import numpy as np

from envspec.physics.terrain.design import PLATFORM, Design, Tile
from envspec.types import Array, Namespace

THICKNESS = 0.5
"""How far the ground reaches below its surface, at the least."""
_THINNEST = 1e-4  # a box that is narrower is left out
_BURIED = 1e-3  # the half side of a box that is not in use


class Drawn(NamedTuple):
    """The tile of each of some episodes. Each array is (lanes, 1).

    Attributes:
        tile: Its index in the design, or -1 for flat ground.
        field: Its index in the bank.
        amount: Its `height`, `grade` or `gap`.
        chance_x: A uniform number that chooses a pattern, or shifts the stones along x as `chance_y` does along y.
    """

    tile: Array
    field: Array
    amount: Array
    width: Array
    depth: Array
    chance_x: Array
    chance_y: Array


class Around(NamedTuple):
    """A place in each lane, as (lanes, 3), and the distance along x and y within which the boxes matter."""

    centre: Array
    radius: float


class Stairs:
    """Square rings around the platform, each of four boxes. The last tread goes on to the end of the ground."""

    def __init__(self, design: Design, tile: Tile) -> None:
        self._design = design
        self._rings = design.rings(tile)

    def heights(self, xp: Namespace, drawn: Drawn, x: Array, y: Array) -> Array:
        steps = xp.ceil((xp.maximum(xp.abs(x), xp.abs(y)) - PLATFORM) / drawn.width)
        return drawn.amount * xp.clip(steps, 0, self._steps(xp, drawn))

    def boxes(self, xp: Namespace, drawn: Drawn, around: Around | None) -> Array:
        """Give (lanes, boxes, 6): the lowest and the highest x, y and z of each. Some may be empty."""
        step = np.arange(1, self._rings + 1)
        steps = self._steps(xp, drawn)
        extent = self._design.extent
        inner = xp.where(step <= steps, PLATFORM + (step - 1) * drawn.width, extent)
        outer = xp.where(step < steps, PLATFORM + step * drawn.width, extent)
        top = step * drawn.amount
        below = xp.abs(drawn.amount) + THICKNESS
        platform = _boxes(xp, -PLATFORM, PLATFORM, -PLATFORM, PLATFORM, -below, 0)
        return xp.concatenate([platform, _rings(xp, inner, outer, top - below, top)], axis=1)

    def _steps(self, xp: Namespace, drawn: Drawn) -> Array:
        """A riser on the tile's edge is left out."""
        return xp.maximum(xp.ceil((self._design.size / 2 - PLATFORM) / drawn.width - 1e-4), 1)


class Stones:
    """A lattice of squares in a pit, which each episode shifts. They are level with the platform and the apron."""

    def __init__(self, design: Design, tile: Tile) -> None:
        self._design = design
        self._count = design.stones(tile)
        self._least_period = tile.least_period

    def heights(self, xp: Namespace, drawn: Drawn, x: Array, y: Array) -> Array:
        period = drawn.width + drawn.amount
        is_gap = (x - self._first(drawn, drawn.chance_x)) % period > drawn.width
        is_gap |= (y - self._first(drawn, drawn.chance_y)) % period > drawn.width
        outwards = xp.maximum(xp.abs(x), xp.abs(y))
        return xp.where(is_gap & (outwards > PLATFORM) & (outwards < self._design.size / 2), -drawn.depth, 0)

    def boxes(self, xp: Namespace, drawn: Drawn, around: Around | None) -> Array:
        """Do as `Stairs.boxes` does. The stones are so many that it pays to keep to those `around` a place."""
        half = self._design.size / 2
        period = drawn.width + drawn.amount
        first = self._first(drawn, xp.concatenate([drawn.chance_x, drawn.chance_y], axis=1))
        count = self._count
        if around:
            count = min(count, int(2 * around.radius / self._least_period) + 2)
            divisor = xp.maximum(period, self._least_period)  # on another tile, a period may be zero
            first = first + period * xp.maximum((around.centre[:, :2] - around.radius - first) // divisor, 0)
        column, row = np.divmod(np.arange(count**2), count)
        x = first[:, :1] + column * period
        y = first[:, 1:] + row * period
        sides = xp.clip(xp.stack([x, x + drawn.width, y, y + drawn.width]), -half, half)
        sides = xp.where(xp.abs(sides).max(axis=0) > PLATFORM, sides, 0)  # those within the platform become empty

        bottom = -drawn.depth - THICKNESS
        parts = [
            _boxes(xp, -PLATFORM, PLATFORM, -PLATFORM, PLATFORM, bottom, 0),
            _boxes(xp, -half, half, -half, half, bottom, -drawn.depth),
            _rings(xp, half, self._design.extent, bottom, 0),
            _boxes(xp, *sides, bottom, 0),
        ]
        return xp.concatenate(parts, axis=1)

    def _first(self, drawn: Drawn, chance: Array) -> Array:
        """Where the first stone begins along one axis."""
        return -self._design.size / 2 - chance * (drawn.width + drawn.amount)


OF_BOXES: dict[str, type[Stairs | Stones]] = {"stairs": Stairs, "stones": Stones}


def slab(design: Design) -> Array:
    """Give the one box that is flat ground."""
    return _boxes(np, -design.extent, design.extent, -design.extent, design.extent, np.array([[-THICKNESS]]), 0)


def placed(xp: Namespace, boxes: Array) -> tuple[Array, Array]:
    """Turn boxes into positions and sizes of geoms. Those that are empty are buried in the platform.

    They lie there in a row, in their order, because MuJoCo builds its tree of bounding boxes from the nominal model.
    """
    low = boxes[..., 0::2]
    high = boxes[..., 1::2]
    along = np.linspace(-PLATFORM / 2, PLATFORM / 2, boxes.shape[1])
    graves = np.column_stack(np.broadcast_arrays(along, 0, -THICKNESS / 2))
    is_used = (high - low > _THINNEST).all(axis=-1, keepdims=True)
    return xp.where(is_used, (low + high) / 2, graves), xp.where(is_used, (high - low) / 2, _BURIED)


def _rings(xp: Namespace, inner: Array | float, outer: Array | float, bottom: Array, top: Array | float) -> Array:
    """The four sides of some square rings, side after side."""
    sides = [
        (inner, outer, -outer, outer),
        (-outer, -inner, -outer, outer),
        (-inner, inner, inner, outer),
        (-inner, inner, -outer, -inner),
    ]
    return xp.concatenate([_boxes(xp, *side, bottom, top) for side in sides], axis=1)


def _boxes(xp: Namespace, *ends: Array | float) -> Array:
    return xp.stack(xp.broadcast_arrays(*ends), axis=-1)
