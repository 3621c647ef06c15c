"""Names the tile that each episode had, and tells the tiles' draws apart."""

import numpy as np

from envspec.evaluation.draws import Columns
from envspec.evaluation.results import Episodes
from envspec.sections.terrain.model import addresses_of, tile_names
from envspec.sections.terrain.stage import TILE
from envspec.spec.variants import Variant

ON_TILE = "on the tile "
"""Begins the label of a draw that is 1 in the episodes of one tile, and 0 in the others."""
_INDEX = ".".join(TILE)


def names(variant: Variant, played: Episodes) -> list[str]:
    """Name each episode's tile, with "" for flat ground. The list is empty if the variant has no terrain."""
    if not tile_names(variant):
        return []
    by_index = [*tile_names(variant), ""]  # flat ground is -1
    return [by_index[int(index)] for index in played.params[_INDEX][:, 0]]


def told_apart(variant: Variant, drawn: Columns) -> Columns:
    """Give each tile a draw of its own, in the place of their index. Its values are NaN in the others' episodes."""
    if not tile_names(variant):
        return drawn
    drawn = dict(drawn)
    chosen = drawn.pop(_INDEX)
    for index, name in enumerate(tile_names(variant)):
        drawn[ON_TILE + name] = (chosen == index).astype(float)
        for path in map(".".join, addresses_of(variant, name)):
            drawn[path] = np.where(chosen == index, drawn[path], np.nan)
    return drawn


def on_own_tiles(variant: Variant, drawn: Columns) -> Columns:
    """For a figure: label the tiles' values in words, in the place of their paths."""
    drawn = dict(drawn)
    for name in tile_names(variant):
        for address in addresses_of(variant, name):
            path = ".".join(address)
            if path in drawn:
                drawn[f"{address[-1]} {ON_TILE}{name}"] = drawn.pop(path)
    return drawn
