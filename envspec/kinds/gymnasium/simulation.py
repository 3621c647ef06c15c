"""A pool of single Gymnasium envs as a batch of simulations.

It splits each batch into the arguments of single envs, and stacks what they return. This runs at every step, so it
makes as few Python calls for each lane as it can.
"""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from envspec.arrays import dig, tree_map, unstack
from envspec.errors import EnvspecError, require_whole
from envspec.kinds.base import OpenedEnv
from envspec.kinds.gymnasium.lane import LaneOutput, LanePlan, LaneStart, plain_number
from envspec.kinds.gymnasium.pools import LocalPool, Output
from envspec.kinds.gymnasium.workers import WorkerPool
from envspec.kinds.simulation import HostSimulation, Info
from envspec.kinds.spaces import numbers_in
from envspec.plan.plan import NO_LIMIT, Plan
from envspec.stages.channels import Channel
from envspec.stages.simulation import Control, InitialState, JointChanges, Samples, SimOutput, StepResult
from envspec.types import Array

Columns = list[tuple[Any, ...]]
"""The lanes' outputs, with one tuple for each field of `LaneOutput` that all of them have."""

_OBSERVATION, _REWARD, _TERMINATED, _TRUNCATED, _INFO, _IS_FINITE, _OTHER_CHANNELS, _SAMPLES = range(8)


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
        self._outputs: list[Output] = [LaneOutput(None, 0.0, False, False, {})] * lanes  # each lane's last
        self._infos: Sequence[Info] = ()  # those of the outputs, while the last step's still hold
        self._all_finite = np.ones(lanes, bool)

    @property
    def infos(self) -> Sequence[Info]:
        return self._infos or list(map(itemgetter(_INFO), self._outputs))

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
        outputs = self._pool.map("reset", rows, zip(start.tolist()))
        self._keep(zip(rows, outputs, strict=True))
        return None, self._sim_output(list(zip(*outputs, strict=True)), rows)

    def restart(self, rows: Sequence[int], start: np.ndarray) -> None:
        self._keep(self._pool.restart(rows, start.tolist()).items())

    def step(self, state: None, control: Control) -> tuple[None, StepResult]:
        skipped = () if control.skipped is None else control.skipped.nonzero()[0].tolist()
        self._outputs = self._pool.step(skipped, self._outputs, *self._step_arguments(control))
        try:
            columns = list(zip(*self._outputs, strict=False))
        except TypeError:
            columns = []
        if not _INFO < len(columns) <= len(LaneOutput._fields):
            raise EnvspecError("the env's step must return observation, reward, terminated, truncated and info")

        count = len(self._outputs)
        self._infos = columns[_INFO]
        # Few envs truncate by themselves, and zeros are faster to make.
        truncated = np.array(columns[_TRUNCATED], bool) if any(columns[_TRUNCATED]) else np.zeros(count, bool)
        return None, StepResult(
            output=self._sim_output(columns, range(count)),
            reward=_rewards(columns[_REWARD]),
            terminated=np.array(columns[_TERMINATED], bool),
            truncated=truncated,
            samples={name: self._samples(name, columns) for name in self._plan.wiring.sampled_channels},
            env_metrics={},
        )

    def trace(self, result: StepResult) -> Array:
        count = len(self._outputs)
        space = self._opened.observation_space
        pairs = zip(self._outputs, self._pool.map("motion", range(count), [()] * count), strict=True)
        rows = [np.concatenate([*map(np.ravel, numbers_in(space, own[_OBSERVATION])), motion]) for own, motion in pairs]
        return np.column_stack([np.array(rows, float), *result.output.channels.values()])

    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[object, ...]]) -> list[Any]:
        return self._pool.map(request, rows, arguments)

    def close(self) -> None:
        self._pool.close()

    def _keep(self, outputs: Iterable[tuple[int, Output]]) -> None:
        self._infos = ()
        for row, output in outputs:
            self._outputs[row] = output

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

    def _step_arguments(self, control: Control) -> list[list[object]]:
        """The batch is copied once, so an env that writes to its action changes nothing of the caller's."""
        action = control.action
        count = len(self._outputs)
        if type(action) is np.ndarray and action.ndim == 1 and action.dtype.kind != "f":
            actions = action.tolist()
        else:
            actions = unstack(tree_map(np.array, action), count)
        if control.pushes:
            return [actions, unstack(control.pushes, count)]
        return [actions]

    def _sim_output(self, columns: Columns, rows: Sequence[int]) -> SimOutput:
        channels = {name: self._stacked(name, each, columns, rows) for name, each in self._plan.wiring.channels.items()}
        if len(columns) > _IS_FINITE:
            return SimOutput(channels, np.array(columns[_IS_FINITE]))
        return SimOutput(channels, self._all_finite)

    def _stacked(self, name: str, channel: Channel, columns: Columns, rows: Sequence[int]) -> Array:
        values: Sequence[object]
        if channel.origin == "obs":
            values = columns[_OBSERVATION]
            if channel.path:
                values = [dig(own, channel.path) for own in values]
        elif channel.origin == "info":
            values = [_from_info(info, channel) for info in columns[_INFO]]
        else:
            values = [own[name] for own in columns[_OTHER_CHANNELS]]

        # Only observations declare a dtype. An info's value may start as a whole number and go on as a float.
        dtype = channel.dtype if channel.origin == "obs" else float
        try:
            return np.array(values, dtype).reshape(len(rows), channel.size)
        except (ValueError, TypeError):
            shapes = (np.asarray(value, object).shape for value in values)
            wrong = next((index for index, shape in enumerate(shapes) if shape != channel.shape), 0)
            lane = self.lane_ids[rows[wrong]]
            message = f"{name} of lane {lane} is {values[wrong]!r:.80}, and must have the shape {channel.shape}"
            raise EnvspecError(message) from None

    def _samples(self, name: str, columns: Columns) -> Samples:
        repeat = self._plan.action_repeat
        size = 1 if name == "reward" else self._plan.wiring.channels[name].size
        none = [None] * repeat  # in a lane that has not stepped since its reset
        samples = [sample for own in columns[_SAMPLES] for sample in (own[name] if own else none)]
        zeros = np.zeros(size)
        values = np.concatenate([zeros if sample is None else sample for sample in samples], dtype=float)
        if len(values) != len(samples) * size:
            raise EnvspecError(f"{name} must have {size} values after each repeat of an action")
        is_given = np.array([sample is not None for sample in samples])
        return Samples(values.reshape(-1, repeat, size), is_given.reshape(-1, repeat))


def _rewards(given: tuple[object, ...]) -> np.ndarray:
    try:
        return np.array(given, float).reshape(len(given))
    except ValueError:  # some are arrays of one number, and some are not
        return np.array(list(map(plain_number, given)))


def _from_info(info: Info, channel: Channel) -> object:
    try:
        return dig(info, channel.path)
    except KeyError:  # many envs give some keys only after a step
        return np.zeros(channel.shape)
