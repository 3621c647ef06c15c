"""Holds the single envs of a batch in this process. `workers.py` spreads such pools over other processes.

A pool takes and gives arrays of all its lanes, and splits them only for the envs' own calls.
"""

import operator
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from envspec.arrays import all_within, tree_map, unstack
from envspec.kinds.gymnasium import stacking
from envspec.kinds.gymnasium.lane import Lane, LaneOutput, LanePlan, LaneStart
from envspec.kinds.recipe import Recipe
from envspec.kinds.simulation import Info
from envspec.stages.simulation import SimOutput, StepResult
from envspec.types import Array, ArrayTree

Arguments = Iterable[tuple[object, ...]]

_STEP = operator.attrgetter("step")
_PHYSICS = operator.attrgetter("qpos", "qvel", "warnings", "warnings_at_reset")


class StepOrder(NamedTuple):
    """What the lanes of a pool are to do in one step.

    Attributes:
        skipped: Flags the lanes that do not step, and show their last output again. None if there are none.
        restarts: The episodes that some of those are to start first, by their rows.
        lane_ids: What an error calls the lanes.
    """

    action: ArrayTree
    pushes: dict[str, Array]
    skipped: Array | None
    restarts: Mapping[int, LaneStart]
    lane_ids: Array


class LocalPool:
    """Some lanes, which are called one after another."""

    def __init__(self, recipe: Recipe, config: LanePlan, render_mode: str | None, count: int) -> None:
        self._config = config
        self._lanes = [Lane(recipe, config, render_mode) for _ in range(count)]
        self._has_physics = any(lane.qpos for lane in self._lanes)
        self._outputs: list[stacking.Output] = [LaneOutput(None, 0.0, False, False, {})] * count  # each lane's last
        self._all_finite = np.ones(count, bool)
        self.infos: Sequence[Info] = ({},) * count

    def map(self, method: str, rows: Sequence[int], arguments: Arguments) -> list[Any]:
        """Call a method of `Lane` on some lanes, each with its own arguments, and return the results in their order."""
        lanes = self._lanes
        return [getattr(lanes[row], method)(*own) for row, own in zip(rows, arguments, strict=True)]

    def reset(self, starts: Mapping[int, LaneStart], lane_ids: Array) -> SimOutput:
        """Start episodes in some lanes, given in order, and stack their outputs. `lane_ids` has those of all lanes."""
        self._restart(starts)
        rows = list(starts)
        columns = stacking.columns_of([self._outputs[row] for row in rows])
        infos = list(self.infos)
        for row, info in zip(rows, columns[stacking.INFO], strict=True):
            infos[row] = info
        self.infos = infos
        is_finite = self._find_finite([self._lanes[row] for row in rows])
        return stacking.sim_output(self._config, columns, is_finite, lane_ids[rows])

    def step(self, order: StepOrder) -> StepResult:
        """Step the lanes, with no Python code of envspec's for each unless the plan needs it."""
        self._restart(order.restarts)
        steps = list(map(_STEP, self._lanes))
        if order.skipped is not None:
            for row in order.skipped.nonzero()[0].tolist():
                steps[row] = lambda *_, last=self._outputs[row]: last
        self._outputs = list(map(operator.call, steps, *_step_arguments(order, len(steps))))

        columns = stacking.columns_of(self._outputs)
        self.infos = columns[stacking.INFO]
        output = stacking.sim_output(self._config, columns, self._find_finite(self._lanes), order.lane_ids)
        return stacking.step_result(self._config, columns, output)

    def states(self) -> list[tuple[object, np.ndarray]]:
        """Return each lane's last observation, and its `motion`."""
        pairs = zip(self._outputs, self._lanes, strict=True)
        return [(output[stacking.OBSERVATION], lane.motion()) for output, lane in pairs]

    def close(self) -> None:
        """Close every env, also if one of them raises. The first such error is raised at the end."""
        failure = None
        for lane in self._lanes:  # an ExitStack cannot be used while the interpreter shuts down
            try:
                lane.env.close()
            except BaseException as error:
                failure = failure or error
        if failure:
            raise failure

    def _restart(self, starts: Mapping[int, LaneStart]) -> None:
        for row, start in starts.items():
            self._outputs[row] = self._lanes[row].reset(start)

    def _find_finite(self, lanes: list[Lane]) -> np.ndarray:
        """Flag the lanes whose MuJoCo state is sound. One look at all their numbers nearly always settles it."""
        if self._has_physics:
            qpos, qvel, warnings, warnings_at_reset = zip(*map(_PHYSICS, lanes), strict=True)
            motion = np.frombuffer(b"".join(qpos + qvel))
            if tuple(map(bytes, warnings)) != warnings_at_reset or not all_within(motion, sys.float_info.max):
                return np.array([lane.is_finite() for lane in lanes])
        return self._all_finite[: len(lanes)]


def _step_arguments(order: StepOrder, count: int) -> list[list[object]]:
    """The batch is copied once, so an env that writes to its action changes nothing of the caller's."""
    action = order.action
    if type(action) is np.ndarray and action.ndim == 1 and action.dtype.kind != "f":
        actions = action.tolist()
    else:
        actions = unstack(tree_map(np.array, action), count)
    if order.pushes:
        return [actions, unstack(order.pushes, count)]
    return [actions]
