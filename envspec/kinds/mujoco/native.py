"""A bare model as a batch of simulations, which `mujoco.batch` steps on threads. No Python code runs for each lane."""

import ctypes
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from envspec.arrays import all_within
from envspec.compat.mujoco import call_untimed
from envspec.errors import require_whole
from envspec.kinds.mujoco.journal import Journal, has_hidden_state
from envspec.kinds.mujoco.lean import lean_model, refresh_frames
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.readings import arrays_to_refresh
from envspec.kinds.mujoco.recorder import Recorder
from envspec.kinds.mujoco.starting import drawn_state, start_lanes, start_sensors
from envspec.kinds.mujoco.views import LaneViews
from envspec.kinds.simulation import HostSimulation, Info
from envspec.physics.batch_editor import BatchEditor
from envspec.physics.contact_sensors import CONTACTS, part_of, stored_in
from envspec.physics.kicks import kick
from envspec.physics.rendering import POSE, Pose
from envspec.plan.plan import Plan
from envspec.sources.data_arrays import ACTED, KINEMATIC
from envspec.stages.simulation import Control, Fields, GivenState, InitialState, SimOutput, StepResult
from envspec.types import Array

_CONTROLS = mujoco.mjtState.mjSTATE_CTRL.value
_NO_STAGE = mujoco.mjtStage.mjSTAGE_NONE.value
_UP_TO_VELOCITIES = mujoco.mjtStage.mjSTAGE_VEL.value


class ModelStart(NamedTuple):
    """What some episodes start from: their `InitialState.fields`, and their state unless it is the reset's own."""

    fields: Fields
    joints: GivenState | None


class BatchSimulation(HostSimulation[ModelStart]):
    """A lane is unsound once MuJoCo has raised an error in it, or has warned, as it does when it restarts one.

    The channels of a step are the batch's own arrays, which the next call overwrites. Those who read them copy the few
    columns that they need.
    """

    def __init__(
        self, plan: Plan, opened: OpenedModel, lanes: int, render_mode: str | None = None, threads: int | None = None
    ) -> None:
        """Make the batch. By default it has a thread for each core that this process may use."""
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
        return ModelStart(fields, drawn_state(self._opened, fields, initial.joints) if initial.joints else None)

    def with_reset_arguments(
        self, start: ModelStart, rows: Sequence[int], seeds: Mapping[int, int], options: Sequence[Info | None]
    ) -> ModelStart:
        return start  # there is no env with a reset of its own

    def reset(self, state: None, lanes: Array | None, start: ModelStart) -> tuple[None, SimOutput]:
        rows = np.arange(self._batch.nsim) if lanes is None else np.asarray(lanes)
        self.restart(rows, start)
        return None, self._output(rows, {name: live[rows] for name, live in self._arrays.items()})

    def set_state(self, state: None, lanes: Array | None, given: GivenState) -> tuple[None, SimOutput]:
        self._replace_inherited_batch()
        rows = slice(None) if lanes is None else lanes
        fields: Fields = {name: values[rows] for name, values in self._editor.drawn().items()}
        return self.reset(state, lanes, ModelStart(fields, given))

    def restart(self, rows: Sequence[int] | np.ndarray, start: ModelStart) -> None:
        self._replace_inherited_batch()
        batch = self._batch
        rows = np.asarray(rows)
        if self._journal:
            self._journal.note_start(rows, ("restart", (rows, start)))
        self._has_failed[rows] = False

        self._contained(self._editor.apply, rows, start.fields)
        self._contained(batch.reset, rows, self._opened.keyframe, _NO_STAGE)
        self._contained(start_lanes, batch, rows, self._opened, start.fields, start.joints)
        if self._needs_forward_pass:
            self._contained(start_sensors, batch, rows, self._opened.model)
            self._contained(batch.forward, rows)

    def step(self, state: None, control: Control) -> tuple[None, StepResult]:
        self._replace_inherited_batch()
        if self._journal:
            self._journal.note(("step", (state, control)))
        stepping = None
        if control.skipped is not None:
            stepping = np.flatnonzero(~control.skipped)
        if control.pushes:
            self._push(control.pushes, slice(None) if stepping is None else stepping)

        physics_steps = self._recorder.channels or None
        if not physics_steps:
            self._step_at_once(control, stepping)
        elif self._records_late_arrays or self._opened.substeps == 1:
            self._step_one_by_one(control, stepping)
        else:
            self._roll_out(control, stepping)

        lanes = len(self._has_failed)
        never = np.zeros(lanes, bool)
        output = self._output(slice(None), dict(self._arrays))
        return None, StepResult(output, np.zeros(lanes), never, never, {}, {}, physics_steps=physics_steps)

    def follow(self, rows: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, Array]:
        """Give some lanes a control for each physics step, as (lanes, steps, controls), as a log has them.

        It returns their qpos after each of the steps, and whether each lane is still sound.
        """
        out = {"qpos": np.zeros((*controls.shape[:2], self._opened.model.nq))}
        self._contained(self._batch.rollout, controls.shape[1], controls, _CONTROLS, list(out), rows, out)
        return out["qpos"], np.asarray(self._output(rows, {}).is_finite)

    def trace(self, result: StepResult) -> Array:
        return np.column_stack([self._qpos, self._qvel, *result.output.channels.values()])

    def ask(self, request: str, rows: Sequence[int], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        return self._views.ask_lanes(request, self._batch, rows, arguments)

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

        # The forward pass fills the derived arrays, and may change the states, which are then put back.
        states = state["states"]
        self._contained(self._editor.apply, np.arange(len(states)), state["fields"])
        self._batch.state[:] = states
        self._contained(self._batch.forward)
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
        is_persistent = has_hidden_state(self._opened.model)
        batch = self._new_batch(is_persistent)
        self._batch = batch
        self._is_inherited = False
        _SIMULATIONS.add(self)
        self._journal = Journal(batch.nsim) if is_persistent else None
        self._editor = BatchEditor(batch, self._opened.require_simulator("the kind mujoco"))

        self._qpos = batch.qpos
        self._qvel = batch.qvel
        self._motion = batch.state[:, 1 : 1 + batch.model.nq + batch.model.nv]  # the two follow the time
        self._ctrl = batch.ctrl
        self._warnings = batch.warning[:, :, 1]  # how often each of MuJoCo's warnings has come since the reset
        self._joint_axes = batch.bind("xaxis") if "velocity" in self._plan.pushed_bodies else None
        channels = self._plan.wiring.channels
        self._arrays: dict[str, Array] = {}
        for name, channel in channels.items():
            if channel.model_field:
                self._arrays[name] = batch.expand(channel.model_field).reshape(batch.nsim, channel.size)
            elif channel.origin != "obs":
                live = part_of(batch.model, channel.origin, batch.bind(stored_in(channel.origin)))
                self._arrays[name] = live.reshape(batch.nsim, channel.size)
        self._acted = [stored_in(name) for name in channels if name in ACTED or name == CONTACTS]
        recorded = {name: channels[name].origin for name in self._plan.wiring.recorded_channels}
        self._recorder = Recorder(batch, recorded, self._opened.substeps)

        late = arrays_to_refresh(self._plan)
        self._needs_forward_pass = self._joint_axes is not None or any(c.needs_forward_pass for c in channels.values())
        self._needs_only_frames = late <= KINEMATIC and not is_persistent
        self._stage_after_step = _UP_TO_VELOCITIES if late else _NO_STAGE
        self._records_late_arrays = not late.isdisjoint(recorded.values())

    def _new_batch(self, is_persistent: bool) -> Batch:
        model = lean_model(self._opened.model, reads_sensors="sensordata" in self._plan.wiring.channels)
        lanes = len(self._has_failed)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        batch = Batch(model, lanes, min(self._threads or cores, lanes), is_persistent)
        batch.model = self._opened.model  # the batch has copied its model, so ours need not hold the meshes again
        return batch

    def _step_at_once(self, control: Control, stepping: np.ndarray | None) -> None:
        """Take the physics steps in as few calls as the latency allows."""
        substeps = self._opened.substeps
        late = control.late
        if late is None:
            self._advance(control.action, stepping, substeps, self._stage_after_step)
        elif len(late.substeps) == 1 or (late.substeps == late.substeps[0]).all():
            early = late.substeps.item(0)
            if early:
                self._advance(late.action, stepping, early, _NO_STAGE)
            self._advance(control.action, stepping, substeps - early, self._stage_after_step)
        else:
            self._roll_out(control, stepping)

    def _step_one_by_one(self, control: Control, stepping: np.ndarray | None) -> None:
        """A rollout would record the frames and the sensors a step late."""
        substeps = self._opened.substeps
        controls = control.for_each_substep(np, substeps)
        for step in range(substeps):
            self._advance(controls[:, step], stepping, 1, self._stage_after_step)
            self._recorder.record(step)

    def _advance(self, action: Any, stepping: np.ndarray | None, substeps: int, stage: int) -> None:
        if stepping is None:
            self._ctrl[:] = action
        else:
            self._ctrl[stepping] = action[stepping]
        self._contained(self._batch.step, stepping, substeps, stage)

    def _roll_out(self, control: Control, stepping: np.ndarray | None) -> None:
        """Take the physics steps in a rollout, which takes a control for each, and leaves the frames late."""
        substeps = self._opened.substeps
        if not self._needs_only_frames:
            substeps -= 1  # the last is a call of its own, which can refresh all arrays
        controls = control.for_each_substep(np, substeps)
        if stepping is not None:
            controls = controls.take(stepping, axis=0)

        with self._recorder.rollout(stepping, substeps) as out:
            self._contained(self._batch.rollout, substeps, controls, _CONTROLS, list(out), stepping, out)

        if not self._needs_only_frames:
            self._advance(control.action, stepping, 1, self._stage_after_step)
            self._recorder.record(substeps)
        elif self._stage_after_step != _NO_STAGE:
            self._contained(refresh_frames, self._batch, stepping, self._acted)

    def _contained(self, call: Callable[..., object], *arguments: object) -> None:
        """Make a call that may fail in some lanes. The others have then run to its end."""
        try:
            call_untimed(call, *arguments)
        except SimulationError as error:
            self._has_failed[error.ids] = True

    def _push(self, pushes: dict[str, Array], chosen: slice | np.ndarray) -> None:
        bodies = self._plan.pushed_bodies
        if "force" in pushes:
            self._batch.xfrc_applied[:, bodies["force"]] = pushes["force"]
        if self._joint_axes is None:
            return
        rows = np.arange(self._batch.nsim)[chosen]
        rows = rows[pushes["velocity"][rows].any(axis=(1, 2))]
        if len(rows):
            for index, body in enumerate(bodies["velocity"]):
                twists = pushes["velocity"][rows, index]
                self._qvel[rows] += kick(np, self._batch.model, body, twists, self._qpos[rows], self._joint_axes[rows])

    def _output(self, rows: slice | np.ndarray, channels: dict[str, Array]) -> SimOutput:
        motion = np.array(self._motion[rows])
        if "obs" in self._plan.wiring.channels:
            channels["obs"] = motion

        is_sound = ~self._has_failed[rows]
        warnings = self._warnings[rows]
        # MuJoCo would find a state that is this large only in the next step.
        if not all_within(motion, mujoco.mjMAXVAL) or np.count_nonzero(warnings):
            is_sound &= (np.abs(motion) <= mujoco.mjMAXVAL).all(axis=1) & ~warnings.any(axis=1)
        return SimOutput(channels, is_sound)


_SIMULATIONS = weakref.WeakSet[BatchSimulation]()


def _disown_batches() -> None:
    for simulation in _SIMULATIONS:
        simulation.disown_batch()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_batches)
