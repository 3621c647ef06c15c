"""Finds the bodies that would fall for ever from a pose: nothing is under them, holds them or can lift them.

Each test errs towards "it may stay up", so that a drone, a swimmer or a ball that is thrown is never taken for one.
"""

from functools import cache

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, kind_of
from envspec.physics.elements import FREE, SLIDE
from envspec.physics.resting import touching_pairs
from envspec.physics.start_faults import StartFault, name_of

_DISABLE = mujoco.mjtDisableBit
_INTEGRATOR = mujoco.mjtDyn.mjDYN_INTEGRATOR.value
# Air has 1.2 and 0.00002. A medium from here on is one to swim in.
_LIQUID_DENSITY = 50
_LIQUID_VISCOSITY = 0.01
_ROUNDING = 1e-9


class Falls:
    """Judges the poses of one model, whose numbers may change between calls."""

    def __init__(self, model: mujoco.MjModel) -> None:
        """Nothing is judged yet."""
        self._model = model
        self._pairs = cache(lambda body: touching_pairs(model, _carried_by(model, body)))

    def faults_of(self, data: mujoco.MjData) -> list[StartFault]:
        """List the falling bodies of a state that `mj_fwdPosition` has been through."""
        model = self._model
        gravity = np.linalg.norm(model.opt.gravity)
        is_liquid = model.opt.density >= _LIQUID_DENSITY or model.opt.viscosity >= _LIQUID_VISCOSITY
        if not gravity or model.opt.disableflags & _DISABLE.mjDSBL_GRAVITY.value or is_liquid or model.nflex:
            return []
        up = -model.opt.gravity / gravity
        found = []
        for joint in np.flatnonzero(model.jnt_type == FREE).tolist() + _open_slides(model, data, up):
            body = int(model.jnt_bodyid[joint])
            pairs = self._pairs(body)
            if not (_has_something_under(model, data, pairs, up) or _may_stay_up(model, data, joint, pairs)):
                wording = f"the body {name_of(model.body(body))} has nothing under it, and no actuator can lift it"
                found.append(StartFault("fall", wording, np.inf, "m", (body,)))
        return found


def _carried_by(model: mujoco.MjModel, body: int) -> np.ndarray:
    is_carried = np.arange(model.nbody) == body
    for child in range(body + 1, model.nbody):
        is_carried[child] = is_carried[model.body_parentid[child]]
    return is_carried


def _open_slides(model: mujoco.MjModel, data: mujoco.MjData, up: np.ndarray) -> list[int]:
    """The upright slides with no limit, spring or friction at the root of a tree, on which planar robots stand."""
    dofs = model.jnt_dofadr
    is_loose = (model.jnt_limited == 0) & (model.jnt_stiffness == 0) & (model.dof_frictionloss[dofs] == 0)
    is_upright = np.abs((data.xaxis * up).sum(axis=1)) > 0.99
    is_at_root = model.body_weldid[model.body_parentid[model.jnt_bodyid]] == 0
    return np.flatnonzero((model.jnt_type == SLIDE) & is_loose & is_upright & is_at_root).tolist()


def _has_something_under(model: mujoco.MjModel, data: mujoco.MjData, pairs: np.ndarray, up: np.ndarray) -> bool:
    own, other = pairs.T
    is_plane = model.geom_type[other] == mujoco.mjtGeom.mjGEOM_PLANE.value
    normals = data.geom_xmat[other[is_plane], 2::3]
    if ((normals * up).sum(axis=1) > _ROUNDING).any():
        return True

    # Compare upright boxes around the geoms, in a frame whose z is up.
    quaternion = np.zeros(4)
    frame = np.zeros(9)
    mujoco.mju_quatZ2Vec(quaternion, up)
    mujoco.mju_quat2Mat(frame, quaternion)
    rotations = frame.reshape(3, 3).T @ data.geom_xmat.reshape(-1, 3, 3)
    middle = data.geom_xpos @ frame.reshape(3, 3) + (rotations @ model.geom_aabb[:, :3, None])[..., 0]
    half = (np.abs(rotations) @ model.geom_aabb[:, 3:, None])[..., 0]
    offset = middle[other] - middle[own]
    reach = half[other] + half[own]
    is_in_line = (np.abs(offset) <= reach)[:, :2].all(axis=1)
    return bool((is_in_line & (offset[:, 2] <= reach[:, 2]) & ~is_plane).any())


def _may_stay_up(model: mujoco.MjModel, data: mujoco.MjData, joint: int, pairs: np.ndarray) -> bool:
    """Whether a spring, a constraint, a tendon or its actuators can bear the body."""
    body = model.jnt_bodyid[joint]
    is_carried = _carried_by(model, body)
    dofs = model.jnt_dofadr[joint] + np.arange(3 if model.jnt_type[joint] == FREE else 1)
    is_driven = np.isin(model.dof_bodyid, np.flatnonzero(is_carried))
    if model.jnt_stiffness[joint] or _is_tied(model, data, dofs):
        return True

    moments = np.zeros((len(data.actuator_length), model.nv))
    mujoco.mju_sparse2dense(moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind)
    if not moments[:, is_driven].any() and (data.qvel[dofs].any() or not len(pairs)):
        return True  # no robot: an object that is thrown may land on anything, and a mere marker harms nothing
    arms = np.linalg.norm(moments[:, dofs], axis=1)
    thrust = (arms[arms > _ROUNDING] * _largest_forces(model)[arms > _ROUNDING]).sum()
    mass = (model.body_mass * (1 - model.body_gravcomp))[is_carried].sum()
    return bool(thrust >= mass * np.linalg.norm(model.opt.gravity) - _ROUNDING)


def _is_tied(model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray) -> bool:
    """Whether moving the whole body changes a tendon's length or an equality constraint."""
    tendons = np.zeros((model.ntendon, model.nv))
    mujoco.mju_sparse2dense(tendons, data.ten_J, model.ten_J_rownnz, model.ten_J_rowadr, model.ten_J_colind)
    if (np.abs(tendons[:, dofs]) > _ROUNDING).any():
        return True
    is_equality = data.efc_type == mujoco.mjtConstraint.mjCNSTR_EQUALITY.value
    for dof in dofs:
        changes = np.zeros(data.nefc)
        mujoco.mj_mulJacVec(model, data, changes, 1.0 * (np.arange(model.nv) == dof))
        if (np.abs(changes[is_equality]) > _ROUNDING).any():
            return True
    return False


def _largest_forces(model: mujoco.MjModel) -> np.ndarray:
    """A bound for each of the actuators' outputs. Only a plain motor's follows from its `ctrlrange`."""
    forces = np.full(model.nactuator, np.inf)
    for index in range(model.nactuator):
        control = model.actuator_ctrladr[index]
        is_motor = kind_of(model, index) is Kind.MOTOR and model.actuator_dyntype[index] != _INTEGRATOR
        if is_motor and model.actuator_ctrllimited[control]:
            extremes = model.actuator_gainprm[index, 0] * model.actuator_ctrlrange[control]
            forces[index] = np.abs(extremes + model.actuator_biasprm[index, 0]).max()
        if model.actuator_forcelimited[index]:
            forces[index] = min(forces[index], np.abs(model.actuator_forcerange[index]).max())
    return forces.repeat(model.actuator_outnum)
