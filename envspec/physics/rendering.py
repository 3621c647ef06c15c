"""Renders states with C MuJoCo, for the envs that have no renderer of their own: JAX envs, and bare models."""

import copy

import mujoco
import numpy as np

from envspec.errors import EnvspecError
from envspec.physics.elements import write_field
from envspec.stages.simulation import Fields


def render_frames(
    nominal: mujoco.MjModel, fields: Fields, poses: dict[str, np.ndarray], height: int, width: int, camera: str | int
) -> list[np.ndarray]:
    """Render a sequence of states, each with the model that was drawn for its episode.

    Args:
        nominal: The model before any draw, which is not changed.
        fields: The drawn fields of the model by name, with the frames first.
        poses: `qpos`, and any other arrays of `MjData` to set, with the frames first.
        height: The height of an image, in pixels.
        width: Its width.
        camera: The camera's name or index. -1 is the free camera.

    Returns:
        One uint8 image of shape (height, width, 3) for each frame.

    Raises:
        EnvspecError: If MuJoCo cannot make a rendering context.
    """
    model = copy.copy(nominal)
    model.vis.global_.offheight, model.vis.global_.offwidth = height, width
    model.body_sameframe[:] = model.geom_sameframe[:] = 0
    data, frames = mujoco.MjData(model), []
    try:
        renderer = mujoco.Renderer(model, height, width)
    except Exception as error:
        raise EnvspecError(
            f"MuJoCo cannot render here ({error}); without a screen, set MUJOCO_GL to egl or osmesa"
        ) from error
    with renderer:
        for index in range(len(poses["qpos"])):
            for name, values in fields.items():
                write_field(model, name, np.asarray(values[index]))
            for name, values in poses.items():
                setattr(data, name, values[index])
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_tendon):
                stage(model, data)
            renderer.update_scene(data, camera)
            frames.append(renderer.render())
    return frames
