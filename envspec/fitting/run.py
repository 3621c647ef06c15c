"""Fits a spec's unknowns to some logs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.stats import qmc

from envspec.compiler.program import Program
from envspec.errors import EnvspecError
from envspec.fitting.logs import Log, LogReader
from envspec.fitting.ranges import Ranges, Status, are_unseen, ranges_of
from envspec.fitting.shooting import Shooter, Window
from envspec.fitting.solver import Solution, solve, tried
from envspec.fitting.unknowns import Unknown, Unknowns
from envspec.fitting.validation import Replay, coverage, replay, rms
from envspec.kinds.mujoco.opened import OpenedModel
from envspec.kinds.mujoco.starting import plain_start
from envspec.progress import progress_bar
from envspec.sections.actions.model import ACTIONS, DELAY
from envspec.sections.randomize.model import RandomizeSection
from envspec.sections.start.model import POSITION

_FIRST_WINDOWS = 12  # on so many the search begins, as far from the answer more would only cost time
_FIRST_CANDIDATES = 30


class Parameter(NamedTuple):
    """What the logs say of one unknown, in the units of its draws."""

    unknown: Unknown
    value: float
    low: float
    high: float
    status: Status


@dataclass(frozen=True)
class Fit:
    """All that a fit has found.

    Attributes:
        joints: The indices of the logged joints, and `names` their names.
        constants: What the spec draws without a range.
        alike: Groups of parameters that the logs cannot tell apart.
        start_pose: The first logged position of each joint that the spec would start outside its limits.
        solution: The solver's result on the data that was not held out.
    """

    program: Program
    model: mujoco.MjModel
    joints: np.ndarray
    names: list[str]
    parameters: list[Parameter]
    constants: list[Parameter]
    alike: list[list[Parameter]]
    start_pose: dict[str, float]
    solution: Solution
    replays: list[Replay]

    @property
    def error_before(self) -> float:
        """The open-loop RMS error on the held-out data, with the spec's nominal values."""
        return float(np.sqrt(np.mean(rms([each.before for each in self.replays]) ** 2)))

    @property
    def error_after(self) -> float:
        """The same with the fitted values."""
        return float(np.sqrt(np.mean(rms([each.after for each in self.replays]) ** 2)))

    @property
    def coverage(self) -> float:
        """The share of the held-out samples that lie inside the band."""
        return float(coverage(self.replays).mean())


def fit(program: Program, paths: Sequence[Path], held_out: Sequence[Path]) -> Fit:
    """Fit a spec on the backend `native`. Without `held_out` logs, the last quarter of each is kept back."""
    binding = program.binding(program.training)
    opened = binding.opened_env
    assert isinstance(opened, OpenedModel)
    unknowns = Unknowns(program)
    if not unknowns.free:
        hint = "add a term under `randomize`, or `actions.latency`, with a range that surely holds the truth"
        raise EnvspecError(f"the spec has nothing to fit; {hint}")
    reader = LogReader(binding, opened)

    count = len(paths) + len(held_out)
    with progress_bar(count + 2 + len(paths) + len(held_out or paths)) as begin:
        logs = []
        for path in (*paths, *held_out):
            begin(f"reading {path.name}")
            logs.append(reader.read(path))
        fitted_on, kept_back = _divided(logs[: len(paths)], logs[len(paths) :])

        shooter = _shooter(program, opened, reader.joints, unknowns)
        solution, ranges = _search(shooter, [stretch.cut() for stretch in fitted_on], begin)
        ranges = _with_room_for_latency(ranges, unknowns, solution.shares, opened.model.opt.timestep)
        replays = []
        for stretch in kept_back:
            begin(f"playing the held-out data of {stretch.log.name}")
            replays.append(replay(shooter, stretch, solution.shares, ranges))

    rows = zip(unknowns.free, np.transpose([solution.shares, ranges.low, ranges.high]), ranges.statuses, strict=True)
    parameters = [_parameter(*row) for row in rows]
    fixed = [unknown for unknown in unknowns.all if unknown.guess.size == 1]
    constants = [Parameter(each, each.guess.range[0], *each.guess.range, "unseen") for each in fixed]
    alike = [[parameters[index] for index in group] for group in ranges.alike]
    pose = _missing_start_pose(program, opened, reader, logs[0])
    return Fit(
        program, opened.model, reader.joints, reader.names, parameters, constants, alike, pose, solution, replays
    )


def _divided(logs: list[Log], held_out: list[Log]) -> tuple[list[Window], list[Window]]:
    """Divide the samples into those to fit on, and those to judge by."""
    if held_out:
        return [Window(log, 0, len(log.times)) for log in logs], [Window(log, 0, len(log.times)) for log in held_out]
    cuts = {log: int(np.searchsorted(log.times, 0.75 * log.times[-1])) for log in logs}
    return [Window(log, 0, cuts[log]) for log in logs], [Window(log, cuts[log], len(log.times)) for log in logs]


def _shooter(program: Program, opened: OpenedModel, joints: np.ndarray, unknowns: Unknowns) -> Shooter:
    """A log has its own starts and controls, so of training's stages only that of `randomize` has a part."""
    plan = program.plan(program.training)
    plan = replace(plan, stages={key: stage for key, stage in plan.stages.items() if key == RandomizeSection.key})
    least_delay, _ = program.training.range(DELAY.at(ACTIONS)) or (0, 0)
    return Shooter(plan, opened, joints, unknowns, least_delay * opened.substeps * opened.model.opt.timestep)


def _search(shooter: Shooter, by_log: list[list[Window]], begin: Callable[[str], None]) -> tuple[Solution, Ranges]:
    windows = [window for own in by_log for window in own]
    starts = np.array([shooter.first_start(window) for window in windows])
    nominal = shooter.unknowns.nominal_shares()

    begin("looking for a place to start")
    few = np.unique(np.linspace(0, len(windows) - 1, _FIRST_WINDOWS).round().astype(int))
    spread = qmc.LatinHypercube(len(nominal), rng=0).random(_FIRST_CANDIDATES)
    candidates = np.vstack([nominal, np.full_like(nominal, 0.5), spread])
    first = min(tried(shooter, [windows[index] for index in few], candidates, starts[few]), key=lambda each: each.cost)
    rough = solve(shooter, first, tolerance=3e-2, most_steps=20)

    begin("fitting all logs together")
    starts[few] = rough.starts
    (first,) = tried(shooter, windows, rough.shares[None], starts)
    joint = _with_unseen_at(nominal, shooter, solve(shooter, first, tolerance=1e-3, most_steps=30))

    alone = []
    edges = np.cumsum([0, *map(len, by_log)])
    for index, own in enumerate(by_log):
        begin(f"fitting {own[0].log.name} alone")
        if len(by_log) > 1:
            alone.append(solve(shooter, joint.on(slice(*edges[index : index + 2])), tolerance=0.2, most_steps=8))
    return joint, ranges_of(joint, alone)


def _with_unseen_at(nominal: np.ndarray, shooter: Shooter, solution: Solution) -> Solution:
    """What the logs say nothing of goes back to its nominal value, unless they do speak against that one."""
    is_unseen = are_unseen(solution)
    if not is_unseen.any():
        return solution
    shares = np.where(is_unseen, nominal, solution.shares)
    (trial,) = tried(shooter, solution.windows, shares[None], solution.starts)
    return trial._replace(slopes=solution.slopes) if trial.variance < 1.05 * solution.variance else solution


def _with_room_for_latency(ranges: Ranges, unknowns: Unknowns, shares: np.ndarray, timestep: float) -> Ranges:
    """Training rounds a latency to physics steps, so its range reaches those on both sides of the value."""
    latency = unknowns.free[-1]
    if latency.edit:
        return ranges
    value = float(latency.value_at(shares[-1]))
    low = np.append(ranges.low[:-1], min(ranges.low[-1], latency.share_of(value - timestep / 2)))
    high = np.append(ranges.high[:-1], max(ranges.high[-1], latency.share_of(value + timestep / 2)))
    return ranges._replace(low=low, high=high)


def _missing_start_pose(program: Program, opened: OpenedModel, reader: LogReader, log: Log) -> dict[str, float]:
    """A spec that was written only to be fitted may have no pose that an episode could start in. The log has one."""
    if any(term.target == POSITION for term in program.spec.start.values()):
        return {}
    model = opened.model
    low, high = model.jnt_range[reader.joints].T
    own = plain_start(opened).qpos[model.jnt_qposadr[reader.joints]]
    is_outside = model.jnt_limited[reader.joints] & ((own < low) | (own > high))
    logged = np.clip(log.positions[0].round(3), low, high).tolist()
    return {reader.names[index]: logged[index] for index in np.flatnonzero(is_outside).tolist()}


def _parameter(unknown: Unknown, shares: np.ndarray, status: Status) -> Parameter:
    """The numbers are rounded to a small part of their range, and stay within the spec's."""
    values = unknown.value_at(shares)
    decimals = 3 - int(np.floor(np.log10(values[2] - values[1])))
    is_end = (shares == 0) | (shares == 1)
    ends = unknown.guess.typical_range
    rounded = np.where(is_end, np.where(shares == 0, *ends), np.clip(values.round(decimals), *ends)) + 0.0
    value, low, high = rounded.tolist()
    return Parameter(unknown, value, low, high, status)
