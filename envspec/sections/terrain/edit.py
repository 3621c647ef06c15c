"""Puts a terrain into the place of a model's ground plane. As it is compiled, the model has flat ground."""

from collections.abc import Sequence
from functools import partial

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.mujoco.scene import Scene
from envspec.physics.backends import MJX, WARP
from envspec.physics.contacts import touching_pairs
from envspec.physics.elements import owners
from envspec.physics.geom_flags import has_contact_bits
from envspec.physics.terrain.bank import Bank
from envspec.physics.terrain.design import Design
from envspec.physics.terrain.geoms import TERRAIN, ground_planes
from envspec.physics.terrain.ground import GROUNDS, NO_TILE, Ground
from envspec.physics.terrain.mjx_limits import fit_to_mjx
from envspec.physics.terrain.pictures import read_picture
from envspec.sections.scene.elements import reset
from envspec.spec.diagnostics import Code, Mistake

_GEOM = mujoco.mjtGeom
_OBJECT = mujoco.mjtObj


def add_terrain(scene: Scene, design: Design, backend: str | None) -> None:
    """Replace the plane by a height field and boxes, which take its settings and its place in pairs and sensors."""
    design.require_within_limits()
    spec = scene.spec
    model = scene.compiled()
    plane_id, level = _the_plane(model)
    ground = Ground(design, _bank(scene, design), level, has_one_field=backend == MJX)
    if backend == MJX:
        is_plane_body = np.arange(model.nbody) == model.geom_bodyid[plane_id]
        pairs = touching_pairs(model, is_plane_body)
        fit_to_mjx(spec, model, ground, plane_id, pairs[pairs[:, 0] == plane_id, 1])

    plane = _in_spec(spec, model, plane_id)
    name = plane.name or "ground"
    plane.name = f"{TERRAIN} plane"
    body = _body_for_ground(spec, model, plane_id, ground, backend)
    geoms = _add_geoms(spec, body, ground, plane)
    listed = spec.add_tuple(name=TERRAIN)
    for index, geom in enumerate(geoms):
        geom.name = f"{TERRAIN} {index}" if index else name
    listed.objtype = [_OBJECT.mjOBJ_GEOM.value] * len(geoms)
    listed.objname = [geom.name for geom in geoms]
    listed.objprm = [0] * len(geoms)
    spec.delete(plane)
    _share_references(spec, geoms, body, model.body(model.geom_bodyid[plane_id]).name)

    # Cameras, lights and clipping go by these, which the wide ground would change.
    spec.stat.extent = model.stat.extent
    spec.stat.center = model.stat.center
    spec.stat.meansize = model.stat.meansize
    scene.finishing.append(partial(_finish, ground))


def _the_plane(model: mujoco.MjModel) -> tuple[int, float]:
    """The ground plane, and its height."""
    planes = ground_planes(model)
    names = listing(map(owners(model, "geom").label, planes))
    if not len(planes):
        hint = "add `scene: {ground: true}`, or a plane to the model"
        raise Mistake(Code.UNSUPPORTED, "the model has no ground plane for the terrain to replace", hint, on_key=True)
    if len(planes) > 1:
        message = f"a terrain replaces one ground plane, and the model has {names}"
        raise Mistake(Code.CONFLICT, message, "keep one of them", on_key=True)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    if not np.isclose(data.geom_xmat[planes[0], 8], 1):
        hint = "make it level, and use a tile with `shape: slope`"
        raise Mistake(Code.UNSUPPORTED, f"the ground plane {names} is tilted", hint, on_key=True)
    return int(planes[0]), float(data.geom_xpos[planes[0], 2])


def _in_spec(spec: mujoco.MjSpec, model: mujoco.MjModel, plane: int) -> mujoco.MjsGeom:
    """The compiler may drop visual geoms, so an index would not find it."""
    if model.geom(plane).name:
        return spec.geom(model.geom(plane).name)
    unnamed = [geom for geom in spec.geoms if geom.type == _GEOM.mjGEOM_PLANE and not geom.name]
    before = [geom for geom in range(plane) if model.geom_type[geom] == _GEOM.mjGEOM_PLANE.value]
    return unnamed[sum(not model.geom(geom).name for geom in before)]


def _bank(scene: Scene, design: Design) -> Bank | None:
    if not any(tile.is_field for tile in design.tiles):
        return None
    pictures = {}
    for tile in design.tiles:
        if tile.file:
            try:
                pictures[tile.name] = read_picture(scene.locate(tile.file))
            except Mistake as mistake:
                raise mistake.at("tiles", tile.name, "file") from None
    return Bank(design, pictures)


def _body_for_ground(
    spec: mujoco.MjSpec, model: mujoco.MjModel, plane: int, ground: Ground, backend: str | None
) -> mujoco.MjsBody:
    """Warp moves only the geoms of a mocap body. And a sensor finds several geoms by a body that has no others."""
    has_others = np.delete(has_contact_bits(model) & (model.geom_bodyid == 0), plane).any()
    if backend == WARP or (has_others and ground.box_count):
        return spec.worldbody.add_body(name=TERRAIN, mocap=backend == WARP)
    return spec.worldbody


def _add_geoms(
    spec: mujoco.MjSpec, body: mujoco.MjsBody, ground: Ground, plane: mujoco.MjsGeom
) -> list[mujoco.MjsGeom]:
    def add(kind: mujoco.mjtGeom, position: Sequence[float]) -> mujoco.MjsGeom:
        geom = body.add_geom()
        reset(geom, plane)
        geom.type = kind
        geom.pos = position
        geom.quat = [1, 0, 0, 0]
        geom.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
        return geom

    geoms = []
    if ground.bank:
        _, height = ground.field_place(np, NO_TILE[None])
        geoms.append(add(_GEOM.mjGEOM_HFIELD, [0, 0, height.item()]))
        geoms[0].hfieldname = _add_fields(spec, ground)
    if ground.box_count:
        positions, sizes = ground.boxes(np, NO_TILE[None])
        for position, size in zip(positions[0], sizes[0], strict=True):
            geoms.append(add(_GEOM.mjGEOM_BOX, position))
            geoms[-1].size = size
    return geoms


def _add_fields(spec: mujoco.MjSpec, ground: Ground) -> str:
    """Make room for the bank, and name its first field. `_finish` fills it, as MuJoCo's compiler shares no data."""
    assert ground.bank
    rises = ground.bank.fields.rise
    shapes = [(2, 2)] * len(rises)
    shapes[-1] = (2, len(ground.bank.data) // 2)
    if ground.has_one_field:
        rises = np.array([ground.whole_rise])
        shapes = [(ground.design.points(ground.bank.cell),) * 2]
    for index, ((rows, columns), size) in enumerate(zip(shapes, ground.field_size(rises).tolist(), strict=True)):
        zeros = [0.0] * (rows * columns)
        spec.add_hfield(name=f"{TERRAIN} {index}", nrow=rows, ncol=columns, size=size, userdata=zeros)
    return f"{TERRAIN} 0"


def _finish(ground: Ground, model: mujoco.MjModel) -> None:
    GROUNDS[model] = ground
    if not ground.bank:
        return
    first = model.hfield(f"{TERRAIN} 0").id
    start = model.hfield_adr[first]
    if ground.has_one_field:
        model.hfield_data[start:] = ground.field_data(np, NO_TILE[None])[0]
        return
    model.hfield_data[start:][: len(ground.bank.data)] = ground.bank.data
    model.hfield_adr[first:] = start + ground.bank.fields.address
    model.hfield_nrow[first:] = model.hfield_ncol[first:] = ground.bank.fields.points


def _share_references(
    spec: mujoco.MjSpec, geoms: Sequence[mujoco.MjsGeom], body: mujoco.MjsBody, old_body: str
) -> None:
    """Let all that names the ground mean all of its geoms."""
    name = geoms[0].name
    for pair in [pair for pair in spec.pairs if name in (pair.geomname1, pair.geomname2)]:
        other = pair.geomname2 if pair.geomname1 == name else pair.geomname1
        for geom in geoms[1:]:
            twin = spec.add_pair(name=f"{geom.name} {other}")
            reset(twin, pair)
            twin.geomname1 = geom.name
            twin.geomname2 = other

    for exclude in [each for each in spec.excludes if old_body in (each.bodyname1, each.bodyname2)]:
        other = exclude.bodyname2 if exclude.bodyname1 == old_body else exclude.bodyname1
        if body.name != old_body:
            spec.add_exclude(bodyname1=body.name, bodyname2=other)

    for sensor in spec.sensors:
        for side in ("obj", "ref"):
            names_it = getattr(sensor, f"{side}type") == _OBJECT.mjOBJ_GEOM and getattr(sensor, f"{side}name") == name
            if names_it and len(geoms) > 1:
                setattr(sensor, f"{side}type", _OBJECT.mjOBJ_BODY)
                setattr(sensor, f"{side}name", body.name)
