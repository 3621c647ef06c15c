"""The outlines of geoms as clouds of points, which is all that `init` needs to know of a robot's shapes."""

from functools import lru_cache
from itertools import product

import mujoco
import numpy as np

from envspec.physics.geom_flags import can_collide
from envspec.physics.kinematics import Frames
from envspec.physics.shapes import geom_shapes, hull_of

_DIRECTIONS = np.array([each for each in product(range(-4, 5), repeat=3) if 4 in np.abs(each)], float)  # on a cube


def colliding_geoms(model: mujoco.MjModel, root: int) -> list[int]:
    """The geoms that can collide, of a body under the world and of all that it carries."""
    return np.flatnonzero(can_collide(model) & (model.body_rootid[model.geom_bodyid] == root)).tolist()


def outline(model: mujoco.MjModel, data: mujoco.MjData, geoms: list[int]) -> np.ndarray:
    """Points on the surfaces of some geoms, in the world's frame, of shape (points, 3)."""
    clouds = [data.geom_xpos[geom] + _own_outline(model, geom) @ data.geom_xmat[geom].reshape(3, 3).T for geom in geoms]
    return np.concatenate([np.zeros((0, 3)), *clouds])


@lru_cache(maxsize=256)
def _own_outline(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """The farthest point of a geom in each direction, in its own frame."""
    frame = Frames(np.zeros((1, 1, 3)), np.array([[[1.0, 0, 0, 0]]]))
    shape = geom_shapes(np, model.geom_type[[geom]], model.geom_size[None, [geom]], frame).of((0, 0))
    return np.unique(shape.farthest(np, _DIRECTIONS, hull_of(model, geom)), axis=0)
