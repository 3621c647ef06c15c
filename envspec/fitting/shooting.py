"""Plays candidates on windows of the logs. Each pair of a candidate and a window has a lane.

A whole log is too long to fit on: a small error grows until the simulation has nothing to do with it any more. A window
starts again from the log's own state.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import mujoco
import numpy as np

from envspec import stopping
from envspec.episodes.lanes import drawn_start
from envspec.fitting.logs import Log
from envspec.fitting.unknowns import LATENCY_ADDRESS, Unknowns
from envspec.kinds.mujoco.native import BatchSimulation, ModelStart
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.starting import plain_start
from envspec.plan.plan import Plan
from envspec.stages.simulation import GivenState

DIVERGED = 1000.0
"""The error of a lane whose simulation has blown up, in radians or metres."""

_WINDOW_SECONDS = 0.5
_FEWEST_SAMPLES = 16  # in a window
_SECONDS_FOR_A_SPEED = 0.03
_LANES = 256
_STEPS_AT_ONCE = 500  # which bounds the memory, and the wait after Ctrl-C
_FILTERS = (mujoco.mjtDyn.mjDYN_FILTER.value, mujoco.mjtDyn.mjDYN_FILTEREXACT.value)


class Window(NamedTuple):
    """The samples of a log from `first` up to `stop`."""

    log: Log
    first: int
    stop: int

    @property
    def times(self) -> np.ndarray:
        return self.log.times[self.first : self.stop]

    @property
    def positions(self) -> np.ndarray:
        return self.log.positions[self.first : self.stop]

    def cut(self) -> list["Window"]:
        """Cut it into windows that are short enough to fit on."""
        by_time = round((self.times[-1] - self.times[0]) / _WINDOW_SECONDS)
        count = max(1, min(by_time, len(self.times) // _FEWEST_SAMPLES))
        edges = np.linspace(self.first, self.stop, count + 1).astype(int).tolist()
        return [Window(self.log, first, stop) for first, stop in itertools.pairwise(edges)]


class Shooter:
    """Simulates the logged joints. A start is their positions, their velocities, and the actuators' activations.

    `lag` is the seconds by which the controls are late besides the latency.
    """

    def __init__(self, plan: Plan, opened: OpenedModel, joints: np.ndarray, unknowns: Unknowns, lag: float) -> None:
        self.unknowns = unknowns
        self._plan = plan
        self._model = opened.model
        self._lag = lag
        self._qpos = opened.model.jnt_qposadr[joints]
        self._qvel = opened.model.jnt_dofadr[joints]
        self._plain = plain_start(opened)
        self._lanes = max(_LANES, 1 + len(unknowns.free) + 2 * len(joints) + opened.model.na)
        self._simulation = BatchSimulation(plan, opened, self._lanes)

    def first_start(self, window: Window) -> np.ndarray:
        """Guess a window's start from a parabola through the samples around it."""
        log = window.log
        began = log.times[window.first]
        first, stop = np.searchsorted(log.times, [began - _SECONDS_FOR_A_SPEED, began + _SECONDS_FOR_A_SPEED])
        near = slice(max(0, min(first, window.first - 2)), max(stop, window.first + 3))
        position, velocity, _ = np.polynomial.polynomial.polyfit(log.times[near] - began, log.positions[near], 2)

        model = self._model
        activations = self._plain.act.copy()
        for actuator in np.flatnonzero(np.isin(model.actuator_dyntype, _FILTERS)):  # a filter follows its control
            activations[model.actuator_actadr[actuator]] = log.controls[window.first, model.actuator_ctrladr[actuator]]
        return np.concatenate([position, velocity, activations])

    def errors(self, values: np.ndarray, windows: Sequence[Window], starts: np.ndarray) -> Iterator[np.ndarray]:
        """Give for each window the simulation less the log, as (candidates, samples, joints).

        `values` has a row for each candidate, and `starts` is (windows, candidates, state).
        """
        at_once = self._lanes // len(values)
        for first in range(0, len(windows), at_once):
            chosen = slice(first, first + at_once)
            yield from self._errors_at_once(values, windows[chosen], starts[chosen])

    def _errors_at_once(self, values: np.ndarray, windows: Sequence[Window], starts: np.ndarray) -> list[np.ndarray]:
        timestep = self._model.opt.timestep
        starts = starts.reshape(len(windows) * len(values), -1)
        rows = np.arange(len(starts))
        self._simulation.restart(rows, self._model_start(np.tile(values, (len(windows), 1)), starts))
        lags, lag_of_candidate = np.unique(self._lags(values), return_inverse=True)

        # The samples lie between the physics steps, where the simulation's positions are interpolated.
        places = [(window.times - window.times[0]) / timestep for window in windows]
        steps = math.floor(max(own[-1] for own in places)) + 1
        errors = [np.empty((len(values), *window.positions.shape)) for window in windows]
        last = starts[:, None, : len(self._qpos)]
        for first in range(0, steps, _STEPS_AT_ONCE):
            stopping.raise_if_stopped()
            stop = min(first + _STEPS_AT_ONCE, steps)
            edges = timestep * np.arange(first, stop + 1)
            sent = np.array([[each.log.mean_controls(each.times[0] + edges - lag) for lag in lags] for each in windows])
            with _without_warnings():
                qpos, is_sound = self._simulation.follow(rows, np.concatenate(sent[:, lag_of_candidate]))
            path = np.concatenate([last, qpos[:, :, self._qpos]], axis=1)
            path[~is_sound] = np.nan
            last = path[:, -1:]
            for own_path, window, own, error in zip(np.split(path, len(windows)), windows, places, errors, strict=True):
                samples = slice(*np.searchsorted(own, [first, stop]))
                error[:, samples] = _interpolated(own_path, own[samples] - first) - window.positions[samples]
        return [np.nan_to_num(error, copy=False, nan=DIVERGED) for error in errors]

    def _lags(self, values: np.ndarray) -> np.ndarray:
        is_latency = [unknown.address == LATENCY_ADDRESS for unknown in self.unknowns.all]
        return self._lag + values[:, is_latency].sum(axis=1)

    def _model_start(self, values: np.ndarray, starts: np.ndarray) -> ModelStart:
        """The values become the plan's draws, so that they mean what they do in training."""
        plan = self._plan
        assert plan.values.episode
        columns = np.tile(plan.values.episode.low, (len(values), 1))
        for unknown, column in zip(self.unknowns.all, values.T, strict=True):
            columns[:, plan.episode_draws.columns[unknown.address].start + unknown.place] = column
        fields = self._simulation.prepare(drawn_start(np, plan, columns)).fields

        qpos = np.tile(self._plain.qpos, (len(starts), 1))
        qvel = np.zeros((len(starts), self._model.nv))
        positions, velocities, activations = np.split(starts, [len(self._qpos), 2 * len(self._qpos)], axis=1)
        qpos[:, self._qpos] = positions
        qvel[:, self._qvel] = velocities
        return ModelStart(fields, GivenState(qpos, qvel, activations))


@contextmanager
def _without_warnings() -> Iterator[None]:
    """A wild candidate may well blow up. MuJoCo would print that each time, and write it to a file."""
    handler = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda _: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(handler)


def _interpolated(path: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Read a path of (lanes, steps, joints) at places between its steps."""
    before = places.astype(int)
    share = (places - before)[:, None]
    return (1 - share) * path[:, before] + share * path[:, before + 1]
