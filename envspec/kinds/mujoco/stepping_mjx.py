"""One physics step on MJX or Warp that equals C MuJoCo's, also while a servo is at its limit.

The integrator `implicitfast` looks ahead at how an actuator's force changes with its speed. C MuJoCo and Warp know that
a force at its limit does not change. MJX does not, and would damp a saturated servo as if it were free.
"""

import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco import mjx

from envspec.kinds.mujoco.contacts_mjx import with_contact_readings
from envspec.physics.backends import IS_MUJOCO_4
from envspec.physics.elements import driven_joint
from envspec.types import Array

_BY_SPEED = 2  # the column of an actuator's gain and bias that multiplies its speed


def physics_step(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data) -> mjx.Data:
    """Take one step with the controls in `data`."""
    data = data.replace(ctrl=_clamped_controls(model, lane_model, data.ctrl))  # or `implicit` would read them unclamped
    if lane_model.impl == mjx.Impl.WARP:
        return mjx.step(lane_model, data)

    data = with_contact_readings(model, lane_model, mjx.forward(lane_model, data))
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_EULER:
        return mjx.euler(lane_model, data)
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:  # as in C MuJoCo, the sensors show its first stage
        return mjx.rungekutta4(lane_model, data).replace(sensordata=data.sensordata)

    is_free = ~_is_saturated(model, lane_model, data)
    looking_ahead = lane_model.replace(
        actuator_gainprm=lane_model.actuator_gainprm.at[:, _BY_SPEED].multiply(is_free),
        actuator_biasprm=lane_model.actuator_biasprm.at[:, _BY_SPEED].multiply(is_free),
    )
    return mjx.implicit(looking_ahead, data)


def _is_saturated(model: mujoco.MjModel, lane_model: mjx.Model, data: mjx.Data) -> Array:
    """Mark the actuators whose force is at their own limit, or at their joint's."""
    at_own_limit = _at_an_end(data.actuator_force, lane_model.actuator_forcerange) & model.actuator_forcelimited
    on_a_joint = np.array([driven_joint(model, actuator) is not None for actuator in range(model.nactuator)])
    joints = np.where(on_a_joint, model.actuator_trnid[:, 0], 0)
    joint_has_limit = on_a_joint & model.jnt_actfrclimited[joints] & IS_MUJOCO_4  # MuJoCo 3 overlooks it
    at_joints_limit = _at_an_end(data.qfrc_actuator[model.jnt_dofadr[joints]], lane_model.jnt_actfrcrange[joints])
    return at_own_limit | (at_joints_limit & joint_has_limit)


def _at_an_end(values: Array, ranges: Array) -> Array:
    return (values <= ranges[:, 0]) | (values >= ranges[:, 1])


def _clamped_controls(model: mujoco.MjModel, lane_model: mjx.Model, controls: Array) -> Array:
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value:
        return controls
    clamped = jnp.clip(controls, *lane_model.actuator_ctrlrange.T)
    return jnp.where(model.actuator_ctrllimited, clamped, controls)
