"""Functions for scene edits, as a section would write them."""

import mujoco
import numpy as np

from envspec.spec.diagnostics import Code, Mistake

KEPT = {}


def kept_spec(xml):
    """A factory that gives the same `MjSpec` each time."""
    return KEPT.setdefault(xml, mujoco.MjSpec.from_string(xml))


def compiled_model(xml):
    return mujoco.MjModel.from_xml_string(xml)


def attached_spec(xml):
    inner = mujoco.MjSpec.from_string(xml)
    outer = KEPT["outer"] = mujoco.MjSpec()
    outer.attach(inner, frame=outer.worldbody.add_frame(), prefix="inner/")
    return inner


def options(scene, **values):
    for name, value in values.items():
        setattr(scene.spec.option, name, value)


def ground(scene):
    scene.spec.worldbody.add_geom(name="ground", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])


def ball(scene, name, radius, free=False):
    body = scene.spec.worldbody.add_body(name=name, pos=[1, 0, 1])
    body.add_geom(name=name, size=[radius, 0, 0])
    if free:
        body.add_freejoint()


def resize(scene, geom, radius):
    found = scene.spec.geom(geom)
    if found is None:
        raise Mistake(Code.UNKNOWN_NAME, f"there is no geom {geom!r}", "name another", ("select",))
    found.size[0] = radius


def servo(scene, joint, kp):
    scene.spec.add_actuator(name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp)


def site_at_centre_of_mass(scene, body):
    scene.spec.body(body).add_site(name="centre", pos=np.array(scene.compiled().body(body).ipos))


def warn(scene, message):
    scene.warnings.append(Mistake(Code.AMBIGUOUS, message, "look again"))
