"""Renders states with C MuJoCo, for the envs that have no renderer of their own: JAX envs, and bare models."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

import mujoco
import numpy as np

from envspec.errors import EnvspecError
from envspec.physics.elements import FREE, SLIDE, write_field
from envspec.physics.ghosts import OPACITY, Ghost, GhostGeom, ghost_geoms
from envspec.physics.quaternions import matrix_of
from envspec.physics.sketching import add_flat_shadows, coarsen, turn_off_effects
from envspec.physics.terrain.geoms import keep_own_field
from envspec.stages.simulation import Fields

POSE = ("qpos", "mocap_pos", "mocap_quat")
"""The arrays of MuJoCo's data from which a state is drawn."""
Pose = Mapping[str, np.ndarray]
Dots = Callable[[mujoco.MjModel, mujoco.MjData], np.ndarray]
"""Gives (points, 3) places to mark in a lane's picture."""

_TRACKING = (mujoco.mjtCamLight.mjCAMLIGHT_TRACK.value, mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM.value)
_OF_HEIGHT_FIELDS = ("geom_dataid", "hfield_data")
_DOT = 0.008  # its radius, in the model's extents
_DOT_COLOUR = np.array([0.85, 0.1, 0.1, 1], np.float32)
_LOOKS = [name for name in dir(mujoco.MjvGeom) if not name.startswith("_")]
_SHADOW_PIXELS_FOR_A_PIXEL = 4  # MuJoCo's default shadow map doubles the time that a CPU needs for a small image


def no_opengl(cause: object) -> EnvspecError:
    """Describe MuJoCo's failure to make a rendering context."""
    return EnvspecError(
        f"MuJoCo cannot render here ({cause}); without a screen, install OSMesa (Debian: apt install libosmesa6) "
        "and set MUJOCO_GL=osmesa, or on a GPU set MUJOCO_GL=egl"
    )


class Scene:
    """Draws the states of one model. It must be closed."""

    def __init__(
        self, nominal: mujoco.MjModel, height: int, width: int, camera: str | int | None, is_sketch: bool = False
    ) -> None:
        """Make the context, for images of that many pixels. It raises `EnvspecError` if there is no OpenGL.

        `camera` is a name or an index. -1 is the free camera, and None a view that keeps the robot in sight. A sketch
        is quick to draw without a GPU.
        """
        model = copy.copy(nominal)
        model.vis.global_.offheight = height
        model.vis.global_.offwidth = width
        model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, _SHADOW_PIXELS_FOR_A_PIXEL * width)
        # With these shortcuts, MuJoCo would not place again what a draw has moved.
        model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
        model.opt.enableflags &= ~mujoco.mjtEnableBit.mjENBL_SLEEP.value
        if is_sketch:
            turn_off_effects(model)
            coarsen(model)

        self._is_sketch = is_sketch
        self._nominal = nominal
        self._model = model
        self._data = mujoco.MjData(model)
        self._camera = _watching_camera(model) if camera is None else camera
        self._renderer = self._new_renderer()

    def draw(
        self, fields: Mapping[str, np.ndarray], pose: Pose, ghosts: Sequence[Ghost] = (), dots: Dots | None = None
    ) -> np.ndarray:
        """Render the drawn fields with `qpos` and any other arrays of `MjData`, as uint8 of (height, width, 3)."""
        shown = {name: getattr(self._model, name).copy() for name in _OF_HEIGHT_FIELDS if name in fields}
        for name, values in fields.items():
            write_field(self._model, name, np.asarray(values))
        # A renderer reads the height fields only when it is made.
        if any((getattr(self._model, name) != values).any() for name, values in shown.items()):
            self._renderer.close()
            self._renderer = self._new_renderer()
        for name, values in pose.items():
            setattr(self._data, name, values)
        mujoco.mj_fwdKinematics(self._model, self._data)  # places the bodies, cameras, lights, flexes and tendons
        self._renderer.update_scene(self._data, self._camera)
        if self._is_sketch:
            add_flat_shadows(self._renderer.scene)
        if dots:
            _add_dots(self._renderer.scene, dots(self._model, self._data), _DOT * self._model.stat.extent)
        if ghosts:
            add_ghosts(self._renderer.scene, ghost_geoms(self._model, self._data, ghosts))
        return self._renderer.render()

    def close(self) -> None:
        """Release the rendering context."""
        self._renderer.close()

    def _new_renderer(self) -> mujoco.Renderer:
        model = self._model
        keep_own_field(model, self._nominal)
        try:
            return mujoco.Renderer(model, model.vis.global_.offheight, model.vis.global_.offwidth)
        except Exception as error:
            raise no_opengl(error) from error


def add_ghosts(scene: mujoco.MjvScene, placed: list[GhostGeom]) -> None:
    """Draw some of a scene's geoms once more, elsewhere and translucent, with their own meshes and textures."""
    shown = {geom.objid: geom for geom in scene.geoms[: scene.ngeom] if geom.objtype == mujoco.mjtObj.mjOBJ_GEOM.value}
    for geom, position, orientation in placed:
        if geom not in shown or scene.ngeom == scene.maxgeom:
            continue
        ghost = scene.geoms[scene.ngeom]
        scene.ngeom += 1
        for name in _LOOKS:
            setattr(ghost, name, getattr(shown[geom], name))
        ghost.pos = position
        ghost.mat = matrix_of(np, orientation).reshape(3, 3)
        ghost.rgba[3] = OPACITY
        ghost.transparent = True
        ghost.category = mujoco.mjtCatBit.mjCAT_DECOR.value  # which casts no shadow


def render_frames(
    nominal: mujoco.MjModel, fields: Fields, poses: dict[str, np.ndarray], height: int, width: int, camera: str | int
) -> list[np.ndarray]:
    """Do as `Scene.draw` does for a sequence of states. `fields` and `poses` have the frames first."""
    images = []
    with closing(Scene(nominal, height, width, camera)) as scene:
        for index in range(len(poses["qpos"])):
            drawn = {name: np.asarray(values[index]) for name, values in fields.items()}
            pose = {name: np.asarray(values[index]) for name, values in poses.items()}
            images.append(scene.draw(drawn, pose))
    return images


def _add_dots(scene: mujoco.MjvScene, points: np.ndarray, radius: float) -> None:
    """They are cubes, which are far quicker to draw than spheres."""
    for point in points[: scene.maxgeom - scene.ngeom]:
        geom = scene.geoms[scene.ngeom]
        mujoco.mjv_initGeom(geom, mujoco.mjtGeom.mjGEOM_BOX, np.full(3, radius), point, np.eye(3).ravel(), _DOT_COLOUR)
        scene.ngeom += 1


def _watching_camera(model: mujoco.MjModel) -> int | mujoco.MjvCamera:
    """One of the model's own that follows a body or stands still; or else the free one, which follows a free body."""
    tracking = np.isin(model.cam_mode, _TRACKING)
    fixed = model.cam_bodyid == 0
    can_travel = np.isin(model.jnt_type, (FREE, SLIDE)).any()
    preferred = (tracking, fixed) if can_travel else (fixed, tracking)
    for is_fit in preferred:
        if is_fit.any():
            return int(is_fit.argmax())

    camera = mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, camera)
    free = model.jnt_bodyid[model.jnt_type == FREE]
    if len(free):
        heaviest = free[model.body_subtreemass[free].argmax()]
        if model.body_subtreemass[heaviest] > model.body_subtreemass[0] / 2:  # a robot, and not a thing that it handles
            camera.type = mujoco.mjtCamera.mjCAMERA_TRACKING
            camera.trackbodyid = heaviest
    return camera
