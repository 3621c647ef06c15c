"""The bank of height fields: one for each tile, pattern and height that an episode can have.

Fields that differ only in their height share their data, through `hfield_adr`, and each has its own `hfield_size`. So
a bank of thousands takes a few megabytes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from envspec.physics.terrain.design import CELLS, MOST_PATTERNS, Design, Tile
from envspec.physics.terrain.patterns import pattern
from envspec.types import Array, Namespace

FLAT = 0
"""The index of the field that is flat."""
_LEAST_RISE = 1e-6  # MuJoCo takes no field without a height


class Fields(NamedTuple):
    """Some height fields. Their data runs from 0 to 1, which stand for `lowest` and for `lowest + rise`."""

    address: Array
    points: Array
    lowest: Array
    rise: Array


class Bank:
    """The height fields of one design.

    Attributes:
        data: What the model has as `hfield_data`.
        cell: The side of the smallest cells in any field.
    """

    def __init__(self, design: Design, pictures: Mapping[str, np.ndarray]) -> None:
        """`pictures` has the greys of each tile that is an image, by the tile's name."""
        self._design = design
        self._parts = [np.zeros(design.points(CELLS[0]) ** 2, np.float32)]
        self._rows = [np.array([[0, design.points(CELLS[0]), 0, _LEAST_RISE]])]
        self._indices: dict[int, np.ndarray] = {}  # by tile: for each width and pattern, its lowest field
        for index, tile in enumerate(design.tiles):
            if tile.is_field:
                self._indices[index] = self._add_tile(tile, pictures.get(tile.name))

        self.data = np.concatenate(self._parts)
        address, points, lowest, rise = np.concatenate(self._rows).T
        self.fields = Fields(address.astype(np.int32), points.astype(np.int32), lowest, rise)
        self.cell = 2 * design.extent / (points.max() - 1)
        del self._parts, self._rows

    def choose(self, xp: Namespace, tile: Array, amount: Array, width: Array, chance: Array) -> Array:
        """Find each lane's field, from its tile's index, its rounded values and a uniform number for the pattern."""
        field = xp.full(len(tile), FLAT)
        number = xp.minimum((chance * MOST_PATTERNS).astype(np.int32), MOST_PATTERNS - 1)
        for index, indices in self._indices.items():
            own = self._design.tiles[index]
            first = xp.asarray(indices)[nearest(xp, own.widths(), width), number]
            field = xp.where(tile == index, first + nearest(xp, own.values[0].levels(), amount), field)
        return field

    def of(self, xp: Namespace, field: Array) -> Fields:
        """Pick out some fields, by an array of indices."""
        return Fields(*(xp.asarray(column)[field] for column in self.fields))

    def heights(self, xp: Namespace, field: Array, x: Array, y: Array) -> Array:
        """Look up the ground at some points of each lane's field, which is (lanes, 1).

        MuJoCo cuts each cell into two triangles, from its corner at low x and y to the opposite one.
        """
        own = self.of(xp, field)
        column, along_x = self._cell_at(xp, own, x)
        row, along_y = self._cell_at(xp, own, y)
        first = own.address + row * own.points + column
        data = xp.asarray(self.data)
        near = data.take(first, mode="clip")
        beside = data.take(first + xp.where(along_x > along_y, 1, own.points), mode="clip")
        far = data.take(first + (own.points + 1), mode="clip")
        height = near + xp.maximum(along_x, along_y) * (beside - near) + xp.minimum(along_x, along_y) * (far - beside)
        return own.lowest + own.rise * height

    def facets(self, xp: Namespace, field: Array, centre: Array, radius: float) -> Array:
        """List the triangles near each lane's centre, as (lanes, facets, 4, 3). Each has one corner twice."""
        extent = self._design.extent
        side = np.arange(int(2 * radius / self.cell) + 2)
        cells = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 1, 1, 2)
        halves = np.array([[[0, 0], [1, 0], [1, 1], [1, 1]], [[0, 0], [0, 1], [1, 1], [1, 1]]])
        first = xp.floor((centre[:, None, None, :2] - radius + extent) / self.cell)
        corners = xp.clip((first + (cells + halves).reshape(-1, 4, 2)) * self.cell - extent, -extent, extent)
        heights = self.heights(xp, field[..., None], corners[..., 0], corners[..., 1])
        return xp.concatenate([corners, heights[..., None]], axis=-1)

    def _cell_at(self, xp: Namespace, own: Fields, position: Array) -> tuple[Array, Array]:
        """Along one axis: the cell that holds a position, and how far into it that is."""
        extent = self._design.extent
        place = (xp.clip(position, -extent, extent) + extent) * ((own.points - 1) / (2 * extent))
        cell = xp.minimum(place.astype(np.int32), own.points - 2)
        return cell, place - cell

    def _add_tile(self, tile: Tile, picture: np.ndarray | None) -> np.ndarray:
        amounts = np.array(tile.values[0].levels())
        indices = []
        for width in tile.widths():
            first = sum(map(len, self._rows))
            count = self._design.patterns(tile, width)
            for number in range(count):
                self._add_pattern(pattern(self._design, tile, width, number, picture), amounts)
            # All widths get equally many places, among which a uniform number chooses.
            numbers = np.arange(MOST_PATTERNS) * count // MOST_PATTERNS
            indices.append(first + numbers * len(amounts))
        return np.array(indices)

    def _add_pattern(self, heights: np.ndarray, amounts: np.ndarray) -> None:
        """Add a field for each amount. The negative ones, which only slopes have, need the data upside down."""
        span = np.ptp(heights)
        data = ((heights - heights.min()) / (span or 1)).astype(np.float32).ravel()
        address = np.full(len(amounts), sum(map(len, self._parts)))
        self._parts.append(data)
        if amounts.min() < 0:
            address[amounts < 0] += len(data)
            self._parts.append(1 - data)

        lowest = np.minimum(amounts * heights.min(), amounts * heights.max())
        rise = np.maximum(np.abs(amounts) * span, _LEAST_RISE)
        self._rows.append(np.column_stack([address, np.full(len(amounts), len(heights)), lowest, rise]))


def nearest(xp: Namespace, levels: list[float], values: Array) -> Array:
    """Find the index of the nearest of some sorted levels."""
    ordered = np.array(levels)
    return xp.searchsorted(xp.asarray((ordered[1:] + ordered[:-1]) / 2), values)
