"""Draws what is no part of the robot's model: the terrain's tile, the points of its scan, markers, and a push."""

import mujoco
import numpy as np
import viser
from mjviser.conversions import create_primitive_mesh, mujoco_mesh_to_trimesh

from envspec.physics.ghosts import OPACITY, colours, ghost_geoms
from envspec.play.ground import ground_mesh
from envspec.play.session import Session
from envspec.sections.commands.binding import BoundCommands
from envspec.sections.commands.markers import ghosts_of
from envspec.sources.terrain import scan_points

# mjviser moves this node to follow the robot, so what lies in the world's frame goes under it.
_WORLD = "/fixed_bodies"
_MESHES = (mujoco.mjtGeom.mjGEOM_MESH.value, mujoco.mjtGeom.mjGEOM_SDF.value)
_GROUND_COLOUR = (95, 105, 90)
_SCAN_COLOUR = (20, 90, 230)
_PUSH_COLOUR = (230, 60, 40)


class Overlays:
    """They last as long as one scene of mjviser's, and so as long as the geoms look alike."""

    def __init__(self, scene: viser.SceneApi) -> None:
        self._scene = scene
        self._scan: viser.PointCloudHandle | None = None
        self._arrow: viser.SceneNodeHandle | None = None
        self._ghosts: dict[tuple[int, int], viser.MeshHandle] = {}

    def show_ground(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        """Replace the tile."""
        mesh = ground_mesh(model, data)
        self._scene.add_mesh_simple(f"{_WORLD}/terrain", *mesh, color=_GROUND_COLOUR, flat_shading=True)

    def update(self, session: Session, model: mujoco.MjModel, data: mujoco.MjData, size: float) -> None:
        """Follow a new pose. `size` is the robot's, in metres."""
        self._show_scan(scan_points(session.binding.reader.sources_stage(), model, data), size)
        self._show_ghosts(session, model, data)
        self._show_push(session, data, size)

    def _show_scan(self, points: np.ndarray, size: float) -> None:
        if self._scan:
            self._scan.points = points.astype(np.float32)
        elif len(points):
            self._scan = self._scene.add_point_cloud(
                f"{_WORLD}/scan",
                points,
                _SCAN_COLOUR,
                point_size=0.013 * size,
                point_shape="circle",
                precision="float32",
            )

    def _show_ghosts(self, session: Session, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        ghosts = ghosts_of(session.binding.section(BoundCommands).markers, session.state.episode, 0)
        placed = {(index, each.geom): each for index, each in enumerate(ghost_geoms(model, data, ghosts))}
        for key in self._ghosts.keys() - placed.keys():  # the spec has been saved without that marker
            self._ghosts.pop(key).remove()
        for key, (geom, position, orientation) in placed.items():
            if key not in self._ghosts:
                self._ghosts[key] = self._new_ghost(f"{_WORLD}/ghost{key[0]}", model, geom)
            self._ghosts[key].position = position
            self._ghosts[key].wxyz = orientation

    def _new_ghost(self, name: str, model: mujoco.MjModel, geom: int) -> viser.MeshHandle:
        convert = mujoco_mesh_to_trimesh if model.geom_type[geom] in _MESHES else create_primitive_mesh
        mesh = convert(model, geom)
        colour = colours(model)[geom, :3]
        return self._scene.add_mesh_simple(
            name, mesh.vertices, mesh.faces, color=colour, opacity=OPACITY, flat_shading=True, cast_shadow=False
        )

    def _show_push(self, session: Session, data: mujoco.MjData, size: float) -> None:
        if self._arrow:
            self._arrow.remove()
            self._arrow = None
        if not session.pushed:
            return
        body, force = session.pushed
        tip = data.xipos[body]
        tail = tip - 0.6 * size * force / np.linalg.norm(force)
        self._arrow = self._scene.add_arrows(
            f"{_WORLD}/push",
            np.array([[tail, tip]]),
            _PUSH_COLOUR,
            shaft_radius=0.02 * size,
            head_radius=0.06 * size,
            head_length=0.15 * size,
        )
