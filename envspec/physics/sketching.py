"""Makes MuJoCo's pictures cheap enough for a CPU to draw a video in real time.

There, shadow maps, anti-aliasing and reflections take seven times as long as the rest of a frame, and the meshes of a
real robot three times. So a sketch goes without the first three, has flat shadows on the floor, and has coarser meshes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import mujoco
import numpy as np

from envspec.physics.geom_flags import in_shown_groups

_SOFTWARE_RENDERERS = (b"llvmpipe", b"softpipe", b"swrast", b"Software", b"GDI Generic")
_MOST_TRIANGLES = 50_000
_FEWEST_IN_A_MESH = 200
_SLICES = 20  # around a sphere or a capsule
_SHADE = np.array([0, 0, 0, 0.2], np.float32)
_THICKNESS = 1e-3  # of a shadow, as a part of its geom's
_LIFT = 1e-3  # of a shadow above the floor, in metres
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE.value
_MESH = mujoco.mjtGeom.mjGEOM_MESH.value
_ELLIPSOID = mujoco.mjtGeom.mjGEOM_ELLIPSOID.value


@cache
def draws_on_cpu() -> bool:
    """Say whether OpenGL has no GPU behind it. If there is no OpenGL, the renderer will say why."""
    try:
        from OpenGL import GL

        context = mujoco.GLContext(1, 1)
        context.make_current()
        name = GL.glGetString(GL.GL_RENDERER) or b""
        context.free()
    except Exception:
        return False
    return any(software in name for software in _SOFTWARE_RENDERERS)


def turn_off_effects(model: mujoco.MjModel) -> None:
    """Leave out shadow maps, anti-aliasing and reflections. It must come before the model's renderer is made."""
    model.vis.quality.shadowsize = 0
    model.vis.quality.offsamples = 0
    model.mat_reflectance[:] = 0


@contextmanager
def without_effects(model: mujoco.MjModel) -> Iterator[None]:
    """Turn them off for a while, in a model that belongs to an env."""
    quality = model.vis.quality
    shadowsize = quality.shadowsize
    offsamples = quality.offsamples
    reflectance = model.mat_reflectance.copy()
    turn_off_effects(model)
    try:
        yield
    finally:
        quality.shadowsize = shadowsize
        quality.offsamples = offsamples
        model.mat_reflectance[:] = reflectance


def coarsen(model: mujoco.MjModel) -> None:
    """Give a model's shapes fewer triangles. It is then only fit to be drawn."""
    quality = model.vis.quality
    quality.numslices = min(quality.numslices, _SLICES)
    quality.numstacks = min(quality.numstacks, _SLICES // 2)

    is_shown = (model.geom_type == _MESH) & in_shown_groups(model)
    meshes, uses = np.unique(model.geom_dataid[is_shown], return_counts=True)
    triangles = (model.mesh_facenum[meshes] * uses).sum()
    if triangles > _MOST_TRIANGLES:
        for mesh in meshes:
            share = model.mesh_facenum[mesh] / triangles
            _simplify(model, mesh, max(share * _MOST_TRIANGLES, _FEWEST_IN_A_MESH))


def _simplify(model: mujoco.MjModel, mesh: int, most: float) -> None:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    first = model.mesh_faceadr[mesh]
    faces = model.mesh_face[first : first + model.mesh_facenum[mesh]]
    if len(faces) <= most:
        return

    # The triangles keep their normals and their texture.
    middles, cells, kept = merge_vertices(vertices, faces, most)
    vertices[:] = middles[cells]
    for array in (model.mesh_face, model.mesh_facenormal, model.mesh_facetexcoord):
        array[first : first + len(kept)] = array[first + kept]
    model.mesh_facenum[mesh] = len(kept)


def merge_vertices(vertices: np.ndarray, faces: np.ndarray, most: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge a mesh's vertices in each cell of a grid, which is widened until at `most` so many triangles are left.

    It returns the middle of each cell's vertices, each vertex's cell, and the indices of the triangles that are left.
    """
    offsets = vertices - vertices.min(axis=0)
    width = offsets.max() / most**0.5
    while True:
        places = (offsets / width).astype(int)
        _, cells = np.unique(np.ravel_multi_index(places.T, places.max(axis=0) + 1), return_inverse=True)
        corners = cells[faces]
        kept = np.flatnonzero((corners != np.roll(corners, 1, axis=1)).all(axis=1))  # the others have no area left
        if len(kept) <= most:
            break
        width *= max(1.1, (len(kept) / most) ** 0.5)

    sums = np.stack([np.bincount(cells, along) for along in vertices.T], axis=1)
    return sums / np.bincount(cells)[:, None], cells, kept


def add_flat_shadows(scene: mujoco.MjvScene) -> None:
    """Draw each moving geom a second time, dark and pressed flat onto the scene's first plane, if it is above that."""
    geoms = [geom for geom in scene.geoms[: scene.ngeom] if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM.value]
    floor = next((geom for geom in geoms if geom.type == _PLANE), None)
    if floor is None:
        return
    up = floor.mat[:, 2].astype(float)
    flatten = np.eye(3) - (1 - _THICKNESS) * np.outer(up, up)
    reach = np.where(floor.size[:2] > 0, floor.size[:2], np.inf)

    for geom in geoms:
        *along, height = (geom.pos - floor.pos) @ floor.mat
        is_above = height > 0 and (np.abs(along) < reach).all()
        if geom.category != mujoco.mjtCatBit.mjCAT_DYNAMIC.value or not is_above or scene.ngeom == scene.maxgeom:
            continue
        shadow = scene.geoms[scene.ngeom]
        scene.ngeom += 1
        place = geom.pos + (_LIFT - height) * up
        shape = _ELLIPSOID if geom.type == _MESH else geom.type  # which has far fewer triangles
        mujoco.mjv_initGeom(shadow, shape, np.zeros(3), place, (flatten @ geom.mat).ravel(), _SHADE)
        shadow.size = geom.size
        shadow.specular = 0
        shadow.transparent = True
