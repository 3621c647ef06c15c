"""Draws the report's picture of each kind of tile, from the heights that `terrain.height` reads."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LightSource
from matplotlib.figure import Figure

from envspec.compiler.program import Program
from envspec.evaluation import plots
from envspec.evaluation.labels import fitted
from envspec.physics.terrain.design import SHAPES
from envspec.physics.terrain.ground import Ground
from envspec.sections.terrain.binding import BoundTerrain
from envspec.sections.terrain.model import addresses_of, shape_of, share_of, tile_names
from envspec.spec.variants import Variant

_PIXELS = 300
_COLUMNS = 3
_PANEL = 2.3  # inches


class Sample(NamedTuple):
    """One tile, as a variant has it at its roughest. `values` are by key, in the order of its shape's."""

    name: str
    shape: str
    values: dict[str, float]
    ground: Ground

    def heights(self, pixels: int) -> np.ndarray:
        """Look up the ground above the platform at the centres of some pixels, as (y, x)."""
        design = self.ground.design
        side = ((np.arange(pixels) + 0.5) / pixels - 0.5) * design.size
        x, y = (each.reshape(1, -1) for each in np.meshgrid(side, side))
        index = [tile.name for tile in design.tiles].index(self.name)
        values = np.pad([*self.values.values()], (0, 3 - len(self.values)))
        row = self.ground.rows(np, np.array([index]), values[None], np.full((1, 2), 0.5))
        return np.asarray(self.ground.heights(np, row, x, y)).reshape(pixels, pixels) - self.ground.level


def samples(program: Program, variants: Iterable[Variant]) -> list[Sample]:
    """List each kind of tile that training or some variants play, with the values of the first that does."""
    found: dict[tuple[str, str], Sample] = {}
    for variant in [program.training, *variants]:
        for name in tile_names(variant):
            shape = shape_of(variant, name)
            if (name, shape) in found or not share_of(variant, name):
                continue
            terrain = program.binding(variant).section(BoundTerrain)
            assert terrain.ground
            values = {}
            for key, address in zip(SHAPES[shape].keys, addresses_of(variant, name), strict=True):
                low, high = variant.settings[address].distribution.range
                roughest = max(high, low, key=abs)
                values[key.name] = terrain.as_played(address, roughest if key.default is None else (low + high) / 2)
            found[name, shape] = Sample(name, shape, values, terrain.ground)
    return list(found.values())


def pictures(tiles: Sequence[Sample]) -> str:
    """Draw each tile from above, with a section through its centre below that."""
    columns = min(len(tiles), _COLUMNS)
    rows = math.ceil(len(tiles) / columns)
    figure = Figure((_PANEL * columns, (_PANEL + 0.8) * rows))
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=[3, 1] * rows)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        above = figure.add_subplot(grid[2 * row, column])
        section = figure.add_subplot(grid[2 * row + 1, column], sharex=above)
        _draw(tile, above, section)
    return plots.finished(figure, [])


def _draw(tile: Sample, above: Axes, section: Axes) -> None:
    heights = tile.heights(_PIXELS)
    half = tile.ground.design.size / 2
    pixel = 2 * half / _PIXELS
    colours = colormaps["pink"](0.2 + 0.6 * (heights - heights.min()) / (np.ptp(heights) or 1))
    shaded = LightSource().shade_rgb(colours, heights, blend_mode="soft", dx=pixel, dy=-pixel)  # rows go upwards
    above.imshow(shaded, origin="lower", extent=(-half, half, -half, half), aspect="auto", interpolation="none")
    above.set_axis_off()
    values = ", ".join(f"{key} {value:.3g}" for key, value in tile.values.items())
    name = tile.name if tile.name == tile.shape else f"{tile.name} ({tile.shape})"
    above.set_title("\n".join(fitted(line, _PANEL - 0.3) for line in (name, values)))

    section.plot(np.linspace(-half, half, _PIXELS), heights[_PIXELS // 2], color="0.3", linewidth=1)
