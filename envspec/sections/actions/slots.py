"""Lays the policy's action out on an env's action space and actuators: its slots, and their calibration."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeGuard, cast

import numpy as np
from gymnasium import spaces

from envspec.errors import listing
from envspec.kinds.base import OpenedEnv
from envspec.kinds.spaces import SIMPLE_SPACES, Space, joined, levels_of, space_leaves
from envspec.layout.layout import ActionKind, ActionLayout, as_float32
from envspec.physics.actuators import holding_controls, input_names
from envspec.physics.elements import Elements, anonymous, owners, row_owners
from envspec.physics.selection import select
from envspec.resolving.calibration import for_layout, keyframe_index, number_for_each_slot
from envspec.sections.actions.model import CTRLRANGE, Actions
from envspec.spec.calibration import Keyframe, Offset
from envspec.spec.diagnostics import Code, Mistake

if TYPE_CHECKING:
    from envspec.kinds.mujoco.opened import OpenedModel

_KINDS: dict[type, ActionKind] = {
    spaces.Box: "box",
    spaces.Discrete: "discrete",
    spaces.MultiDiscrete: "multi_discrete",
    spaces.MultiBinary: "multi_binary",
}


def policy_space(layout: ActionLayout, native: Space) -> Space:
    """Work out the policy's action space: the spec's `range`, or else what reaches the env's bounds or the clip."""
    if not (layout.is_calibrated and isinstance(native, spaces.Box)):
        return native
    if layout.range:
        low, high = (np.full(layout.shape, end, native.dtype) for end in layout.range)
        return spaces.Box(low, high, dtype=low.dtype.type)

    # Take the env's bounds backwards through the order, the clip, the offset and the scale, which may swap them.
    ends = np.stack([native.low.ravel(), native.high.ravel()]).astype(float)[:, layout.places_in_env]
    if layout.clip_ends is not None:
        ends = ends.clip(*layout.clip_ends)
    if layout.relative_to:  # one step may then go from either end to the other
        ends = np.transpose(layout.target_ranges) if layout.target_ranges else ends
        ends = ends - ends[::-1]
    scale = np.array(layout.scale or 1)
    ends = (ends - (layout.offset or 0)) / np.where(scale == 0, 1, scale)
    low, high = np.sort(ends, axis=0).reshape(2, *layout.shape).astype(native.dtype)
    return spaces.Box(low, high, dtype=low.dtype.type)


def keyframe_action(opened: OpenedEnv, keyframe: Keyframe, places: Sequence[int] | None = None) -> np.ndarray:
    """Find the controls that hold a keyframe's pose: those at some places of the env's action, or else all."""
    key = keyframe_index(opened, keyframe)
    model = opened.require_simulator("a keyframe").model
    actuators = _actuators(opened)
    if not actuators:
        raise Mistake(Code.UNSUPPORTED, "the keyframe has no value for each action", "give numbers", ("offset",))
    chosen = list(places or range(model.nu))
    controls = holding_controls(model, key)[chosen]
    motors = row_owners(model, "actuator_ctrlrange")[chosen][np.isnan(controls)]
    if len(motors):
        names = listing(map(actuators.label, motors))
        message = f"the keyframe has no `ctrl`, and no control of the motor {names} holds a pose"
        raise Mistake(Code.UNSUPPORTED, message, "give the keyframe a `ctrl` in the XML, or give numbers", ("offset",))
    return controls


def is_continuous(space: Space) -> TypeGuard[spaces.Box]:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"


def needs_continuous(key: str, space: Space) -> Mistake:
    message = f"`{key}` needs continuous actions, and the env has {space}"
    return Mistake(Code.UNSUPPORTED, message, "remove it", (key,), on_key=True)


def bind_layout(actions: Actions, opened: OpenedEnv) -> ActionLayout:
    space = opened.action_space
    parts = list(space_leaves(space))
    odd = [type(leaf).__name__ for _, leaf in parts if not isinstance(leaf, SIMPLE_SPACES)]
    if odd:
        raise Mistake(Code.UNSUPPORTED, f"the env has a {odd[0]} action space", "wrap it so that it takes arrays")
    if is_continuous(space):
        return _bind_continuous(actions, opened, space)

    given = actions.given(*sorted(actions.model_fields_set & {"order", "range", "scale", "offset", "clip"}))
    if given:
        raise needs_continuous(given[0], space)
    kinds = [kind for space_type, kind in _KINDS.items() if isinstance(space, space_type)]
    slots = []
    for path, leaf in parts:
        name = joined(("action", *path))
        slots += [f"{name}[{index}]" for index in range(math.prod(leaf.shape or ()))]
    return ActionLayout(
        kind=kinds[0] if kinds else "nested",
        slots=tuple(slots),
        shape=space.shape or (),
        dtype=str(space.dtype or "float32"),
        levels=levels_of([leaf for _, leaf in parts]),
        masked=bool(actions.mask),
    )


def _bind_continuous(actions: Actions, opened: OpenedEnv, space: spaces.Box) -> ActionLayout:
    env_width = math.prod(space.shape)
    # Naming the slots in `order` needs the actuators' names, also where the slots would otherwise go by number.
    by_name = any(isinstance(selector, str) for selector in actions.order or ())
    actuators = None
    if by_name or (opened.simulator and opened.simulator.names_actions):
        actuators = _actuators(opened)
    order = _policy_order(actions, actuators or anonymous("action", env_width), space)
    own_names = _control_names(opened, actuators) if actuators else [""] * env_width
    names = [name or f"action[{index}]" for index, name in enumerate(own_names)]
    width = len(order)

    held = sorted(set(range(env_width)) - set(order), key=names.__getitem__)
    held_values = np.nan_to_num(start_controls(opened)[held]) if held else ()
    places = order + held

    offset: Offset | np.ndarray = actions.offset
    if isinstance(offset, Keyframe):
        offset = keyframe_action(opened, offset, order)
    names_of_slots = partial(slot_names, opened, order)
    return ActionLayout(
        kind="box",
        slots=tuple(names[index] for index in order),
        shape=(width,) if held else space.shape,
        dtype=str(space.dtype),
        masked=bool(actions.mask),
        to_env=tuple(np.argsort(places).tolist()) if places != sorted(places) else None,
        scale=for_layout(number_for_each_slot(actions.scale, width, "scale", names_of_slots), neutral=1),
        offset=for_layout(number_for_each_slot(offset, width, "offset", names_of_slots), neutral=0),
        clip=None if isinstance(actions.clip, str) else actions.clip,
        clip_by_slot=_control_ranges(opened, order) if actions.clip == CTRLRANGE else None,
        range=(as_float32(actions.range[0]), as_float32(actions.range[1])) if actions.range else None,
        held=tuple((names[index], as_float32(value)) for index, value in zip(held, held_values, strict=True)) or None,
    )


def start_controls(opened: OpenedEnv) -> np.ndarray:
    """The controls that hold the pose in which a bare model's episodes start. A motor that cannot gets NaN."""
    bare = cast("OpenedModel", opened)
    return holding_controls(bare.model, bare.keyframe)


def _control_ranges(opened: OpenedEnv, order: list[int]) -> tuple[tuple[float, float], ...]:
    """Each slot's `ctrlrange`, rounded as every backend has it. A control that is not limited has an open one."""
    if not (opened.simulator and _actuators(opened)):
        message = f"`{CTRLRANGE}` needs an env whose action is the controls of a MuJoCo model"
        raise Mistake(Code.UNSUPPORTED, message, "give [low, high]", ("clip",))
    model = opened.simulator.model
    if not model.actuator_ctrllimited.any():
        hint = "give the actuators one in the XML, or give [low, high]"
        raise Mistake(Code.UNSUPPORTED, f"no actuator of the model has a `{CTRLRANGE}`", hint, ("clip",))
    ranges = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-np.inf, np.inf])
    return tuple((as_float32(low), as_float32(high)) for low, high in ranges[order])


def _policy_order(actions: Actions, elements: Elements, space: spaces.Box) -> list[int]:
    """For each of the policy's slots, the env's."""
    chosen = list(range(len(elements.names)))
    if actions.select:
        chosen = select(elements, actions.select)
    if actions.order:
        left_out = frozenset(range(len(elements.names))) - set(chosen)
        ordered = select(elements._replace(unglobbed=elements.unglobbed | left_out), actions.order, key="order")
        extra = [elements.label(index) for index in ordered if index in left_out]
        if extra:
            message = f"the order has {listing(extra)}, which `select` leaves out"
            raise Mistake(Code.CONFLICT, message, "list only the policy's actuators", ("order",))
        if len(ordered) < len(chosen) or len(space.shape) != 1:
            missing = listing(elements.label(index) for index in chosen if index not in ordered)
            hint = "list every slot of a vector"
            raise Mistake(Code.WRONG_SHAPE, f"the order leaves out {missing}", hint, ("order",))
        chosen = ordered
    return [row for index in chosen for row in elements.rows[index]]


def _actuators(opened: OpenedEnv) -> Elements | None:
    """The model's actuators with their controls as rows, if the env's action is those controls."""
    if opened.simulator and opened.action_space.shape == (opened.simulator.model.nu,):
        return owners(opened.simulator.model, "actuator_ctrlrange")
    return None


def slot_names(opened: OpenedEnv, order: Sequence[int]) -> list[tuple[str, ...]]:
    """A slot goes by its actuator, also where the layout numbers it. Without a name, it goes by its index."""
    actuators = _actuators(opened)
    if not actuators:
        return [(str(index),) for index in order]
    owner = {row: actuators.names[index] for index, rows in enumerate(actuators.rows) for row in rows}
    controls = _control_names(opened, actuators)
    names: list[tuple[str, ...]] = []
    for index in order:
        if owner[index]:
            names.append((controls[index], owner[index]))
        else:
            names.append((str(index),))
    return names


def _control_names(opened: OpenedEnv, actuators: Elements) -> list[str]:
    """A control goes by its actuator's name, followed by its own if the actuator has several, as in "knee.vel"."""
    model = opened.require_simulator("naming the actions").model
    names = []
    for index, name in enumerate(actuators.names):
        inputs = input_names(model, index)
        if name and len(inputs) > 1:
            names += [f"{name}.{own or number}" for number, own in enumerate(inputs)]
        else:
            names += [name] * len(inputs)
    return names
