"""`mj_setConst` for MJX, which has none: the constants that MuJoCo derives from a model at its reference pose."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.physics.elements import BALL, FREE
from envspec.plan.plan import Array

_INERTIAL = {"body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_armature", "tendon_armature"}
_GEOMETRIC = {"body_pos", "body_quat", "jnt_pos", "jnt_axis"}
_ALONG_TENDONS = {"qpos0", "site_pos", "geom_pos", "geom_quat", "geom_size"}
_TRANSMISSION = {"actuator_gear", "actuator_cranklength", "site_pos", "site_quat"}
_SLIDES_ONLY = 2  # of body_simple


class _Pose(NamedTuple):
    """The kinematics at qpos0. Jacobians have the dofs last, and are taken at the bodies' origins."""

    rotation: Array
    linear: Array
    angular: Array
    tendon: Array
    tendon_length: Array
    moment: Array


def derived_constants(model: mujoco.MjModel, edited: Any, drawn: Collection[str]) -> dict[str, Array]:
    """The constants of one lane's edited MJX model that the drawn fields have made stale."""
    moving = set(drawn) & (_GEOMETRIC | (_ALONG_TENDONS if model.ntendon else set()))
    reweighed = moving or set(drawn) & _INERTIAL
    regeared = set(drawn) & _TRANSMISSION if model.nu else set()
    if not (reweighed or regeared) or not model.nv:
        return {}
    with jax.default_matmul_precision("highest"):
        # Masses and inertias leave the pose as it is, so C MuJoCo works it out, and no kinematics are compiled.
        derived = _constants(model, edited, _traced_pose(edited) if moving or regeared else _fixed_pose(model))
    return derived if reweighed else {"actuator_acc0": derived["actuator_acc0"]}


def _constants(model: mujoco.MjModel, edited: Any, pose: _Pose) -> dict[str, Array]:
    mass = edited.body_mass
    lever = jnp.einsum("bij,bj->bi", pose.rotation, edited.body_ipos)
    linear = pose.linear + jnp.cross(pose.angular, lever[:, :, None], axis=1)
    principal = jnp.einsum("bij,bjk,biv->bkv", pose.rotation, jax.vmap(_matrix)(edited.body_iquat), pose.angular)
    rigid = (
        jnp.einsum("b,biu,biv->uv", mass, linear, linear)
        + jnp.einsum("bi,biu,biv->uv", edited.body_inertia, principal, principal)
        + jnp.diag(edited.dof_armature)
    )
    inertia = rigid + jnp.einsum("t,tu,tv->uv", edited.tendon_armature, pose.tendon, pose.tendon)
    inverse = jnp.linalg.inv(inertia)

    def weight(jacobian: Array) -> Array:
        return ((jacobian @ inverse) * jacobian).sum(axis=-1)

    # MuJoCo takes a shortcut for a lone body on slides: its weights are those of its mass, armature or not.
    slider = (model.body_simple == _SLIDES_ONLY) & (edited.body_ipos == 0).all(axis=1)
    inverse_mass = 1 / jnp.where(slider, mass, 1)
    translation = jnp.where(slider, inverse_mass, weight(linear).mean(axis=1))
    dof = jnp.where(slider[model.dof_bodyid], inverse_mass[model.dof_bodyid], _dof_averages(model) @ inverse.diagonal())
    return {
        "body_subtreemass": _subtrees(model) @ mass,
        "body_invweight0": jnp.stack([translation, weight(pose.angular).mean(axis=1)], axis=1),
        "dof_invweight0": dof,
        "dof_M0": rigid.diagonal(),
        "tendon_invweight0": weight(pose.tendon),
        "tendon_length0": jnp.asarray(pose.tendon_length),
        "actuator_acc0": jnp.linalg.norm(pose.moment @ inverse, axis=1),
        "stat.meaninertia": inertia.diagonal().mean(),
    }


def _matrix(quaternion: Array) -> Array:
    w, vector = quaternion[0], quaternion[1:]
    skew = jnp.cross(jnp.eye(3), vector)
    return jnp.eye(3) + 2 * (w * skew + skew @ skew)


def _subtrees(model: mujoco.MjModel) -> np.ndarray:
    """Entry (a, b) says whether body b is in the subtree of body a."""
    within = np.eye(model.nbody)
    for body in range(model.nbody - 1, 0, -1):
        within[model.body_parentid[body]] += within[body]
    return within


def _dof_averages(model: mujoco.MjModel) -> np.ndarray:
    """Free and ball joints share one weight among each three dofs."""
    joint, dofs = model.dof_jntid, np.arange(model.nv)
    in_threes = np.isin(model.jnt_type[joint], (FREE, BALL))
    leader = np.where(in_threes, dofs - (dofs - model.jnt_dofadr[joint]) % 3, dofs)
    together = leader[:, None] == leader
    return together / together.sum(axis=1, keepdims=True)


def _fixed_pose(model: mujoco.MjModel) -> _Pose:
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    linear, angular = np.zeros((2, model.nbody, 3, model.nv))
    for body in range(model.nbody):
        mujoco.mj_jacBody(model, data, linear[body], angular[body], body)
    # Unit velocities give these Jacobians without their sparse formats, which change between MuJoCo's releases.
    tendon, moment = np.zeros((model.ntendon, model.nv)), np.zeros((model.nu, model.nv))
    for dof, velocity in enumerate(np.eye(model.nv)):
        data.qvel = velocity
        mujoco.mj_fwdVelocity(model, data)
        tendon[:, dof], moment[:, dof] = data.ten_velocity, data.actuator_velocity
    return _Pose(data.xmat.reshape(-1, 3, 3).copy(), linear, angular, tendon, data.ten_length.copy(), moment)


def _traced_pose(edited: Any) -> _Pose:
    data = mjx.make_data(edited)
    for stage in (mjx.kinematics, mjx.com_pos, mjx.tendon, mjx.transmission):
        data = stage(edited, data)
    jacobians = jax.vmap(mjx.jac, (None, None, 0, 0))(edited, data, data.xpos, jnp.arange(edited.nbody))
    linear, angular = (jacobian.swapaxes(1, 2) for jacobian in jacobians)
    return _Pose(data.xmat, linear, angular, data._impl.ten_J, data.ten_length, data._impl.actuator_moment)
