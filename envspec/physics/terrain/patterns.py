"""The shapes of the height fields: each is the ground at a `height` or a `grade` of one, around a platform at 0."""

import zlib

import numpy as np

from envspec.physics.terrain.design import PLATFORM, Design, Tile


def pattern(design: Design, tile: Tile, width: float, number: int, picture: np.ndarray | None) -> np.ndarray:
    """Make one of a tile's patterns, with rows along y and columns along x. Each `number` gives another random one."""
    x = np.linspace(-design.extent, design.extent, design.points(tile.cell(width))).round(9)
    y = x[:, None]
    outwards = np.maximum(np.abs(x), np.abs(y))
    is_rough = (outwards > PLATFORM) & (outwards <= max(design.size / 2, PLATFORM + tile.cell(width)))
    random = np.random.default_rng([zlib.crc32(f"{tile.name} {width:.6g}".encode()), number])

    if tile.shape == "slope":
        heights = outwards - PLATFORM
    elif tile.shape == "waves":
        distance = np.hypot(np.maximum(np.abs(x) - PLATFORM, 0), np.maximum(np.abs(y) - PLATFORM, 0))
        heights = _of_unit_height(np.sin(2 * np.pi * distance / width), is_rough)
    elif tile.shape == "bumps":
        places = (x + design.extent) / width
        lattice = random.uniform(-1, 1, (int(places[-1]) + 2,) * 2)
        heights = _of_unit_height(_between(lattice, places, places), is_rough)
    elif tile.shape == "blocks":
        squares = np.floor((x - PLATFORM) / width - 1e-6).astype(int)  # one begins at the platform's edge
        squares -= squares[0]
        heights = random.random((squares[-1] + 1,) * 2)[np.ix_(squares, squares)]
    else:
        assert picture is not None
        across = np.clip(x / design.size + 0.5, 0, 1)
        heights = _between(picture, (1 - across) * (picture.shape[0] - 1), across * (picture.shape[1] - 1))
    return np.where(outwards > PLATFORM, heights, 0)


def _between(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Interpolate a table on the grid of some fractional rows and columns."""
    for places in (rows, columns):
        before = places.astype(int)
        after = np.minimum(before + 1, len(values) - 1)
        values = (values[before] + (places - before)[:, None] * (values[after] - values[before])).T
    return values


def _of_unit_height(heights: np.ndarray, is_rough: np.ndarray) -> np.ndarray:
    """Scale some heights so that within the tile the highest is one above the lowest. The platform stays at 0."""
    lowest = min(heights[is_rough].min(), 0)
    highest = max(heights[is_rough].max(), 0)
    return np.clip(heights, lowest, highest) / (highest - lowest)
