"""Chooses each episode's tile, gives the simulation its ground, and tells when a robot has left it."""

from dataclasses import dataclass, field

import numpy as np

from envspec.arrays import spread
from envspec.physics.backends import C_ENGINE
from envspec.physics.geometry import DrawnModel, resize_bounds
from envspec.physics.simulator import Simulator
from envspec.physics.terrain.bank import nearest
from envspec.physics.terrain.geoms import ground_geoms, leaders
from envspec.physics.terrain.ground import TILE_ROW, Ground
from envspec.sections.objective.model import ENDED_PREFIX
from envspec.sections.terrain.model import LEFT_TILE, SHARE, TERRAIN, TILES
from envspec.spec.nodes import Address
from envspec.stages.channels import Feed, gather
from envspec.stages.curriculum import PINNED
from envspec.stages.draws import Draws
from envspec.stages.simulation import InitialState, SimOutput, StepResult
from envspec.stages.stage import Stage
from envspec.types import Array, Namespace

TILE = (TERRAIN, "tile")
"""A uniform number that chooses the tile. It is settled as the tile's index, or as -1 for flat ground."""
CHANCES = (TERRAIN, "pattern")
HAS_OWN_VALUES = (TERRAIN, "has own values")
"""Whether a variant changes any value, and so takes the levels that the bank has beside training's."""
PLACING = ("geom_pos", "geom_quat", "geom_size", "geom_aabb", "geom_rbound")
"""The fields in which each of the ground's geoms has values of its own."""

_LEFT = ENDED_PREFIX + LEFT_TILE


def tile_rows(xp: Namespace, ground: Ground, draws: Draws) -> Array:
    """Describe the tiles of some episodes, as the ground takes them, from their settled draws."""
    values = xp.zeros((len(draws[TILE]), 3))
    for tile in ground.design.tiles:
        for column, value in enumerate(tile.values):  # those of the other tiles are zero
            values = values + draws[*TILES, tile.name, value.key.name] * np.eye(3)[column]
    return ground.rows(xp, draws[TILE][:, 0], values, draws[CHANCES])


@dataclass(frozen=True, eq=False)
class TerrainStage(Stage[Array]):
    """Its state is each lane's row of `tile_rows`, which it provides as a channel for `terrain.height`.

    Attributes:
        position: The x and the y of the robot's root body.
        when_pinned: For each end of a curriculum, and last for none, the tiles that an episode pinned to it can have.
    """

    ground: Ground
    simulator: Simulator = field(repr=False)
    position: tuple[Feed, ...]
    when_pinned: np.ndarray

    def settle(self, xp: Namespace, draws: Draws) -> dict[Address, Array]:
        """Choose the tile by the shares. Its values are rounded to the bank's, and all other tiles' become zero."""
        tiles = self.ground.design.tiles
        shares = xp.concatenate([draws[SHARE.at((*TILES, tile.name))] for tile in tiles], axis=1)
        if PINNED in draws:  # or an end would be judged by episodes on other tiles
            shares = shares * xp.asarray(self.when_pinned)[draws[PINNED][:, 0].astype(np.int32)]
        ends = xp.cumsum(shares, axis=1)
        total = ends[:, -1:]
        chosen = ((ends <= draws[TILE] * total) & (ends < total)).sum(axis=1, keepdims=True)
        chosen = xp.where(total > 0, chosen, -1)

        settled: dict[Address, Array] = {TILE: chosen}
        for index, tile in enumerate(tiles):
            for value in tile.values:
                address = (*TILES, tile.name, value.key.name)
                drawn = draws[address]
                if tile.is_field:
                    own = _rounded(xp, value.levels(), drawn)
                    drawn = xp.where(draws[HAS_OWN_VALUES] > 0, own, _rounded(xp, value.trained_levels(), drawn))
                settled[address] = xp.where(chosen == index, drawn, 0)
        return settled

    def before_reset(self, xp: Namespace, initial: InitialState, draws: Draws) -> InitialState:
        fields = dict(initial.fields)
        for name, values in initial.fields.items():  # a friction that is drawn for the ground holds for all of it
            leader = leaders(self.simulator.model).get(name.partition("_")[0])
            if leader is not None and name not in PLACING:
                fields[name] = values[:, leader]

        drawn = DrawnModel(xp, self.simulator, fields)
        rows = tile_rows(xp, self.ground, draws)
        if self.ground.box_count:
            self._place_boxes(drawn, rows)
        if self.ground.bank:
            self._place_field(drawn, rows)
        return initial._replace(fields=fields)

    def after_reset(self, xp: Namespace, output: SimOutput, number: Array, draws: Draws) -> tuple[Array, SimOutput]:
        row = tile_rows(xp, self.ground, draws)
        return row, output.with_channels({TILE_ROW: row})

    def after_step(
        self, xp: Namespace, state: Array, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[Array, StepResult]:
        outwards = xp.abs(gather(xp, self.position, result.output.channels))
        has_left = (outwards > self.ground.design.size / 2).any(axis=1, keepdims=True)
        return state, result.with_channels({TILE_ROW: state, _LEFT: has_left})

    def _place_boxes(self, drawn: DrawnModel, rows: Array) -> None:
        boxes = ground_geoms(drawn.model)[-self.ground.box_count :]
        position, size = self.ground.boxes(drawn.xp, rows)
        _write(drawn, "geom_pos", boxes, position)
        _write(drawn, "geom_size", boxes, size)
        if self.simulator.backend != C_ENGINE:  # which derives them by itself
            resize_bounds(drawn)

    def _place_field(self, drawn: DrawnModel, rows: Array) -> None:
        xp = drawn.xp
        ground = self.ground
        geom = ground_geoms(drawn.model)[:1]
        first = drawn.model.geom_dataid[geom[0]]
        index, height = ground.field_place(xp, rows)
        _write(drawn, "geom_pos", geom, height * np.eye(3)[2])
        if ground.has_one_field:
            own = np.arange(drawn.model.hfield_adr[first], drawn.model.nhfielddata)
            _write(drawn, "hfield_data", own, ground.field_data(xp, rows))
            return

        _write(drawn, "geom_dataid", geom, first + index)
        drawn.fields["geom_dataid"] = drawn.fields["geom_dataid"].astype(np.int32)
        if self.simulator.backend != C_ENGINE:
            half = xp.abs(xp.asarray(drawn.model.hfield_size)[first + index[:, 0]])
            half = xp.concatenate([half[:, :2], half[:, 2:].max(axis=1, keepdims=True)], axis=1)
            _write(drawn, "geom_rbound", geom, xp.linalg.norm(half, axis=1, keepdims=True))
            _write(drawn, "geom_aabb", geom, xp.concatenate([0 * half, half], axis=1))


class PlaneStage(Stage[None]):
    """For a spec in which only some variants have a terrain: on the plane, no episode leaves its tile."""

    def after_step(
        self, xp: Namespace, state: None, result: StepResult, step_count: Array, draws: Draws
    ) -> tuple[None, StepResult]:
        return None, result.with_channels({_LEFT: xp.zeros((len(step_count), 1), bool)})


def _rounded(xp: Namespace, levels: list[float], values: Array) -> Array:
    return xp.asarray(np.array(levels))[nearest(xp, levels, values)]


def _write(drawn: DrawnModel, name: str, rows: np.ndarray, values: Array) -> None:
    """Replace some rows of a field in each lane."""
    old = drawn[name]
    cells = np.arange(old[0].size).reshape(old.shape[1:])[rows].ravel()
    new = spread(drawn.xp, values.reshape(len(values), -1), cells, old.reshape(len(old), -1))
    drawn.fields[name] = new.reshape(len(new), *old.shape[1:])
