"""Reads a log of a spec's robot, and refuses one whose time or angles cannot be right."""

import difflib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from envspec.errors import EnvspecError, listing
from envspec.fitting.table import Table, read_table
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.physics.actuators import holding_controls, tracks_a_position
from envspec.physics.elements import FREE, HINGE, driven_joint, owners, row_owners
from envspec.sections.base.binding import Binding
from envspec.sections.logs.binding import BoundLogs
from envspec.sections.logs.model import NAME

FULL_TURN = 2 * math.pi
_FEWEST_ROWS = 40
_SHORTEST_LOG = 0.2  # seconds, as are the next two
_LONGEST_STEP = 0.15
_SHORTEST_GAP = 0.05
_STEPS_IN_A_GAP = 6
_FASTEST_TURN = 50  # radians a second
_BEYOND_LIMITS = 1  # radians: more than a soft limit gives, or than an encoder is off by


@dataclass(frozen=True, eq=False)
class Log:
    """A row for each sample: its time in seconds, all of the model's controls, and the logged joints' positions."""

    name: str
    times: np.ndarray
    controls: np.ndarray
    positions: np.ndarray

    def mean_controls(self, edges: np.ndarray) -> np.ndarray:
        """Average the controls between some times. Each holds until the next, and the first also before the log."""
        rows = np.maximum(np.searchsorted(self.times, edges, "right") - 1, 0)
        integrals = self._integrals[rows] + self.controls[rows] * (edges - self.times[rows])[:, None]
        return np.diff(integrals, axis=0) / np.diff(edges)[:, None]

    @cached_property
    def _integrals(self) -> np.ndarray:
        pieces = self.controls[:-1] * np.diff(self.times)[:, None]
        return np.cumsum(np.vstack([0 * self.controls[0], pieces]), axis=0)

    @cached_property
    def noise(self) -> np.ndarray:
        """Each joint's noise, as a standard deviation: what is left of each five samples beyond a cubic."""
        times = np.lib.stride_tricks.sliding_window_view(self.times, 5)
        weights = 1 / (times[:, :, None] - times[:, None] + np.eye(5)).prod(axis=2)  # of a fourth divided difference
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        left = np.einsum("sw,sjw->sj", weights, np.lib.stride_tricks.sliding_window_view(self.positions, 5, axis=0))
        return np.sqrt(np.mean(left**2, axis=0))


class LogReader:
    """Reads the logs of one spec's robot. `joints` are the indices of those that are logged, and `names` theirs."""

    def __init__(self, binding: Binding, opened: OpenedModel) -> None:
        assert binding.spec.logs
        self._time = binding.spec.logs.time
        self._patterns = {"control": binding.spec.logs.control, "position": binding.spec.logs.position}
        self._columns = binding.section(BoundLogs)
        self._model = opened.model
        self._held_controls = np.nan_to_num(holding_controls(opened.model, opened.keyframe))
        self.joints = np.array(list(self._columns.positions))
        self.names = [owners(opened.model, "jnt").label(joint) for joint in self.joints]
        self._require_fixed_base()
        self._require_every_control([name for name, _ in binding.wiring.layout.actions.held or ()])

    def read(self, path: Path) -> Log:
        """Read and check a log. Its time starts at zero."""
        columns = self._columns
        wanted = [self._time, *columns.controls.values(), *columns.positions.values()]
        table = _without_repeats(read_table(path, wanted, self._better_patterns))
        times, sent, positions = np.split(table.values, [1, 1 + len(columns.controls)], axis=1)
        times = _checked_times(path, self._time, times[:, 0], table.lines)

        controls = np.tile(self._held_controls, (len(times), 1))
        controls[:, list(columns.controls)] = sent
        for joint, angles in zip(self.joints, positions.T, strict=True):
            self._require_radians(path, columns.positions[joint], joint, times, angles, is_target=False)
            if self._model.jnt_type[joint] == HINGE and not self._model.jnt_limited[joint]:
                angles[:] = np.unwrap(angles)  # an encoder may start again after each turn
        for control, actuator in enumerate(row_owners(self._model, "actuator_ctrlrange")):
            joint = driven_joint(self._model, actuator)
            if control in columns.controls and joint is not None and self._takes_angles(actuator):
                targets = controls[:, control]
                self._require_radians(path, columns.controls[control], joint, times, targets, is_target=True)
        return Log(path.name, times, controls, positions)

    def _better_patterns(self, missing: list[str], unused: list[str]) -> str | None:
        """For each key of `logs` that misses columns, suggest a pattern under which the log's unused ones fit."""
        bound = self._columns
        keys = [("control", bound.controls, bound.control_labels), ("position", bound.positions, self.names)]
        lines = []
        for key, columns, names in keys:
            if set(columns.values()).isdisjoint(missing):
                continue
            tried = [column.replace(names[0], NAME) for column in unused if names[0] in column]
            fitting = [each for each in tried if all(each.replace(NAME, name) in unused for name in names)]
            given = next(iter(self._patterns[key].values()))
            closest = difflib.get_close_matches(given, fitting, n=1, cutoff=0)
            lines += [f"`{key}: {json.dumps(each, ensure_ascii=False)}`" for each in closest]
        return f"did you mean {' and '.join(lines)} under `logs`?" if lines else None

    def _takes_angles(self, actuator: int) -> bool:
        model = self._model
        has_no_gear = abs(model.actuator_gear[model.actuator_outadr[actuator], 0]) == 1
        return tracks_a_position(model, actuator) and has_no_gear and model.actuator_ctrlnum[actuator] == 1

    def _require_radians(
        self, path: Path, column: str, joint: int, times: np.ndarray, angles: np.ndarray, is_target: bool
    ) -> None:
        """A target may lie well beyond its joint's limits. A joint without any may turn often, so its speed tells."""
        model = self._model
        largest = np.abs(angles).max()
        may_be_anywhere = is_target or not model.jnt_limited[joint]
        if model.jnt_type[joint] != HINGE or (may_be_anywhere and largest <= FULL_TURN + _BEYOND_LIMITS):
            return
        if model.jnt_limited[joint]:
            low, high = model.jnt_range[joint]
            is_impossible = largest > max(-low, high) + _BEYOND_LIMITS
            why = f"and the joint's limits are [{low:.3g}, {high:.3g}]"
        else:
            speed = np.quantile(np.abs(np.diff(angles) / np.diff(times)), 0.95)
            is_impossible = speed > _FASTEST_TURN and largest <= 360
            why = f"and changes by {speed:.0f} a second"
        if is_impossible:
            hint = "convert the log's angles to radians, measured from the model's zero"
            raise EnvspecError(f"{path}: {column} looks like degrees, as it reaches {largest:.4g}, {why}; {hint}")

    def _require_fixed_base(self) -> None:
        model = self._model
        roots = model.body_rootid[model.jnt_bodyid]
        if np.isin(roots[self.joints], roots[model.jnt_type == FREE]).any():
            raise EnvspecError(
                "the robot's base is free, and a log does not say where it was or what it touched; log the robot "
                "while it hangs in the air, and fit a spec without the free joint or `scene.floating`"
            )

    def _require_every_control(self, held: list[str]) -> None:
        actuators = owners(self._model, "actuator_ctrlrange")
        unlogged = np.delete(row_owners(self._model, "actuator_ctrlrange"), list(self._columns.controls))
        missing = [actuators.label(index) for index in unlogged if actuators.label(index) not in held]
        if missing:
            hint = "add them; or if they held the start's keyframe, leave them out of `actions.select`"
            raise EnvspecError(f"`logs.control` has no column for the actuators {listing(missing)}; {hint}")


def _without_repeats(table: Table) -> Table:
    """A logger that is faster than its robot writes a sample twice."""
    is_new = np.diff(table.values, axis=0, prepend=np.nan).any(axis=1)
    return Table(table.values[is_new], table.lines[is_new])


def _checked_times(path: Path, column: str, times: np.ndarray, lines: np.ndarray) -> np.ndarray:
    if len(times) < _FEWEST_ROWS:
        raise EnvspecError(f"{path} has only {len(times)} samples; a fit needs at least {_FEWEST_ROWS} in each log")
    steps = np.diff(times)
    usual = np.median(steps)

    def refusal(index: np.integer, what: str, hint: str) -> EnvspecError:
        change = f"from {times[index]:.13g} to {times[index + 1]:.13g}"
        return EnvspecError(f"{path}:{lines[index + 1]}: {column} {what}, {change}; {hint}")

    if steps.min() < 0:
        raise refusal(np.argmax(steps < 0), "runs backwards", "sort the rows, and give each recording its own file")
    if steps.min() == 0:
        raise refusal(np.argmin(steps), "stands still", "log the time with more digits, or remove one of the rows")
    if usual > _LONGEST_STEP:
        raise EnvspecError(
            f"{path}: {column} rises by {usual:.4g} in each row, which looks like milliseconds or a smaller unit; "
            f"convert it to seconds. A fit needs a sample at least every {_LONGEST_STEP} s"
        )
    if steps.max() > max(_STEPS_IN_A_GAP * usual, _SHORTEST_GAP):
        hint = "what the robot was sent meanwhile is unknown, so split the log there into two files"
        raise refusal(np.argmax(steps), f"has a gap of {steps.max():.3g} s", hint)
    if times[-1] - times[0] < _SHORTEST_LOG:
        raise EnvspecError(
            f"{path} lasts only {times[-1] - times[0]:.3g} s; log some seconds, with the time in seconds"
        )
    return times - times[0]
