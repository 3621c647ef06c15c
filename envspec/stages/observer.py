"""Makes observations: each term's raw values pass through its stages, and join the others in their group's history.

It takes three steps. `Observer.observe` adds one frame to each group, which is its terms side by side. `stacked` lays a
group's frames out as one array, which the engine then normalizes. `assemble` gives the groups the policy's form.

The observation is made last in a step, from what all the other stages have provided, so `episodes.life` calls the
`Observer` itself. A robot's control loop uses the same class, without the disturbances.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from envspec.arrays import constant, enqueue, join, repeated, tree_map
from envspec.layout.layout import GroupLayout, Layout
from envspec.spec.nodes import Address
from envspec.stages.draws import Draws
from envspec.stages.term_stages import StageMemory, TermStage
from envspec.types import Array, Namespace

TermKey = tuple[str, str]
"""The name of a group, and of one of its terms."""

_MOST_CHANNELS = 8


class ObservationState(NamedTuple):
    """Each group's latest frames, oldest first, as (lanes, history, width); and what the terms' stages keep."""

    frames: dict[str, Array]
    memory: dict[Address, Array]


@dataclass(frozen=True)
class Observer:
    """Adds frames to the history of some groups. Each group comes after those whose frames it repeats."""

    groups: tuple[GroupLayout, ...]
    stages: Mapping[TermKey, tuple[TermStage, ...]]

    def observe(
        self, xp: Namespace, state: ObservationState | None, inputs: Mapping[TermKey, Array], draws: Draws
    ) -> ObservationState:
        """Take in each term's raw values. Without a `state` an episode starts, and its history repeats this frame."""
        frames: dict[str, Array] = {}
        memory = StageMemory(None if state is None else state.memory, {})
        for group in self.groups:
            parts = []
            for term in group.terms:
                key = group.name, term.name
                if term.frame_of:  # it repeats a part of the frame that an earlier group has just made
                    columns = slice(*term.index or (None,))
                    values = frames[term.frame_of][:, -1, columns]
                else:
                    values = inputs[key]
                for stage in self.stages[key]:
                    values = stage.apply(xp, values, draws, memory)
                parts.append(values)

            frame = join(xp, parts)
            if state is None:
                frames[group.name] = repeated(xp, frame, group.history)
            else:
                frames[group.name] = enqueue(xp, state.frames[group.name], frame)
        return ObservationState(frames, memory.kept)


def stacked(xp: Namespace, groups: Iterable[GroupLayout], state: ObservationState) -> dict[str, Array]:
    """Lay out some groups' histories as their observations, before normalization. None shares the state's buffer."""
    result = {}
    for group in groups:
        frames = state.frames[group.name]
        if xp is np and group.axis and group.history > 1:
            frames = _interleaved(frames, math.prod(group.terms[0].shape[group.axis :]))
        elif group.positions:
            frames = frames.reshape(len(frames), -1)[:, constant(group.positions, "int32")]
        elif xp is np:
            frames = frames.copy()
        result[group.name] = frames.reshape(len(frames), *group.shape)
    return result


def _interleaved(frames: Array, run: int) -> Array:
    """Let a history's frames take turns, each with `run` values. On images this is far quicker than `positions`."""
    lanes, history, _ = frames.shape
    runs = frames.reshape(lanes, history, -1, run)
    if run > _MOST_CHANNELS:
        return np.stack([runs[:, frame] for frame in range(history)], axis=2)
    # NumPy is slow where its innermost loop is short.
    return np.stack([runs[:, frame, :, channel] for frame in range(history) for channel in range(run)], axis=2)


def assemble(layout: Layout, groups: Mapping[str, Array]) -> Any:
    """Give the groups the form that a policy gets: one array, a dict with sorted keys, or the env's own nesting."""
    structure = layout.structure
    if isinstance(structure, str):
        return groups[structure]
    return tree_map(groups.__getitem__, structure)
