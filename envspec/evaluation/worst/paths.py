"""Chooses what the search for the worst case moves. It sees each value as a share of its range, from 0 to 1."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from envspec.compiler.program import Program
from envspec.evaluation.ranges import path_of
from envspec.evaluation.worst.keys import Keys, nested
from envspec.frontend.merging import joined
from envspec.plan.edits import Edit
from envspec.sections.table import SECTIONS
from envspec.sections.terrain.model import SHARE, TERRAIN, TILES, share_of, tile_names
from envspec.sections.terrain.stage import TILE
from envspec.spec.axes import EACH
from envspec.spec.diagnostics import SpecError
from envspec.spec.distributions import Distribution
from envspec.spec.fields import dump
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_MOST_ELEMENTS = 64  # a term with more gets one value for all

Held = dict[Address, list[float]]
"""The values at which some settings are held: one for all of a setting's draws, or one for each."""


@dataclass(frozen=True, eq=False)
class DrawnPath:
    """A setting that training draws from a range.

    Attributes:
        name: Its path, as a sweep writes it.
        keys: Those under which a variant writes it.
        is_in_default: Whether the variant `default` has training's distribution.
        elements: If each of its elements gets a value of its own, their names.
    """

    name: str
    address: Address
    keys: Address
    distribution: Distribution
    is_in_default: bool
    as_played: Callable[[float], float]
    elements: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.elements) or 1

    @property
    def trained(self) -> str:
        return str(self.distribution)

    def held_at(self, shares: np.ndarray) -> Held:
        return {self.address: [self.as_played(_value_at(self.distribution, share)) for share in shares.tolist()]}

    def value_at(self, shares: np.ndarray) -> float | dict[str, float]:
        values = self.held_at(shares)[self.address]
        return dict(zip(self.elements, values, strict=True)) if len(set(values)) > 1 else values[0]

    def variant_keys(self, shares: np.ndarray | None) -> Keys:
        """Hold it at some shares, or with None draw it as training does."""
        if shares is None:
            return {} if self.is_in_default else nested(self.keys, dump(self.distribution))
        value = self.value_at(shares)
        return self._under_each(value) if isinstance(value, dict) else nested(self.keys, value)

    def keys_by_element(self) -> Keys:
        """Declare training's distribution under `each`, as only then can a variant tell the elements apart."""
        keys = self._under_each(dict.fromkeys(self.elements, dump(self.distribution)))
        # A null removes the glob, which would match the elements a second time.
        return joined([nested(self.keys, None), keys]) if self.is_under_each else keys

    @property
    def is_under_each(self) -> bool:
        return EACH in self.address[2:-1]

    def _under_each(self, by_element: Keys) -> Keys:
        return nested(self.keys[:-1] if self.is_under_each else (*self.keys, EACH), by_element)


@dataclass(frozen=True, eq=False)
class TileChoice:
    """Which of a terrain's `tiles` an episode is on. One is played alone by giving the others no share."""

    tiles: tuple[str, ...]
    name = ".".join(TILE)
    width = 1

    @property
    def trained(self) -> str:
        return ", ".join(self.tiles)

    def held_at(self, shares: np.ndarray) -> Held:
        return {SHARE.at((*TILES, tile)): [float(tile == self.value_at(shares))] for tile in self.tiles}

    def value_at(self, shares: np.ndarray) -> str:
        return self.tiles[_index(shares[0], len(self.tiles))]

    def variant_keys(self, shares: np.ndarray | None) -> Keys:
        held = {} if shares is None else self.held_at(shares)
        return joined(nested(address, share) for address, (share,) in held.items())


WorstPath = DrawnPath | TileChoice


def worst_paths(program: Program) -> list[WorstPath]:
    """List what training draws from a range and `nominal` turns off, sorted by name.

    Noise and dropout are left out: training has just one size of each.
    """
    training = program.training
    default = program.variant("default")
    plan = program.plan(training)
    tiles = tuple(name for name in tile_names(training) if share_of(training, name) and share_of(default, name))
    edits = {edit.address: edit for edit in plan.edits}

    paths: list[WorstPath] = [TileChoice(tiles)] if len(tiles) > 1 else []
    for address in _drawn(training):
        if address[0] == TERRAIN and address[2] not in tiles:
            continue
        distribution = training.settings[address].distribution
        path = DrawnPath(
            name=path_of(plan, address),
            address=address,
            keys=SECTIONS[address[0]].full_path(address, training),
            distribution=distribution,
            is_in_default=default.distribution(address) == distribution,
            as_played=partial(program.binding(default).sections[address[0]].as_played, address),
        )
        paths.append(_by_element(program, path, edits[address]) if address in edits else path)
    return sorted(paths, key=lambda path: path.name)


def _drawn(training: Variant) -> Iterator[Address]:
    for address in training.addresses():
        setting = training.settings[address]
        is_disturbance = not SECTIONS[address[0]].stays_in_nominal
        if is_disturbance and setting.on and setting.distribution.size > 1 and not setting.type.is_noise:
            yield address


def _by_element(program: Program, whole: DrawnPath, edit: Edit) -> DrawnPath:
    if not 1 < edit.width <= _MOST_ELEMENTS:
        return whole
    path = replace(whole, elements=edit.labels)
    try:
        program.document.extended_by(path.keys_by_element())
    except SpecError:  # a curriculum or a variant names a glob under `each`, so that must stay
        return whole
    return path


def _index(share: float, count: int) -> int:
    return min(int(share * count), count - 1)


def _value_at(distribution: Distribution, share: float) -> float:
    """A value inside the range is rounded to a thousandth of that, as it is meant to be read."""
    outcomes = distribution.outcomes
    if outcomes is not None:
        ordered = outcomes if isinstance(outcomes, range) else sorted(set(outcomes))
        return ordered[_index(share, len(ordered))]
    low, high = distribution.typical_range
    if share in (0, 1):
        return float(high if share else low)
    value = distribution.at_share(share)
    digits = -math.floor(math.log10(distribution.at_share(share + 0.001) - value))
    return min(max(round(value, digits), low), high)
