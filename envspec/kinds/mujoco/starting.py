"""Turns the state that MuJoCo's reset gives into an episode's start, on C MuJoCo. `starting_mjx` does so on MJX."""

import copy
from functools import partial

import mujoco
import numpy as np
from mujoco.batch import Batch

from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.set_points import held_state, holding_controls, kept_set_points
from envspec.physics.starts import changed_state
from envspec.physics.timing import TIMING, sample_cells
from envspec.stages.simulation import Fields, GivenState, JointChanges
from envspec.types import Array


def drawn_state(opened: OpenedModel, fields: Fields, changes: JointChanges) -> GivenState:
    """Apply the `start` terms to the state that a reset will give on some episodes' models."""
    model = opened.model

    def field(name: str) -> Array:
        return fields.get(name, getattr(model, name)[None])

    qpos = field("qpos0")
    qvel: Array = np.zeros(model.nv)
    if opened.keyframe >= 0:
        qpos = field("key_qpos")[:, opened.keyframe]
        qvel = field("key_qvel")[:, opened.keyframe]
    qpos = np.broadcast_to(qpos, (len(changes.low), model.nq))
    return GivenState(*changed_state(np, model, changes, qpos, qvel))


def start_lanes(batch: Batch, rows: np.ndarray, opened: OpenedModel, fields: Fields, joints: GivenState | None) -> None:
    """Give lanes that have just been reset their state, and let their servos hold the pose.

    If MuJoCo raises a `SimulationError` for some lanes, the others have started.
    """
    controls = holding_controls(opened.model, opened.keyframe)
    if controls is not None:
        batch.ctrl[rows] = controls

    if joints:
        batch.qpos[rows] = joints.qpos
        batch.qvel[rows] = joints.qvel

    try:
        if kept_set_points(opened.model):
            _hold_pose(batch, rows, opened, fields)
    finally:
        if joints and joints.act is not None:
            batch.act[rows] = joints.act


def _hold_pose(batch: Batch, rows: np.ndarray, opened: OpenedModel, fields: Fields) -> None:
    model = opened.model

    def field(name: str) -> Array:
        return fields.get(name, getattr(model, name))

    lengths = batch.bind("actuator_length")
    try:
        batch.forward(rows, mujoco.mjtStage.mjSTAGE_POS.value)
    finally:
        state = {name: batch.bind(name)[rows] for name in kept_set_points(model)}
        for name, values in held_state(np, model, opened.keyframe, field, lengths[rows], state).items():
            batch.bind(name)[rows] = values


def start_sensors(batch: Batch, rows: np.ndarray, model: mujoco.MjModel) -> None:
    """Let the delayed sensors of lanes that have just started hold their first reading."""
    cells, readings = sample_cells(model)
    if not len(cells):
        return
    present = batch.bind("sensordata")
    timing = {name: batch.expand(name)[rows] for name in TIMING}
    for name in TIMING:
        batch.expand(name)[rows] = 0
    try:
        batch.forward(rows)
    finally:
        for name, values in timing.items():
            batch.expand(name)[rows] = values
        batch.bind("history")[np.ix_(rows, cells)] = present[np.ix_(rows, readings)]


def plain_start(opened: OpenedModel) -> mujoco.MjData:
    """Return the state in which an episode starts if nothing is drawn, without a forward pass."""
    model = opened.model
    data = mujoco.MjData(model)
    if opened.keyframe >= 0:
        mujoco.mj_resetDataKeyframe(model, data, opened.keyframe)
    if kept_set_points(model):
        posed = copy.copy(data)
        mujoco.mj_fwdPosition(model, posed)
        state = {name: getattr(data, name) for name in kept_set_points(model)}
        held = held_state(np, model, opened.keyframe, partial(getattr, model), posed.actuator_length, state)
        for name, values in held.items():
            setattr(data, name, values)
    return data
