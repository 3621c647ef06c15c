"""The observation's groups: their layout, their feeds and their spaces."""

import graphlib
import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envspec.compiler.actions import keyframe_action, keyframe_index
from envspec.compiler.readings import Read, Reader, levels_of, per_value
from envspec.kinds.base import joined
from envspec.plan.layout import ActionLayout, GroupLayout, TermLayout, encoded_width
from envspec.plan.plan import Feed
from envspec.spec import references, rules
from envspec.spec.diagnostics import Code, Findings, Mistake
from envspec.spec.models import Group, History, Keyframe, Spec, Term
from envspec.stages import observations
from envspec.stages.arrays import repeated

_NOTICEABLE = 1e-6


class BoundGroup(NamedTuple):
    layout: GroupLayout
    feeds: dict[str, tuple[Feed, ...]]  # by term
    space: Any
    limits: tuple[np.ndarray, np.ndarray] | None = None


def bind_groups(
    spec: Spec, reader: Reader, actions: ActionLayout, widths: dict[str, int], findings: Findings
) -> list[BoundGroup]:
    """A group with a mistake is left out, and so is any term that reads what is missing."""
    groups, widths = [], widths | {"action": actions.width, "reward": 1, "done": 1, "time": 1}
    for name in graphlib.TopologicalSorter(rules.group_needs(spec)).static_order():
        group, terms = spec.observations[name], []
        for index, term in enumerate(group.terms):
            source = references.parse(term.source)
            if source.form not in ("param.TERM", "group.NAME") or source.name in widths:
                with findings.at("observations", name, "terms", index):
                    terms.append(_bind_term(term, group.flatten, reader, actions, widths))
        if len(terms) == len(group.terms):
            with findings.at("observations", name):
                groups.append(_bind_group(name, group, terms))
                widths[f"group.{name}"] = groups[-1].layout.width
    return groups


def _bind_term(
    term: Term, flatten: bool, reader: Reader, actions: ActionLayout, widths: dict[str, int]
) -> tuple[TermLayout, Read]:
    try:
        read = reader.read(term.source, term.select, widths)
    except Mistake as mistake:
        raise mistake.at(*mistake.path or ["from"]) from None
    levels, choices = (read.levels, None) if flatten else (None, read.levels)
    width, offset = encoded_width(math.prod(read.shape), levels), term.offset
    values = _keyframe_values(offset, read, reader, actions) if isinstance(offset, Keyframe) else offset
    rounded, scale = per_value(values, width, 0, "offset"), per_value(term.scale, width, 1, "scale")
    # An offset runs as float32, unless the policy would notice the digits that this drops.
    if rounded and np.abs(np.subtract(rounded, values) * (scale or 1)).max() > _NOTICEABLE:
        rounded = tuple(np.broadcast_to(np.asarray(values, float), width).tolist())
    calibration = (rounded, scale, term.clip)
    return TermLayout(term.name, read.name, read.shape, read.span, read.labels, levels, *calibration, choices), read


def _keyframe_values(keyframe: Keyframe, read: Read, reader: Reader, actions: ActionLayout) -> np.ndarray:
    if read.name == "action":
        values = keyframe_action(reader.source, keyframe)
        values = values[np.argsort(actions.to_env)] if actions.to_env else values
    else:
        model = reader.source.require_simulator("a keyframe").model
        keyframes = model.key_qpos if read.name == "joint.position" else model.key_qvel
        values = keyframes[keyframe_index(reader.source, keyframe)]
    return values[read.feeds[0].columns]


def _bind_group(name: str, group: Group, terms: list[tuple[TermLayout, Read]]) -> BoundGroup:
    history, (first, read) = group.history or History.model_construct(length=1), terms[0]
    normalize = (group.normalize.clip, group.normalize.epsilon) if group.normalize else None
    feeds = {term.name: read.feeds for term, read in terms if not term.frame_of}
    dtype, axis = "float32", history.axis
    computes = normalize or first.offset or first.scale or first.clip
    # Only observations declare a dtype. Another source's plain number may start as 0 and go on as 0.5.
    keeps_type = not group.flatten and read.space is not None and (read.name.split(".")[0] == "obs" or read.space.shape)
    if keeps_type and (not computes or read.space.dtype == np.float64):
        dtype = str(read.space.dtype)
    if axis is not None and not -len(first.shape) <= axis < len(first.shape):
        hint = "remove `axis` to stack on a new one"
        raise Mistake(Code.WRONG_SHAPE, f"the term's shape {first.shape} has no axis {axis}", hint, ("history", "axis"))
    axis = None if axis is None else axis % len(first.shape)
    order = history.order if group.flatten else "frame"
    layout = GroupLayout(
        name, tuple(term for term, _ in terms), dtype, group.flatten, history.length, order, axis, normalize
    )

    limits = _limits(read) if keeps_type else None
    if limits and not (computes or read.span or history.length > 1):
        return BoundGroup(layout, feeds, read.space, limits)
    reach = normalize[0] if normalize else np.inf
    low, high = _bounds(layout, limits) if limits and not normalize else (-reach, reach)
    return BoundGroup(layout, feeds, spaces.Box(low, high, layout.shape, np.dtype(dtype).type), limits)


def _limits(read: Read) -> tuple[np.ndarray, np.ndarray]:
    space = read.space
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        low, high = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return np.ravel(low)[read.feeds[0].columns], np.ravel(high)[read.feeds[0].columns]


def _bounds(layout: GroupLayout, limits: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Send the term's two ends through its own stages."""
    with np.errstate(invalid="ignore", over="ignore"):
        term, ends = layout.terms[0], np.stack(limits)
        ends = observations.centred(np, term, ends) if term.has_large_offset else ends
        ends = observations.calibrate(np, term, ends.astype(layout.dtype))
    ends = np.sort(np.where(ends == ends, ends, 0).astype(layout.dtype), axis=0)
    memory = observations.Memory({layout.name: repeated(np, ends, layout.history)}, {})
    return observations.stacked(np, [layout], memory)[layout.name]


def pass_through(reader: Reader) -> tuple[list[BoundGroup], Any]:
    """The env's own observation, as one group for each array in it; and the structure that holds them."""
    groups, root = [], reader.source.observation_space

    def visit(space: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(space, spaces.Dict):
            parts = {key: visit(space[key], (*path, key)) for key in sorted(space.spaces)}
            return {key: part for key, part in parts.items() if part}
        if isinstance(space, spaces.Tuple):
            return tuple(filter(None, (visit(part, (*path, index)) for index, part in enumerate(space))))
        if joined(("obs", *path)) in reader.hidden:
            return None
        channel = reader.open("obs", path, space)
        name = joined(path if isinstance(root, spaces.Dict) else ("policy", *path))
        term = TermLayout(
            joined(path) if isinstance(root, spaces.Dict) else channel, channel, space.shape, choices=levels_of([space])
        )
        layout = GroupLayout(name, (term,), str(space.dtype), flatten=False)
        groups.append(BoundGroup(layout, {term.name: (Feed(channel, slice(None)),)}, space))
        return name

    structure = visit(root, ())
    if not groups:
        raise Mistake(Code.WRONG_SHAPE, "the env's observation holds nothing but the mask", "add `observations`")
    return groups, structure
