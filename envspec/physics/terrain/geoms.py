"""Finds the ground in a compiled model.

One geom has the plane's name, and is the only one that a spec can select. The boxes beside it follow its settings.
"""

import mujoco
import numpy as np

from envspec.physics.caching import per_model
from envspec.physics.contact_sensors import ADDED
from envspec.physics.geom_flags import can_collide

TERRAIN = f"{ADDED}terrain"
"""Names the custom tuple that lists the ground's geoms, and begins the names of all else that a terrain adds."""
_SKY = 1000.0


@per_model
def ground_geoms(model: mujoco.MjModel) -> np.ndarray:
    """List a terrain's geoms, with the named one first. Without a terrain there are none."""
    index = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TUPLE, TERRAIN)
    if index < 0:
        return np.zeros(0, int)
    return model.tuple_objid[model.tuple_adr[index] :][: model.tuple_size[index]].astype(int)


def ground_planes(model: mujoco.MjModel) -> np.ndarray:
    """List the planes that face up, stand still and can be touched."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value
    return np.flatnonzero(is_plane & can_collide(model) & (data.geom_xmat[:, 8] > 0.5))


def heights_by_rays(model: mujoco.MjModel, data: mujoco.MjData, places: np.ndarray) -> np.ndarray:
    """Measure the ground of one lane's model at (points, 2) places. Past its end that is minus infinity."""
    geoms = ground_geoms(model) if len(ground_geoms(model)) else ground_planes(model)
    down = np.array([0.0, 0, -1])
    heights = np.full(len(places), -np.inf)
    for geom in geoms:
        position = data.geom_xpos[geom]
        if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_BOX.value:
            is_over = (np.abs(places - position[:2]) <= model.geom_size[geom, :2]).all(axis=1)
            heights = np.where(is_over, np.maximum(heights, position[2] + model.geom_size[geom, 2]), heights)
        elif model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_PLANE.value:
            normal = data.geom_xmat[geom, 2::3]
            heights = position[2] - ((places - position[:2]) * normal[:2]).sum(axis=1) / normal[2]
        else:
            distances = np.array([mujoco.mj_rayHfield(model, data, geom, [*place, _SKY], down) for place in places])
            heights = np.where(distances < 0, heights, np.maximum(heights, _SKY - distances))
    return heights


@per_model
def leaders(model: mujoco.MjModel) -> dict[str, np.ndarray]:
    """Give for each "geom" and each "pair" the one whose drawn settings it takes, which for most is itself."""
    ground = ground_geoms(model)
    geoms = np.arange(model.ngeom)
    geoms[ground] = ground[0]

    sides = np.sort(np.column_stack([model.pair_geom1, model.pair_geom2]))
    known = {tuple(own): pair for pair, own in enumerate(sides.tolist())}
    pairs = [known[tuple(own)] for own in np.sort(geoms[sides]).tolist()]
    return {"geom": geoms, "pair": np.array(pairs, int)}


def keep_own_field(model: mujoco.MjModel, nominal: mujoco.MjModel) -> None:
    """Shrink the bank's fields that a lane's model does not use, as a renderer would make a mesh of every one."""
    ground = ground_geoms(nominal)
    if not len(ground) or nominal.geom_type[ground[0]] != mujoco.mjtGeom.mjGEOM_HFIELD.value:
        return
    own = model.geom_dataid[ground[0]]
    first = nominal.geom_dataid[ground[0]]
    for name in ("hfield_nrow", "hfield_ncol"):
        getattr(model, name)[first:] = 2
        getattr(model, name)[own] = getattr(nominal, name)[own]
