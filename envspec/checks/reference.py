"""Takes the steps of another backend again in a plain loop of `mj_step`, each from the state that the backend had.

So small differences do not add up.
"""

from typing import NamedTuple

import mujoco
import numpy as np

from envspec.kinds.mujoco.mjx import STATE
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.starting import plain_start
from envspec.physics.contact_sensors import part_of, stored_in
from envspec.physics.timing import fill_sensor_history, punctual_model
from envspec.sources.data_arrays import ACTED, sensors_of_forces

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
    """The state and the sources that C MuJoCo gives, with a row for each transition.

    `may_differ` marks the degrees of freedom that are moved by a contact which each engine places in its own way.
    """

    arrays: Arrays
    may_differ: np.ndarray


def on_c_mujoco(opened: OpenedModel, model: mujoco.MjModel, transitions: list[Transition]) -> Reference:
    """Take the steps in order. Each lane keeps its own clock and its own buffers of delays."""
    model = punctual_model(model)
    names = [name for name in transitions[0].after if name not in ("ctrl", "qacc_warmstart")]
    lanes = {lane: plain_start(opened) for lane in {transition.lane for transition in transitions}}
    backend = opened.recipe.env.backend

    results = []
    may_differ = np.zeros((len(transitions), model.nv), bool)
    started: set[int] = set()
    for index, (lane, before, after) in enumerate(transitions):
        data = lanes[lane]
        for name in STATE:
            setattr(data, name, before[name])
        if lane not in started:
            fill_sensor_history(model, data)
            started.add(lane)

        data.ctrl = after["ctrl"]
        for _ in range(opened.substeps):
            mujoco.mj_fwdPosition(model, data)  # a step of RK4 leaves the contacts of its last stage, not of its first
            may_differ[index] |= _moved_by_chosen_contacts(model, data, backend)
            mujoco.mj_step(model, data)
            may_differ[index] |= _moved_by_chosen_contacts(model, data, backend)
        results.append(_readings(model, data, names))
    return Reference({name: np.array([result[name] for result in results]) for name in names}, may_differ)


def _readings(model: mujoco.MjModel, data: mujoco.MjData, names: list[str]) -> Arrays:
    """Read the arrays as a source gets them: for the state after the step, but with the forces that acted in it."""
    acted = {name: getattr(data, name).copy() for name in (*ACTED, "sensordata")}
    mujoco.mj_forward(model, data)
    acted["sensordata"] = np.where(sensors_of_forces(model), acted["sensordata"], data.sensordata)
    stored = {name: acted.get(name, getattr(data, name)) for name in map(stored_in, names)}
    return {name: np.array(part_of(model, name, stored[stored_in(name)])).ravel() for name in names}


def _moved_by_chosen_contacts(model: mujoco.MjModel, data: mujoco.MjData, backend: str | None) -> np.ndarray:
    """Mark the degrees of freedom in the islands of constraints that have such a contact."""
    rows = data.contact.efc_address[_is_chosen(model, data, backend)]
    rows = rows[rows >= 0]
    if not (len(rows) and data.nisland):
        return np.full(model.nv, len(rows) > 0)
    return np.isin(data.dof_island, data.efc_island[rows])


def _is_chosen(model: mujoco.MjModel, data: mujoco.MjData, backend: str | None) -> np.ndarray:
    """Where a face or an edge touches, an engine picks a few points. It also picks how a pyramid of friction lies."""
    geoms = data.contact.geom
    types = model.geom_type[geoms]
    has_edges = ((geoms < 0) | ~np.isin(types, _WITHOUT_EDGES)).any(axis=1)  # a flex has no geom
    if backend != "mjx" or model.opt.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL:
        return has_edges
    is_capsule_on_plane = (types == [_GEOM.mjGEOM_PLANE.value, _GEOM.mjGEOM_CAPSULE.value]).all(axis=1)
    axes = data.geom_xmat[geoms[:, 1], 2::3]
    cosines = (axes * data.contact.frame[:, :3]).sum(axis=1)
    return has_edges | (is_capsule_on_plane & (np.abs(cosines) > _STEEP))
