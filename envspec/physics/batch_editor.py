"""Writes the draws of many episodes into a `mujoco.batch.Batch` at once.

It is to a batch what `model_editor` is to one env's model. No env shares these models, so whole fields are written.
"""

import mujoco
import numpy as np
from mujoco.batch import Batch

from envspec.physics.derivations import ALONG_TENDONS, stays_simple
from envspec.physics.elements import field_of
from envspec.physics.model_editor import CONSTANTS, FRAME_FLAGS, INERT
from envspec.physics.simulator import Simulator
from envspec.physics.timing import punctual
from envspec.stages.simulation import Fields

_DECIDE_SIMPLICITY = ("body_ipos", "body_iquat", "jnt_pos", "jnt_axis")


class BatchEditor:
    """Applies draws to the lanes of one batch, which all have the nominal model at first."""

    def __init__(self, batch: Batch, simulator: Simulator) -> None:
        self._batch = batch
        self._simulator = simulator
        self._nominal: dict[str, np.ndarray] = {}  # of every field that has been drawn so far
        self._has_own_constants = np.zeros(batch.nsim, bool)

    def apply(self, rows: np.ndarray, fields: Fields) -> None:
        """Give some lanes, in order, a row each of whole fields, and derive their constants. Reset them afterwards.

        It raises `mujoco.batch.SimulationError` if MuJoCo cannot derive the constants of some.
        """
        model = self._simulator.model
        for field in fields.keys() - self._nominal.keys() - set(CONSTANTS):
            self._nominal[field] = field_of(model, field)

        # A field that was drawn earlier, and is not now, goes back to its nominal values.
        is_changed = np.zeros(len(rows), bool)
        for field, nominal in self._nominal.items():
            values = fields.get(field, nominal)
            self._batch.expand(field)[rows] = punctual(field, values, model.opt.timestep)
            if field in fields and not field.endswith(INERT):
                is_changed |= (values != nominal).reshape(len(rows), -1).any(axis=1)

        is_outdated = is_changed | self._has_own_constants[rows]
        self._has_own_constants[rows] = is_changed
        if is_outdated.any():
            self._derive_constants(rows[is_outdated])

        # A lane that is nominal again gets the model's very constants, as a factory may have set them by hand.
        neutral = rows[is_outdated & ~is_changed]
        if len(neutral):
            for name in (*CONSTANTS, *FRAME_FLAGS, "tendon_lengthspring"):
                constants = self._batch.expand(name)
                constants[neutral] = getattr(model, name)[: constants.shape[1]]

    def drawn(self) -> Fields:
        """Return a copy of each field that has been drawn, with a row for every lane."""
        return {field: self._batch.expand(field).copy() for field in self._nominal}

    def _derive_constants(self, rows: np.ndarray) -> None:
        batch = self._batch
        model = self._simulator.model
        drawn = self._nominal

        def values(field: str) -> np.ndarray:
            return batch.expand(field)[rows] if field in drawn else getattr(model, field)

        if model.body_simple[1:].any() and not drawn.keys().isdisjoint(_DECIDE_SIMPLICITY):
            batch.expand("body_simple")[rows] = np.where(stays_simple(np, model, values), model.body_simple, 0)
        anchors = values("eq_data")
        try:
            batch.set_const(rows)
        finally:
            if model.neq:  # `mj_setConst` would work them all out again, also those that the XML gives
                batch.expand("eq_data")[rows] = anchors
        if model.ntendon and not ALONG_TENDONS.isdisjoint(drawn):
            self._derive_resting_lengths(rows, values("tendon_lengthspring"), values("qpos_spring"))

    def _derive_resting_lengths(self, rows: np.ndarray, lengths: np.ndarray, pose: np.ndarray) -> None:
        """A tendon's spring that the XML gives no length, and no term either, is at rest in the springs' pose."""
        batch = self._batch
        model = self._simulator.model
        is_derived = self._simulator.derivations.spring_lengths & (lengths == model.tendon_lengthspring).all(axis=-1)
        if is_derived.any():
            in_pose = batch.bind("ten_length")
            batch.reset(rows, -1, mujoco.mjtStage.mjSTAGE_NONE.value)
            batch.qpos[rows] = pose
            batch.forward(rows, mujoco.mjtStage.mjSTAGE_POS.value)
            batch.expand("tendon_lengthspring")[rows] = np.where(is_derived[..., None], in_pose[rows, :, None], lengths)
