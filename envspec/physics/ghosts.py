"""A command's `marker`: where the ghost of a body stands. Videos and `play` each draw what `ghost_geoms` gives."""

from collections.abc import Iterable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics import quaternions
from envspec.physics.caching import per_model
from envspec.physics.elements import subtrees
from envspec.physics.geom_flags import in_shown_groups
from envspec.types import Array

OPACITY = 0.35


class Ghost(NamedTuple):
    """A body at another position or in another orientation, in the world's frame. None leaves it the body's own."""

    body: int
    position: np.ndarray | None
    orientation: np.ndarray | None


class GhostGeom(NamedTuple):
    """One of the model's geoms, and where a ghost has it."""

    geom: int
    position: np.ndarray
    orientation: np.ndarray


@per_model
def visible_geoms(model: mujoco.MjModel, body: int) -> np.ndarray:
    """List the geoms that can be seen of a body and of those that it carries."""
    is_own = subtrees(model)[body, model.geom_bodyid] > 0
    return np.flatnonzero(is_own & in_shown_groups(model) & (colours(model)[:, 3] > 0))


def colours(model: mujoco.MjModel) -> np.ndarray:
    """Find each geom's colour and opacity. A material's counts, unless the geom has its own."""
    rgba = model.geom_rgba.copy()
    takes_material = (model.geom_matid >= 0) & (rgba == [0.5, 0.5, 0.5, 1]).all(axis=1)
    rgba[takes_material] = model.mat_rgba[model.geom_matid[takes_material]]
    return rgba


def ghost_geoms(model: mujoco.MjModel, data: mujoco.MjData, ghosts: Iterable[Ghost]) -> list[GhostGeom]:
    """Place the geoms of some ghosts. Each is moved as a whole from the pose in `data`, whose kinematics are done."""
    placed = []
    for body, position, orientation in ghosts:
        origin = data.xpos[body] if position is None else position
        turn: Array = quaternions.IDENTITY
        if orientation is not None:
            turn = quaternions.multiply(np, orientation, quaternions.inverse(data.xquat[body]))
        for geom in visible_geoms(model, body).tolist():
            own = quaternions.multiply(np, data.xquat[model.geom_bodyid[geom]], model.geom_quat[geom])
            offset = quaternions.rotate(np, turn, data.geom_xpos[geom] - data.xpos[body])
            placed.append(GhostGeom(geom, origin + offset, np.asarray(quaternions.multiply(np, turn, own))))
    return placed
