"""A pool of single Gymnasium envs as a batch of simulations.

It turns the draws into each env's `LaneStart`, and leaves the rest to its pool, which may be spread over workers.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envspec.arrays import unstack
from envspec.errors import require_whole
from envspec.kinds.base import OpenedEnv
from envspec.kinds.gymnasium.lane import LanePlan, LaneStart
from envspec.kinds.gymnasium.pools import LocalPool, StepOrder
from envspec.kinds.gymnasium.worker_pool import WorkerPool
from envspec.kinds.simulation import HostSimulation, Info
from envspec.kinds.spaces import numbers_in
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages.simulation import Control, InitialState, JointChanges, SimOutput, StepResult
from envspec.types import Array


class PoolSimulation(HostSimulation[np.ndarray]):
    """Its `Start` is an array of objects, with a `LaneStart` for each episode."""

    def __init__(
        self, plan: Plan, opened: OpenedEnv, lanes: int, render_mode: str | None = None, workers: int = 0
    ) -> None:
        """Make the envs, spread over some `workers`, or in this process if those are 0."""
        require_whole("workers", workers, 0)
        arguments = (opened.recipe, LanePlan.of(plan), render_mode, lanes)
        self._pool = WorkerPool(*arguments, workers) if workers else LocalPool(*arguments)
        self._plan = plan
        self._opened = opened
        self._inputs = {edit.field for edit in plan.edits if edit.storage.is_write_only}
        self.lane_ids = np.arange(lanes)
        self._restarts: dict[int, LaneStart] = {}  # left to the next step, so that no worker waits for another's

    @property
    def infos(self) -> Sequence[Info]:
        return self._pool.infos

    def prepare(self, initial: InitialState) -> np.ndarray:
        count = len(initial.key)
        tasks = self._plan.tasks
        seeds = (initial.key >> np.uint64(32)).tolist()
        inputs: dict[str, Any] = {name: values for name, values in initial.fields.items() if name in self._inputs}
        changes = {name: self._only_changes(name, initial) for name in initial.fields if name not in inputs}

        given_tasks: list[tuple[object, ...]] = [()] * count
        if tasks and tasks.objects and initial.task is not None:
            given_tasks = [(tasks.objects[task],) for task in initial.task.tolist()]
        has_limit = np.broadcast_to(initial.time_limit != NO_LIMIT, count).tolist()

        starts = map(
            LaneStart,
            seeds,
            unstack(changes, count),
            unstack(inputs, count) if inputs else [inputs] * count,
            given_tasks,
            has_limit,
            map(JointChanges, *initial.joints) if initial.joints else [None] * count,
        )
        return np.fromiter(starts, object, count)

    def with_reset_arguments(
        self, start: np.ndarray, rows: Sequence[int], seeds: Mapping[int, int], options: Sequence[Info | None]
    ) -> np.ndarray:
        pairs = zip(rows, start, strict=True)
        starts = (own._replace(seed=seeds.get(row, own.seed), options=options[row] or None) for row, own in pairs)
        return np.fromiter(starts, object, len(rows))

    def reset(self, state: None, lanes: Array | None, start: np.ndarray) -> tuple[None, SimOutput]:
        rows = range(len(start)) if lanes is None else lanes.tolist()
        self._restarts = {}  # of a step that was interrupted before it began
        return None, self._pool.reset(dict(zip(rows, start.tolist(), strict=True)), self.lane_ids)

    def restart(self, rows: Sequence[int], start: np.ndarray) -> None:
        self._restarts = dict(zip(rows, start.tolist(), strict=True))

    def step(self, state: None, control: Control) -> tuple[None, StepResult]:
        order = StepOrder(control.action, control.pushes, control.skipped, self._restarts, self.lane_ids)
        self._restarts = {}
        return None, self._pool.step(order)

    def trace(self, result: StepResult) -> Array:
        space = self._opened.observation_space
        rows = [np.concatenate([*map(np.ravel, numbers_in(space, obs)), motion]) for obs, motion in self._pool.states()]
        return np.column_stack([np.array(rows, float), *result.output.channels.values()])

    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[object, ...]]) -> list[Any]:
        return self._pool.map(request, rows, arguments)

    def close(self) -> None:
        self._pool.close()

    def _only_changes(self, field: str, initial: InitialState) -> np.ndarray:
        """Put NaN in the cells that are left to the env: those that stay nominal, unless a term sets them."""
        values = initial.fields[field]
        nominal = self._plan.nominal.get(field)
        if nominal is None:  # a field of the model that only follows from the drawn ones
            nominal = self._opened.nominal(field)
        is_left = values == nominal
        if field in initial.set_cells:
            is_left = is_left & ~initial.set_cells[field].reshape(-1, *values.shape[1:])
        return np.where(is_left, np.nan, values)
