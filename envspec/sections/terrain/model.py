"""The keys of `terrain`, and the rules that join them.

A tile's share and its values are settings. Its shape, its file and the terrain's size are a variant's plain `values`.
A tile is played while any of its settings is on, and those that are off then keep the distributions that they had. So
`nominal` is flat, and `nominal` with one value on, as the search for margins makes it, plays that tile alone.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from envspec.errors import listing, suggest
from envspec.kinds.scene import SceneEdit
from envspec.kinds.table import MODEL_KIND
from envspec.physics.terrain import design
from envspec.physics.terrain.design import PLATFORM, SHAPES, Design, Key, Span
from envspec.sections.base.model import Section
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.distributions import Distribution, Draw, overlap
from envspec.spec.fields import AsNumber, Model, Name, Number, doc
from envspec.spec.nodes import Address, KeyPath
from envspec.spec.settings import SettingType
from envspec.spec.variants import Setting, Value, Variant

if TYPE_CHECKING:
    from envspec.sections.table import Spec

TERRAIN = "terrain"
TILES = (TERRAIN, "tiles")
SHARE = SettingType("share")
LEFT_TILE = "left_tile"

_SIZE = (TERRAIN, "size")
_USUAL_SIZE = 8.0
_LARGEST_SIZE = 100
_MOST_TILES = 64
_MOST_OUTCOMES = 32
_MOST_SHARING = 64  # of the variants' distributions for one value. Any further variant gets a model of its own.
_VALUE_KEYS = ("height", "grade", "gap", "width", "depth")


class Tile(Model):
    """One kind of ground. Each has a flat platform, 2 m wide, at its centre."""

    shape: Literal["flat", "slope", "stairs", "bumps", "waves", "blocks", "stones", "image"] | None = doc(
        "What the ground around the platform is like."
    )
    share: Annotated[float, Field(ge=0), AsNumber] | None = doc("Its weight when a tile is drawn. Default: 1.")
    height: Draw | None = doc("In metres: of one step, from the lowest to the highest point, or of an image's white.")
    grade: Draw | None = doc("A slope's rise over its run. Stairs and slopes lead outwards, and upwards if positive.")
    gap: Draw | None = doc("The metres between two stones.")
    width: Draw | None = doc("Of a step (0.3), a bump (0.2), a whole wave (2), a block or a stone (0.5).")
    depth: Draw | None = doc("Of the gaps between stones. Default: 0.5.")
    file: Name | None = doc("For an image: a grey picture, relative to this file, which is stretched over the tile.")


class Terrain(Model):
    """Rough ground in the place of the model's plane. Each episode draws a tile, and then that tile's values."""

    size: Number | None = doc("A tile's side, in metres. Default: 8.", le=_LARGEST_SIZE)
    tiles: dict[Name, Tile | None] = doc("The kinds of ground, by name.", {})


class TerrainSection(Section[Terrain]):
    """Declares `terrain`."""

    key = TERRAIN
    binding = "envspec.sections.terrain.binding:BoundTerrain"
    variant_type = Terrain
    variant_description = "Tiles to change or add; null turns one off."
    file_paths = ("tiles.*.file",)

    def declare(self, spec: Spec, training: Variant, findings: Findings) -> None:
        if not spec.terrain:
            return
        tiles = {name: tile for name, tile in spec.terrain.tiles.items() if tile}
        if not any(tile.share != 0 for tile in tiles.values()):
            hint = "add one with a share above 0, such as `tiles: {gravel: {shape: bumps, height: 0.05}}`"
            findings.add(Mistake(Code.MISSING_KEY, "the terrain has no tile to draw", hint, on_key=True), (TERRAIN,))
        self.amend(spec, training, spec.terrain.model_copy(update={"tiles": tiles}), (TERRAIN,), findings)

    def amend(self, spec: Spec, variant: Variant, changes: Terrain, origin: KeyPath, findings: Findings) -> None:
        with findings.at(*origin):
            if spec.env.kind != MODEL_KIND:
                message = f"a terrain is built into the model, and an env of the kind {spec.env.kind} loads its own"
                raise Mistake(Code.UNSUPPORTED, message, f"write the task for `kind: {MODEL_KIND}`", on_key=True)
            if len({*tile_names(variant), *changes.tiles}) > _MOST_TILES:
                raise Mistake(Code.LIMIT, f"there are more than {_MOST_TILES} tiles", "use fewer", ("tiles",))
            if not (variant.training or changes.tiles or tile_names(variant)):
                raise Mistake(Code.MISSING_KEY, "the terrain has no tile to draw", "add `tiles`", on_key=True)
            if changes.size is not None:
                _require_room_for_the_platform(changes.size)
                variant.values[_SIZE] = Value(changes.size, (*origin, "size"))

        for name, tile in changes.tiles.items():
            with findings.at(*origin, "tiles", name):
                _change_tile(variant, name, tile, (*origin, "tiles", name))
                if tile and not tile.given(SHARE.key) and _is_swept(origin):
                    self.isolate(variant, (*TILES, name))

    def isolate(self, variant: Variant, address: Address) -> None:
        """Turn off the other tiles, but for those that the same sweep varies."""
        if address[3:] == (SHARE.key,):
            return
        swept = {own[:3] for own, setting in variant.settings.items() if _is_swept(setting.origin)}
        for name in tile_names(variant):
            if (*TILES, name) not in {address[:3], *swept}:
                variant.turn_off((*TILES, name))
        if not share_of(variant, address[2]):
            variant.turn_off(SHARE.at(address[:3]))

    def named_parts(self, spec: Spec, variant: Variant) -> Iterable[Address]:
        return [(*TILES, name) for name in tile_names(variant)]

    def may_be_held_out(self, training: Variant, variant: Variant, address: Address) -> bool:
        """A value must lie outside the range of each of training's tiles with that shape. A share proves nothing."""
        if address not in variant.settings:  # of the plain values, only another picture is other ground
            pictures = {given.value for given in training.values_under(TILES).values()}
            return address[3:] == ("file",) and variant.value(address) not in pictures
        name, key = address[2:]
        if key == SHARE.key or not share_of(variant, name):
            return False
        own = variant.settings[address].distribution.range
        shape = shape_of(variant, name)
        if own == (0, 0):  # training has the platform
            return False
        alike = [
            each for each in tile_names(training) if shape_of(training, each) == shape and share_of(training, each)
        ]
        return not any(overlap(own, training.settings[*TILES, each, key].distribution.range) for each in alike)

    def scene_edits(self, spec: Spec, variant: Variant) -> Iterator[SceneEdit]:
        if tile_names(variant):
            arguments = {"design": design_of(spec, variant), "backend": spec.env.backend}
            yield SceneEdit("envspec.sections.terrain.edit:add_terrain", arguments, _origin(variant))

    def foresee(self, training: Variant, variants: list[Variant], findings: Findings) -> None:
        if tile_names(training):
            with findings.at(TERRAIN):
                design_of(None, training).require_within_limits()


def has_terrain(spec: Spec) -> bool:
    """Say whether training or any variant has a terrain."""
    return bool(spec.terrain) or any(getattr(entry, TERRAIN) for entry in spec.eval.values())


def tile_names(variant: Variant) -> list[str]:
    """List a variant's tiles in their order, with those that are off."""
    return [name for name, key in variant.values_under(TILES) if key == "shape"]


def shape_of(variant: Variant, name: str) -> str:
    """Look up a tile's shape."""
    return str(variant.value((*TILES, name, "shape")))


def addresses_of(variant: Variant, name: str) -> list[Address]:
    """List the settings of a tile's values, in the order of its shape's keys."""
    return [(*TILES, name, key.name) for key in SHAPES[shape_of(variant, name)].keys]


def share_of(variant: Variant, name: str) -> float:
    """Find a tile's weight in a variant. If only its values are on, that is one."""
    share = variant.distribution(SHARE.at((*TILES, name)))
    if share:
        return share.range[0]
    return float(any(map(variant.distribution, addresses_of(variant, name))))


def design_of(spec: Spec | None, variant: Variant) -> Design:
    """Describe the model that a variant needs. It serves all of the spec's variants that differ only in values."""
    tiles = []
    for name in tile_names(variant):
        shape = shape_of(variant, name)
        values = tuple(_value(spec, variant, (*TILES, name, key.name), key) for key in SHAPES[shape].keys)
        file = variant.value((*TILES, name, "file"))
        tiles.append(design.Tile(name, shape, values, str(file) if file else None))
    size = variant.value(_SIZE)
    return Design(size if isinstance(size, float) else _USUAL_SIZE, tuple(tiles))


def declared(variant: Variant, address: Address) -> Distribution:
    """Find the distribution that a value had where its tile was declared."""
    return next(layer[address] for layer in reversed(variant.settings.maps) if address in layer).distribution


def _value(spec: Spec | None, variant: Variant, address: Address, key: Key) -> design.Value:
    trained = _span(declared(variant, address))
    written = list(dict.fromkeys(map(_span, _in_variants(spec, address)))) if spec else []
    sound = [span for span in written if key.least <= span.low and span.high <= key.most]
    others = {*sorted(sound)[:_MOST_SHARING], _span(variant.settings[address].distribution)} - {trained}
    return design.Value(key, trained, tuple(sorted(others)))


def _in_variants(spec: Spec, address: Address) -> Iterator[Distribution]:
    """What the variants and the sweeps write for one value."""
    name, key = address[2:]
    for entry in spec.eval.values():
        changes = getattr(entry, TERRAIN)
        tile = changes and changes.tiles.get(name)
        if tile and not tile.shape and getattr(tile, key):
            yield getattr(tile, key)
        swept = entry.sweep.get(".".join(address), ())
        yield from (Distribution.constant(float(value)) for value in swept if isinstance(value, int | float))


def _span(distribution: Distribution) -> Span:
    outcomes = distribution.outcomes if distribution.size <= _MOST_OUTCOMES else None
    low, high = distribution.range
    return Span(float(low), float(high), tuple(sorted(set(map(float, outcomes or ())))))


def _origin(variant: Variant) -> KeyPath:
    """The `terrain` that was the last to give the variant a size, a shape or a file."""
    origin = variant.latest_origin((TERRAIN,))
    return origin[:5] if _is_swept(origin) else origin[: 3 if origin[0] == "eval" else 1]


def _is_swept(origin: KeyPath) -> bool:
    return origin[0] == "eval" and origin[2:3] == ("sweep",)


def _require_room_for_the_platform(size: float) -> None:
    if size <= 2 * PLATFORM:
        message = f"a tile of {size:g} m has no room around its platform, which is {2 * PLATFORM:g} m wide"
        raise Mistake(Code.BAD_VALUE, message, f"make it larger; the default is {_USUAL_SIZE:g}", ("size",))


def _change_tile(variant: Variant, name: str, given: Tile | None, origin: KeyPath) -> None:
    """Declare a tile, change it, or turn it off. A change turns it on again."""
    here = (*TILES, name)
    shape = variant.value((*here, "shape"))
    if not shape and not (given and given.shape):
        if variant.training:
            raise Mistake(Code.MISSING_KEY, "`shape` is missing", f"add one of {listing(SHAPES)}", on_key=True)
        hint = suggest(name, tile_names(variant), "tiles") + ". A new one needs its `shape`"
        raise Mistake(Code.UNKNOWN_NAME, f"the terrain has no tile {name!r} to change", hint, on_key=True)
    if given is None or (shape and any(map(given.is_null, _VALUE_KEYS))):
        variant.turn_off(here)
        return
    if shape and given.shape not in (None, shape):
        hint = "turn this one off with null, and add another under a new name"
        raise Mistake(Code.VARIANT_CHANGE, "a variant cannot change a tile's `shape`", hint, ("shape",), on_key=True)

    keys = _checked_keys(str(shape or given.shape), given, is_new=not shape)
    if not shape:
        variant.values[*here, "shape"] = Value(given.shape, (*origin, "shape"))
        variant.settings[SHARE.at(here)] = Setting(Distribution.constant(1.0), origin, type=SHARE)
        for key in keys:
            default = Distribution.constant(key.default or 0.0)
            variant.settings[*here, key.name] = Setting(default, origin, type=SettingType(key.name))
    if given.file:
        variant.values[*here, "file"] = Value(given.file, (*origin, "file"))
    for address in [SHARE.at(here), *addresses_of(variant, name)]:
        if not variant.settings[address].on:
            variant.settings[address] = variant.settings[address]._replace(on=True)
    variant.take_settings(here, given, [SettingType(key) for key in given.given(SHARE.key, *_VALUE_KEYS)], origin)


def _checked_keys(shape: str, given: Tile, is_new: bool) -> tuple[Key, ...]:
    """Give a shape's keys, once it is sure that the tile has just those, and that their ranges can be built."""
    keys = SHAPES[shape].keys
    own = [key.name for key in keys] + ["file"] * (shape == "image")
    for name in given.given(*_VALUE_KEYS, "file"):
        if name not in own:
            hint = f"its keys are {listing(own)}" if own else "remove it"
            raise Mistake(Code.CONFLICT, f"the shape {shape} has no `{name}`", hint, (name,), on_key=True)
    with_default = {key.name for key in keys if key.default}
    for name in own:
        if is_new and not given.given(name) and name not in with_default:
            raise Mistake(Code.MISSING_KEY, f"`{name}` is missing", f"the shape {shape} needs it", on_key=True)

    for key in keys:
        distribution = getattr(given, key.name)
        low, high = distribution.range if distribution else (key.least, key.most)
        if low < key.least or high > key.most:
            hint = f"stay within [{key.least:g}, {key.most:g}]"
            if math.isinf(high - low):
                hint = f"give it bounds, and {hint}"
            message = f"{shape} with a `{key.name}` of {distribution} cannot be built"
            raise Mistake(Code.IMPOSSIBLE_RANGE, message, hint, (key.name,))
    return keys
