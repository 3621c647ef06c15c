"""A bare model as a batch of simulations, which `mujoco.batch` steps on threads. No Python code runs for each lane."""

import copy
import ctypes
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from envspec.arrays import all_within
from envspec.errors import require_whole
from envspec.kinds.mujoco.journal import Journal, has_hidden_state
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import arrays_to_refresh
from envspec.kinds.mujoco.starting import start_lanes, start_sensors
from envspec.kinds.mujoco.views import LaneViews
from envspec.kinds.simulation import HostSimulation, Info
from envspec.physics.batch_editor import BatchEditor
from envspec.physics.kicks import kick
from envspec.physics.rendering import POSE, Pose
from envspec.physics.timing import punctual_model
from envspec.plan.plan import Plan
from envspec.stages.channels import GRAVITY
from envspec.stages.simulation import Control, Fields, InitialState, JointChanges, SimOutput, StepResult
from envspec.types import Array

_NO_STAGE = mujoco.mjtStage.mjSTAGE_NONE.value
_UP_TO_VELOCITIES = mujoco.mjtStage.mjSTAGE_VEL.value


class ModelStart(NamedTuple):
    """What some episodes start from. The attributes are those of `InitialState`."""

    fields: Fields
    joints: JointChanges | None


class BatchSimulation(HostSimulation[ModelStart]):
    """A lane is unsound once MuJoCo has raised an error in it, or has warned, as it does when it restarts one."""

    def __init__(
        self, plan: Plan, opened: OpenedModel, lanes: int, render_mode: str | None = None, threads: int | None = None
    ) -> None:
        """Make the batch.

        Args:
            plan: Says what it must apply and read.
            opened: The model.
            lanes: The number of simulations.
            render_mode: "rgb_array", or None.
            threads: The number of threads, or None for one on each core that this process may use.

        Raises:
            EnvspecError: If an option is wrong.
        """
        if threads is not None:
            require_whole("threads", threads, 1)
        self._plan = plan
        self._opened = opened
        self._threads = threads
        self.lane_ids = np.arange(lanes)
        self._views = LaneViews(opened, render_mode)
        self._has_failed = np.zeros(lanes, bool)
        self._infos: Sequence[Info] = ({},) * lanes
        self._connect()

    @property
    def infos(self) -> Sequence[Info]:
        return self._infos

    def prepare(self, initial: InitialState) -> ModelStart:
        count = len(initial.key)
        fields: Fields = {
            name: np.broadcast_to(each, (count, *each.shape[1:])) for name, each in initial.fields.items()
        }
        return ModelStart(fields, initial.joints)

    def with_reset_arguments(
        self, start: ModelStart, rows: Sequence[int], seeds: Mapping[int, int], options: Sequence[Info | None]
    ) -> ModelStart:
        return start  # there is no env with a reset of its own

    def reset(self, state: None, lanes: Array | None, start: ModelStart) -> tuple[None, SimOutput]:
        rows = np.arange(self._batch.nsim) if lanes is None else np.asarray(lanes)
        self.restart(rows, start)
        return None, self._output(rows)

    def restart(self, rows: Sequence[int] | np.ndarray, start: ModelStart) -> None:
        self._replace_inherited_batch()
        batch = self._batch
        rows = np.asarray(rows)
        if self._journal:
            self._journal.note_start(rows, ("restart", (rows, start)))
        self._has_failed[rows] = False
        with self._containing_failures():
            self._editor.apply(rows, start.fields)
        with self._containing_failures():
            batch.reset(rows, self._opened.keyframe, _NO_STAGE)
        with self._containing_failures():
            start_lanes(batch, rows, self._opened, start.fields, start.joints)
        if self._needs_forward_pass:
            with self._containing_failures():
                start_sensors(batch, rows, self._opened.model)
            with self._containing_failures():
                batch.forward(rows)

    def step(self, state: None, control: Control) -> tuple[None, StepResult]:
        self._replace_inherited_batch()
        if self._journal:
            self._journal.note(("step", (state, control)))
        batch = self._batch
        substeps = self._opened.substeps
        stepping = None if control.skipped is None else np.flatnonzero(~control.skipped)
        chosen = slice(None) if stepping is None else stepping
        if control.pushes:
            self._push(control.pushes, chosen)
        action = np.asarray(control.action)[chosen]
        if control.late:
            # A rollout takes a control for each substep, but only a step can bring the readings up to date.
            controls = np.asarray(control.for_each_substep(np, substeps))[chosen]
            if substeps > 1:
                with self._containing_failures():
                    batch.rollout(substeps - 1, controls[:, :-1], record=(), ids=stepping)
            action = controls[:, -1]
            substeps = 1
        self._ctrl[chosen] = action
        with self._containing_failures():
            batch.step(stepping, substeps, self._stage_after_step)
        never = np.zeros(batch.nsim, bool)
        return None, StepResult(self._output(slice(None)), np.zeros(batch.nsim), never, never, {}, {})

    def trace(self, result: StepResult) -> Array:
        return np.column_stack([self._qpos, self._qvel, *result.output.channels.values()])

    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return [self._views.ask(request, self._batch, row, *own) for row, own in zip(rows, arguments, strict=True)]

    def picture(self, row: int) -> Pose:
        return {name: self._batch.bind(name)[row].copy() for name in POSE}

    def close(self) -> None:
        """The batch's threads end when it is collected."""

    def __getstate__(self) -> dict[str, object]:
        """A batch cannot be pickled, so a copy makes a new one, with the same draws and states."""
        kept = {name: getattr(self, name) for name in ("_plan", "_opened", "_threads", "lane_ids", "_views", "_infos")}
        kept["_has_failed"] = self._has_failed | self._warnings.any(axis=1)
        if self._journal:
            return kept | {"calls": self._journal.calls()}
        return kept | {"fields": self._editor.drawn(), "states": self._batch.state.copy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name not in ("calls", "fields", "states")})
        self._connect()
        if "calls" in state:
            for method, arguments in state["calls"]:
                getattr(self, method)(*arguments)
            return
        states = state["states"]
        with self._containing_failures():
            self._editor.apply(np.arange(len(states)), state["fields"])
        self._batch.state[:] = states
        with self._containing_failures():
            self._batch.forward()
        self._batch.state[:] = states

    def disown_batch(self) -> None:
        """After a fork, give up a batch whose threads have stayed in the parent. A call would wait for them forever."""
        if self._batch.nthread > 1:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._batch))  # and so would its destructor, even at exit
            self._is_inherited = True

    def _replace_inherited_batch(self) -> None:
        if self._is_inherited:
            self.__setstate__(self.__getstate__())

    def _connect(self) -> None:
        """Make the batch, and the live views of its arrays."""
        model = self._opened.model
        lanes = len(self._has_failed)
        channels = self._plan.wiring.channels
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        is_persistent = has_hidden_state(model)
        if not (model.nplugin or any(channel.origin == "sensordata" for channel in channels.values())):
            model = copy.copy(model)  # nothing would read the sensors, which can take a tenth of a step
            model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR.value
        batch = self._batch = Batch(punctual_model(model), lanes, min(self._threads or cores, lanes), is_persistent)
        self._is_inherited = False
        _SIMULATIONS.add(self)
        self._journal = Journal(lanes) if is_persistent else None
        self._editor = BatchEditor(batch, self._opened.require_simulator("the kind mujoco"))
        self._qpos = batch.qpos
        self._qvel = batch.qvel
        self._ctrl = batch.ctrl
        self._warnings = batch.warning[:, :, 1]  # how often each of MuJoCo's warnings has come since the reset
        self._arrays = {
            name: batch.expand(GRAVITY) if channel.origin == GRAVITY else batch.bind(channel.origin)
            for name, channel in channels.items()
            if channel.origin != "obs"
        }
        self._joint_axes = batch.bind("xaxis") if "velocity" in self._plan.pushed_bodies else None
        self._needs_forward_pass = self._joint_axes is not None or any(c.needs_forward_pass for c in channels.values())
        self._stage_after_step = _UP_TO_VELOCITIES if arrays_to_refresh(self._plan) else _NO_STAGE

    @contextmanager
    def _containing_failures(self) -> Iterator[None]:
        """The other lanes of a call that has failed in some have run to its end."""
        try:
            yield
        except SimulationError as error:
            self._has_failed[error.ids] = True

    def _push(self, pushes: dict[str, Array], chosen: slice | np.ndarray) -> None:
        bodies = self._plan.pushed_bodies
        if "force" in pushes:
            self._batch.xfrc_applied[:, bodies["force"]] = pushes["force"]
        if self._joint_axes is not None:
            rows = np.arange(self._batch.nsim)[chosen]
            rows = rows[pushes["velocity"][rows].any(axis=(1, 2))]
            for index, body in enumerate(bodies["velocity"] if len(rows) else ()):
                twists = pushes["velocity"][rows, index]
                self._qvel[rows] += kick(np, self._batch.model, body, twists, self._qpos[rows], self._joint_axes[rows])

    def _output(self, rows: slice | np.ndarray) -> SimOutput:
        motion = np.concatenate([self._qpos[rows], self._qvel[rows]], axis=1)
        channels: dict[str, Array] = {
            name: np.array(array[rows]).reshape(len(motion), -1) for name, array in self._arrays.items()
        }
        if "obs" in self._plan.wiring.channels:
            channels["obs"] = motion
        # MuJoCo would find a state that is this large only in the next step.
        is_sound = ~self._has_failed[rows]
        warnings = self._warnings[rows]
        if not all_within(motion, mujoco.mjMAXVAL) or np.count_nonzero(warnings):
            is_sound &= (np.abs(motion) <= mujoco.mjMAXVAL).all(axis=1) & ~warnings.any(axis=1)
        return SimOutput(channels, is_sound)


_SIMULATIONS = weakref.WeakSet[BatchSimulation]()


def _disown_batches() -> None:
    for simulation in _SIMULATIONS:
        simulation.disown_batch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_batches)
