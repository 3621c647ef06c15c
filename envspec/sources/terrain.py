"""`terrain.height`: the ground's height, less that of an element, under it or on a grid around it."""

import mujoco
import numpy as np

from envspec.arrays import flat
from envspec.physics.terrain.geoms import ground_planes, heights_by_rays
from envspec.physics.terrain.ground import TILE_ROW
from envspec.sources.base import ElementSource, Request
from envspec.sources.stage import SourcesStage
from envspec.sources.view import Physics, arrays_of
from envspec.spec.diagnostics import Code, Mistake
from envspec.types import Array

_PREFIXES = {"body": "", "site": "site_", "geom": "geom_"}


class Height(ElementSource):
    """It looks the heights up, which equals casting rays straight down at the ground alone, and is far quicker."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._prefix = _PREFIXES[request.elements.noun]
        self._ground = request.ground
        if not self._ground:
            self._plane = _the_plane(request.model)

        grid = request.keys.grid
        self._has_grid = grid is not None
        if grid:
            x, y = np.meshgrid(
                np.linspace(*grid.x, grid.counts[0]), np.linspace(*grid.y, grid.counts[1]), indexing="ij"
            )
            self._ahead = x.ravel()
            self._left = y.ravel()

    def read(self, physics: Physics) -> Array:
        x, y = self.places(physics)
        own_height = getattr(physics, f"{self._prefix}xpos")[:, self.chosen, 2:]
        return flat(self._ground_at(physics, flat(x), flat(y)).reshape(x.shape) - own_height)

    def places(self, physics: Physics) -> tuple[Array, Array]:
        """Give the x and the y in the world of where it reads, each as (lanes, elements, points)."""
        xp = physics.xp
        origin = getattr(physics, f"{self._prefix}xpos")[:, self.chosen]
        if not self._has_grid:
            return origin[..., :1], origin[..., 1:2]
        matrix = getattr(physics, f"{self._prefix}xmat")[:, self.chosen]
        yaw = xp.arctan2(matrix[..., 3:4], matrix[..., :1])  # that of its own x axis
        cosine = xp.cos(yaw)
        sine = xp.sin(yaw)
        x = origin[..., :1] + cosine * self._ahead - sine * self._left
        y = origin[..., 1:2] + sine * self._ahead + cosine * self._left
        return x, y

    def _ground_at(self, physics: Physics, x: Array, y: Array) -> Array:
        if self._ground:
            return self._ground.heights(physics.xp, arrays_of(physics)[TILE_ROW], x, y)
        point = physics.geom_xpos[:, self._plane, :, None]
        normal = physics.geom_xmat[:, self._plane, 2::3, None]
        grade = -normal[:, :2] / normal[:, 2:]
        return point[:, 2] + grade[:, 0] * (x - point[:, 0]) + grade[:, 1] * (y - point[:, 1])


def scan_points(sources: SourcesStage | None, model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """Find, as (points, 3), where a spec's `terrain.height` reads the ground, in one lane's own model.

    `data` must have been through `mj_kinematics`.
    """
    frames = [prefix + array for prefix in _PREFIXES.values() for array in ("xpos", "xmat")]
    physics = Physics(np, model, {name: getattr(data, name)[None] for name in frames}, 1)
    scans = [source for source in sources.sources.values() if isinstance(source, Height)] if sources else []
    places = [np.column_stack([each.ravel() for each in scan.places(physics)]) for scan in scans]
    if not places:
        return np.zeros((0, 3))
    everywhere = np.concatenate(places)
    points = np.column_stack([everywhere, heights_by_rays(model, data, everywhere)])
    return points[np.isfinite(points[:, 2])]


def _the_plane(model: mujoco.MjModel) -> int:
    planes = ground_planes(model)
    if len(planes) != 1:
        message = f"without `terrain` this reads the ground plane, and the model has {len(planes) or 'none'}"
        raise Mistake(Code.UNSUPPORTED, message, "give it one, as `scene: {ground: true}` does")
    return int(planes[0])
