"""The edit of each of `objects`."""

import mujoco

from envspec.errors import listing
from envspec.kinds.mujoco.model import read_model
from envspec.kinds.mujoco.scene import DoesNotCompile, Scene, cannot_load
from envspec.sections.scene.elements import free_joint_of, plain_values, require_new_name, reset
from envspec.sections.scene.keyframes import keeping_keyframes
from envspec.sections.scene.keys import Object
from envspec.spec.diagnostics import Code, Mistake

_COLOUR = (0.85, 0.45, 0.2, 1)
_BODIES = (mujoco.mjtObj.mjOBJ_BODY, mujoco.mjtObj.mjOBJ_XBODY)


def add_object(scene: Scene, name: str, keys: Object) -> None:
    """Add a body of that name to the world."""
    require_new_name(scene.spec, "body", name)
    if scene.spec.compiler.settotalmass > 0:
        message = "the model has `settotalmass`, which would share that mass between the robot and this object"
        raise Mistake(Code.CONFLICT, message, "give the robot's geoms their masses, and remove that", on_key=True)
    try:
        model = _read_object(scene, keys.model) if keys.model else _shape(keys)
    except Mistake as mistake:
        raise mistake.at("model") from None

    with keeping_keyframes(scene):
        body = _attach(scene.spec, model, name, keys)
        if not keys.fixed:
            body.add_freejoint()

    # Selectors can then find them, whether a variant's object is a shape or a model.
    nameless = [geom for geom in body.find_all("geom") if not geom.name and (geom.contype or geom.conaffinity)]
    for count, geom in enumerate(nameless, 1):
        own_name = name if count == 1 else f"{name}/{count}"
        require_new_name(scene.spec, "geom", own_name)
        geom.name = own_name


def _shape(keys: Object) -> mujoco.MjSpec:
    """As a model of its own, it does not take the defaults and the compiler's settings that are meant for the robot."""
    assert keys.shape and keys.size
    model = mujoco.MjSpec()
    shape = getattr(mujoco.mjtGeom, f"mjGEOM_{keys.shape.upper()}")
    model.worldbody.add_body().add_geom(type=shape, size=[*keys.size, 0, 0][:3], mass=keys.mass, rgba=_COLOUR)
    return model


def _attach(spec: mujoco.MjSpec, model: mujoco.MjSpec, name: str, keys: Object) -> mujoco.MjsBody:
    """The model's names get the prefix "NAME/". If it has one root body, that is the object, and has its mass."""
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

    left_out = [f"the keyframe {key.name!r}" for key in model.keys]
    if plain_values(model.option) not in (plain_values(mujoco.MjSpec().option), plain_values(scene.spec.option)):
        left_out.append("its <option>")
    if left_out:
        message = f"an object is only a part of the world, so this is left out of {path}: {listing(left_out)}"
        hint = "give what you need of that in `scene.pose` and `scene.options`"
        scene.warnings.append(Mistake(Code.ADAPTED, message, hint, ("model",)))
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
