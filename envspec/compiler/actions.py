"""The actions' layout, their space, and the mask."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from envspec.compiler.readings import SIMPLE_SPACES, Reader, levels_of, per_value
from envspec.compiler.selection import select
from envspec.errors import listing
from envspec.kinds.base import Source, joined, space_leaves
from envspec.physics.actuators import holding_controls, input_names
from envspec.physics.elements import Elements, anonymous, owners, row_owners
from envspec.plan.layout import ActionLayout
from envspec.plan.plan import BoundMask
from envspec.spec.diagnostics import Code, Mistake
from envspec.spec.models import Actions, Keyframe, Mask

_KINDS: dict[type, Any] = {
    spaces.Box: "box",
    spaces.Discrete: "discrete",
    spaces.MultiDiscrete: "multi_discrete",
    spaces.MultiBinary: "multi_binary",
}


def bind_actions(actions: Actions, source: Source) -> ActionLayout:
    space: Any = source.action_space
    parts = list(space_leaves(space))
    if odd := [type(leaf).__name__ for _, leaf in parts if not isinstance(leaf, SIMPLE_SPACES)]:
        raise Mistake(Code.UNSUPPORTED, f"the env has a {odd[0]} action space", "wrap it so that it takes arrays")
    if is_continuous(space):
        return _bind_continuous(actions, source)
    for key in sorted(actions.model_fields_set & {"order", "scale", "offset", "clip"}):
        if getattr(actions, key) is not None:
            raise needs_continuous(key, space)
    kind: Any = next((kind for cls, kind in _KINDS.items() if isinstance(space, cls)), "nested")
    slots = tuple(f"{joined(('action', *path))}[{i}]" for path, leaf in parts for i in range(math.prod(leaf.shape)))
    levels = levels_of([leaf for _, leaf in parts])
    return ActionLayout(kind, slots, space.shape or (), str(space.dtype or "float32"), levels, bool(actions.mask))


def is_continuous(space: Any) -> bool:
    return isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"


def needs_continuous(key: str, space: Any) -> Mistake:
    return Mistake(
        Code.UNSUPPORTED, f"`{key}` needs continuous actions, and the env has {space}", "remove it", (key,), True
    )


def _bind_continuous(actions: Actions, source: Source) -> ActionLayout:
    space: Any = source.action_space
    width = math.prod(space.shape)
    # Naming the slots in `order` needs the actuators' names, also where the slots would otherwise go by number.
    by_name = any(isinstance(selector, str) for selector in actions.order or ())
    actuators = _actuators(source) if by_name or (source.simulator and source.simulator.names_actions) else None
    elements, order = actuators or anonymous("action", width), list(range(width))
    if actions.order:
        chosen = select(elements, actions.order, key="order")
        order = [row for index in chosen for row in elements.rows[index]]
        if len(order) < width or len(space.shape) != 1:
            missing = listing(elements.label(index) for index in range(len(elements.names)) if index not in chosen)
            raise Mistake(
                Code.WRONG_SHAPE, f"the order leaves out {missing}", "list every slot of a vector", ("order",)
            )
    to_env = tuple(np.argsort(order).tolist()) if order != sorted(order) else None
    names = _control_names(source, actuators) if actuators else [""] * width
    slots = tuple(names[index] or f"action[{index}]" for index in order)
    offset = keyframe_action(source, actions.offset)[order] if isinstance(actions.offset, Keyframe) else actions.offset
    scale = per_value(actions.scale, width, 1, "scale")
    calibration = (per_value(offset, width, 0, "offset"), scale, actions.clip)
    return ActionLayout("box", slots, space.shape, str(space.dtype), None, bool(actions.mask), to_env, *calibration)


def _actuators(source: Source) -> Elements | None:
    """Return the model's actuators with their controls as rows, if the env's action is those controls."""
    if source.simulator and source.action_space.shape == (source.simulator.model.nu,):
        return owners(source.simulator.model, "actuator_ctrlrange")
    return None


def _control_names(source: Source, actuators: Elements) -> list[str]:
    """A control goes by its actuator's name, followed by its own if the actuator has several, as in "knee.vel"."""
    model, names = source.require_simulator("naming the actions").model, []
    for index, name in enumerate(actuators.names):
        inputs = input_names(model, index)
        names += [f"{name}.{own or k}" if name and len(inputs) > 1 else name for k, own in enumerate(inputs)]
    return names


def keyframe_index(source: Source, keyframe: Keyframe) -> int:
    try:
        model = source.require_simulator("a keyframe").model
        return select(owners(model, "key")._replace(noun="keyframe"), [keyframe.keyframe])[0]
    except Mistake as mistake:
        raise mistake.at("offset", "keyframe") from None


def keyframe_action(source: Source, keyframe: Keyframe) -> np.ndarray:
    """Return the controls that hold a keyframe, in the env's order."""
    key, model = keyframe_index(source, keyframe), source.require_simulator("a keyframe").model
    if not (actuators := _actuators(source)):
        raise Mistake(Code.UNSUPPORTED, "the keyframe has no value for each action", "give numbers", ("offset",))
    controls = holding_controls(model, key)
    if len(motors := row_owners(model, "actuator_ctrlrange")[np.isnan(controls)]):
        names = listing(map(actuators.label, motors))
        message = f"the keyframe has no `ctrl`, and no control of the motor {names} holds a pose"
        raise Mistake(Code.UNSUPPORTED, message, "give the keyframe a `ctrl` in the XML, or give numbers", ("offset",))
    return controls


def why_zero_is_left_out(layout: ActionLayout, native: Any) -> Mistake | None:
    """Return a warning if the offset lies outside the env's bounds, so that a policy's first guess is no action."""
    if not layout.offset:
        return None
    space = policy_space(layout, native)
    if not (outside := (space.low.ravel() > 0) | (space.high.ravel() < 0)).any():
        return None
    slot = outside.argmax()
    message = (
        f"the policy's range for {layout.slots[slot]} is [{space.low.flat[slot]:g}, {space.high.flat[slot]:g}], which "
        f"leaves out 0, as the offset {layout.offset[slot]:g} is outside the env's actions or the clip"
    )
    hint = (
        "give the env an `action_space` with its real bounds (a JAX env without one takes [-1, 1]), or move the offset"
    )
    return Mistake(Code.AMBIGUOUS, message, hint, ("offset",))


def policy_space(layout: ActionLayout, native: Any) -> Any:
    """The actions that reach the env's bounds, or the clip."""
    if not (layout.to_env or layout.scale or layout.offset or layout.clip):
        return native
    ends = np.stack([native.low.ravel(), native.high.ravel()]).astype(float)
    ends = ends[:, np.argsort(layout.to_env)] if layout.to_env else ends
    scale = np.array(layout.scale or 1)
    ends = (ends.clip(*layout.clip or (-np.inf, np.inf)) - (layout.offset or 0)) / np.where(scale == 0, 1, scale)
    low, high = np.sort(ends, axis=0).reshape(2, *native.shape).astype(native.dtype)
    return spaces.Box(low, high, dtype=native.dtype)


def blank_action(space: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: blank_action(part) for key, part in space.items()}
    return tuple(map(blank_action, space)) if isinstance(space, spaces.Tuple) else np.zeros(space.shape, space.dtype)


def bind_mask(mask: Mask, layout: ActionLayout, reader: Reader) -> BoundMask:
    if layout.kind not in ("discrete", "multi_discrete"):
        message = f"a mask needs Discrete or MultiDiscrete actions, and the env has {reader.source.action_space}"
        raise Mistake(Code.UNSUPPORTED, message, "remove it, or give the env such an `action_space`")
    read, heads = reader.read(mask.source), [size for _, size in layout.levels or ()]
    if len(read.sizes) == len(heads) > 1 and not read.span:
        for head, (found, size) in enumerate(zip(read.sizes, heads, strict=True)):
            if found != size:
                message = f"the mask of head {head} has {found} entries, and that head has {size} actions"
                raise Mistake(Code.WRONG_SHAPE, message, "give one entry for each action")
    if (found := math.prod(read.shape)) != sum(heads):
        needs = listing(f"{size} for head {head}" for head, size in enumerate(heads))
        message = f"the mask has {found} entries, and the actions need {sum(heads)}: {needs}"
        raise Mistake(Code.WRONG_SHAPE, message, "give one entry for each action, head after head")
    reader.hidden = {feed.channel for feed in read.feeds if not read.span}
    return BoundMask(read.feeds, mask.on_illegal, mask.on_empty)
