"""Joins the bank and the boxes. It turns an episode's tile into fields of the model, and gives its height anywhere."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from weakref import WeakKeyDictionary

import mujoco
import numpy as np

from envspec.arrays import tree_map
from envspec.physics.terrain.bank import FLAT, Bank
from envspec.physics.terrain.boxes import OF_BOXES, THICKNESS, Around, Drawn, placed, slab
from envspec.physics.terrain.design import Design
from envspec.tracing.tracer import untraced
from envspec.types import Array, Namespace

TILE_ROW = "terrain's tile"
"""The name of the channel that has each lane's row. A source reads it as one more array."""
NO_TILE = np.array([-1.0, FLAT, 0, 1, 0, 0, 0])
"""The row of an episode on flat ground, in the order of `Drawn`."""
_OUT_OF_REACH = -1000.0  # where the height field is while the ground is boxes


class Ground:
    """The terrain of one model. An episode's tile is a row of numbers, which `Drawn` names.

    Attributes:
        level: The height of the platform, which is that of the plane that it has replaced.
        bank: Its height fields, or None if it is all boxes.
        box_count: How many boxes the model has for it.
        has_one_field: Whether each lane has its own data in one field, as on MJX, which cannot choose among several.
    """

    def __init__(self, design: Design, bank: Bank | None, level: float, has_one_field: bool) -> None:
        self.design = design
        self.bank = bank
        self.level = level
        self.has_one_field = has_one_field
        tiles = enumerate(design.tiles)
        self._of_boxes = {index: OF_BOXES[tile.shape](design, tile) for index, tile in tiles if tile.shape in OF_BOXES}
        self.box_count = max([0 if bank else 1, *map(design.boxes, design.tiles)])

    @untraced
    def rows(self, xp: Namespace, tile: Array, values: Array, chances: Array) -> Array:
        """Describe some episodes' tiles, from (lanes, 3) rounded values and (lanes, 2) uniform numbers.

        `values` are in the order of the shape's keys, and zero where it has none.
        """
        field = xp.full(len(tile), FLAT)
        if self.bank:
            field = self.bank.choose(xp, tile, values[:, 0], values[:, 1], chances[:, 0])
        width = xp.where(values[:, 1] > 0, values[:, 1], 1)  # all shapes are worked out for each lane, and divide by it
        return xp.column_stack([tile, field, values[:, 0], width, values[:, 2], chances])

    @untraced
    def heights(self, xp: Namespace, rows: Array, x: Array, y: Array) -> Array:
        """Find the ground's z at (lanes, points) places. Beyond its end, that is the z of the nearest place on it."""
        drawn = _named(rows)
        forms: list[tuple[Array, Callable[[Drawn, Array, Array], Array]]] = []
        for index, form in self._of_boxes.items():
            forms.append((drawn.tile[:, 0] == index, partial(form.heights, xp)))
        if self.bank:
            bank = self.bank
            forms.append((drawn.field[:, 0] != FLAT, lambda own, x, y: bank.heights(xp, own.field, x, y)))

        heights = xp.zeros_like(x)
        for is_own, heights_of in forms:
            if xp is not np:
                heights = xp.where(is_own[:, None], heights_of(drawn, x, y), heights)
            elif is_own.any():  # NumPy can leave the other lanes out
                with np.errstate(invalid="ignore"):  # a lane may have blown up
                    heights[is_own] = heights_of(*tree_map(itemgetter(is_own), (drawn, x, y)))
        return heights + self.level

    def facets(self, xp: Namespace, rows: Array, centre: Array, radius: float) -> Array:
        """List flat pieces that cover the surface within a radius of each lane's centre, as (lanes, facets, 4, 3)."""
        drawn = _named(rows)
        parts = []
        if self.box_count:
            position, size = self.boxes(xp, rows, Around(centre, radius))
            corners = np.array([[-1, -1, 1], [1, -1, 1], [1, 1, 1], [-1, 1, 1]])
            parts.append(position[:, :, None] + size[:, :, None] * corners)
        if self.bank:
            shift = self.level + xp.where(self._is_of_boxes(xp, drawn), _OUT_OF_REACH, 0)
            parts.append(self.bank.facets(xp, drawn.field, centre, radius) + shift[..., None, None] * np.eye(3)[2])
        return xp.concatenate(parts, axis=1)

    def boxes(self, xp: Namespace, rows: Array, around: Around | None = None) -> tuple[Array, Array]:
        """Give the positions and the sizes of each lane's boxes: all of the model's, or enough `around` a place."""
        drawn = _named(rows)
        by_tile = {index: form.boxes(xp, drawn, around) for index, form in self._of_boxes.items()}
        count = max((own.shape[1] for own in by_tile.values()), default=1)

        def padded(boxes: Array) -> Array:
            return xp.pad(boxes, ((0, 0), (0, count - boxes.shape[1]), (0, 0)))

        boxes = xp.zeros((len(rows), count, 6))
        if not self.bank:
            boxes = boxes + padded(slab(self.design))
        for index, own in by_tile.items():
            boxes = xp.where(drawn.tile[..., None] == index, padded(own), boxes)
        position, size = placed(xp, boxes)
        return position + np.array([0, 0, self.level]), size

    def field_size(self, rise: Array) -> Array:
        """Give `hfield_size` for some fields."""
        return rise[..., None] * np.eye(4)[2] + np.array([self.design.extent, self.design.extent, 0, THICKNESS])

    def field_place(self, xp: Namespace, rows: Array) -> tuple[Array, Array]:
        """Give each lane's index in the bank, and the z of the geom that shows it. Both are (lanes, 1)."""
        assert self.bank
        drawn = _named(rows)
        lowest = self.bank.fields.lowest.min() if self.has_one_field else self.bank.of(xp, drawn.field).lowest
        return drawn.field, self.level + xp.where(self._is_of_boxes(xp, drawn), _OUT_OF_REACH, lowest)

    @property
    def whole_rise(self) -> float:
        """The height from the lowest point of any field to the highest of any."""
        assert self.bank
        fields = self.bank.fields
        return float((fields.lowest + fields.rise).max() - fields.lowest.min())

    def field_data(self, xp: Namespace, rows: Array) -> Array:
        """Give each lane's data for the one field, which has the finest grid and the `whole_rise`."""
        assert self.bank
        side = np.linspace(-self.design.extent, self.design.extent, self.design.points(self.bank.cell))
        x, y = (each.ravel() for each in np.meshgrid(side, side))
        heights = self.bank.heights(xp, _named(rows).field, x, y)
        return (heights - self.bank.fields.lowest.min()) / self.whole_rise

    def _is_of_boxes(self, xp: Namespace, drawn: Drawn) -> Array:
        return (drawn.tile == np.array(list(self._of_boxes))).any(axis=1, keepdims=True)


GROUNDS = WeakKeyDictionary[mujoco.MjModel, Ground]()
"""The ground of each model that has been compiled with a terrain."""


def _named(rows: Array) -> Drawn:
    drawn = Drawn(*(rows[:, column, None] for column in range(rows.shape[1])))
    return drawn._replace(field=drawn.field.astype(np.int32))
