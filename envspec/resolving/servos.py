"""Finds the position servos behind the slots of relative actions, and refuses any other actuator."""

from dataclasses import replace

import mujoco
import numpy as np

from envspec.errors import listing
from envspec.layout.layout import ActionLayout, as_float32
from envspec.physics.actuators import Kind, holding_length, input_names, kind_of
from envspec.physics.elements import HINGE, SLIDE, driven_joint, owners, row_owners
from envspec.spec.diagnostics import Code, Mistake


def made_relative(layout: ActionLayout, relative_to: str, model: mujoco.MjModel) -> ActionLayout:
    """Add to a layout how each slot's target follows from the joints' positions, and how far it may go."""
    actuators = row_owners(model, "actuator_ctrlrange")[list(layout.places_in_env)].tolist()
    _require_servos(model, actuators)

    holding = []
    ranges = []
    for actuator, control in zip(actuators, layout.places_in_env, strict=True):
        at_zero, at_one = (np.asarray(holding_length(model, actuator, np.full(1, end))).item() for end in (0.0, 1.0))
        factors = {joint: (at_one - at_zero) * gear for joint, gear in _gears(model, actuator).items()}
        by_name = sorted((model.joint(joint).name, as_float32(factor)) for joint, factor in factors.items())
        holding.append((as_float32(at_zero), tuple(by_name)))
        is_limited = model.actuator_ctrllimited[control]
        ranges.append(model.actuator_ctrlrange[control] if is_limited else at_zero + _travel(model, factors))

    layout = replace(layout, relative_to=relative_to, holding=tuple(holding))
    if relative_to == "position":
        return layout
    ends = np.transpose(ranges)
    if layout.clip_ends is not None:  # or a target could run on beyond the clip, and take as long to come back
        ends = ends.clip(*layout.clip_ends)
    return replace(layout, target_ranges=tuple((as_float32(low), as_float32(high)) for low, high in ends.T))


def _require_servos(model: mujoco.MjModel, actuators: list[int]) -> None:
    reasons: dict[str, list[str]] = {}
    for actuator in dict.fromkeys(actuators):
        reason = _why_no_servo(model, actuator)
        if reason:
            reasons.setdefault(reason, []).append(owners(model, "actuator").label(actuator))
    if reasons:
        found = "; ".join(f"{reason}: {listing(names)}" for reason, names in reasons.items())
        message = f"a relative action moves the target of a position servo, and the policy has {found}"
        hint = "make each a servo under `scene.servos`, or leave it out with `actions.select`"
        raise Mistake(Code.UNSUPPORTED, message, hint, ("relative_to",))


def _why_no_servo(model: mujoco.MjModel, actuator: int) -> str | None:
    kind = kind_of(model, actuator)
    if kind in (Kind.PID, Kind.DC_SERVO):
        if input_names(model, actuator) != ["pos"]:
            return f"{kind.value} that takes {' and '.join(input_names(model, actuator))}"
    elif kind is not Kind.POSITION:
        return kind.value
    return None if _gears(model, actuator) else "a servo that drives no hinge, slide or fixed tendon"


def _gears(model: mujoco.MjModel, actuator: int) -> dict[int, float]:
    """What each joint's position counts in an actuator's length. It is empty if that is no such sum."""
    gear = model.actuator_gear[model.actuator_outadr[actuator], 0]
    joint = driven_joint(model, actuator)
    if joint is not None:
        return {joint: gear} if model.jnt_type[joint] in (HINGE, SLIDE) else {}
    if model.actuator_trntype[actuator] != mujoco.mjtTrn.mjTRN_TENDON.value:
        return {}

    tendon = model.actuator_trnid[actuator, 0]
    gears: dict[int, float] = {}
    for wrap in model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon]):
        if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT.value:
            joint = int(model.wrap_objid[wrap])
            gears[joint] = gears.get(joint, 0) + gear * model.wrap_prm[wrap]
    return gears


def _travel(model: mujoco.MjModel, factors: dict[int, float]) -> np.ndarray:
    """The least and the most that a weighted sum of joints' positions is within their ranges."""
    ends = np.zeros(2)
    for joint, factor in factors.items():
        ends += np.sort(factor * model.jnt_range[joint]) if model.jnt_limited[joint] else (-np.inf, np.inf)
    return ends
