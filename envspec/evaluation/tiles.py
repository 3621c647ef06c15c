"""Puts a terrain's numbers into words: which tile an episode had, and margins such as "it climbs steps of 9 cm"."""

from collections.abc import Iterable, Iterator

import numpy as np

from envspec.evaluation.draws import Columns
from envspec.evaluation.results import Episodes, Margin
from envspec.sections.terrain.model import addresses_of, shape_of, tile_names
from envspec.sections.terrain.stage import TILE
from envspec.spec.scalars import one_line
from envspec.spec.variants import Variant

ON_TILE = "on the tile "
"""Begins the label of a draw that is 1 in the episodes of one tile, and 0 in the others."""
_INDEX = ".".join(TILE)

# By shape: what a policy does on the values above zero, and on those below.
_FEATS = {
    "slope": ("climbs grades", "descends grades"),
    "stairs": ("climbs steps", "descends steps"),
    "bumps": ("crosses bumps",),
    "waves": ("crosses waves",),
    "blocks": ("crosses blocks",),
    "stones": ("crosses gaps",),
    "image": ("crosses heights",),
}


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


def margins_in_words(training: Variant, margins: Iterable[Margin]) -> Iterator[str]:
    """Say how rough each tile may get, from one policy's margins."""
    by_path = {margin["path"]: margin for margin in margins}
    for name in tile_names(training):
        feats = _FEATS.get(shape_of(training, name), ())
        if not feats:
            continue
        address = addresses_of(training, name)[0]
        margin = by_path.get(".".join(address))
        if not margin or margin["high"] == 0:  # it is broken on flat ground
            continue

        clauses = []
        sides = zip(feats, (margin["high"], margin["low"]), reversed(margin["searched"]), strict=False)
        for feat, at_break, furthest in sides:
            if at_break is not None:
                rounded = float(f"{at_break:.2g}")  # the search is no more exact
                clauses.append(f"{feat} of up to about {_amount(address[-1], rounded)}")
            elif furthest:
                clauses.append(f"{feat} of {_amount(address[-1], furthest)}, the most that was tried")
        yield f"On the tile {one_line(name)} it {', and '.join(clauses)}."


def _amount(key: str, value: float) -> str:
    return f"{100 * abs(value):.3g}{'%' if key == 'grade' else ' cm'}"
