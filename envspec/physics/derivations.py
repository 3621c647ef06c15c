"""Tells the values that MuJoCo's compiler derived from those that an XML file or an env set by hand.

A derived value follows a draw, as it would if the model were compiled again. A value that was set by hand stays. The
compiled model does not record which is which, so each is derived once more here and compared.

`geometry`, `constants` and `model_editor` use the result to decide what to update after a draw.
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
    """The values that follow a draw.

    Attributes:
        anchors: For each equality, whether its second anchor (and a weld's rotation) comes from the reference pose.
        spring_lengths: For each tendon, whether its resting length is its length at `qpos_spring`.
        length_ranges: For each actuator output, whether the compiler found its range by simulation.
    """

    anchors: np.ndarray
    spring_lengths: np.ndarray
    length_ranges: np.ndarray


def find_derivations(model: mujoco.MjModel) -> Derivations:
    """Find which values of a model were derived.

    Args:
        model: The compiled model, which is not changed.

    Returns:
        A flag for each value that could have been either derived or set by hand.
    """
    again = copy.copy(model)
    again.eq_data[:, 3:6] += 1
    again.body_simple[~stays_simple(np, model, lambda field: getattr(model, field))] = 0
    data = mujoco.MjData(again)
    mujoco.mj_setConst(again, data)

    def is_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.isclose(first, second, rtol=1e-6, atol=1e-9).all(axis=-1)

    # Simulating each muscle again could take minutes. A range that was typed has few digits, and a simulated one all.
    typed = np.array([float(f"{end:.10g}") == end for end in model.actuator_lengthrange.flat], bool).reshape(-1, 2)
    return Derivations(
        anchors=is_same(again.eq_data, model.eq_data) & (model.eq_objtype == mujoco.mjtObj.mjOBJ_BODY.value),
        spring_lengths=is_same(resting_lengths(model, data)[:, None], model.tendon_lengthspring),
        length_ranges=~(typed[:, 0] & typed[:, 1]),
    )


def resting_lengths(model: mujoco.MjModel, scratch: mujoco.MjData) -> np.ndarray:
    """Compute the tendons' lengths in the pose `qpos_spring`.

    Args:
        model: The compiled model, which is not changed.
        scratch: Data of that model to compute in. Its state is overwritten.

    Returns:
        The lengths, of shape (ntendon,).
    """
    scratch.qpos = model.qpos_spring
    for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_tendon):
        stage(model, scratch)
    return scratch.ten_length.copy()


def stays_simple(xp: Namespace, model: mujoco.MjModel, values: Callable[[str], Array]) -> Array:
    """Say for each body whether its frames still allow MuJoCo's shortcuts for simple bodies.

    Args:
        xp: NumPy or `jax.numpy`.
        model: The model, for its structure.
        values: Gives the values of a field, of one lane or with the lanes first.

    Returns:
        Flags of shape (..., nbody): true where the inertial frame is the body's own, and its joints are at its origin
        and along its axes.
    """

    def count_nonzero(vectors: Array) -> Array:
        return (xp.abs(vectors) > _SAME_FRAME).sum(axis=-1)

    tilted = np.isin(model.jnt_type, (SLIDE, HINGE)) & (count_nonzero(values("jnt_axis")) > 1)
    moved_joints = tilted | (count_nonzero(values("jnt_pos")) > 0)
    has_moved_joint = ((np.arange(model.nbody)[:, None] == model.jnt_bodyid) & moved_joints[..., None, :]).any(axis=-1)
    return (count_nonzero(values("body_ipos")) + count_nonzero(values("body_iquat")[..., 1:]) == 0) & ~has_moved_joint
