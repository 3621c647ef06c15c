"""The edit of each of `objects`."""

import mujoco

from envspec.kinds.mujoco.scene import Scene
from envspec.sections.scene.elements import add_geom, require_new_name, require_orientation
from envspec.sections.scene.keyframes import keeping_keyframes
from envspec.sections.scene.keys import Object

_COLOUR = (0.85, 0.45, 0.2, 1)


def add_object(scene: Scene, name: str, keys: Object) -> None:
    """Add a body of that name to the world."""
    require_new_name(scene.spec, "body", name)
    require_orientation(keys.orientation)
    with keeping_keyframes(scene):
        body = _add_shape(scene.spec, name, keys)
        if not keys.fixed:
            body.add_freejoint()


def _add_shape(spec: mujoco.MjSpec, name: str, keys: Object) -> mujoco.MjsBody:
    assert keys.shape and keys.size
    require_new_name(spec, "geom", name)
    body = spec.worldbody.add_body(name=name, pos=keys.position, quat=keys.orientation)
    shape = getattr(mujoco.mjtGeom, f"mjGEOM_{keys.shape.upper()}")
    add_geom(body, name, type=shape, size=[*keys.size, 0, 0][:3], mass=keys.mass, rgba=_COLOUR)
    return body
