"""The edits of `floating`, `ground` and `sites`."""

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.kinds.mujoco.scene import Scene
from envspec.physics import quaternions
from envspec.physics.elements import owners
from envspec.physics.geom_flags import has_contact_bits
from envspec.physics.selection import select
from envspec.sections.scene.elements import (
    elements_in,
    free_joint_of,
    require_new_name,
    reset,
    robot_roots,
)
from envspec.sections.scene.keyframes import keeping_keyframes
from envspec.sections.scene.keys import Site
from envspec.spec.diagnostics import Code, Mistake

GROUND = "ground"
_CAMERA = "follow"
_PLANE = mujoco.mjtGeom.mjGEOM_PLANE
_TO_CAMERA = np.array([0.8, -1.6, 0.7])  # in the model's extents: ahead of the robot, to its right and above it


def set_floating(scene: Scene) -> None:
    """Give the robot's root a free joint, unless it has one."""
    roots = robot_roots(scene.spec)
    if len(roots) != 1:
        message = f"the model has no one root body: the world holds {listing(body.name for body in roots) or 'none'}"
        raise Mistake(Code.CONFLICT, message, "join the robot's parts under one body, or write <freejoint/> there")
    root = roots[0]
    if free_joint_of(root):
        return
    if root.joints:
        joints = listing(joint.name for joint in root.joints)
        message = f"the root body {root.name!r} is joined to the world by {joints}, and so cannot be free"
        raise Mistake(Code.CONFLICT, message, "remove `floating`, or put a base body around it in the model")
    with keeping_keyframes(scene):
        root.add_freejoint()


def add_ground(scene: Scene) -> None:
    """Add a chequered plane at z = 0, the sun, and a camera that follows the robot."""
    spec = scene.spec
    model = scene.compiled()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    _refuse_second_ground(model, data)
    require_new_name(spec, "geom", GROUND, "rename it in the model, or remove `ground`")

    empty = mujoco.MjSpec()
    plane = empty.worldbody.add_geom(type=_PLANE, size=[0, 0, 0.05], material=_chequers(spec))
    reset(spec.worldbody.add_geom(name=GROUND), plane)
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=[0, 0, 3], dir=[0, 0.3, -1])
    roots = robot_roots(spec)
    if roots and spec.camera(_CAMERA) is None:
        _add_camera(roots[0], model)


def add_site(scene: Scene, name: str, keys: Site) -> None:
    """Add one of `sites`."""
    bodies, named = elements_in(scene.spec, "body")
    chosen = select(named, keys.body, key="body")
    if len(chosen) > 1:
        message = f"a site is on one body, and this selects {listing(map(named.label, chosen))}"
        raise Mistake(Code.CONFLICT, message, "name one", ("body",))
    require_new_name(scene.spec, "site", name, "give this one another name, or move that one with `scene.edits`")
    site = bodies[chosen[0]].add_site(name=name, pos=keys.position, quat=keys.orientation)
    site.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT  # the model's defaults may turn its sites in another way


def _refuse_second_ground(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Two planes in one place would each push back, and each have a friction."""
    is_level = np.isclose(data.geom_xmat[:, 8], 1)
    for geom in np.flatnonzero((model.geom_type == _PLANE.value) & is_level & has_contact_bits(model)).tolist():
        message = f"the model has a ground already, which is the plane {owners(model, 'geom').label(geom)}"
        raise Mistake(Code.CONFLICT, message, "remove `ground`, and use that one")


def _chequers(spec: mujoco.MjSpec) -> str:
    """Name a material on which a video shows that the robot moves."""
    name = f"scene/{GROUND}"
    spec.add_texture(
        name=name,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.55, 0.58, 0.6],
        rgb2=[0.42, 0.45, 0.48],
        width=128,
        height=128,
    )
    material = spec.add_material(name=name, texuniform=True, texrepeat=[2, 2])
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


def _add_camera(root: mujoco.MjsBody, model: mujoco.MjModel) -> None:
    """A tracking camera keeps its direction and its offset in the world, but is placed in its body's frame."""
    body = model.body(root.name or 1)
    to_body = quaternions.inverse(body.quat)
    offset = model.stat.center - body.pos + model.stat.extent * _TO_CAMERA
    right = np.cross([0, 0, 1], _TO_CAMERA)
    up = np.cross(_TO_CAMERA, right)  # a camera looks down its own z
    position, *axes = quaternions.rotate(np, to_body, np.array([offset, right, up]))
    root.add_camera(name=_CAMERA, mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACK, pos=position, xyaxes=np.ravel(axes))
