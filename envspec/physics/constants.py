"""`mj_setConst` for MJX, which has none: the constants that MuJoCo derives from a model at its reference pose.

The solver scales its constraints by constants such as `body_invweight0`, which depend on the masses and the geometry.
The JAX kinds call `derived_constants` under `jit` after each draw, so that a lane behaves like a model that was
compiled with the drawn values.
"""

import copy
from collections.abc import Collection
from operator import attrgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.compat.mjx import internal_array
from envspec.errors import EnvspecError
from envspec.physics import quaternions
from envspec.physics.backends import WARP
from envspec.physics.derivations import ALONG_TENDONS, stays_simple
from envspec.physics.elements import BALL, FREE, driven_joint, field_of, subtrees
from envspec.physics.simulator import Simulator
from envspec.types import Array

_INERTIAL = {"body_mass", "body_inertia", "body_ipos", "body_iquat", "dof_armature", "tendon_armature"}
_GEOMETRIC = {"body_pos", "body_quat", "jnt_pos", "jnt_axis", "qpos0"}
_TRANSMISSION = {"actuator_gear", "site_pos", "site_quat"}
_MOUNTS = {"cam_pos", "cam_quat", "light_pos", "light_dir"}
_SLIDES_ONLY = 2  # of body_simple


class _Pose(NamedTuple):
    """The kinematics at qpos0. Jacobians have the dofs last, and are taken at the bodies' origins."""

    position: Array
    rotation: Array
    linear: Array
    angular: Array
    tendon: Array
    tendon_length: Array
    moment: Array


def derived_constants(simulator: Simulator, edited: mjx.Model, drawn: Collection[str]) -> dict[str, Array]:
    """Derive the constants that the `drawn` fields of one lane's model have made stale, by their paths in it.

    Under a neutral draw they have exactly their nominal values.
    """
    model = simulator.model
    drawn = set(drawn)
    moving = drawn & _moving_fields(model)
    stale = moving | (drawn & (_INERTIAL | _MOUNTS))
    has_springs = drawn & ALONG_TENDONS and model.ntendon and simulator.derivations.spring_lengths.any()
    if simulator.backend == WARP and (moving or has_springs):
        edited = _kinematic_model(model).tree_replace({name: attrgetter(name)(edited) for name in drawn})

    derived: dict[str, Array] = {}
    with jax.default_matmul_precision("highest"):  # a GPU would multiply matrices with fewer digits
        if stale and model.nv:
            # Masses and inertias leave the pose as it is, so C MuJoCo works it out, and no kinematics are compiled.
            pose = _traced_pose(edited) if moving else _fixed_pose(model)
            derived = _mounts(model, edited, pose)
            if stale - _MOUNTS:
                derived |= _weights(model, edited, pose)
            # Without a rotor's armature, a gear leaves the mass matrix as it is.
            if stale <= {"actuator_gear"} and not model.actuator_armature.any():
                derived = {"actuator_acc0": derived["actuator_acc0"]}
        if has_springs:
            stale |= drawn & ALONG_TENDONS
            derived["tendon_lengthspring"] = _spring_lengths(simulator, edited)

    # What is derived here rounds differently from MuJoCo's own, so a neutral draw keeps that.
    is_neutral = jnp.array([(getattr(edited, name) == getattr(model, name)).all() for name in sorted(stale)]).all()
    for name, new in derived.items():
        old = getattr(edited, name) if name in drawn else field_of(model, name)
        derived[name] = jnp.where(is_neutral, old.reshape(new.shape), new)
    return derived


def _moving_fields(model: mujoco.MjModel) -> set[str]:
    """The fields that move this model's bodies, tendons or transmissions in the reference pose."""
    # A hinge's zero moves no body, as the reference pose moves with it. Only tendons and free joints feel it.
    fields = _GEOMETRIC - {"qpos0"}
    if model.ntendon:
        fields |= ALONG_TENDONS - {"qpos_spring"}
    if model.nu:
        fields |= _TRANSMISSION
    return fields


def _kinematic_model(model: mujoco.MjModel) -> mjx.Model:
    """Put a model of Warp's on MJX, for its Jacobians. It need not simulate, so what MJX may lack is left out."""
    plain = copy.copy(model)
    plain.geom_contype[:] = plain.geom_conaffinity[:] = 0
    plain.sensor_type[:] = mujoco.mjtSensor.mjSENS_CLOCK
    plain.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
    plain.opt.enableflags = 0
    try:
        with jax.ensure_compile_time_eval():
            return mjx.put_model(plain, impl="jax")
    except NotImplementedError as error:
        raise EnvspecError(
            f"on Warp, a draw that moves bodies, sites or gears needs MJX's kinematics, which cannot take this model "
            f"({error}); remove those terms, or use C MuJoCo"
        ) from None


def _weights(model: mujoco.MjModel, edited: mjx.Model, pose: _Pose) -> dict[str, Array]:
    """The subtrees' masses, and the inverse weights by which the solver scales each constraint's softness."""
    # The mass matrix is the sum of J' M J over the bodies, with J taken at the centre of mass and its principal axes.
    mass = edited.body_mass
    lever = jnp.einsum("bij,bj->bi", pose.rotation, edited.body_ipos)
    linear = pose.linear + jnp.cross(pose.angular, lever[:, :, None], axis=1)
    principal = jnp.einsum("bij,bjk,biv->bkv", pose.rotation, jax.vmap(_matrix)(edited.body_iquat), pose.angular)
    dof_armature, tendon_armature = _armatures(model, edited)
    rigid = (
        jnp.einsum("b,biu,biv->uv", mass, linear, linear)
        + jnp.einsum("bi,biu,biv->uv", edited.body_inertia, principal, principal)
        + jnp.diag(dof_armature)
    )
    inertia = rigid + jnp.einsum("t,tu,tv->uv", tendon_armature, pose.tendon, pose.tendon) * _stored_entries(model)
    inverse = jnp.linalg.inv(inertia)

    def weight(jacobian: Array) -> Array:
        """The acceleration that a unit force gives along each row of a Jacobian."""
        return ((jacobian @ inverse) * jacobian).sum(axis=-1)

    # MuJoCo takes a shortcut for a lone body on slides: its weights are those of its mass, armature or not.
    slider = (model.body_simple == _SLIDES_ONLY) & stays_simple(jnp, model, lambda field: getattr(edited, field))
    inverse_mass = 1 / jnp.where(slider, mass, 1)
    translation = jnp.where(slider, inverse_mass, weight(linear).mean(axis=1))
    dof = jnp.where(slider[model.dof_bodyid], inverse_mass[model.dof_bodyid], _dof_averages(model) @ inverse.diagonal())
    return {
        "body_subtreemass": subtrees(model) @ mass,
        "body_invweight0": jnp.stack([translation, weight(pose.angular).mean(axis=1)], axis=1),
        "dof_invweight0": dof,
        "dof_M0": rigid.diagonal(),
        "tendon_invweight0": weight(pose.tendon),
        "tendon_length0": jnp.asarray(pose.tendon_length),
        "actuator_acc0": jnp.linalg.norm(pose.moment @ inverse, axis=1),
        "stat.meaninertia": inertia.diagonal().mean(),
    }


def _armatures(model: mujoco.MjModel, edited: mjx.Model) -> tuple[Array, Array]:
    """The armature of each dof and each tendon. An actuator's rotor adds its own, times the square of its gear."""
    dofs = edited.dof_armature
    tendons = edited.tendon_armature
    for actuator in np.flatnonzero(model.actuator_armature).tolist():
        reflected = model.actuator_armature[actuator] * edited.actuator_gear[actuator, 0] ** 2
        joint = driven_joint(model, actuator)
        if joint is not None:
            dofs = dofs + reflected * (model.dof_jntid == joint)
        else:
            tendons = tendons + reflected * (np.arange(model.ntendon) == model.actuator_trnid[actuator, 0])
    return dofs, tendons


def _stored_entries(model: mujoco.MjModel) -> np.ndarray:
    """Mark the entries of the mass matrix that MuJoCo keeps. It drops a tendon's coupling of two branches."""
    stored = np.zeros((model.nv, model.nv), bool)
    stored[np.repeat(np.arange(model.nv), model.M_rownnz), model.M_colind] = True
    return stored | stored.T


def _mounts(model: mujoco.MjModel, edited: mjx.Model, pose: _Pose) -> dict[str, Array]:
    """Where cameras and lights stand in the reference pose, which is the offset at which they track a body."""
    centres = pose.position + jnp.einsum("bij,bj->bi", pose.rotation, edited.body_ipos)
    weights = subtrees(model) * edited.body_mass
    total = weights.sum(axis=1, keepdims=True)
    subtree_centres = jnp.where(total > 0, weights @ centres / jnp.where(total > 0, total, 1), centres)

    mounts: dict[str, Array] = {}
    for kind in ("cam", "light"):
        if not getattr(model, f"n{kind}"):
            continue
        bodies = getattr(model, f"{kind}_bodyid")
        targets = getattr(model, f"{kind}_targetbodyid")
        rotation = pose.rotation[bodies]
        offset = jnp.einsum("cij,cj->ci", rotation, getattr(edited, f"{kind}_pos"))
        mounts[f"{kind}_pos0"] = offset
        tracked = subtree_centres[np.where(targets >= 0, targets, bodies)]
        mounts[f"{kind}_poscom0"] = pose.position[bodies] + offset - tracked
        if kind == "cam":
            mounts["cam_mat0"] = rotation @ jax.vmap(_matrix)(edited.cam_quat)
        else:
            mounts["light_dir0"] = jnp.einsum("cij,cj->ci", rotation, edited.light_dir)
    return mounts


def _spring_lengths(simulator: Simulator, edited: mjx.Model) -> Array:
    """A tendon without a given `springlength` rests at its length in the pose `qpos_spring`."""
    data = mjx.make_data(edited).replace(qpos=edited.qpos_spring)
    for stage in (mjx.kinematics, mjx.com_pos, mjx.tendon):
        data = stage(edited, data)
    is_drawn = (edited.tendon_lengthspring != simulator.model.tendon_lengthspring).any(axis=1)
    follows = simulator.derivations.spring_lengths & ~is_drawn
    return jnp.where(follows[:, None], data.ten_length[:, None], edited.tendon_lengthspring)


def _matrix(quaternion: Array) -> Array:
    """Convert a unit quaternion to a rotation matrix."""
    return quaternions.matrix_of(jnp, quaternion).reshape(3, 3)


def _dof_averages(model: mujoco.MjModel) -> np.ndarray:
    """Free and ball joints share one weight among each three dofs."""
    joint = model.dof_jntid
    dofs = np.arange(model.nv)
    in_threes = np.isin(model.jnt_type[joint], (FREE, BALL))
    leader = np.where(in_threes, dofs - (dofs - model.jnt_dofadr[joint]) % 3, dofs)
    together = leader[:, None] == leader
    return together / together.sum(axis=1, keepdims=True)


def _fixed_pose(model: mujoco.MjModel) -> _Pose:
    """Compute the nominal model's reference pose with C MuJoCo, as constants for the traced code."""
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    linear, angular = np.zeros((2, model.nbody, 3, model.nv))
    for body in range(model.nbody):
        mujoco.mj_jacBody(model, data, linear[body], angular[body], body)

    # Unit velocities give these Jacobians without their sparse formats, which change between MuJoCo's releases.
    tendon = np.zeros((model.ntendon, model.nv))
    moment = np.zeros((model.nout, model.nv))  # a row for each force, however many controls its actuator has
    for dof, velocity in enumerate(np.eye(model.nv)):
        data.qvel = velocity
        mujoco.mj_fwdVelocity(model, data)
        tendon[:, dof] = data.ten_velocity
        moment[:, dof] = data.actuator_velocity
    rotation = data.xmat.reshape(-1, 3, 3).copy()
    return _Pose(data.xpos.copy(), rotation, linear, angular, tendon, data.ten_length.copy(), moment)


def _traced_pose(edited: mjx.Model) -> _Pose:
    """Compute one lane's reference pose with MJX, for draws that move bodies or transmissions."""
    data = mjx.make_data(edited)
    for stage in (mjx.kinematics, mjx.com_pos, mjx.tendon, mjx.transmission):
        data = stage(edited, data)
    jacobians = jax.vmap(mjx.jac, (None, None, 0, 0))(edited, data, data.xpos, jnp.arange(edited.nbody))
    linear, angular = (jacobian.swapaxes(1, 2) for jacobian in jacobians)
    tendon_jacobian = internal_array(data, "ten_J")
    actuator_moment = internal_array(data, "actuator_moment")
    return _Pose(data.xpos, data.xmat, linear, angular, tendon_jacobian, data.ten_length, actuator_moment)
