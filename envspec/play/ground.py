"""Makes one mesh of an episode's terrain. mjviser would convert the whole robot again for each new tile."""

import mujoco
import numpy as np
import trimesh

from envspec.physics.terrain.geoms import ground_geoms

_FAR_BELOW = -500.0  # the height field waits below this while the ground is boxes
_CUBE = trimesh.creation.box(extents=(2, 2, 2))


def ground_mesh(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray]:
    """Give the vertices, in the world's frame, and the triangles of a terrain's height field and boxes."""
    parts = []
    geoms = ground_geoms(model)
    for geom in geoms[data.geom_xpos[geoms, 2] > _FAR_BELOW]:
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_HFIELD.value:
            vertices, faces = _field(model, model.geom_dataid[geom])
        else:
            vertices = _CUBE.vertices * model.geom_size[geom]
            faces = _CUBE.faces
        parts.append((vertices + data.geom_xpos[geom], faces))  # no part of a terrain is turned
    return trimesh.util.append_faces(*zip(*parts, strict=True))


def _field(model: mujoco.MjModel, field: int) -> tuple[np.ndarray, np.ndarray]:
    """A terrain's fields share their data, which mjviser's conversion does not expect."""
    rows = model.hfield_nrow[field]
    columns = model.hfield_ncol[field]
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    z = model.hfield_data[model.hfield_adr[field] :][: rows * columns]
    vertices = np.column_stack([x.ravel(), y.ravel(), z]) * model.hfield_size[field, :3]

    # MuJoCo cuts each cell along the diagonal from its lowest x and y.
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    faces = corners + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])
    return vertices, faces.reshape(-1, 3)
