"""Finds the set points that servos keep in their state, and the values with which those hold a pose.

A servo with a filter, an integrator or a slew limit keeps its set point in `act`. One with a delay keeps its last
controls in `history`. MuJoCo's reset leaves both at zero, so the servo would begin by pulling its joint towards zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from envspec.arrays import clip, spread
from envspec.physics.actuators import SETS_A_POSITION, Kind, input_names, integrates, kind_of
from envspec.physics.caching import per_model
from envspec.physics.timing import HISTORY_HEADER
from envspec.types import Array, Namespace

_DYNAMICS = mujoco.mjtDyn
_FOLLOW_THE_CONTROL = (
    _DYNAMICS.mjDYN_INTEGRATOR.value,
    _DYNAMICS.mjDYN_FILTER.value,
    _DYNAMICS.mjDYN_FILTEREXACT.value,
)
# The column of `dynprm` that has a controller's slew limit. With one, its first state is the limited set point.
_SLEW_LIMIT = {_DYNAMICS.mjDYN_PID.value: 1, _DYNAMICS.mjDYN_DCMOTOR.value: 7}

ModelFields = Callable[[str], Array]
"""Gives a field of the model by its name, with the lanes first if it differs between them."""


class SetPoints(NamedTuple):
    """The set points in one array of MuJoCo's state. Each attribute has an entry for each of them."""

    cells: np.ndarray  # its place in that array
    actuators: np.ndarray
    outputs: np.ndarray  # its place in `actuator_length`
    is_affine: np.ndarray  # whether the force is gain * set point + bias; if not, the set point is itself a length

    def holding(self, xp: Namespace, fields: ModelFields, lengths: Array) -> Array:
        """Return the values at which the servos exert no force, when their `actuator_length` is `lengths`."""
        length = lengths[..., self.outputs]
        gain = xp.where(self.is_affine, fields("actuator_gainprm")[..., self.actuators, 0], 0)
        bias = fields("actuator_biasprm")[..., self.actuators, :]
        balanced = -(bias[..., 0] + bias[..., 1] * length) / xp.where(gain == 0, 1, gain)
        return xp.where(gain == 0, length, balanced)


@per_model
def kept_set_points(model: mujoco.MjModel) -> dict[str, SetPoints]:
    """Find the set points in "act" and in "history". An array that has none is left out."""
    return {name: points for name, points in _set_points(model).items() if name != "ctrl"}


@per_model
def holding_controls(model: mujoco.MjModel, keyframe: int) -> np.ndarray | None:
    """Find the controls to start with in a keyframe that has none. It is None where the reset's own will do.

    With zeros, a start would read a force that never acts. An action's offset comes from `actuators.holding_controls`.
    """
    points = _set_points(model).get("ctrl")
    if keyframe < 0 or points is None or model.key_ctrl[keyframe].any():
        return None
    controls = np.zeros(model.nu)
    controls[points.cells] = _holding_keyframe(model, keyframe, points)
    return controls


def _holding_keyframe(model: mujoco.MjModel, keyframe: int, points: SetPoints) -> Array:
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, keyframe)
    mujoco.mj_fwdPosition(model, data)
    return points.holding(np, lambda name: getattr(model, name), data.actuator_length)


def _set_points(model: mujoco.MjModel) -> dict[str, SetPoints]:
    """The set points in "act", in "history" and in "ctrl". An array that has none is left out."""
    found: dict[str, list[tuple[int, int, int, bool]]] = {"act": [], "history": [], "ctrl": []}
    for index in range(model.nactuator):
        kind = kind_of(model, index)
        has_spring = model.actuator_biasprm[index, 1] != 0
        is_affine = kind in SETS_A_POSITION or (kind is Kind.CYLINDER and has_spring)
        inputs = input_names(model, index)
        if is_affine or (kind is Kind.ORIENTATION and len(inputs) == 3):
            controls = list(range(len(inputs)))
        elif kind in (Kind.PID, Kind.DC_SERVO) and "pos" in inputs:
            controls = [inputs.index("pos")]
        else:
            continue

        for axis, control in enumerate(controls):
            servo = (index, model.actuator_outadr[index] + axis, is_affine)
            if _has_set_point_in_act(model, index):
                found["act"].append((model.actuator_actadr[index] + axis, *servo))
            if not integrates(model, index):
                found["history"] += [(cell, *servo) for cell in _cells_in_history(model, index, control)]
                found["ctrl"].append((model.actuator_ctrladr[index] + control, *servo))
    return {name: SetPoints(*map(np.array, zip(*rows, strict=True))) for name, rows in found.items() if rows}


def held_state(
    xp: Namespace, model: mujoco.MjModel, keyframe: int, fields: ModelFields, lengths: Array, state: dict[str, Array]
) -> dict[str, Array]:
    """Give the arrays that `kept_set_points` names, as a reset has left them, set points that hold the start's pose.

    `lengths` is that pose's `actuator_length`, and `keyframe` that of the reset, or -1.
    """
    held = {}
    for name, points in kept_set_points(model).items():
        values = points.holding(xp, fields, lengths)
        if name == "act":
            values = _within_actrange(xp, model, fields, points, values + _preload(model, keyframe))
        held[name] = spread(xp, values, points.cells, state[name])
    return held


def moved_act(xp: Namespace, model: mujoco.MjModel, fields: ModelFields, old: Array, new: Array, act: Array) -> Array:
    """Move the set points in `act` along with the pose, whose `actuator_length` has changed from `old` to `new`."""
    points = kept_set_points(model)["act"]
    shift = points.holding(xp, fields, new) - points.holding(xp, fields, old)
    before = act[..., points.cells]
    after = _within_actrange(xp, model, fields, points, before + shift)
    return spread(xp, xp.where(shift == 0, before, after), points.cells, act)


def _has_set_point_in_act(model: mujoco.MjModel, index: int) -> bool:
    dynamics = model.actuator_dyntype[index]
    if dynamics in _SLEW_LIMIT:
        return model.actuator_dynprm[index, _SLEW_LIMIT[dynamics]] > 0
    return dynamics in _FOLLOW_THE_CONTROL


def _cells_in_history(model: mujoco.MjModel, index: int, control: int) -> list[int]:
    if not model.actuator_delay[index]:
        return []
    samples = model.actuator_history[index, 0]
    first = model.actuator_historyadr[index] + HISTORY_HEADER + samples + control
    return [first + sample * model.actuator_ctrlnum[index] for sample in range(samples)]


@per_model
def _preload(model: mujoco.MjModel, keyframe: int) -> np.ndarray:
    """How far a keyframe's own `act` is from its pose, as it may be to bear a weight. Zero stands for "not given"."""
    points = kept_set_points(model)["act"]
    if keyframe < 0:
        return np.zeros(len(points.cells))
    given = model.key_act[keyframe, points.cells]
    return np.where(given == 0, 0, given - _holding_keyframe(model, keyframe, points))


def _within_actrange(
    xp: Namespace, model: mujoco.MjModel, fields: ModelFields, points: SetPoints, values: Array
) -> Array:
    ranges = fields("actuator_actrange")[..., points.actuators, :]
    is_limited = model.actuator_actlimited[points.actuators] != 0
    return xp.where(is_limited, clip(xp, values, ranges[..., 0], ranges[..., 1]), values)
