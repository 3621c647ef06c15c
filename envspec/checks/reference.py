"""Takes the steps of another backend again in a plain loop of `mj_step`, each from the state that the backend had.

So small differences do not add up.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from envspec.kinds.mujoco.mjx import STATE
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import ACTED, sensors_of_forces
from envspec.kinds.mujoco.starting import plain_start

_GEOM = mujoco.mjtGeom
_WITHOUT_EDGES = (_GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_SPHERE.value, _GEOM.mjGEOM_CAPSULE.value)
_STEEP = 0.85  # the cosine between a capsule and a plane's normal, a little below where MJX turns its friction pyramid

Arrays = dict[str, np.ndarray]
"""Arrays of MuJoCo's data, by their names."""


class Transition(NamedTuple):
    """One policy step of one lane on the backend."""

    lane: int
    before: Arrays
    after: Arrays


class Reference(NamedTuple):
    """What C MuJoCo gives, with a row for each transition.

    Attributes:
        arrays: The state and the sources after the step.
        has_chosen_contacts: Whether the step has a contact that each engine places in its own way.
    """

    arrays: Arrays
    has_chosen_contacts: np.ndarray


def on_c_mujoco(opened: OpenedModel, model: mujoco.MjModel, transitions: list[Transition]) -> Reference:
    """Take the steps in order. Each lane keeps its own clock and its own buffers of delays."""
    names = [name for name in transitions[0].after if name not in ("ctrl", "qacc_warmstart")]
    lanes = {lane: plain_start(opened) for lane in {transition.lane for transition in transitions}}
    results = []
    has_chosen_contacts = np.zeros(len(transitions), bool)
    for index, (lane, before, after) in enumerate(transitions):
        data = lanes[lane]
        for name in STATE:
            setattr(data, name, before[name])
        data.ctrl = after["ctrl"]
        for _ in range(opened.substeps):
            mujoco.mj_step(model, data)
            has_chosen_contacts[index] |= _has_chosen_contact(model, data, opened.recipe.env.backend)
        results.append(_readings(model, data, names))
    return Reference({name: np.array([result[name] for result in results]) for name in names}, has_chosen_contacts)


def _readings(model: mujoco.MjModel, data: mujoco.MjData, names: list[str]) -> Arrays:
    acted = {name: getattr(data, name).copy() for name in (*ACTED, "sensordata")}
    mujoco.mj_forward(model, data)
    acted["sensordata"] = np.where(sensors_of_forces(model), acted["sensordata"], data.sensordata)
    return {name: np.array(acted.get(name, getattr(data, name))).ravel() for name in names}


def _has_chosen_contact(model: mujoco.MjModel, data: mujoco.MjData, backend: str | None) -> bool:
    """Where a face or an edge touches, an engine picks a few points. It also picks how a pyramid of friction lies."""
    geoms = data.contact.geom
    types = model.geom_type[geoms]
    if (geoms < 0).any() or not np.isin(types, _WITHOUT_EDGES).all():  # a flex has no geom
        return True
    if backend != "mjx" or model.opt.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL:
        return False
    is_capsule_on_plane = (types == [_GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_CAPSULE.value]).all(axis=1)
    axes = data.geom_xmat[geoms[:, 1], 2::3]
    cosines = (axes * data.contact.frame[:, :3]).sum(axis=1)
    return bool((is_capsule_on_plane & (np.abs(cosines) > _STEEP)).any())
