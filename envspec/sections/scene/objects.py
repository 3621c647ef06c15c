"""The edit of each of `objects`."""

import mujoco

from envspec.errors import listing
from envspec.kinds.mujoco.model import read_model
from envspec.kinds.mujoco.scene import DoesNotCompile, Scene, cannot_load
from envspec.sections.scene.elements import add_geom, free_joint_of, require_new_name, reset
from envspec.sections.scene.keyframes import keeping_keyframes
from envspec.sections.scene.keys import Object
from envspec.spec.diagnostics import Code, Mistake

_COLOUR = (0.85, 0.45, 0.2, 1)
_BODIES = (mujoco.mjtObj.mjOBJ_BODY, mujoco.mjtObj.mjOBJ_XBODY)


def add_object(scene: Scene, name: str, keys: Object) -> None:
    """Add a body of that name to the world."""
    require_new_name(scene.spec, "body", name)
    with keeping_keyframes(scene):
        body = _add_shape(scene.spec, name, keys) if keys.shape else _add_model(scene, name, keys)
        if not keys.fixed:
            body.add_freejoint()


def _add_shape(spec: mujoco.MjSpec, name: str, keys: Object) -> mujoco.MjsBody:
    assert keys.shape and keys.size
    require_new_name(spec, "geom", name)
    body = spec.worldbody.add_body(name=name, pos=keys.position, quat=keys.orientation)
    shape = getattr(mujoco.mjtGeom, f"mjGEOM_{keys.shape.upper()}")
    add_geom(body, name, type=shape, size=[*keys.size, 0, 0][:3], mass=keys.mass, rgba=_COLOUR)
    return body


def _add_model(scene: Scene, name: str, keys: Object) -> mujoco.MjsBody:
    """The names in the file get the prefix "NAME/". If it has one root body, that is the object, and has its mass."""
    spec = scene.spec
    try:
        model = _read_object(scene, str(keys.model))
    except Mistake as mistake:
        raise mistake.at("model") from None
    prefix = f"{name}/"
    spec.copy_during_attach = True

    world = model.worldbody
    roots = world.bodies
    if len(roots) != 1 or world.geoms or roots[0].joints or roots[0].mocap:
        body = spec.worldbody.add_body(name=name, pos=keys.position, quat=keys.orientation)
        spec.attach(model, prefix=prefix, frame=body.add_frame())
        return body

    roots[0].name = roots[0].name or "root"
    own_name = prefix + roots[0].name
    spec.attach(model, prefix=prefix, frame=spec.worldbody.add_frame(pos=keys.position, quat=keys.orientation))
    _rename_body(spec, own_name, name)
    return spec.body(name)


def _read_object(scene: Scene, path: str) -> mujoco.MjSpec:
    """Read an object's file, less what only a whole world can have: free joints, options and keyframes."""
    read = read_model(scene.locate(path))
    model = read.spec
    try:
        read.compiled()  # for its mistakes, which would be harder to place once it is a part of the robot's model
    except DoesNotCompile as failure:
        raise cannot_load(failure.error, read.file) from None
    scene.warnings += [warning.at("model") for warning in read.warnings]

    if model.keys:
        message = f"the keyframes of {path} are left out: {listing(key.name for key in model.keys)}"
        scene.warnings.append(Mistake(Code.AMBIGUOUS, message, "set its joints in `scene.pose`", ("model",)))
    for key in model.keys:
        model.delete(key)
    reset(model.option, scene.spec.option)  # or MuJoCo would warn of each that differs

    roots = model.worldbody.bodies
    for joint in filter(None, map(free_joint_of, roots)):
        if len(roots) > 1 or model.worldbody.geoms:
            message = f"an object is one thing, and in {path} the body {joint.parent.name!r} is free of the rest"
            raise Mistake(Code.UNSUPPORTED, message, "give it a file of its own, without a floor or other things")
        model.delete(joint)
    return model


def _rename_body(spec: mujoco.MjSpec, old: str, new: str) -> None:
    """MuJoCo does not follow a new name. What else refers to a body, which is rare, its compiler then reports."""
    spec.body(old).name = new
    references = [(each, field) for each in spec.excludes for field in ("bodyname1", "bodyname2")]
    references += [(each, "targetbody") for each in (*spec.cameras, *spec.lights)]
    references += [(each, "objname") for each in spec.sensors if each.objtype in _BODIES]
    references += [(each, "refname") for each in spec.sensors if each.reftype in _BODIES]
    references += [(each, field) for each in spec.equalities if each.objtype in _BODIES for field in ("name1", "name2")]
    for element, field in references:
        if getattr(element, field) == old:
            setattr(element, field, new)
