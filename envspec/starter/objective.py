"""Proposes a first objective for a bare model: a robot that can move about follows a velocity, and any other a pose."""

from typing import Any

import mujoco
import numpy as np

from envspec.physics.actuators import Kind, holding_controls, kind_of, tracks_a_position
from envspec.physics.elements import BALL, FREE, HINGE, SLIDE, driven_joint, owners
from envspec.physics.simulator import Simulator
from envspec.physics.torque_speed import top_speed
from envspec.spec.diagnostics import printable
from envspec.starter.start import first_start
from envspec.starter.world import CONTROL_PERIOD

_OPEN = np.array([-np.inf, np.inf])
USUAL_KEYFRAMES = ("home", "stand", "default")


def first_objective(simulator: Simulator) -> dict[str, Any]:
    """Choose the values of `starter_objective.yaml.jinja`, and under "terms" those of the policy's observation."""
    model = simulator.model
    keyframe = _first_keyframe(model)
    key = model.key(keyframe).id if keyframe else -1
    data = mujoco.MjData(model)
    if keyframe:
        mujoco.mj_resetDataKeyframe(model, data, key)
    mujoco.mj_kinematics(model, data)

    base = _floating_base(model)
    is_upright = base and data.xmat[base, 8] > 0.9  # the z of its own z axis
    has_joints = bool((model.jnt_type != FREE).any())
    start, start_fault = first_start(simulator, key)
    return {
        "keyframe": keyframe,
        "start": start,
        "start_fault": start_fault and printable(start_fault),
        "effort_weight": _effort_weight(model),
        "substeps": max(1, round(CONTROL_PERIOD / model.opt.timestep)),
        "base": base and (model.body(base).name or base),
        "can_fall": bool(is_upright and model.opt.gravity[2] < 0),
        "has_joints": has_joints,
        "has_pose": has_joints and bool(keyframe) and BALL not in model.jnt_type,
        "actions": _actions(model, keyframe),
        "terms": _observed(model, bool(base), has_joints),
    }


def _first_keyframe(model: mujoco.MjModel) -> str | None:
    """One with a usual name, or else the first that has a name."""
    names = [name for name in owners(model, "key").names if name]
    return next((name for name in (*USUAL_KEYFRAMES, *names) if name in names), None)


def _observed(model: mujoco.MjModel, has_base: bool, has_joints: bool) -> list[dict[str, Any]]:
    """The terms of the policy's observation. The template defines the signals that they read."""
    widths = {"velocity": 3, "spin": 3, "down": 3} if has_base else {}
    if has_joints:
        free = int((model.jnt_type == FREE).sum())
        widths |= {"pose": model.nq - 7 * free, "joint_speed": model.nv - 6 * free}
    terms = [{"name": name, "source": f"signal.{name}", "width": width} for name, width in widths.items()]
    terms.append({"name": "last_action", "source": "action", "width": model.nu, "is_exact": True})
    if has_base:
        terms.append({"name": "twist", "source": "command.twist", "width": 2, "is_exact": True})
    return [term | {"is_vector": True} for term in terms]


def _floating_base(model: mujoco.MjModel) -> int | None:
    """The free body that carries the actuators. Another one, such as a box to pick up, is not the robot."""
    joints = [driven_joint(model, index) for index in range(model.nactuator)]
    sites = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_SITE.value, 0]
    driven = [model.jnt_bodyid[joint] for joint in joints if joint is not None] + list(model.site_bodyid[sites])
    is_free = model.jnt_type == FREE
    for body in model.jnt_bodyid[is_free].tolist():
        if body in model.body_rootid[driven] or is_free.all():
            return body
    return None


def _actions(model: mujoco.MjModel, keyframe: str | None) -> dict[str, object]:
    """Servos move about the keyframe's pose. Other controls span their range as the policy's action spans [-1, 1]."""
    are_servos = all(tracks_a_position(model, index) for index in range(model.nactuator))
    if keyframe and are_servos and np.isfinite(holding_controls(model, model.key(keyframe).id)).all():
        bounds = {} if model.actuator_ctrllimited.all() else {"range": [-4, 4]}  # some trainers need bounds
        return bounds | {"scale": 0.25, "offset": {"keyframe": keyframe}}

    low, high = _control_ranges(model).T
    found: dict[str, object] = {}
    for key, values, neutral in (("scale", (high - low) / 2, 1), ("offset", (high + low) / 2, 0)):
        rounded = [float(f"{value:.4g}") for value in values]
        if set(rounded) != {neutral}:
            found[key] = rounded[0] if len(set(rounded)) == 1 else rounded
    if found or not model.actuator_ctrllimited.all():
        return {"range": [-1, 1]} | found
    return found


def _control_ranges(model: mujoco.MjModel) -> np.ndarray:
    """Each control's `ctrlrange`. Without one, the range that the limits of its joint or its force leave it, or ±1."""
    ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1.0, 1.0])
    for index in np.flatnonzero(model.actuator_ctrlnum == 1).tolist():
        control = model.actuator_ctrladr[index]
        kind = kind_of(model, index)
        has_speed = top_speed(model, index) is not None
        if model.actuator_ctrllimited[control] or not (kind in (Kind.MOTOR, Kind.POSITION) or has_speed):
            continue

        # Solve force = gain * control + bias, at a motor's limits, or for a servo at rest at the ends of its travel.
        gain = model.actuator_gainprm[index, 0]
        bias = model.actuator_biasprm[index]
        if has_speed:
            ends = _length_range(model, index)
        elif kind is Kind.MOTOR:
            ends = (_force_range(model, index) - bias[0]) / (gain or 1)
        else:
            ends = -(bias[0] + (bias[1] or -gain) * _length_range(model, index)) / (gain or 1)
        if np.isfinite(ends).all() and ends[0] != ends[1]:
            ranges[control] = np.sort(ends)
    return ranges


def _force_range(model: mujoco.MjModel, index: int) -> np.ndarray:
    """The forces of an actuator that neither its own limit nor that of its joint or its tendon cuts off."""
    ranges = [_OPEN]
    if model.actuator_forcelimited[index]:
        ranges.append(model.actuator_forcerange[index])
    joint = _geared_joint(model, index)
    if joint is not None and model.jnt_actfrclimited[joint]:
        ranges.append(np.sort(model.jnt_actfrcrange[joint] / _gear(model, index)))
    tendon = model.actuator_trnid[index, 0]
    if model.actuator_trntype[index] == mujoco.mjtTrn.mjTRN_TENDON.value and model.tendon_actfrclimited[tendon]:
        ranges.append(model.tendon_actfrcrange[tendon])
    low, high = np.transpose(ranges)
    return np.array([low.max(), high.min()])


def _length_range(model: mujoco.MjModel, index: int) -> np.ndarray:
    joint = _geared_joint(model, index)
    if joint is None or not model.jnt_limited[joint]:
        return _OPEN
    return model.jnt_range[joint] * _gear(model, index)


def _geared_joint(model: mujoco.MjModel, index: int) -> int | None:
    """The hinge or the slide that an actuator drives, if it drives one."""
    joint = driven_joint(model, index)
    is_plain = joint is not None and model.jnt_type[joint] in (HINGE, SLIDE) and _gear(model, index)
    return joint if is_plain else None


def _gear(model: mujoco.MjModel, index: int) -> float:
    return float(model.actuator_gear[model.actuator_outadr[index], 0])


def _effort_weight(model: mujoco.MjModel) -> float | None:
    """A weight at which the strongest joint's full torque costs little. It is None if no actuator drives a joint."""
    ranges = _control_ranges(model)
    torques = []
    for index in range(model.nactuator):
        if _geared_joint(model, index) is not None and model.actuator_ctrlnum[index]:
            unlimited = model.actuator_gainprm[index, 0] * np.abs(ranges[model.actuator_ctrladr[index]]).max()
            force = np.abs(_force_range(model, index)).max()
            if kind_of(model, index) is Kind.MOTOR or np.isinf(force):
                force = min(force, abs(unlimited))
            torques.append(force * abs(_gear(model, index)))
    if not any(torques):
        return None
    return -float(f"{0.1 / max(torques) ** 2:.1g}")
