"""Raw terms to frames, and frames to stacked groups."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from envspec.plan.layout import GroupLayout, Layout, TermLayout
from envspec.plan.plan import Array
from envspec.spec.nodes import Address
from envspec.stages.arrays import (
    Namespace,
    clip,
    constant,
    enqueue,
    has_unknown_level,
    join,
    lagged,
    one_hot,
    repeated,
    tree_map,
)

Inputs = dict[tuple[str, str], Array]
"""Each term's raw values, flat, by group and term."""


class Memory(NamedTuple):
    frames: dict[str, Array]  # by group: (lanes, history, width), oldest first
    queues: dict[Address, Array]  # for each delayed term: (lanes, longest delay + 1, width)


class Disturbance(NamedTuple):
    """What training adds to the sensors. A robot brings its own, and passes none."""

    drawn: Mapping[Address, Array] = {}
    delays: Mapping[Address, int] = {}
    limits: Mapping[str, tuple[Array, Array]] = {}


def observe(
    xp: Namespace, groups: Iterable[GroupLayout], memory: Memory | None, inputs: Inputs, disturbance: Disturbance
) -> Memory:
    """Take in one frame. Without a memory an episode starts: history and delays hold copies of that frame."""
    new = Memory({}, {})
    for group in groups:
        parts = []
        for term in group.terms:
            if term.frame_of:
                values = new.frames[term.frame_of][:, -1, slice(*term.index or (None,))]
            else:
                values = inputs[group.name, term.name]
            if xp is np and term.levels and has_unknown_level(values, term.levels):
                message = f"{term.source} is outside its space, so the one-hot term {term.name} reads all zeros"
                warnings.warn(f"{message}; widen the env's observation_space", stacklevel=1)
            if term.levels:
                values = one_hot(xp, values, term.levels)
            if term.has_large_offset:
                values = centred(xp, term, values)
            values = values.astype(group.dtype, copy=False)
            if disturbance.drawn:
                values = _disturb(xp, group, term, values, memory, new, disturbance)
            parts.append(calibrate(xp, term, values) if term.offset or term.scale or term.clip else values)
        frame = join(xp, parts)
        if memory is None:
            new.frames[group.name] = repeated(xp, frame, group.history)
        else:
            new.frames[group.name] = enqueue(xp, memory.frames[group.name], frame)
    return new


def _disturb(
    xp: Namespace,
    group: GroupLayout,
    term: TermLayout,
    values: Array,
    old: Memory | None,
    new: Memory,
    disturbance: Disturbance,
) -> Array:
    drawn, here = disturbance.drawn, ("observations", group.name, term.name)
    noisy = values
    for key in ("noise", "bias"):
        if (error := drawn.get((*here, key))) is not None:
            noisy = noisy + error
    if noisy is not values:
        if group.name in disturbance.limits:
            low, high = disturbance.limits[group.name]  # they hold the noise, and not a value that is beyond them
            if term.has_large_offset:
                low, high = centred(np, term, low), centred(np, term, high)
            noisy = noisy if values.dtype.kind == "f" else xp.round(noisy)
            noisy = clip(xp, noisy, xp.minimum(low, values), xp.maximum(high, values))
        values = noisy.astype(values.dtype, copy=False)
    if longest := disturbance.delays.get(delay := (*here, "delay")):
        new.queues[delay] = repeated(xp, values, longest + 1) if old is None else enqueue(xp, old.queues[delay], values)
        values = lagged(xp, new.queues[delay], drawn[delay])
    if (chance := drawn.get((*here, "dropout"))) is not None:
        zeros = xp.zeros_like(values)  # what a dead sensor reads, before any offset
        values = xp.where(chance >= 1, centred(xp, term, zeros) if term.has_large_offset else zeros, values)
        values = values.astype(zeros.dtype, copy=False)
    return values


def centred(xp: Namespace, term: TermLayout, values: Array) -> Array:
    """Raw values less a large offset. This comes before the noise and the cast to float32, which would swallow it."""
    offset = constant(term.offset, "float64")
    if xp is np or xp.result_type(float) == np.float64:
        return values - offset
    # JAX has no float64 by default, so the offset is taken off in two parts. XLA would add two constants up again,
    # unless something stands between them.
    fits = values.dtype == np.int32 and np.abs(offset).max() < 2**31
    most = offset.astype(np.int32 if fits else np.float32)
    return xp.nan_to_num((values - most).astype(np.float32)) - (offset - most).astype(np.float32)


def calibrate(xp: Namespace, term: TermLayout, values: Array) -> Array:
    """Apply the offset, the scale and the clip. A large offset must have been taken off by `centred` already."""
    if term.offset and not term.has_large_offset:
        values = values - constant(term.offset)
    if term.scale:
        values = values * constant(term.scale)
    return clip(xp, values, *term.clip) if term.clip else values


def stacked(xp: Namespace, groups: Iterable[GroupLayout], memory: Memory) -> dict[str, Array]:
    """Each group's observation, before normalization. It shares no buffer with the memory."""
    result = {}
    for group in groups:
        frames = memory.frames[group.name]
        if group.positions:
            frames = frames.reshape(len(frames), -1)[:, constant(group.positions, "int32")]
        elif xp is np:
            frames = frames.copy()
        result[group.name] = frames.reshape(len(frames), *group.shape)
    return result


def assemble(layout: Layout, groups: dict[str, Array]) -> Any:
    """The observation as a policy gets it: an array for one group, else a dict with sorted keys."""
    structure = layout.structure
    return groups[structure] if isinstance(structure, str) else tree_map(groups.__getitem__, structure)
