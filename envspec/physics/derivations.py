"""Tells the values that MuJoCo's compiler derived from those that an XML file or an env set by hand.

A derived value follows a draw, as it would if the model were compiled again. A value that was set by hand stays. The
compiled model does not record which is which, so each is derived once more here and compared.
"""

import copy
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.physics.elements import HINGE, SLIDE
from envspec.types import Array, Namespace

ALONG_TENDONS = frozenset(
    {"body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0", "qpos_spring"}
    | {"site_pos", "geom_pos", "geom_quat", "geom_size", "wrap_prm"}
)
"""The fields on which a tendon's length depends."""
_SAME_FRAME = 1e-6  # MuJoCo's own tolerance


class Derivations(NamedTuple):
    """Flags for the values that follow a draw."""

    anchors: np.ndarray  # the equalities whose second anchor, and a weld's rotation, come from the reference pose
    spring_lengths: np.ndarray  # the tendons whose resting length is their length at `qpos_spring`
    length_ranges: np.ndarray  # the actuators' outputs whose range the compiler found by simulation


def find_derivations(model: mujoco.MjModel) -> Derivations:
    # Spoil the second anchors. Those that `mj_setConst` brings back are derived.
    again = copy.copy(model)
    again.eq_data[:, 3:6] += 1
    again.body_simple[~stays_simple(np, model, lambda field: getattr(model, field))] = 0
    data = mujoco.MjData(again)
    mujoco.mj_setConst(again, data)

    # Simulating each muscle again could take minutes. A range that was typed has few digits, and a simulated one all.
    typed = np.array([float(f"{end:.10g}") == end for end in model.actuator_lengthrange.flat], bool).reshape(-1, 2)
    return Derivations(
        anchors=_is_same(again.eq_data, model.eq_data) & (model.eq_objtype == mujoco.mjtObj.mjOBJ_BODY.value),
        spring_lengths=_is_same(resting_lengths(model, data)[:, None], model.tendon_lengthspring),
        length_ranges=~(typed[:, 0] & typed[:, 1]),
    )


def _is_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-6, atol=1e-9).all(axis=-1)


def resting_lengths(model: mujoco.MjModel, scratch: mujoco.MjData) -> np.ndarray:
    """Compute each tendon's length in the pose `qpos_spring`. It overwrites the state of `scratch`."""
    scratch.qpos = model.qpos_spring
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
        stage(model, scratch)
    return scratch.ten_length.copy()


def stays_simple(xp: Namespace, model: mujoco.MjModel, values: Callable[[str], Array]) -> Array:
    """Flag the bodies, as (..., nbody), whose frames still allow MuJoCo's shortcuts for simple bodies.

    For those, the inertial frame must be the body's own, and its joints at its origin and along its axes. `values`
    gives a field of one lane, or with the lanes first.
    """

    def count_nonzero(vectors: Array) -> Array:
        return (xp.abs(vectors) > _SAME_FRAME).sum(axis=-1)

    is_tilted = np.isin(model.jnt_type, (SLIDE, HINGE)) & (count_nonzero(values("jnt_axis")) > 1)
    is_moved = is_tilted | (count_nonzero(values("jnt_pos")) > 0)
    owns_joint = np.arange(model.nbody)[:, None] == model.jnt_bodyid
    has_moved_joint = (owns_joint & is_moved[..., None, :]).any(axis=-1)
    is_centred = count_nonzero(values("body_ipos")) + count_nonzero(values("body_iquat")[..., 1:]) == 0
    return is_centred & ~has_moved_joint
