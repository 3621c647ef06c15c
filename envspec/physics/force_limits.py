"""Finds the force limit beyond which an actuator gets no stronger, because something else limits it first.

A `held_out` claim on `actuator.force_limit` is proved on the limits as they act.
"""

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, kind_of
from envspec.physics.elements import HINGE, SLIDE, driven_joint

OTHER_LIMITS = (
    *("actuator.kp", "actuator.gear", "actuator_gainprm", "actuator_biasprm", "actuator_gear", "actuator_ctrlrange"),
    *("jnt_actfrcrange", "tendon_actfrcrange"),
)
"""The fields on which `saturating_limits` depends."""


def saturating_limits(model: mujoco.MjModel) -> np.ndarray:
    """Give for each actuator the upper force limit from which on all limits act alike. It may be infinite."""
    limits = np.full(model.nactuator, np.inf)
    for index in range(model.nactuator):
        low, high = model.actuator_forcerange[index]
        if not low <= 0 < high:
            continue
        pull, push = np.minimum(_reach_of_controls(model, index), _reach_of_transmission(model, index))
        # The lower limit keeps its ratio to the upper one, and must be out of reach too.
        limits[index] = max(push, pull * high / -low) if low else push
    return limits


def _reach_of_controls(model: mujoco.MjModel, index: int) -> np.ndarray:
    """The largest negative and positive force that a motor's controls can ask for. A servo's error has no bound."""
    control = model.actuator_ctrladr[index]
    is_direct = model.actuator_dyntype[index] == mujoco.mjtDyn.mjDYN_NONE.value
    is_plain_motor = kind_of(model, index) is Kind.MOTOR and is_direct and not model.actuator_biasprm[index].any()
    is_clamped = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CLAMPCTRL.value
    if not (is_plain_motor and is_clamped and model.actuator_ctrllimited[control]):
        return np.full(2, np.inf)
    return _reach(model.actuator_ctrlrange[control] * model.actuator_gainprm[index, 0])


def _reach_of_transmission(model: mujoco.MjModel, index: int) -> np.ndarray:
    """The same for what its joint or tendon lets through. Another actuator there could cancel some of the force."""
    target = model.actuator_trnid[index, 0]
    is_on_target = (model.actuator_trnid[:, 0] == target) & (model.actuator_trntype == model.actuator_trntype[index])
    if is_on_target.sum() > 1:
        return np.full(2, np.inf)
    joint = driven_joint(model, index)
    gear = model.actuator_gear[model.actuator_outadr[index], 0]
    if joint is not None and gear and model.jnt_actfrclimited[joint] and model.jnt_type[joint] in (HINGE, SLIDE):
        return _reach(model.jnt_actfrcrange[joint] / gear)
    if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_TENDON.value and model.tendon_actfrclimited[target]:
        return _reach(model.tendon_actfrcrange[target])
    return np.full(2, np.inf)


def _reach(ends: np.ndarray) -> np.ndarray:
    return np.maximum([-ends.min(), ends.max()], 0)
