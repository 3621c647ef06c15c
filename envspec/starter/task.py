"""Proposes a first task for a bare model: a robot that can move about follows a velocity, and any other a pose."""

from typing import Any

import mujoco
import numpy as np

from envspec.physics.actuators import holding_controls, tracks_a_position
from envspec.physics.elements import BALL, FREE, owners

_CONTROL_PERIOD = 0.02
_USUAL_KEYFRAMES = ("home", "stand", "default")


def first_task(model: mujoco.MjModel) -> dict[str, Any]:
    """Choose what the starter's template needs to know of a model.

    Args:
        model: The compiled model.

    Returns:
        The values of `starter_task.yaml.jinja`, and under "terms" those of the policy's observation.
    """
    names = [name for name in owners(model, "key").names if name]
    keyframe = next((name for name in _USUAL_KEYFRAMES if name in names), names[0] if names else None)
    data = mujoco.MjData(model)
    if keyframe:
        mujoco.mj_resetDataKeyframe(model, data, model.key(keyframe).id)
    mujoco.mj_kinematics(model, data)
    base, has_joints = _floating_base(model), bool((model.jnt_type != FREE).any())
    widths = {"velocity": 3, "spin": 3, "down": 3} if base else {}
    if has_joints:
        free = int((model.jnt_type == FREE).sum())
        widths |= {"pose": model.nq - 7 * free, "joint_speed": model.nv - 6 * free}
    terms = [{"name": name, "source": f"signal.{name}", "width": width} for name, width in widths.items()]
    terms.append({"name": "last_action", "source": "action", "width": model.nu, "is_exact": True})
    if base:
        terms.append({"name": "twist", "source": "command.twist", "width": 2, "is_exact": True})
    return {
        "keyframe": keyframe,
        "substeps": max(1, round(_CONTROL_PERIOD / model.opt.timestep)),
        "base": base and (model.body(base).name or base),
        "can_fall": bool(base and data.xmat[base, 8] > 0.9 and model.opt.gravity[2] < 0),
        "has_joints": has_joints,
        "has_pose": has_joints and bool(keyframe) and BALL not in model.jnt_type,
        "actions": _actions(model, keyframe),
        "terms": [term | {"is_vector": True} for term in terms],
    }


def _floating_base(model: mujoco.MjModel) -> int | None:
    """The free body that carries the actuators. Another one, such as a box to pick up, is not the robot."""
    bodies_by_transmission = {
        mujoco.mjtTrn.mjTRN_JOINT.value: model.jnt_bodyid,
        mujoco.mjtTrn.mjTRN_JOINTINPARENT.value: model.jnt_bodyid,
        mujoco.mjtTrn.mjTRN_SITE.value: model.site_bodyid,
    }
    roots = {
        model.body_rootid[bodies_by_transmission[kind][target]]
        for kind, target in zip(model.actuator_trntype, model.actuator_trnid[:, 0], strict=True)
        if kind in bodies_by_transmission
    }
    is_only_free = (model.jnt_type == FREE).all()
    return next((int(body) for body in model.jnt_bodyid[model.jnt_type == FREE] if body in roots or is_only_free), None)


def _actions(model: mujoco.MjModel, keyframe: str | None) -> dict[str, object]:
    """Servos move about the keyframe's pose. Other controls span their range as the policy's action spans [-1, 1]."""
    are_servos = all(tracks_a_position(model, index) for index in range(len(model.actuator_trntype)))
    if keyframe and are_servos and np.isfinite(holding_controls(model, model.key(keyframe).id)).all():
        return {"scale": 0.25, "offset": {"keyframe": keyframe}}
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    found: dict[str, object] = {}
    for key, values, neutral in (("scale", (high - low) / 2, 1), ("offset", (high + low) / 2, 0)):
        rounded = [float(f"{value:.4g}") for value in values]
        if set(rounded) != {neutral}:
            found[key] = rounded[0] if len(set(rounded)) == 1 else rounded
    return found
