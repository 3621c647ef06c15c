"""Binds `terrain` to the model that has been built for it, and tells margins and `envspec check` about its values."""

from functools import cached_property

import mujoco
import numpy as np

from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.contacts import touching_pairs
from envspec.physics.terrain.design import Value
from envspec.physics.terrain.geoms import ground_geoms
from envspec.physics.terrain.ground import GROUNDS
from envspec.sections.base.binding import Binding, BoundSection, Cause, Experiment
from envspec.sections.base.draft import PlanDraft
from envspec.sections.curriculum.binding import BoundCurriculum
from envspec.sections.curriculum.model import settings_by_path
from envspec.sections.randomize.binding import BoundRandomize
from envspec.sections.terrain.model import SHARE, TERRAIN, TILES, addresses_of, declared, has_terrain, share_of
from envspec.sections.terrain.stage import CHANCES, HAS_OWN_VALUES, PLACING, TILE, PlaneStage, TerrainStage
from envspec.sources.keys import SourceKeys
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution
from envspec.spec.families import Uniform
from envspec.spec.nodes import Address
from envspec.spec.variants import Variant

_UNIFORM = Distribution.of(Uniform, (0.0, 1.0))


class BoundTerrain(BoundSection):
    """Its `ground` is None for an env without a terrain."""

    def __init__(self, binding: Binding, findings: Findings) -> None:
        super().__init__(binding, findings)
        opened = binding.opened_env
        self.ground = GROUNDS.get(opened.model) if isinstance(opened, OpenedModel) else None
        self._tiles = self.ground.design.tiles if self.ground else ()
        self._values: dict[Address, Value] = {
            (*TILES, tile.name, value.key.name): value for tile in self._tiles for value in tile.values
        }
        if not self.ground:
            return
        self._simulator = opened.require_simulator("a terrain")
        binding.reader.ground = self.ground
        root = SourceKeys.model_construct(source="body.position[:2]", select=(_robot(self._simulator.model),))
        self._position = binding.reader.resolve_keys(root).feeds
        for variant in binding.variants:
            self._refuse_drawn_places(variant, findings)

    def add_to_plan(self, draft: PlanDraft, variant: Variant) -> None:
        if not self.ground:
            if has_terrain(self.binding.spec):
                draft.stages[TERRAIN] = PlaneStage()
            return
        for tile in self._tiles:
            share = Distribution.constant(share_of(variant, tile.name))
            draft.draw(SHARE.at((*TILES, tile.name)), 1, share, per="episode")
        for address in self._values:
            draft.draw(address, 1, variant.settings[address].distribution, per="episode")
        has_own = any(variant.settings[address].distribution != declared(variant, address) for address in self._values)
        draft.draw(HAS_OWN_VALUES, 1, Distribution.constant(float(has_own)), per="episode")
        draft.draw(TILE, 1, _UNIFORM, per="episode")
        draft.draw(CHANCES, 2, _UNIFORM, per="episode")

        for address in [TILE, *self._values]:
            path = ".".join(address)
            draft.params[path] = [address]
            draft.param_labels[path] = [path]
        draft.nominal = draft.nominal | {name: self._simulator.nominal(name) for name in ("geom_pos", "geom_size")}
        draft.stages[TERRAIN] = TerrainStage(self.ground, self._simulator, self._position, self._when_pinned)

    def neutral_draw(self, variant: Variant, address: Address) -> float:
        if address not in self._values:  # as a share is, which no search moves
            return variant.settings[address].distribution.range[0]
        return self._values[address].neutral

    def is_possible(self, variant: Variant, address: Address, value: float) -> bool:
        """The search keeps to the tiles that training plays, and to the values that the model has the ground for."""
        if address not in self._values or not share_of(self.binding.training, address[2]):
            return value == self.neutral_draw(variant, address)
        low, high = self._values[address].reach
        return low - 1e-12 <= value <= high + 1e-12

    def as_played(self, address: Address, value: float) -> float:
        if not any(tile.is_field for tile in self._tiles if tile.name == address[2]):
            return value
        return min(self._values[address].levels(), key=lambda level: abs(level - value))

    def is_neutral(self, variant: Variant, address: Address) -> bool:
        """A share needs no effect of its own, and nor does a width or a depth that has training's one value.

        Nor does a tile that is flat or never drawn, if another variant plays it.
        """
        if address not in self._values:
            return True
        value = self._values[address]
        low, high = variant.settings[address].distribution.range
        if value.key.default and low == high == value.trained.low == value.trained.high:
            return True
        name = address[2]
        return not _is_rough(variant, name) and any(_is_rough(other, name) for other in self.binding.variants)

    def why_dead(self, variant: Variant, address: Address) -> Cause | None:
        model = self._simulator.model
        name = address[2]
        main = addresses_of(variant, name)[0]
        on_ground = touching_pairs(model, np.isin(model.body_weldid, model.jnt_bodyid))[:, 1]
        if ground_geoms(model)[0] not in on_ground:
            return Cause("dead: nothing that moves can touch the ground", "see to its contype and conaffinity")
        if not share_of(variant, name):
            return Cause(f"dead: the share of {name} is 0", "raise it, here or in a variant")
        if not _is_rough(variant, name):
            return Cause(f"dead: with a `{main[-1]}` of 0, {name} is flat", "give it a range, or write `shape: flat`")
        return None

    def experiment(self, variant: Variant, address: Address, is_first: bool) -> Experiment:
        """Random actions do not take a robot off the platform, so the ground itself is compared, on this tile alone."""
        main = addresses_of(variant, address[2])[0]
        held: dict[Address, float | None] = {
            SHARE.at((*TILES, tile.name)): float(tile.name == address[2]) for tile in self._tiles
        }
        held[main] = max(variant.settings[main].distribution.range, key=abs)
        trials = [held | {address: end} for end in dict.fromkeys(variant.settings[address].distribution.range)]
        cause = Cause("", "is its image all black?")
        return Experiment(held | {address: self._values[address].neutral}, trials, only_model=True, cause=cause)

    def draws_when_off(self, variant: Variant, address: Address) -> dict[Address, float]:
        return {SHARE.at(address[:3]): 0.0}

    def changed_field(self, variant: Variant, address: Address) -> str | None:
        return "geom_pos"

    @cached_property
    def _when_pinned(self) -> np.ndarray:
        known = settings_by_path(self.binding.training)
        rows = []
        for path in self.binding.section(BoundCurriculum).entries:
            named = {address[:3] for address in known.get(path, ())}
            is_named = np.array([(*TILES, tile.name) in named for tile in self._tiles])
            rows += [is_named | ~is_named.any()] * 2
        return np.array([*rows, np.ones(len(self._tiles), bool)])

    def _refuse_drawn_places(self, variant: Variant, findings: Findings) -> None:
        model = self._simulator.model
        for edit in self.binding.section(BoundRandomize).edits(variant):
            is_ground = edit.field.startswith("hfield_")
            if edit.field in PLACING:
                geoms = edit.cells // getattr(model, edit.field)[0].size
                is_ground = bool(np.isin(geoms, ground_geoms(model)).any())
            if is_ground:
                message = f"the terrain sets the ground's place and shape, so {edit.target} cannot be drawn for it"
                mistake = Mistake(Code.CONFLICT, message, "`exclude` the ground, and draw a tile's values")
                findings.add(mistake, variant.settings[edit.address].origin)


def _is_rough(variant: Variant, name: str) -> bool:
    """Whether a variant plays a tile that has values, and that is not always flat."""
    main = addresses_of(variant, name)[0]
    return bool(share_of(variant, name)) and variant.settings[main].distribution.range != (0, 0)


def _robot(model: mujoco.MjModel) -> int:
    """The first body that moves, in the tree that has the most joints."""
    roots = model.body_rootid[model.jnt_bodyid]
    if not len(roots):
        return 0
    return int(model.jnt_bodyid[roots == np.bincount(roots).argmax()][0])
