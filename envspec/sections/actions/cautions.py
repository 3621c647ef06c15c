"""Warnings about actions that are valid, and probably not what the user meant."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from gymnasium import spaces

from envspec.errors import listing
from envspec.kinds.base import OpenedEnv
from envspec.layout.layout import ActionLayout
from envspec.physics.actuators import aims_beyond_limits
from envspec.physics.elements import owners, row_owners
from envspec.sections.actions.slots import policy_space, start_controls
from envspec.spec.diagnostics import Code, Mistake

if TYPE_CHECKING:
    from envspec.kinds.mujoco.opened import OpenedModel


def cautions(layout: ActionLayout, opened: OpenedEnv) -> list[Mistake]:
    """Find what is doubtful about a layout on this env."""
    found = [
        _why_zero_is_left_out(layout, opened),
        _why_actions_are_no_controls(layout, opened),
        _why_a_pose_is_not_held(layout, opened),
        _why_a_servo_presses_on_its_stop(layout, opened),
    ]
    return [caution for caution in found if caution]


def _why_zero_is_left_out(layout: ActionLayout, opened: OpenedEnv) -> Mistake | None:
    """A warning if the offset lies outside the env's bounds, so that a policy's first guess is no valid action."""
    space = policy_space(replace(layout, range=None), opened.action_space)
    if not (layout.offset and isinstance(space, spaces.Box)):
        return None
    leaves_out_zero = (space.low.ravel() > 0) | (space.high.ravel() < 0)
    if not leaves_out_zero.any():
        return None
    slot = leaves_out_zero.argmax()
    message = (
        f"the policy's range for {layout.slots[slot]} is [{space.low.flat[slot]:g}, {space.high.flat[slot]:g}], which "
        f"leaves out 0, as the offset {layout.offset[slot]:g} is outside the env's actions or the clip"
    )
    hint = (
        "give the env an `action_space` with its real bounds (a JAX env without one takes [-1, 1]), or move the offset"
    )
    return Mistake(Code.AMBIGUOUS, message, hint, ("offset",))


def _why_actions_are_no_controls(layout: ActionLayout, opened: OpenedEnv) -> Mistake | None:
    """A warning if the clip is `ctrlrange`, and the env turns its action into other controls, as by scaling it."""
    if opened.is_bare_model or not layout.clip_by_slot or layout.clip_ends is None:
        return None
    low, high = layout.clip_ends[:, layout.to_env or slice(None)]
    action = np.clip(0.25, low, high).astype(layout.dtype)
    controls = opened.controls_after(action.reshape(layout.shape))
    if controls is None or not controls.any() or np.allclose(controls, action, rtol=1e-4):
        return None
    slot = np.abs(controls - action).argmax()
    message = f"the env turns an action of {action[slot]:g} into a control of {controls[slot]:g}, so this clip is off"
    return Mistake(Code.AMBIGUOUS, message, "give [low, high] in the units of the env's action", ("clip",))


def _why_a_pose_is_not_held(layout: ActionLayout, opened: OpenedEnv) -> Mistake | None:
    """A warning if `select` leaves out a motor that starts away from zero, and whose control the keyframe lacks."""
    if not layout.held:
        return None
    places = np.flatnonzero(np.isnan(start_controls(opened))).tolist()
    motors = [layout.env_slots[place] for place in places if place not in layout.places_in_env]
    if not motors:
        return None
    message = f"no control of the motor {listing(motors)} holds the start's pose, so it gets 0 and goes limp"
    hint = "select it too, make it a servo under `scene.servos`, or give the keyframe a `ctrl`"
    return Mistake(Code.AMBIGUOUS, message, hint, ("select",))


def _why_a_servo_presses_on_its_stop(layout: ActionLayout, opened: OpenedEnv) -> Mistake | None:
    """A warning if `select` leaves out a servo whose target at the start is outside its joint's range."""
    if not layout.held:
        return None
    model = cast("OpenedModel", opened).model
    controls = start_controls(opened)
    held = np.delete(row_owners(model, "actuator_ctrlrange"), layout.places_in_env)
    servos = [index for index in np.unique(held).tolist() if aims_beyond_limits(model, index, controls)]
    if not servos:
        return None
    names = listing(map(owners(model, "actuator").label, servos), most=6)
    message = f"the servos that it leaves out hold a pose beyond their joints' limits, and press on the stops: {names}"
    hint = "give a pose within the limits, as in `scene: {pose: {joints: {NAME: ANGLE}}}`; a start term moves no target"
    return Mistake(Code.AMBIGUOUS, message, hint, ("select",), on_key=True)
