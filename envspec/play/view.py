"""Draws a session in viser's 3D scene: its MuJoCo model through mjviser, or else the env's own frames."""

import hashlib
from typing import Any

import mujoco
import numpy as np
import viser
from mjviser import ViserMujocoScene
from mjviser.conversions import is_fixed_body

from envspec.errors import cause_of
from envspec.physics.elements import FREE, SLIDE
from envspec.physics.terrain.geoms import ground_geoms
from envspec.play.overlays import Overlays
from envspec.play.session import Session
from envspec.stopping import raise_if_stopped

_LOOKS = (
    *("geom_type", "geom_bodyid", "geom_size", "geom_pos", "geom_quat", "geom_rgba", "geom_matid", "geom_group"),
    *("site_bodyid", "site_size", "site_pos", "site_quat", "site_rgba"),
    *("body_parentid", "body_pos", "body_quat", "jnt_type", "mat_rgba", "mesh_vert", "tex_data"),
)
_TOWARDS_THE_CAMERA = np.array([0.45, -0.8, 0.4])
_FIELD_OF_VIEW = np.radians(45)  # from top to bottom; in viser's own, which is far wider, a robot looks small


class View:
    """Keeps the scene up with a session. If it `follows`, a robot that can travel stays in the middle."""

    def __init__(self, server: viser.ViserServer) -> None:
        self._server = server
        self.follows = True
        self._shown: tuple[Session, int] | None = None
        self._looks: bytes | None = None
        self._scene: ViserMujocoScene | None = None
        self._image: viser.ImageHandle | None = None
        self._aimed_at: tuple[int, bool] | None = None
        self._size = 0.0

    @property
    def can_follow(self) -> bool:
        return self._scene is not None and _can_travel(self._model)

    def draw(self, session: Session) -> None:
        """Show the session as it stands. If that cannot be done, its `pictures` say why, and it plays on unseen."""
        if not session.pictures.why_none:
            try:
                self._draw(session)
            except Exception as error:
                raise_if_stopped()
                session.pictures.why_none = cause_of(error)
        if session.pictures.why_none and (self._scene or self._image):
            self._clear()

    def _draw(self, session: Session) -> None:
        if self._shown != (session, session.starts):
            self._shown = (session, session.starts)
            self._show_model(session.pictures.model(session.state))
        if self._scene:
            self._show_pose(self._scene, session)
        else:
            self._show_frame(session.pictures.frame(session.state))

    def _show_model(self, model: mujoco.MjModel | None) -> None:
        """Meshes are slow to convert and to send, so they are kept while episodes look alike."""
        if model is None:
            if self._scene:
                self._clear()
            return

        self._model = model
        self._data = mujoco.MjData(model)
        ground = ground_geoms(model)
        model.geom_rgba[ground] = 0  # which hides it from mjviser

        looks = _looks_of(model, ground)
        if looks != self._looks:
            self._clear()
            self._looks = looks
            self._scene = ViserMujocoScene(self._server, model, num_envs=1)
            self._scene.show_tendons = bool(model.ntendon)
            self._overlays = Overlays(self._server.scene)
        if len(ground):
            mujoco.mj_kinematics(model, self._data)
            self._overlays.show_ground(model, self._data)

    def _show_pose(self, scene: ViserMujocoScene, session: Session) -> None:
        pose = session.pictures.pose(session.state)
        if not all(np.isfinite(values).all() for values in pose.values()):
            return
        for name, values in pose.items():
            setattr(self._data, name, values)
        mujoco.mj_fwdKinematics(self._model, self._data)

        scene.camera_tracking_enabled = self.follows and self.can_follow
        scene.update_from_mjdata(self._data)

        # The user's own view is kept, unless the robot would be out of it.
        subject = (self._model.nbody, scene.camera_tracking_enabled)
        if subject != self._aimed_at:
            self._aimed_at = subject
            self._aim_at_bodies(scene)
        self._overlays.update(session, self._model, self._data, self._size)

    def _show_frame(self, frame: np.ndarray) -> None:
        if self._image and self._image.image.shape == frame.shape:
            self._image.image = frame
            return

        self._clear()
        height, width = np.array(frame.shape[:2]) / max(frame.shape[:2])
        upright = (np.sqrt(0.5), -np.sqrt(0.5), 0, 0)
        self._image = self._server.scene.add_image(
            "/frame", frame, width, height, format="jpeg", jpeg_quality=90, wxyz=upright, cast_shadow=False
        )
        self._aimed_at = None
        self._aim(np.zeros(3), np.array([0, -1.95, 0]))

    def _aim_at_bodies(self, scene: ViserMujocoScene) -> None:
        """A model's own extent counts its ground, which may be far larger than the robot."""
        moving = self._model.body_dofnum[self._model.body_weldid[self._model.geom_bodyid]] > 0
        centres = self._data.geom_xpos[moving]
        radii = self._model.geom_rbound[moving, None]
        low = (centres - radii).min(axis=0, initial=np.inf)
        high = (centres + radii).max(axis=0, initial=-np.inf)
        self._size = float(np.linalg.norm(high - low)) if moving.any() else self._model.stat.extent
        centre = (low + high) / 2 if moving.any() else self._model.stat.center
        self._aim(centre + scene.fixed_bodies_frame.position, 1.6 * self._size * _TOWARDS_THE_CAMERA)

    def _aim(self, target: np.ndarray, offset: np.ndarray) -> None:
        cameras: list[Any] = [client.camera for client in self._server.get_clients().values()]
        for camera in [*cameras, self._server.initial_camera]:
            camera.fov = _FIELD_OF_VIEW
            camera.position = target + offset
            camera.look_at = target

    def _clear(self) -> None:
        self._server.scene.reset()
        self._looks = None
        self._scene = None
        self._image = None


def _looks_of(model: mujoco.MjModel, ground: np.ndarray) -> bytes:
    """A hash of all that mjviser builds into its meshes."""
    digest = hashlib.blake2b()
    for name in _LOOKS:
        values = getattr(model, name)
        digest.update(np.delete(values, ground, axis=0) if name.startswith("geom_") else values)
    return digest.digest()


def _can_travel(model: mujoco.MjModel) -> bool:
    """mjviser follows the first body that is not fixed."""
    first = next((body for body in range(model.nbody) if not is_fixed_body(model, body)), None)
    is_endless = (model.jnt_type == FREE) | ((model.jnt_type == SLIDE) & ~model.jnt_limited.astype(bool))
    return bool(is_endless[model.jnt_bodyid == first].any())
