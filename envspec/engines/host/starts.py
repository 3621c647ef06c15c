"""The draws of coming episodes, made many at a time: NumPy costs much the same for one number as for a thousand."""

from typing import NamedTuple

import numpy as np

from envspec.physics.edits import Fields, edited_fields
from envspec.plan.plan import Plan
from envspec.sources.base import Source
from envspec.stages import draws, episodes
from envspec.stages.arrays import tree_map
from envspec.stages.host_random import HOST, fold

_MOST_STEPS, _MOST_EPISODES = 32, 16
_NUMBERS_FOR_A_LANE = 2048


class Streams(NamedTuple):
    """Where each lane is in its stream of episodes."""

    keys: np.ndarray
    number: np.ndarray
    pinned: np.ndarray


class Beginning(NamedTuple):
    start: draws.Start
    fields: Fields
    seeds: np.ndarray  # for the env's own reset
    noise: np.ndarray  # a block, from the first observation on


def block_length(plan: Plan) -> int:
    return max(1, min(_MOST_STEPS, _NUMBERS_FOR_A_LANE // max(1, len(plan.step_draws.salts))))


def noise_block(plan: Plan, keys: np.ndarray, first_step: np.ndarray) -> np.ndarray:
    """The draws of the next steps: (lanes, steps, columns)."""
    steps = block_length(plan)
    numbers = (first_step[:, None] + np.arange(steps)).ravel()
    return draws.draw_step(HOST, plan, keys.repeat(steps), numbers).reshape(
        len(keys), steps, len(plan.step_draws.salts)
    )


class Starts:
    """A cache, and no more than that: a beginning depends on its lane's key, number and pin alone."""

    def __init__(self, plan: Plan, source: Source, ahead: bool) -> None:
        size = block_length(plan) * len(plan.step_draws.salts) + sum(
            source.nominal(edit.field).size for edit in plan.edits
        )
        self.plan, self._source = plan, source
        self._depth = max(1, min(_MOST_EPISODES, _NUMBERS_FOR_A_LANE // max(1, size))) if ahead else 1
        self._drawn_for: Streams | None = None

    def take(self, streams: Streams, rows: np.ndarray) -> Beginning:
        if not (old := self._drawn_for) or not self._covers(old, streams, rows):
            self._drawn_for = old = tree_map(np.copy, streams)
            self._ready = self._draw(streams)
        places = rows * self._depth + (streams.number - old.number)[rows]
        return tree_map(lambda values: values[places], self._ready)

    def _covers(self, old: Streams, new: Streams, rows: np.ndarray) -> bool:
        ahead = new.number - old.number
        return bool(
            ((old.keys == new.keys) & (old.pinned == new.pinned) & (ahead >= 0) & (ahead < self._depth))[rows].all()
        )

    def _draw(self, streams: Streams) -> Beginning:
        plan, depth, simulator = self.plan, self._depth, self._source.simulator
        numbers = (streams.number[:, None] + np.arange(depth)).ravel()
        start = draws.draw_start(HOST, plan, streams.keys.repeat(depth), numbers, streams.pinned.repeat(depth))
        params, model = episodes.params(plan, start.draws), simulator.model if simulator else None
        fields = edited_fields(np, plan.edits, params, plan.values.enabled, self._source.nominal, model)
        seeds = fold(start.key, draws.RESET_SALT) >> np.uint64(32)
        return Beginning(start, fields, seeds, noise_block(plan, start.key, np.zeros_like(numbers)))
