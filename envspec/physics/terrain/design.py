"""A terrain as plain data: its tiles, and which values of each the model must be able to show.

The front end makes it, so nothing here needs NumPy.
"""

import math
from typing import NamedTuple

from envspec.spec.diagnostics import Code, Mistake

PLATFORM = 1.0
"""Half the side of the flat square at a tile's centre."""
APRON = 1.0
"""How far the ground goes on beyond the tile's edge, for the feet of a robot whose body is still inside."""
CELLS = (0.1, 0.05, 0.025)
"""The sides that a height field's cells can have. Each grid holds the coarser ones, and the platform's edge."""

MOST_PATTERNS = 128
MOST_BOXES = 1024
MOST_HEIGHTS = 6_000_000
_STEPS = 26  # in a range, so that a draw moves by less than 2% of it
_WIDENING = 3  # that of the search for margins
_HEIGHTS_FOR_PATTERNS = 2_400_000  # which the random tiles share
_HEIGHTS_FOR_A_VARIANT = 2**17
_FIELDS_FOR_PATTERNS = 2**13


class Key(NamedTuple):
    """One value of a shape, with its limits. Without a `default` it is required, and the tile is flat where it is 0.

    With one, a margin tries down to `narrowest` times training's least, as less takes more boxes and finer cells.
    """

    name: str
    least: float
    most: float
    default: float | None = None
    narrowest: float = 2 / 3


class Shape(NamedTuple):
    """One kind of tile.

    Attributes:
        keys: Its values, as far as it has them: how rough it is, the width of its features, and their depth.
        cells_across: For a height field, the fewest cells across one width. It is 0 for a shape of boxes.
        coarsest: The largest side of those cells.
    """

    keys: tuple[Key, ...]
    cells_across: float = 0
    coarsest: float = CELLS[0]
    is_random: bool = False


_HEIGHT = Key("height", 0, 10)
SHAPES = {
    "flat": Shape(()),
    "slope": Shape((Key("grade", -3, 3),), cells_across=1),
    "stairs": Shape((Key("height", -2, 2), Key("width", 0.05, 10, 0.3))),
    "bumps": Shape((_HEIGHT, Key("width", 0.05, 10, 0.2)), cells_across=1.3, is_random=True),
    "waves": Shape((_HEIGHT, Key("width", 0.2, 50, 2)), cells_across=8),
    "blocks": Shape((_HEIGHT, Key("width", 0.1, 10, 0.5)), cells_across=4, coarsest=CELLS[1], is_random=True),
    "stones": Shape((Key("gap", 0, 5), Key("width", 0.05, 10, 0.5, narrowest=1), Key("depth", 0.001, 10, 0.5))),
    "image": Shape((_HEIGHT,), cells_across=1, coarsest=CELLS[1]),
}


class Span(NamedTuple):
    """What a distribution can draw. `outcomes` are its values, if it has only a few."""

    low: float
    high: float
    outcomes: tuple[float, ...] = ()

    def levels(self) -> set[float]:
        """Choose values of which one is near enough to each draw."""
        return set(self.outcomes) or _evenly(self.low, self.high)


class Value(NamedTuple):
    """One key of one tile: what training draws, and what the variants draw instead."""

    key: Key
    trained: Span
    others: tuple[Span, ...] = ()

    @property
    def neutral(self) -> float:
        """Where a curriculum and the search for margins begin: at flat ground, and at a width's or a depth's middle."""
        return 0.0 if self.key.default is None else (self.trained.low + self.trained.high) / 2

    @property
    def reach(self) -> tuple[float, float]:
        """The range in which the search for margins moves."""
        low, high, _ = self.trained
        centre = (low + high) / 2 if low < high else self.neutral
        ends = [self.neutral, *(centre + _WIDENING * (end - centre) for end in (low, high))]
        least = self.key.least if self.key.default is None else max(self.key.least, self.key.narrowest * low)
        return max(min(ends), least), min(max(ends), self.key.most)

    @property
    def least(self) -> float:
        """The smallest that any variant, or the search, can ask for."""
        return min([self.reach[0], *(span.low for span in self.others)])

    def trained_levels(self) -> list[float]:
        """List what training's draws are rounded to. They depend on no variant, and span the whole `reach`."""
        low, high, outcomes = self.trained
        lowest, highest = self.reach
        # The neutral value and the outcomes are exact, and push aside any level that rounding has put next to them.
        exact = {self.neutral, low, high, *outcomes}
        beyond = _STEPS // 2 if self.key.default else _STEPS  # each width takes patterns of its own
        between = _evenly(lowest, low, beyond) | _evenly(low, high) | _evenly(high, highest, beyond)
        return sorted(exact | {level for level in between if all(abs(level - own) > 1e-9 for own in exact)})

    def levels(self) -> list[float]:
        """List the values that a height field must be there for."""
        return sorted(set(self.trained_levels()).union(*(span.levels() for span in self.others)))


class Tile(NamedTuple):
    """One entry of `terrain.tiles`, with a `Value` for each key of its shape."""

    name: str
    shape: str
    values: tuple[Value, ...]
    file: str | None = None

    @property
    def is_field(self) -> bool:
        """Whether it is a height field."""
        return SHAPES[self.shape].cells_across > 0

    @property
    def least_period(self) -> float:
        """For stones: a gap and a width together, where they lie closest."""
        return self.values[0].least + self.values[1].least

    def widths(self) -> list[float]:
        """List the widths of a height field's patterns. A shape without that key has one, which means nothing."""
        return self.values[1].levels() if len(self.values) > 1 else [math.inf]

    def cell(self, width: float) -> float:
        """Choose the largest cells that show a pattern of some width."""
        shape = SHAPES[self.shape]
        largest = min(shape.coarsest, width / shape.cells_across)
        return next((cell for cell in CELLS if cell <= largest + 1e-9), CELLS[-1])


class Design(NamedTuple):
    """A terrain. `size` is a tile's side, and the `tiles` are sorted by name."""

    size: float
    tiles: tuple[Tile, ...]

    @property
    def extent(self) -> float:
        """Half the side of the ground, which is a whole number of any cells."""
        return math.ceil(round((self.size / 2 + APRON) / CELLS[0], 6)) * CELLS[0]

    def points(self, cell: float) -> int:
        """Count the points along one side of a height field."""
        return round(2 * self.extent / cell) + 1

    def heights(self, tile: Tile, width: float) -> int:
        """Count the points of one pattern."""
        return self.points(tile.cell(width)) ** 2

    def patterns(self, tile: Tile, width: float) -> int:
        """Count the patterns that a height field has at one of its widths. One that only a variant has gets fewer."""
        if not SHAPES[tile.shape].is_random:
            return 1
        amounts, widths = (value.trained_levels() for value in tile.values)
        room = _HEIGHTS_FOR_A_VARIANT // self.heights(tile, width)
        if width in widths:
            low, high, _ = tile.values[1].trained
            if not low <= width <= high:  # only the search for margins goes there
                return 1
            sharing = sum(SHAPES[each.shape].is_random for each in self.tiles)
            heights = sharing * sum(self.heights(tile, each) for each in widths if low <= each <= high)
            room = min(_HEIGHTS_FOR_PATTERNS // heights, _FIELDS_FOR_PATTERNS // (len(amounts) * len(widths)))
        return min(max(room, 2), MOST_PATTERNS)

    def rings(self, tile: Tile) -> int:
        """Count the steps of the narrowest stairs."""
        return math.ceil((self.size / 2 - PLATFORM) / tile.values[1].least - 1e-6)

    def stones(self, tile: Tile) -> int:
        """Count the stones along one side, where they lie closest."""
        return math.ceil(self.size / tile.least_period) + 1

    def boxes(self, tile: Tile) -> int:
        """Count the boxes that a tile can need."""
        if tile.shape == "stairs":
            return 1 + 4 * self.rings(tile)
        if tile.shape == "stones":
            return 6 + self.stones(tile) ** 2  # with the platform, the pit's floor and the apron
        return 0

    def require_within_limits(self) -> None:
        """Refuse a terrain that would take too much time or memory. The path is within the section."""
        heights = 0
        for tile in self.tiles:
            hint = "make `size` smaller, or the narrowest `width` wider"
            if self.boxes(tile) > MOST_BOXES:
                message = f"this tile needs up to {self.boxes(tile):,} boxes, and the limit is {MOST_BOXES:,}"
                raise Mistake(Code.LIMIT, message, hint, ("tiles", tile.name), on_key=True)
            if tile.is_field:
                heights += sum(self.patterns(tile, width) * self.heights(tile, width) for width in tile.widths())
            if heights > MOST_HEIGHTS:
                message = f"with this tile the height fields have {heights:,} points, and the limit is {MOST_HEIGHTS:,}"
                raise Mistake(Code.LIMIT, message, f"{hint}, or use fewer tiles", ("tiles", tile.name), on_key=True)


def _evenly(low: float, high: float, steps: int = _STEPS) -> set[float]:
    return {low, high} | {low + (high - low) * step / steps for step in range(1, steps)}
