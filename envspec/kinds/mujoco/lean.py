"""Turns off the work of C MuJoCo that no episode needs. None of this changes a bit of what is read."""

import copy
from collections.abc import Iterable

import mujoco
import numpy as np
from mujoco.batch import Batch

from envspec.kinds.mujoco.journal import has_hidden_state
from envspec.physics.contact_sensors import own_sensors
from envspec.physics.timing import punctual_model

_OFF = mujoco.mjtDisableBit
_ALL_BUT_MOTION = sum(
    flag.value
    for flag in (
        _OFF.mjDSBL_CONSTRAINT,
        _OFF.mjDSBL_CONTACT,
        _OFF.mjDSBL_SPRING,
        _OFF.mjDSBL_DAMPER,
        _OFF.mjDSBL_SENSOR,
    )
)


def lean_model(nominal: mujoco.MjModel, reads_sensors: bool) -> mujoco.MjModel:
    """Make the copy of a model that a batch runs."""
    model = punctual_model(nominal)
    if model is nominal:
        model = copy.copy(nominal)
    model.vis.global_.bvactive = 0  # or each step clears a flag for every node of every mesh, for a viewer to read
    if not (reads_sensors or model.nplugin):  # sensors can take a tenth of a step
        _turn_off_own_sensors(model)
    if _is_one_island(model):
        model.opt.disableflags |= _OFF.mjDSBL_ISLAND.value
    return model


def _turn_off_own_sensors(model: mujoco.MjModel) -> None:
    own = own_sensors(model)
    if own == model.nsensor:
        model.opt.disableflags |= _OFF.mjDSBL_SENSOR.value
        return
    # No stage computes these then. MuJoCo raises an error if it has to fill the history of such a sensor.
    without_history = np.flatnonzero(model.sensor_historyadr[:own] < 0)
    model.sensor_needstage[without_history] = mujoco.mjtStage.mjSTAGE_NONE


def _is_one_island(model: mujoco.MjModel) -> bool:
    """Whether the solver gets the same problem without the search for islands, as it does for a single robot."""
    is_newton = model.opt.solver == mujoco.mjtSolver.mjSOL_NEWTON and not model.opt.noslip_iterations
    return is_newton and model.ntree == 1 and not model.nflex and not has_hidden_state(model)


def refresh_frames(batch: Batch, lanes: np.ndarray | None, acted: Iterable[str]) -> None:
    """Bring some lanes' `KINEMATIC` arrays up to date, without collisions. Of the other derived ones, `acted` stay."""
    flags = batch.expand("opt.disableflags")
    saved = [(live, live.copy()) for live in (flags, *map(batch.bind, acted))]
    flags |= _ALL_BUT_MOTION
    try:
        batch.forward(lanes, mujoco.mjtStage.mjSTAGE_VEL.value)
    finally:
        for live, values in saved:
            writable = live.view()  # a call copies all bound arrays out, also those that it has not computed
            writable.setflags(write=True)
            writable[:] = values
