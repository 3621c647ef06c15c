"""Finds what a model lacks of a world in which to move, whatever its task: a free base, a ground and a time step."""

from typing import Any

import mujoco
import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.physics.elements import FREE, driven_joint, owners
from envspec.physics.geom_flags import can_collide
from envspec.starter.spelling import rounded

CONTROL_PERIOD = 0.02
_TIMESTEPS = (0.005, 0.004, 0.0025, 0.002, 0.001)  # each divides the control period
_IMPLICIT = (mujoco.mjtIntegrator.mjINT_IMPLICIT.value, mujoco.mjtIntegrator.mjINT_IMPLICITFAST.value)


def root_of_robot(model: mujoco.MjModel) -> int:
    """The child of the world that carries the most joints. Another one, such as a ball, is not the robot."""
    roots = model.body_rootid[model.jnt_bodyid[model.jnt_type != FREE]]
    if not len(roots):
        raise EnvspecError("the model has no joints to drive; give the file of a robot")
    return int(np.bincount(roots).argmax())


def lacks_free_joint(model: mujoco.MjModel, root: int) -> bool:
    """Say whether a robot is fixed to the world. One that other joints tie to it cannot be freed, and is refused."""
    joints = np.flatnonzero(model.jnt_bodyid == root).tolist()
    if (model.jnt_type[joints] != FREE).any():
        names = listing(map(owners(model, "jnt").label, joints))
        raise EnvspecError(
            f"the robot's root is joined to the world by {names}, and this task needs a free one; "
            "put <freejoint/> in their place, or leave out --task to get a first spec to edit"
        )
    return not len(joints)


def ground_of(model: mujoco.MjModel, data: mujoco.MjData) -> int | None:
    """The model's level plane, if it has one that collides."""
    is_level = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value) & np.isclose(data.geom_xmat[:, 8], 1)
    return next((int(geom) for geom in np.flatnonzero(is_level & can_collide(model))), None)


def fast_options(model: mujoco.MjModel) -> dict[str, Any]:
    """The options with which a model and its servos take the fewest stable steps. A longer step of its own stays."""
    options: dict[str, Any] = {}
    timestep = _longest_timestep(model)
    if model.opt.timestep < timestep or model.opt.timestep > CONTROL_PERIOD / 2:
        options["timestep"] = timestep
    if model.opt.integrator not in _IMPLICIT:
        options["integrator"] = "implicitfast"  # under which a servo's damping is stable at any step

    # MJX takes all the iterations that it may, and one robot needs few.
    usual = mujoco.MjOption()
    if model.opt.iterations == usual.iterations and model.opt.ls_iterations == usual.ls_iterations:
        options |= {"iterations": 10, "ls_iterations": 8}
    return options


def _longest_timestep(model: mujoco.MjModel) -> float:
    """Springs and servos are integrated explicitly, so the stiffest of them bounds the step."""
    if (model.eq_type != mujoco.mjtEq.mjEQ_JOINT.value).any():  # a longer step would soften its closed loops
        return rounded(model.opt.timestep, 6)

    stiffness = model.jnt_stiffness[model.dof_jntid].copy()
    damping = model.dof_damping.copy()
    for actuator in range(model.nactuator):
        joint = driven_joint(model, actuator)
        if joint is not None and model.actuator_biastype[actuator] == mujoco.mjtBias.mjBIAS_AFFINE.value:
            stiffness[model.jnt_dofadr[joint]] -= model.actuator_biasprm[actuator, 1]
            damping[model.jnt_dofadr[joint]] -= model.actuator_biasprm[actuator, 2]
    inertia = 1 / model.dof_invweight0
    stable = (step for step in _TIMESTEPS if (stiffness * step**2 < inertia + damping * step).all())
    return next(stable, rounded(model.opt.timestep, 6))
