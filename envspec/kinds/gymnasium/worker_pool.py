"""The single envs of a batch, spread over worker processes, each of which has a `LocalPool` with a run of the lanes.

The workers wait while this process works, so all that must be done for each lane is done by them. A step sends each a
slice of the batch's arrays, and joins the arrays that come back.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from envspec.arrays import tree_map
from envspec.kinds.gymnasium.lane import LanePlan, LaneStart
from envspec.kinds.gymnasium.pools import Arguments, LocalPool, StepOrder
from envspec.kinds.gymnasium.workers import Workers
from envspec.kinds.infos import InfoGroup, InfoTable, grouped
from envspec.kinds.packing import pack, unpack
from envspec.kinds.recipe import Recipe
from envspec.stages.simulation import SimOutput, StepResult
from envspec.types import Array

PackedStarts = tuple[list[int], object]
"""Some rows of one worker's pool, and what `pack` has made of their `LaneStart`s."""


class WorkerPool:
    """Does what a `LocalPool` does."""

    def __init__(self, recipe: Recipe, config: LanePlan, render_mode: str | None, count: int, workers: int) -> None:
        runs = np.array_split(np.arange(count), min(workers, count))
        self._shares = [slice(int(run[0]), int(run[-1]) + 1) for run in runs]
        self._homes = [(worker, index) for worker, run in enumerate(runs) for index in range(len(run))]
        self._channels = list(config.channels)
        self._workers = Workers([partial(_Share, recipe, config, render_mode, run) for run in runs])
        self.infos = InfoTable.of(({},) * count)

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        calls: dict[int, list[tuple[int, tuple[object, ...]]]] = {}
        for row, own in zip(rows, arguments, strict=True):
            worker, index = self._homes[row]
            calls.setdefault(worker, []).append((index, own))
        replies = self._workers.call("map", method, {worker: (method, pack(own)) for worker, own in calls.items()})

        # Each worker answers in the order in which its lanes were asked.
        results = {worker: iter(unpack(reply)) for worker, reply in replies.items()}
        return [next(results[self._homes[row][0]]) for row in rows]

    def reset(self, starts: Mapping[int, LaneStart], lane_ids: Array) -> SimOutput:
        requests = {worker: (own, lane_ids[self._shares[worker]]) for worker, own in self._split(starts).items()}
        outputs, groups = zip(*self._workers.call("reset", "reset", requests).values(), strict=True)
        self.infos = self.infos.updated(itertools.chain.from_iterable(groups))
        return self._joined(outputs)

    def step(self, order: StepOrder) -> StepResult:
        restarts = self._split(order.restarts)
        arrays = order._replace(restarts={})
        requests = {
            worker: (tree_map(itemgetter(share), arrays), restarts.get(worker, ([], [])))
            for worker, share in enumerate(self._shares)
        }
        results, groups = zip(*self._workers.call("step", "step", requests).values(), strict=True)
        self.infos = InfoTable(itertools.chain.from_iterable(groups), len(self._homes))
        rest = tree_map(_concatenated, *[result._replace(output=None) for result in results])
        return rest._replace(output=self._joined([result.output for result in results]))

    def states(self) -> list[tuple[object, np.ndarray]]:
        replies = self._workers.call("states", "step", dict.fromkeys(range(len(self._shares)), ()))
        return list(itertools.chain.from_iterable(replies.values()))

    def close(self) -> None:
        self._workers.close()

    def _split(self, starts: Mapping[int, LaneStart]) -> dict[int, PackedStarts]:
        by_worker: dict[int, dict[int, LaneStart]] = {}
        for row, start in starts.items():
            worker, index = self._homes[row]
            by_worker.setdefault(worker, {})[index] = start
        return {worker: (list(own), pack(list(own.values()))) for worker, own in by_worker.items()}

    def _joined(self, outputs: Sequence[SimOutput]) -> SimOutput:
        channels, is_finite = tree_map(_concatenated, *outputs)
        return SimOutput({name: channels[name] for name in self._channels}, is_finite)  # in the plan's order


class _Share:
    """A worker's side: its pool, with arguments and results in the form in which they travel."""

    def __init__(self, recipe: Recipe, config: LanePlan, render_mode: str | None, rows: np.ndarray) -> None:
        self._pool = LocalPool(recipe, config, render_mode, len(rows))
        self._rows = rows  # of its lanes in the whole batch
        self.states = self._pool.states
        self.close = self._pool.close

    def map(self, method: str, calls: object) -> object:
        rows, arguments = zip(*unpack(calls), strict=True)
        return pack(self._pool.map(method, rows, arguments))

    def reset(self, starts: PackedStarts, lane_ids: Array) -> tuple[SimOutput, list[InfoGroup]]:
        rows, _ = starts
        output = self._pool.reset(_unpacked(starts), lane_ids)
        infos = [self._pool.infos[row] for row in rows]
        return output, [group.packed() for group in grouped(infos, self._rows[rows])]

    def step(self, order: StepOrder, restarts: PackedStarts) -> tuple[StepResult, list[InfoGroup]]:
        result = self._pool.step(order._replace(restarts=_unpacked(restarts)))
        return result, [group.packed() for group in grouped(self._pool.infos, self._rows)]


def _unpacked(starts: PackedStarts) -> dict[int, LaneStart]:
    rows, packed = starts
    return dict(zip(rows, unpack(packed), strict=True))


def _concatenated(*parts: np.ndarray) -> np.ndarray:
    return np.concatenate(parts)
